"""The CUDA driver: which GPUs there are, their contexts, and the few services that callers need besides launching."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from warptune_compiler.core.errors import DeviceError
from warptune_compiler.core.targets import TARGETS, Target, target_name

from .cuda_packages import CUDA_13, INSTALL_ADVICE, cuda_release
from .errors import DriverError

OLDEST_ARCH = 80
PORTABLE_CLUSTER = 8
LARGEST_CLUSTER = 16
DEVICE_NODES = "/dev/nvidia[0-9]*"

_INVALID_VALUE, _STUB_LIBRARY, _NO_DEVICE, _CAPTURE_IMPLICIT = 1, 34, 100, 906
_ADVICE = {
    2: "The GPU is out of memory.",
    3: "A process cannot use CUDA if it was forked after its parent did; start it with the spawn method.",
    46: "Another process may hold the GPU in exclusive mode.",
    802: "Start nvidia-fabricmanager, which this system needs.",
    803: "The driver's library and kernel module differ in version; reboot if the driver was just upgraded.",
}


@dataclass(frozen=True)
class Device:
    ordinal: int
    name: str
    target: Target
    driver_version: str
    uuid: str


def devices() -> tuple[Device, ...]:
    """The usable GPUs: none with no driver or no GPU, but a `DeviceError` if one is present and unusable."""
    found = _discover()
    usable = tuple(device for device in found if device.target.arch >= OLDEST_ARCH)
    if found and not usable:
        raise _too_old(found[0])
    return usable


def get_device(ordinal: int = 0) -> Device:
    found = _discover()
    if not found:
        raise DeviceError(f"no NVIDIA GPU was found. If this machine has one: {driver_advice()}")
    if not 0 <= ordinal < len(found):
        raise DeviceError(f"there is no GPU {ordinal}; the visible ones are numbered 0 to {len(found) - 1}")
    if found[ordinal].target.arch < OLDEST_ARCH:
        raise _too_old(found[ordinal])
    return found[ordinal]


def device_count() -> int:
    """Of all visible GPUs, usable or not."""
    return len(_discover())


def current_device() -> int | None:
    """The GPU of this thread's current context."""
    if not _discover():
        return None
    status, ordinal = api().cuCtxGetDevice()
    return None if status else int(ordinal)


def device_of(address: int) -> int | None:
    """The GPU that this memory belongs to, or None for ordinary host memory."""
    if not _discover():
        return None
    attribute = api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = api().cuPointerGetAttribute(attribute, address)
    if status and int(status) != _INVALID_VALUE:
        raise failure("cuPointerGetAttribute", status)
    return None if status or ordinal < 0 else int(ordinal)


def is_capturing(device: Device, stream: int) -> bool:
    with in_context(device.ordinal):
        status, state = api().cuStreamIsCapturing(stream)
    if status and int(status) != _CAPTURE_IMPLICIT:
        raise failure("cuStreamIsCapturing", status)
    return bool(status or state)


def free_memory(device: Device) -> int:
    with in_context(device.ordinal):
        return int(call("cuMemGetInfo"))


def synchronize(device: Device, stream: int | None = None) -> None:
    with in_context(device.ordinal):
        if stream is None:
            call("cuCtxSynchronize")
        else:
            call("cuStreamSynchronize", stream)


def wait_for_stream(device: Device, waiter: int, producer: int) -> None:
    """Later work on `waiter` follows all that is now on `producer`. The host does not wait."""
    with in_context(device.ordinal):
        event = call("cuEventCreate", int(api().CUevent_flags.CU_EVENT_DISABLE_TIMING))
        try:
            call("cuEventRecord", event, producer)
            call("cuStreamWaitEvent", waiter, event, 0)
        finally:
            api().cuEventDestroy(event)


def allocate(device: Device, nbytes: int, stream: int) -> int:
    """Stream-ordered memory, for callers that have no allocator."""
    with in_context(device.ordinal):
        return int(call("cuMemAllocAsync", max(nbytes, 1), stream))


def release(device: Device, address: int, stream: int) -> None:
    with in_context(device.ordinal):
        call("cuMemFreeAsync", address, stream)


