"""A sketch as a spec.

A value has its tensor's axes in their logical order, and may lack leading ones or have length 1 where it is broadcast.
As in Inductor, 16-bit floats stay in f32 until they are stored, unless `rounds` asks for eager's every rounding.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from warptune_compiler.core.casts import convert
from warptune_compiler.core.dtypes import BOOL, F64, I64, DType
from warptune_compiler.core.index import ONE, Index, product
from warptune_compiler.language import row_wise, shapes, views
from warptune_compiler.language.elementwise import apply, cast
from warptune_compiler.language.faults import Fault
from warptune_compiler.language.printer import to_document
from warptune_compiler.language.reductions import reduce
from warptune_compiler.language.terms import Operand, Term

from .axes import Factor, carried, find_axes
from .sizes import SpecSizes
from .sketch import Sketch
from .steps import Inexpressible, Size, Step

# Numbers that belong to a formula, and stay in the program. Any other, such as an epsilon, becomes a scalar, so that
# ops that differ only in it share a key. The last are those of the two forms of GELU and of their derivatives.
_OF_FORMULAS = (0, 1, 2, 3, 0.5, math.inf, 0.044715, 0.134145, 0.5**0.5, (2 / math.pi) ** 0.5, (2 * math.pi) ** -0.5)

_FORMULAS: dict[str, Callable[..., Operand]] = {
    "add_scaled": lambda do, x, y, alpha: do("add", x, do("mul", y, alpha)),
    "sub_scaled": lambda do, x, y, alpha: do("sub", x, do("mul", y, alpha)),
    "addcmul": lambda do, x, a, b, value: do("add", x, do("mul", do("mul", a, b), value)),
    "addcdiv": lambda do, x, a, b, value: do("add", x, do("mul", do("div", a, b), value)),
    "fma": lambda do, a, b, c: do("add", do("mul", a, b), c),
    "div_trunc": lambda do, a, b: do("trunc", do("div", a, b)),
    "sign": lambda do, x: do("where", do("eq", x, x), do("sign", x), 0),  # PyTorch's is 0 for NaN
}


@dataclass(frozen=True)
class Translation:
    document: dict[str, Any]
    input_shapes: list[list[Size]]  # what each input is reshaped to, from memory order
    carried: list[Size]  # the lengths of the empty inputs that follow them
    output_shapes: list[list[Size]]
    scalars: dict[int, str]  # the name of each run-time number, by its position in the sketch


def translate(sketch: Sketch, name: str, rounds: bool) -> Translation:
    try:
        return _Translator(sketch, rounds).run(name)
    except Fault as fault:
        raise Inexpressible(fault.message) from None


class _Translator:
    def __init__(self, sketch: Sketch, rounds: bool) -> None:
        self.sketch, self.rounds, self.dims = sketch, rounds, find_axes(sketch)
        self.axes = [[axis for dimension in tensor for axis in dimension] for tensor in self.dims]
        self.names: Counter[str] = Counter()
        computed = [k for k, step in enumerate(sketch.steps) if step.operands]
        self.largest = max(computed, key=lambda position: sketch.form(position).elements)
        inputs = [(self._input_name(k), sketch.form(k).dtype, self._in_memory(k)) for k in sketch.inputs]
        self.sizes = SpecSizes(inputs, self.axes)
        self.build, self.do = self.sizes.build, partial(apply, self.sizes.build)
        self.fixed = {length for axes in self.axes for axis in axes if (length := self.sizes.extent(axis).value)}
        self.values: dict[int, Operand] = {}
        self.scalars: dict[int, tuple[str, Term]] = {}

    def run(self, name: str) -> Translation:
        sketch, inputs = self.sketch, iter(self.sizes.inputs)
        for position, step in enumerate(sketch.steps):
            if step.kind == "input":
                self.values[position] = self._transposed(next(inputs), self._memory_axes(position), undo=True)
            elif step.kind not in ("constant", "scalar"):
                try:
                    value = self._compute(position, step)
                except Fault as fault:
                    raise Inexpressible(fault.message, position) from None
                stored = self.rounds or position in sketch.outputs
                self.values[position] = self._typed(value, sketch.form(position).dtype, stored)
        outputs = {}
        for position in sketch.outputs:
            full = self._whole(position, cast(self.build, self.values[position], sketch.form(position).dtype))
            stem = "y" if 8 * sketch.form(position).elements > sketch.form(self.largest).elements else "stat"
            outputs[self._name(stem)] = self._transposed(full, self._memory_axes(position))
        return Translation(
            to_document(self.build.define(outputs, name)),
            [[axis.size for axis in self._in_memory(position)] for position in sketch.inputs],
            [axis.size for axis in self.sizes.carried],
            [[axis.size for axis in self._in_memory(position)] for position in sketch.outputs],
            {position: name for position, (name, _) in self.scalars.items()},
        )

    def _name(self, stem: str) -> str:
        self.names[stem] += 1
        return stem if self.names[stem] == 1 else f"{stem}{self.names[stem]}"

    def _input_name(self, position: int) -> str:
        dtype, axes, largest = self.sketch.form(position).dtype, self.axes[position], self.axes[self.largest]
        if not dtype.is_float:
            return self._name("mask" if dtype is BOOL else "index")
        if any(step.kind == "take" and step.operands[0] == position for step in self.sketch.steps):
            return self._name("table")
        if len(axes) >= min(len(largest), 3):
            return self._name("x")
        return self._name("w" if largest[-1] in axes else "row" if axes else "value")

    def _memory_axes(self, position: int) -> list[int]:
        starts = self._starts(position)
        return [k for dim in self.sketch.form(position).memory_order for k in range(starts[dim], starts[dim + 1])]

    def _in_memory(self, position: int) -> list[Factor]:
        return [self.axes[position][k] for k in self._memory_axes(position)]

    def _starts(self, position: int) -> list[int]:
        """The first axis of each dimension, and then the rank."""
        starts = [0]
        for dimension in self.dims[position]:
            starts.append(starts[-1] + len(dimension))
        return starts

    def _transposed(self, x: Term, order: Sequence[int], undo: bool = False) -> Term:
        order = sorted(range(len(order)), key=order.__getitem__) if undo else order
        return views.transpose(self.build, x, tuple(order))

    def _shape(self, position: int) -> list[Index]:
        return [self.sizes.extent(axis) for axis in self.axes[position]]

    def _whole(self, position: int, value: Operand | None = None) -> Term:
        """With every broadcast written out."""
        value = self.values[position] if value is None else value
        if not isinstance(value, Term) or value.weak:
            value = cast(self.build, value, self._wide(self.sketch.form(position).dtype))
        return shapes.broadcast_to(self.build, value, self._shape(position))

    def _wide(self, dtype: DType) -> DType:
        return dtype.compute if dtype.is_float else dtype

    def _typed(self, value: Operand, dtype: DType, exact: bool) -> Operand:
        """As a value of that type. Unless it must be `exact`, it may be in the type that it is computed in."""
        if isinstance(value, int | float):
            return convert(value, dtype)
        if isinstance(value, Term) and value.dtype is dtype and not value.weak:
            return value
        if dtype.is_integer and self.build.dtype_of(value).is_float:
            value = cast(self.build, value, I64)  # so that a narrow type wraps, as on PyTorch's devices
        return cast(self.build, value, dtype if exact else self._wide(dtype))

    def _compute(self, position: int, step: Step) -> Operand:
        match step.kind:
            case "reshape":
                return self.values[step.operands[0]]
            case "move":
                return self._aligned(step, 0, position)
            case "map":
                return self._map(position, step)
            case "reduce":
                return self._reduce(position, step)
            case "along":
                return self._along(position, step)
            case "take":
                table, axis = self._merged(step.operands[0], step.dims[0])
                return shapes.take(self.build, table, self._whole(step.operands[1]), axis)
        shape, (stride,) = self._shape(position), step.options
        count: Operand = views.reshape(self.build, views.arange(self.build, product(shape)), shape)
        count = count if stride == 1 else self.do("mul", count, stride)
        start = self._number(step.operands[0], I64, "start", literal=True)
        return count if start == 0 else self.do("add", count, start)

    def _aligned(self, step: Step, number: int, position: int) -> Operand:
        """An operand, with its axes where the result has them."""
        operand = step.operands[number]
        value = self.values[operand]
        if not isinstance(value, Term) or not value.shape:
            return value
        starts, dims = self._starts(position), self.dims[operand]
        targets = carried(step, number, len(dims), len(self.dims[position]))
        places = [starts[t] + k for dim, t in zip(dims, targets, strict=True) if t is not None for k in range(len(dim))]
        places = places[len(places) - len(value.shape) :]
        value = self._transposed(value, places, undo=True)
        items = [slice(None) if place in places else None for place in range(min(places), starts[-1])]
        return views.subscript(self.build, value, items)

    def _number(self, position: int, dtype: DType, stem: str, literal: bool = False) -> Operand:
        step = self.sketch.steps[position]
        if step.kind == "scalar":
            if position not in self.scalars:
                name, is_float = self._name(stem), step.options[1]
                self.scalars[position] = name, self.build.scalar(name, 1, F64 if is_float else I64)
            return self.scalars[position][1]
        value = step.options[0]
        if not dtype.is_float:
            return convert(value, dtype) if dtype is BOOL or isinstance(value, float) else int(value)
        size = abs(value := float(value))
        known = (*_OF_FORMULAS, *self.fixed, *(1 / length for length in self.fixed))
        if literal or math.isnan(value) or any(math.isclose(size, number, rel_tol=1e-7) for number in known):
            return value
        return self.build.scalar(self._name("eps" if stem == "offset" and size < 1e-2 else stem), value)

    def _map(self, position: int, step: Step) -> Operand:
        function, result = step.function, self.sketch.form(position).dtype
        dtype = step.options[0] if step.options else result
        stem = {"add": "offset", "sub": "offset", "mul": "scale", "div": "divisor"}.get(function, "c")
        operands: list[Operand] = []
        for number, operand in enumerate(step.operands):
            if self.sketch.forms[operand] is None:
                literal = function in ("copy", "pow") or bool(step.options)
                value = self._number(operand, dtype, stem, literal)
                # A comparison sees both sides as eager would, or a maximum would not equal its own element.
                value = self._typed(value, dtype, True) if step.options and not dtype.is_integer else value
            else:
                value = self._aligned(step, number, position)
                if step.options:
                    value = self._typed(self._typed(value, self.sketch.form(operand).dtype, True), dtype, True)
            operands.append(value)
        if function == "copy":
            return operands[0]
        conditions, values = (operands[:1], operands[1:]) if function == "where" else ([], operands)
        wide, is_tensor = self._wide(dtype), [isinstance(value, Term) and not value.weak for value in values]
        values = [
            cast(self.build, value, wide) if strong or not any(is_tensor) else value
            for value, strong in zip(values, is_tensor, strict=True)
        ]
        neutral = 1 if function in ("mul", "div", "pow") else 0 if function == "add" and dtype.is_integer else None
        if isinstance(values[-1], int | float) and values[-1] == neutral:
            return values[0]
        if function in _FORMULAS:
            return _FORMULAS[function](self.do, *values)
        return self.do(function, *conditions, *values)

    def _reduce(self, position: int, step: Step) -> Operand:
        (operand,), kind = step.operands, step.function
        starts, own = self._starts(operand), self.sketch.form(operand).dtype
        axes = tuple(axis for dim in step.dims for axis in range(starts[dim], starts[dim + 1]))
        dtype = own if kind in ("argmax", "argmin", "any") else self.sketch.form(position).dtype
        x = self._typed(self.values[operand], dtype, exact=kind.startswith("arg"))
        x = self._whole(operand, cast(self.build, x, self._wide(dtype)))
        if kind == "sum_of_exp":
            shifted = self.do("sub", x, reduce(self.build, "max", x, axes, keepdims=True))
            return reduce(self.build, "sum", self.do("exp", shifted), axes)
        return reduce(self.build, kind, x, axes, ddof=step.options[0] if step.options else 0)

    def _merged(self, position: int, dim: int, value: Operand | None = None) -> tuple[Term, int]:
        """A value with that dimension as exactly one axis, and the number of that axis."""
        shape, starts = self._shape(position), self._starts(position)
        first, end = starts[dim], starts[dim + 1]
        merged = [*shape[:first], product(shape[first:end]), *shape[end:]]
        return self._reshaped(self._whole(position, value), merged), first

    def _reshaped(self, x: Term, shape: list[Index]) -> Term:
        """By a subscript where that will do, which is easier to read."""
        if [extent for extent in shape if extent != ONE] == list(x.shape):
            return views.subscript(self.build, x, [None if extent == ONE else slice(None) for extent in shape])
        if [extent for extent in x.shape if extent != ONE] == shape:
            return views.squeeze(self.build, x, tuple(k for k, extent in enumerate(x.shape) if extent == ONE))
        return views.reshape(self.build, x, shape)

    def _along(self, position: int, step: Step) -> Term:
        build, function, (dim,), options = self.build, step.function, step.dims, step.options
        dtype, first = self.sketch.form(position).dtype, step.operands[0]
        value = self.values[first]
        if function.startswith("top_"):
            value = self._typed(value, self.sketch.form(first).dtype, exact=True)
        elif function.startswith("cum"):
            value = cast(build, value, self._wide(dtype))
        x, axis = self._merged(first, dim, value)
        others = [self._merged(each, dim)[0] for each in step.operands[1:] if self.sketch.forms[each]]
        match function:
            case "slice":
                start, stop, stride = options
                x = shapes.sliced(
                    build, x, axis, slice(start or None, None if stop == x.shape[axis].value else stop, stride)
                )
            case "select":
                x = shapes.take(build, x, options[0], axis)
            case "flip":
                x = shapes.flip(build, x, axis)
            case "gather":
                x = views.take_along_axis(build, x, others[0], axis)
            case "pad":
                widths = [options if k == axis else (0, 0) for k in range(len(x.shape))]
                x = shapes.pad(build, x, widths, convert(self.sketch.steps[step.operands[1]].options[0], dtype))
            case "cat":
                x = views.concatenate(build, self._alike([x, *others], dtype), axis)
            case "replace":
                x, part = self._alike([x, *others], dtype)
                x = self._replaced(x, part, axis, slice(*options))
            case "cumsum" | "cumprod":
                x = row_wise.scan(build, function, x, axis)
            case _:
                x = row_wise.topk(build, x, options[0], axis)[function == "top_indices"]
        return self._reshaped(x, self._shape(position))

    def _alike(self, parts: list[Term], dtype: DType) -> list[Term]:
        common = dtype if all(part.dtype is dtype for part in parts) else self._wide(dtype)
        return [cast(self.build, part, common) for part in parts]

    def _replaced(self, x: Term, part: Term, axis: int, where: slice) -> Term:
        """`x`, with `part` in place of that slice."""
        build, length = self.build, x.shape[axis].value or 0
        if where.step == 1:
            before, _, after = shapes.split_at(build, x, [where.start, where.stop], axis)
            return views.concatenate(
                build, [before] * (where.start > 0) + [part] + [after] * (where.stop < length), axis
            )
        spread = shapes.repeat_interleave(build, part, where.step, axis)
        spread = shapes.sliced(build, spread, axis, slice(length - where.start))
        rest = length - where.start - (spread.shape[axis].value or 0)
        spread = shapes.pad(build, spread, [(where.start, rest) if k == axis else (0, 0) for k in range(len(x.shape))])
        index = views.subscript(build, views.arange(build, length), [..., *[None] * (len(x.shape) - axis - 1)])
        inside = self.do("and", self.do("ge", index, where.start), self.do("lt", index, where.stop))
        chosen = self.do("and", inside, self.do("eq", self.do("mod", index, where.step), where.start % where.step))
        return build.tensor(self.do("where", chosen, spread, x))
