"""Loading a program on a GPU, and launching it at the least cost to the host."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from warptune_compiler.core.errors import ArgumentError, DeviceError
from warptune_compiler.executable import Bound, BoundLaunch, Call, Program

from . import driver
from .driver import Device
from .nvrtc import Cubin, compile_program

DEFAULT_SHARED_BYTES = 48 * 1024
_WRONG_CONTEXT = (201, 400)  # CUDA_ERROR_INVALID_CONTEXT, CUDA_ERROR_INVALID_HANDLE
_INTEGER_FORMATS = {"i32": "i", "u32": "I", "i64": "q"}
_CELL_FORMATS = {"f32": "f4x", "f64": "d", "i64": "q"}

Host = Callable[[Sequence[float]], list[Any]]
"""From a call's scalars, to those and all that the host computes from them."""


@dataclass
class _Module:
    handle: Any
    users: int = 0
    shared_bytes: dict[str, int] = field(default_factory=dict)  # each kernel's opt-in so far


_modules: dict[tuple[int, int, str], _Module] = {}
_modules_lock = threading.Lock()


def load(program: Program, device: Device, cubin: Cubin | None = None) -> Loaded:
    """Compile through the cache, unless `cubin` is given, and load into the device's primary context."""
    target = device.target
    if program.arch // 10 != target.arch // 10 or program.arch > target.arch:
        raise DeviceError(
            f"this kernel is built for sm_{program.arch}, but GPU {device.ordinal} ({device.name}) is "
            f"sm_{target.arch}; use target={target.name!r}"
        )
    for launch in program.launches:
        if launch.cluster > target.max_cluster or launch.shared_bytes > target.shared_per_block:
            raise DeviceError(
                f"this kernel needs clusters of {launch.cluster} and {launch.shared_bytes:,} bytes of shared memory, "
                f"but {device.name} allows {target.max_cluster} and {target.shared_per_block:,}; "
                f"use target={target.name!r}"
            )
    return Loaded(program, device, cubin or compile_program(program))


