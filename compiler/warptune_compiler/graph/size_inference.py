"""The dynamic sizes of a call, from its inputs' shapes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Sequence

from ..core.errors import ArgumentError
from ..core.index import MAX_SIZE, Apply, Index, Symbol
from .nodes import size_symbol
from .op import Op, Sizes, Tensor
from .text import format_shape


def sole_unknown(extent: Index, unknown: Container[Symbol]) -> Symbol | None:
    """The size that this dimension reveals: its only unknown, in which it is linear or only grows."""
    symbols = [leaf for leaf in extent.leaves if leaf in unknown]
    if len(symbols) != 1 or any(isinstance(atom, Apply) for monomial, _ in extent.terms for atom in monomial):
        return None
    growing = all(coefficient > 0 for monomial, coefficient in extent.terms if symbols[0] in monomial)
    return symbols[0] if growing or extent.stride(symbols[0]) is not None else None


def infer_sizes(op: Op, shapes: Sequence[Sequence[int]]) -> Sizes:
    """Raises ArgumentError unless the shapes fit the op's inputs and meet its requirements."""
    if len(shapes) != len(op.inputs):
        names = ", ".join(tensor.name for tensor in op.inputs)
        raise ArgumentError(f"expected {len(op.inputs)} inputs ({names}), got {len(shapes)}")
    known: dict[str, int] = {}
    for tensor, shape in zip(op.inputs, shapes, strict=True):
        if len(shape) != len(tensor.shape):
            raise _mismatch(op, tensor, shape, known)
    unknown = {size_symbol(position) for position in range(len(op.sizes))}
    dimensions = [(t, shape, *pair) for t, shape in zip(op.inputs, shapes, strict=True) for pair in _zip(t, shape)]
    guessed = []
    while unknown:
        before = len(unknown)
        for tensor, shape, extent, actual in dimensions:
            symbol = sole_unknown(extent, unknown)
            if symbol is not None and _at(extent, known, symbol, 0) != _at(extent, known, symbol, 1):
                value = _solve(extent, known, symbol, actual)
                if value is None:
                    raise _mismatch(op, tensor, shape, known)
                known[symbol.name] = value
                unknown.remove(symbol)
        if len(unknown) == before:  # G*K hides G when K is 0
            symbol = next(size_symbol(k) for k in range(len(op.sizes)) if size_symbol(k) in unknown)
            known[symbol.name] = 1
            guessed.append(symbol)
            unknown.remove(symbol)
    for tensor, shape, extent, actual in dimensions:
        if extent.evaluate(known) != actual:
            raise _mismatch(op, tensor, shape, known)
    for symbol in guessed:
        _check_immaterial(op, known, symbol)
    sizes = tuple(known[size_symbol(position).name] for position in range(len(op.sizes)))
    op.check_sizes(sizes)
    return sizes


def _zip(tensor: Tensor, shape: Sequence[int]) -> list[tuple[Index, int]]:
    return list(zip(tensor.shape, map(int, shape), strict=True))


def _at(extent: Index, known: dict[str, int], symbol: Symbol, value: int) -> int:
    return extent.evaluate({**known, symbol.name: value})


def _solve(extent: Index, known: dict[str, int], symbol: Symbol, actual: int) -> int | None:
    slope = extent.stride(symbol)
    if slope is not None:
        value = (actual - _at(extent, known, symbol, 0)) // slope.evaluate(known)
    else:
        value = bisect_left(range(MAX_SIZE), actual, key=lambda guess: _at(extent, known, symbol, guess))
    return value if 0 <= value <= MAX_SIZE and _at(extent, known, symbol, value) == actual else None


def _check_immaterial(op: Op, known: dict[str, int], symbol: Symbol) -> None:
    for tensor in op.outputs:
        one, two = ([_at(extent, known, symbol, value) for extent in tensor.shape] for value in (1, 2))
        if one != two or 0 not in one:
            name = next(size.name for position, size in enumerate(op.sizes) if size_symbol(position) == symbol)
            raise ArgumentError(f"cannot work out {name} from these empty inputs, and {tensor.name} may depend on it")


def _mismatch(op: Op, tensor: Tensor, shape: Sequence[int], known: dict[str, int]) -> ArgumentError:
    used = {leaf.name for extent in tensor.shape for leaf in extent.leaves} & known.keys()
    pairs = [(size.name, size_symbol(position).name) for position, size in enumerate(op.sizes)]
    given = ", ".join(f"{name}={known[symbol]}" for name, symbol in pairs if symbol in used)
    expected = format_shape(op, tensor.shape) + (f" with {given}" if given else "")
    return ArgumentError(f"input {tensor.name}: expected shape {expected}, got {list(map(int, shape))}")
