"""JSON request bodies. FastAPI's own reader would let the last of two equal keys win in silence."""

from __future__ import annotations

import json
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel

from warptune_compiler.core.errors import Problem

from ..errors import Refusal, checked

Model = TypeVar("Model", bound=BaseModel)


def body_schema(model: type[BaseModel]) -> dict[str, Any]:
    """What a route that calls `read_body` adds to its OpenAPI entry."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": model.model_json_schema()}}}}


def check_media_type(request: Request) -> None:
    kind = request.headers.get("content-type", "application/json").partition(";")[0].strip().lower()
    if kind != "application/json" and not kind.endswith("+json"):
        detail = f"the body must be sent with Content-Type: application/json, not {kind[:100]}"
        raise Refusal(415, "unsupported_media_type", detail)


def read_body(data: bytes, model: type[Model]) -> Model:
    try:
        fields = json.loads(data, object_pairs_hook=_without_repeats)
        json.dumps(fields, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise _unreadable(f"the body is not JSON: {error}", error.lineno, error.colno) from None
    except UnicodeError:
        raise _unreadable("the body is not valid Unicode") from None
    except RecursionError:
        raise _unreadable("the body is nested too deeply; a spec's limit is 64 levels") from None
    except ValueError:
        raise _unreadable("the body holds an integer with too many digits") from None
    takes_spec = "spec" in model.model_fields
    if not isinstance(fields, dict):
        raise _unreadable("the body must be a JSON object" + (" with a `spec`" if takes_spec else ""))
    if takes_spec and "spec" not in fields and "program" in fields:
        message = 'the spec goes inside the body, as {"spec": {...}}'
        raise Refusal(422, "invalid_request", message, [Problem("spec", message)])
    return checked(model, **fields)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise _unreadable(f"the key {key[:100]!r} is repeated")
        found[key] = value
    return found


def _unreadable(message: str, line: int | None = None, column: int | None = None) -> Refusal:
    return Refusal(422, "invalid_json", message, [Problem("body", message, line, column)])
