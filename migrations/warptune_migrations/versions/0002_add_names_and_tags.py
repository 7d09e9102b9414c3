"""Add an op's names and tags, let results outlive their jobs, and drop each result's second copy."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_BEST = sa.text("standing = 'best'")
_UNUSED = sa.text("standing = 'unused'")
_BEST_INDEXES = {"ix_results_best": ["op", "target", "sizes"], "ix_results_structure": ["structure", "seq"]}

# Each name takes its place from its first job, and its spec from its latest.
_FILL_NAMES = """
INSERT INTO op_names (op, name, size_names, shape, spec)
SELECT named.op, named.name, jobs.size_names, ops.shape, jobs.spec
FROM (
    SELECT op, substr(name, 1, 200) AS name, min(seq) AS earliest, max(seq) AS latest
    FROM jobs GROUP BY op, substr(name, 1, 200)
) AS named
JOIN jobs ON jobs.seq = named.latest
JOIN ops ON ops.key = named.op
ORDER BY named.earliest
"""
_FILL_JOBLESS = """
INSERT INTO op_names (op, name, size_names, shape, spec)
SELECT key, substr(name, 1, 200), size_names, shape, spec FROM ops
WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.op = ops.key)
"""
_OTHER_SIZE_NAMES = """
SELECT op_names.seq, ops.shape, ops.size_names AS old, op_names.size_names AS new
FROM op_names JOIN ops ON ops.key = op_names.op
WHERE CAST(op_names.size_names AS TEXT) != CAST(ops.size_names AS TEXT)
"""


def upgrade() -> None:
    _add_names()
    op.create_table(
        "op_tags",
        sa.Column("tag", sa.Text(), nullable=False),
        sa.Column("op", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("combinations", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["op"], ["ops.key"], name=op.f("fk_op_tags_op")),
        sa.PrimaryKeyConstraint("tag", "op", name=op.f("pk_op_tags")),
    )
    op.create_index("ix_op_tags_op", "op_tags", ["op"])

    for name in _BEST_INDEXES:  # SQLite copies the table, and Alembic cannot carry an index's condition over
        op.drop_index(name, "results")
    with op.batch_alter_table("results") as results:
        results.drop_constraint(op.f("fk_results_job"), type_="foreignkey")
        results.drop_column("reply")
    for name, columns in _BEST_INDEXES.items():
        unique = name == "ix_results_best"
        op.create_index(name, "results", columns, unique=unique, sqlite_where=_BEST, postgresql_where=_BEST)
    op.create_index("ix_results_unused", "results", ["job"], sqlite_where=_UNUSED, postgresql_where=_UNUSED)
    op.create_index("ix_jobs_ended", "jobs", ["ended_at", "trials_done"])
    op.create_index("ix_results_verdict", "results", ["stale_for", "stale", "standing", "target", "seq"])
    _add_listing()


def _add_listing() -> None:
    """It stays empty here: the service fills it after every migration."""
    op.create_table(
        "listing",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("trust", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Double()) for name in ("time_us", "gbps", "share", "gain")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("words", "name", "op", "target", "sizes")),
        sa.ForeignKeyConstraint(["seq"], ["results.seq"], name=op.f("fk_listing_seq"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name=op.f("pk_listing")),
    )
    op.create_index("ix_listing_op", "listing", ["op"])
    op.create_index("ix_listing_name", "listing", ["name", "seq"])
    op.create_index("ix_listing_target", "listing", ["target", "trust", "seq"])
    for figure in ("time_us", "gbps", "share", "gain"):
        op.create_index(f"ix_listing_{figure}", "listing", ["trust", figure, "seq"])


def _add_names() -> None:
    names = op.create_table(
        "op_names",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("op", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size_names", sa.JSON(), nullable=False),
        sa.Column("shape", sa.Text(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["op"], ["ops.key"], name=op.f("fk_op_names_op")),
        sa.PrimaryKeyConstraint("seq", name=op.f("pk_op_names")),
        sa.UniqueConstraint("op", "name", name=op.f("uq_op_names_op_name")),
    )
    op.execute(_FILL_NAMES)
    op.execute(_FILL_JOBLESS)  # ops whose jobs were removed by hand
    op.create_index("ix_op_names_name", "op_names", ["name", "seq"])
    for row in op.get_bind().execute(sa.text(_OTHER_SIZE_NAMES).columns(old=sa.JSON, new=sa.JSON)).all():
        shape = _renamed(row.shape, dict(zip(row.old, row.new, strict=True)))
        op.execute(names.update().where(names.c.seq == row.seq).values(shape=shape))


def _renamed(shape: str, names: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), shape)
