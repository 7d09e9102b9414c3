"""Options that several commands take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import typer

from warptune import ArgumentError, Spec

SpecPath = Annotated[str, typer.Argument(metavar="SPEC", help="A YAML or JSON file.", show_default=False)]
SpecPaths = Annotated[list[str] | None, typer.Argument(metavar="SPEC", help="YAML or JSON files.")]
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


def load_specs(paths: Sequence[str], sizes: Sequence[str] | None) -> list[Spec]:
    """Among several specs, an override applies to those that have that size."""
    overrides: dict[str, str] = {}
    for text in sizes or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise ArgumentError(f"--size takes NAME=VALUE, as in H=8192 or T=1,64, not {text[:60]!r}")
        if name in overrides:
            raise ArgumentError(f"--size gives {name} twice; for several values write {name}=1,64")
        overrides[name] = value
    if len(paths) == 1 or not overrides:
        return [Spec.load(path, overrides) for path in paths]
    names = [Spec.load(path).document.get("sizes", {}) for path in paths]
    for name in overrides:
        if not any(name in own for own in names):
            raise ArgumentError(f"--size gives {name}, but no spec has that size")
    own_overrides = [{name: value for name, value in overrides.items() if name in own} for own in names]
    return [Spec.load(path, own) for path, own in zip(paths, own_overrides, strict=True)]
