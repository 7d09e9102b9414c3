"""Refuses a job whose compiling would take hours in all, though each step keeps its own time limit."""

from __future__ import annotations

from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.targets import Target

from .deadline import SPLIT_IT, TooSlow
from .evaluation import Task

# NVRTC was measured at about 8 s for 100 KB of index arithmetic. The largest examples have 50 KB, which passes at the
# most size combinations that a spec may have.
MAX_CODE_BYTES = 5_000_000


def check_code_size(space: Space, task: Task, target: Target) -> None:
    """Once for a job, before its first size. With only one, the time limit on compiling is enough."""
    first, *others = task.op.combinations
    if others and task.sizes == first:
        each, count = len(tuned_program(task.op, first, space.default, target).kernels), 1 + len(others)
        if each * count > MAX_CODE_BYTES:
            raise TooSlow(
                f"the op makes {each:,} bytes of CUDA for each of {count} size combinations, "
                f"over the limit of {MAX_CODE_BYTES:,} in all; list fewer sizes, or {SPLIT_IT}"
            )
