"""An output that the caller does not use gets a gradient of zeros, which an infinite slope would turn into NaN.

Testing for 0 costs two instructions, so it is left out where values and slopes are finite, as in a norm with an `eps`.
Overflow and division by a scalar of 0 are not counted, and a scalar is taken to keep the sign of its default.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..language.terms import ConstantTerm, ScalarTerm, Term, post_order

_LINEAR = {"", "add", "sub", "neg", "sum", "mean", "where"}  # "" is a cast or a movement
_FINITE = _LINEAR | {"mul", "square", "abs", "maximum", "minimum", "max", "min", "var", "softmax", "@relu", "@clip"}
_FINITE |= {"tanh", "sigmoid", "silu", "gelu", "gelu_tanh", "erf", "sin", "cos"}
_FINITE_IF_POSITIVE = {"sqrt", "rsqrt", "log", "div"}  # of the last operand


def risky_if_unused(outputs: Sequence[Term], scalars: Mapping[str, float]) -> set[Term]:
    """The terms that only some of the outputs need, and whose slopes may not be finite when the inputs are."""
    finite, natural, positive, risky = set[Term](), set[Term](), set[Term](), set[Term]()
    for term in post_order(outputs):
        name, args = _name(term), term.args
        if isinstance(term, ConstantTerm | ScalarTerm):
            if (term.value if isinstance(term, ConstantTerm) else scalars[term.name]) > 0:
                natural.add(term)
                positive.add(term)
        elif name in ("square", "abs", "var"):
            natural.add(term)
        elif args and name in ("", "add", "sum", "mean", "div", "sqrt") and natural.issuperset(args):
            natural.add(term)
            if positive.issuperset(args) or (name == "add" and not positive.isdisjoint(args)):
                positive.add(term)
        keeps_finite = name in _FINITE or (name in _FINITE_IF_POSITIVE and (args[-1] in positive or args[-1].weak))
        if term.weak or not term.dtype.is_float or (keeps_finite and finite.issuperset(args)):
            finite.add(term)
        elif name not in _LINEAR:
            risky.add(term)
    return risky - risky.intersection(*(post_order([output]) for output in outputs))


def _name(term: Term) -> str:
    name: str = getattr(term, "function", "") or getattr(term, "kind", "")
    if name == "mul" and term.args[0] is term.args[1]:
        return "square"
    return "square" if name == "pow" and isinstance(term.args[1], ConstantTerm) and term.args[1].value == 2 else name
