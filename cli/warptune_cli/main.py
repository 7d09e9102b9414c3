"""The commands, and how their failures are reported."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from warptune import ArgumentError, ScheduleError, SpecError, WarptuneError, __version__

from . import diff, doctor, jobs, results, service, shipping, tune, upkeep
from .options import BAD_INPUT, FAILED
from .output import print_error

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    tune.tune,
    service.serve,
    service.worker,
    results.show,
    results.lookup,
    jobs.jobs,
    jobs.cancel,
    diff.diff,
    shipping.bundle,
    shipping.warm,
    shipping.export,
    upkeep.ops,
    upkeep.untag,
    upkeep.delete,
    upkeep.prune,
    service.migrate,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(service.token, name="token")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"warptune {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Tune fused reduce and elementwise CUDA kernels, and serve the results."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0, with 2 for bad input, or with 1 for any other failure."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_error(message, "warning")
        try:
            app(arguments, prog_name="warptune")
        except (WarptuneError, OSError) as error:
            print_error(error)
            sys.exit(BAD_INPUT if _blames_input(error) else FAILED)


def _blames_input(error: Exception) -> bool:
    status = getattr(error, "status", 500)
    return isinstance(error, SpecError | ScheduleError | ArgumentError) or (400 <= status < 500 and status != 429)
