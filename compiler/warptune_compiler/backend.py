"""What the other parts use of the compiler, from a checked op onwards."""

from __future__ import annotations

import hashlib
from pathlib import Path

from .core.targets import Target
from .cuda.host_code import host_prelude, host_statements
from .cuda.indices import index_to_c
from .cuda.prelude import header
from .executable import Call, Program
from .explain import STAGES, describe, show
from .generate import generate
from .graph.op import Op, Sizes
from .scheduling.editing import inheriting, measured_only, needs_measuring
from .scheduling.schedule import Schedule
from .scheduling.space import Space
from .variants import Variant, check_schedule, conditions, select, warm_variants

__all__ = [
    "GENERATOR",
    "HOST_HELPERS",
    "STAGES",
    "Space",
    "Variant",
    "check_schedule",
    "conditions",
    "describe",
    "generate",
    "host_prelude",
    "host_statements",
    "index_to_c",
    "inheriting",
    "measured_only",
    "needs_measuring",
    "sample_schedules",
    "select",
    "show",
    "tuned_program",
    "warm_variants",
]


def _fingerprint() -> str:
    root = Path(__file__).parent
    files = sorted(path for path in root.rglob("*.*") if path.suffix in (".py", ".cuh"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


GENERATOR = f"1+{_fingerprint()}"
"""Changes whenever generated code can. While it stays the same, stored source hashes need no checking."""

HOST_HELPERS = header("host.h")


def sample_schedules(op: Op, count: int, seed: int, target: Target) -> list[Schedule]:
    """Up to `count` distinct legal schedules for the largest listed sizes, the default first."""
    return Space(op, op.combinations[-1], target).sample(count, seed)


def tuned_program(op: Op, sizes: Sizes, schedule: Schedule, target: Target) -> Program:
    """The code that a schedule is timed as."""
    return generate(op, select(op, [(sizes, schedule)], Call.tuned(op, sizes), target), target)
