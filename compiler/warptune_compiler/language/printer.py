"""A definition back to a spec that people can read, and that parses to the same key."""

from __future__ import annotations

import ast
import itertools
import keyword
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, assert_never

from ..core.casts import convert
from ..core.index import ONE, ZERO, Atom, Index
from ..core.scalar import SCALAR_FUNCTIONS
from ..graph.nodes import size_symbol
from ..graph.op import Tensor, contiguous_strides
from . import extents, library
from . import terms as t
from .limits import MAX_NESTING, MAX_STATEMENTS
from .terms import Definition, Term

# A value that is used once goes into its user's statement, while that stays within the first of these many characters.
# The others are for programs that would then have too many statements.
_WIDTHS = (60, 400, 4000)


def to_document(definition: Definition, names: Mapping[Term, str] | None = None) -> dict[str, Any]:
    """Ready for JSON or YAML. Fixed sizes appear as numbers, since terms do not keep their names.

    A value that needs a variable takes its name from `names`, if that is free.
    """
    sizes = _SizePrinter(definition)
    for width in _WIDTHS:
        statements = _ProgramPrinter(definition, width, names or {}).statements()
        if len(statements) <= MAX_STATEMENTS:
            break
    document = {
        "name": definition.name,
        "inputs": {x.name: f"{x.dtype}[{', '.join(_tidy(sizes.text(n)) for n in x.shape)}]" for x in definition.inputs},
        "scalars": {name: _scalar(value) for name, value in definition.scalars.items()},
        "sizes": {size.name: list(size.values) for size in definition.sizes},
        "layouts": {x.name: layout for x in definition.inputs if (layout := _layout(x, sizes))},
        "math": "fast" if definition.fast else None,
        "batch_invariant": definition.batch_invariant,
        "program": "".join(f"{_tidy(statement)}\n" for statement in statements or ["pass"]),
        "updates": [definition.inputs[position].name for position in definition.updates],
        "outputs": list(definition.outputs),
    }
    return {field: value for field, value in document.items() if value}


def _tidy(code: str) -> str:
    """The printers put every operation in parentheses. This leaves those that are needed."""
    return ast.unparse(ast.parse(code))


def _scalar(default: float) -> object:
    if isinstance(default, int):
        return {"type": "i64", "default": default}
    return default if math.isfinite(default) else str(default)


def _layout(tensor: Tensor, sizes: _SizePrinter) -> dict[str, Any]:
    def field(extent: Index) -> int | str:
        return _tidy(sizes.text(extent)) if extent.value is None else extent.value

    layout: dict[str, Any] = {}
    if tensor.strides != contiguous_strides(tensor.shape):
        layout["strides"] = [field(stride) for stride in tensor.strides]
    if tensor.offset != ZERO:
        layout["offset"] = field(tensor.offset)
    return layout


class _SizePrinter:
    def __init__(self, definition: Definition) -> None:
        self._names: dict[Atom, str] = {size_symbol(k): size.name for k, size in enumerate(definition.sizes)}

    def text(self, extent: Index) -> str:
        parts = []
        for atoms, coefficient in sorted(extent.terms, key=lambda term: (term[1] < 0, not term[0])):
            factors = [] if atoms and abs(coefficient) == 1 else [str(abs(coefficient))]
            parts.append(("-" if coefficient < 0 else "+") + "*".join([*factors, *map(self._atom, atoms)]))
        return f"({''.join(parts).removeprefix('+') or 0})"

    def _atom(self, atom: Atom) -> str:
        if atom in self._names:
            return self._names[atom]
        assert isinstance(atom, extents.Opaque)
        a, b = self.text(atom.args[0]), self.text(atom.args[-1])
        if atom.function == "div":
            # `//` gives a size only if the divisor is plainly not negative. Any other quotient came from a reshape.
            return f"({a} // {b})" if extents.natural(atom.args[1]) else f"len(arange({a}).reshape(-1, {b}))"
        return f"int({a} >= 0)" if atom.function == "step" else f"{atom.function}imum({a}, {b})"


