"""What to write for functions that NumPy or PyTorch has and the language lacks."""

from __future__ import annotations

from collections.abc import Collection

from ..language.faults import suggest_spelling

_ADVICE = {
    "embedding": "use table[index]",
    "tensor array asarray": "a number needs no wrapping; make a short table with stack([1.0, 2.0]), or an input",
    "t": "use x.T",
    "hstack vstack dstack": "use concatenate or stack, with an axis",
    "dim ndim shape": "use x.shape or x.ndim",
    "range linspace": "use arange",
}

INSTEAD = {name: advice for group, advice in _ADVICE.items() for name in group.split()}

# Real functions whose names are close to ours, and so are no typing errors.
_LOOKALIKES = (
    "addr bdtr berp bin bytes chr cov dir dsplit dtype erfcinv erfcx erfi exit exp1 expi expn fdtr fill gamma gdtr "
    "ger gru hsplit igamma info insert isin isnat isqrt kerp lqn map mode modf nbdtr ndtri new pdtr print radian "
    "rgamma rrelu smm str svd tri ubyte uint vars vsplit zero "
)


def hint_for(name: str, functions: Collection[str]) -> str:
    """For a call of `name`, which is not among `functions`."""
    if name in INSTEAD:
        return INSTEAD[name]
    if name.endswith("_") and name[:-1] in functions:
        return f"nothing changes in place: assign the result of {name[:-1]}"
    return "" if name.rstrip("_") in _LOOKALIKES.split() else suggest_spelling(name, functions)
