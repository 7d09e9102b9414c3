"""Failures of one program, and the machine's troubles that must not be mistaken for them."""

from __future__ import annotations

import re
import signal

from warptune_compiler.core.errors import DeviceError

SENT_SIGNALS = frozenset({signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT})
"""Those that come from a person or from the kernel's out-of-memory killer, and never from a program's own fault."""

_SHORTAGES = (
    "no space left|quota exceeded|file too large|file size limit|read-only file system|input/output error|"
    "too many open files|resource temporarily unavailable|can't start new thread|"
    "out of memory|cannot allocate|memory exhausted|memory allocation|bad_alloc|MemoryError|failed to map segment"
)


def names_a_shortage(output: str) -> bool:
    """Whether a failed tool's output says that the machine ran out of disk, memory, files or processes."""
    return re.search(_SHORTAGES, output, re.IGNORECASE) is not None


class MachineError(DeviceError):
    """The machine lacks memory, disk or a tool, or killed a process. The same work may succeed later."""


class CompileError(DeviceError):
    """NVRTC or the C++ compiler rejected the source."""


class EmulationError(DeviceError):
    """The emulator found a fault in a kernel. `kind` names the check."""

    def __init__(self, message: str, kind: str = "crash") -> None:
        super().__init__(message)
        self.kind = kind


class DriverError(DeviceError):
    """A driver call failed with this CUresult. After a kernel has faulted, every later call does."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code
