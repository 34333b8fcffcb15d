"""A project whose files were written by a released version, in a real Label Studio."""

import json

from compatibility.released_files import read_project_file, unpack_archive


def import_released_project(make_project):
    """Return the project and the content of its history.json, with task ids shifted to those of this Label Studio."""
    snapshot, stored_state = read_project_file("label_studio.json"), read_project_file("history.json")
    project = make_project([], xml=snapshot["label_config"], sampling="Uncertainty sampling")
    tasks = [{"data": task["data"], "annotations": task["annotations"]} for task in snapshot["tasks"]]
    project.client.request("POST", f"/api/projects/{project.id}/import", tasks)
    offset = project.list_tasks()[0]["id"] - snapshot["tasks"][0]["id"]
    for key in ("held_out", "queue"):
        stored_state[key] = [task_id + offset for task_id in stored_state[key]]
    for key in ("trained", "notes"):
        stored_state[key] = {int(task_id) + offset: value for task_id, value in stored_state[key].items()}
    project.store.directory.mkdir(parents=True)
    (project.store.directory / "history.json").write_text(json.dumps(stored_state))
    return project, stored_state


def test_upgrade_preserves_model_held_out_set_and_original_settings_without_training(
    backend, make_project, training_spy, tmp_path, monkeypatch
):
    project, stored_state = import_released_project(make_project)
    unpack_archive("model", tmp_path).rename(project.store.get_model_directory(4))
    monkeypatch.setenv("EVENTSIFT_ENCODER", "tiny-encoder")
    state = project.connect_backend(backend.url, queue_size=30, held_out_share=0.4).reconcile().state
    assert training_spy.runs == []
    assert [record.number for record in state.promoted_rounds] == [1, 2, 3, 4]
    assert (
        state.held_out_ids & stored_state["trained"].keys()
        == set(stored_state["held_out"]) & stored_state["trained"].keys()
        != set()
    )
    assert any(row["result"] for row in project.list_predictions())
    project.client.request("DELETE", f"/api/ml/{project.connection_id}")
    assert project.reconcile().settings["sampling"] == "Uniform sampling"
