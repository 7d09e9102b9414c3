"""The numbers that host scalars take: an integer that would be rounded is refused."""

from __future__ import annotations

from functools import lru_cache

from ..core.dtypes import DType
from .nodes import Constant, Gather, Map, Node, Scalar, topological
from .op import Op

EXACT_IN_F32 = 2**24

# Scalar ops that give whole numbers from whole numbers.
_WHOLE = frozenset(
    ("cast", "add", "sub", "mul", "fma", "floordiv", "mod", "pow", "neg", "abs", "sign", "floor", "ceil", "rint",
     "trunc", "fmod", "copysign", "fmax", "fmin", "maximum", "minimum", "where")
)  # fmt: skip


def unfit_for_i64(value: float) -> str | None:
    """Why an i64 scalar cannot take this number, as a phrase that follows the scalar's name. None if it can."""
    if isinstance(value, float):
        # A larger float may be an integer that was rounded on its way here.
        return None if value.is_integer() and abs(value) < 2**53 else f"is an i64, so it takes an integer, not {value}"
    if 2**63 <= value < 2**64:
        return f"is an i64, which cannot hold {value}; {value - 2**64} has the same bits"
    return (
        None if -(2**63) <= value < 2**63 else f"is an i64, which cannot hold an integer of {value.bit_length()} bits"
    )


def rounding_as_float(value: int) -> str | None:
    """The same for an integer and any float scalar."""
    if value.bit_length() > 1023:
        return "is too large for a float"
    if float(value) != value:
        return f"is a float, which would round {value} to {float(value):.0f}; declare it {{type: i64, default: 0}}"
    return None


def rounding_of(op: Op, position: int, value: int) -> str | None:
    """The same for `op.scalars[position]`, which the program may round further."""
    if abs(value) <= EXACT_IN_F32:
        return None
    if not op.scalars[position].dtype.is_float:
        return unfit_for_i64(value)
    if rounding := rounding_as_float(value):
        return rounding
    odd_part = abs(value) // (value & -value)
    if odd_part > EXACT_IN_F32 and position in _integers_through_f32(op):
        name = op.scalars[position].name
        return f"is used as an integer, but in f32, which would round {value}; write i64({name}) where it is used"
    return None


@lru_cache(maxsize=256)
def _integers_through_f32(op: Op) -> frozenset[int]:
    """The scalars that are rounded to f32, and then combined with integer tensors alone or cast to an integer.

    `ids == pad` and `i64(f32(seed))` are such uses. `x * n` for a float `x` is not, nor is `ids / n`.
    """
    # For each node that is whole when the scalars are: the scalars in it, and those of them that went through f32.
    whole: dict[Node, tuple[frozenset[int], frozenset[int]]] = {}
    from_integers: set[Node] = set()
    found: set[int] = set()
    nothing = frozenset[int]()
    for node in topological(op.results):
        operands = (node.source,) if isinstance(node, Gather) else node.operands
        known = [whole[operand] for operand in operands if operand in whole]
        all_whole = bool(operands) and len(known) == len(operands)
        scalars, rounded = nothing.union(*(s for s, _ in known)), nothing.union(*(r for _, r in known))
        is_integer = not node.dtype.is_float and node.dtype is not DType.BOOL
        if is_integer or (all_whole and not from_integers.isdisjoint(operands)):
            from_integers.add(node)
        if not node.dtype.is_float:
            whole[node] = nothing, nothing
        elif isinstance(node, Scalar):
            whole[node] = frozenset([node.position]), nothing
        elif isinstance(node, Constant) and float(node.value).is_integer():
            whole[node] = nothing, nothing
        elif all_whole and (not isinstance(node, Map) or node.op in _WHOLE):
            whole[node] = scalars, (rounded if node.dtype is DType.F64 else scalars)
        if node in whole and node in from_integers:
            found |= rounded
    return frozenset(found)
