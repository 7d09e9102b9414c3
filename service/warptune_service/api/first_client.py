"""Replies for the client of release 0.1.0, which refuses a schedule that has any knob added since.

It gets each schedule without those. It still checks that the rest is legal, and finds by `source_hash` that its code
is not quite what was tuned, so it warns that the result is stale.
"""

from __future__ import annotations

from typing import Any

from fastapi import Request
from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

_PLAN = ("inline", "fuse", "columns")
_COMMON = "strategy vector evict min_blocks overlap"
_KNOBS = {
    "pointwise": "layout lanes down tiles rows steps peel unroll",
    "short_rows": "lanes down tiles rows bind peel prefetch unroll",
    "held_row": "lanes down tiles rows hold online bind peel prefetch ahead unroll",
    "cluster_row": "lanes tiles cluster hold online peel prefetch ahead unroll",
    "streaming_row": "lanes down tiles cluster online bind peel unroll",
    "split": "lanes tiles splits online peel unroll",
    "column_tile": "lanes down tiles rows splits cluster hold online unroll",
    "row_and_column": "lanes down tiles rows blocks hold online prefetch ahead",
    "transpose": "threads height width",
}


async def json_for(request: Request, reply: BaseModel | dict[str, Any]) -> bytes:
    if not await _is_first_client(request):
        return to_json(reply)
    body = to_jsonable_python(reply)
    _strip_schedules(body)
    return to_json(body)


async def _is_first_client(request: Request) -> bool:
    """It did not name itself. Unlike a program's own use of httpx, it gave a content type even with no body, and wrote
    its bodies with spaces."""
    if not request.headers.get("user-agent", "").startswith("python-httpx/") or "content-type" not in request.headers:
        return False
    body = await request.body()
    return not body or body.startswith(b'{"spec": ')


def _strip_schedules(reply: dict[str, Any]) -> None:
    """In a result or a trial, and in the pages, jobs and lookups that list them."""
    if "schedule" in reply:
        reply["schedule"] = _as_first_known(reply["schedule"])
    for items in (reply.get("items"), reply.get("results")):
        for item in items if isinstance(items, list) else ():
            _strip_schedules(item)


def _as_first_known(schedule: dict[str, Any]) -> dict[str, Any]:
    kernels = []
    for kernel in schedule["kernels"]:
        known = f"{_COMMON} {_KNOBS.get(kernel['strategy'], '')}".split()
        kernels.append({name: value for name, value in kernel.items() if name in known})
    plan = {name: value for name, value in schedule["plan"].items() if name in _PLAN}
    return {**schedule, "plan": plan, "kernels": kernels}
