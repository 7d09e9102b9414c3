"""Options that several commands take, and their exit statuses."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

import typer

BAD_INPUT, FAILED = 2, 1  # exit statuses


class Evidence(StrEnum):
    measured = "measured"
    estimated = "estimated"


SpecPath = Annotated[str, typer.Argument(metavar="SPEC", help="A spec file, or a stored op's key.", show_default=False)]
SpecPaths = Annotated[
    list[str] | None, typer.Argument(metavar="SPEC", help="Spec files, folders, Python files or stored ops' keys.")
]
Server = Annotated[
    str | None, typer.Option(metavar="URL", help="Use this service, not a database. Default: WARPTUNE_URL, if set.")
]
Database = Annotated[
    str | None,
    typer.Option("--db", metavar="URL", help="A SQLAlchemy URL. Default: WARPTUNE_DB, else SQLite in WARPTUNE_HOME."),
]
Target = Annotated[
    str | None,
    typer.Option(metavar="T", help="A GPU model. Default: the local one, else the service's only one, else h100-sxm."),
]
Sizes = Annotated[
    list[str] | None,
    typer.Option("--size", metavar="N=V", help="Override a size: H=8192 fixes it; T=1,64 or T=[64] makes it dynamic."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Tag = Annotated[str | None, typer.Option(metavar="NAME", help="Only ops with this tag.")]
Require = Annotated[
    Evidence | None, typer.Option(help="Exit with 1 unless every size has at least this evidence, and is not stale.")
]
