"""Finds a workload's PyTorch formula, by its name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import torch_cases, torch_graphs, torch_ops

Peer = Callable[..., Any]


def formula(workload: str) -> Peer:
    modules = (torch_cases, torch_graphs, torch_ops)
    return next(getattr(module, workload) for module in modules if hasattr(module, workload))


def eager(workload: str) -> Peer:
    """PyTorch's fused operator, where it has one."""
    return getattr(torch_cases, f"fused_{workload}", formula(workload))


def compiled(workload: str, backend: str, options: dict[str, bool]) -> Peer:
    torch._dynamo.config.recompile_limit = 64  # a formula compiles once for each shape and set of options
    chosen = options if backend == "inductor" else None
    return torch.compile(formula(workload), backend=backend, dynamic=False, fullgraph=True, options=chosen)
