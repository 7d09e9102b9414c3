"""Which ops can be batch invariant."""

from __future__ import annotations

from .nodes import RowWise, topological
from .op import Op


def why_not_invariant(op: Op) -> str | None:
    for node in topological(op.results):
        if isinstance(node, RowWise) and node.is_scan and node.dtype.is_float:
            return f"a float {node.kind} rounds in an order that depends on the schedule"
    return None
