"""Whether a stored result still describes the code that its schedule gives."""

from __future__ import annotations

from warptune_compiler.backend import GENERATOR, check_schedule, tuned_program
from warptune_compiler.errors import ScheduleError
from warptune_compiler.op import Op
from warptune_compiler.targets import Target

from .records import Winner


def is_stale(op: Op, result: Winner, target: Target) -> bool:
    """A new generator makes a result stale only if it changes that result's source, or refuses its schedule."""
    if result.generator == GENERATOR:
        return False
    try:
        check_schedule(op, result.schedule, target)
        return tuned_program(op, result.sizes, result.schedule, target).source_hash != result.source_hash
    except ScheduleError:
        return True
