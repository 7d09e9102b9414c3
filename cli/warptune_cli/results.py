"""`warptune show` and `lookup`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import warptune
from warptune import ArgumentError, Bundle, Kernel, NotTunedError, ScheduleError, Spec
from warptune_compiler.backend import STAGES

from .connection import open_client
from .inputs import load_spec
from .options import Database, Json, Require, Server, Sizes, SpecPath, Target
from .output import print_json, print_results
from .requirement import refuse, shortfalls


def show(
    spec: SpecPath,
    stage: Annotated[str, typer.Option(metavar="NAME", help=f"One of: {', '.join(STAGES)}.")] = "cuda",
    size: Sizes = None,
    target: Target = None,
    schedule: Annotated[Path | None, typer.Option(metavar="FILE", help="Use the schedule in this JSON file.")] = None,
    tuned: Annotated[bool, typer.Option("--tuned", help="Use the stored best schedule.")] = False,
    server: Server = None,
    db: Database = None,
) -> None:
    """Print the graph, the plan, the IR after a pass, or the CUDA, at the largest listed sizes."""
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


def lookup(
    spec: SpecPath,
    server: Server = None,
    db: Database = None,
    target: Target = None,
    size: Sizes = None,
    require: Require = None,
    as_json: Json = False,
) -> None:
    """Print the stored best schedules of SPEC. Exits with 1 if there are none."""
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
