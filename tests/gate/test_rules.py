"""Each rule must hold every value that its operands can lead to, and little else."""

import itertools

import numpy as np
import pytest

from tests.language.references import bitcast_reference, cast_reference, reference
from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS, result_type
from warptune_tuner.gate.bounds import Bounds, exactly
from warptune_tuner.gate.numpy_machine import NumpyMath
from warptune_tuner.gate.rules import apply_map, cast

COUNT = 6000


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def numbers(rng, dtype):
    """In the type that a register holds."""
    if not dtype.is_float:
        low, high = dtype.limits
        pools = [
            rng.integers(low, high, COUNT, endpoint=True),
            rng.integers(-9, 70, COUNT),
            rng.choice([low, high, 0, 1, -1], COUNT),
        ]
        return np.choose(rng.integers(0, 3, COUNT), pools).clip(low, high).astype(dtype.numpy_name)
    _, least, largest, _ = dtype.format
    edges = [0.0, -0.0, 1, -1, 2, 0.5, np.inf, -np.inf, np.nan, largest, -largest, 2.0**least, 2.0 ** (least - 3)]
    pools = [
        rng.standard_normal(COUNT) * 3,
        rng.standard_normal(COUNT) * 2.0 ** rng.integers(-40, 40, COUNT),
        rng.standard_normal(COUNT) * 2.0 ** rng.integers(least - 8, -least, COUNT),
        rng.integers(-8, 9, COUNT) / 2,
        rng.choice(edges, COUNT),
    ]
    return cast_reference(np.choose(rng.integers(0, len(pools), COUNT), pools), dtype)


def wide(x):
    return x.astype(np.float64 if x.dtype.kind == "f" else np.int64)


def operand(rng, dtype):
    """Values, and bounds that hold them: single, narrow, wide, and with or without NaN."""
    x, first, second = (numbers(rng, dtype) for _ in range(3))
    near = (
        np.nextafter(x, x.dtype.type(np.inf))
        if dtype in (DType.F32, DType.F64)
        else x
        if dtype.is_float
        else x ^ x.dtype.type(1)
    )
    kind = rng.integers(0, 4, COUNT)
    others = [wide(np.choose(kind, [x, near, first, first])), wide(np.choose(kind, [x, x, x, second]))]
    lo, hi = np.fmin.reduce([wide(x), *others]), np.fmax.reduce([wide(x), *others])
    return x, Bounds(lo, hi, (x != x) | (others[0] != others[0]))


def assert_holds(bounds, result, args):
    value = wide(np.asarray(result))
    inside = np.where(value != value, bounds.nan, (bounds.lo <= value) & (value <= bounds.hi))
    if not inside.all():
        at = np.argmin(inside)
        facts = [[np.broadcast_to(part, value.shape)[at] for part in (b.lo, b.hi, b.nan)] for b in (*args, bounds)]
        pytest.fail(f"{value[at]!r} is outside; the operands' and the result's bounds are {facts}")


def argument_types(op, dtype):
    return (DType.BOOL, dtype, dtype) if op == "where" else (dtype,) * SCALAR_FUNCTIONS[op].arity


@pytest.mark.parametrize("op", SCALAR_FUNCTIONS)
def test_bounds_hold_what_the_op_gives(op):
    rng = np.random.default_rng(0)
    for dtype in SCALAR_FUNCTIONS[op].cuda:
        types = argument_types(op, dtype)
        values, uncertain = zip(*(operand(rng, each) for each in types), strict=True)
        result = reference(op, *values)
        for args in (uncertain, [exactly(wide(value), each) for value, each in zip(values, types, strict=True)]):
            assert_holds(apply_map(NumpyMath, op, dtype, result_type(op, types), False, *args), result, args)


@pytest.mark.parametrize("op", SCALAR_FUNCTIONS)
def test_bounds_are_tight_for_known_operands(op):
    rng = np.random.default_rng(1)
    for dtype in SCALAR_FUNCTIONS[op].cuda:
        types = argument_types(op, dtype)
        values = [
            (rng.standard_normal(COUNT) * 3).astype(t.numpy_name) if t.is_float else numbers(rng, t) for t in types
        ]
        args = [Bounds(wide(value), wide(value), np.zeros(COUNT, bool)) for value in values]
        bounds, result = (
            apply_map(NumpyMath, op, dtype, result_type(op, types), False, *args),
            reference(op, *values),
        )
        if result.dtype.kind != "f":
            assert (bounds.lo == result).all() and (bounds.hi == result).all()
            continue
        number = result == result
        scale = np.abs(wide(result)) + (op == "fma") * np.abs(wide(values[0]) * wide(values[-2 if op == "fma" else 0]))
        scale += 8 * (op == "lgamma") * ((values[0] < 0) | (dtype is DType.F64))  # near its zeros the error is absolute
        scale *= 1 + (op == "erfc" and dtype is DType.F64) * wide(values[0]) ** 2 / 10  # SciPy's own error
        assert (bounds.nan == ~number).all() and np.isnan(bounds.lo[~number]).all()
        assert (bounds.hi - bounds.lo <= 50 * np.finfo(result.dtype).eps * scale + 1e-37)[np.isfinite(result)].all()


def test_bounds_hold_what_each_cast_gives_and_a_known_value_casts_to_one():
    rng = np.random.default_rng(2)
    for source, target in itertools.product(DType, DType):
        value, uncertain = operand(rng, source)
        result = cast_reference(value, target) if source is not target else value
        assert_holds(cast(NumpyMath, uncertain, source, target), result, [uncertain])
        known = cast(NumpyMath, exactly(wide(value), source), source, target)
        np.testing.assert_array_equal(known.lo, wide(result), f"{source} to {target}")
        np.testing.assert_array_equal(known.hi, wide(result), f"{source} to {target}")


def test_bounds_hold_what_each_bitcast_gives_and_a_known_value_gives_one():
    rng = np.random.default_rng(4)
    for source, target in itertools.permutations(DType, 2):
        if source.itemsize == target.itemsize and target is not DType.BOOL:
            value, uncertain = operand(rng, source)
            result = bitcast_reference(value, source, target)
            assert_holds(apply_map(NumpyMath, "bitcast", source, target, False, uncertain), result, [uncertain])
            known = apply_map(NumpyMath, "bitcast", source, target, False, exactly(wide(value), source))
            assert_holds(known, result, [uncertain])
            assert known.single[(value == value) & (value != 0)].all(), f"{source} to {target}"


def test_a_product_may_be_fused_into_the_add_that_follows():
    rng = np.random.default_rng(3)
    a, b = (rng.standard_normal(COUNT).astype(np.float32) for _ in range(2))
    args = [exactly(wide(value), DType.F32) for value in (a, b, -(a * b))]
    product = apply_map(NumpyMath, "mul", DType.F32, DType.F32, False, *args[:2])
    total = apply_map(NumpyMath, "add", DType.F32, DType.F32, False, product, args[2])
    assert_holds(total, np.zeros(COUNT), args)
    assert_holds(total, (wide(a) * wide(b) - wide(a * b)).astype(np.float32), args)


@pytest.mark.parametrize(
    ("op", "x", "approximation"),
    [("tanh", 1.0, np.tanh(1.0) * (1 + 2**-11)), ("log", 1.0, 2**-22), ("exp", -100.0, 0.0), ("exp2", -130.0, 0.0)],
)
def test_only_fast_math_admits_a_hardware_approximation(op, x, approximation):
    def admits(fast):
        return apply_map(NumpyMath, op, DType.F32, DType.F32, fast, exactly(np.float64(x), DType.F32)).holds(
            approximation
        )

    assert admits(True) and not admits(False)
