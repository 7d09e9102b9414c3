"""Builds loop IR top down."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from ..core.dtypes import DType
from ..core.folding import Number
from ..core.index import Index, Var, as_index
from . import ir


class LoopBuilder:
    """Names are a stem and a count, so they depend on this kernel alone."""

    def __init__(self, prefix: str = "") -> None:
        self._bodies: list[list[ir.Stmt]] = [[]]
        self._counts: Counter[str] = Counter()
        self._prefix = prefix

    @property
    def body(self) -> ir.Body:
        return tuple(self._bodies[0])

    def name(self, stem: str) -> str:
        self._counts[stem] += 1
        return self._prefix + stem + (str(self._counts[stem]) if self._counts[stem] > 1 else "")

    def add(self, stmt: ir.Stmt) -> None:
        self._bodies[-1].append(stmt)

    def let(self, value: ir.Expr, stem: str = "v") -> ir.Ref:
        ref = ir.Ref(self.name(stem), value.dtype)
        self.add(ir.Let(ref, value))
        return ref

    def define(self, stem: str, value: Index, extent: Index | int, limit: int | None = None) -> Index:
        """Name an index whose range is known."""
        var = Var(self.name(stem), extent, limit=limit)
        if var.hi == 0 or (value.atom is not None and isinstance(value.atom, Var) and value.atom.extent == var.extent):
            return value if var.hi else var.index
        self.add(ir.Let(var, ir.IndexValue(value, DType.I64)))
        return var.index

    def call(self, op: str, dtype: DType, *args: ir.Expr) -> ir.Expr:
        return self.let(ir.Operation(op, dtype, args))

    def literal(self, value: Number, dtype: DType) -> ir.Expr:
        return ir.Literal(float(value) if dtype.is_float else value, dtype)

    def assign(self, buffers: Sequence[ir.Buffer], index: ir.Indices, values: Sequence[ir.Expr]) -> None:
        for buffer, value in zip(buffers, values, strict=True):
            if value != ir.Load(buffer, index):
                self.add(ir.Store(buffer, index, value))

    @contextmanager
    def nest(self, wrap: Callable[[ir.Body], ir.Stmt]) -> Iterator[None]:
        self._bodies.append([])
        yield
        if body := tuple(self._bodies.pop()):
            self.add(wrap(body))

    def when(self, *conditions: Index) -> AbstractContextManager[None]:
        return self.nest(lambda body: ir.If(conditions, body)) if conditions else nullcontext()

    def otherwise(self) -> AbstractContextManager[None]:
        """The other branch of the `when` just closed."""
        branch = self._bodies[-1].pop()
        assert isinstance(branch, ir.If)
        return self.nest(lambda body: replace(branch, otherwise=body))

    @contextmanager
    def loop(self, stem: str, stop: Index | int, tagged: bool = False, limit: int | None = None) -> Iterator[Index]:
        stop = as_index(stop)
        var = Var(self.name(stem), stop.hi, limit=limit)
        with self.loops([ir.For(var, stop, (), "tagged" if tagged else "serial")]):
            yield var.index

    @contextmanager
    def loops(self, headers: Sequence[ir.For]) -> Iterator[None]:
        """Nest these empty loops, leaving out any of one trip."""
        with ExitStack() as stack:
            for header in headers:
                if header.stop.value != 1:
                    stack.enter_context(self.nest(partial(_with_body, header)))
            yield


def _with_body(header: ir.For, body: ir.Body) -> ir.For:
    return replace(header, body=body)


def read(buffers: Sequence[ir.Buffer], index: ir.Indices) -> list[ir.Expr]:
    return [ir.Load(buffer, index) for buffer in buffers]
