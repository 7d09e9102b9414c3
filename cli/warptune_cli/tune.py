"""`warptune tune`."""

from __future__ import annotations

import json
import math
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from warptune import ArgumentError, Bundle, Client, JobError, NotTunedError, Spec, SpecError
from warptune.progress import progress_bar

from . import options
from .batch import Submission, run_here, run_on_service
from .connection import check_tag, check_target, connect
from .inputs import holds_several, read_specs
from .options import BAD_INPUT, FAILED, Evidence
from .output import line, print_error, print_json, print_results, print_table, sizes_text, time_text
from .requirement import refuse, shortfalls


@click.command()
@options.specs
@options.server
@options.db
@options.target
@click.option(
    "--mode",
    type=click.Choice(["auto", "measure", "estimate"]),
    help="Default: auto, which measures if the target has a GPU.",
)
@options.size
@click.option("--trials", type=int, metavar="N", help="The most candidates for each size.")
@click.option("--seconds", type=float, metavar="S", help="The most time for each size.")
@click.option("--sampler", type=click.Choice(["gp", "tpe", "random"]), help="How candidates are chosen. Default: gp.")
@click.option("--seed", type=int, metavar="N", help="Seeds the search. Default: 0.")
@click.option("--priority", type=int, metavar="N", help="Lower runs first. Default: 100.")
@click.option("--tag", multiple=True, metavar="NAME", help="Label the ops; with --stale, choose them.")
@click.option("--stale", is_flag=True, help="Tune stale results again: all, or those of SPEC.")
@options.require
@click.option("--timeout", type=float, metavar="SECONDS", help="Then cancel the jobs, and fail.")
@options.as_json
def tune(
    specs: Sequence[str],
    server: str | None,
    db: str | None,
    target: str | None,
    mode: str | None,
    size: Sequence[str],
    trials: int | None,
    seconds: float | None,
    sampler: str | None,
    seed: int | None,
    priority: int | None,
    tag: Sequence[str],
    stale: bool,
    require: Evidence | None,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Tune each SPEC and print its best schedules. Exits with 2 if a file is bad, and with 1 if a job fails.

    Each SPEC is a spec file, a folder, a Python file or a stored op's key.
    """
    if not specs and not stale:
        raise ArgumentError("give a SPEC to tune (a file, a folder or a key), or --stale")
    if seconds is not None and not math.isfinite(seconds):
        raise ArgumentError(f"--seconds must be a finite number, not {seconds}")
    if timeout is not None and not timeout > 0:
        raise ArgumentError(f"--timeout must be a positive number of seconds, not {timeout:g}")
    deadline = time.monotonic() + (timeout or math.inf)
    found, whole = read_specs(specs, size, server, db), any(map(holds_several, specs))
    single = len(found) == 1 and not whole and not stale
    if single and isinstance(found[0].spec, SpecError):
        raise found[0].spec
    chosen: dict[str, Any] = {"target": target, "mode": mode, "trials": trials, "seconds": seconds, "sampler": sampler}
    chosen |= {"seed": seed, "priority": priority, "tags": list(tag) if tag and not stale else None}
    given = {name: value for name, value in chosen.items() if value is not None}
    good = [(named.origin, named.spec) for named in found if isinstance(named.spec, Spec)]
    bad = [Submission(named.origin, {}, refusal=str(named.spec)) for named in found if not isinstance(named.spec, Spec)]
    for submission in bad:
        print_error(submission.refusal)

    with connect(server, db) as (client, service):
        requests = [(origin, {"spec": spec.document}) for origin, spec in good]
        if stale:
            requests = _stale_requests(client, [spec for _, spec in good] if specs else None, tag, target)
        submissions, late = [Submission(origin, request | given) for origin, request in requests], False
        try:
            with progress_bar(len(submissions)) as show:
                if service:
                    run_here(client, service, submissions, deadline, show)
                else:
                    run_on_service(client, submissions, deadline, show)
        except TimeoutError:
            late = True
        _report(submissions, bad, single, whole, as_json)
        try:
            if late:
                raise JobError(f"the timeout of {timeout:g} s has passed, so this command cancelled its jobs")
            if require and (lacking := _shortfalls(client, submissions, require)):
                refuse(lacking, require)
        except (JobError, NotTunedError) as error:
            print_error(error)
            failed = True
        else:
            failed = any(submission.state != "done" for submission in submissions)
    if bad or any(submission.refusal for submission in submissions):
        sys.exit(BAD_INPUT)
    if failed:
        sys.exit(FAILED)


def _stale_requests(
    client: Client, specs: Sequence[Spec] | None, tags: Sequence[str] | None, target: str | None
) -> list[tuple[str, dict[str, Any]]]:
    check_target(client, target)
    for tag in tags or ():
        check_tag(client, tag)
    keys = None if specs is None else {spec.key for spec in specs}
    requests = {}
    for found in [client.stale(target, tag=tag) for tag in tags or ()] or [client.stale(target)]:
        for request in found:
            if keys is None or Spec(request["spec"]).key in keys:
                requests[json.dumps(request)] = request  # two tags may share an op
    if not requests:
        print("No result is stale.", file=sys.stderr)
    return [(request["spec"].get("name", "op"), request) for request in requests.values()]


def _shortfalls(client: Client, submissions: Sequence[Submission], require: Evidence) -> list[str]:
    """Of what is stored now, which may be better than what these jobs found."""
    lines = []
    for submission in submissions:
        if submission.job:
            spec, target = Spec(submission.request["spec"], submission.request.get("sizes")), submission.job["target"]
            lines += shortfalls(Bundle([client.best(spec, target)], "the database"), spec, target, require)
    return lines


def _report(
    submissions: Sequence[Submission], bad: Sequence[Submission], single: bool, whole: bool, as_json: bool
) -> None:
    """`whole` is for folders and Python files, whose many schedules would bury the table."""
    for submission in submissions:
        if submission.refusal:
            print_error(submission.refusal)
        elif (job := submission.job) and job["state"] != "done":
            why = job["error"] or job["waiting"]
            print_error(f"{line(job['name'], 80)}: job {job['id']} {job['state']}" + (f": {why}" if why else ""))
    jobs = [submission.job for submission in submissions if submission.job]
    if as_json:
        if jobs or not single:
            print_json(jobs[0] if single else jobs)
        return
    for job in () if whole else jobs:
        if job["results"]:
            print_results(job["name"], job["op"], job["target"], job["results"])
    if len(everything := [*submissions, *bad]) > 1 or whole:
        header = ["NAME", "OP", "TARGET", "STATE", "SIZES", "EVIDENCE", "TIME", "OVER DEFAULT"]
        print_table(header, [row for submission in everything for row in _rows(submission)])
        states = Counter(submission.state for submission in everything)
        print(", ".join(f"{number:,} {state}" for state, number in states.items()))


def _rows(submission: Submission) -> list[list[object]]:
    """One for each size that has a result."""
    if (job := submission.job) is None:
        return [[submission.origin, None, None, submission.state, None, None, None, None]]
    name = submission.request["spec"].get("name", "op")  # a joined job has the name of whoever came first
    start, rows = [line(name, 40), job["op"][:12], job["target"], job["state"]], []
    for result in job["results"]:
        figure, default = result["time_us"] or result["estimate_us"], result["default_us"]
        gain = f"{default / figure:.2f}x" if figure and default else None
        rows.append([*start, sizes_text(result["sizes"]) or None, result["evidence"], time_text(result), gain])
    return rows or [[*start, None, None, None, None]]
