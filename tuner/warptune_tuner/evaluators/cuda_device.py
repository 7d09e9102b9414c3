"""The real GPU behind the measuring evaluator: CuPy for memory, and the runtime for launches and timing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from warptune_compiler.executable import Call, Program
from warptune_compiler.graph.op import Op
from warptune_runtime import driver
from warptune_runtime.launch import Loaded, Prepared, load
from warptune_runtime.nvrtc import Cubin, compile_program, compiler_version
from warptune_runtime.timing import Timer

from ..evaluation import Environment
from ..gate.machine import Memory


@dataclass(frozen=True)
class _Launcher:
    prepared: Prepared
    stream: int

    @property
    def workspace_bytes(self) -> int:
        return self.prepared.workspace_bytes

    def launch(self, values: tuple[int | float, ...], workspace: int) -> None:
        self.prepared.launch(values, self.stream, workspace)


class CudaDevice:
    """Makes the GPU and the timer's stream current in the calling thread, the only one that may use it."""

    def __init__(self, ordinal: int = 0) -> None:
        self._device = driver.get_device(ordinal)
        self.target = self._device.target
        self.environment = Environment(self._device.name, self._device.driver_version, compiler_version())
        self.timer = Timer(self._device)

        import cupy

        self._cupy, self._stream = cupy, self.timer.stream
        self._loaded: list[Loaded] = []
        cupy.cuda.Device(ordinal).use()
        self._stream.use()

    def free_bytes(self) -> int:
        return driver.free_memory(self._device) + self._cupy.get_default_memory_pool().free_bytes()

    def allocate(self, nbytes: int) -> Memory:
        """Raises a `MemoryError` if the device has too little."""
        return self._cupy.empty(nbytes, np.uint8)

    def address(self, memory: Memory) -> int:
        return memory.data.ptr

    def fill(self, memory: Memory, byte: int) -> None:
        if memory.size:
            self._cupy.cuda.runtime.memsetAsync(memory.data.ptr, byte, memory.size, self._stream.ptr)

    def copy(self, target: Memory, source: Memory) -> None:
        self._transfer(target.data.ptr, source.data.ptr, source.size)

    def upload(self, memory: Memory, data: np.ndarray) -> None:
        self._transfer(memory.data.ptr, data.ctypes.data, memory.size)
        self.synchronize()

    def download(self, memory: Memory) -> np.ndarray:
        data = np.empty(memory.size, np.uint8)
        self._transfer(data.ctypes.data, memory.data.ptr, memory.size)
        self.synchronize()
        return data

    def _transfer(self, target: int, source: int, nbytes: int) -> None:
        if nbytes:
            runtime = self._cupy.cuda.runtime
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, self._stream.ptr)

    def synchronize(self) -> None:
        self._stream.synchronize()

    def compile(self, program: Program) -> bytes:
        return compile_program(program).image

    def load(self, program: Program, code: bytes, call: Call, op: Op | None) -> _Launcher:
        self._loaded.append(load(program, self._device, Cubin(code, {})))
        return _Launcher(self._loaded[-1].prepare(call, len(op.scalars) if op else 0), self._stream.ptr)

    def reset(self) -> None:
        self._cupy.cuda.runtime.deviceSynchronize()
        while self._loaded:
            self._loaded.pop().unload()
        self._cupy.get_default_memory_pool().free_all_blocks()
