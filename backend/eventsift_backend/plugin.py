"""The same service as a label-studio-ml model, for `label-studio-ml start backend`."""

from functools import cache
from typing import Any

from flask import Flask, Response, request
from label_studio_ml.api import init_app
from label_studio_ml.model import LabelStudioMLBase

from eventsift_backend.json_types import Json
from eventsift_backend.server import routes
from eventsift_backend.server.handlers import Service
from eventsift_backend.server.routes import Reply, Route
from eventsift_backend.settings import Settings
from eventsift_backend.storage.project_store import list_project_stores


@cache
def get_shared_service() -> Service:
    """The SDK builds a model object for each request, so all state lives in one service."""
    service = Service(Settings.from_environment())
    service.start()
    return service


class EventsiftModel(LabelStudioMLBase):
    """Accepts the calls of SDK 1.0.9 and 2.x. `project_id` is an id, or Label Studio's "<id>.<creation time>"."""

    def __init__(self, project_id: Any = None, label_config: Any = None, **kwargs: Any) -> None:
        # The base class gets no config: it would parse the XML before our size limits are checked.
        self._project, self._xml = project_id, label_config
        is_sdk_2 = hasattr(LabelStudioMLBase, "use_label_config")
        super().__init__(**({"project_id": project_id} if is_sdk_2 else {}), **kwargs)

    def predict(self, tasks: list[Json], context: Json | None = None, **kwargs: Any) -> list[Json]:
        """Return one prediction for each of `tasks`, or none without a model. With a `context`, they are empty."""
        service, project = get_shared_service(), self._project or (tasks[0].get("project") if tasks else None)
        # The SDK's own views pass a bare id, which refers to the newest project with that id.
        stores = list_project_stores(service.settings.model_dir)
        keys = [store.key for store in stores if str(store.project_id) == str(project)]
        body = {
            "project": keys[-1] if keys else project,
            "label_config": self._xml,
            "tasks": tasks,
            "params": {"context": context},
        }
        return service.handle_predict(body)["results"]

    def fit(self, *arguments: Any, event: str | None = None, data: Json | None = None, **kwargs: Any) -> None:
        """Schedule a job for the webhook `event` and `data`. 1.0.9 passes them by keyword, and 2.x by position."""
        if arguments and isinstance(arguments[0], str):
            event, data = arguments[0], arguments[1] if len(arguments) > 1 else data
        get_shared_service().handle_webhook({**(data or {}), "action": event})


def create_app() -> Flask:
    """Return the SDK's app with our views.

    Its own views drop the extra parameters, have no auth, write each webhook's text to disk, and make the model
    version a number, which breaks Label Studio's next-task request.
    """
    service = get_shared_service()
    app = init_app(model_class=EventsiftModel)

    def handle_predict(body: Json) -> Json:
        if not body.get("project"):
            return service.handle_predict(body)  # raises the error for the missing field
        model, params = EventsiftModel(body.get("project"), body.get("label_config")), body.get("params")
        context = params.get("context") if isinstance(params, dict) else None
        return {"results": model.predict(body.get("tasks", []), context)}

    def handle_webhook(body: Json) -> Json:
        EventsiftModel().fit(str(body.get("action")), body)
        return {"status": "queued"}

    table = routes.build_routes(service)
    table |= {"predict": Route(["POST"], handle_predict), "webhook": Route(["POST"], handle_webhook)}

    def build_reply() -> Reply:
        path, _, subpath = request.path.strip("/").partition("/")
        if path == routes.SETUP_ERROR_PATH:
            return routes.build_setup_error_reply(subpath)
        if path not in table or request.method not in table[path].methods:
            return Reply(404, {"error": f"The routes are {', '.join(filter(None, table))}."})
        limit = routes.get_body_limit(service.settings, path, request.headers)
        content = b"" if limit is None else request.stream.read(limit + 1)
        return routes.handle_request(service.settings, path, table[path], request.headers, content)

    def handle_request() -> Response:
        reply = build_reply()
        return Response(reply.content, reply.status, reply.headers)

    # A response from this hook bypasses every view, and replaces the SDK's hooks, which log headers and bodies.
    app.before_request_funcs, app.after_request_funcs = {None: [handle_request]}, {}
    return app