class _ProgramPrinter:
    def __init__(self, definition: Definition, width: int, wishes: Mapping[Term, str]) -> None:
        self._definition, self._width = definition, width
        self._sizes = _SizePrinter(definition)
        names = [x.name for x in definition.inputs] + [size.name for size in definition.sizes]
        self._declared = _identifiers([*names, *definition.scalars])
        self._taken = self._declared | _identifiers(definition.outputs)
        free = {name: term for term, name in wishes.items() if name.isascii() and not keyword.iskeyword(name)}
        self._wishes = {term: name for name, term in free.items() if name not in self._taken}
        self._taken |= set(self._wishes.values())
        self._fresh = (name for number in itertools.count() if (name := f"v{number}") not in self._taken)
        self._text: dict[Term, str] = {}  # a variable or an expression
        self._depth: dict[Term, int] = {}
        self._lines: list[str] = []
        self._in_target = False

    def statements(self) -> list[str]:
        terms, outputs = self._definition.terms, self._definition.outputs
        uses = Counter(arg for term in terms for arg in term.args)
        # An output that has the name of an input, a size or a scalar must wait until nothing needs that.
        named = {term: name for name, term in reversed([*outputs.items()]) if _identifiers([name]) - self._declared}
        named = {term: name for term, name in named.items() if not self._sees_updates(term)}
        for term in terms:
            text = self._expression(term)
            depth = 1 + max([self._depth.get(arg, 0) for arg in term.args], default=0)
            too_much = len(text) > self._width or 2 * depth >= MAX_NESTING - 8
            trivial = isinstance(term, t.InputTerm | t.ScalarTerm) or _is_literal(term)
            if term in named or isinstance(term, t.PutTerm) or (not trivial and (uses[term] > 1 or too_much)):
                name = named.get(term) or self._wishes.get(term) or next(self._fresh)
                self._lines.append(f"{name} = {text}")
                self._text[term] = name
                if isinstance(term, t.PutTerm):
                    self._lines.append(f"{self._target(term, name)} = {self._text[term.args[2]]}")
            else:
                self._text[term], self._depth[term] = text, depth
        # One statement does the rest, so that every value is computed before any input changes.
        inputs = self._definition.inputs
        ends = {f"{inputs[position].name}[...]": term for position, term in self._definition.updates.items()}
        ends |= outputs
        texts = {end: f"copy({self._text[x]})" if self._sees_updates(x) else self._text[x] for end, x in ends.items()}
        rest = {end: text for end, text in texts.items() if text != end}
        return [*self._lines, f"{', '.join(rest)} = {', '.join(rest.values())}"] if rest else self._lines

    def _sees_updates(self, term: Term) -> bool:
        """Whether its text may name the memory of an updated input."""
        while isinstance(term, t.ViewTerm | t.ReshapeTerm | t.BroadcastTerm | t.TakeTerm):
            term = term.args[0]
        return isinstance(term, t.InputTerm) and term.position in self._definition.updates

    def _target(self, put: t.PutTerm, name: str) -> str:
        """The elements that the write replaces, as a subscript of `name`."""
        texts = self._text
        self._text, self._in_target = texts | {put.args[0]: name}, True
        for step in reversed(put.steps):
            self._text[step] = self._expression(step)
        target, self._text, self._in_target = self._text[put.args[1]], texts, False
        return target if target.endswith("]") else f"{target}[...]"

    def _expression(self, term: Term) -> str:
        args, size = [self._text[arg] for arg in term.args], self._sizes.text
        match term:
            case t.InputTerm():
                return self._definition.inputs[term.position].name
            case t.ScalarTerm():
                return term.name
            case t.ConstantTerm():
                return self._number(term) if term.weak else f"{term.dtype}({self._number(term)})"
            case t.SizeTerm():
                return size(term.extent)
            case t.ArangeTerm():
                return self._arange(term)
            case t.CastTerm():
                # f64(2.0) would be a constant of that type, which is another term.
                return f"copy({args[0]})" if _is_number_as_tensor(term) else f"{term.dtype}({args[0]})"
            case t.ApplyTerm(function="bitcast"):
                return f"bitcast({args[0]}, {self._dtype(term)})"
            case t.ApplyTerm():
                return _call(term.function, args)
            case t.ViewTerm():
                return self._view(term)
            case t.ReshapeTerm():
                dimensions = ["-1" if axis == _free_axis(term) else size(n) for axis, n in enumerate(term.shape)]
                return f"{args[0]}.reshape({', '.join(dimensions) or '()'})"
            case t.BroadcastTerm():
                return f"broadcast_to({args[0]}, [{', '.join(map(size, term.shape))}])"
            case t.ConcatTerm():
                return f"concatenate([{', '.join(args)}], {_axes((term.axis,), term)})"
            case t.TakeAlongTerm():
                return f"take_along_axis({', '.join(args)}, {_axes((term.axis,), term)})"
            case t.TakeTerm():
                return self._take(term)
            case t.PutTerm():
                return f"copy({args[0]})"
            case t.ReduceTerm():
                return self._reduction(term)
            case t.RowWiseTerm():
                return _row_wise(term, args[0], size(term.shape[term.axis]))
            case t.NormaliseTerm():
                return f"{term.kind}({args[0]}, {_axes(term.axes, term)})"
        assert_never(term)

    def _dtype(self, term: Term) -> str:
        """As a value, which a variable of that name would hide."""
        return repr(term.dtype.numpy_name) if term.dtype.value in self._taken else term.dtype.value

    def _number(self, term: t.ConstantTerm) -> str:
        value = term.value
        if not isinstance(value, float):
            return f"({value})" if value < 0 else str(value)
        if not math.isfinite(value):
            return f"float('{value}')" if str(abs(value)) in self._taken else f"({value})"
        shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        shortest = next(number for number in shortened if convert(number, term.dtype) == value)
        text = min(repr(value), repr(shortest), key=len)
        return f"({text})" if text[0] == "-" else text

    def _arange(self, term: t.ArangeTerm) -> str:
        start, stop, step, (length,) = term.start, term.stop, term.step, term.shape
        if extents.count(stop - start if step > 0 else start - stop, abs(step)) != length:
            stop = start + length * step
        bounds = [stop] if start == ZERO and step == 1 else [start, stop] if step == 1 else [start, stop, ONE * step]
        return f"arange({', '.join(map(self._sizes.text, bounds))})"

    def _reduction(self, term: t.ReduceTerm, *options: str) -> str:
        (x,) = term.args
        arguments = [self._text[x], *([] if len(term.axes) == len(x.shape) else [_axes(term.axes, x)]), *options]
        if term.ddof:
            arguments.append(f"ddof={int(term.ddof) if term.ddof.is_integer() else term.ddof}")
        return f"{term.kind}({', '.join(arguments)})"

    def _view(self, term: t.ViewTerm) -> str:
        (x,) = term.args
        if isinstance(x, t.ReduceTerm) and _keeps_dims(term, x) and not self._in_target:
            return self._reduction(x, "keepdims=True")
        moving = [walk.axis for walk in term.walks if walk.axis is not None]
        if moving == sorted(moving):
            return _subscript(self._text[x], [text for text, _ in self._items(term)])
        order = ", ".join(str(moving.index(axis)) for axis in range(len(moving)))
        return f"{self._text[x]}.T" if len(moving) == 2 else f"{self._text[x]}.transpose({order})"

    def _items(self, term: t.ViewTerm) -> list[tuple[str, int | None]]:
        """The subscript's items, each with the axis that it gives the view."""
        items: list[tuple[str, int | None]] = []
        made = 0
        for position, (walk, extent) in enumerate(zip(term.walks, term.args[0].shape, strict=True)):
            written = term.written[position] if term.written else slice(None, None, 1)
            if walk.axis is None:
                as_written = isinstance(written, Index) and extents.wrap(written, extent) == walk.start
                items.append(
                    (self._sizes.text(written if isinstance(written, Index) and as_written else walk.start), None)
                )
                continue
            items += [("None", axis) for axis in range(made, walk.axis)]
            items.append((self._slice(extent, walk, term.shape[walk.axis], written), walk.axis))
            made = walk.axis + 1
        return items + [("None", axis) for axis in range(made, len(term.shape))]

    def _slice(self, extent: Index, walk: t.Walk, length: Index, written: slice | Index) -> str:
        """As written, unless the term has since been resized."""
        wanted = walk.start, walk.step, length
        if not isinstance(written, slice) or extents.sliced(extent, written) != wanted:
            stop = walk.start + length * walk.step
            # A stop below 0 would count from the end.
            stop = stop - extent if walk.step < 0 else stop
            written = slice(None if walk.start == ZERO and walk.step > 0 else walk.start, stop, walk.step)
        bounds = ["" if bound is None else self._sizes.text(bound) for bound in (written.start, written.stop)]
        return ":".join(bounds if written.step == 1 else [*bounds, str(written.step)])

    def _take(self, term: t.TakeTerm) -> str:
        x, indices = term.args[0], dict(zip(term.axes, map(self._index, term.args[1:]), strict=True))
        items: list[tuple[str, int | None]] = [(":", axis) for axis in range(len(x.shape))]
        # NumPy puts the indices' axes first if anything parts the indices, among which it counts integers.
        moved = term.front != term.axes[0]
        if moved and len(indices) == 1 and isinstance(x, t.ViewTerm):
            items = self._items(x)
            x = x.args[0]
        texts = [text if axis is None else indices.get(axis, text) for text, axis in items]
        if moved:
            texts.insert(1 + next(k for k, (_, axis) in enumerate(items) if axis is None or axis in indices), "...")
        return _subscript(self._text[x], texts)

    def _index(self, index: Term) -> str:
        """A list, if that is what made it."""
        parts = index.args if isinstance(index, t.ConcatTerm) else (index,)
        if all(isinstance(part, t.ViewTerm) and part.shape == (ONE,) and not part.walks for part in parts):
            items = [part.args[0] for part in parts]
            if any(map(_is_number_as_tensor, items)):
                return f"[{', '.join(self._text[x.args[0] if _is_number_as_tensor(x) else x] for x in items)}]"
        return self._text[index]


