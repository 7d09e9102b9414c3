"""Recognises and undoes any chain of reshapes and transposes, from the index that it leaves."""

from __future__ import annotations

from collections.abc import Callable

from ..core.index import ONE, ZERO, Apply, Index, Var, exact_quotient
from .cuts import nominal


def inverse(moved: Index, position: Var) -> Callable[[Index], Index] | None:
    """The way back from `moved` to `position`, if the one is the other with its digits in another order.

    The digits are those of a mixed radix: (p % 4) * 6 + p // 4 swaps the digits of p < 24, and is a transpose.
    """
    quotients = {atom for atoms, _ in moved.terms for atom in atoms if isinstance(atom, Apply) and not atom.on_host}
    if any(atom.function != "div" or atom.args[0] != position.index for atom in quotients):
        return None
    weights = sorted({ONE, *(atom.args[1] for atom in quotients)}, key=lambda weight: (nominal(weight), weight.key))
    digits: list[tuple[Index, Index, Index]] = []  # each one's weight in `position`, its weight in `moved`, its radix
    spelled, rest = ZERO, position.index
    for weight, above in zip(weights, [*weights[1:], position.extent], strict=True):
        radix = exact_quotient(above, weight)
        if radix is None:
            return None
        higher = ZERO if weight == weights[-1] else position.index // above
        stride = _weight_of(moved - spelled, rest)
        digits.append((weight, stride, radix))
        spelled, rest = spelled + stride * (rest - higher * radix), higher
    if spelled != moved:
        return None
    digits = sorted((digit for digit in digits if digit[2] != ONE), key=lambda digit: nominal(digit[1]))
    covered = ONE
    for _, stride, radix in digits:
        if stride != covered:
            return None
        covered *= radix

    def back(place: Index) -> Index:
        quotients = [place // stride for _, stride, _ in digits] + [ZERO]
        return sum(
            (weight * (quotients[k] - quotients[k + 1] * radix) for k, (weight, _, radix) in enumerate(digits)), ZERO
        )

    return back


def _weight_of(total: Index, part: Index) -> Index:
    """The coefficient, in sizes, of the atom `part` in `total`."""
    atom = part.atom
    return Index.of((tuple(a for a in atoms if a != atom), c) for atoms, c in total.terms if atom in atoms)
