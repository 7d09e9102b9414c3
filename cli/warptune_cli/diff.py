"""`warptune diff`."""

from __future__ import annotations

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import click

from warptune import ArgumentError, load_bundle

from . import options
from .connection import open_client
from .options import FAILED
from .output import line, print_json, sizes_text, time_text


@click.command()
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if they differ.")
@options.server
@options.db
@options.as_json
def diff(old: str, new: str, exit_code: bool, server: str | None, db: str | None, as_json: bool) -> None:
    """Say what changed in schedules, evidence and time between two bundles, or two jobs.

    A and B are two bundle files, or two jobs' ids.
    """
    ids = [not os.path.lexists(name) and bool(re.fullmatch("[0-9a-f]+", name)) for name in (old, new)]
    if all(ids):
        with open_client(server, db) as client:
            changes = client.diff(old, new)
    elif any(ids):
        raise ArgumentError(f"diff takes two bundles or two jobs' ids, but there is no file {old if ids[0] else new}")
    else:
        changes = load_bundle(old).diff(load_bundle(new))
    if as_json:
        print_json(changes)
    else:
        for change in changes:
            side = change["after"] or change["before"]
            at = f" at {sizes_text(side['sizes'])}" if side["sizes"] else ""
            print(line(f"{change['change']}: {line(side['name'], 80)} ({side['op'][:12]}) on {side['target']}{at}"))
            for detail in _details(change):
                print(line(f"  {detail}"))
        kinds = Counter(change["change"] for change in changes)
        print(", ".join(f"{number:,} {kind}" for kind, number in kinds.items()) or "No result differs.")
    if changes and exit_code:
        sys.exit(FAILED)


def _details(change: Mapping[str, Any]) -> Iterator[str]:
    before, after = change["before"], change["after"]
    if not before or not after:
        yield _figure(before or after)
        return
    yield from (f"{name}: {before[name]} -> {after[name]}" for name in ("op", "target") if before[name] != after[name])
    times = [side["time_us"] or side["estimate_us"] for side in (before, after)]
    comparable = all(times) and before["evidence"] == after["evidence"]  # an estimate is no baseline for a measurement
    yield f"{_figure(before)} -> {_figure(after)}" + (f" ({times[1] / times[0] - 1:+.1%})" if comparable else "")
    for name, values in change["knobs"].items():
        yield f"{name}: " + " -> ".join("-" if value is None else json.dumps(value).strip('"') for value in values)
    if not change["knobs"] and before["source_hash"] != after["source_hash"]:
        yield "the same schedule gives other code"


def _figure(side: Mapping[str, Any]) -> str:
    return " ".join(filter(None, [side["evidence"], time_text(side), "(stale)" if side["stale"] else None]))
