"""`warptune serve`, `worker`, `migrate` and `token`: the commands that always work on the database."""

from __future__ import annotations

import dataclasses
import sys
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from warptune import ArgumentError

from .connection import open_service
from .options import Database, Json
from .output import print_json, print_table

token = typer.Typer(help="Create, list and revoke access tokens.", no_args_is_help=True, rich_markup_mode=None)


class TokenScope(StrEnum):
    read = "read"
    write = "write"


def serve(
    db: Database = None,
    host: Annotated[str | None, typer.Option(metavar="H", help="Default: 127.0.0.1. Others need a token.")] = None,
    port: Annotated[int | None, typer.Option(metavar="N", help="Default: 8750; 0 picks a free one.")] = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave the jobs to `warptune worker`.")] = False,
) -> None:
    """Serve the API and the dashboard, with a worker for each GPU, or one that estimates if there is none."""
    from warptune_service import server
    from warptune_service.settings import load_settings

    server.serve(load_settings(db=db, host=host, port=port), workers=not no_worker)


def worker(
    db: Database = None,
    device: Annotated[int | None, typer.Option(metavar="N", min=0, help="Measure on this GPU.")] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Estimate for every target, with no GPU.")] = False,
) -> None:
    """Run one worker: by default on the first GPU, or one that estimates if there is none."""
    if device is not None and estimate:
        raise ArgumentError("give --device or --estimate, not both")
    from warptune_service.engine.worker import run_worker
    from warptune_service.settings import load_settings

    run_worker(load_settings(db=db), device, estimate)


def migrate(db: Database = None) -> None:
    """Create the database's tables, or bring them up to date."""
    from warptune_service.service import migrate
    from warptune_service.settings import load_settings

    print(migrate(load_settings(db=db)))


@token.command()
def create(
    scope: Annotated[TokenScope, typer.Option(help="A read token cannot submit, cancel or remove.")] = TokenScope.write,
    name: Annotated[str, typer.Option(help="Who or what it is for.", show_default=False)] = "",
    db: Database = None,
) -> None:
    """Print a new token. From then on the service needs one for every request."""
    with open_service(db) as service:
        made, secret = service.create_token(scope.value, name)
    print(f"Created {made.scope} token {made.id}. It is stored hashed, so copy it now:", file=sys.stderr)
    print(secret)


@token.command("list")
def list_tokens(db: Database = None, as_json: Json = False) -> None:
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
def revoke(
    id: Annotated[str, typer.Argument(metavar="ID", help="From `warptune token list`.", show_default=False)],
    db: Database = None,
) -> None:
    """Make a token useless."""
    with open_service(db) as service:
        print(f"token {service.revoke_token(id).id} is revoked")


def _when(moment: datetime | None) -> str | None:
    return None if moment is None else moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
