"""The PyTorch backend: one Inductor pass that hands fusible regions of a graph to our kernels.

    steps.py      the few kinds of step that a region is made of
    aten.py       an FX node as a step, or the reason why it is none
    regions.py    which steps form a region, and which of their values are stored
    sketch.py     a region in a fixed order with no FX nodes, so that equal layers are translated once
    axes.py       the axes of a sketch: split by its reshapes, then folded wherever nothing parts them
    sizes.py      which axes are dynamic, and their names in the spec
    translate.py  a sketch as a spec
    policy.py     which regions should pay
    splice.py     puts a call of region_op.py in a region's place
    backend.py    the pass, its options, and the entry point for `torch.compile`

Only this file can be imported without PyTorch.
"""

from __future__ import annotations

from typing import Any


def inductor_pass(**options: Any) -> Any:
    """The backend's pass, for Inductor's `post_grad_custom_post_pass`.

    The options are `regions`, `emulate` and `source`, each with or without the prefix `warptune.`.
    """
    from .backend import RegionPass

    return RegionPass({name.removeprefix("warptune."): value for name, value in options.items()})