@cache
def api() -> Any:
    """The driver's bindings. They take a tenth of a second to import, which a machine with no driver is spared."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(f"the CUDA bindings cannot be loaded ({error}). {INSTALL_ADVICE}") from error
    return driver


def call(name: str, *arguments: Any) -> Any:
    """A checked driver call, and its first result."""
    status, *results = getattr(api(), name)(*arguments)
    if status:
        raise failure(name, status)
    return results[0] if results else None


def failure(action: str, status: Any) -> DriverError:
    advice = _ADVICE.get(int(status), "")
    return DriverError(f"{action} failed with {status.name} ({int(status)}). {advice}".strip(), int(status))


_contexts: dict[int, Any] = {}
_contexts_lock = threading.Lock()


def primary_context(ordinal: int) -> Any:
    """The context that PyTorch and CuPy use too. It is kept for the life of the process."""
    with _contexts_lock:
        if ordinal not in _contexts:
            _contexts[ordinal] = call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal))
        return _contexts[ordinal]


@contextlib.contextmanager
def in_context(ordinal: int) -> Iterator[None]:
    call("cuCtxPushCurrent", primary_context(ordinal))
    try:
        yield
    finally:
        api().cuCtxPopCurrent()


@cache
def _discover() -> tuple[Device, ...]:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        if str(error).startswith("libcuda.so.1: cannot open") and not glob.glob(DEVICE_NODES):
            return ()
        raise DeviceError(f"the NVIDIA driver's library cannot be loaded ({error}). {driver_advice()}") from None
    if not hasattr(library, "cuGetProcAddress_v2"):
        raise DeviceError(f"the NVIDIA driver is older than CUDA 12. {driver_advice()}")
    try:
        (status,) = api().cuInit(0)
    except RuntimeError as error:
        raise DeviceError(f"the NVIDIA driver is unusable ({error}). {driver_advice()}") from None
    if int(status) == _NO_DEVICE or (int(status) == _STUB_LIBRARY and not glob.glob(DEVICE_NODES)):
        return ()
    if status:
        raise DeviceError(f"the NVIDIA driver is unusable: {failure('cuInit', status)} {driver_advice()}")
    version = call("cuDriverGetVersion")
    cuda = f"CUDA {version // 1000}.{version % 1000 // 10}"
    if version // 1000 < (needed := cuda_release()).major:
        client = ' For calls alone, the client runs on CUDA 12: pip install "./sdk[cu12]".' if needed is CUDA_13 else ""
        problem = f"the NVIDIA driver supports only {cuda}, and this install of warptune needs CUDA {needed.major}"
        raise DeviceError(f"{problem}. {driver_advice()}{client}")
    description = cuda
    with contextlib.suppress(OSError):
        if match := re.search(r"\b\d{3}\.\d+(\.\d+)?", Path("/proc/driver/nvidia/version").read_text()):
            description = f"{match[0]} ({cuda})"
    return tuple(_read_device(ordinal, description) for ordinal in range(call("cuDeviceGetCount")))


def _read_device(ordinal: int, driver_version: str) -> Device:
    handle = call("cuDeviceGet", ordinal)

    def read(attribute: str) -> int:
        code = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{attribute}")
        return int(call("cuDeviceGetAttribute", code, handle))

    name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(errors="replace").strip()
    arch = 10 * read("COMPUTE_CAPABILITY_MAJOR") + read("COMPUTE_CAPABILITY_MINOR")
    sm_count = read("MULTIPROCESSOR_COUNT")
    known = TARGETS.get(target_name(name))
    if not read("CLUSTER_LAUNCH"):
        max_cluster = 1
    elif known and (known.arch, known.sm_count) == (arch, sm_count):
        max_cluster = known.max_cluster  # asking would cost a context and half a gigabyte of the GPU's memory
    else:
        max_cluster = largest_cluster(ordinal, arch)
    target = Target(
        name=target_name(name),
        arch=arch,
        sm_count=sm_count,
        threads_per_sm=read("MAX_THREADS_PER_MULTIPROCESSOR"),
        blocks_per_sm=read("MAX_BLOCKS_PER_MULTIPROCESSOR"),
        shared_per_sm=read("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        shared_per_block=read("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        l2_bytes=read("L2_CACHE_SIZE"),
        memory_bytes=int(call("cuDeviceTotalMem", handle)),
        # Two transfers a clock; the rate is in kHz and the width in bits.
        bandwidth_gbps=max(1, round(2 * read("MEMORY_CLOCK_RATE") * read("GLOBAL_MEMORY_BUS_WIDTH") / 8e6)),
        clock_mhz=max(1, read("CLOCK_RATE") // 1000),
        max_cluster=max_cluster,
        registers_per_sm=read("MAX_REGISTERS_PER_MULTIPROCESSOR"),
    )
    return Device(ordinal, name, target, driver_version, bytes(call("cuDeviceGetUuid", handle).bytes).hex())


def largest_cluster(ordinal: int, arch: int) -> int:
    """Ask the driver, about a kernel whose blocks each need a whole SM, as a schedule's may."""
    from .nvrtc import compile_source

    cuda = api()
    image = compile_source('extern "C" __global__ void nothing() {}', arch).image
    with in_context(ordinal):
        module = call("cuModuleLoadData", image)
        try:
            function = call("cuModuleGetFunction", module, b"nothing")
            config = cuda.CUlaunchConfig()
            config.gridDimX, config.blockDimX = LARGEST_CLUSTER, 1024
            config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
            opt_in = cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
            config.sharedMemBytes = call("cuDeviceGetAttribute", opt_in, call("cuDeviceGet", ordinal))
            set_attribute(function, "MAX_DYNAMIC_SHARED_SIZE_BYTES", config.sharedMemBytes)
            with contextlib.suppress(DriverError):
                set_attribute(function, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
            status, size = cuda.cuOccupancyMaxPotentialClusterSize(function, config)
        finally:
            cuda.cuModuleUnload(module)
    return PORTABLE_CLUSTER if status else min(LARGEST_CLUSTER, 1 << (max(int(size), 1).bit_length() - 1))


def set_attribute(function: Any, name: str, value: int) -> None:
    call("cuFuncSetAttribute", function, getattr(api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}"), value)


def driver_advice() -> str:
    return (
        f"Install NVIDIA driver {cuda_release().driver} or later (in a container, also the NVIDIA Container Toolkit; "
        "under WSL2, the Windows driver), and check it with nvidia-smi."
    )


def _too_old(device: Device) -> DeviceError:
    return DeviceError(
        f"GPU {device.ordinal} ({device.name}) is sm_{device.target.arch}, and warptune needs sm_{OLDEST_ARCH} "
        "(Ampere) or later. To work without it, set CUDA_VISIBLE_DEVICES to the empty string."
    )
