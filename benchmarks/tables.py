"""Markdown tables for the docs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], figures: bool = True) -> str:
    rule = ["---", *["---:" if figures else "---"] * (len(heads) - 1)]
    return "\n".join("| " + " | ".join(row) + " |" for row in (heads, rule, *rows))


def microseconds(us: float | None) -> str:
    return "-" if us is None else f"{us:,.{2 if us < 10 else 1 if us < 1000 else 0}f}"