def _identifiers(names: Iterable[str]) -> set[str]:
    return {unicodedata.normalize("NFKC", name) for name in names}


def _is_number_as_tensor(term: Term) -> bool:
    return isinstance(term, t.CastTerm) and isinstance(term.args[0], t.ConstantTerm) and term.args[0].weak


def _is_literal(term: Term) -> bool:
    return isinstance(term, t.ConstantTerm) or (isinstance(term, t.SizeTerm) and extents.weight(term.extent) <= 4)


def _call(function: str, args: list[str]) -> str:
    if function in library.ELEMENTWISE and (spelling := library.ELEMENTWISE[function].spelling):
        return spelling.format(*args)
    if function in SCALAR_FUNCTIONS and (operator := SCALAR_FUNCTIONS[function].operator):
        return f"({operator}{args[0]})" if len(args) == 1 else f"({args[0]} {operator} {args[1]})"
    return f"{function}({', '.join(args)})"


def _row_wise(term: t.RowWiseTerm, x: str, length: str) -> str:
    axis = _axes((term.axis,), term)
    if term.kind.startswith("top_"):
        return f"topk({x}, {length}, {axis}).{term.kind.removeprefix('top_')}"
    return f"{term.kind}({x}, {length if term.kind == 'bincount' else axis})"


