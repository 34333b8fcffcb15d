"""Loading, truncation and saving of each encoder architecture."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import sentencepiece
import torch
from torch.nn.modules.module import register_module_module_registration_hook

from eventsift import Extractor
from eventsift.modeling.encoder import build_empty_encoder, load_encoder
from eventsift.modeling.layers import PooledDropout
from eventsift.training.pipeline import TrainingOptions, train_extractor
from samples import NEWS
from tiny_encoders import ARCHITECTURES, save_encoder, save_weights


def encode_words(extractor):
    engine = extractor.engine
    windows = engine.build_windows(engine.tokenizer.tokenize_texts([NEWS[0].text])[0])
    with torch.inference_mode():
        return engine.optimized_network.encode_words(engine.build_batch(windows))


@pytest.mark.parametrize(
    ("architecture", "suffix", "depth"),
    [*((name, "@2", 2) for name in ARCHITECTURES), *(("modernbert", *row) for row in [("", 4), ("@1", 1), ("@9", 4)])],
)
def test_encoder_trains_and_reloads_with_equal_output(tmp_path, architecture, suffix, depth):
    name = save_encoder(tmp_path / "encoder", architecture) + suffix
    trained = train_extractor(NEWS[:3], options=TrainingOptions(name, steps=2))
    trained.save(tmp_path / "model")
    loaded = Extractor.load(tmp_path / "model")
    assert loaded.engine.network.encoder.config.num_hidden_layers == depth
    assert torch.equal(encode_words(loaded), encode_words(trained))


def test_encoder_with_only_a_sentencepiece_model_loads(tmp_path):
    save_weights(tmp_path, "deberta-v2")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"vocab_type": "spm"}))
    with (tmp_path / "spm.model").open("wb") as stream:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(document.text for document in NEWS),
            model_writer=stream,
            vocab_size=250,
            minloglevel=2,
            user_defined_symbols=["[MASK]"],
            **{"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3},
            **{"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"},
        )
    text = "the company bought a mill."
    (tokenized,) = load_encoder(str(tmp_path))[1].tokenize_texts([text])
    expected = sentencepiece.SentencePieceProcessor(str(tmp_path / "spm.model")).encode(text)
    assert [token for word in tokenized.tokens for token in word] == expected


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        ("bert", "encoder.layer.0.attention.self.dropout"),
        ("distilbert", "transformer.layer.0.attention.dropout"),
        ("mpnet", "encoder.layer.0.attention.attn.dropout"),
        ("deberta-v2", "encoder.layer.0.attention.self.dropout"),
        ("albert", "encoder.albert_layer_groups.0.albert_layers.0.attention.attention_dropout"),
    ],
)
def test_only_the_dropout_of_attention_weights_is_disabled(tmp_path, architecture, expected):
    encoder, _ = load_encoder(save_encoder(tmp_path, architecture) + "@1")
    dropouts = {name: module.p for name, module in encoder.named_modules() if isinstance(module, PooledDropout)}
    assert [name for name, probability in dropouts.items() if probability != 0.1] == [expected]
    assert dropouts[expected] == 0


def test_loading_does_not_disable_initialization_on_other_threads(tmp_path):
    save_encoder(tmp_path, "bert")
    values = []

    def initialize_tensor():
        return torch.nn.init.ones_(torch.zeros(1)).item()

    with ThreadPoolExecutor(1) as executor:
        hook = register_module_module_registration_hook(
            lambda *_: values.append(executor.submit(initialize_tensor).result())
        )
        with hook:
            build_empty_encoder(tmp_path)
    assert set(values) == {1}


def test_concurrent_loads_restore_the_functions_of_torch(tmp_path):
    name = save_encoder(tmp_path, "bert")
    originals = torch.nn.init.normal_, torch.linspace
    with ThreadPoolExecutor(4) as executor:
        for _ in range(5):
            futures = [executor.submit(load, name) for load in (load_encoder, build_empty_encoder) * 2]
            assert all(future.result() for future in futures)
            assert (torch.nn.init.normal_, torch.linspace) == originals


def test_building_an_empty_encoder_draws_no_random_numbers(tmp_path):
    save_encoder(tmp_path, "modernbert")
    before = torch.get_rng_state()
    build_empty_encoder(tmp_path)
    assert torch.equal(torch.get_rng_state(), before)
