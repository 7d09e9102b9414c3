"""The oldest PyTorch that custom ops and compiled calls work with."""

from __future__ import annotations

import torch

from warptune_compiler.core.errors import DeviceError

OLDEST_TORCH = "2.8"


def check_torch_version() -> None:
    if torch.__version__ < f"{OLDEST_TORCH}.0a0":  # a TorchVersion, which compares as a version and not as text
        raise DeviceError(f"custom ops and torch.compile need PyTorch {OLDEST_TORCH} or later, not {torch.__version__}")
