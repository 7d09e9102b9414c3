"""The host in place of a GPU: the gate's kernels run as plain loops, and candidates in the emulator."""

from __future__ import annotations

import ctypes
import itertools
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from warptune_compiler.core.targets import get_target
from warptune_compiler.executable import Call, Program
from warptune_compiler.graph.op import Op
from warptune_runtime.cache import Cache, key_of
from warptune_runtime.emulator import emulate, host_compiler
from warptune_runtime.timing import CapturedWork, Timing
from warptune_tuner.evaluation import Environment
from warptune_tuner.gate.machine import Memory, numpy_dtype
from warptune_tuner.gate.numpy_machine import NumpyMachine


def bytes_at(address: int, count: int) -> np.ndarray:
    return np.frombuffer((ctypes.c_uint8 * count).from_address(address), np.uint8)


class HostTimer:
    """`Timer`'s methods on the host's clock, with one sample each. Its figures mean nothing."""

    def copies(self, nbytes: int) -> int:
        return 2

    def record(
        self, work: Callable[[int], object], nbytes: int, copies: int = 1, capture: object = None
    ) -> CapturedWork:
        return CapturedWork(lambda: work(copies - 1), 1, False, work)

    def record_copy(self, nbytes: int) -> CapturedWork:
        return CapturedWork(np.zeros(nbytes // 2, np.uint8).copy, 1, False, None)

    def screen(self, recording: CapturedWork) -> float:
        start = time.perf_counter()
        recording.replay()
        return (time.perf_counter() - start) * 1e6

    def compare(self, recordings: Sequence[CapturedWork], rounds: int = 1) -> list[Timing]:
        return [Timing.of([self.screen(recording)]) for recording in recordings]

    def copy_limit(self, nbytes: int) -> Timing:
        return self.compare([self.record_copy(nbytes)])[0]


@dataclass(frozen=True)
class HostLauncher:
    run: Callable[[Sequence[Any], int], None]
    workspace_bytes: int = 0

    def launch(self, values: tuple[int | float, ...], workspace: int) -> None:
        self.run(values, workspace)


class HostDevice(NumpyMachine):
    target = get_target("h100-sxm")
    environment = Environment("the host, in a rehearsal", "none", "none")

    def __init__(self) -> None:
        self.timer: Any = HostTimer()
        self._numbers = itertools.count()

    def free_bytes(self) -> int:
        return self.target.memory_bytes

    def address(self, memory: Memory) -> int:
        return memory.ctypes.data

    def copy(self, target: Memory, source: Memory) -> None:
        target[:] = source

    def synchronize(self) -> None:
        pass

    def reset(self) -> None:
        pass

    def compile(self, program: Program) -> bytes:
        if "EACH_THREAD" not in program.prelude:
            return b""
        cache, name = Cache(), key_of(program.source, host_compiler()) + ".pass"
        if (library := cache.get(name)) is None:
            with tempfile.TemporaryDirectory() as folder:
                command = [host_compiler(), "-std=c++17", "-ffp-contract=off", "-shared", "-fPIC", "-xc++", "-"]
                subprocess.run(command, input=program.source.encode(), cwd=folder, check=True)
                cache.put(name, library := Path(folder, "a.out").read_bytes())
        return library

    def load(self, program: Program, code: bytes, call: Call, op: Op | None) -> HostLauncher:
        return self._load_pass(program, code) if op is None else self._load_candidate(program, call, op)

    def _load_pass(self, program: Program, code: bytes) -> HostLauncher:
        with tempfile.NamedTemporaryFile(suffix=f"-{next(self._numbers)}.so") as file:
            file.write(code)
            file.flush()
            library = ctypes.CDLL(file.name)

        def run(values: Sequence[Any], workspace: int) -> None:
            for launch in program.launches:
                library[launch.name](*map(ctypes.c_void_p, values))

        return HostLauncher(run)

    def _load_candidate(self, program: Program, call: Call, op: Op) -> HostLauncher:
        def run(values: Sequence[Any], workspace: int) -> None:
            arrays, count = tensors_at(op, call, values), len(op.inputs)
            emulate(program, op, call.sizes, arrays[:count], arrays[count:], values[len(arrays) :], call=call)

        return HostLauncher(run, program.bind(call).workspace_bytes)


def tensors_at(op: Op, call: Call, addresses: Sequence[int]) -> list[np.ndarray]:
    arrays = []
    for tensor, placement, address in zip(op.tensors, call.tensors, addresses, strict=False):
        size, shape = tensor.dtype.itemsize, [extent.evaluate(op.symbols(call.sizes)) for extent in tensor.shape]
        first = bytes_at(address, size).view(f"u{size}")
        strided = np.lib.stride_tricks.as_strided(first, shape, [stride * size for stride in placement.strides])
        arrays.append(strided.view(numpy_dtype(tensor.dtype)))
    return arrays
