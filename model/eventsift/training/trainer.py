"""The optimization loop: the delayed training of Shen et al. (Algorithm 1)."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from eventsift.errors import TrainingError
from eventsift.inference.engine import InferenceEngine
from eventsift.modeling.device_lock import lock_device
from eventsift.modeling.losses import compute_extraction_losses
from eventsift.modeling.mblp import MBLP
from eventsift.modeling.optimization import build_optimizer, compute_mblp_loss, update_weights
from eventsift.preprocessing.batching import Batch, collate_targets, collate_windows
from eventsift.training.sampling import TrainingExample
from eventsift.utils.progress import ProgressCallback

_WARMUP_FRACTION = 0.1
_RESUMED_WARMUP_STEPS = 10
_MASK_PROBABILITY = 0.1
_EMPTY_MEMORY_INTERVAL = 4  # steps; the first pick, and every pick of `loss-prediction`, uses the initial memory


class TrainingBatch(NamedTuple):
    examples: Sequence[TrainingExample]
    trains_mblp: bool


class DelayedTrainer:
    """Trains the network of `engine` and `mblp`, both in place.

    As in Algorithm 1, lines 4 to 13, the memory of one batch predicts the losses of the next.
    """

    def __init__(
        self, engine: InferenceEngine, mblp: MBLP, rate_scale: float, mask_probability: float = _MASK_PROBABILITY
    ) -> None:
        self.engine, self.mblp, self.mask_probability = engine, mblp, mask_probability
        self.previous_batch: tuple[Tensor, Tensor] | None = None  # word vectors and word mask
        self.optimizer = build_optimizer(engine.network, mblp, rate_scale)
        self._peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._update_count = 0

    def train_steps(
        self, batches: Iterable[TrainingBatch], steps: range, total_steps: int, progress: ProgressCallback | None
    ) -> None:
        """Take `steps` of `total_steps`, as far as `batches` last. Raise TrainingError on a non-finite loss."""
        self.engine.network.train()
        try:
            for step, batch in zip(steps, batches, strict=False):
                self._set_learning_rates(step, total_steps)
                self._train_step(step, *batch)
                if progress:
                    progress(step + 1, total_steps)
        finally:
            self.engine.network.eval()
            self.engine.clear_cache()

    def _set_learning_rates(self, step: int, total_steps: int) -> None:
        """Warm up and decay linearly. A resumed run has new optimizer moments, so it warms up briefly again."""
        warmup_steps = max(total_steps * _WARMUP_FRACTION, 1)
        scale = min((step + 1) / warmup_steps, (total_steps - step) / max(total_steps - warmup_steps, 1))
        self._update_count += 1
        if self._update_count <= step:
            scale *= min(self._update_count / _RESUMED_WARMUP_STEPS, 1)
        for group, rate in zip(self.optimizer.param_groups, self._peak_rates, strict=True):
            group["lr"] = rate * scale

    def _train_step(self, step: int, examples: Sequence[TrainingExample], trains_mblp: bool) -> None:
        network, device = self.engine.network, self.engine.network.hardware.device
        windows, items, unannotated_labels = zip(*examples, strict=True)
        batch = self._mask_words(collate_windows(windows, self.engine.tokenizer))
        targets = collate_targets(items, unannotated_labels, network.schema)
        with lock_device(device):
            batch, targets = batch.to(device), targets.to(device)
            output = network(batch, self.engine.statistics, targets)
            losses = compute_extraction_losses(output, batch, targets)
            loss = losses.total
            if trains_mblp:
                if self.previous_batch is not None:
                    memory = self.mblp.get_initial_memory()
                    if step % _EMPTY_MEMORY_INTERVAL:
                        memory = self.mblp.update_memory(memory, *self.previous_batch)
                    loss = loss + compute_mblp_loss(self.mblp, memory, output, batch, losses)
                self.previous_batch = output.words.detach(), batch.word_mask
            if not update_weights(network, self.optimizer, loss):
                raise TrainingError(f"The loss is not a number at step {step + 1}. Use another seed.")

    def _mask_words(self, batch: Batch) -> Batch:
        """Mask random words, so that the model uses context instead of memorizing words."""
        word_mask = torch.rand(batch.word_mask.shape) < self.mask_probability
        token_mask = word_mask.gather(1, batch.word_indices.clamp(min=0)) & (batch.word_indices >= 0)
        return replace(batch, token_ids=batch.token_ids.masked_fill(token_mask, self.engine.tokenizer.mask_id))
