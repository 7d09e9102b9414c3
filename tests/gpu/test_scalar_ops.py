import pytest

from tests.language.intervals import NUMPY
from tests.language.running import on_gpu
from tests.language.scalar_ops import OPERANDS, check_casts, check_scalar_ops


@pytest.mark.parametrize(
    ("dtype", "mode"), [*((dtype, "precise") for dtype in OPERANDS), ("f32", "fast"), ("f64", "fast")]
)
def test_each_spelling_matches_its_reference_on_edge_values(dtype, mode):
    check_scalar_ops(dtype, mode, on_gpu)


@pytest.mark.parametrize("source", NUMPY)
def test_each_cast_matches_its_reference_on_edge_values(source):
    check_casts(source, on_gpu)
