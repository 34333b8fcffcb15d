"""Conversion of a network for inference: int8 quantization, packed weights and the attention kernel."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from eventsift.inference import kernels
from eventsift.modeling.network import EventNetwork

log = logging.getLogger(__name__)

_MAX_KERNEL_ERROR = 0.1  # relative; int8 gives about 0.01
_ATTENTION_NAME = "eventsift"
_STANDARD_ATTENTION_MODELS = ("bert", "roberta", "xlm-roberta", "camembert", "electra", "distilbert")


def _find_quantizable_layers(encoder: nn.Module) -> dict[str, nn.Linear]:
    """Exclude each feed-forward output layer: its input has outliers, and quantizing it costs one point of F1."""
    linears = ((name, module) for name, module in encoder.named_modules() if isinstance(module, nn.Linear))
    return {name: linear for name, linear in linears if linear.in_features <= linear.out_features}


@contextmanager
def record_activation_ranges(encoder: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Record the maximum magnitude of each input channel of each quantizable layer of `encoder`."""
    ranges: dict[str, Tensor] = {}
    names = {linear: name for name, linear in _find_quantizable_layers(encoder).items()}

    def record_range(linear: Any, inputs: tuple[Tensor, ...]) -> None:
        maxima = inputs[0].flatten(0, -2).abs().amax(0).float().cpu()
        ranges[names[linear]] = ranges.get(names[linear], maxima).maximum(maxima)

    hooks = [linear.register_forward_pre_hook(record_range) for linear in names]
    try:
        yield ranges
    finally:
        for hook in hooks:
            hook.remove()


@torch.inference_mode()
def optimize_for_inference(network: EventNetwork, ranges: Mapping[str, Tensor]) -> EventNetwork:
    """Return a copy of `network` that is valid until its weights change. Empty `ranges` disable int8."""
    hardware, dtype = network.hardware, network.hardware.float_dtype
    if not (hardware.onednn and _verify_kernel("packed", lambda linear, _: kernels.PackedLinear(linear, dtype))):
        return network
    encoder: Any = network.encoder
    # The memo of `deepcopy`: parameters are shared, and linear layers are replaced.
    replacements: dict[int, Any] = {id(weight): weight for weight in network.parameters()}
    if hardware.int8 and ranges and _verify_int8_kernels(dtype):
        replacements |= _quantize_layers(encoder, ranges, dtype)
    for linear in encoder.modules():
        if isinstance(linear, nn.Linear) and id(linear) not in replacements:
            replacements[id(linear)] = kernels.PackedLinear(linear, dtype)
    optimized: Any = copy.deepcopy(network, replacements)
    if encoder.config.model_type in _STANDARD_ATTENTION_MODELS:
        transformers.AttentionInterface.register(_ATTENTION_NAME, kernels.compute_attention)
        transformers.AttentionMaskInterface.register(_ATTENTION_NAME, kernels.build_attention_mask)
        optimized.encoder.config._attn_implementation = _ATTENTION_NAME  # the public setter takes a second
    return optimized


def _verify_kernel(name: str, convert: Callable[[nn.Linear, Tensor], nn.Module], gelu: bool = False) -> bool:
    """Return whether `convert`, given a layer and its input ranges, builds an equivalent layer. Log it if not.

    The kernels call private operators of torch, which any release may remove or change.
    """
    generator = torch.Generator().manual_seed(0)
    linear: Any = nn.Linear(64, 96, device="meta").to_empty(device="cpu")
    for weight in linear.parameters():
        weight.normal_(generator=generator)
    features = torch.randn(2, 8, 64, generator=generator) / 8
    expected = nn.functional.gelu(linear(features)) if gelu else linear(features)
    try:
        actual = convert(linear, features.abs().amax((0, 1)))(features)
        if actual.shape != expected.shape or not (actual - expected).norm() < _MAX_KERNEL_ERROR * expected.norm():
            raise ValueError("its result differs from the plain operator's")
    except Exception as error:  # the class depends on what changed
        log.warning(
            "The %s kernel does not work with torch %s (%s: %s), so inference uses slower operators.",
            *(name, torch.__version__, type(error).__name__, " ".join(str(error).split())[:200]),
        )
        return False
    return True


def _verify_int8_kernels(dtype: torch.dtype) -> bool:
    def convert_layer(linear: nn.Linear, ranges: Tensor, gelu: bool) -> nn.Module:
        return kernels.Int8Linear(kernels.FusedInt8Product([linear], ranges, dtype, gelu), 0)

    return all(_verify_kernel("int8", partial(convert_layer, gelu=gelu), gelu) for gelu in (False, True))


def _quantize_layers(encoder: nn.Module, ranges: Mapping[str, Tensor], dtype: torch.dtype) -> dict[int, nn.Module]:
    # Layers with the same input have identical ranges.
    layers_by_input: dict[bytes, dict[str, nn.Linear]] = defaultdict(dict)
    for name, linear in _find_quantizable_layers(encoder).items():
        if name in ranges:
            layers_by_input[ranges[name].numpy().tobytes()][name] = linear
    replacements: dict[int, nn.Module] = {}
    for linears in layers_by_input.values():
        name = next(iter(linears))
        activation = getattr(encoder.get_submodule(name.rpartition(".")[0]), "intermediate_act_fn", None)
        gelu = isinstance(activation, transformers.activations.GELUActivation)
        product = kernels.FusedInt8Product(list(linears.values()), ranges[name], dtype, gelu)
        for index, linear in enumerate(linears.values()):
            replacements[id(linear)] = kernels.Int8Linear(product, index)
        if gelu:
            replacements[id(activation)] = nn.Identity()
    return replacements
