"""Faster replacements for the encoder's linear layers and attention, for inference on x86 processors."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 1024  # a hint for the layout of the weights
_HEADROOM = 1.2
_SMOOTHING_ALPHA = 0.6  # the migration strength of SmoothQuant (Xiao et al. 2023)
_ZERO_POINT = 128
# A float32 at or above 2**23 is an integer stored in its low bits, so adding 2**23 rounds without a slow cast.
_ROUNDING_OFFSET = 2.0**23
_MAX_LOGIT = 80.0  # its exponential, summed over a window, does not overflow


class PackedLinear(nn.Module):
    """A linear layer whose weights are converted and packed once, not on every call."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.packed_weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), _TYPICAL_ROWS)
        self.packed_bias = None if linear.bias is None else linear.bias.detach().to(dtype)

    def forward(self, features: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(
            features.to(self.dtype), self.packed_weight, self.packed_bias, "none", [], ""
        )


class FusedInt8Product:
    """Linear layers that share an input, fused into one int8 matrix product.

    `ranges` holds each input channel's maximum magnitude. Static scales make results independent of the batch.
    """

    def __init__(self, linears: Sequence[nn.Linear], ranges: Tensor, dtype: torch.dtype, gelu: bool) -> None:
        weight, ranges = torch.cat([linear.weight.detach() for linear in linears]), ranges.clamp(min=1e-4)
        biases: list[Tensor] = [
            torch.zeros(linear.out_features) if linear.bias is None else linear.bias for linear in linears
        ]
        smoothing = ranges**_SMOOTHING_ALPHA / weight.abs().amax(0).clamp(min=1e-4) ** (1 - _SMOOTHING_ALPHA)
        self._input_scales = 127 / (smoothing * (ranges / smoothing).max() * _HEADROOM)
        weight_scales = weight.div_(self._input_scales).abs().amax(1).clamp(min=1e-12) / 127
        quantized = weight.div_(weight_scales[:, None]).round_().to(torch.int8)
        self._operands: tuple[Any, ...] = (
            *(1.0, _ZERO_POINT),  # the input's scale and zero point
            torch.ops.onednn.qlinear_prepack(quantized, [_TYPICAL_ROWS, len(ranges)]),
            *(weight_scales, torch.zeros(len(weight_scales), dtype=torch.long), torch.cat(biases)),
            *(1.0, 0, dtype),
            *(("gelu", [], "none") if gelu else ("none", [], "")),
        )
        self._widths = [linear.out_features for linear in linears]
        self._thread_cache = threading.local()

    def compute_output(self, features: Tensor, index: int) -> Tensor:
        """Return the output of layer `index` for `features`, caching the other layers' outputs per thread."""
        cached = getattr(self._thread_cache, "outputs", None)
        if cached is None or cached[0] is not features or index not in cached[1]:
            # Unsigned, since oneDNN is a hundred times slower on signed input.
            scaled = features.to(torch.float32, copy=True).mul_(self._input_scales).clamp_(-127, 127)
            quantized = scaled.add_(_ROUNDING_OFFSET + _ZERO_POINT).view(torch.int32).to(torch.uint8)
            product = torch.ops.onednn.qlinear_pointwise.default(quantized, *self._operands)
            cached = features, dict(enumerate(product.split_with_sizes(self._widths, -1)))
        output = cached[1].pop(index)
        self._thread_cache.outputs = cached if cached[1] else None
        return output


class Int8Linear(nn.Module):
    def __init__(self, product: FusedInt8Product, index: int) -> None:
        super().__init__()
        self.product, self.index = product, index

    def forward(self, features: Tensor) -> Tensor:
        return self.product.compute_output(features, self.index)


def compute_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Softmax attention on (B, heads, L, width) with a mask (B, 1, L, 1), in fewer passes over the L x L weights.

    Logits are relative to the first token's, so no row sums to zero and no maximum is needed. Padding is masked in
    `value`, and an appended column of ones yields each row's sum.
    """
    weights = (query @ ((key - key[:, :, :1]) * scaling).transpose(-1, -2)).clamp_(max=_MAX_LOGIT).exp_()
    sums = weights @ torch.cat([value * mask, mask.expand(-1, value.shape[1], -1, -1)], -1)
    return (sums[..., :-1] / sums[..., -1:]).transpose(1, 2), None


def build_attention_mask(attention_mask: Tensor, dtype: torch.dtype, **_: Any) -> Tensor:
    return attention_mask[:, None, :, None].to(dtype)
