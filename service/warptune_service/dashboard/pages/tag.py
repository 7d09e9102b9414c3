"""The tags, and for each the state of its ops."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from fastapi import Request, Response

from warptune._sources.bundle import dump_bundle

from ... import staleness, views
from ...errors import Refusal, not_found
from ...store import browse, ops, results
from ...store.paging import Row
from ...store.tables import sizes_key
from ..rendering import Paging, attachment, one_of, page_router, render, service_of

PAGE_SIZE = 50

router = page_router()


@router.get("/tags")
def tags(request: Request, page: str = "") -> Response:
    with service_of(request).db.read() as connection:
        found = ops.tag_sizes(connection)
    paging = Paging.of(page, PAGE_SIZE, len(found))
    return render(request, "tags.html", tags=found[paging.start : paging.end], paging=paging)


# A tag is in the query: as part of a path, `..` or `a/b` would not reach us as it was written.
@router.get("/tag")
def tag_page(request: Request, name: str = "", target: str = "", show: str = "", page: str = "") -> Response:
    service = service_of(request)
    with service.db.read() as connection:
        if not (members := browse.tag_members(connection, name)):
            raise not_found("tag", name)
        targets = browse.tag_targets(connection, name)
        target = target or (targets[0] if targets else "")
        found = browse.tag_trust(connection, name, target)
        states = {op.op: [found.get((op.op, sizes_key(s)), "missing") for s in op.combinations] for op in members}
        wanting = [op for op in members if {"missing", "stale"} & set(states[op.op])]
        # What needs work comes first, so that it is never hidden on a later page.
        listed = wanting + [op for op in members if not {"missing", "stale"} & set(states[op.op])]
        show = one_of(show, ("measured", "estimated", "stale", "missing"))
        listed = [op for op in listed if not show or show in states[op.op]]
        paging = Paging.of(page, PAGE_SIZE, len(listed))
        listed = listed[paging.start : paging.end]
        keys = [op.op for op in listed]
        names = browse.names(connection, keys)
        rows = [row for row in results.bests(connection, keys) if row.target == target] if keys else []
        working = {job.op: job for job in browse.active_jobs(connection, keys) if job.target == target}
    stale = staleness.judge(service.db, rows)
    bests: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        bests[row.op][row.sizes] = row
    return render(
        request,
        "tag.html",
        tag=name,
        count=len(members),
        targets=targets,
        target=target,
        show=show,
        counts=Counter(state for each in states.values() for state in each),
        ops=[
            {"key": op.op, "named": named, "sizes": _sizes(op, named, bests[op.op], stale), "job": working.get(op.op)}
            for op in listed
            for named in names[op.op]
            if named.name == op.name
        ],
        paging=paging,
    )


@router.get("/tag/bundle.json")
def bundle(request: Request, name: str = "") -> Response:
    if not (entries := service_of(request).bundle_entries(tag=name)):
        raise Refusal(404, "not_found", f"no op with the tag {name[:100]!r} has a result")
    return Response(dump_bundle(entries), headers=attachment(name, ".bundle.json"), media_type="application/json")


def _sizes(member: Row, named: Row, bests: dict[str, Row], stale: dict[int, bool]) -> list[dict[str, Any]]:
    """Each size combination that was submitted under the tag, with its result if it has one."""
    return [
        {
            "key": key,
            "named": views.named(named.size_names, key),
            "result": views.result(bests[key], named.size_names, stale) if key in bests else None,
        }
        for key in map(sizes_key, member.combinations)
    ]
