"""The passes, in order. Each is a pure function from kernel to kernel."""

from collections.abc import Callable

from ..ir import LoopKernel
from .collapse_axes import collapse_axes
from .group_calls import group_calls
from .insert_barriers import insert_barriers
from .lower_reductions import lower_reductions
from .pack_buffers import pack_buffers
from .share_indices import share_indices
from .share_random import share_random
from .simplify import simplify
from .strip_offsets import strip_offsets
from .tighten_loops import tighten_loops
from .unroll import unroll
from .vectorize import vectorize
from .verify import verify

PIPELINE: list[Callable[[LoopKernel], LoopKernel]] = [
    simplify,
    lower_reductions,
    strip_offsets,
    collapse_axes,
    pack_buffers,
    vectorize,
    share_random,
    insert_barriers,
    unroll,
    tighten_loops,
    group_calls,
    share_indices,
    verify,
]
