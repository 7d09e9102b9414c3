"""The check of each scalar op's CUDA spelling against its reference, on edge values, within the documented bounds."""

import itertools

import numpy as np

import warptune
from tests.language.intervals import FLOATS, LEAST, NUMPY, ULP, nearest
from tests.language.references import cast_reference, reference
from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS

OPERANDS = [dtype.value for dtype in DType if dtype is dtype.compute]


def written(row):
    """A program's text for a function, on `a` and `b`."""
    if row.operator:
        return f"a {row.operator} b" if row.arity == 2 else f"{row.operator}a"
    if row.name == "ldexp":
        return "ldexp(a, i32(b))"
    return "where(a < b, a, b)" if row.name == "where" else f"{row.name}({', '.join('ab'[: row.arity])})"


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype not in FLOATS:
        limits = np.iinfo(NUMPY[dtype])
        values = [
            0,
            1,
            2,
            3,
            7,
            8,
            31,
            32,
            39,
            63,
            64,
            100,
            257,
            465,
            65519,
            65520,
            2**24 + 2**16 + 1,
            2**62 + 2**54 + 1,
        ]
        values = [*values, *(-value for value in values), limits.min, limits.min + 1, limits.max]
        return np.array([value for value in values if limits.min <= value <= limits.max], NUMPY[dtype])
    if NUMPY[dtype](0).itemsize <= 2:
        return np.arange(256 ** NUMPY[dtype](0).itemsize, dtype=f"u{NUMPY[dtype](0).itemsize}").view(NUMPY[dtype])
    limits = np.finfo(NUMPY[dtype])
    values = [0, 1e-20, 1e-5, 2**-10, 3 * 2**-10, 0.1, 0.5, 0.999, 1, 1.001, 1.5, 2, 2.5, 3, np.pi, 7, 20, 87, 89, 104]
    values += [127.5, 255.5, 464, 465, 65519.9, 65520, 2**31, 2**63, 1e30, np.inf, np.nan]
    values += [1 + 2**-8, 1 + 2**-8 + 2**-40, 1 + 2**-11 + 2**-40, 1 + 2**-4 + 2**-40]  # ties, and just past them
    values += [limits.smallest_subnormal, limits.tiny, limits.max]
    return np.array([*values, *(-value for value in values)], NUMPY[dtype])


def _bound(op, dtype, fast, a, right):
    """The largest error that docs/numerics.md allows."""
    error = SCALAR_FUNCTIONS[op].bound(DType(dtype), fast)
    ulps = error.ulps + error.slope * np.minimum(np.abs(np.nan_to_num(a)), 200)
    absolute = error.absolute + error.flushes * float(np.finfo(NUMPY[dtype]).tiny)
    absolute += ULP[dtype] * (error.below_zero * (a < 0) + 8 * (op == "lgamma" and dtype == "f64"))
    if op == "floordiv":
        ulps = 2 * (np.abs(right) > 2**22)
    ulps = ulps + 2 * (dtype == "f64") * (error.ulps > 0)  # the reference has errors of that size too
    return ulps * (ULP[dtype] * np.abs(right) + LEAST[dtype]) + absolute


def check_scalar_ops(dtype, math, run):
    ops = [
        op for op, entry in SCALAR_FUNCTIONS.items() if DType(dtype) in entry.cuda and (entry.called or entry.operator)
    ]
    for start in range(0, len(ops), 60):  # an op has at most 64 tensors
        _check_some(ops[start : start + 60], dtype, math, run)


def _check_some(ops, dtype, math, run):
    a, b = (np.ravel(grid) for grid in np.meshgrid(edge_values(dtype), edge_values(dtype)))
    program = [f"y_{op} = {written(SCALAR_FUNCTIONS[op])}" for op in ops]
    inputs = dict.fromkeys("ab", f"{dtype}[{a.size}]")
    kernel = warptune.compile(
        {"inputs": inputs, "math": math, "program": program, "outputs": [f"y_{op}" for op in ops]}
    )
    faults = []
    for op, result in zip(ops, run(kernel, [a, b]), strict=True):
        wide = [array.astype(np.float64) if dtype in FLOATS and op != "nextafter" else array for array in (a, b)]
        with np.errstate(all="ignore"):
            right = reference(op, *([a < b, *wide] if op == "where" else wide[: SCALAR_FUNCTIONS[op].arity]))
            good = result == right
            if result.dtype.kind == "f":
                rounded, bound = nearest(right, dtype), _bound(op, dtype, math == "fast", wide[0], right)
                signed = (np.signbit(result) == np.signbit(right)) | (op in ("maximum", "minimum", "fmax", "fmin"))
                good = ((result == rounded) & signed) | (np.isnan(result) & np.isnan(right))
                good |= np.isfinite(right) & (bound > 0) & (np.abs(result - right) <= bound)
                good |= (np.abs(right) + bound > np.finfo(result.dtype).max) & (result == np.sign(right) * np.inf)
        faults += [f"{op}({a[k]!r}, {b[k]!r}) = {result[k]!r}, not {right[k]!r}" for k in np.flatnonzero(~good)[:3]]
    assert not faults, "\n".join(faults)


def check_casts(source, run):
    """Each cast both as it is stored and as later arithmetic sees it."""
    a = edge_values(source)
    program = [f"to_{dtype} = {dtype}(a)\nvia_{dtype} = f64({dtype}(a))" for dtype in NUMPY]
    outputs = [f"{way}_{dtype}" for dtype, way in itertools.product(NUMPY, ("to", "via"))]
    kernel = warptune.compile({"inputs": {"a": f"{source}[{a.size}]"}, "program": program, "outputs": outputs})
    for name, result in zip(outputs, run(kernel, [a]), strict=True):
        with np.errstate(all="ignore"):
            right = cast_reference(a.astype(np.float64) if source in FLOATS else a, DType(name.split("_")[1]))
            right = a.astype(right.dtype) if name.endswith(f"_{source}") else right  # e5m2 keeps its infinities
            right = right.astype(np.float64) if name.startswith("via") else right
            result = result.astype(right.dtype)
        np.testing.assert_array_equal(result, right, err_msg=f"{source} {name}")
        assert (np.signbit(result) == np.signbit(right))[right == 0].all(), f"{source} {name} loses the sign of zero"
