import math

import numpy as np
import pytest

from tests.language.intervals import FLOATS, NUMPY, nearest, truncated
from tests.language.references import cast_reference, reference
from tests.language.running import emulated
from tests.language.scalar_ops import OPERANDS, check_casts, check_scalar_ops, edge_values
from warptune_compiler.core.casts import convert
from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import CompilerBug
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS, spell


@pytest.mark.parametrize(
    ("dtype", "mode"), [*((dtype, "precise") for dtype in OPERANDS), ("f32", "fast"), ("f64", "fast")]
)
def test_each_spelling_matches_its_reference_on_edge_values(dtype, mode):
    check_scalar_ops(dtype, mode, emulated)


@pytest.mark.parametrize("source", NUMPY)
def test_each_cast_matches_its_reference_on_edge_values(source):
    check_casts(source, emulated)


@pytest.mark.parametrize("source", ["i32", "i64", "f32", "f64", "f16"])
@pytest.mark.parametrize("target", [dtype for dtype in NUMPY if dtype != "bool"])
def test_casts_round_once_and_saturate_in_references_and_in_constants(source, target):
    values = edge_values(source)[:: 37 if source == "f16" else 1]
    with np.errstate(all="ignore"):
        if target in FLOATS:
            right = nearest(values, target)
        else:
            right = truncated(values, target) if source in FLOATS else values.astype(NUMPY[target])
        np.testing.assert_array_equal(cast_reference(values, DType(target)), right)
    np.testing.assert_array_equal([convert(value, DType(target)) for value in values.tolist()], right)


@pytest.mark.parametrize("dtype", ["i8", "u8", "i64", "f32", "f64"])
@pytest.mark.parametrize(
    ("op", "function"),
    [("floordiv", np.floor_divide), ("mod", np.remainder), ("shl", np.left_shift), ("shr", np.right_shift)],
)
def test_spelled_out_references_agree_with_numpy(op, function, dtype):
    a, b = np.meshgrid(edge_values(dtype), edge_values(dtype))
    if dtype in FLOATS and op.startswith("sh"):
        with pytest.raises(CompilerBug):
            spell(op, (DType(dtype),) * 2, DType(dtype), False)
        return
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(reference(op, a, b), function(a, b))


def test_integer_powers_wrap_and_negative_ones_truncate():
    base, exponent = np.array([3, -3, 2, 1, -1, -1, 0, 2]), np.array([39, 39, 64, -5, -5, -4, 0, -1])
    assert reference("pow", base, exponent).tolist() == [3**39, -(3**39), 0, 1, -1, 1, 1, 0]


@pytest.mark.parametrize(
    "op", [op for op, row in SCALAR_FUNCTIONS.items() if row.fold and DType.F64 in row.cuda and op != "where"]
)
def test_constant_expressions_agree_with_the_references(op):
    values = [0.0, -0.0, 0.5, -1.0, 1.0, 2.5, -3.0, 1000.0, -1000.0, 1e308, math.inf, -math.inf, math.nan]
    args = [grid.ravel() for grid in np.meshgrid(*[values] * SCALAR_FUNCTIONS[op].arity)]
    folded = [SCALAR_FUNCTIONS[op].fold(*point) for point in zip(*(arg.tolist() for arg in args), strict=True)]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(np.array(folded, float), reference(op, *args).astype(float), rtol=1e-14)
