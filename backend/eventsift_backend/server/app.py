"""The FastAPI app of `eventsift serve`."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import uvicorn
from fastapi import FastAPI, Request, Response

from eventsift_backend.process_setup import configure_process
from eventsift_backend.server import routes
from eventsift_backend.server.handlers import Service
from eventsift_backend.settings import Settings

log = logging.getLogger(__name__)

_THREADS_PER_SLOW_ROUTE = 4


def _build_response(reply: routes.Reply) -> Response:
    return Response(reply.content, reply.status, reply.headers)


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        yield
        service.stop()

    app, settings = FastAPI(lifespan=manage_lifespan, openapi_url=None), service.settings

    def add_route(path: str, route: routes.Route) -> None:
        # Slow routes have their own threads, so that they never delay /health, /setup and /webhook.
        is_slow = path == "predict" or route.is_for_browsers
        limiter = anyio.CapacityLimiter(_THREADS_PER_SLOW_ROUTE) if is_slow else None

        @app.api_route(f"/{path}", methods=route.methods)
        async def handle_route(request: Request) -> Response:
            content = bytearray()
            if (limit := routes.get_body_limit(settings, path, request.headers)) is not None:
                async for chunk in request.stream():
                    content += chunk
                    if len(content) > limit:
                        break
            return await anyio.to_thread.run_sync(
                lambda: _build_response(routes.handle_request(settings, path, route, request.headers, bytes(content))),
                limiter=limiter,
            )

    for path, route in routes.build_routes(service).items():
        add_route(path, route)

    @app.api_route(f"/{routes.SETUP_ERROR_PATH}/{{slug}}", methods=["GET", "POST"])
    async def handle_setup_error(slug: str) -> Response:
        return _build_response(routes.build_setup_error_reply(slug))

    return app


def run_server(host: str, port: int) -> None:
    """Serve on `host` and `port` until stopped. Raise ConfigError for invalid settings."""
    configure_process()
    settings = Settings.from_environment()
    settings.check_host(host)
    if settings.api_key is None:
        log.warning("LABEL_STUDIO_API_KEY is not set, so no project can connect. Account & Settings has your token.")
    app = create_app(Service(settings))
    log.info("Eventsift is at http://%s:%s, for the Label Studio at %s.", host, port, settings.label_studio_url)
    log.info("Its status page is http://%s:%s/status", host, port)
    uvicorn.run(app, host=host, port=port, log_level="warning", timeout_graceful_shutdown=5)
