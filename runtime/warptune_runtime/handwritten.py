"""Programs from hand-written kernels, which use the compiler's primitives and so run in the emulator too."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import warptune_compiler
from warptune_compiler.core.index import Index, Symbol
from warptune_compiler.executable import Launch, Parameter, Program

KERNELS = Path(__file__).parent / "cuda"


def handwritten(kernels: str, arch: int, launches: Sequence[Launch], workspaces: Sequence[Index] = ()) -> Program:
    source = _prelude() + kernels
    digest = hashlib.sha256(source.encode()).hexdigest()
    return Program(source, _prelude(), kernels, digest, arch, tuple(launches), tuple(workspaces), frozenset())


def symbol(name: str) -> Index:
    """One of `Call.symbols()`."""
    return Symbol(name, -(2**62) if name.startswith("stride") else 0, 2**62).index


def tensor(position: int) -> Parameter:
    return Parameter("tensor", "pointer", position)


def integer(name: str) -> Parameter:
    return Parameter("integer", "i64", value=symbol(name))


@cache
def _prelude() -> str:
    headers = Path(warptune_compiler.__file__).parent / "cuda"
    lines = [
        "#ifndef WARPTUNE_EMULATOR",
        "#define WT_FN __device__ __forceinline__",
        "namespace wt {",
        *((headers / name).read_text() for name in ("types.cuh", "primitives.cuh")),
        "}",
        "#endif",
        "using namespace wt;\n",
    ]
    return "\n".join(lines)
