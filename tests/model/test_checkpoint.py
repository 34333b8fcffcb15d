"""Loading of invalid model directories, and atomic saving."""

import json
import os
import shutil

import pytest

from eventsift import Extractor, Schema
from eventsift.errors import CheckpointError, EventsiftError


def test_load_rejects_damaged_and_newer_checkpoints(model_directory, tmp_path):
    directory = shutil.copytree(model_directory, tmp_path / "copy")
    (directory / "weights.safetensors").write_bytes(b"truncated")
    with pytest.raises(CheckpointError, match="damaged"):
        Extractor.load(directory)
    (directory / "eventsift.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(CheckpointError, match="Upgrade"):
        Extractor.load(directory)


@pytest.mark.parametrize("key", ["checksum", "calibration"])
def test_load_rejects_a_manifest_with_a_missing_key(model_directory, tmp_path, key):
    path = shutil.copytree(model_directory, tmp_path / "copy") / "eventsift.json"
    manifest = json.loads(path.read_bytes())
    del manifest[key]
    path.write_text(json.dumps(manifest))
    with pytest.raises(CheckpointError, match=f"damaged.*{key}"):
        Extractor.load(path.parent)


def test_failed_save_preserves_the_previous_model_and_unrelated_files(extractor, tmp_path, monkeypatch):
    extractor.save(tmp_path / "model")
    with pytest.raises(EventsiftError, match="could be lost"):
        extractor.save(tmp_path)

    def raise_disk_full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("safetensors.torch.save_model", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        extractor.with_schema(Schema(("Other",))).save(tmp_path / "model")
    assert Extractor.load(tmp_path / "model").schema == extractor.schema
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(("umask", "expected_mode"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_file_modes_follow_the_umask(extractor, tmp_path, umask, expected_mode):
    previous_umask = os.umask(umask)
    try:
        extractor.save(tmp_path / "model")
    finally:
        os.umask(previous_umask)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*") if path.is_file()} == {expected_mode}
