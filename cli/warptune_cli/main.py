"""The commands, and how their failures are reported."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

from warptune import ArgumentError, ScheduleError, SpecError, WarptuneError, __version__

from . import diff, doctor, jobs, profile, results, service, shipping, tune, upkeep
from .install import FULL_ONLY, NEEDS_FULL, is_full_install
from .options import BAD_INPUT, FAILED, INTERRUPTED
from .output import print_error


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order below, not the alphabet's

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, like any failure
            sys.exit(INTERRUPTED)


@click.group(cls=_Commands)
@click.version_option(__version__, message="warptune %(version)s", help="Print the version.")
def app() -> None:
    """Tune fused reduce and elementwise CUDA kernels, and serve the results."""


for command in (
    tune.tune,
    service.serve,
    service.worker,
    results.show,
    profile.profile,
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
    service.token,
):
    app.add_command(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0, with 2 for bad input, or with 1 for any other failure."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_error(message, "warning")
        try:
            app(arguments, prog_name="warptune")
        except (WarptuneError, OSError) as error:
            print_error(error)
            sys.exit(BAD_INPUT if _blames_input(error) else FAILED)
        except ModuleNotFoundError as error:
            if is_full_install() or not (error.name or "").startswith((*FULL_ONLY, "pydantic")):
                raise
            print_error(NEEDS_FULL)
            sys.exit(FAILED)


def _blames_input(error: Exception) -> bool:
    status = getattr(error, "status", 500)
    return isinstance(error, SpecError | ScheduleError | ArgumentError) or (400 <= status < 500 and status != 429)
