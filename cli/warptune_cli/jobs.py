"""`warptune jobs` and `cancel`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import click

from . import options
from .connection import open_client
from .output import line, print_json, print_results, print_table


@click.command()
@click.argument("id", metavar="[ID]", required=False)
@click.option(
    "--state", type=click.Choice(["queued", "running", "done", "failed", "cancelled"]), help="Only jobs in this state."
)
@options.tag
@click.option("--op", metavar="KEY", help="Only jobs of this op.")
@click.option(
    "--limit", type=click.IntRange(1, 1000), default=50, show_default=True, metavar="N", help="The most jobs to list."
)
@options.server
@options.db
@options.as_json
def jobs(
    id: str | None,
    state: str | None,
    tag: str | None,
    op: str | None,
    limit: int,
    server: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """List jobs, newest first.

    With an ID, show that job, with its results.
    """
    with open_client(server, db) as client:
        listed = client.jobs(state, tag=tag, op=op) if id is None else iter([client.job(id)])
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


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@options.server
@options.db
@options.as_json
def cancel(ids: Sequence[str], server: str | None, db: str | None, as_json: bool) -> None:
    """Stop jobs. One that has ended stays as it is.

    Each ID is from `warptune jobs`.
    """
    with open_client(server, db) as client:
        found = [client.job(id) for id in ids]  # all first, so that one mistyped id changes nothing
        ended = [job.cancel().json() for job in found]
    if as_json:
        print_json(ended[0] if len(ids) == 1 else ended)
    else:
        for job in ended:
            print(line(f"job {job['id']} is {job['state']}"))
