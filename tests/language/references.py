"""Each scalar function and cast on NumPy arrays, in the type of its arguments: pass f64 for a wide answer."""

import math
from functools import partial

import ml_dtypes
import numpy as np
import scipy.special

from tests.language import philox
from tests.language.oracle_rows import descending
from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS


def _divmod(a, b):
    """Spelled out, so that infinities, signed zeros and overflow do not depend on NumPy's version."""
    zero, one = np.zeros_like(b), np.ones_like(b)
    if a.dtype.kind != "f":
        negates = (b < zero) & (b + one == zero)
        safe = np.where((b == zero) | negates, one, b)
        quotient = a // safe
        return np.where(b == zero, zero, np.where(negates, zero - a, quotient)), a - quotient * safe
    rest = np.fmod(a, b)
    moved = (rest != 0) & ((rest < 0) != (b < 0))
    near = (a - rest) / b - np.where(moved, one, zero)
    below = np.floor(near)
    quotient = np.where(near == 0, np.copysign(zero, a / b), np.where(near - below > 0.5, below + 1, below))
    return np.where(b == 0, a / b, quotient), np.where(rest == 0, np.copysign(zero, b), np.where(moved, rest + b, rest))


def _power(a, b):
    if a.dtype.kind == "f":
        return np.power(a, b)
    one = np.ones_like(a)
    result, base = one, a
    for bit in range(8 * a.dtype.itemsize):
        result, base = np.where((b >> bit) & 1 == 1, result * base, result), base * base
    return np.where((b < 0) & (a != one) & ((a >= 0) | (a + one != 0)), one - one, result)


def _shift(a, b, left):
    inside = (b >= 0) & (b < 8 * a.dtype.itemsize)
    count, zero = np.where(inside, b, np.zeros_like(b)), np.zeros_like(a)
    return np.where(inside, a << count, zero) if left else np.where(inside, a >> count, np.where(a < 0, ~zero, zero))


def _lgamma(x):
    wide = x.astype(np.float64)
    result = np.where(np.abs(wide) < 1e-300, -np.log(np.abs(wide)), scipy.special.gammaln(wide))
    return np.where(np.isinf(x), np.inf, result).astype(x.dtype)


def _nibble(x):
    """ml_dtypes takes an f64 through f32, so a value that lands on a tie there is first moved off it."""
    near = x.astype(np.float32)
    off = np.nextafter(near, np.where(x > near, np.inf, -np.inf).astype(np.float32))
    return np.where((near != x) & (near * 4 % 1 == 0), off, near).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)


# Every other function is the one that its row names in NumPy or SciPy.
_SPELLED_OUT = {
    "floordiv": lambda a, b: _divmod(a, b)[0],
    "mod": lambda a, b: _divmod(a, b)[1],
    "pow": _power,
    "shl": partial(_shift, left=True),
    "shr": partial(_shift, left=False),
    "sign": lambda x: np.where(x != x, x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)),
    "philox": philox.words,
    "fma": lambda a, b, c: (a.astype("float64") * b + c).astype(a.dtype),
    "erfc": lambda x: np.vectorize(math.erfc, otypes=[x.dtype])(x),  # SciPy's is hundreds of ulps off in the tail
    "lgamma": _lgamma,
    "ldexp": lambda x, n: np.ldexp(x, np.nan_to_num(n).clip(-9999, 9999).astype(np.int32)),
    "pack_fp4": lambda even, odd: _nibble(even) | _nibble(odd) << 4,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def row_reference(kind, x, axis, length):
    """A `RowWise` node, whose result is `length` long on that axis."""
    rows = np.moveaxis(x, axis, -1)
    if kind == "bincount":
        result = (rows[..., None] == np.arange(length)).sum(-2)
    elif kind.startswith("top_"):
        order = descending(rows)[..., :length]
        result = order if kind == "top_indices" else np.take_along_axis(rows, order, -1)
    else:
        result = getattr(np, kind)(rows.astype(np.float64) if x.dtype.kind == "f" else rows, -1)
    return np.moveaxis(result, -1, axis)


def reference(op, *args):
    name = SCALAR_FUNCTIONS[op].numpy or op
    return (_SPELLED_OUT.get(op) or getattr(np, name, None) or getattr(scipy.special, name))(*args)


def bitcast_reference(x, source, target):
    return x.astype(source.numpy_name).view(target.numpy_name).astype(target.compute.numpy_name)


def cast_reference(x, dtype):
    """Values of the narrow floats come and go in arrays of a wider float."""
    if dtype is DType.BOOL:
        return x != 0
    if dtype.is_integer and x.dtype.kind == "f":
        (low, high), x = dtype.limits, x.astype("float64")
        above = x >= float(high)
        inside = np.where(above | (x != x), 0.0, np.maximum(x, float(low))).astype(dtype.numpy_name)
        return np.where(above, np.full_like(inside, high), inside)
    if dtype is dtype.compute:
        return x.astype(dtype.numpy_name)
    if x.dtype == "int64":
        sticky = (x | ((x & 0x7FF) + 0x7FF)) & ~0x7FF
        x = np.where((x >= 2**53) | (x <= -(2**53)), sticky, x)
    (digits, least, largest, saturates), x = dtype.format, x.astype("float64")
    exponent = np.clip(np.frexp(x)[1], least + 1, 129) - digits
    rounded = np.ldexp(np.rint(np.ldexp(x, -exponent)), exponent)
    if dtype.format.is_scale:
        return np.where((x > 0) & (rounded <= largest), np.maximum(rounded, 2.0**least), np.nan).astype("float32")
    beyond = np.copysign(largest if saturates else np.inf, x)
    return np.where(np.abs(rounded) > largest, beyond, rounded).astype("float32")


def map_reference(node, *args):
    if node.op == "bitcast":
        return bitcast_reference(*args, node.args[0].dtype, node.dtype)
    return cast_reference(*args, node.dtype) if node.op == "cast" else reference(node.op, *args)


def put_reference(node, args, symbols):
    """A `Put` of the graph, on the values of its operands."""
    value, *indices = args[: 1 + len(node.indices)]
    if node.base is None:
        return value
    lands, picks = np.ones(value.shape, bool), []
    for index, length in zip(indices, [extent.evaluate(symbols) for extent in node.lengths], strict=True):
        lands &= (index >= -length) & (index < length)
        picks.append(index % max(length, 1))
    grid = {f"i{axis}": coord for axis, coord in enumerate([*np.indices(value.shape), *picks])} | symbols
    result = args[-1].copy()
    result[tuple(np.broadcast_to(coord.evaluate(grid), value.shape)[lands] for coord in node.coords)] = value[lands]
    return result
