"""Orders a stage's reductions into sweeps over the row, with online softmax and Welford where they save one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import assert_never

from ..core.index import Index
from ..graph.reducers import ArgExtreme, OnlineSoftmax, Reducer, Welford
from .stages import PointwiseStage, ReduceStage, Reduction, Stage, Write
from .values import Compute, Immediate, Position, Value, ordered


@dataclass(frozen=True, eq=False)
class Fold:
    """One reducer at work. If `of_states`, each element is a partial state that an earlier launch stored."""

    reducer: Reducer
    element: tuple[Value, ...]
    totals: tuple[Value, ...]
    of_states: bool = False
    centre: Value | None = None  # for Welford's method: the mean, made from the total of an earlier fold of the sweep


@dataclass(eq=False)
class Sweep:
    """One pass along a row."""

    folds: list[Fold] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    columns: list[Fold] = field(default_factory=list)

    @property
    def roots(self) -> list[Value]:
        return [value for fold in self.folds + self.columns for value in fold.element] + [w.value for w in self.writes]


@lru_cache(maxsize=256)
def arrange(stage: Stage, online: bool) -> tuple[Sweep, ...]:
    match stage:
        case PointwiseStage():
            return (Sweep(writes=stage.writes),)
        case ReduceStage():
            return _arrange_reductions(stage, online)
    assert_never(stage)


def _arrange_reductions(stage: ReduceStage, online: bool) -> tuple[Sweep, ...]:
    """Each reduction goes in the first sweep that has its inputs. Writes go in the last, after every read."""
    sweeps: list[Sweep] = []
    ready: dict[Value, int] = {}  # the first sweep in which a value can be computed
    plain: dict[Value, tuple[Reduction, int, Fold]] = {}

    def earliest(roots: list[Value]) -> int:
        for value in ordered(roots, ready.__contains__):
            if value not in ready:
                ready[value] = max((ready[arg] for arg in value.args), default=0)
        return max((ready[root] for root in roots), default=0)

    def sweep(number: int) -> Sweep:
        sweeps.extend(Sweep() for _ in range(number + 1 - len(sweeps)))
        return sweeps[number]

    for reduction in stage.reductions:
        match = _online_form(reduction, plain, stage.col.extent) if online else None
        if match is None:
            number = earliest(list(reduction.element))
            fold = Fold(reduction.reducer, reduction.element, (reduction.total,))
            plain[reduction.total] = (reduction, number, fold)
        else:
            fold, partner = match
            _, number, replaced = plain[partner]
            if partner in fold.totals:
                sweeps[number].folds.remove(replaced)
                del plain[partner]
        sweep(number).folds.append(fold)
        ready[reduction.total] = number + 1
    for each in sweeps:
        each.folds = _sharing_extremes(each.folds)
    last = Sweep([], stage.writes, [Fold(r.reducer, r.element, (r.total,)) for r in stage.columns])
    if last.roots:
        final = sweep(max(earliest(last.roots), len(sweeps) - 1))
        final.writes, final.columns = last.writes, last.columns
    return tuple(sweeps)


def _sharing_extremes(folds: list[Fold]) -> list[Fold]:
    """An argmax finds the max on its way, so it takes over a max of the same values."""
    for fold in folds:
        if isinstance(fold.reducer, ArgExtreme) and not fold.reducer.gives_value:
            for other in folds:
                if f"arg{other.reducer.kind}" == fold.reducer.kind and other.element[0] is fold.element[0]:
                    both = Fold(replace(fold.reducer, gives_value=True), fold.element, fold.totals + other.totals)
                    return _sharing_extremes([both if each is fold else each for each in folds if each is not other])
    return folds


def has_online_form(stage: Stage) -> bool:
    return any(fold.reducer.passes > 1 for sweep in arrange(stage, True) for fold in sweep.folds)


def _args(value: Value, op: str) -> tuple[Value, ...]:
    return value.args if isinstance(value, Compute) and value.op == op else ()


def _online_form(
    reduction: Reduction, plain: dict[Value, tuple[Reduction, int, Fold]], count: Index
) -> tuple[Fold, Value] | None:
    """Match sum(exp(v - max(v))) and sum((v - sum(v) / count) ** 2). Returns the fold and the inner total."""
    dtype = reduction.node.dtype
    if reduction.node.kind != "sum" or not dtype.is_float or reduction.node.pairwise:
        return None

    def is_total(total: Value, kind: str, source: Value) -> bool:
        return total in plain and plain[total][0].node.kind == kind and plain[total][0].source is source

    for exponent in _args(reduction.source, "exp"):
        match _args(exponent, "sub"):
            case (v, top) if is_total(top, "max", v):
                return Fold(OnlineSoftmax("softmax", dtype), (v,), (top, reduction.total)), top
    match _args(reduction.source, "mul"):
        case (gap, same) if gap is same and _args(gap, "sub"):
            v, mean = gap.args
            if _is_mean(mean, count) and is_total(mean.args[0], "sum", v):
                return Fold(Welford("welford", dtype), (v,), (reduction.total,), centre=mean), mean.args[0]
    return None


def _is_mean(value: Value, count: Index) -> bool:
    match _args(value, "mul"):
        case (_, Immediate(number=number)):
            return count.value is not None and number * count.value == 1
    match _args(value, "div"):
        case (_, divisor):
            while _args(divisor, "cast") and divisor.dtype.is_float and divisor.dtype.itemsize >= 4:
                divisor = divisor.args[0]
            if isinstance(divisor, Immediate):
                return count.value is not None and abs(divisor.number - count.value) <= count.value * 2**-24
            return isinstance(divisor, Position) and divisor.index == count
    return False
