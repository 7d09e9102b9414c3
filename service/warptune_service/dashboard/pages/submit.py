"""The editor. A refused spec comes back as it was typed, with the line or the field at fault marked."""

from __future__ import annotations

import contextlib
import csv
import functools
from pathlib import Path
from typing import Annotated, Any

from fastapi import Form, Request, Response
from pydantic import BaseModel

from warptune import wire
from warptune_compiler.core.errors import SpecError, WarptuneError
from warptune_compiler.language.spec_text import spec_text

from ...errors import Refusal, checked
from ..compiled import with_sizes
from ..locate import locate
from ..rendering import explain, page_router, render, service_of, to_job

FIRST_EXAMPLE = "rmsnorm"

router = page_router()


class SubmitForm(BaseModel):
    """The form as text, so that nothing is refused before it can be shown again."""

    spec: str = ""
    target: str = ""
    mode: str = ""
    trials: str = ""
    seconds: str = ""
    sampler: str = ""
    priority: str = ""
    seed: str = ""
    tags: str = ""  # with commas between them; one that holds a comma goes in double quotes

    def request(self) -> wire.JobRequest:
        fields: dict[str, Any] = {name: text.strip() for name, text in self if text.strip()}
        for name, number in (("trials", int), ("seconds", float), ("priority", int), ("seed", int)):
            with contextlib.suppress(KeyError, ValueError):  # the request's own check names the field
                fields[name] = number(fields[name])
        tags = [tag for row in csv.reader(self.tags.splitlines(), skipinitialspace=True) for tag in row if tag.strip()]
        return checked(wire.JobRequest, **{**fields, "spec": self.spec, "tags": tags})


@functools.cache
def examples() -> dict[str, str]:
    folder = Path(__file__).parent.with_name("static") / "examples"
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.yaml"))}


@router.get("/submit")
def editor(
    request: Request, example: str = "", op: str = "", name: str | None = None, target: str = "", sizes: str = ""
) -> Response:
    if op:
        document = with_sizes(service_of(request).op(op, name).spec, sizes)
        return _editor(request, SubmitForm(spec=spec_text(document), target=target))
    return _editor(request, SubmitForm(spec=examples().get(example) or examples()[FIRST_EXAMPLE]))


@router.post("/submit")
def submit(request: Request, typed: Annotated[SubmitForm, Form()]) -> Response:
    typed.spec = typed.spec.replace("\r\n", "\n")
    try:
        return to_job(*service_of(request).submit(typed.request()))
    except WarptuneError as error:
        status, message = explain(error)
        problems = error.errors if isinstance(error, Refusal | SpecError) else ()
        if isinstance(error, SpecError) or (isinstance(error, Refusal) and error.code == "invalid_spec"):
            line, message = locate(typed.spec, problems[0], message)
            return _editor(request, typed, status, {"spec": message}, line)
        faults = {problem.field: problem.message for problem in problems if problem.field in SubmitForm.model_fields}
        return _editor(request, typed, status, faults or {"service": message})


def _editor(
    request: Request,
    typed: SubmitForm,
    status: int = 200,
    faults: dict[str, str] | None = None,
    line: int | None = None,
) -> Response:
    """`faults` holds a message for each field at fault, or one for the `service`."""
    context = {"typed": typed, "examples": examples(), "faults": faults or {}, "line": line}
    return render(request, "submit.html", status, targets=sorted(service_of(request).targets()), **context)
