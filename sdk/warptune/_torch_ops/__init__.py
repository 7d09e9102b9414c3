"""Kernels as PyTorch custom ops. Importing this imports PyTorch."""

import torch

from warptune_compiler.errors import DeviceError

OLDEST_TORCH = (2, 8)

if torch.__version__ < OLDEST_TORCH:  # a TorchVersion, which compares with tuples
    oldest = ".".join(map(str, OLDEST_TORCH))
    raise DeviceError(f"custom ops and torch.compile need PyTorch {oldest} or later, but this is {torch.__version__}")
