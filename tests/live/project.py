"""A test wrapper around the API calls of a Label Studio project's owner and annotators."""

import secrets
import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import httpx

from eventsift_backend.cli.demo.launcher import create_project
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.settings import Settings
from eventsift_backend.storage.project_store import ProjectStore, get_project_key
from eventsift_backend.workflow.reconciler import Reconciler

get_reconciler = lru_cache(1)(Reconciler)


def wait_until(predicate, timeout_seconds=180):
    """Poll `predicate` and return its first truthy result. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate.__qualname__} is still false after {timeout_seconds} s"
        time.sleep(0.3)
    return result


def get_shown_prediction(task):
    """The editor pre-fills from the newest row. test_browser.py checks that."""
    return max(task["predictions"], key=lambda row: row["id"])


def create_annotator(label_studio):
    email, password = f"{secrets.token_hex(4)}@example.org", secrets.token_hex(8)
    with httpx.Client(base_url=label_studio.url) as session:
        session.get("/user/signup/")
        form = {"email": email, "password": password, "csrfmiddlewaretoken": session.cookies["csrftoken"]}
        session.post("/user/signup/", data=form | {"how_find_us": "Other"})
        return LabelStudioClient(label_studio.url, session.get("/api/current-user/token").json()["token"])


class Project:
    def __init__(self, label_studio, model_dir, documents, labelled_count, xml, settings):
        self.client, self.config = label_studio.client, parse_config(xml)
        self.gold_by_text = {document.text: document for document in documents}
        tasks = [replace(document, labelled=index < labelled_count) for index, document in enumerate(documents)]
        self.id = create_project(self.client, "Test project", xml, tasks, **settings)
        self.store = ProjectStore(Path(model_dir), get_project_key(self.settings))

    @property
    def settings(self):
        return self.client.get_project(self.id)

    @property
    def state(self):
        return self.store.load_state()

    def update_settings(self, **settings):
        self.client.update_project(self.id, settings)

    def connect_backend(self, url, basic_auth=None, **extra_params):
        body = {"project": self.id, "url": url, "title": "Eventsift", "extra_params": extra_params}
        if basic_auth:
            body |= {"auth_method": "BASIC_AUTH", "basic_auth_user": basic_auth[0], "basic_auth_pass": basic_auth[1]}
        self.connection_id = self.client.request("POST", "/api/ml/", body)["id"]
        return self

    def set_extra_params(self, url, **extra_params):
        self.client.request(
            "PATCH", f"/api/ml/{self.connection_id}", {"project": self.id, "url": url, "extra_params": extra_params}
        )

    def start_training(self):
        self.client.request("POST", f"/api/ml/{self.connection_id}/train", {})

    def reconcile(self):
        get_reconciler(Settings.from_environment()).reconcile_project(self.store.key)
        assert self.state.current_error is None
        return self

    def get_next_task(self, annotator=None):
        """Send the request behind the Label All Tasks button."""
        return (annotator or self.client).request("POST", "/api/dm/actions/", {}, id="next_task", project=self.id)

    def submit_annotation(self, task, annotator=None, **fields):
        body = {"result": fields.get("result", [])}
        if "result" not in fields:
            body["result"] = build_result(self.gold_by_text[task["data"]["text"]], self.config)
        if task.get("predictions"):
            body["parent_prediction"] = get_shown_prediction(task)["id"]
        return (annotator or self.client).request("POST", f"/api/tasks/{task['id']}/annotations/", body | fields)

    def label_tasks(self, count, annotator=None):
        served_tasks = []
        for _ in range(count):
            served_tasks.append(self.get_next_task(annotator))
            self.submit_annotation(served_tasks[-1], annotator)
        return served_tasks

    def list_tasks(self):
        return list(self.client.iterate_tasks(self.id))

    def list_predictions(self):
        return self.client.request("GET", "/api/predictions/", project=self.id)
