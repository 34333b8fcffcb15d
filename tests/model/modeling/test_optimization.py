"""The encoder's learning rates."""

import pytest
import torch
import transformers

from eventsift.modeling.optimization import compute_encoder_rates
from tiny_encoders import build_config


def compute_rates(architecture, hidden_size):
    with torch.device("meta"):
        encoder = transformers.AutoModel.from_config(build_config(architecture, hidden_size=hidden_size))
    return compute_encoder_rates(encoder)


@pytest.mark.parametrize(
    ("architecture", "name", "factor"),
    [
        ("bert", "embeddings.LayerNorm.weight", 0.9**4),
        ("bert", "encoder.layer.0.output.dense.weight", 0.9**3),
        ("bert", "encoder.layer.3.output.dense.weight", 1),
        ("electra", "embeddings_project.weight", 0.9**4),
        ("deberta-v2", "encoder.rel_embeddings.weight", 0.9**4),
        ("modernbert", "final_norm.weight", 1),
        ("albert", "encoder.albert_layer_groups.0.albert_layers.0.ffn.weight", (1 + 0.9 + 0.81 + 0.729) / 4),
    ],
)
def test_rate_decays_with_the_distance_from_the_output(architecture, name, factor):
    assert compute_rates(architecture, 384)[name] == pytest.approx(2e-4 * factor)


@pytest.mark.parametrize(("hidden_size", "expected"), [(768, 8.1e-5), (1024, 3e-5)])
def test_wider_encoders_get_lower_rates(hidden_size, expected):
    assert max(compute_rates("bert", hidden_size).values()) == pytest.approx(expected, rel=0.01)
