"""`warptune jobs` and `cancel`."""

from __future__ import annotations

import itertools
from enum import StrEnum
from typing import Annotated

import typer

from .connection import open_client
from .options import Database, Json, Server, Tag
from .output import line, print_json, print_results, print_table


class State(StrEnum):
    queued = "queued"
    running = "running"
    done = "done"
    failed = "failed"
    cancelled = "cancelled"


def jobs(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="Show this job, with its results.")] = None,
    state: Annotated[State | None, typer.Option(help="Only jobs in this state.")] = None,
    tag: Tag = None,
    op: Annotated[str | None, typer.Option(metavar="KEY", help="Only jobs of this op.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="The most jobs to list.")] = 50,
    server: Server = None,
    db: Database = None,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    with open_client(server, db) as client:
        listed = client.jobs(state and state.value, tag=tag, op=op) if id is None else iter([client.job(id)])
        found = [job.json() for job in itertools.islice(listed, limit)]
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
    with open_client(server, db) as client:
        found = [client.job(id) for id in ids]  # all first, so that one mistyped id changes nothing
        ended = [job.cancel().json() for job in found]
    if as_json:
        print_json(ended[0] if len(ids) == 1 else ended)
    else:
        for job in ended:
            print(line(f"job {job['id']} is {job['state']}"))
