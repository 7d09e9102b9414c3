"""Which of NVIDIA's packages are installed, for CUDA 12 or 13, and what to tell a user who lacks some."""

from __future__ import annotations

import contextlib
import os
import sys
from functools import cache
from typing import NamedTuple


class CudaRelease(NamedTuple):
    major: int
    driver: int  # the oldest driver branch that runs its code
    nvrtc: str  # the name of its NVRTC wheel


CUDA_12 = CudaRelease(12, 525, "nvidia-cuda-nvrtc-cu12")
CUDA_13 = CudaRelease(13, 580, "nvidia-cuda-nvrtc")

INSTALL_ADVICE = (
    'In a warptune checkout, run pip install "./sdk[cu13]", or "./sdk[cu12]" beside a PyTorch for CUDA 12; '
    "both bring cuda-bindings and NVRTC."
)


@cache
def cuda_release() -> CudaRelease:
    """That of cuda-bindings, which loads the NVRTC of its own major version."""
    return CUDA_12 if (wheel_version("cuda-bindings") or "").startswith("12.") else CUDA_13


def wheel_version(name: str) -> str | None:
    """Read from a folder's name, since importing importlib.metadata would slow every process's first call."""
    prefix, suffix = f"{name.replace('-', '_')}-", ".dist-info"
    for folder in sys.path:
        with contextlib.suppress(OSError):
            for entry in sorted(os.listdir(folder)):
                if entry.startswith(prefix) and entry.endswith(suffix):
                    return entry[len(prefix) : -len(suffix)]
    return None
