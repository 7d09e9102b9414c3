"""The front page: the best result of every op, target and size."""

from __future__ import annotations

from collections import Counter

from fastapi import Request, Response

from ...store import browse
from ..rendering import Paging, one_of, page_router, render, service_of

PAGE_SIZE = 50

router = page_router()


@router.get("/")
def results(
    request: Request, q: str = "", target: str = "", evidence: str = "", sort: str = "", order: str = "", page: str = ""
) -> Response:
    filters = browse.Filters(q.strip()[:200], target[:200], one_of(evidence, browse.STANDINGS))
    sort = one_of(sort, list(browse.SORTS), "tuned")
    order = one_of(order, ("asc", "desc"), "desc" if sort == "tuned" else "asc")
    with service_of(request).db.read() as connection:
        groups = browse.count_bests(connection)
        counts: Counter[str] = Counter()
        for group in groups:
            counts["stale" if group.stale else group.evidence] += group.total
        matches = counts.total() if filters == browse.Filters() else browse.count_matches(connection, filters)
        paging = Paging.of(page, PAGE_SIZE, matches)
        rows = browse.page_of_bests(connection, filters, sort, order == "desc", paging.start, PAGE_SIZE)
        active = browse.count_active_jobs(connection)
    return render(
        request,
        "results.html",
        rows=[(row, dict(zip(row.size_names, row.sizes.split(","), strict=False))) for row in rows],
        counts=counts,
        active=active,
        targets=sorted({group.target for group in groups}),
        filters=filters,
        sort=sort,
        order=order,
        paging=paging,
    )
