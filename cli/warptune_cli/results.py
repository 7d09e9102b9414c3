"""`warptune show` and `lookup`."""

from __future__ import annotations

import difflib
import json
from pathlib import Path
from typing import Annotated

import typer

import warptune
from warptune import ArgumentError, Kernel, NotTunedError, ScheduleError, ServiceError, Spec
from warptune._results import Evidence
from warptune._sources.bundle import Bundle, is_answer
from warptune_compiler import backend

from .options import Database, Json, Server, Sizes, SpecPath, Target, load_specs
from .output import print_json, print_results
from .sources import Json as Reply
from .sources import check_target, open_source


def show(
    spec: SpecPath,
    stage: Annotated[str, typer.Option(metavar="NAME", help=f"One of: {', '.join(backend.STAGES)}.")] = "cuda",
    size: Sizes = None,
    target: Target = None,
    schedule: Annotated[Path | None, typer.Option(metavar="FILE", help="Use the schedule in this JSON file.")] = None,
    tuned: Annotated[bool, typer.Option("--tuned", help="Use the stored best schedule.")] = False,
    server: Server = None,
    db: Database = None,
) -> None:
    """Print the graph, the plan, the IR after a pass, or the CUDA, at the largest listed sizes."""
    if stage not in backend.STAGES:
        hint = "".join(f"did you mean {name}? " for name in difflib.get_close_matches(stage, backend.STAGES, 1))
        raise ArgumentError(f"unknown stage {stage[:60]!r}; {hint}the stages are {', '.join(backend.STAGES)}")
    (loaded,) = load_specs([spec], size)
    if tuned or server or db:
        if schedule:
            raise ArgumentError("--schedule cannot go with --tuned, --server or --db")
        kernel = stored_kernel(loaded, target, server, db)
    else:
        kernel = warptune.compile(loaded, _read_schedule(schedule) if schedule else None, target)
    variants, sizes = kernel._variants, loaded.op.combinations[-1]
    print(backend.show(loaded.op, sizes, dict(variants.choices)[sizes], variants.target, stage).rstrip("\n"))


def _read_schedule(path: Path) -> Reply:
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
    as_json: Json = False,
) -> None:
    """Print the stored best schedules of SPEC. Exits with 1 if there are none."""
    (loaded,) = load_specs([spec], size)
    reply = _ask(loaded, target, server, db)
    if as_json:
        print_json(reply)
    elif reply["results"]:
        print_results(loaded.name, reply["op"], reply["target"], reply["results"])
    if not reply["results"]:
        raise NotTunedError(f"{loaded.name} is not tuned for {reply['target']}; `warptune tune` does that")


def stored_kernel(
    spec: Spec, target: str | None, server: str | None, db: str | None, require: Evidence | None = None
) -> Kernel:
    """With a warning, the default kernel if nothing is stored."""
    reply = _ask(spec, target, server, db)
    return Bundle([reply], "the database").lookup(spec, reply["target"], require=require)


def _ask(spec: Spec, target: str | None, server: str | None, db: str | None) -> Reply:
    with open_source(server, db) as source:
        check_target(source, target)
        reply = source.lookup(spec, target)
    if not is_answer(reply):
        raise ServiceError("the reply is not an answer to a lookup; is that a warptune service?")
    return reply
