"""Model and simulation directories of format 1."""

import json
import string

import pytest
import torch
import transformers

from compatibility.released_files import FORMAT_1, unpack_archive
from eventsift import Extractor, Schema
from eventsift.formats.jsonl import read_jsonl
from eventsift.modeling.hardware import Hardware
from eventsift.simulation.run import SimulationConfig
from eventsift.simulation.runner import run_simulation
from eventsift.training.pipeline import TrainingOptions, train_extractor
from samples import NEWS
from tiny_encoders import save_weights


def list_confidences(documents):
    events = [event for document in documents for event in document.events]
    return [item.confidence for event in events for item in (event, *event.arguments)]


@pytest.mark.parametrize(("method", "filename"), [("predict", "predictions.jsonl"), ("suggest", "suggestions.jsonl")])
def test_released_model_gives_its_recorded_output(tmp_path, method, filename):
    extractor = Extractor.load(unpack_archive("model", tmp_path), Hardware(torch.device("cpu")))
    expected = list(read_jsonl(FORMAT_1 / filename))
    actual = getattr(extractor, method)([document.text for document in expected])
    assert actual == expected
    assert list_confidences(actual) == pytest.approx(list_confidences(expected), abs=1e-3)


def test_released_model_is_saved_again_without_loss(tmp_path):
    original, copy = unpack_archive("model", tmp_path), tmp_path / "copy"
    Extractor.load(original).save(copy)
    expected, actual = (json.loads((directory / "eventsift.json").read_bytes()) for directory in (original, copy))
    del expected["foresight"]  # the weights of a regression that no strategy uses now
    assert actual == expected | {"format_version": 2, "legacy_word_starts": True}
    for filename in ("weights.safetensors", "statistics.safetensors"):
        assert (copy / filename).read_bytes() == (original / filename).read_bytes()


def test_released_model_recognizes_its_training_documents(tmp_path):
    extractor = Extractor.load(unpack_archive("model", tmp_path))
    assert extractor.training_fingerprints == {document.compute_fingerprint() for document in NEWS[:200]}


def test_released_simulation_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # no encoder is here, so training from scratch would fail
    directory = unpack_archive("simulation", tmp_path)
    run_file = directory / "runs" / "mblp.0.json"
    before = json.loads(run_file.read_bytes())
    config = SimulationConfig(NEWS[:60], NEWS[60:80], Schema.from_documents(NEWS), 15, "tiny-encoder")
    assert [point.tasks for point in run_simulation(config, ["mblp"], 1, 3, directory)] == [15, 30, 45]
    assert {key: rows[:2] for key, rows in json.loads(run_file.read_bytes()).items()} == before


@pytest.mark.parametrize(("version", "expected"), [(1, ["▁a", "▁-", "▁a"]), (2, ["▁a", "-", "a"])])
def test_sentencepiece_model_preserves_its_tokenization_through_further_training(tmp_path, version, expected):
    save_weights(tmp_path / "encoder", "xlm-roberta")
    pieces = [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        "<mask>",
        "▁",
        *(p + c for p in ("", "▁") for c in string.printable[:94]),
    ]
    transformers.XLMRobertaTokenizer([(piece, -1.0) for piece in pieces]).save_pretrained(tmp_path / "encoder")
    directory, manifest_path = tmp_path / "model", tmp_path / "model/eventsift.json"
    train_extractor(NEWS[:3], options=TrainingOptions(str(tmp_path / "encoder"), steps=1)).save(directory)
    if version == 1:
        manifest = json.loads(manifest_path.read_bytes())
        del manifest["legacy_word_starts"]
        manifest_path.write_text(json.dumps(manifest | {"format_version": 1}))

    loaded = Extractor.load(directory)
    transferred = train_extractor(NEWS[:4], options=TrainingOptions(steps=1, start_from=directory))
    train_extractor(NEWS[:4], loaded.schema, TrainingOptions(steps=1), loaded.copy()).save(directory)
    for extractor in (loaded, transferred, Extractor.load(directory)):
        (tokenized,) = extractor.tokenizer.tokenize_texts(["a-a"])
        assert [pieces[token] for (token,) in tokenized.tokens] == expected
