"""Prints a kernel whose passes have all run."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import assert_never

from ..core.dtypes import DType
from ..core.errors import CompilerBug
from ..core.index import ZERO, Index, Var
from ..core.scalar import FAST_F64, spell
from ..executable import CType, Launch, Parameter
from ..loops import ir
from .indices import IndexPrinter, integer_type

MOST_INLINED_DIVISIONS = 64  # of 64 bits. Several hundred took NVRTC over 40 s
_SCALAR_TYPES: dict[DType, CType] = {DType.F32: "f32", DType.F64: "f64", DType.I64: "i64"}
_SIMPLE = re.compile(r"[\w.]+(\[[^\[\]]*\])?")


def print_kernel(
    kernel: ir.LoopKernel, pointers: Mapping[str, Parameter], on_host: Callable[[Index], Index], fast: bool
) -> tuple[str, Launch]:
    """`pointers` has the parameter for each tensor and workspace, in the order of the signature."""
    printer = _Printer(kernel, IndexPrinter(on_host), fast)
    body, blocks = printer.launch()
    signature, parameters = [], []
    for name, parameter in pointers.items():
        if name in printer.pointers:
            signature.append(f"{'' if name in printer.written else 'const '}{printer.pointers[name]}* {name}")
            parameters.append(parameter)
    scalars = {f"scalar{k}": Parameter("scalar", ctype, k) for k, ctype in sorted(printer.scalars.items())}
    for name, parameter in (scalars | printer.indices.parameters).items():
        signature.append(f"{parameter.ctype} {name}")
        parameters.append(parameter)
    bounds = f"{kernel.threads}, {kernel.min_blocks}" if kernel.min_blocks else kernel.threads
    lines = [
        f'extern "C" __global__ void __launch_bounds__({bounds})',
        f"{kernel.name}({', '.join(signature)}) {{",
        *body,
        "}",
    ]
    overlaps = ir.Signal("await_previous_launch") in kernel.body
    grid = on_host(blocks)
    launch = Launch(
        kernel.name, grid, kernel.threads, kernel.cluster, printer.shared_bytes, tuple(parameters), overlaps
    )
    text = "\n".join(lines) + "\n"
    if text.count("floor_index(") > MOST_INLINED_DIVISIONS:
        text = text.replace("floor_index(", "floor_index_call(")
    return text, launch


def literal(number: bool | int | float, dtype: DType) -> str:
    if dtype is DType.BOOL:
        return "true" if number else "false"
    if not dtype.is_float:
        return f"({dtype})({int(number) + 1}ll - 1)" if number == -(2**63) else f"({dtype}){int(number)}"
    if not math.isfinite(number):
        bits = "0x7fc00000u" if math.isnan(number) else "0x7f800000u" if number > 0 else "0xff800000u"
        return f"{'(f64)' if dtype is DType.F64 else ''}__uint_as_float({bits})"
    if dtype is DType.F64:
        return repr(float(number))
    exact = struct.pack("f", number)
    texts = (repr(float(f"{number:.{digits}g}")) for digits in (6, 9))
    return next(text for text in texts if struct.pack("f", float(text)) == exact) + "f"


class _Printer:
    def __init__(self, kernel: ir.LoopKernel, indices: IndexPrinter, fast: bool) -> None:
        self.kernel, self.indices, self.fast = kernel, indices, fast
        self.lines: list[str] = []
        self.shared: dict[str, str] = {}
        self.shared_bytes = 0
        self.pointers: dict[str, DType] = {}
        self.written: set[str] = set()
        self.scalars: dict[int, CType] = {}

    def launch(self) -> tuple[list[str], Index]:
        """The function's body, and its blocks. The kernels of a launch overlay their shared memory."""
        host, first, most_shared = self.kernel, ZERO, 0
        lines: list[str] = []
        for part in (*host.guests, host):
            self.kernel, self.lines, self.shared, self.shared_bytes = part, [], {}, 0
            self.body(part.body, 1)
            block = "blockIdx.x" if first == ZERO else f"(i32)blockIdx.x - (i32)({self.indices.text(first)})"
            block = "gridDim.x - 1 - blockIdx.x" if part.backwards else block
            own = [f"  const i32 {part.block.name} = {block}, {part.thread.name} = threadIdx.x;"]
            own += [*self.shared.values(), *self.lines]
            first, most_shared = first + part.block.extent, max(most_shared, self.shared_bytes)
            if host.guests:
                test = "" if part is host else f"if ((i32)blockIdx.x < {self.indices.text(first)}) "
                own = [f"  {'} else ' if lines else ''}{test}{{", *(s if s[0] == "#" else f"  {s}" for s in own)]
            lines += own
        self.shared_bytes = most_shared
        return lines + ["  }"] * bool(host.guests), first

    def body(self, body: ir.Body, depth: int) -> None:
        calls: list[tuple[ir.Ref, ir.Operation]] = []  # of one function of fast_f64.cuh, and independent
        for stmt in body:
            call = self._as_call(stmt)
            if calls and not (call and call[1].op == calls[0][1].op and call[1].args[0] not in dict(calls)):
                self._together(calls, depth)
                calls = []
            if call:
                calls.append(call)
            else:
                self._statement(stmt, depth)
        if calls:
            self._together(calls, depth)

    def _as_call(self, stmt: ir.Stmt) -> tuple[ir.Ref, ir.Operation] | None:
        match stmt:
            case ir.Let(ir.Ref() as ref, ir.Operation(op, DType.F64, (ir.Ref(),)) as call) if op in FAST_F64:
                return (ref, call) if self.fast else None
        return None

    def _together(self, calls: list[tuple[ir.Ref, ir.Operation]], depth: int) -> None:
        array, arguments = f"{calls[0][0].name}_all", ", ".join(self._expr(call.args[0]) for _, call in calls)
        lines = [f"f64 {array}[] = {{{arguments}}}", f"{FAST_F64[calls[0][1].op]}({array})"]
        lines += [f"const f64 {ref.name} = {array}[{number}]" for number, (ref, _) in enumerate(calls)]
        self.lines += [f"{'  ' * depth}{line};" for line in lines]

    def _nested(self, head: str, body: ir.Body, depth: int) -> None:
        self.lines.append(f"{'  ' * depth}{head}{{")
        self.body(body, depth + 1)
        self.lines.append("  " * depth + "}")

    def _statement(self, stmt: ir.Stmt, depth: int) -> None:
        match stmt:
            case ir.For(var):
                self.lines.append("#pragma unroll" if stmt.kind == "lanes" else "#pragma unroll 1")
                start, stop = f"{integer_type(var.lo, var.hi)} {var.name} = {var.lo}", self.indices.text(stmt.stop)
                self._nested(f"for ({start}; {var.name} < {stop}; ++{var.name}) ", stmt.body, depth)
            case ir.If():
                self._nested(f"if ({self.indices.condition(stmt.conditions)}) ", stmt.body, depth)
                if stmt.otherwise:
                    self.lines.pop()
                    self._nested("} else ", stmt.otherwise, depth)
            case ir.Block():
                if any(isinstance(inner, ir.Let | ir.Alloc) for inner in stmt.body):
                    self._nested("", stmt.body, depth)
                else:
                    self.body(stmt.body, depth)
            case ir.Alloc(buffer, (size,)) if buffer.shared:
                if buffer.name not in self.shared:
                    array = f"shared_array<{buffer.dtype}>({self.shared_bytes}, {size})"
                    self.shared[buffer.name] = f"  {buffer.dtype}* const {buffer.name} = {array};"
                    self.shared_bytes += -(-size.constant * buffer.dtype.itemsize // 16) * 16
            case _:
                self.lines.append(f"{'  ' * depth}{self._simple(stmt)};")

    def _simple(self, stmt: ir.Stmt) -> str:
        match stmt:
            case ir.Let(Var() as var, value):
                text = self.indices.text(value.index) if isinstance(value, ir.IndexValue) else self._expr(value)
                return f"const {integer_type(var.lo, var.hi)} {var.name} = {text}"
            case ir.Let(ir.Ref(name, dtype), value):
                return f"const {dtype.compute} {name} = {self._expr(value)}"
            case ir.Alloc(buffer, (size,)) if buffer.packed:
                return f"Packed<{buffer.dtype}, {size}> {buffer.name} = {{}}"
            case ir.Alloc(buffer, (size,)):
                return f"{buffer.dtype.compute} {buffer.name}[{size}] = {{}}"
            case ir.Store():
                return self._store(stmt)
            case ir.Copy():
                return self._copy(stmt.buffer, stmt.index, stmt.value, stmt.width)
            case ir.Prefetch(buffer, offset, count):
                return f"prefetch_run({self._place(buffer, (offset,))}, {self.indices.text(count)})"
            case ir.Barrier(scope):
                return f"sync_{scope.name.lower()}()"
            case ir.KeepPacked(buffer):
                return f"keep_packed({buffer.name})"
            case ir.Signal(name):
                return f"{name}()"
            case ir.Let() | ir.Alloc() | ir.For() | ir.If() | ir.Block() | ir.Lanes() | ir.AllReduce():
                raise CompilerBug(f"cannot print this {type(stmt).__name__}")
        assert_never(stmt)

    def _place(self, buffer: ir.Buffer, index: ir.Indices) -> str:
        if buffer.scope is ir.Scope.GRID:
            self.pointers[buffer.name] = buffer.dtype
        return f"{buffer.name}, {self.indices.text(index[0])}"

    def _hint(self, buffer: ir.Buffer, store: bool = False) -> str:
        if store:
            self.written.add(buffer.name)
        if buffer.name in self.kernel.streamed:
            return "STREAM"
        return "READ_ONLY" if buffer.name in self.kernel.read_only else "PLAIN"

    def _store(self, stmt: ir.Store) -> str:
        buffer, value, place = stmt.buffer, stmt.value, self._place(stmt.buffer, stmt.index)
        if stmt.adds:
            self.written.add(buffer.name)
            return f"add_{'shared' if buffer.shared else 'global'}({place}, {self._expr(value)})"
        if buffer.scope is ir.Scope.GRID:
            guard = f"if ({self.indices.condition(stmt.guard)}) " if stmt.guard else ""
            return f"{guard}write_global<{self._hint(buffer, store=True)}>({place}, {self._expr(value)})"
        if stmt.rank is not None:
            return f"write_cluster({place}, {self.indices.text(stmt.rank)}, {self._expr(value)})"
        if buffer.shared:
            return f"write_shared({place}, {self._expr(value)})"
        index = self.indices.text(stmt.index[0])
        if not buffer.packed:
            return f"{buffer.name}[{index}] = {self._expr(value)}"
        if isinstance(value, ir.Load) and value.buffer.scope is ir.Scope.GRID:
            guard = f"if ({self.indices.condition(value.guard)}) " if value.guard else ""
            return guard + self._copy(buffer, stmt.index, value, 1)
        return f"{buffer.name}.put_value({index}, {self._expr(value)})"

    def _copy(self, buffer: ir.Buffer, index: ir.Indices, source: ir.Load, width: int) -> str:
        target, origin = self._place(buffer, index), self._place(source.buffer, source.index)
        if source.buffer.scope is ir.Scope.THREAD:
            values = f"{source.buffer.name} + {self.indices.text(source.index[0])}"
            if buffer.shared:
                return f"flush_shared<{width}>({target}, {values})"
            return f"flush_global<{width}, {self._hint(buffer, store=True)}>({target}, {values})"
        if buffer.shared:
            return f"copy_async({target}, {origin})"
        if source.buffer.shared:
            return f"fetch_shared<{width}>({target}, {origin})"
        return f"fetch_global<{width}, {self._hint(source.buffer)}>({target}, {origin})"

    def _expr(self, expr: ir.Expr) -> str:
        match expr:
            case ir.Literal():
                return literal(expr.number, expr.dtype)
            case ir.Ref(name):
                if name.startswith("scalar"):
                    self.scalars[int(name.removeprefix("scalar"))] = _SCALAR_TYPES[expr.dtype]
                return name
            case ir.IndexValue():
                return f"({expr.dtype})({self.indices.text(expr.index)})"
            case ir.Operation("shuffle_xor", dtype, (value, lanes)):
                mask = lanes.number if isinstance(lanes, ir.Literal) else self._expr(lanes)
                return f"shuffle_xor<{dtype}>({self._expr(value)}, {mask})"
            case ir.Operation("div", DType.F64, (value, ir.Literal(d))) if self.fast and 2.0**-100 < abs(d) < 2.0**100:
                tail = float(1 / Fraction(d) - Fraction(1 / d))
                return f"divide_by_constant({self._expr(value)}, {float(d)!r}, {1 / d!r}, {tail!r})"
            case ir.Operation(op, DType.F64, (value,)) if self.fast and op in FAST_F64:
                return f"alone<{FAST_F64[op]}<1>>({self._expr(value)})"
            case ir.Operation():
                op, dtype, args = expr.op, expr.dtype, expr.args
                texts = [text if _SIMPLE.fullmatch(text) else f"({text})" for text in map(self._expr, args)]
                return spell(op, tuple(arg.dtype for arg in args), dtype, self.fast).format(*texts)
            case ir.Load():
                return self._load(expr)
        assert_never(expr)

    def _load(self, expr: ir.Load) -> str:
        buffer = expr.buffer
        if buffer.scope is ir.Scope.THREAD:
            return f"{buffer.name}[{self.indices.text(expr.index[0])}]"
        function = "read_shared" if buffer.shared else f"read_global<{self._hint(buffer)}>"
        text = f"{function}({self._place(buffer, expr.index)})"
        return f"{self.indices.condition(expr.guard)} ? {text} : {literal(0, buffer.dtype)}" if expr.guard else text
