"""One run of the host process: what it is told (64-bit words, in the order that host.cpp reads), and its findings."""

from __future__ import annotations

import errno
import math
import os
import struct
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from warptune_compiler.core.dtypes import DType
from warptune_compiler.executable import BoundLaunch, Call, Program
from warptune_compiler.graph.op import Op

from ..errors import SENT_SIGNALS, CompileError, EmulationError, MachineError
from ..views import StridedView
from .build import build_host, build_program

SHARED = -1
_EXIT_FINDING, _EXIT_MACHINE, _EXIT_LOADER = 3, 4, 127
_SLOT_FORMATS = {"pointer": "Q", "i32": "i4x", "u32": "I4x", "i64": "q", "f32": "f4x", "f64": "d"}
# A rough break-even point: -O1 costs as long for each character of source as it saves on this many elements.
_ELEMENTS_FOR_A_CHARACTER = 400


class Role(IntEnum):
    INPUT = 0
    OUTPUT = 1
    WORKSPACE = 2
    UPDATED = 3


class Patching(IntEnum):
    """Whether the program's writes land in a tensor, and if so what becomes of a repeated index."""

    NONE = 0
    REPORTED = 1
    ALLOWED = 2


@dataclass
class PackedTensor:
    """A view whose distinct elements are packed at `start` in the data file, in the order of `axes`."""

    name: str
    role: Role
    view: StridedView
    owner: int  # the tensor whose storage it uses: itself, or the input of an output in place
    holds_indices: bool = False
    start: int = 0
    patching: Patching = Patching.NONE

    @property
    def axes(self) -> list[int]:
        """Those that move through memory, by falling stride."""
        shape, strides = self.view.shape, self.view.strides
        return sorted((a for a in range(len(shape)) if shape[a] > 1 and strides[a]), key=lambda a: -abs(strides[a]))

    @property
    def nbytes(self) -> int:
        shape = self.view.shape
        return 0 if 0 in shape else math.prod(shape[axis] for axis in self.axes) * self.view.itemsize

    @property
    def phase(self) -> int:
        return self.view.address % 256

    def words(self) -> list[int]:
        view = self.view
        merged = [(1, view.itemsize if self.nbytes else 0)]  # stride and extent, innermost first
        for axis in reversed(self.axes if self.nbytes else []):
            stride, extent = abs(view.strides[axis]) * view.itemsize, view.shape[axis]
            if stride == math.prod(merged[-1]):
                merged[-1] = (merged[-1][0], merged[-1][1] * extent)
            else:
                merged.append((stride, extent))
        run = packed = reach = merged[0][1]
        axes: list[int] = []
        for stride, extent in merged[1:]:
            axes = [stride, extent, packed, reach, *axes]
            packed, reach = packed * extent, reach + (extent - 1) * stride
        storage = [self.role, self.owner, self.start, self.nbytes, view.itemsize, self.holds_indices, self.patching]
        return [*storage, self.phase, view.bounds[0] - view.address, run, len(merged) - 1, *axes]


