"""Rules for elementwise functions. Most are formulas in the functions' own rows."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.scalar import SCALAR_FUNCTIONS
from ..language.elementwise import apply, cast
from ..language.faults import Fault
from ..language.library import ELEMENTWISE
from ..language.terms import ApplyTerm, ConstantTerm, Term
from .flow import Flow, chained, masked, unbroadcast
from .formulas import BackwardBuilder, is_number

# For functions made of several terms, where PyTorch's gradient at a kink is not that of the parts.
WHOLE = {
    "relu": "where(x <= 0, 0, g)",
    "clip_below": "where(a >= b, g, 0); where(a < b, g, 0)",
    "clip_above": "where(a <= b, g, 0); where(a > b, g, 0)",
    "clip": "where((a >= b) & (a <= c), g, 0); where((a < b) & (b < c), g, 0); where((a > c) | (c < b), g, 0)",
}


def derivative_of(function: str) -> str:
    row = ELEMENTWISE.get(function) or SCALAR_FUNCTIONS.get(function)
    return row.derivative if row else ""


def through_function(build: BackwardBuilder, term: ApplyTerm, flow: Flow, position: int, twice: bool) -> Flow | None:
    """The gradient of one argument, or None if it is 0. With `twice`, the arguments are one term, marks and all."""
    rule = "g * 2 * a; 0" if twice and term.function == "mul" else derivative_of(term.function)
    if not rule:
        raise Fault(f"{term.function} has no gradient", "detach its operand, or leave that input out of wrt")
    conditions = 1 if term.function == "where" else 0
    args = [*term.args[:conditions]]
    args += [x if x.weak else build.widened(cast(build, x, term.operand_type)) for x in term.args[conditions:]]
    result = term if term.dtype is term.dtype.compute else build.lift(apply(build, term.function, *args))
    return through_formula(build, rule, args, result, flow, position)


def through_formula(
    build: BackwardBuilder, rule: str, args: Sequence[Term], result: Term, flow: Flow, position: int
) -> Flow | None:
    operands = dict(zip("x" if len(args) == 1 else "abcd", args, strict=False))
    value = build.formula(rule.split(";")[position], g=flow.value, y=result, **operands)
    if not isinstance(value, Term):
        return None
    while (chosen := _selection(build, value, flow.value)) is not None:
        value, mask = chosen
        flow = masked(build, flow, mask)
    flow = Flow(value, flow.mask, flow.holes) if _is_scaled(value, flow.value) else chained(build, flow, value)
    return unbroadcast(build, flow, result.shape, args[position].shape)


def _selection(build: BackwardBuilder, value: Term, given: Term) -> tuple[Term, Term] | None:
    """The value and the mask, if the rule chose between a gradient and 0."""
    if value is given or not isinstance(value, ApplyTerm) or value.function != "where":
        return None
    condition, chosen, other = value.args
    if is_number(other, 0) and not chosen.weak:
        return chosen, condition
    return (other, build.formula("~c", c=condition)) if is_number(chosen, 0) and not other.weak else None


def _is_scaled(value: Term, given: Term) -> bool:
    """Whether the slope is a plain number, which keeps a 0 as it is."""
    while value is not given and isinstance(value, ApplyTerm) and value.function in ("neg", "mul", "div"):
        if not all(isinstance(x, ConstantTerm) and 0 < abs(x.value) < float("inf") for x in value.args[1:]):
            return False
        value = value.args[0]
    return value is given
