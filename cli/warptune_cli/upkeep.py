"""`warptune ops`, `untag`, `delete` and `prune`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from . import options
from .connection import open_client
from .options import FAILED
from .output import count, line, print_error, print_json, print_results, print_table

_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
_dry_run = click.option("--dry-run", is_flag=True, help="Only say what would be removed.")


@click.command()
@click.argument("key", metavar="[KEY]", required=False)
@options.tag
@options.server
@options.db
@options.as_json
def ops(key: str | None, tag: str | None, server: str | None, db: str | None, as_json: bool) -> None:
    """List the stored ops, newest first, with how many of their best results are measured and estimated.

    With a KEY, show that op, with its results.
    """
    with open_client(server, db) as client:
        found = list(client.ops(tag)) if key is None else [client.op(key)]
    if as_json:
        print_json(found if key is None else found[0])
        return
    rows = [
        [op["op"], _names(op), line(op["shape"], 40), op["measured"], op["estimated"], ", ".join(op["tags"]) or None]
        for op in found
    ]
    print_table(["KEY", "NAMES", "SHAPE", "MEASURED", "ESTIMATED", "TAGS"], rows)
    for op in found if key is not None else ():
        for target in sorted({result["target"] for result in op["results"]}):
            print_results(op["name"], op["op"], target, [r for r in op["results"] if r["target"] == target])


@click.command()
@click.argument("tag", metavar="NAME")
@click.argument("keys", metavar="[KEY]...", nargs=-1)
@options.server
@options.db
def untag(tag: str, keys: Sequence[str], server: str | None, db: str | None) -> None:
    """Take a tag off these ops, or off all. Their results stay.

    NAME is the tag, and each KEY a key or a unique prefix, from `warptune ops`.
    """
    with open_client(server, db) as client:
        print(line(f"took {tag} off {count(client.untag(tag, *keys), 'op')}"))


@click.command()
@click.argument("keys", metavar="KEY...", nargs=-1, required=True)
@_yes
@_dry_run
@options.server
@options.db
@options.as_json
def delete(keys: Sequence[str], yes: bool, dry_run: bool, server: str | None, db: str | None, as_json: bool) -> None:
    """Remove ops with their names, tags, jobs, trials and results, after saying what that is.

    Each KEY is a key or a unique prefix, from `warptune ops`.
    """
    with open_client(server, db) as client:
        plan = client.delete(*keys, dry_run=True)
        _remove(plan, lambda: client.delete(*(op["op"] for op in plan["ops"])), yes, dry_run, as_json)


@click.command()
@click.option("--older-than", required=True, metavar="AGE", help="Such as 30d; the units are s, m, h, d and w.")
@_yes
@_dry_run
@options.server
@options.db
@options.as_json
def prune(older_than: str, yes: bool, dry_run: bool, server: str | None, db: str | None, as_json: bool) -> None:
    """Remove ended jobs and their trials, after saying how many. Best results and their history stay."""
    with open_client(server, db) as client:
        plan = client.prune(older_than, dry_run=True)
        _remove(plan, lambda: client.prune(older_than, before=plan["before"]), yes, dry_run, as_json)


def _remove(
    plan: Mapping[str, Any], remove: Callable[[], Mapping[str, Any]], yes: bool, dry_run: bool, as_json: bool
) -> None:
    text = sys.stderr if as_json else sys.stdout
    print(f"This {'would remove' if dry_run else 'removes'} {_summary(plan)}.", file=text, flush=True)
    for op in plan["ops"]:
        tags = f"; tagged {', '.join(op['tags'])}" if op["tags"] else ""
        held = f"{op['measured']:,} measured and {op['estimated']:,} estimated bests"
        print(line(f"  {op['op']}  {_names(op)}: {held}{tags}"), file=text, flush=True)
    if not dry_run:
        if (plan["ops"] or plan["jobs"]) and not yes and not _agreed():
            print_error("nothing was removed; answer y, or pass --yes")
            sys.exit(FAILED)
        plan = remove()
        print(f"Removed {_summary(plan)}.", file=text)
    if as_json:
        print_json(plan)


def _agreed() -> bool:
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin is not None and sys.stdin.readline().strip().lower() in ("y", "yes")


def _summary(removal: Mapping[str, Any]) -> str:
    jobs, trials, results = (count(removal[f"{noun}s"], noun) for noun in ("job", "trial", "result"))
    if removal["before"] is None:
        active = f" ({removal['active_jobs']:,} still queued or running)" if removal["active_jobs"] else ""
        return f"{count(len(removal['ops']), 'op')}, with {jobs}{active}, {trials} and {results}"
    before = datetime.fromisoformat(removal["before"]).astimezone(UTC)
    return f"{jobs} that ended before {before:%Y-%m-%d %H:%M} UTC, with {trials} and {results} that never won"


def _names(op: Mapping[str, Any]) -> str:
    """The name asked for first."""
    return line(", ".join(line(name, 40) for name in dict.fromkeys([op["name"][:200], *op["names"]])), 80)
