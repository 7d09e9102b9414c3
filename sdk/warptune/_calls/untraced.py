"""A direct call under torch.compile breaks the graph here, so that Dynamo does not trace our own code."""

from __future__ import annotations

from typing import Any

import torch

from .torch_version import check_torch_version

check_torch_version()


@torch.compiler.disable(reason="a warptune Kernel cannot be traced; Kernel.as_torch_op() gives an op that can")
def call_untraced(kernel: Any, /, *inputs: Any, **options: Any) -> Any:
    return kernel(*inputs, **options)
