"""`warptune serve`, `worker`, `migrate` and `token`: the commands that always work on the database."""

from __future__ import annotations

import dataclasses
import sys
from datetime import UTC, datetime

import click

from warptune import ArgumentError

from . import options
from .connection import open_service
from .output import print_json, print_table

token = click.Group("token", help="Create, list and revoke access tokens.")


@click.command()
@options.db
@click.option("--host", metavar="H", help="Default: 127.0.0.1. Others need a token.")
@click.option("--port", type=int, metavar="N", help="Default: 8750; 0 picks a free one.")
@click.option("--no-worker", is_flag=True, help="Leave the jobs to `warptune worker`.")
def serve(db: str | None, host: str | None, port: int | None, no_worker: bool) -> None:
    """Serve the API and the dashboard, with a worker for each GPU, or one that estimates if there is none."""
    from warptune_service import server
    from warptune_service.settings import load_settings

    server.serve(load_settings(db=db, host=host, port=port), workers=not no_worker)


@click.command()
@options.db
@click.option("--device", type=click.IntRange(0), metavar="N", help="Measure on this GPU.")
@click.option("--estimate", is_flag=True, help="Estimate for every target, with no GPU.")
def worker(db: str | None, device: int | None, estimate: bool) -> None:
    """Run one worker: by default on the first GPU, or one that estimates if there is none."""
    if device is not None and estimate:
        raise ArgumentError("give --device or --estimate, not both")
    from warptune_service.engine.worker import run_worker
    from warptune_service.settings import load_settings

    run_worker(load_settings(db=db), device, estimate)


@click.command()
@options.db
def migrate(db: str | None) -> None:
    """Create the database's tables, or bring them up to date."""
    from warptune_service.service import migrate
    from warptune_service.settings import load_settings

    print(migrate(load_settings(db=db)))


@token.command()
@click.option(
    "--scope",
    type=click.Choice(["read", "write"]),
    default="write",
    show_default=True,
    help="A read token cannot submit, cancel or remove.",
)
@click.option("--name", default="", help="Who or what it is for.")
@options.db
def create(scope: str, name: str, db: str | None) -> None:
    """Print a new token. From then on the service needs one for every request."""
    with open_service(db) as service:
        made, secret = service.create_token(scope, name)
    print(f"Created {made.scope} token {made.id}. It is stored hashed, so copy it now:", file=sys.stderr)
    print(secret)


@token.command("list")
@options.db
@options.as_json
def list_tokens(db: str | None, as_json: bool) -> None:
    """List the tokens, without their secrets."""
    with open_service(db) as service:
        tokens = service.tokens()
    rows = [
        dataclasses.asdict(t) | {"created_at": _when(t.created_at), "revoked_at": _when(t.revoked_at)} for t in tokens
    ]
    if as_json:
        print_json(rows)
    else:
        fields = ("id", "name", "scope", "created_at", "revoked_at")
        print_table(["ID", "NAME", "SCOPE", "CREATED", "REVOKED"], [[row[name] for name in fields] for row in rows])


@token.command()
@click.argument("id", metavar="ID")
@options.db
def revoke(id: str, db: str | None) -> None:
    """Make a token useless.

    ID is from `warptune token list`.
    """
    with open_service(db) as service:
        print(f"token {service.revoke_token(id).id} is revoked")


def _when(moment: datetime | None) -> str | None:
    return None if moment is None else moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
