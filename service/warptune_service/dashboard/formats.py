"""Figures and times as the pages show them."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from ..figures import figures
from ..store.tables import sizes_key

MISSING = "\N{EN DASH}"


def number(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def micros(value: float | None) -> str:
    return MISSING if value is None else f"{number(value)}\N{NO-BREAK SPACE}µs"


def size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    amount = f"{count / 1024**power:.1f}".removesuffix(".0")
    return f"{amount}\N{NO-BREAK SPACE}{('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s".replace(".0 ", " ") if seconds < 10 else f"{seconds:.0f} s"


def ago(moment: datetime | float) -> Markup:
    stamp = moment if isinstance(moment, float | int) else moment.timestamp()
    exact, age = datetime.fromtimestamp(stamp, UTC), time.time() - stamp
    words = "just now" if age < 60 else f"{duration(age) if age >= 120 else '1 min'} ago"
    tag = Markup('<time datetime="{}" title="{}">{}</time>')
    return tag.format(exact.isoformat(timespec="seconds"), f"{exact:%Y-%m-%d %H:%M:%S} UTC", words)


def prose(text: str) -> Markup:
    """A message, with what it puts between backticks as code."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts)


def sizes(named: Mapping[str, int]) -> str:
    return " ".join(f"{name}={value}" for name, value in named.items()) or "fixed"


def strategy(schedule: Mapping[str, Any]) -> str:
    return " + ".join(kernel["strategy"] for kernel in schedule["kernels"]) or "none"


def knobs(schedule: Mapping[str, Any], usual: Mapping[str, Any] | None = None) -> str:
    """Leaves out those that a kernel shares with the one in its place in `usual`."""
    parts = [" ".join(f"{name}=False" for name, value in schedule["plan"].items() if not value)]
    others: list[Mapping[str, Any]] = usual["kernels"] if usual and usual["plan"] == schedule["plan"] else []
    for kernel, other in zip(schedule["kernels"], [*others, *[{}] * len(schedule["kernels"])], strict=False):
        parts.append(" ".join(f"{k}={v}" for k, v in kernel.items() if k != "strategy" and other.get(k) != v))
    return "; ".join(filter(None, parts))


FILTERS: dict[str, Callable[..., Any]] = {
    "thousands": "{:,}".format,
    "figures": lambda result: figures(result, result.size_values),
    **{f.__name__: f for f in (number, counted, micros, size, duration, ago, prose, sizes, sizes_key, strategy, knobs)},
}
