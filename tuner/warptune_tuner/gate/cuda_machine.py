"""The gate's passes on a GPU: each is traced into one fused kernel, so a huge tensor is read once and never widened.

These kernels share nothing with the compiler under test. They have no tiles, vectors, shared memory or barriers.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache
from importlib import resources

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.index import const
from warptune_compiler.core.scalar import libm_declarations
from warptune_compiler.executable import Call, Launch, Parameter, Placement, Program

from .device import GateDevice
from .machine import Accumulator, Coords, FlatArray, Math, Memory, Step, Value, flatten, new_buffer
from .tracing import Traced, TracedMath, element_type, literal

BLOCK = 256  # as in passes.cuh
# The rest are chosen, not measured.
MAX_BLOCKS = 2**15
FOLD_THREADS = 2**19  # enough to fill any GPU
LIST_SHARE = 16  # elements that one thread ranks, at least, for each place of its list
FOLD_CHAIN = 128  # partial totals that one thread combines

_COMBINE = {"sum": "{} + {}", "prod": "{} * {}", "max": "greatest({}, {})", "min": "least({}, {})", "or": "{} | {}"}


@cache
def _header() -> str:
    types = "\n".join(dtype.declaration for dtype in DType)
    passes = resources.files(__package__).joinpath("passes.cuh").read_text()
    return f"{types}\n#ifndef __CUDACC__\n{libm_declarations()}#endif\n{passes}"


@dataclass(frozen=True)
class _TracedKernel:
    threads: int
    lines: list[str]  # what thread `t` does


def _coordinates(xp: TracedMath, name: str, shape: Sequence[int]) -> list[Value]:
    coords = []
    for axis, extent in enumerate(shape):
        remainder = f" % {extent}ull" if axis else ""
        coords.append(xp.emit("i64", f"(i64)((u64)({name}) / {math.prod(shape[axis + 1 :])}ull{remainder})"))
    return coords


def fold_splits(results: int, terms: int) -> int:
    """How many threads share each result."""
    return max(1, min(FOLD_THREADS // max(results, 1), terms // 8))


class CudaMachine:
    """Steps compile in the background from the moment they are made, and wait for that when they first run."""

    def __init__(self, device: GateDevice, compilers: Executor) -> None:
        self._device, self._compilers = device, compilers

    def allocate(self, nbytes: int) -> Memory:
        return self._device.allocate(nbytes)

    def fill(self, memory: Memory, byte: int) -> None:
        self._device.fill(memory, byte)

    def upload(self, memory: Memory, data: np.ndarray) -> None:
        self._device.upload(memory, data.view(np.uint8))

    def download(self, memory: Memory) -> np.ndarray:
        return self._device.download(memory)

    def each(self, shape: Sequence[int], body: Callable[[Math, Coords], None]) -> Step:
        if 0 in shape:
            return lambda: None
        xp = TracedMath({})
        with np.errstate(all="ignore"):
            body(xp, tuple(_coordinates(xp, "t", shape)))
        return self._step([_TracedKernel(math.prod(shape), xp.lines)], xp.buffers)

    def fold(
        self,
        shape: Sequence[int],
        axes: Sequence[int],
        folds: Mapping[str, Accumulator],
        body: Callable[[Math, Coords], Mapping[str, Value]],
    ) -> tuple[dict[str, FlatArray], Step]:
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        results, terms = math.prod(shape[axis] for axis in kept), math.prod(shape[axis] for axis in axes)
        splits = fold_splits(results, terms)
        totals = {name: new_buffer(self, fold.dtype, results * splits) for name, fold in folds.items()}
        if results == 0:
            return totals, lambda: None
        buffers = {buffer: number for number, buffer in enumerate(totals.values())}

        def from_source(xp: TracedMath) -> Mapping[str, Value]:
            coords = dict(zip(kept, _coordinates(xp, "result", [shape[axis] for axis in kept]), strict=True))
            coords.update(zip(axes, _coordinates(xp, "term", [shape[axis] for axis in axes]), strict=True))
            return body(xp, tuple(coords[axis] for axis in range(len(shape))))

        def from_partials(xp: TracedMath) -> Mapping[str, Value]:
            position = flatten([Traced(xp, "term", "i64"), Traced(xp, "result", "i64")], [0, results])
            return {name: xp.load(buffer, position) for name, buffer in totals.items()}

        # Neighbouring threads go along the last axis. Later kernels combine in place: a thread writes its first term.
        along_terms = len(shape) - 1 in axes
        kernels = [_fold_kernel(buffers, folds, results, terms, splits, along_terms, from_source)]
        while splits > 1:
            terms, splits = splits, -(-splits // FOLD_CHAIN)
            kernels.append(_fold_kernel(buffers, folds, results, terms, splits, False, from_partials))
        return totals, self._step(kernels, buffers)

    def scan(
        self,
        shape: Sequence[int],
        axis: int,
        folds: Mapping[str, Accumulator],
        body: Callable[[Math, Coords], Mapping[str, Value]],
        finish: Callable[[Math, Coords, Mapping[str, Value]], None],
    ) -> Step:
        """Threads total consecutive parts of each row, one scans those totals, and each goes through its part again."""
        length, rest = shape[axis], [extent for each, extent in enumerate(shape) if each != axis]
        rows = math.prod(rest)
        splits = min(fold_splits(rows, length), math.isqrt(length))
        part = -(-length // splits)
        buffers = {new_buffer(self, fold.dtype, rows * splits): number for number, fold in enumerate(folds.values())}
        numbered = list(enumerate(folds.values()))
        cells = [f"b{n}[split * {rows} + row]" for n, _ in numbered]
        fresh = [f"{fold.dtype} total{n} = {literal(fold.identity)[0]};" for n, fold in numbered]

        def along_a_part(finishing: bool) -> list[str]:
            xp = TracedMath(buffers)
            coords = _coordinates(xp, "row", rest)
            coords.insert(axis, Traced(xp, "term", "i64"))
            with np.errstate(all="ignore"):
                values = body(xp, tuple(coords))
                xp.lines += [
                    _accumulate(n, fold, literal(values[name])[0])
                    for (n, fold), name in zip(numbered, folds, strict=True)
                ]
                if finishing:
                    totals = [Traced(xp, f"total{n}", fold.dtype.value) for n, fold in numbered]
                    finish(xp, tuple(coords), dict(zip(folds, totals, strict=True)))
            loop = f"for (i64 term = split * {part}; term < least((split + 1) * {part}, (i64){length}); ++term) {{"
            return [loop, *xp.lines, "}"]

        place = f"const i64 split = t / {rows}, row = t % {rows};"
        totalling = [place, *fresh, *along_a_part(False), *(f"{cells[n]} = total{n};" for n, _ in numbered)]
        carrying = ["const i64 row = t;", *fresh, f"for (i64 split = 0; split < {splits}; ++split) {{"]
        for n, fold in numbered:
            carrying += [
                f"const {fold.dtype} own{n} = {cells[n]};",
                f"{cells[n]} = total{n};",
                _accumulate(n, fold, f"own{n}"),
            ]
        again = [place, *(f"{fold.dtype} total{n} = {cells[n]};" for n, fold in numbered), *along_a_part(True)]
        kernels = [(rows * splits, totalling), (rows, [*carrying, "}"]), (rows * splits, again)]
        return self._step([_TracedKernel(*kernel) for kernel in kernels], buffers)

    def largest(self, ranks: FlatArray, rows: int, length: int, count: int) -> tuple[FlatArray, Step]:
        """Each thread keeps a sorted list for its share of a row. Further kernels do so for the lists' entries."""
        buffers, kernels, entries, entry = {ranks: 0}, [], length, "term"
        while True:
            splits = max(1, min(FOLD_THREADS // (rows * count), entries // (LIST_SHARE * count)))
            lists = new_buffer(self, DType.I64, rows * splits * count)
            buffers[lists] = number = len(buffers)
            lines = [
                f"const i64 split = t % {splits}, row = t / {splits};",
                f"i64 filled = 0, *list = b{number} + t * {count};",
                f"for (i64 term = split; term < {entries}; term += {splits})",
                f"insert_ranked(list, {count}, filled, b0 + row * {length}, {entry});",
            ]
            kernels.append(_TracedKernel(rows * splits, lines))
            if splits == 1:
                return lists, self._step(kernels, buffers)
            entries, entry = splits * count, f"b{number}[row * {splits * count} + term]"

    def _step(self, kernels: Sequence[_TracedKernel], buffers: dict[FlatArray, int]) -> Step:
        program = _program(kernels, buffers, self._device.target.arch)
        compiled = self._compilers.submit(self._device.compile, program)
        call = Call((), tuple(Placement(0, ()) for _ in buffers))
        load = cache(lambda: self._device.load(program, compiled.result(), call, None))
        # The step holds the buffers themselves: for some, nothing else does.
        return lambda: load().launch(tuple(self._device.address(buffer.memory) for buffer in buffers), 0)


def _accumulate(number: int, fold: Accumulator, term: str) -> str:
    ctype = "u64" if fold.dtype.value == "i64" and fold.kind in ("sum", "prod") else fold.dtype.value
    return f"total{number} = {_COMBINE[fold.kind].format(f'({ctype})total{number}', f'({ctype}){term}')};"


def _fold_kernel(
    buffers: dict[FlatArray, int],
    folds: Mapping[str, Accumulator],
    results: int,
    terms: int,
    splits: int,
    along_terms: bool,
    body: Callable[[TracedMath], Mapping[str, Value]],
) -> _TracedKernel:
    """The totals are the first of `buffers`, in the order of `folds`."""
    split, result = (f"t % {splits}", f"t / {splits}") if along_terms else (f"t / {results}", f"t % {results}")
    lines = [f"const i64 split = {split}, result = {result};"]
    lines += [f"{fold.dtype} total{n} = {literal(fold.identity)[0]};" for n, fold in enumerate(folds.values())]
    if terms:
        xp = TracedMath(buffers)
        with np.errstate(all="ignore"):
            values = body(xp)
        for n, (name, fold) in enumerate(folds.items()):
            xp.lines.append(_accumulate(n, fold, literal(values[name])[0]))
        lines += [f"for (i64 term = split; term < {terms}; term += {splits}) {{", *xp.lines, "}"]
    lines += [f"b{n}[split * {results} + result] = total{n};" for n in range(len(folds))]
    return _TracedKernel(results * splits, lines)


def _program(kernels: Sequence[_TracedKernel], buffers: dict[FlatArray, int], arch: int) -> Program:
    pointers = ", ".join(f"{element_type(buffer)}* __restrict__ b{number}" for buffer, number in buffers.items())
    parameters = tuple(Parameter("tensor", "pointer", number) for number in buffers.values())
    lines, launches = [], []
    for number, kernel in enumerate(kernels):
        name, blocks = f"gate_pass{number}", min(-(-kernel.threads // BLOCK), MAX_BLOCKS)
        lines += [f"KERNEL {name}({pointers}) {{", f"EACH_THREAD(t, {kernel.threads}) {{", *kernel.lines, "}", "}", ""]
        launches.append(Launch(name, const(blocks), BLOCK, 1, 0, parameters))
    text = "\n".join(lines)
    source = _header() + text
    digest = hashlib.sha256(source.encode()).hexdigest()
    return Program(source, _header(), text, digest, arch, tuple(launches), (), frozenset())
