"""Generated code and how to launch it: all that the runtime needs from the compiler."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from .core.errors import ArgumentError
from .core.host_arithmetic import HostProgram
from .core.index import Index
from .graph.op import Op, Sizes

COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")
"""For NVRTC and nvcc. Contraction could give a recomputed value other bits, so FMAs are explicit."""

WORKSPACE_ALIGNMENT = 256
MAX_GRID = 2**31 - 1

CType = Literal["pointer", "i32", "u32", "i64", "f32", "f64"]


@dataclass(frozen=True)
class Placement:
    """Where a tensor lies: the byte address of its first element (only the alignment matters), and element strides."""

    address: int
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """The facts of one call that select and parametrise a variant."""

    sizes: Sizes
    tensors: tuple[Placement, ...]  # inputs, then outputs

    @staticmethod
    def tuned(op: Op, sizes: Sizes) -> Call:
        """The call that a schedule is tuned for: the spec's layouts, in aligned allocations."""
        symbols = op.symbols(sizes)
        placements = [
            Placement(t.offset.evaluate(symbols) * t.dtype.itemsize, tuple(s.evaluate(symbols) for s in t.strides))
            for t in op.tensors
        ]
        return Call(sizes, tuple(placements))

    def symbols(self) -> dict[str, int]:
        """Every name that a program's indices may use."""
        values = {f"size{position}": size for position, size in enumerate(self.sizes)}
        for position, tensor in enumerate(self.tensors):
            values[f"phase{position}"] = tensor.address % 16
            values.update({f"stride{position}_{axis}": stride for axis, stride in enumerate(tensor.strides)})
        return values


@dataclass(frozen=True)
class Parameter:
    """One kernel parameter. `position` is in `Op.tensors`, `Program.workspaces` or the values of `Program.host`."""

    kind: Literal["tensor", "workspace", "scalar", "integer"]
    ctype: CType
    position: int = 0
    value: Index | None = None  # of an integer


@dataclass(frozen=True)
class Launch:
    """One `extern "C"` kernel. Grids, blocks and clusters are one-dimensional, and shared memory is dynamic."""

    name: str
    grid: Index  # in blocks, a multiple of `cluster`
    block: int
    cluster: int
    shared_bytes: int
    parameters: tuple[Parameter, ...]
    overlaps_previous: bool = False  # launch with programmatic stream serialization; the kernel waits by itself


@dataclass(frozen=True)
class BoundLaunch:
    number: int  # in `Program.launches`
    launch: Launch  # as it is to be started in this call
    grid: int
    integers: dict[int, int]  # by position in `launch.parameters`


@dataclass(frozen=True)
class Bound:
    """A program's numbers for one call. Launches with an empty grid are left out.

    Later launches rely on an ordinary one having waited for the stream, so if it is left out the next one waits.
    """

    launches: tuple[BoundLaunch, ...]
    workspaces: tuple[tuple[int, int], ...]  # offset and length in bytes, within one uninitialised allocation
    workspace_bytes: int


@dataclass(frozen=True)
class Program:
    """One variant of an op. Its launches run in order on one stream."""

    source: str  # self-contained: `prelude + kernels`
    prelude: str
    kernels: str
    source_hash: str  # of the code and launches, whatever the user's names and the comments
    arch: int
    launches: tuple[Launch, ...]
    workspaces: tuple[Index, ...]  # bytes
    # (output, input) positions in `Op.outputs` and `Op.inputs` that may be the very same view.
    # An output with any other overlap must go through a temporary.
    in_place: frozenset[tuple[int, int]]
    host: HostProgram = field(default_factory=HostProgram)
    patched: frozenset[int] = frozenset()  # what the program's writes land in, numbered through tensors and workspaces

    def bind(self, call: Call) -> Bound:
        symbols = call.symbols()
        launches = []
        must_wait = False
        for number, launch in enumerate(self.launches):
            grid = launch.grid.evaluate(symbols)
            if grid > MAX_GRID:
                raise ArgumentError(f"these sizes need {grid:,} blocks; a launch has at most {MAX_GRID:,}")
            must_wait |= not launch.overlaps_previous
            if grid > 0:
                if must_wait and launch.overlaps_previous:
                    launch = replace(launch, overlaps_previous=False)
                must_wait = False
                values = {i: p.value.evaluate(symbols) for i, p in enumerate(launch.parameters) if p.value is not None}
                launches.append(BoundLaunch(number, launch, grid, values))
        spans, end = [], 0
        for workspace in self.workspaces:
            length = workspace.evaluate(symbols)
            spans.append((end, length))
            end += -(-length // WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT
        return Bound(tuple(launches), tuple(spans), end)


def architecture(source: str, arch: int) -> str:
    """The name to compile for. Blackwell converts to fp4 only in code that is built for exactly one model."""
    return f"sm_{arch}a" if arch >= 100 and "__CUDA_ARCH_SPECIFIC__" in source else f"sm_{arch}"
