"""history.json and insights.json of format 1."""

import json
import shutil
from functools import partial

import pytest

from compatibility.released_files import FORMAT_1, read_project_file
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.settings import ProjectOptions, Settings
from eventsift_backend.status.report import build_report
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.workflow.task_queue import compute_queue_digest
from eventsift_backend.workflow.training_round import is_reconfigured


@pytest.fixture
def store(tmp_path):
    (project,) = read_project_file("status.json")["projects"]
    store = ProjectStore(tmp_path, project["key"])
    shutil.copytree(FORMAT_1 / "project", store.directory)
    for entry in project["versions"]:
        store.get_model_directory(entry["number"]).mkdir()
    return store


def select_released_keys(actual, released):
    """Remove from `actual`, at every depth, the keys that were added after `released` was written."""
    if isinstance(actual, dict) and isinstance(released, dict):
        return {key: select_released_keys(actual[key], released[key]) for key in released}
    if isinstance(actual, list) and isinstance(released, list):
        return [select_released_keys(*pair) for pair in zip(actual, released, strict=True)]
    return actual


def test_released_history_is_saved_again_without_loss(store):
    expected, state = read_project_file("history.json"), store.load_state()
    (store.directory / "history.json").unlink()
    store.save_state(state)
    actual = json.loads((store.directory / "history.json").read_bytes())
    assert sorted(actual.pop("held_out")) == sorted(expected.pop("held_out"))
    del expected["retired"], expected["pruned_to"]  # the schedule for deleting rows, which are now kept
    assert select_released_keys(actual, expected) == expected


def test_released_statistics_are_saved_again_without_loss(store):
    store.update_statistics(title="Changed")
    actual = json.loads((store.directory / "insights.json").read_bytes())
    expected = read_project_file("insights.json") | {"title": "Changed"}
    assert select_released_keys(actual, expected) == expected


def test_released_files_give_the_recorded_status_report(store):
    settings = Settings(MODEL_DIR=store.directory.parent, LABEL_STUDIO_URL="http://127.0.0.1:18080", REDIS_URL=None)
    actual, expected = json.loads(json.dumps(build_report(settings))), read_project_file("status.json")
    assert "held-out" in actual["projects"][0].pop("too_few") and expected["projects"][0].pop("too_few")
    # The list of label errors is now a subset of the stored disagreements.
    listed, stored = (report["projects"][0]["label_errors"].pop("likeliest") for report in (actual, expected))
    assert listed and all(select_released_keys(entry, stored[0]) in stored for entry in listed)
    for row in expected["projects"][0]["event_types"] + expected["projects"][0]["roles"]:
        row["precision"] = row["recall"] = None  # the serving round has no score
    assert select_released_keys(actual, expected) == expected


def test_released_digests_match_so_nothing_is_retrained_or_republished(store):
    state, xml = store.load_state(), read_project_file("label_studio.json")["label_config"]
    options = ProjectOptions(encoder="tiny-encoder", held_out_share=0.4)
    assert not is_reconfigured(state, parse_config(xml).schema, options)
    assert is_reconfigured(state, parse_config(xml.replace("Sue", "Sell")).schema, options)
    assert compute_queue_digest(state, options, xml) == state.queue_digest


def test_held_out_draw_is_unchanged(store):
    state, tasks = store.load_state(), read_project_file("label_studio.json")["tasks"]
    unlabelled_ids = {task["id"] for task in tasks if not task["annotations"]}
    assert (
        set(filter(partial(state.is_sampled_as_held_out, share=0.4), unlabelled_ids))
        == state.held_out_ids & unlabelled_ids
        != set()
    )
