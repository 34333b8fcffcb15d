"""A device's self-test: the real network on a tiny random encoder, for one training step and a prediction."""

from copy import deepcopy
from typing import TYPE_CHECKING

import torch

from eventsift.data.schema import Schema
from eventsift.errors import DeviceError
from eventsift.modeling.device_lock import lock_device
from eventsift.modeling.encoder import build_random_encoder
from eventsift.modeling.losses import compute_extraction_losses
from eventsift.modeling.mblp import MBLP, extract_local_predictions
from eventsift.modeling.network import EventNetwork
from eventsift.modeling.optimization import build_optimizer, compute_mblp_loss, update_weights
from eventsift.preprocessing.batching import Batch, collate_targets
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.preprocessing.targets import Link, Mention, WindowItems

if TYPE_CHECKING:
    from eventsift.modeling.hardware import Hardware

_WIDTH = 32
_MAX_RELATIVE_ERROR = 0.1  # bf16 gives under 0.01
_SCHEMA = Schema(("Buy", "Sell"), ("Agent",), ("Company",), ("owns",))
_STATISTICS = CorpusStatistics(used_labels=frozenset(_SCHEMA.get_labels()))
_ITEMS = WindowItems(
    triggers=[Mention(1, 1, 0)],
    spans=[Mention(0, 0, 0), Mention(2, 3, 0)],
    arguments=[Link(1, 1, 0, 0, 0, 0)],
    relations=[Link(0, 0, 0, 2, 3, 0)],
)


def run_self_test(hardware: "Hardware") -> None:
    """Train and predict on `hardware`, leaving the random number generators unchanged.

    Raise DeviceError if the results are wrong, or the error of an operator that fails.
    """
    device = hardware.device
    with (
        lock_device(device),
        torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type),
        torch.inference_mode(False),  # also enables gradients, whatever the caller's mode
    ):
        torch.default_generator.manual_seed(0)
        network = EventNetwork(build_random_encoder(_WIDTH), _WIDTH, _SCHEMA, hardware, trigger_threshold=0.0)
        network, mblp = network.to(device), MBLP(_SCHEMA, _WIDTH).to(device)
        _check_training_step(network.train(), mblp)
        _check_prediction(network.eval(), mblp)


def _build_batch() -> Batch:
    """Return two windows, of five and three words."""
    word_indices = torch.tensor([[-1, 0, 1, 1, 2, 3, 4, -1], [-1, 0, 1, 2, -1, -1, -1, -1]])
    token_mask, word_mask = torch.arange(8) < torch.tensor([[8], [5]]), torch.arange(5) < torch.tensor([[5], [3]])
    token_ids = torch.arange(1, 17).view(2, 8) * token_mask
    return Batch(token_ids, token_mask, word_indices, word_mask, word_mask, torch.zeros_like(word_mask))


def _check_training_step(network: EventNetwork, mblp: MBLP) -> None:
    device = network.hardware.device
    batch, total = _build_batch().to(device), torch.zeros((), device=device)
    # A batch without events produces empty tensors, which some kernels reject.
    for items in (_ITEMS, WindowItems()):
        targets = collate_targets([items, WindowItems()], [frozenset()] * 2, _SCHEMA).to(device)
        output = network(batch, _STATISTICS, targets)
        losses = compute_extraction_losses(output, batch, targets)
        memory = mblp.update_memory(mblp.get_initial_memory(), output.words.detach(), batch.word_mask)
        total = total + losses.total + compute_mblp_loss(mblp, memory, output, batch, losses)
    if not update_weights(network, build_optimizer(network, mblp, rate_scale=1.0), total):
        raise DeviceError("The loss or its gradient is not a number.")


@torch.inference_mode()
def _check_prediction(network: EventNetwork, mblp: MBLP) -> None:
    batch = _build_batch().to(network.hardware.device)
    output = network(batch, _STATISTICS)
    predicted_losses = mblp(extract_local_predictions(output, batch), mblp.get_initial_memory())
    if not all(values.isfinite().all() for values in (predicted_losses, output.triggers.compute_confidences())):
        raise DeviceError("A prediction is not a number.")
    # The autocast of an accelerator does not apply to CPU tensors, so the reference is fp32.
    expected = deepcopy(network).cpu().encode_words(_build_batch())
    error = float((output.words.cpu() - expected).norm() / expected.norm())
    if not error < _MAX_RELATIVE_ERROR:
        raise DeviceError(f"The encoder's output differs from the CPU's by {error:.0%}.")
