"""What every page shares: the templates, error pages, and lenient reading of the query."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from warptune import wire
from warptune_compiler.core.errors import WarptuneError

from ..errors import Refusal
from . import formats

if TYPE_CHECKING:
    from ..service import Service

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(formats.FILTERS)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def address(path: str, /, **query: object) -> str:
    """None drops a parameter."""
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


_TEMPLATES.globals["address"] = address


def origin_of(request: Request) -> str:
    return str(request.base_url).rstrip("/")


def service_of(request: Request) -> Service:
    return request.app.state.service


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    def link(**changes: object) -> str:
        """This page with some of its query changed; None drops a parameter."""
        return address(quote(request.scope["path"]), **{**request.query_params, **changes})

    access = getattr(request.state, "access", None)
    shared = {"link": link, "access": access, "may_write": access in ("open", "write"), "origin": origin_of(request)}
    text = _TEMPLATES.get_template(template).render(**shared, sign_in=sign_in_address(request), **context)
    return HTMLResponse(text.encode(errors="replace"), status, {"Cache-Control": "private, no-cache"})


def sign_in_address(request: Request) -> str:
    """It leads back to this page, or after a POST to the page that holds the form."""
    query = request.scope["query_string"].decode("latin-1")
    here = quote(request.scope["path"]) + (f"?{query}" if query else "")
    if request.method != "GET" and request.scope["path"] != "/submit":
        here = re.sub(r"\A\w+://[^/]*", "", request.headers.get("referer", "/"))
    return address("/signin", next=here)


def to_job(job: wire.JobReply, created: bool) -> Response:
    return RedirectResponse(address(f"/jobs/{job.id}", joined=None if created else 1), 303)


def explain(error: WarptuneError) -> tuple[int, str]:
    """The status, and what a visitor is told."""
    return (error.status, error.public) if isinstance(error, Refusal) else (422, str(error))


def error_page(request: Request, error: WarptuneError) -> HTMLResponse:
    status, message = explain(error)
    return render(request, "error.html", status, code=status, message=message)


class _PageRoute(APIRoute):
    """Gives a refusal as a page, where the API would give a problem document."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except WarptuneError as error:
                return error_page(request, error)

        return handle_or_explain


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)


def one_of(value: str, choices: Sequence[str], default: str = "") -> str:
    return value if value in choices else default


@dataclass(frozen=True)
class Paging:
    page: int
    size: int
    total: int

    @staticmethod
    def of(asked: str, size: int, total: int) -> Paging:
        page = int(asked) if re.fullmatch(r"[0-9]{1,9}", asked) else 1
        return Paging(max(1, min(page, -(-total // size))), size, total)

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)


def file_stem(name: str) -> str:
    """A name or a tag is any text; this is safe in a header, a shell and a string literal."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "op"


def attachment(name: str, suffix: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file_stem(name)}{suffix}"'}