class Loaded:
    """A program's kernels on one GPU. They stay loaded until `unload`, since a captured graph may hold them."""

    def __init__(self, program: Program, device: Device, cubin: Cubin) -> None:
        self.program, self.device = program, device
        self.functions: dict[str, Any] = {}
        self._key = (device.ordinal, program.arch, program.source)
        with _modules_lock, driver.in_context(device.ordinal):
            if self._key not in _modules:
                _modules[self._key] = _Module(driver.call("cuModuleLoadData", cubin.image))
            module = _modules[self._key]
            for launch in program.launches:
                function = driver.call("cuModuleGetFunction", module.handle, launch.name.encode())
                if launch.shared_bytes > module.shared_bytes.get(launch.name, DEFAULT_SHARED_BYTES):
                    driver.set_attribute(function, "MAX_DYNAMIC_SHARED_SIZE_BYTES", launch.shared_bytes)
                    module.shared_bytes[launch.name] = launch.shared_bytes
                if launch.cluster > driver.PORTABLE_CLUSTER:
                    driver.set_attribute(function, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
                self.functions[launch.name] = function
            module.users += 1
        self._module: _Module | None = module

    def prepare(self, call: Call, scalars: int = 0) -> Prepared:
        """For these sizes, strides and phases, and an op with so many scalars."""
        kind = Prepared if driver.device_count() == 1 else _PreparedAmongSeveral
        host = self.program.host.bind(call.symbols())
        return kind(self, self.program.bind(call), host, len(call.tensors), scalars)

    def unload(self) -> None:
        """Only when no launch or graph that uses these kernels can still run."""
        with _modules_lock:
            module, self._module = self._module, None
            if module is None:
                return
            module.users -= 1
            if not module.users:
                del _modules[self._key]
                with driver.in_context(self.device.ordinal):
                    driver.call("cuModuleUnload", module.handle)


class _Slot:
    """Argument memory for one call at a time, in 8-byte cells: the caller's values, the workspaces, the host's
    results, then the rest.

    The driver takes a pointer to each argument, so every launch of a plan points into the same cells.
    """

    __slots__ = (
        "cells",
        "derive",
        "derived_from",
        "pack",
        "pack_workspaces",
        "scalar_bits",
        "steps",
        "stream",
        "tables",
    )

    def __init__(self, loaded: Loaded, bound: Bound, host: Host, tensors: int, scalars: int) -> None:
        first_workspace = tensors + scalars
        parameters = [parameter for launch in bound.launches for parameter in launch.launch.parameters]
        types = {p.position: p.ctype for p in parameters if p.kind == "scalar"}
        known = scalars + len(loaded.program.host.steps) if scalars >= len(loaded.program.host.scalars) else scalars
        if max(types, default=-1) >= known:
            raise ValueError(f"the program uses scalar {max(types)}, but was prepared for {scalars}")
        derived = [position for position, ctype in types.items() if position >= scalars or ctype == "f32"]
        first_derived = first_workspace + len(bound.workspaces)
        used = first_derived + len(derived)
        self.cells = (ctypes.c_uint64 * (used + len(parameters)))()
        integers = {position for position, ctype in types.items() if ctype == "i64"}
        integers |= {position for position, dtype in enumerate(loaded.program.host.scalars) if dtype.is_integer}
        formats = "".join("q" if position in integers else "d" for position in range(scalars))
        self.pack = partial(struct.Struct(f"{tensors}Q{formats}").pack_into, self.cells, 0)
        self.pack_workspaces = partial(
            struct.Struct(f"{len(bound.workspaces)}Q").pack_into, self.cells, 8 * first_workspace
        )
        layout = struct.Struct("".join(_CELL_FORMATS[types[position]] for position in derived))
        pack_derived = partial(layout.pack_into, self.cells, 8 * first_derived)

        def derive(given: Sequence[float]) -> None:
            values = host(given[tensors:])
            pack_derived(*[values[position] for position in derived])

        self.derive = derive if derived else None
        # Bits, since == takes 0.0 for -0.0, and no NaN for another.
        self.scalar_bits = memoryview(self.cells).cast("B")[8 * tensors : 8 * first_workspace].tobytes
        self.derived_from: bytes | None = None
        self.steps: list[tuple[Any, Any, int]] = []
        self.tables: list[Any] = []
        self.stream = 0
        for launch in bound.launches:
            cells = []
            for position, parameter in enumerate(launch.launch.parameters):
                if parameter.kind == "integer":
                    self._pack_integer(used, parameter.ctype, launch.integers[position])
                    cells.append(used)
                    used += 1
                elif parameter.kind == "scalar" and parameter.position in derived:
                    cells.append(first_derived + derived.index(parameter.position))
                else:
                    first = {"tensor": 0, "scalar": tensors, "workspace": first_workspace}[parameter.kind]
                    cells.append(first + parameter.position)
            base = ctypes.addressof(self.cells)
            table = (ctypes.c_void_p * len(cells))(*[base + 8 * cell for cell in cells])
            self.tables.append(table)
            self.steps.append((_configure(launch), loaded.functions[launch.launch.name], ctypes.addressof(table)))

    def _pack_integer(self, cell: int, ctype: str, value: int) -> None:
        try:
            struct.pack_into(_INTEGER_FORMATS[ctype], self.cells, 8 * cell, value)
        except struct.error:
            raise ArgumentError(f"a size or stride of this call gives {value:,}, too large for an {ctype}") from None


def _configure(bound: BoundLaunch) -> Any:
    cuda, launch = driver.api(), bound.launch
    config = cuda.CUlaunchConfig()
    config.gridDimX, config.blockDimX, config.sharedMemBytes = bound.grid, launch.block, launch.shared_bytes
    config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
    attributes = []
    if launch.cluster > 1:
        attribute = cuda.CUlaunchAttribute()
        attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        shape = attribute.value.clusterDim
        shape.x, shape.y, shape.z = launch.cluster, 1, 1
        attributes.append(attribute)
    if launch.overlaps_previous:
        attribute = cuda.CUlaunchAttribute()
        attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
        attributes.append(attribute)
    if attributes:
        config.attrs, config.numAttrs = attributes, len(attributes)
    return config


class Prepared:
    """A program with all but addresses, scalars and stream packed. Any number of threads may launch it at once."""

    __slots__ = ("_context", "_free", "_launch_kernel", "_new_slot", "_offsets", "_ordinal", "workspace_bytes")

    def __init__(self, loaded: Loaded, bound: Bound, host: Host, tensors: int, scalars: int) -> None:
        self.workspace_bytes = bound.workspace_bytes
        self._offsets = [offset for offset, _ in bound.workspaces]
        self._ordinal = loaded.device.ordinal
        self._context = int(driver.primary_context(self._ordinal))
        self._launch_kernel = driver.api().cuLaunchKernelEx
        self._new_slot = partial(_Slot, loaded, bound, host, tensors, scalars)
        self._free = [self._new_slot()]

    def launch(self, values: Sequence[float], stream: int, workspace: int = 0) -> None:
        """`values` are the addresses of the inputs and outputs, then the scalars."""
        try:
            slot = self._free.pop()  # atomic, and the driver has copied the arguments by the time that it returns
        except IndexError:
            slot = self._new_slot()
        slot.pack(*values)
        if self._offsets:
            slot.pack_workspaces(*[workspace + offset for offset in self._offsets])
        if slot.derive and (bits := slot.scalar_bits()) != slot.derived_from:
            slot.derive(values)
            slot.derived_from = bits
        if stream != slot.stream:
            slot.stream = stream
            for config, _, _ in slot.steps:
                config.hStream = stream
        for config, function, table in slot.steps:
            (status,) = self._launch_kernel(config, function, table, 0)
            if status:
                self._retry(status, config, function, table)
        self._free.append(slot)

    def _retry(self, status: Any, config: Any, function: Any, table: int) -> None:
        """With one GPU the context is nearly always right, so it is looked at only when the driver objects."""
        if int(status) in _WRONG_CONTEXT:
            if not int(driver.call("cuCtxGetCurrent")):
                # What the CUDA runtime does in a new thread.
                driver.call("cuCtxSetCurrent", driver.primary_context(self._ordinal))
            with driver.in_context(self._ordinal):
                (status,) = self._launch_kernel(config, function, table, 0)
        if status:
            raise driver.failure("launching the kernel", status)


class _PreparedAmongSeveral(Prepared):
    """With several GPUs, stream 0 means the current context's, so the context is always checked."""

    __slots__ = ()

    def launch(self, values: Sequence[float], stream: int, workspace: int = 0) -> None:
        status, current = driver.api().cuCtxGetCurrent()
        if not status and int(current) == self._context:
            Prepared.launch(self, values, stream, workspace)
        else:
            with driver.in_context(self._ordinal):
                Prepared.launch(self, values, stream, workspace)
