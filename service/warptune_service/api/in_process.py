"""The /v1 routes as an httpx transport, so that a command can use `Client` on a database with no server.

Whoever can open the database needs no token, and may see an error's whole cause: refusals are raised as they are.
"""

from __future__ import annotations

import asyncio
import functools
import math
from typing import Any, NoReturn

import httpx

from ..errors import invalid
from ..service import Service


class InProcess(httpx.BaseTransport):
    def __init__(self, service: Service) -> None:
        self._service = service

    @functools.cached_property
    def _app(self) -> Any:
        """Made on first need: FastAPI is slow to import, and a plain `warptune tune` makes no request."""
        from fastapi import FastAPI
        from fastapi.exceptions import RequestValidationError

        from .routes import add_routes

        async def bad_parameter(_: object, error: Any) -> NoReturn:
            raise invalid(error.errors())

        app = FastAPI(openapi_url=None, redirect_slashes=False)
        app.add_exception_handler(RequestValidationError, bad_parameter)
        add_routes(app, self._service, least_deadline=math.inf)
        return app

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        async def exchange() -> httpx.Response:
            response = await httpx.ASGITransport(self._app).handle_async_request(request)
            return httpx.Response(response.status_code, headers=response.headers, content=await response.aread())

        return asyncio.run(exchange())

    def close(self) -> None:
        if "_app" in vars(self):
            self._app.state.lookups.batcher.close()
