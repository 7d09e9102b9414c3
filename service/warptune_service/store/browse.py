"""The dashboard's reads: results to search and sort, and all of a job's trials at once."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ..figures import TRUST
from .ops import KEY_LENGTH, tagged
from .paging import Row
from .tables import jobs, listing, op_names, op_tags, results, trials

FIGURES = {"time": listing.c.time_us, "bandwidth": listing.c.gbps, "share": listing.c.share, "gain": listing.c.gain}
SORTS = {"name": listing.c.name, "target": listing.c.target, "tuned": listing.c.seq, **FIGURES}

_ACTIVE = jobs.c.state.in_(("queued", "running"))
_DENSE = 10  # a row reached through an index costs about this many that are read in order; a guess
_MOST_WORDS = 32
_KEY_PREFIX = re.compile(r"[0-9a-f]{6,32}")  # fewer digits would match keys by chance
_SIZE = re.compile(r"\w+=[0-9]+")
_MICROSECONDS = "\N{MICRO SIGN}s".casefold()
_UNITS = {_MICROSECONDS: "time", "": "bandwidth", "%": "share", "\N{MULTIPLICATION SIGN}": "gain"}
_FIGURE = re.compile(rf"~?([0-9][0-9,]{{0,15}}(?:\.([0-9]{{1,6}}))?)({'|'.join(_UNITS)})")


_Part = tuple[int | None, bool | None]
"""Results of one position in `TRUST`, that have the sort's figure or lack it. None stands for any."""


@dataclass(frozen=True)
class ResultFilter:
    text: str = ""
    target: str = ""
    tag: str = ""

    @property
    def words(self) -> list[str]:
        """Each must be found. A copied cell may have a space before its unit, or have been cut short."""
        text = re.sub(rf"(?<=[0-9])\s+(?={_MICROSECONDS})", "", self.text.casefold())
        words = (re.sub(r"(?<=[^.])(\.\.\.|\N{HORIZONTAL ELLIPSIS})$", "", word) for word in text.split())
        return list(dict.fromkeys(words))[:_MOST_WORDS]


class Matches:
    """The best results that pass a filter. `counts` says how many there are of each trust."""

    def __init__(self, connection: sa.Connection, chosen: ResultFilter, tags: Collection[str]) -> None:
        self._connection, self._searched = connection, bool(chosen.words)
        target = _unindexed(listing.c.target) if chosen.tag else listing.c.target  # a tag has far fewer results
        self._conditions = [target == chosen.target] if chosen.target else []
        if chosen.tag:
            self._conditions.append(listing.c.op.in_(tagged(chosen.tag)))
        # A size or a long word rules out the most rows, which spares them the other tests.
        words = sorted(chosen.words, key=lambda word: (not _SIZE.fullmatch(word), -len(word)))
        self._conditions += [_has(connection, word, tags) for word in words]
        each = (sa.func.count().filter(listing.c.trust == rank) for rank in range(len(TRUST)))
        found = connection.execute(sa.select(*each).select_from(listing).where(*self._conditions)).one()
        self.counts = dict(zip(TRUST, found, strict=True))

    def total(self, trust: str) -> int:
        return self.counts[trust] if trust else sum(self.counts.values())

    def page(self, trust: str, sort: str, descending: bool, offset: int, limit: int) -> list[Row]:
        """Rows of `results`."""
        ids: list[int] = []
        for part, size in self._parts(trust, sort):
            if offset < size:
                ids += self._ids(part, size, sort, descending, offset, min(limit - len(ids), size - offset))
            offset = max(0, offset - size)
            if len(ids) == limit:
                break
        rows = self._connection.execute(sa.select(results).where(results.c.seq.in_(ids)))
        return sorted(rows, key=lambda row: ids.index(row.seq))

    def _parts(self, trust: str, sort: str) -> Iterator[tuple[_Part, int]]:
        """The parts that are sorted apart, in order, with their sizes. Each is one range of the sort's index."""
        if sort not in FIGURES:
            yield (TRUST.index(trust) if trust else None, None), self.total(trust)
            return
        for rank, word in enumerate(TRUST):  # an estimate is never ranked among measurements
            if trust in ("", word) and self.counts[word]:
                lacking = sa.select(sa.func.count()).where(listing.c.trust == rank, FIGURES[sort].is_(None))
                unknown = self._connection.execute(lacking.where(*self._conditions)).scalar_one()
                yield (rank, True), self.counts[word] - unknown
                yield (rank, False), unknown

    def _ids(self, part: _Part, size: int, sort: str, descending: bool, offset: int, limit: int) -> Sequence[int]:
        rank, known = part
        filtered = bool(self._conditions) or (rank is not None and sort not in FIGURES)
        # Walking the index is quick if matches are dense along it. Those of a search lie together in that of the names.
        dense = size > _DENSE * (offset + limit) and not (sort == "name" and self._searched)
        column = _unindexed if filtered and not dense else lambda plain: plain
        query = sa.select(listing.c.seq)
        if rank is not None:
            query = query.where((column if sort in FIGURES else _unindexed)(listing.c.trust) == rank)
        if known is not None:
            query = query.where(column(FIGURES[sort]).is_not(None) if known else FIGURES[sort].is_(None))
        keys = [SORTS[sort], *([listing.c.trust] if sort == "target" else []), listing.c.seq]
        keys = [listing.c.seq] if sort == "tuned" else [column(key) for key in keys]
        query = query.where(*self._conditions).order_by(*(key.desc() if descending else key for key in keys))
        return self._connection.scalars(query.offset(offset).limit(limit)).all()