class Request:
    def __init__(self, program: Program, op: Op, call: Call, scalars: Sequence[float], samples: int | None) -> None:
        self.program, self.samples, self.bound = program, samples, program.bind(call)
        symbols = op.symbols(call.sizes)
        self.scalars = program.host.bind(symbols)(tuple(scalars) or [scalar.default for scalar in op.scalars])
        self.tensors = []
        for number, (tensor, place) in enumerate(zip(op.tensors, call.tensors, strict=True)):
            shape = tuple(extent.evaluate(symbols) for extent in tensor.shape)
            view = StridedView(place.address, shape, place.strides, tensor.dtype.itemsize)
            role = Role.UPDATED if number in op.updates else Role.INPUT if number < len(op.inputs) else Role.OUTPUT
            self.tensors.append(PackedTensor(tensor.name, role, view, number, tensor.dtype in (DType.I32, DType.I64)))
        self.first_workspace = len(self.tensors)
        for number, (_, length) in enumerate(self.bound.workspaces):
            view = StridedView(0, (length,), (1,), 1)
            self.tensors.append(PackedTensor(f"workspace {number}", Role.WORKSPACE, view, len(self.tensors)))
        self.patch(Patching.REPORTED if samples is None else Patching.ALLOWED)  # invented indices repeat

    def patch(self, patching: Patching) -> None:
        for number in self.program.patched:
            self.tensors[number].patching = patching

    def lay_out(self) -> int:
        """Give each tensor its place in the data file, and return that file's length."""
        end = 0
        for number, tensor in enumerate(self.tensors):
            if tensor.owner == number:
                tensor.start, end = end, end + -(-tensor.nbytes // 64) * 64
            else:
                tensor.start = self.tensors[tensor.owner].start
        return max(end, 64)

    def sampled_clusters(self, bound: BoundLaunch) -> list[int]:
        """The first, the last, and others spread between them."""
        count, wanted = bound.grid // max(bound.launch.cluster, 1), self.samples or 0
        if wanted >= count:
            return list(range(count))
        # Golden-ratio steps do not fall in with a tiling's period, as even steps would.
        chosen = dict.fromkeys([0, count - 1][:wanted])
        step = 0
        while len(chosen) < wanted:
            step += 1
            chosen[int(step * 0.6180339887498949 % 1 * count)] = None
        return sorted(chosen)

    def run(self, data_fd: int | None, data_bytes: int, timeout: float | None, trace: bool = False) -> bytes:
        """Run every launch, and return the trace."""
        host = build_host()
        library = build_program(self.program, self._is_long(), trace)
        words = [os.getpid(), self.samples is not None, trace, data_bytes, len(self.tensors)]
        for tensor in self.tensors:
            words += tensor.words()
        message = _pack([*words, len(self.bound.launches)]) + b"".join(map(self._launch, self.bound.launches))
        result = _spawn([str(host), str(library), str(data_fd or 0)], message, data_fd, timeout)
        errors = result.stderr.decode(errors="replace")
        if result.returncode == _EXIT_FINDING:
            raise self._finding(errors.splitlines()[-1])
        if result.returncode == _EXIT_MACHINE:
            kind = CompileError if "undefined symbol" in errors else MachineError
            raise kind(f"the emulator cannot run: {errors.strip()}")
        if -result.returncode in SENT_SIGNALS:
            raise MachineError(f"the emulator was killed by signal {-result.returncode}, perhaps for lack of memory")
        if result.returncode == _EXIT_LOADER:
            raise MachineError(f"the emulator cannot start: {errors.strip()}")
        if result.returncode:
            raise EmulationError(f"the emulator ended with status {result.returncode} {errors}".strip())
        return result.stdout

    def _is_long(self) -> bool:
        elements = max(math.prod(tensor.view.shape) for tensor in self.tensors[: self.first_workspace])
        if self.samples is not None:
            clusters = min((bound.grid // bound.launch.cluster for bound in self.bound.launches), default=1)
            elements = elements * self.samples // max(clusters, self.samples)
        return elements > _ELEMENTS_FOR_A_CHARACTER * (len(self.program.kernels) + 2000)

    def _launch(self, bound: BoundLaunch) -> bytes:
        launch, values = bound.launch, []
        for position, parameter in enumerate(launch.parameters):
            if parameter.kind == "integer":
                values.append(bound.integers[position])
            elif parameter.kind == "scalar":
                values.append(self.scalars[parameter.position])
            else:
                number = parameter.position + self.first_workspace * (parameter.kind == "workspace")
                values.append(((number + 1) << 48) + (1 << 47) + self.tensors[number].phase)
        try:
            slots = struct.pack("@" + "".join(_SLOT_FORMATS[p.ctype] for p in launch.parameters), *values)
        except struct.error as error:
            raise EmulationError(f"overflow: a parameter of {launch.name} does not fit: {error}", "overflow") from None
        shape = [bound.grid, launch.block, launch.cluster, launch.shared_bytes, launch.overlaps_previous]
        chosen = self.sampled_clusters(bound)
        return _pack([bound.number, *shape, len(values)]) + slots + _pack([len(chosen), *chosen])

    def _finding(self, text: str) -> EmulationError:
        kind, *numbers, detail = text.split("\t")
        launch, block, thread, tensor, offset, line = map(int, numbers)
        where = []
        if launch >= 0:
            where.append(f"{self.program.launches[launch].name}, block {block}, thread {thread}")
        if tensor == SHARED:
            where.append(f"shared memory at byte {offset}")
        elif tensor >= self.first_workspace:
            where.append(f"{self.tensors[tensor].name} at byte {offset} of {self.tensors[tensor].nbytes}")
        elif tensor >= 0:
            name, view = self.tensors[tensor].name, self.tensors[tensor].view
            where.append(f"{name} (shape {view.shape}, strides {view.strides}) at offset {offset // view.itemsize}")
        lines = self.program.source.split("\n")
        quote = f"\n  line {line}: {lines[line - 1].strip()[:300]}" if 0 < line <= len(lines) else ""
        return EmulationError(f"{kind}: {', '.join(where)}: {detail}{quote}", kind)


def _pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


def _spawn(
    command: list[str], message: bytes, data_fd: int | None, timeout: float | None
) -> subprocess.CompletedProcess[bytes]:
    inherited = () if data_fd is None else (data_fd,)
    deadline = time.monotonic() + 2
    while True:
        try:
            return subprocess.run(command, input=message, capture_output=True, pass_fds=inherited, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise EmulationError(f"timeout: the emulation took more than {timeout:g} s", "timeout") from None
        except OSError as error:
            # A child that another thread forked while the host was being written holds it open for a moment.
            if error.errno != errno.ETXTBSY or time.monotonic() > deadline:
                raise MachineError(f"cannot start the emulator: {error}") from error
            time.sleep(0.01)
