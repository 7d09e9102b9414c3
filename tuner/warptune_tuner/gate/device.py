"""The little that the gate and the measuring evaluator need of a GPU. Tests put the host behind it."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Call, Program
from warptune_compiler.graph.op import Op
from warptune_runtime.timing import Timer

from ..evaluation import Environment
from .machine import Memory


class ProgramLauncher(Protocol):
    @property
    def workspace_bytes(self) -> int: ...

    def launch(self, values: tuple[int | float, ...], workspace: int) -> None:
        """Enqueue the program on the tensors' addresses and the scalars."""


class GateDevice(Protocol):
    """All work goes in order on one stream. A fault surfaces in `synchronize` or `download` at the latest."""

    @property
    def target(self) -> Target: ...

    @property
    def environment(self) -> Environment: ...

    @property
    def timer(self) -> Timer: ...

    def free_bytes(self) -> int: ...

    def allocate(self, nbytes: int) -> Memory: ...

    def address(self, memory: Memory) -> int: ...

    def fill(self, memory: Memory, byte: int) -> None: ...

    def copy(self, target: Memory, source: Memory) -> None: ...

    def upload(self, memory: Memory, data: np.ndarray) -> None: ...

    def download(self, memory: Memory) -> np.ndarray: ...

    def synchronize(self) -> None: ...

    def compile(self, program: Program) -> bytes:
        """Machine code for `load`. Any thread may call this."""

    def load(self, program: Program, code: bytes, call: Call, op: Op | None) -> ProgramLauncher:
        """`op` is None for one of the gate's own passes."""

    def reset(self) -> None:
        """Unload every program and give back the memory that is no longer referred to."""
