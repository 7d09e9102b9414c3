"""Builds the emulator's host, once, and a library for each program, with the system's C++ compiler."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import warptune_compiler
from warptune_compiler.core.scalar import libm_declarations
from warptune_compiler.executable import Program

from ..cache import Cache, key_of
from ..errors import CompileError, MachineError, names_a_shortage

SOURCES = Path(__file__).parent / "cpp"
TYPES = Path(warptune_compiler.__file__).parent / "cuda" / "types.cuh"

_INSTALL = (
    "Install one with `apt install g++` (Debian, Ubuntu), `dnf install gcc-c++` (Fedora) or "
    "`conda install cxx-compiler`, or set CXX to its path."
)
_MAKE_ROOM = "Free some memory, or some space in the temporary folder (TMPDIR)."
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

_OPENS_A_SCOPE = re.compile(
    r"(?<!#pragma unroll\n)^ *(for \(|if \(|\} else ).*\{$", re.MULTILINE
)  # but for unrolled loops
_DIAGNOSTIC = re.compile(r":\d+:\d+: (fatal |internal compiler )?error:")
_KILLED = re.compile(r"\b(Killed|Terminated|Interrupt|Hangup)\b")  # how GCC and Clang report it of their subprocesses
_MOST_IN_MEMORY = 64

_host_lock = threading.Lock()
_memory_lock = threading.Lock()
_in_memory: dict[str, int] = {}  # file descriptors of the builds that the cache would not take, latest use last
_lacks_poison: set[tuple[str, ...]] = set()


def host_compiler() -> str:
    """The path of the C++ compiler that the emulator uses."""
    return _compiler()[0]


def build_host() -> Path:
    with _host_lock:
        try:
            return _build('#include "host.cpp"\n', HOST_FLAGS, ".host")
        except CompileError as error:
            raise MachineError(f"the emulator needs a working C++17 compiler. {_INSTALL}\n{error}") from None


def build_program(program: Program, optimise: bool, trace: bool) -> Path:
    """A library with `wt_entry_N` for launch N."""
    entries = []
    for number, launch in enumerate(program.launches):
        types = ["wt_pointer" if p.ctype == "pointer" else f"wt::{p.ctype}" for p in launch.parameters]
        slots = ", ".join(f"wt_slot<{index}, {ctype}>" for index, ctype in enumerate(types))
        entries.append(f"WT_ENTRY wt_entry_{number}(const wt::u64* a) {{ wt_call<{slots}>(::{launch.name}, a); }}")
    text = program.source
    if trace:
        text = program.prelude + _OPENS_A_SCOPE.sub(r"\g<0> wt_enter(__LINE__);", program.kernels)
    source = "\n".join([libm_declarations(), '#include "shim.h"', '#line 1 "kernel.cu"', text, *entries, ""])
    # An optimiser merges and copies calls, which would confuse a trace.
    flags = (*_PROGRAM_FLAGS, *(("-O0", "-DWT_TRACE") if trace else ("-O1",) if optimise else ("-O0",)))
    if _compiler() not in _lacks_poison:
        try:
            return _build(source, (*flags, _POISON_LOCALS), ".so")
        except (CompileError, MachineError) as error:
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
        raise MachineError(f"cannot read CXX={chosen!r}: {error}") from None
    for name, *arguments in candidates:
        if path := shutil.which(name, path=search_path):
            return (path, *arguments)
    missing = f"CXX={chosen!r} does not exist" if chosen else "there is no g++, c++ or clang++ on PATH"
    raise MachineError(f"checking kernels on the CPU needs a C++ compiler, and {missing}. {_INSTALL}")


@cache
def _toolchain_key(compiler: tuple[str, ...]) -> str:
    try:
        facts = os.stat(compiler[0])
    except OSError as error:
        raise MachineError(f"cannot run the C++ compiler {compiler[0]}: {error}. {_INSTALL}") from error
    texts = [path.read_text() for path in (*sorted(SOURCES.glob("*.*")), TYPES)]
    return key_of(*compiler, f"{facts.st_size} {facts.st_mtime_ns}", platform.machine(), *texts)


def _build(source: str, flags: Sequence[str], suffix: str) -> Path:
    compiler = _compiler()
    name = key_of(_toolchain_key(compiler), source, *_COMMON_FLAGS, *flags) + suffix
    store = Cache()
    usable = _allows_running(store.folder)
    if usable and store.get(name) is not None and os.access(store.path(name), os.X_OK):
        return store.path(name)
    if path := _recall(name):
        return path
    image = _compile(compiler, source, flags)
    return store.path(name) if usable and store.put(name, image, executable=True) else _keep_in_memory(name, image)


def _recall(name: str) -> Path | None:
    with _memory_lock:
        if name not in _in_memory:
            return None
        _in_memory[name] = descriptor = _in_memory.pop(name)
        return _path_of(descriptor)


def _keep_in_memory(name: str, image: bytes) -> Path:
    """In an anonymous file, which leaves nothing behind however the process ends."""
    with _memory_lock:
        if name not in _in_memory:
            with open(os.memfd_create(name), "wb") as file:
                file.write(image)
                _in_memory[name] = os.open(_path_of(file.fileno()), os.O_RDONLY)  # a writable file cannot be run
        if len(_in_memory) > _MOST_IN_MEMORY:
            os.close(_in_memory.pop(next(iter(_in_memory))))
        return _path_of(_in_memory[name])


def _path_of(descriptor: int) -> Path:
    return Path(f"/proc/{os.getpid()}/fd/{descriptor}")


def _allows_running(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return not os.statvfs(existing).f_flag & os.ST_NOEXEC


def _compile(compiler: Sequence[str], source: str, flags: Sequence[str]) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="warptune-") as folder:
            output = Path(folder, "output")
            includes = [f"-I{SOURCES}", f"-I{TYPES.parent}"]
            command = [*compiler, *_COMMON_FLAGS, *includes, "-x", "c++", "-", "-o", str(output), *flags]
            environment = {**os.environ, "LC_ALL": "C", "TMPDIR": folder}
            result = subprocess.run(command, input=source.encode(), capture_output=True, env=environment)
            if result.returncode:
                raise _failure(compiler[0], result.returncode, result.stderr.decode(errors="replace").strip())
            return output.read_bytes()
    except OSError as error:
        advice = _MAKE_ROOM if names_a_shortage(str(error)) else _INSTALL
        raise MachineError(f"cannot run the C++ compiler {compiler[0]}: {error}. {advice}") from error


def _failure(compiler: str, status: int, output: str) -> CompileError | MachineError:
    """The source is blamed only if the compiler points at a line of it."""
    report = f"{compiler} failed with status {status}:\n{output[:4000]}".strip()
    if names_a_shortage(output):
        return MachineError(f"the C++ compiler ran out of memory or disk space. {_MAKE_ROOM}\n{report}")
    if status < 0 or _KILLED.search(output):
        return MachineError(f"the C++ compiler was killed, perhaps for lack of memory.\n{report}")
    if not _DIAGNOSTIC.search(output):
        return MachineError(f"the emulator needs a working C++17 compiler. {_INSTALL}\n{report}")
    return CompileError(report)
