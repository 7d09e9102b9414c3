"""What a spec may ask for. Each limit is checked before the work that it bounds."""

from __future__ import annotations

from .faults import Fault

MAX_SPEC_BYTES = 256 * 1024
MAX_STATEMENTS = 500
MAX_NESTING = 64
MAX_NODES = 10_000
MAX_RANK = 8
MAX_TENSORS = 64
MAX_COMBINATIONS = 64
MAX_ELEMENTS = 2**40
MAX_TRIALS = 5_000

# These stop values that double with each statement; no real op comes near them.
MAX_INTEGER_BITS = 1_023
MAX_SIZE_FACTORS = 256
MAX_SIZE_EXPRESSIONS = 1_000  # distinct dynamic ones; each is far slower than a node
MAX_OVERLAP_CHECKS = 1_000  # distinct pairs of a view and an in-place update of the same tensor
MAX_EXPANDED_NODES = 4 * MAX_NODES

_NOTES = {MAX_SPEC_BYTES: " (256 KiB)", MAX_ELEMENTS: " (2^40)"}


def check_limit(value: int, limit: int, what: str, hint: str = "") -> None:
    """`what` is a sentence with `{}` where the value goes."""
    if value > limit:
        shown = f"{value:,}" if value < 10**24 else f"more than 2^{value.bit_length() - 1}"
        raise Fault(f"{what.replace('{}', shown)}; the limit is {limit:,}{_NOTES.get(limit, '')}", hint)
