"""Tensors as intervals in f64, which hold every result that docs/numerics.md allows. Nothing here uses the compiler."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

NUMPY = {
    **{"bool": np.bool_, "i8": np.int8, "u8": np.uint8, "i16": np.int16, "i32": np.int32, "i64": np.int64},
    **{"u16": np.uint16, "u32": np.uint32},
    **{"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64},
    **{"fp8": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e8m0": ml_dtypes.float8_e8m0fnu},
}
STORED = ("fp8", "e5m2", "e8m0")
FLOATS = (*STORED, "f16", "bf16", "f32", "f64")
ULP = {"f32": 2.0**-23, "f64": 2.0**-52}
LEAST = {"f32": 2.0**-149, "f64": 2.0**-1074}
LARGEST = {"f32": float(np.finfo(np.float32).max), "f64": float(np.finfo(np.float64).max)}


def dtype_name(array):
    return next(name for name, kind in NUMPY.items() if array.dtype == kind)


def compute_type(dtype):
    return "f32" if dtype in (*STORED, "f16", "bf16") else dtype


@dataclass
class Interval:
    """Each element lies from `lo` to `hi`, or is NaN if both are. Where `wild`, rounding decides and anything goes."""

    dtype: str
    lo: np.ndarray
    hi: np.ndarray
    wild: np.ndarray

    def __post_init__(self):
        kind = np.float64 if self.is_float else NUMPY[self.dtype]
        lo, hi, wild = np.broadcast_arrays(np.asarray(self.lo, kind), np.asarray(self.hi, kind), self.wild)
        self.lo, self.hi, self.wild = lo, hi, wild | (np.isnan(lo) != np.isnan(hi))

    @property
    def is_float(self):
        return self.dtype in FLOATS

    @property
    def shape(self):
        return self.lo.shape

    @property
    def nan(self):
        return np.isnan(self.lo) & ~self.wild

    @property
    def unsure(self):
        return self.wild | (self.lo < self.hi)

    @property
    def size(self):
        return np.maximum(np.abs(self.lo), np.abs(self.hi))

    def moved(self, function):
        return type(self)(self.dtype, function(self.lo), function(self.hi), function(self.wild))

    def outside(self, array):
        """Where `array` holds a value that is not allowed."""
        got = array.astype(self.lo.dtype)
        return ~(self.wild | ((self.lo <= got) & (got <= self.hi)) | (np.isnan(got) & np.isnan(self.lo)))

    def sharp(self):
        """Where a wrong value would be noticed."""
        with np.errstate(all="ignore"):
            narrow = (self.hi - self.lo <= 0.05 * self.size) if self.is_float else False
        return ~self.wild & ((self.lo == self.hi) | narrow)


def outward(lo, hi, dtype, ulps=0.0, absolute=0.0):
    """Widen by an error bound, and on to values of f32 or f64. Zeros and infinities are exact results."""
    if np.any(ulps):
        relative = (ulps + 2 * (dtype == "f64")) * ULP[dtype]  # f64 is no wider than what computes it here

        def slack(x):
            return np.where(np.isfinite(x), np.abs(x) * relative + absolute + 4 * LEAST[dtype] * (x != 0), 0)

        lo, hi = lo - slack(lo), hi + slack(hi)
    if dtype == "f64":
        return lo, hi
    down, up = np.asarray(lo).astype(np.float32), np.asarray(hi).astype(np.float32)
    down = np.where(down > lo, np.nextafter(down, np.float32(-np.inf)), down)
    up = np.where(up < hi, np.nextafter(up, np.float32(np.inf)), up)
    # Far past the largest number, even an unrounded product in an FMA would give infinity.
    return np.where(lo > 4 * LARGEST["f32"], np.inf, down), np.where(hi < -4 * LARGEST["f32"], -np.inf, up)


def nearest(x, dtype):
    """Round to a float type, once. A narrow type is searched, since conversions to it go through f32."""
    if dtype in ("f32", "f64"):
        return np.asarray(x).astype(NUMPY[dtype]).astype(np.float64)
    x = np.asarray(x).astype(np.longdouble)
    if dtype == "e8m0":
        power = np.ldexp(1.0, np.maximum(np.frexp(x / 1.5)[1], -127))
        return np.where((x > 0) & (x < 1.5 * 2.0**127), power, np.nan)
    grid = _GRIDS[dtype]
    size = np.minimum(np.abs(np.where(np.isnan(x), 0, x)), grid[-1])
    above = np.clip(np.searchsorted(grid, size), 1, len(grid) - 1)
    middle = (grid[above] + grid[above - 1]) / 2
    chosen = np.where((size > middle) | ((size == middle) & (above % 2 == 0)), above, above - 1)
    value = grid[chosen] if dtype in STORED else np.where(chosen == len(grid) - 1, np.inf, grid[chosen])
    return np.where(np.isnan(x), np.nan, np.copysign(value, x)).astype(np.float64)


def _grid(dtype, count, beyond):
    bits = np.arange(count, dtype=np.uint8 if dtype in STORED else np.uint16)
    return np.array([*bits.view(NUMPY[dtype]).astype(np.float64), *beyond], np.longdouble)


_GRIDS = {
    "fp8": _grid("fp8", 0x7F, []),
    "e5m2": _grid("e5m2", 0x7C, []),
    "f16": _grid("f16", 0x7C00, [2.0**16]),
    "bf16": _grid("bf16", 0x7F80, [2.0**128]),
}


def truncated(x, dtype):
    limits = np.iinfo(NUMPY[dtype])
    wide = np.nan_to_num(np.asarray(x).astype(np.longdouble), nan=0)
    return np.clip(np.trunc(wide), limits.min, limits.max).astype(NUMPY[dtype])


def hull(corners):
    """The least interval over candidate results. One NaN among numbers leaves the result open."""
    corners = np.stack(np.broadcast_arrays(*corners))
    nan = np.isnan(corners)
    return corners.min(0), corners.max(0), nan.any(0) & ~nan.all(0)
