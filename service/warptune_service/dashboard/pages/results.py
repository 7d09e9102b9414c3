"""The front page: the best result of every op, target and size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastapi import Request, Response

from ... import views
from ...figures import TRUST
from ...store import browse, listing, ops
from ...store.paging import Row
from ..rendering import Paging, one_of, page_router, render, service_of

PAGE_SIZE = 50
MOST_TYPED = 500  # characters of a search or a filter

router = page_router()


@router.get("/")
def results(
    request: Request,
    q: str = "",
    target: str = "",
    tag: str = "",
    evidence: str = "",
    sort: str = "",
    order: str = "",
    page: str = "",
) -> Response:
    chosen = browse.ResultFilter(q[:MOST_TYPED], target[:MOST_TYPED], tag[:MOST_TYPED])
    trust, sort = one_of(evidence, TRUST), one_of(sort, list(browse.SORTS), "tuned")
    order = one_of(order, ("asc", "desc"), "desc" if sort == "tuned" else "asc")
    with service_of(request).db.read() as connection:
        tags = browse.tags_in_use(connection)
        matches = browse.Matches(connection, chosen, tags)
        paging = Paging.of(page, PAGE_SIZE, matches.total(trust))
        rows = matches.page(trust, sort, order == "desc", paging.start, PAGE_SIZE)
        keys = {row.op for row in rows}
        names, tags_of = browse.names(connection, keys), ops.tags_of(connection, keys)
        tagged_as = browse.tagged_names(connection, chosen.tag, keys)
        active, targets = browse.count_active_jobs(connection), browse.targets_in_use(connection)
    return render(
        request,
        "results.html",
        # An op that was deleted between two of the queries has no names.
        rows=[_shown(row, names[row.op], chosen.words, tagged_as.get(row.op)) for row in rows if names[row.op]],
        tags_of=tags_of,
        counts=matches.counts,
        active=active,
        targets=targets,
        tags=tags,
        chosen=chosen,
        trust=trust,
        sort=sort,
        order=order,
        paging=paging,
    )


def _shown(row: Row, names: Sequence[Row], words: Sequence[str], tagged_as: str | None) -> dict[str, Any]:
    """A result under the name that fits the search best, else the tag's, else the first."""

    def fit(named: Row) -> tuple[int, int, bool]:
        text = listing.words_of(named, row.record["sizes"])
        return sum(word in text for word in words), sum(word in text.split() for word in words), named.name == tagged_as

    named = max(names, key=fit)
    return {
        "key": row.op,
        "name": named.name,
        "shape": named.shape,
        "others": [other.name for other in names if other is not named],
        "result": views.result(row, named.size_names, {}),
    }
