"""CUDA source to a cubin, through the disk cache. Needs no GPU, and is safe from several threads."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from warptune_compiler.core.errors import DeviceError
from warptune_compiler.executable import COMPILE_OPTIONS, Program, architecture

from .cache import Cache, key_of
from .cuda_packages import INSTALL_ADVICE, cuda_release, wheel_version
from .errors import CompileError, MachineError, names_a_shortage

_SM_REGISTERS = 65536  # on every GPU from Ampere on
_OCCUPANCY_SHARES = (1, 0.75)  # of what ptxas chose, to be tried in turn for a kernel that spills; not timed
_FREE_BOUNDS = re.compile(r"__launch_bounds__\((?P<threads>\d+)\)(?P<rest>\s+(?P<name>\w+))")


@dataclass(frozen=True)
class Resources:
    """What ptxas reports for one kernel. `shared_bytes` is static memory only."""

    registers: int
    stack_bytes: int
    spill_bytes: int
    shared_bytes: int = 0


@dataclass(frozen=True)
class Cubin:
    image: bytes
    resources: dict[str, Resources]  # by kernel name


def compile_program(program: Program) -> Cubin:
    return compile_source(program.source, program.arch)


def compile_source(source: str, arch: int, line_table: bool = False) -> Cubin:
    """A line table ties each instruction to the source, and leaves the instructions as they are."""
    cubin = _cached(source, arch, line_table)
    for share in _OCCUPANCY_SHARES if _spilled(cubin) else ():
        bounded = _with_occupancy(source, cubin.resources, share)
        if bounded != source and not _spilled(other := _cached(bounded, arch, line_table)):
            return other
    return cubin


def _with_occupancy(source: str, resources: dict[str, Resources], share: float) -> str:
    """Given no number of blocks for an SM, ptxas picks one, and now and then spills a few registers to reach it.

    Told that same number, it mostly finds an allocation with no spill.
    """

    def bounds(match: re.Match[str]) -> str:
        threads, used = int(match["threads"]), resources.get(match["name"])
        blocks = math.ceil(share * (_SM_REGISTERS // (threads * used.registers))) if used and used.spill_bytes else 0
        return f"__launch_bounds__({threads}, {blocks}){match['rest']}" if blocks > 1 else match[0]

    return _FREE_BOUNDS.sub(bounds, source)


def _spilled(cubin: Cubin) -> bool:
    return any(used.spill_bytes for used in cubin.resources.values())


def _cached(source: str, arch: int, line_table: bool) -> Cubin:
    # Without --no-cache, a hit in NVRTC's own cache leaves the ptxas log empty.
    options = [*COMPILE_OPTIONS, f"--gpu-architecture={architecture(source, arch)}", "--ptxas-options=-v", "--no-cache"]
    if line_table:
        options.append("--generate-line-info")
    store, name = Cache(), key_of(source, *options, compiler_version()) + ".cubin"
    entry = store.get(name)
    if entry is None:
        entry = b"\0".join(_compile(source, options, arch))
        store.put(name, entry)
    log, _, image = entry.partition(b"\0")
    return Cubin(image, parse_ptxas_log(log.decode(errors="replace")))


def compile_batch(programs: Sequence[Program], threads: int | None = None) -> list[Cubin | CompileError]:
    """Compile on threads (NVRTC releases the GIL). One bad program does not stop the others."""
    from concurrent.futures import ThreadPoolExecutor

    def attempt(job: tuple[str, int]) -> Cubin | CompileError:
        try:
            return compile_source(*job)
        except CompileError as error:
            return error

    jobs = list(dict.fromkeys((program.source, program.arch) for program in programs))
    with ThreadPoolExecutor(threads or len(os.sched_getaffinity(0))) as pool:
        results = dict(zip(jobs, pool.map(attempt, jobs), strict=True))
    return [results[program.source, program.arch] for program in programs]


@cache
def compiler_version() -> str:
    """The installed wheel's version, which has the patch level and spares a cache hit from loading NVRTC."""
    if version := wheel_version(cuda_release().nvrtc):
        return version
    _, major, minor = library().nvrtcVersion()
    return f"{major}.{minor}"


@cache
def library() -> Any:
    """The NVRTC bindings, with the library loaded."""
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        raise (MachineError if names_a_shortage(str(error)) else DeviceError)(
            f"cannot load NVRTC, the CUDA compiler ({error}). {INSTALL_ADVICE}"
        ) from error
    return nvrtc


def parse_ptxas_log(log: str) -> dict[str, Resources]:
    def number(section: str, pattern: str) -> int:
        match = re.search(pattern, section)
        return int(match[1]) if match else 0

    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {
        name: Resources(
            registers=number(section, r"Used (\d+) registers"),
            stack_bytes=max(number(section, r"(\d+) bytes stack frame"), number(section, r"(\d+) bytes cumulative")),
            spill_bytes=max(number(section, r"(\d+) bytes spill stores"), number(section, r"(\d+) bytes spill loads")),
            shared_bytes=number(section, r"(\d+) bytes smem"),
        )
        for name, section in zip(parts[::2], parts[1::2], strict=True)
    }


def _compile(source: str, options: Sequence[str], arch: int) -> tuple[bytes, bytes]:
    """The log and the cubin."""
    nvrtc = library()
    _, *version = nvrtc.nvrtcVersion()
    if arch not in (known := nvrtc.nvrtcGetSupportedArchs()[1]):
        raise DeviceError(
            f"NVRTC {compiler_version()} cannot compile for sm_{arch}, which needs a newer one: this one ends "
            f"at sm_{max(known)}. Try: pip install --upgrade '{cuda_release().nvrtc}<{version[0] + 1}'. "
            "If PyTorch pins this NVRTC, install its build for a newer CUDA."
        )
    if version < [12, 9]:  # these have neither a cache nor the option
        options = [option for option in options if option != "--no-cache"]
    status, unit = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    if status:
        raise MachineError(f"NVRTC cannot start: {status.name}")
    try:
        (status,) = nvrtc.nvrtcCompileProgram(unit, len(options), [option.encode() for option in options])
        log = _fetch(unit, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).replace(b"\0", b"")
        if not status:
            return log, _fetch(unit, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(unit)
    detail = log.decode(errors="replace").strip()[:4000]
    if status == nvrtc.nvrtcResult.NVRTC_ERROR_OUT_OF_MEMORY or names_a_shortage(detail):
        raise MachineError(f"NVRTC lacks memory or disk space ({status.name}): {detail}")
    if status == nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION:
        raise CompileError(f"NVRTC rejected the generated source:\n{detail}")
    raise DeviceError(f"NVRTC {compiler_version()} cannot compile for sm_{arch} ({status.name}: {detail})")


def _fetch(unit: Any, get_size: Any, get: Any) -> bytes:
    status, size = get_size(unit)
    buffer = bytearray(size or 0)
    if status or (buffer and get(unit, buffer)[0]):
        raise DeviceError("NVRTC did not hand over its output")
    return bytes(buffer)
