"""Jobs and results as text."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from warptune import ScheduleError
from warptune.progress import printable
from warptune_compiler.scheduling.schedule import Schedule


def line(text: object, width: int | None = None) -> str:
    """Others' text on one line."""
    text = printable(text).replace("\n", "\\n")
    return text if width is None or len(text) <= width else text[: width - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sizes.items())


def time_text(result: Mapping[str, Any]) -> str | None:
    time = result.get("time_us") or result.get("estimate_us")
    return f"{time:,.2f} us" if time else None


def print_error(text: object, kind: str = "error") -> None:
    print(printable(f"{kind}: {text}".expandtabs(1)), file=sys.stderr)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *(["-" if cell is None else line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_results(name: str, key: str, target: str, results: Sequence[Mapping[str, Any]]) -> None:
    print(f"{line(name, 80)} on {line(target)} (op {line(key)})")
    for result in results:
        sizes = sizes_text(result["sizes"])
        print(line(f"  {sizes + ': ' if sizes else ''}{_figures(result)}"))
        try:
            schedule = str(Schedule.from_json(result["schedule"]))
        except ScheduleError:  # a newer service's
            schedule = json.dumps(result["schedule"])
        print(line(f"    schedule: {schedule}"), flush=True)


def _figures(result: Mapping[str, Any]) -> str:
    time = result.get("time_us") or result.get("estimate_us")
    parts = []
    if time:
        if result.get("least_bytes"):
            parts.append(f"{result['least_bytes'] / time / 1000:,.0f} GB/s")
        if result.get("copy_us"):
            parts.append(f"{result['copy_us'] / time:.0%} of the copy limit")
        if result.get("default_us"):
            parts.append(f"{result['default_us'] / time:.2f}x the default")
    text = result["evidence"] + (f" {time:,.1f} us" if time else "") + (f" ({', '.join(parts)})" if parts else "")
    return text + (", stale: tune it again with `warptune tune --stale`" if result.get("stale") else "")
