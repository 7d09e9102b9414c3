"""`warptune tune`."""

from __future__ import annotations

import math
import sys
from enum import StrEnum
from typing import Annotated

import typer

from warptune import ArgumentError, Spec
from warptune.progress import printable

from .options import Database, Json, Server, Sizes, SpecPaths, Target, load_specs
from .output import line, print_json, print_results
from .sources import check_target, open_source


class Mode(StrEnum):
    auto = "auto"
    measure = "measure"
    estimate = "estimate"


class Sampler(StrEnum):
    gp = "gp"
    tpe = "tpe"
    random = "random"


def tune(
    specs: SpecPaths = None,
    server: Server = None,
    db: Database = None,
    target: Target = None,
    mode: Annotated[Mode | None, typer.Option(help="Default: auto, which measures if the target has a GPU.")] = None,
    size: Sizes = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="The most candidates for each size.")] = None,
    seconds: Annotated[float | None, typer.Option(metavar="S", help="The most time for each size.")] = None,
    sampler: Annotated[Sampler | None, typer.Option(help="How candidates are chosen. Default: gp.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Seeds the search. Default: 0.")] = None,
    priority: Annotated[int | None, typer.Option(metavar="N", help="Lower runs first. Default: 100.")] = None,
    stale: Annotated[bool, typer.Option("--stale", help="Tune stale results again: all, or those of SPEC.")] = False,
    as_json: Json = False,
) -> None:
    """Tune each SPEC and print its best schedules. Exits with 1 if a job fails."""
    if not specs and not stale:
        raise ArgumentError("give a SPEC file to tune, or --stale")
    if seconds is not None and not math.isfinite(seconds):
        raise ArgumentError(f"--seconds must be a finite number, not {seconds}")
    loaded = load_specs(specs or (), size)
    options = {"target": target, "mode": mode and mode.value, "trials": trials, "seconds": seconds}
    options |= {"sampler": sampler and sampler.value, "seed": seed, "priority": priority}
    given = {name: value for name, value in options.items() if value is not None}
    ended = []
    with open_source(server, db) as source:
        requests = [{"spec": spec.document} for spec in loaded]
        if stale:
            check_target(source, target)
            keys = {spec.key for spec in loaded}
            requests = [r for r in source.stale(target) if not keys or Spec(r["spec"], r.get("sizes")).key in keys]
            if not requests:
                print("No result is stale.", file=sys.stderr)
        for job in source.tune([request | given for request in requests]):
            ended.append(job)
            if job["state"] != "done":
                why = f": {printable(job['error'])}" if job["error"] else ""
                print(f"error: {line(job['name'], 80)}: job {job['id']} {job['state']}{why}", file=sys.stderr)
            if job["results"] and not as_json:
                print_results(job["name"], job["op"], job["target"], job["results"])
    if as_json:
        print_json(ended[0] if len(loaded) == 1 and not stale else ended)
    if any(job["state"] != "done" for job in ended):
        raise typer.Exit(1)
