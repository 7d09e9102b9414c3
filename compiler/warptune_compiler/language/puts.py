"""Writes, as functions: each gives a tensor's next value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..core.index import ONE
from . import views
from .build import TermBuilder
from .elementwise import cast
from .faults import Fault, quote
from .limits import check_limit
from .shapes import broadcast_to
from .terms import Operand, PutTerm, ReshapeTerm, Term

MOST_STEPS = 16  # from a tensor to the elements that a write replaces


def put(build: TermBuilder, x: Term, target: Term, value: Operand) -> Term:
    """`x` after `target[...] = value`. The target is `x` itself, or what `views` makes of it without a copy."""
    new = assigned(build, target, value)
    while target is not x and isinstance(target, ReshapeTerm):
        target = target.args[0]
        new = views.reshape(build, new, target.shape)
    if target is x:
        return new
    term = PutTerm((x, target, new), x.dtype, x.shape)
    check_limit(len(term.steps), MOST_STEPS, "this write goes through {} views")
    return build.add(term)


def assigned(build: TermBuilder, target: Term, value: Operand) -> Term:
    """The value in the target's type and shape, by NumPy's rules for an assignment."""
    dtype = target.dtype
    build.dtype_of(value)
    if isinstance(value, int | float) and dtype.is_integer and not dtype.limits[0] <= value <= dtype.limits[1]:
        raise Fault(f"{dtype} cannot hold {quote(value)}", f"to convert it all the same, write {dtype}({value!r:.30})")
    new = cast(build, value, dtype)
    while len(new.shape) > len(target.shape) and new.shape[0] == ONE:
        new = views.subscript(build, new, [0])
    try:
        return broadcast_to(build, new, target.shape)
    except Fault as fault:
        message = f"cannot write {build.describe(value)} to {build.describe(target)}: {fault.message}"
        raise Fault(message, "the value must broadcast to the shape of the subscript") from None


def replayed(build: TermBuilder, steps: Sequence[Term], x: Term) -> Term:
    """The same views, first to last, of another tensor of the same type and shape."""
    for step in steps:
        x = step if step.args[0] is x else build.add(replace(step, args=(x, *step.args[1:])))
    return x
