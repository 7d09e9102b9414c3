"""Kernels as PyTorch custom ops. Importing this imports PyTorch."""

from .._calls.torch_version import check_torch_version

check_torch_version()
