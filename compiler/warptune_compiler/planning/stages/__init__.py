"""The kinds of stage. To add one, put it in `Stage`: mypy then lists every place that must handle it."""

from .base import Write, offset_of, tuned_offset
from .pointwise import PointwiseStage, Transposition
from .reduce import ReduceStage, Reduction

__all__ = ["PointwiseStage", "ReduceStage", "Reduction", "Stage", "Transposition", "Write", "offset_of", "tuned_offset"]

Stage = PointwiseStage | ReduceStage
