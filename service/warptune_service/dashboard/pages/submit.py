"""The editor. A refused spec comes back as it was typed, with the fault marked."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Annotated, Any

from fastapi import Form, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from warptune import wire
from warptune_compiler.errors import SpecError, WarptuneError

from ...errors import checked
from ..code import spec_text
from ..locate import typed_line
from ..rendering import explain, page_router, render, service_of

FIRST_EXAMPLE = "rmsnorm"

router = page_router()


class Typed(BaseModel):
    """The form as text, so that nothing is refused before it can be shown again."""

    spec: str = ""
    target: str = ""
    mode: str = ""
    trials: str = ""
    seconds: str = ""
    sampler: str = ""
    priority: str = ""
    seed: str = ""

    def request(self) -> wire.JobRequest:
        fields: dict[str, Any] = {name: text.strip() for name, text in self if text.strip()}
        for name, number in (("trials", int), ("seconds", float), ("priority", int), ("seed", int)):
            with contextlib.suppress(KeyError, ValueError):  # the request's own check names the field
                fields[name] = number(fields[name])
        return checked(wire.JobRequest, **{**fields, "spec": self.spec})


@functools.cache
def examples() -> dict[str, str]:
    folder = Path(__file__).parent.with_name("examples")
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.yaml"))}


@router.get("/submit")
def editor(request: Request, example: str = "", op: str = "", target: str = "") -> Response:
    if op:
        return _editor(request, Typed(spec=spec_text(service_of(request).op(op).spec), target=target))
    return _editor(request, Typed(spec=examples().get(example) or examples()[FIRST_EXAMPLE]))


@router.post("/submit")
def submit(request: Request, typed: Annotated[Typed, Form()]) -> Response:
    typed.spec = typed.spec.replace("\r\n", "\n")
    try:
        job, _ = service_of(request).submit(typed.request())
    except WarptuneError as error:
        line = typed_line(typed.spec, error.errors[0]) if isinstance(error, SpecError) else None
        return _editor(request, typed, *explain(error), line)
    return RedirectResponse(f"/jobs/{job.id}", 303)


def _editor(request: Request, typed: Typed, status: int = 200, error: str = "", line: int | None = None) -> Response:
    context = {"typed": typed, "examples": examples(), "error": error, "line": line}
    return render(request, "submit.html", status, targets=sorted(service_of(request).targets()), **context)