def _unindexed(column: Any) -> Any:
    """The same value, in a form for which the planner will not use an index."""
    return sa.func.coalesce(column, column)


def _has(connection: sa.Connection, word: str, tags: Collection[str]) -> sa.ColumnElement[bool]:
    """Whether a row of the table shows this word."""
    whole = f" {word} " if _SIZE.fullmatch(word) else word  # T=1 is not the start of T=1024
    tests: list[Any] = []
    if connection.dialect.name == "sqlite":  # on each database, the form that was measured to be faster
        tests.append(listing.c.words.like("%" + re.sub(r"([\\%_])", r"\\\1", whole) + "%", escape="\\"))
    else:
        tests.append(sa.func.strpos(listing.c.words, sa.literal(whole, listing.c.words.type)) > 0)
    if word in TRUST:
        tests.append(listing.c.trust == TRUST.index(word))
    if _KEY_PREFIX.fullmatch(word):
        tests.append(listing.c.op.between(word.ljust(KEY_LENGTH, "0"), word.ljust(KEY_LENGTH, "f")))
    if named := [tag for tag in tags if word in tag.casefold()]:
        tests.append(listing.c.op.in_(sa.select(op_tags.c.op).where(op_tags.c.tag.in_(named))))
    if figure := _FIGURE.fullmatch(word):
        value, slack = float(figure[1].replace(",", "")), 0.5001 * 10.0 ** -len(figure[2] or "")
        scale = 100 if figure[3] == "%" else 1
        tests.append(FIGURES[_UNITS[figure[3]]].between((value - slack) / scale, (value + slack) / scale))
    return sa.or_(*tests)


def targets_in_use(connection: sa.Connection) -> list[str]:
    """Those with results."""
    return _distinct(connection, listing.c.target)


def tags_in_use(connection: sa.Connection) -> list[str]:
    return _distinct(connection, op_tags.c.tag)


def _distinct(connection: sa.Connection, column: sa.Column[str]) -> list[str]:
    """A loose index scan: one look into the column's index for each value, where DISTINCT would read all of it."""
    found = sa.select(sa.func.min(column).label("value")).cte(recursive=True)
    following = sa.select(sa.func.min(column)).where(column > found.c.value).correlate(found).scalar_subquery()
    found = found.union_all(sa.select(following).where(found.c.value.is_not(None)))
    return list(connection.scalars(sa.select(found.c.value).where(found.c.value.is_not(None))))


def tag_members(connection: sa.Connection, tag: str) -> Sequence[Row]:
    """Each `op`, with the `name` and size `combinations` that it has under the tag."""
    query = sa.select(op_tags.c.op, op_tags.c.name, op_tags.c.combinations).where(op_tags.c.tag == tag)
    return connection.execute(query.order_by(op_tags.c.name, op_tags.c.op)).all()


