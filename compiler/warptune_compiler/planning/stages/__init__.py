"""The kinds of stage. To add one, put it in `Stage`: mypy then lists every place that must handle it."""

from .base import Write, offset_of, tuned_offset
from .pointwise import PointwiseStage, Transposition
from .reduce import ReduceStage, Reduction

__all__ = [
    "PointwiseStage",
    "ReduceStage",
    "Reduction",
    "Stage",
    "Transposition",
    "Write",
    "offset_of",
    "tuned_offset",
    "with_finish",
]

Stage = PointwiseStage | ReduceStage


def with_finish(stage: Stage) -> tuple[Stage, ...]:
    """The stage, and the one that combines its columns' partials, if it has any."""
    return (stage, stage.finish) if isinstance(stage, ReduceStage) and stage.finish else (stage,)
