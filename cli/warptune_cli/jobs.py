"""`warptune jobs` and `cancel`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

import typer

from .options import Database, Json, Server
from .output import line, print_json, print_results, print_table
from .sources import open_source


class State(StrEnum):
    queued = "queued"
    running = "running"
    done = "done"
    failed = "failed"
    cancelled = "cancelled"


def jobs(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="Show this job, with its results.")] = None,
    state: Annotated[State | None, typer.Option(help="Only jobs in this state.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="The most jobs to list.")] = 50,
    server: Server = None,
    db: Database = None,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    with open_source(server, db) as source:
        found = source.jobs(state and state.value, limit) if id is None else [source.job(id)]
    if as_json:
        print_json(found if id is None else found[0])
        return
    rows = []
    for job in found:
        note = job["error"] or job["waiting"]
        cells = [job[name] for name in ("state", "target", "mode", "trials_done")]
        rows.append([job["id"], line(job["name"], 30), *cells, note and line(note, None if id else 80)])
    print_table(["ID", "NAME", "STATE", "TARGET", "MODE", "TRIALS", "NOTE"], rows)
    if id is not None and (job := found[0])["results"]:
        print_results(job["name"], job["op"], job["target"], job["results"])


def cancel(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="From `warptune jobs`.", show_default=False)],
    server: Server = None,
    db: Database = None,
    as_json: Json = False,
) -> None:
    """Stop jobs. One that has ended stays as it is."""
    with open_source(server, db) as source:
        for id in ids:
            source.job(id)  # so that one mistyped id changes nothing
        ended = [source.cancel(id) for id in ids]
    if as_json:
        print_json(ended[0] if len(ids) == 1 else ended)
    else:
        for job in ended:
            print(line(f"job {job['id']} is {job['state']}"))
