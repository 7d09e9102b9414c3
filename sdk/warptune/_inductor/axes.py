"""The axes of a sketch.

Each dimension is a product of factors. A step ties its operands' dimensions to its result's, and a reshape splits them
as far as it must. Factors that then lie side by side in every tensor fold into one axis, and the reshapes vanish:

    mm: [4096, 768]  ->  reshape [8, 512, 768]  ->  norm  ->  reshape [4096, 768]      is a norm of [T, 768]
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import sympy

from .sketch import Sketch
from .steps import Inexpressible, Size, Step, TensorForm

_LARGE = 8  # a tensor of at least this fraction of the largest tells which axes count tokens


@dataclass(eq=False)
class Factor:
    size: Size
    hint: int
    parts: list[Factor] = field(default_factory=list)  # outermost first; one part means that they are the same
    counts_tokens: bool = False  # so it is dynamic in the spec, even if it is fixed in this graph


Dimension = list[Factor]


def find_axes(sketch: Sketch) -> list[list[Dimension]]:
    """For each step and dimension, the axes that start there. One of length 1, or folded into another, has none."""
    tensors = [[] if form is None else _fresh(form) for form in sketch.forms]
    for position, step in enumerate(sketch.steps):
        try:
            _tie(step, [tensors[operand] for operand in step.operands], tensors[position])
        except Inexpressible as error:
            raise Inexpressible(str(error), position) from None
    tensors = [[_leaves(dimension) for dimension in tensor] for tensor in tensors]
    cut = _cut_dimensions(sketch, tensors)
    _mark_tokens(sketch, tensors, cut)
    absorbed = _fold(sketch, tensors, cut)
    return [[[axis for axis in dimension if axis not in absorbed] for dimension in tensor] for tensor in tensors]


def carried(step: Step, operand: int, rank: int, result_rank: int) -> Sequence[int | None]:
    """For each dimension of an operand, the dimension of the result that it becomes, if any."""
    dims = step.dims
    match step.kind:
        case "move":
            return dims
        case "reduce" | "along":
            kept = iter(range(result_rank))
            return [None if dim in dims else dim if rank == result_rank else next(kept) for dim in range(rank)]
        case "take" if operand == 0:
            return [
                None if dim == dims[0] else dim if dim < dims[0] else dim + result_rank - rank for dim in range(rank)
            ]
        case "take":
            return range(dims[0], dims[0] + rank)
    return range(result_rank - rank, result_rank)


def _fresh(form: TensorForm) -> list[Dimension]:
    return [[] if size == 1 else [Factor(size, hint)] for size, hint in zip(form.shape, form.hints, strict=True)]


def _tie(step: Step, operands: list[list[Dimension]], result: list[Dimension]) -> None:
    if step.kind == "reshape":
        _unify(_flat(operands[0]), _flat(result))
        return
    for number, operand in enumerate(operands):
        for dimension, target in zip(operand, carried(step, number, len(operand), len(result)), strict=True):
            if target is not None and (dimension or step.kind not in ("map", "move")):
                _unify(dimension, result[target])
    if step.function in ("gather", "flip", "cumsum", "cumprod", "replace"):
        _unify(operands[step.function == "gather"][step.dims[0]], result[step.dims[0]])


def _flat(dimensions: Iterable[Dimension]) -> list[Factor]:
    return [factor for dimension in dimensions for factor in dimension]


def _leaves(factors: list[Factor]) -> list[Factor]:
    leaves, stack = [], factors[::-1]
    while stack:
        if (factor := stack.pop()).parts:
            stack += factor.parts[::-1]
        else:
            leaves.append(factor)
    return leaves


def _unify(left: list[Factor], right: list[Factor]) -> None:
    """Make two products into the same factors, from the innermost on."""
    while (left := _leaves(left)) != (right := _leaves(right)):
        if not left or not right:
            raise Inexpressible("its dimensions differ in length")
        a, b = left[-1], right[-1]
        if a is b:
            left, right = left[:-1], right[:-1]
        elif a.size == b.size or len(left) == len(right) == 1:  # the second may be equal only by a guard
            if a.hint != b.hint:
                raise Inexpressible("its dimensions differ in length")
            kept, dropped = (b, a) if type(b.size) is int and type(a.size) is not int else (a, b)
            dropped.parts = [kept]
        elif len(left) == 1 and a not in right:
            a.parts = right
        elif len(right) == 1 and b not in left:
            b.parts = left
        else:
            whole, part = (a, b) if a.hint > b.hint else (b, a)
            whole.parts = [Factor(_quotient(whole, part), whole.hint // part.hint), part]


def _quotient(whole: Factor, part: Factor) -> Size:
    if whole.hint > part.hint and whole.hint % part.hint == 0:
        if type(whole.size) is int and type(part.size) is int:
            return whole.size // part.size
        quotient = sympy.factor_terms(whole.size) / sympy.factor_terms(part.size)
        if quotient.as_numer_denom()[1] == 1:
            return int(quotient) if quotient.is_Integer else quotient
    raise Inexpressible("it regroups dimensions across each other")


def _cut_dimensions(sketch: Sketch, tensors: list[list[Dimension]]) -> list[Dimension]:
    """Those that a step slices, joins or indexes. Each must keep its length and its ends."""
    cut = []
    for position, step in enumerate(sketch.steps):
        if step.kind == "take" or step.function == "select":
            cut.append(tensors[step.operands[0]][step.dims[0]])
        elif step.kind == "along":
            cut += [tensors[each][step.dims[0]] for each in (*step.operands, position) if tensors[each]]
    return [dimension for dimension in cut if dimension]


def _mark_tokens(sketch: Sketch, tensors: list[list[Dimension]], cut: list[Dimension]) -> None:
    """The leading dimensions of the large tensors: [B, S] of [B, S, H], and B alone at a higher rank."""
    largest = max(
        form.elements for form, step in zip(sketch.forms, sketch.steps, strict=True) if form and step.operands
    )
    large = [tensors[k] for k, form in enumerate(sketch.forms) if form and form.elements * _LARGE >= largest]
    tokens, features = set(), set(_flat(cut))
    rank = max(map(len, large))
    for tensor in large:
        if len(tensor) > 1:
            tokens.update(_flat(tensor[:-1] if len(tensor) <= 3 else tensor[:1]))
            features.update(tensor[-1])
        elif rank == 1:
            tokens.update(_flat(tensor))
    for form, tensor in zip(sketch.forms, tensors, strict=True):
        if form and len(tensor) == 4 and form.memory_order == [0, 2, 1, 3]:  # attention's heads, as a projection gives
            tokens.update(tensor[2])
    for factor in tokens - features:
        factor.counts_tokens = True


def _fold(sketch: Sketch, tensors: list[list[Dimension]], cut: list[Dimension]) -> set[Factor]:
    """Grows the first factor of each run into the whole run, and returns the others."""
    runs = [_flat(tensor) for tensor in tensors]
    repeated = {factor for run in runs for factor in run if run.count(factor) > 1}
    for position in (*sketch.inputs, *sketch.outputs):
        runs += _memory_runs(sketch.form(position), tensors[position])
    after: dict[Factor | None, set[Factor | None]] = defaultdict(set)
    before: dict[Factor | None, set[Factor | None]] = defaultdict(set)
    for run in runs + cut:
        for a, b in itertools.pairwise([None, *run, None]):
            after[a].add(b)
            before[b].add(a)
    following = {
        a: b
        for a, (b, *others) in after.items()
        if a and b and not others and before[b] == {a} and repeated.isdisjoint((a, b))
    }
    absorbed = set(following.values())
    for first in following.keys() - absorbed:
        factor = first
        while factor in following:
            factor = following[factor]
            first.size, first.hint = first.size * factor.size, first.hint * factor.hint
            first.counts_tokens |= factor.counts_tokens
    return absorbed


def _memory_runs(form: TensorForm, tensor: list[Dimension]) -> list[list[Factor]]:
    """The factors in memory order, cut wherever the strides leave a gap."""
    runs: list[list[Factor]] = []
    outer_stride = None
    for dim in form.memory_order:
        if tensor[dim]:
            if outer_stride != form.strides[dim] * form.hints[dim]:
                runs.append([])
            runs[-1] += tensor[dim]
            outer_stride = form.strides[dim]
    return runs
