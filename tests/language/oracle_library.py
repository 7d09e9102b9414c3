"""The oracle's rarer functions, bit formats and shape helpers."""

import functools
import math

import ml_dtypes
import numpy as np
import scipy.special

from tests.language import oracle
from tests.language.intervals import FLOATS, NUMPY, STORED, ULP, hull, outward
from tests.language.oracle import Tensor, cast, promoted, where
from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS

NIBBLES = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float64)


def _zero_or_nan(x):
    """Where the sign is not specified."""
    return ~((x.lo > 0) | (x.hi < 0))


# Each is right at the corners of its operands, except where the second function holds.
AT_CORNERS = {
    **{name: (getattr(np, name), lambda x: False) for name in ("arctan", "arcsinh", "arccosh", "cbrt", "log10")},
    **{name: (getattr(np, name), lambda x: (x.lo < -1) & (x.hi > 1)) for name in ("arcsin", "arccos", "arctanh")},
    "erfinv": (scipy.special.erfinv, lambda x: (x.lo < -1) & (x.hi > 1)),
    "erfc": (np.vectorize(math.erfc, otypes=[float]), lambda x: False),
    "tan": (np.tan, lambda x: x.unsure & ~((x.hi - x.lo < 3) & (np.tan(x.lo) <= np.tan(x.hi)))),
    "lgamma": (scipy.special.gammaln, lambda x: (x.unsure & (x.lo < 1.5)) | (x.lo == -np.inf) | (x.size < 1e-300)),
    "arctan2": (np.arctan2, lambda y, x: _zero_or_nan(y) & ~(x.lo > 0)),
    "hypot": (np.hypot, lambda a, b: (a.unsure & _zero_or_nan(a)) | (b.unsure & _zero_or_nan(b))),
    "copysign": (np.copysign, lambda a, b: _zero_or_nan(b) | (a.unsure & _zero_or_nan(a))),
    "fmod": (np.fmod, lambda a, b: a.unsure | b.unsure),
    "fmax": (np.fmax, lambda a, b: False),
    "fmin": (np.fmin, lambda a, b: False),
}


def _at_corners(name, *values):
    if name in ("fmax", "fmin", "fmod") and (dtype := promoted(*values)) not in FLOATS:
        if name == "fmod" and dtype == "bool":
            raise TypeError("fmod of bools")
        return oracle._on_integers(getattr(np, name), *oracle._operands(values, dtype))
    dtype = promoted(*values, 0.0) if any(isinstance(value, Tensor) for value in values) else "f64"
    args, (function, unknown) = oracle._operands(values, dtype), AT_CORNERS[name]
    corners = [[p] for p in (args[0].lo, args[0].hi)]
    corners = [[*first, q] for first in corners for q in (args[1].lo, args[1].hi)] if len(args) > 1 else corners
    lo, hi, wild = hull([function(*corner) for corner in corners])
    wide, error = args[0].dtype, SCALAR_FUNCTIONS[name].bound(DType(args[0].dtype), False)
    absolute = ULP[wide] * (error.below_zero * (args[0].lo < 0) + 8 * (name == "lgamma"))
    wild = functools.reduce(np.logical_or, [wild, unknown(*args), *(arg.wild for arg in args)])
    return cast(Tensor(wide, *outward(lo, hi, wide, error.ulps, absolute), wild), dtype)


def _ldexp(x, exponent):
    def scaled(wide):
        counts = [np.clip(end.astype(np.float64), -9999, 9999).astype(np.int32) for end in (exponent.lo, exponent.hi)]
        lo, hi, wild = hull([np.ldexp(end, count) for end in (wide.lo, wide.hi) for count in counts])
        return cast(Tensor(wide.dtype, lo, hi, wild | wide.wild | exponent.wild), wide.dtype)

    return oracle._floating(scaled)(x)


def _signbit(x):
    return Tensor("bool", x.hi < 0, x.hi < 0, x.wild | (_zero_or_nan(x) & (x.is_float | x.unsure)))


def _bitcast(x, target):
    dtype = target.keywords["dtype"]
    bits = x.lo.astype(NUMPY[x.dtype])
    if bits.itemsize != np.dtype(NUMPY[dtype]).itemsize:
        raise TypeError("a bitcast between widths")
    return Tensor(dtype, *[bits.view(NUMPY[dtype])] * 2, x.unsure | (_zero_or_nan(x) & x.is_float))


def _pack_fp4(x):
    def codes(end):
        distance = np.abs(np.minimum(np.abs(end), 6)[..., None] - NIBBLES[:8])
        order = np.array([0, 2, 4, 6, 1, 3, 5, 7])  # a tie goes to the first, which is even
        return order[np.argmin(distance[..., order], -1)] + 8 * (end < 0)

    if x.shape[-1] % 2:
        raise ValueError("an odd axis")
    x = cast(x, promoted(x, 0.0))
    nibbles, wild = codes(x.lo), x.wild | _zero_or_nan(x) | (codes(x.lo) != codes(x.hi))
    return Tensor("u8", *[nibbles[..., ::2] + 16 * nibbles[..., 1::2]] * 2, wild[..., ::2] | wild[..., 1::2])


def _unpack_fp4(x):
    values = NIBBLES[np.stack([x.lo & 15, x.lo >> 4], -1)].reshape(*x.shape[:-1], 2 * x.shape[-1])
    return Tensor("f32", values, values, np.repeat(x.unsure, 2, -1))


def _pad(x, widths):
    fill = 2.0**-127 if x.dtype == "e8m0" else 0
    return Tensor(x.dtype, *(np.pad(end, widths, constant_values=fill) for end in (x.lo, x.hi)), np.pad(x.wild, widths))


def _moving(function):
    return lambda x, *args: x.moved(lambda array: function(array, *args))


def _tril(x, diagonal):
    if len(x.shape) < 2 or x.dtype in STORED:
        raise TypeError("no triangle")
    return x.moved(lambda array: np.tril(array, diagonal))


def _nansum(x, axis):
    numbers = where(oracle.FUNCTIONS["isnan"](x), 0, x) if x.is_float else x
    return oracle.FUNCTIONS["sum"](numbers, axis)


FUNCTIONS = {
    **{name: functools.partial(_at_corners, name) for name in AT_CORNERS},
    **{name: _moving(getattr(np, name)) for name in ("broadcast_to", "flip", "roll", "tile")},
    **{"ldexp": _ldexp, "signbit": _signbit, "bitcast": _bitcast, "pack_fp4": _pack_fp4, "unpack_fp4": _unpack_fp4},
    **{"pad": _pad, "repeat_interleave": _moving(np.repeat), "tril": _tril, "nansum": _nansum},
    "trunc": functools.partial(oracle._steps, np.trunc),
    "leaky_relu": oracle._floating(lambda x: where(x > 0, x, x * 0.01)),
    "elu": oracle._floating(lambda x: where(x > 0, x, oracle.FUNCTIONS["expm1"](x))),
}
