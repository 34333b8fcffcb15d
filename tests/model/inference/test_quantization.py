"""The optimized network against the fp32 reference."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eventsift import Extractor
from eventsift.evaluation.metrics import compute_scores
from eventsift.inference import kernels
from eventsift.modeling.hardware import Hardware
from samples import NEWS

FP32 = Hardware(torch.device("cpu"))
DETECTED = Hardware.detect()
TEXTS = [document.text for document in NEWS[200:]]


@pytest.mark.parametrize(
    ("bf16", "int8", "tolerance"), [(True, True, 0.05), (False, True, 0.05), (True, False, 0.02), (False, False, 1e-4)]
)
def test_each_precision_matches_the_fp32_reference(model_directory, bf16, int8, tolerance):
    # Precisions that the processor lacks are emulated: int8 by oneDNN, and bf16 without it.
    onednn = DETECTED.onednn and (DETECTED.bf16 or not bf16)
    if int8 and not onednn:
        pytest.skip(f"oneDNN does not support int8 with bf16={bf16} on this processor")
    hardware = replace(DETECTED, bf16=bf16, int8=int8, onednn=onednn)
    reference, optimized = (Extractor.load(model_directory, target) for target in (FP32, hardware))
    windows = [reference.engine.build_windows(text)[0] for text in reference.tokenizer.tokenize_texts(TEXTS[:30])]
    with torch.inference_mode():
        expected, actual = (
            model.engine.optimized_network.encode_words(model.engine.build_batch(windows)).cpu()
            for model in (reference, optimized)
        )
    error = (actual - expected).norm() / expected.norm()
    assert error < tolerance
    assert (error > 1e-4) == (bf16 or int8), "reduced precision must be in effect"
    assert compute_scores(zip(reference.predict(TEXTS), optimized.predict(TEXTS), strict=True)).quality > 97
    assert any(isinstance(layer, kernels.Int8Linear) for layer in optimized.engine.optimized_network.modules()) == int8


@given(st.integers(1, 20), st.integers(0, 5), st.sampled_from([0.1, 1, 3]))
def test_attention_kernel_equals_softmax_attention(length, padding, scale):
    query, key, value = scale * torch.randn(
        3, 2, 4, length + padding, 8, generator=torch.Generator().manual_seed(length)
    )
    mask = (torch.arange(length + padding) < length).expand(2, -1)
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask[:, None, None], scale=0.3)
    actual, _ = kernels.compute_attention(
        None, query, key, value, kernels.build_attention_mask(mask, torch.float32), 0.3
    )
    assert torch.allclose(actual.transpose(1, 2), expected, atol=1e-3)


def raise_missing_operator(*_):
    raise AttributeError("'_OpNamespace' object has no attribute")


@pytest.mark.skipif(not DETECTED.onednn, reason="requires oneDNN")
@pytest.mark.parametrize(
    ("namespace", "name", "replacement"),
    [
        ("mkldnn", "_reorder_linear_weight", raise_missing_operator),
        ("mkldnn", "_linear_pointwise", SimpleNamespace(default=raise_missing_operator)),
        ("onednn", "qlinear_prepack", raise_missing_operator),
        ("onednn", "qlinear_pointwise", SimpleNamespace(default=lambda *_: torch.ones(2, 8, 96))),
    ],
)
def test_missing_or_changed_operator_falls_back(model_directory, monkeypatch, caplog, namespace, name, replacement):
    monkeypatch.setattr(getattr(torch.ops, namespace), name, replacement)
    extractor = Extractor.load(model_directory, replace(DETECTED, bf16=False, int8=True))
    assert extractor.predict(TEXTS) == Extractor.load(model_directory, FP32).predict(TEXTS)
    assert "inference uses slower operators" in caplog.text
    layers = extractor.engine.optimized_network.modules()
    assert any(isinstance(layer, kernels.PackedLinear) for layer in layers) == (namespace == "onednn")
