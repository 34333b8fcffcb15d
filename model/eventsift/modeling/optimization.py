"""The parts of a training step that the trainer and the device self-test share."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import regex
import torch
from torch import Tensor

from eventsift.modeling.losses import ExtractionLosses
from eventsift.modeling.mblp import MBLP, compute_mblp_losses, extract_local_predictions
from eventsift.modeling.network import EventNetwork, NetworkOutput
from eventsift.preprocessing.batching import Batch

_ENCODER_LEARNING_RATE = 2e-4  # for the top layer of an encoder with hidden size 384
_BASE_HIDDEN_SIZE = 768
_MAX_LARGE_ENCODER_RATE = 3e-5  # the upper end of the usual range for fine-tuning large encoders
_LAYER_DECAY = 0.9
_HEAD_LEARNING_RATE = 1.5e-3
_MBLP_LEARNING_RATE = 1e-3


def compute_encoder_rates(encoder: Any) -> dict[str, float]:
    """Return the learning rate of each parameter of `encoder`, by name. Wider and lower layers get lower rates."""
    depth, width = encoder.config.num_hidden_layers, encoder.config.hidden_size
    top_rate = _ENCODER_LEARNING_RATE * (384 / width) ** 1.3
    if width > _BASE_HIDDEN_SIZE:
        top_rate = min(top_rate, _MAX_LARGE_ENCODER_RATE)
    layer_rates = [top_rate * _LAYER_DECAY ** (depth - 1 - index) for index in range(depth)]
    rates, follows_layers = {}, False
    for name, _ in encoder.named_parameters():
        if "layer_groups." in name:  # ALBERT applies the same weights at every depth
            rates[name] = fmean(layer_rates)
        elif layer := regex.search(r"\.(\d+)\.", name):
            rates[name], follows_layers = layer_rates[int(layer[1])], True
        elif follows_layers and name.count(".") == 1:  # the final norm of a pre-norm encoder
            rates[name] = top_rate
        else:  # embeddings, including those of relative positions
            rates[name] = top_rate * _LAYER_DECAY**depth
    return rates


def build_optimizer(network: EventNetwork, mblp: MBLP, rate_scale: float) -> torch.optim.Optimizer:
    """Return an optimizer of `network`, whose learning rates are multiplied by `rate_scale`, and of `mblp`."""
    encoder_rates = {f"encoder.{name}": rate for name, rate in compute_encoder_rates(network.encoder).items()}
    by_rate: dict[float, list[Tensor]] = {}
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            by_rate.setdefault(encoder_rates.get(name, _HEAD_LEARNING_RATE) * rate_scale, []).append(weight)
    groups = [{"params": weights, "lr": rate} for rate, weights in by_rate.items()]
    groups.append({"params": list(mblp.parameters()), "lr": _MBLP_LEARNING_RATE})
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)


def compute_mblp_loss(
    mblp: MBLP, memory: Sequence[Tensor], output: NetworkOutput, batch: Batch, losses: ExtractionLosses
) -> Tensor:
    """Return the loss of `mblp` per local prediction in `output`, when it predicts `losses` from `memory`."""
    predictions = extract_local_predictions(output, batch)
    predicted, true = mblp(predictions, memory), mblp.balance_losses([losses.words, losses.pairs])
    sample_indices = torch.cat([subtask.sample_indices for subtask in predictions])
    mblp_losses = compute_mblp_losses(predicted, true, sample_indices, len(batch.core_mask))
    return mblp_losses.compute_total() / len(sample_indices)


def update_weights(network: EventNetwork, optimizer: torch.optim.Optimizer, loss: Tensor) -> bool:
    """Step `optimizer` on `loss`, clipping the gradient of `network`. Return False if either is not finite."""
    loss.backward()
    gradient_norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    if not (gradient_norm + loss.detach()).isfinite():
        return False
    optimizer.step()
    optimizer.zero_grad()
    return True
