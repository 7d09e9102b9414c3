"""Whether a stored result still describes the code that its schedule gives. The service and the SDK both ask here."""

from __future__ import annotations

from . import backend
from .core.errors import ScheduleError
from .core.targets import Target
from .graph.op import Op, Sizes
from .scheduling.schedule import Schedule


def is_stale(op: Op, sizes: Sizes, schedule: Schedule, target: Target, generator: object, source_hash: object) -> bool:
    """The last two are as stored. Stale means other source now, or a refused schedule."""
    if generator == backend.GENERATOR:
        return False
    try:
        backend.check_schedule(op, schedule, target)
        return backend.tuned_program(op, sizes, schedule, target).source_hash != source_hash
    except ScheduleError:
        return True
