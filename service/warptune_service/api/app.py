"""The ASGI application."""

from __future__ import annotations

import contextlib
import importlib.resources
import threading
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.staticfiles import StaticFiles
from starlette.routing import Match, Route
from starlette.types import Scope

from warptune import wire

from .. import dashboard, staleness
from ..access import AccessControl
from ..service import Service
from .guard import POLICY, RequestGuard
from .metrics import Metrics
from .problems import install_handlers
from .routes import BEST_PATH, add_routes, best


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the guard does, which FastAPI cannot see."""
        if self.openapi_schema is None:
            document = super().openapi()
            problem = wire.ProblemReply.model_json_schema(ref_template="#/components/schemas/{model}")
            document["components"]["schemas"].update(problem.pop("$defs"), Problem=problem)
            document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            document["security"] = [{"token": []}, {}]
            for operation in (operation for path in document["paths"].values() for operation in path.values()):
                for parameter in operation.get("parameters", ()):
                    _never_null(parameter["schema"])
        return super().openapi()


def _never_null(schema: dict[str, Any]) -> None:
    """A parameter may be left out, but a URL has no way to say null."""
    match schema.get("anyOf"):
        case [own, {"type": "null"}]:
            del schema["anyOf"]
            schema.update(own)


class _Shortcut(Route):
    """FastAPI's layers take longer than a lookup, so a plain route answers first, and theirs only documents it."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        return match, {**found, "route": self}  # for the metrics


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    state = app.state
    threading.Thread(target=staleness.sweep, args=(state.service.db, state.closing), daemon=True).start()
    yield
    state.closing.set()
    state.lookups.batcher.close()
    state.access.reader.close()


def _docs() -> Response:
    """Swagger UI from this server: a script from another host would run with the visitor's cookie."""
    page = get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="warptune API",
        swagger_js_url="/docs/assets/swagger-ui-bundle.js",
        swagger_css_url="/docs/assets/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"validatorUrl": None},
    )
    page.headers["Content-Security-Policy"] = f"{POLICY}; script-src 'self' 'unsafe-inline'"
    return page


def create_app(service: Service) -> FastAPI:
    service.queue()  # now, rather than during the first submission
    app = _App(
        title="warptune",
        version="1",
        summary="Auto-tuning for fused reduce and elementwise CUDA kernels.",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    state = app.state
    state.closing, state.access, state.metrics = threading.Event(), AccessControl(service.settings), Metrics(service.db)
    app.add_middleware(RequestGuard, settings=service.settings, access=state.access, metrics=state.metrics)
    install_handlers(app)
    app.router.routes.append(_Shortcut(BEST_PATH, best, include_in_schema=False))
    add_routes(app, service, service.settings.db_timeout_seconds)
    app.add_api_route("/docs", _docs, include_in_schema=False)
    app.mount("/docs/assets", StaticFiles(directory=str(importlib.resources.files("fastapi_offline") / "static")))
    app.include_router(dashboard.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=dashboard.STATIC), name="static")
    return app
