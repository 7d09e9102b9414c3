"""Builds the emulator's host, once, and a library for each program, with the system's C++ compiler."""

from __future__ import annotations

import atexit
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import warptune_compiler
from warptune_compiler.errors import DeviceError
from warptune_compiler.program import Program

from ..cache import Cache, key_of
from ..errors import CompileError

SOURCES = Path(__file__).parent / "cpp"
TYPES = Path(warptune_compiler.__file__).parent / "cuda" / "types.cuh"

_INSTALL = (
    "Install one with `apt install g++` (Debian, Ubuntu), `dnf install gcc-c++` (Fedora) or "
    "`conda install cxx-compiler`, or set CXX to its path."
)
_COMMON_FLAGS = ("-std=c++17", "-w", "-pipe", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions")
HOST_FLAGS = ("-O2", "-U_FORTIFY_SOURCE", "-rdynamic", "-Wl,--no-as-needed", "-lm", "-ldl", "-Wl,--as-needed")
_PROGRAM_FLAGS = (
    *("-shared", "-fPIC", "-nostdlib", "-nostdinc", "-fno-stack-protector", "-fno-asynchronous-unwind-tables"),
    "-fvisibility=hidden",
    "-fno-builtin",  # a folded call could round differently from the same call at run time
    "-fsanitize=signed-integer-overflow,integer-divide-by-zero,shift-exponent,bounds",
    "-fno-sanitize-recover=all",
)
# Makes a read of an unset local give a wrong answer every time. GCC has it from version 12.
_POISON_LOCALS = "-ftrivial-auto-var-init=pattern"

_host_lock = threading.Lock()
_lacks_poison: set[tuple[str, ...]] = set()


def host_compiler() -> str:
    """The path of the C++ compiler that the emulator uses."""
    return _compiler()[0]


def build_host() -> Path:
    with _host_lock:
        try:
            return _build('#include "host.cpp"\n', HOST_FLAGS, ".host")
        except CompileError as error:
            raise DeviceError(f"the emulator needs a working C++17 compiler. {_INSTALL}\n{error}") from None


def build_program(program: Program, optimise: bool, trace: bool) -> Path:
    """A library with `wt_entry_N` for launch N."""
    entries = []
    for number, launch in enumerate(program.launches):
        types = ["wt_pointer" if p.ctype == "pointer" else f"wt::{p.ctype}" for p in launch.parameters]
        slots = ", ".join(f"wt_slot<{index}, {ctype}>" for index, ctype in enumerate(types))
        entries.append(f"WT_ENTRY wt_entry_{number}(const wt::u64* a) {{ wt_call<{slots}>(::{launch.name}, a); }}")
    source = "\n".join(['#include "shim.h"', '#line 1 "kernel.cu"', program.source, *entries, ""])
    # An optimiser merges and copies calls, which would confuse a trace.
    flags = (*_PROGRAM_FLAGS, *(("-O0", "-DWT_TRACE") if trace else ("-O1",) if optimise else ("-O0",)))
    if _compiler() not in _lacks_poison:
        try:
            return _build(source, (*flags, _POISON_LOCALS), ".so")
        except CompileError as error:
            if _POISON_LOCALS not in str(error):
                raise
            _lacks_poison.add(_compiler())
    return _build(source, flags, ".so")


def _compiler() -> tuple[str, ...]:
    return _find_compiler(os.environ.get("CXX", "").strip(), os.environ.get("PATH"))


@cache
def _find_compiler(chosen: str, search_path: str | None) -> tuple[str, ...]:
    try:
        candidates = [shlex.split(chosen)] if chosen else [["g++"], ["c++"], ["clang++"]]
    except ValueError as error:
        raise DeviceError(f"cannot read CXX={chosen!r}: {error}") from None
    for name, *arguments in candidates:
        if path := shutil.which(name, path=search_path):
            return (path, *arguments)
    missing = f"CXX={chosen!r} does not exist" if chosen else "there is no g++, c++ or clang++ on PATH"
    raise DeviceError(f"checking kernels on the CPU needs a C++ compiler, and {missing}. {_INSTALL}")


@cache
def _toolchain_key(compiler: tuple[str, ...]) -> str:
    facts = os.stat(compiler[0])
    texts = [path.read_text() for path in (*sorted(SOURCES.glob("*.*")), TYPES)]
    return key_of(*compiler, f"{facts.st_size} {facts.st_mtime_ns}", platform.machine(), *texts)


@cache
def _private_folder() -> Path:
    folder, owner = tempfile.mkdtemp(prefix="warptune-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return Path(folder)


def _build(source: str, flags: Sequence[str], suffix: str) -> Path:
    compiler = _compiler()
    name = key_of(_toolchain_key(compiler), source, *_COMMON_FLAGS, *flags) + suffix
    store = Cache()
    usable = _allows_running(store.folder)
    if usable and store.get(name) is not None and os.access(store.path(name), os.X_OK):
        return store.path(name)
    if _private_folder.cache_info().currsize and Cache(_private_folder()).get(name) is not None:
        return Cache(_private_folder()).path(name)
    image = _compile(compiler, source, flags)
    if not (usable and store.put(name, image, executable=True)):
        store = Cache(_private_folder())
        if not store.put(name, image, executable=True):
            raise DeviceError(f"cannot write to {store.folder}; free some space, or set WARPTUNE_CACHE_DIR")
    return store.path(name)


def _allows_running(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return not os.statvfs(existing).f_flag & os.ST_NOEXEC


def _compile(compiler: Sequence[str], source: str, flags: Sequence[str]) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="warptune-") as folder:
            output = Path(folder, "output")
            includes = [f"-I{SOURCES}", f"-I{TYPES.parent}"]
            command = [*compiler, *_COMMON_FLAGS, *includes, "-x", "c++", "-", "-o", str(output), *flags]
            result = subprocess.run(command, input=source.encode(), capture_output=True)
            if result.returncode:
                detail = result.stderr.decode(errors="replace").strip()[:4000]
                raise CompileError(f"{compiler[0]} failed with status {result.returncode}:\n{detail}")
            return output.read_bytes()
    except OSError as error:
        raise DeviceError(f"cannot run the C++ compiler {compiler[0]}: {error}. {_INSTALL}") from error
