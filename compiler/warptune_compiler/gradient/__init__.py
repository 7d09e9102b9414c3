"""Reverse-mode differentiation: from a spec to the spec of its backward op.

reading.py       the forward terms, with the marks that only gradients see, and the line of each term
formulas.py      the builder of backward terms, from formulas in the spec language
flow.py          a gradient on its way back: masks, sums and broadcasting
reverse.py       the walk from the outputs to the inputs
shifts.py        a maximum that cancels, as in a softmax that is written out
unused.py        where an output that the caller ignores could give NaN
elementwise.py, reductions.py, movement.py, gathers.py    the rules
interface.py     the backward op's inputs and outputs, and their names

It works on terms, where `softmax` and `var` are still whole. Gradients are computed in f32 or f64, and rounded once.
"""

from .interface import GRADIENT_NAMES, backward_document

__all__ = ["GRADIENT_NAMES", "backward_document"]
