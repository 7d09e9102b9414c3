"""Failures of one program. A plain `DeviceError` means that the machine lacks something."""

from __future__ import annotations

from warptune_compiler.errors import DeviceError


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
