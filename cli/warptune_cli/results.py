"""`warptune show` and `lookup`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import warptune
from warptune import ArgumentError, Bundle, Kernel, NotTunedError, ScheduleError, Spec
from warptune_compiler.backend import STAGES

from . import options
from .connection import open_client
from .inputs import load_spec
from .options import Evidence
from .output import print_json, print_results
from .requirement import refuse, shortfalls


@click.command()
@options.spec
@click.option("--stage", default="cuda", show_default=True, metavar="NAME", help=f"One of: {', '.join(STAGES)}.")
@options.size
@options.target
@click.option("--schedule", type=click.Path(path_type=Path), metavar="FILE", help="Use the schedule in this JSON file.")
@click.option("--tuned", is_flag=True, help="Use the stored best schedule.")
@options.server
@options.db
def show(
    spec: str,
    stage: str,
    size: Sequence[str],
    target: str | None,
    schedule: Path | None,
    tuned: bool,
    server: str | None,
    db: str | None,
) -> None:
    """Print the graph, the plan, the IR after a pass, or the CUDA, at the largest listed sizes.

    SPEC is a spec file, or a stored op's key.
    """
    loaded = load_spec(spec, size, server, db)
    if tuned or server or db:
        if schedule:
            raise ArgumentError("--schedule cannot go with --tuned, --server or --db")
        kernel = stored_kernel(loaded, target, server, db)
    else:
        kernel = warptune.compile(loaded, _read_schedule(schedule) if schedule else None, target)
    print(kernel.show(stage).rstrip("\n"))


def _read_schedule(path: Path) -> dict[str, Any]:
    try:
        schedule = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ScheduleError(f"{path}: cannot read the schedule: {getattr(error, 'strerror', error)}") from None
    if not isinstance(schedule, dict):
        raise ScheduleError(f"{path}: a schedule is a JSON object")
    return schedule


@click.command()
@options.spec
@options.server
@options.db
@options.target
@options.size
@options.require
@options.as_json
def lookup(
    spec: str,
    server: str | None,
    db: str | None,
    target: str | None,
    size: Sequence[str],
    require: Evidence | None,
    as_json: bool,
) -> None:
    """Print the stored best schedules of SPEC. Exits with 1 if there are none.

    SPEC is a spec file, or a stored op's key.
    """
    loaded = load_spec(spec, size, server, db)
    with open_client(server, db, target) as client:
        reply = client.best(loaded, target)
    if as_json:
        print_json(reply)
    elif reply["results"]:
        print_results(loaded.name, reply["op"], reply["target"], reply["results"])
    if not reply["results"]:
        raise NotTunedError(f"{loaded.name} is not tuned for {reply['target']}; `warptune tune` does that")
    if require and (lacking := shortfalls(Bundle([reply], "the database"), loaded, reply["target"], require)):
        refuse(lacking, require)


def stored_kernel(spec: Spec, target: str | None, server: str | None, db: str | None, require: Any = None) -> Kernel:
    """With a warning, the default kernel if nothing is stored."""
    with open_client(server, db, target) as client:
        reply = client.best(spec, target)
    return Bundle([reply], "the database").lookup(spec, reply["target"], require=require)
