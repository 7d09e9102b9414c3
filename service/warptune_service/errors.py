"""Refusals: errors that carry the status and the stable code of their problem document."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from warptune_compiler.core.errors import Problem, ServiceError

Model = TypeVar("Model", bound=BaseModel)

PROBLEM_TYPE = "application/problem+json"

_PATTERNS_IN_WORDS = {
    "target": "must be a GPU model in lower case, such as h100-sxm",
    **dict.fromkeys(("tag", "tags"), "a tag is text on one line, not blank and with no control characters"),
    "cursor": "must be the `next` of an earlier page",
}


class Refusal(ServiceError):
    """A status under 500 blames the caller's input."""

    def __init__(
        self, status: int, code: str, detail: str, errors: Sequence[Problem] = (), retry_after: int | None = None
    ) -> None:
        super().__init__(detail)
        self.status, self.code, self.errors, self.retry_after = status, code, tuple(errors), retry_after

    @property
    def public(self) -> str:
        """What a remote caller is told."""
        return str(self)


class Unavailable(Refusal):
    """The database cannot be used just now. Trying again later may work."""

    def __init__(self, cause: str, full: bool = False) -> None:
        self._summary = (
            "the database cannot write: its disk is full or failing" if full else "the database is unavailable"
        )
        super().__init__(503, "disk_full" if full else "database_unavailable", f"{self._summary} ({cause})", (), 2)

    @property
    def public(self) -> str:
        return self._summary  # the cause names hosts, users and paths


def not_found(kind: str, name: str) -> Refusal:
    hint = "; it may have been pruned or deleted" if kind == "job" else ""
    return Refusal(404, f"unknown_{kind}", f"there is no {kind} {name[:100]!r}{hint}")


def invalid(faults: Iterable[Mapping[str, Any]], fields: Iterable[str] = ()) -> Refusal:
    """Turn pydantic's error records into a refusal that names each field."""
    messages: dict[str, str] = {}
    for fault in faults:
        place = [str(part) for part in fault["loc"]] or ["body"]
        field = place[1 if place[0] in ("query", "header", "path") and len(place) > 1 else 0][:100]
        message = fault["msg"][:1].lower() + fault["msg"][1:]
        if fault["type"] == "string_pattern_mismatch":
            message = _PATTERNS_IN_WORDS.get(field, message)
        if fault["type"] == "extra_forbidden":
            close = difflib.get_close_matches(field, list(fields), n=1)
            message = f"unknown field; did you mean {close[0]}?" if close else f"unknown field; use {', '.join(fields)}"
        elif isinstance(fault.get("input"), int | float | str) and fault["type"] != "missing":
            message += f", not {fault['input']!r:.60}"
        messages.setdefault(field, message)
    problems = [Problem(field, message) for field, message in messages.items()][:20]
    return Refusal(422, "invalid_request", "; ".join(f"{p.field}: {p.message}" for p in problems), problems)


def checked(model: type[Model], /, **fields: Any) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid(error.errors(), model.model_fields) from None
