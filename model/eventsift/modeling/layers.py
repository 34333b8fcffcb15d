"""Layers that the event network and MBLP share."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from eventsift.data.document import Label
from eventsift.modeling.device_lock import lock_device

HIDDEN_SIZE = 256

NO_LABEL: Label = ("none", "")
"""The paper's NA: the first class of every local prediction."""

MASKED_LOGIT = -1e4
"""A logit that softmax and sigmoid map to 0. Unlike -inf, multiplying it by 0 does not give NaN."""


class LabelLinear(nn.Module):
    """A linear layer with one row per label. It holds every parameter whose shape depends on the schema."""

    def __init__(self, labels: Sequence[Label], width: int, init_std: float = 0.02, bias: float = 0.0) -> None:
        super().__init__()
        self.labels = list(labels)
        self.weight = nn.Parameter(torch.randn(len(labels), width) * init_std)
        self.bias = nn.Parameter(torch.full((len(labels),), bias))

    def forward(self, features: Tensor) -> Tensor:
        """Score each label: (..., width) to (..., labels)."""
        return nn.functional.linear(features, self.weight, self.bias)

    @torch.no_grad()
    def copy_rows(self, source: "LabelLinear", renamed: Mapping[Label, Label]) -> None:
        """Copy the rows of the labels shared with `source`. `renamed` maps new labels to old ones."""
        source_rows = {label: row for row, label in enumerate(source.labels)}
        for row, label in enumerate(self.labels):
            if (source_row := source_rows.get(renamed.get(label, label))) is not None:
                self.weight[row], self.bias[row] = source.weight[source_row], source.bias[source_row]


@torch.no_grad()
def transfer_weights(module: nn.Module, source: nn.Module, renamed: Mapping[Label, Label]) -> None:
    """Copy into `module` the weights of `source`, built for another schema. `renamed` maps new labels to old ones."""
    with lock_device(next(module.parameters()).device):
        for layer, source_layer in zip(module.modules(), source.modules(), strict=True):
            if isinstance(layer, LabelLinear) and isinstance(source_layer, LabelLinear):
                layer.copy_rows(source_layer, renamed)
            elif layer is not source_layer:
                for weight, source_weight in zip(layer.parameters(False), source_layer.parameters(False), strict=True):
                    weight.copy_(source_weight)


class PooledDropout(nn.Module):
    """Dropout with random slices of one precomputed mask. On a CPU, sampling masks takes a fifth of a step."""

    _pools: dict[tuple[float, torch.dtype], Tensor] = {}  # noqa: RUF012
    _POOL_SIZE = 1 << 22

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, features: Tensor) -> Tensor:
        if not self.training or not self.p:
            return features
        size = features.numel()
        if features.device.type != "cpu" or size > self._POOL_SIZE // 2:
            return nn.functional.dropout(features, self.p)
        key = (self.p, features.dtype)
        if key not in self._pools:
            keep_mask = torch.rand(self._POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= self.p
            self._pools[key] = (keep_mask / (1 - self.p)).to(features.dtype)
        start = int(torch.randint(self._POOL_SIZE - size, ()))
        return features * self._pools[key][start : start + size].view(features.shape)


def compute_multi_head_attention(
    queries: Tensor, keys: Tensor, values: Tensor, head_count: int, mask: Tensor | None = None
) -> Tensor:
    """Multi-head attention on projected inputs: (..., Q, D), (..., K, D), (..., K, D), mask (..., K) to (..., Q, D)."""

    def split_heads(features: Tensor) -> Tensor:
        return features.unflatten(-1, (head_count, -1)).transpose(-2, -3)

    # Not fused, because the fused kernel's backward pass is slow on a CPU.
    logits = split_heads(queries) @ split_heads(keys).transpose(-1, -2) * (queries.shape[-1] // head_count) ** -0.5
    if mask is not None:
        logits = logits.masked_fill(~mask[..., None, None, :], MASKED_LOGIT)
    return (logits.softmax(-1) @ split_heads(values)).transpose(-2, -3).flatten(-2)
