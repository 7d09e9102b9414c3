"""Errors as replies: RFC 9457 problem documents, or pages for a browser."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.routing import Match

from warptune_compiler.core.errors import SpecError

from ..dashboard.rendering import error_page, sign_in_address
from ..errors import PROBLEM_TYPE, Refusal, invalid

log = logging.getLogger(__name__)

_METHODS = ("GET", "HEAD", "POST")


def problem_response(refusal: Refusal, headers: Mapping[str, str] | None = None) -> Response:
    headers = dict(headers or {})
    if refusal.retry_after is not None:
        headers["Retry-After"] = str(refusal.retry_after)
    if refusal.status == 401:
        headers["WWW-Authenticate"] = 'Bearer realm="warptune"'
    if refusal.status == 503:
        log.warning("database unavailable", extra={"cause": str(refusal)})
    body: dict[str, Any] = {
        "type": "about:blank",
        "title": HTTPStatus(refusal.status).phrase,
        "status": refusal.status,
        "detail": refusal.public,
        "code": refusal.code,
        "errors": [asdict(problem) for problem in refusal.errors],
    }
    return Response(json.dumps(body), refusal.status, headers, PROBLEM_TYPE)


def refuse(request: Request, refusal: Refusal, headers: Mapping[str, str] | None = None) -> Response:
    """A problem document, but for a browser outside /v1 a page, or the way to the sign-in."""
    problem, path = problem_response(refusal, headers), request.scope["path"]
    if "text/html" not in request.headers.get("accept", "") or path.startswith(("/v1/", "/healthz", "/metrics")):
        return problem
    if refusal.status == 401:
        return RedirectResponse(sign_in_address(request), 303)
    page = error_page(request, refusal)
    page.headers.update({name: value for name, value in problem.headers.items() if not name.startswith("content-")})
    return page


def install_handlers(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, error: Refusal) -> Response:
        return problem_response(error)

    @app.exception_handler(SpecError)
    async def bad_spec(_: Request, error: SpecError) -> Response:
        return problem_response(Refusal(422, "invalid_spec", str(error), error.errors))

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        return problem_response(invalid(error.errors()))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        headers = dict(error.headers or {})
        if error.status_code == 405 and (allowed := [m for m in _METHODS if _routed(app, request, m)]):
            headers["Allow"] = ", ".join(allowed)  # Starlette lists only the first route with this path
        code = HTTPStatus(error.status_code).name.lower()
        unknown = f"there is no route {request.method} {request.scope['path'][:100]}; /docs lists the routes"
        detail = unknown if error.status_code in (404, 405) else str(error.detail)
        return refuse(request, Refusal(error.status_code, code, detail), headers)


def _routed(app: FastAPI, request: Request, method: str) -> bool:
    return any(route.matches({**request.scope, "method": method})[0] == Match.FULL for route in app.routes)