def _axes(axes: tuple[int, ...], x: Term) -> str:
    if len(axes) != 1:
        return str(axes)
    return "-1" if 0 < axes[0] == len(x.shape) - 1 else str(axes[0])


def _subscript(x: str, items: list[str]) -> str:
    while len(items) > 1 and items[-1] == ":" and "..." not in items:
        items = items[:-1]
    return f"{x}[{', '.join(items)}]"


def _keeps_dims(view: t.ViewTerm, reduction: t.ReduceTerm) -> bool:
    source = reduction.args[0].shape
    walks = tuple((ZERO, 1, axis) for axis in range(len(source)) if axis not in reduction.axes)
    return view.walks == walks and view.shape == tuple(ONE if k in reduction.axes else n for k, n in enumerate(source))


def _free_axis(term: t.ReshapeTerm) -> int | None:
    """The dimension to write as -1: a quotient by a size that is not plainly positive, such as `N - 1`."""
    for axis, extent in enumerate(term.shape):
        atom = extent.atom
        if isinstance(atom, extents.Opaque) and atom.function == "div" and not extents.natural(atom.args[1]):
            others = term.shape[:axis] + term.shape[axis + 1 :]
            if atom.args == (extents.numel(term.args[0].shape), extents.numel(others)):
                return axis
    return None
