"""Replacement while the operating system refuses to rename."""

from pathlib import Path

import pytest

from eventsift.utils.atomic_write import write_directory_atomically, write_file_atomically


def inject_rename_errors(monkeypatch, winerrors):
    """Make each `Path.replace` raise the next of `winerrors`, where 0 is a success and None a POSIX error."""
    remaining, replace = iter(winerrors), Path.replace

    def replace_or_raise(source, target):
        if (winerror := next(remaining, 0)) == 0:
            return replace(source, target)
        error = PermissionError("Access is denied")
        error.winerror = winerror
        raise error

    monkeypatch.setattr(Path, "replace", replace_or_raise)


def test_file_is_replaced_once_its_windows_reader_closes_it(tmp_path, monkeypatch):
    (tmp_path / "state").write_text("old")
    inject_rename_errors(monkeypatch, [5, 32])
    with write_file_atomically(tmp_path / "state") as stream:
        stream.write("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"state": "new"}


def test_directory_is_replaced_once_its_windows_reader_closes_it(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    inject_rename_errors(monkeypatch, [5, 0, 32])
    with write_directory_atomically(tmp_path / "model") as staging:
        (staging / "marker").write_text("new")
    assert (tmp_path / "model/marker").read_text() == "new"


def test_failed_replacement_restores_the_previous_directory(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/marker").write_text("old")
    inject_rename_errors(monkeypatch, [0, None])
    with pytest.raises(PermissionError), write_directory_atomically(tmp_path / "model", "marker") as staging:
        (staging / "marker").write_text("new")
    assert (tmp_path / "model/marker").read_text() == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