def tagged_names(connection: sa.Connection, tag: str, keys: Collection[str]) -> dict[str, str]:
    """By key, the name that an op has under the tag."""
    query = sa.select(op_tags.c.op, op_tags.c.name).where(op_tags.c.tag == tag, op_tags.c.op.in_(keys))
    return {row.op: row.name for row in connection.execute(query)}


def tag_targets(connection: sa.Connection, tag: str) -> list[str]:
    """Those for which the tag's ops have results or active jobs, the one with the most results first."""
    target = _unindexed(listing.c.target)
    tuned = sa.select(target).where(listing.c.op.in_(tagged(tag))).group_by(target)
    awaited = sa.select(jobs.c.target).where(_ACTIVE, jobs.c.op.in_(tagged(tag))).distinct()
    ranked = connection.scalars(tuned.order_by(sa.func.count().desc(), target)).all()
    return list(dict.fromkeys([*ranked, *sorted(connection.scalars(awaited))]))


def tag_trust(connection: sa.Connection, tag: str, target: str) -> dict[tuple[str, str], str]:
    """By key and sizes, for each best result of the tag's ops."""
    query = sa.select(listing.c.op, listing.c.sizes, listing.c.trust)
    rows = connection.execute(query.where(listing.c.op.in_(tagged(tag)), _unindexed(listing.c.target) == target))
    return {(key, sizes): TRUST[rank] for key, sizes, rank in rows}


def names(connection: sa.Connection, keys: Collection[str]) -> dict[str, list[Row]]:
    """By key, the op's names, oldest first, each with the `shape` and `size_names` of its own spec."""
    query = sa.select(op_names.c.op, op_names.c.name, op_names.c.shape, op_names.c.size_names)
    found = defaultdict(list)
    for row in connection.execute(query.where(op_names.c.op.in_(keys)).order_by(op_names.c.seq)):
        found[row.op].append(row)
    return found


def namesakes(connection: sa.Connection, key: str, name: str, limit: int) -> Sequence[Row]:
    """Other ops of this name, such as earlier edits of it, newest first."""
    query = sa.select(op_names.c.op, op_names.c.shape).where(op_names.c.name == name, op_names.c.op != key)
    return connection.execute(query.order_by(op_names.c.seq.desc()).limit(limit)).all()


def count_active_jobs(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(_ACTIVE)).scalar_one()


def active_jobs(connection: sa.Connection, keys: Collection[str]) -> Sequence[Row]:
    query = sa.select(jobs.c.id, jobs.c.op, jobs.c.target, jobs.c.state)
    return connection.execute(query.where(_ACTIVE, jobs.c.op.in_(keys))).all()


def job_spec(connection: sa.Connection, job: str) -> dict[str, Any] | None:
    return connection.scalar(sa.select(jobs.c.spec).where(jobs.c.id == job))


def finished_seeds(connection: sa.Connection, key: str, target: str) -> set[int]:
    return set(connection.scalars(sa.select(jobs.c.seed).filter_by(op=key, target=target, state="done")))


def trial_points(connection: sa.Connection, job: str, sizes: str | None) -> Sequence[Row]:
    """Trials in order, without their records: reading 5,000 of those would take most of a page's time."""
    cost = sa.func.coalesce(trials.c.time_us, trials.c.estimate_us).label("cost")
    query = sa.select(trials.c.number, trials.c.sizes, trials.c.outcome, trials.c.strategy, cost).filter_by(job=job)
    query = query if sizes is None else query.where(trials.c.sizes == sizes)
    return connection.execute(query.order_by(trials.c.number)).all()


def trial_records(connection: sa.Connection, job: str, numbers: Iterable[int]) -> dict[int, dict[str, Any]]:
    query = sa.select(trials.c.number, trials.c.record).where(trials.c.job == job, trials.c.number.in_(list(numbers)))
    return {row.number: row.record for row in connection.execute(query.order_by(trials.c.number))}


def latest_sizes(connection: sa.Connection, job: str) -> str | None:
    query = sa.select(trials.c.sizes).where(trials.c.job == job).order_by(trials.c.number.desc()).limit(1)
    return connection.scalar(query)
