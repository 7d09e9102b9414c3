"""The schema. A change here needs an Alembic revision in `warptune_migrations`; a test compares the two.

Times are seconds since 1970 on the database's clock. `sizes` columns hold dynamic sizes by position ("64,4096"),
because specs with one key may name them differently.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import sqlalchemy as sa

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Words(sa.TypeDecorator[str]):
    """Text from outside. PostgreSQL refuses NUL, and neither database takes half a surrogate pair."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _UNSTORABLE.sub("\ufffd", value)


def sizes_key(sizes: Sequence[int]) -> str:
    return ",".join(map(str, sizes))


def sizes_of(key: str) -> tuple[int, ...]:
    return tuple(map(int, key.split(","))) if key else ()


Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

# Literal text, since neither database matches a bound parameter to a partial index.
IS_ACTIVE = sa.text("state IN ('queued', 'running')")
IS_BEST = sa.text("standing = 'best'")
IS_UNUSED = sa.text("standing = 'unused'")

ops = sa.Table(
    "ops",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    sa.Column("key", Words, nullable=False, unique=True),
    sa.Column("name", Words, nullable=False),
    sa.Column("size_names", sa.JSON, nullable=False),
    sa.Column("shape", Words, nullable=False),  # of the largest input, to tell ops of one name apart
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("spec", sa.JSON, nullable=False),  # as first submitted
)

# Each name under which an op was submitted, in order of first use, with the latest spec of that name.
op_names = sa.Table(
    "op_names",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    sa.Column("op", Words, sa.ForeignKey("ops.key"), nullable=False),
    sa.Column("name", Words, nullable=False),  # cut to `wire.MAX_NAME`; the spec has the whole of an older, longer one
    sa.Column("size_names", sa.JSON, nullable=False),
    sa.Column("shape", Words, nullable=False),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.UniqueConstraint("op", "name"),
    sa.Index("ix_op_names_name", "name", "seq"),
)

op_tags = sa.Table(
    "op_tags",
    metadata,
    sa.Column("tag", Words, primary_key=True),
    sa.Column("op", Words, sa.ForeignKey("ops.key"), primary_key=True),
    sa.Column("name", Words, nullable=False),  # the op's latest name under this tag, as in `op_names`
    sa.Column("combinations", sa.JSON, nullable=False),  # of dynamic sizes: all that were submitted under this tag
    sa.Index("ix_op_tags_op", "op"),
)

# The GPU models on which a worker has ever registered.
targets = sa.Table(
    "targets",
    metadata,
    sa.Column("name", Words, primary_key=True),
    sa.Column("profile", sa.JSON, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", Words, primary_key=True),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("host", Words, nullable=False),
    sa.Column("pid_space", Words, nullable=False),  # equal for processes that can see each other's pids
    sa.Column("mode", Words, nullable=False),
    sa.Column("target", Words),
    sa.Column("gpu", Words),
    sa.Column("listens", sa.Boolean, nullable=False),  # false for `warptune tune`, which runs only its own jobs
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("heartbeat_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),  # 0 once it is known to have stopped
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    sa.Column("id", Words, nullable=False, unique=True),
    sa.Column("fingerprint", Words, nullable=False),  # equal for submissions that coalesce
    sa.Column("op", Words, sa.ForeignKey("ops.key"), nullable=False),
    sa.Column("name", Words, nullable=False),
    sa.Column("size_names", sa.JSON, nullable=False),
    sa.Column("combinations", sa.JSON, nullable=False),
    sa.Column("target", Words, nullable=False),
    sa.Column("mode", Words, nullable=False),
    sa.Column("trials", sa.Integer, nullable=False),
    sa.Column("seconds", sa.Double),
    sa.Column("priority", sa.Integer, nullable=False),
    sa.Column("seed", sa.BigInteger, nullable=False),
    sa.Column("sampler", Words, nullable=False),
    sa.Column("state", Words, nullable=False),
    sa.Column("workflow", Words),  # the DBOS workflow that may run it; null while `warptune tune` has it
    sa.Column("worker", Words),
    sa.Column("epoch", sa.Integer, nullable=False),  # only the holder of the latest may write
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("trials_done", sa.Integer, nullable=False),
    sa.Column("error", Words),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("ended_at", sa.Double),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Index("ix_jobs_active", "fingerprint", unique=True, sqlite_where=IS_ACTIVE, postgresql_where=IS_ACTIVE),
    sa.Index("ix_jobs_state", "state", "seq"),
    sa.Index("ix_jobs_op", "op", "seq"),
    sa.Index("ix_jobs_ended", "ended_at", "trials_done"),
)

trials = sa.Table(
    "trials",
    metadata,
    sa.Column("job", Words, sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("sizes", Words, nullable=False),
    sa.Column("reused", sa.Boolean, nullable=False),
    sa.Column("outcome", Words, nullable=False),
    sa.Column("strategy", Words, nullable=False),
    sa.Column("time_us", sa.Double),
    sa.Column("estimate_us", sa.Double),
    sa.Column("worker", Words, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("record", sa.JSON, nullable=False),  # warptune_tuner.records.Trial
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    sa.Column("job", Words, nullable=False),  # which may have been pruned since
    sa.Column("op", Words, sa.ForeignKey("ops.key"), nullable=False),
    sa.Column("target", Words, nullable=False),
    sa.Column("sizes", Words, nullable=False),
    sa.Column("standing", Words, nullable=False),  # best, former (it was the best once) or unused
    sa.Column("stale", sa.Boolean, nullable=False),
    sa.Column("stale_for", Words, nullable=False),  # the generator for which `stale` holds
    # Copies from `record`, to search and sort by.
    sa.Column("structure", Words, nullable=False),
    sa.Column("evidence", Words, nullable=False),
    sa.Column("strategy", Words, nullable=False),
    sa.Column("time_us", sa.Double),
    sa.Column("estimate_us", sa.Double),
    sa.Column("default_us", sa.Double),
    sa.Column("copy_us", sa.Double),
    sa.Column("least_bytes", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("record", sa.JSON, nullable=False),  # warptune_tuner.records.Winner
    sa.UniqueConstraint("job", "sizes"),
    sa.Index("ix_results_best", "op", "target", "sizes", unique=True, sqlite_where=IS_BEST, postgresql_where=IS_BEST),
    sa.Index("ix_results_structure", "structure", "seq", sqlite_where=IS_BEST, postgresql_where=IS_BEST),
    sa.Index("ix_results_history", "op", "seq"),
    sa.Index("ix_results_unused", "job", sqlite_where=IS_UNUSED, postgresql_where=IS_UNUSED),
    sa.Index("ix_results_verdict", "stale_for", "stale", "standing", "target", "seq"),
)

# A narrow row for each best result, for the dashboard to search and sort. It holds nothing of its own: see listing.py.
listing = sa.Table(
    "listing",
    metadata,
    sa.Column("seq", Serial, sa.ForeignKey("results.seq", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    sa.Column("trust", sa.Integer, nullable=False),  # a position in `figures.TRUST`
    sa.Column("time_us", sa.Double),
    sa.Column("gbps", sa.Double),
    sa.Column("share", sa.Double),
    sa.Column("gain", sa.Double),
    sa.Column("words", Words, nullable=False),  # case-folded, with a space on both sides of each
    sa.Column("name", Words, nullable=False),  # the op's first, case-folded
    sa.Column("op", Words, nullable=False),
    sa.Column("target", Words, nullable=False),
    sa.Column("sizes", Words, nullable=False),
    sa.Index("ix_listing_op", "op"),
    sa.Index("ix_listing_name", "name", "seq"),
    sa.Index("ix_listing_target", "target", "trust", "seq"),
    *(sa.Index(f"ix_listing_{figure}", "trust", figure, "seq") for figure in ("time_us", "gbps", "share", "gain")),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("id", Words, primary_key=True),
    sa.Column("digest", Words, nullable=False, unique=True),  # SHA-256 of the secret
    sa.Column("name", Words, nullable=False),
    sa.Column("scope", Words, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("revoked_at", sa.Double),
)
