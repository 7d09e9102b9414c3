"""An oracle that shares nothing with the compiler: it runs a test's program as Python, on NumPy intervals."""

import functools
import math
import operator

import numpy as np
import scipy.special

from tests.language import oracle_reductions as reductions
from tests.language import oracle_rows as row_wise
from tests.language import philox
from tests.language.intervals import (
    FLOATS,
    NUMPY,
    STORED,
    Interval,
    compute_type,
    dtype_name,
    hull,
    nearest,
    outward,
    truncated,
)
from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS

ORDER = ["bool", "u8", "i8", "i16", "u16", "i32", "u32", "i64", "f16", "bf16", "f32", "f64"]
MIXED = {frozenset(["u8", "i8"]): "i32", frozenset(["f16", "bf16"]): "f32"}
MIXED |= {frozenset(["u16", signed]): "i32" for signed in ("i8", "i16")}
MIXED |= {frozenset(["u32", signed]): "i64" for signed in ("i8", "i16", "i32")}
GROWING = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "tanh", "sqrt", "log", "log2", "log1p")},
    **{"sinh": np.sinh, "cosh": np.cosh, "erf": scipy.special.erf, "sigmoid": scipy.special.expit},
}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")


class Tensor(Interval):
    fast = False

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(item, Tensor) for item in key):
            return self.moved(lambda array: array[key])
        padded, positions, axis = self, [], 0
        skipped = len(self.shape) - sum(item is not None and item is not ... for item in key)
        for item in key:
            if isinstance(item, Tensor):
                padded, item = _with_blanks(padded, axis, item)
            positions.append(item)
            axis += skipped if item is ... else item is not None
        return padded.moved(lambda array: array[tuple(positions)])

    def __setitem__(self, key, value):
        """For indices that are sure. No other name sees the write."""
        size = self.lo.size
        places = exact(np.arange(1, size + 1).reshape(self.shape))[key]  # 0 where an index is out of range
        assert not places.unsure.any()
        value = cast(value, self.dtype)
        for end in ("lo", "hi", "wild"):
            old = getattr(self, end)
            flat = np.concatenate([np.zeros(1, old.dtype), old.ravel()])
            flat[places.lo] = np.broadcast_to(getattr(value, end), places.shape)
            setattr(self, end, flat[1:].reshape(old.shape))

    def reshape(self, *shape):
        return self.moved(lambda array: array.reshape(*shape))

    def transpose(self, *order):
        return self.moved(lambda array: array.transpose(*order))

    @property
    def T(self):
        return self.moved(np.transpose)

    def __neg__(self):
        return Tensor(self.dtype, -self.hi, -self.lo, self.wild) if self.is_float else _on_integers(np.negative, self)

    def __invert__(self):
        return _on_integers(np.invert, self)


def exact(array):
    array = array.copy()  # an in-place call must not change what was expected of it
    return Tensor(dtype_name(array), array, array, False)


def _with_blanks(x, axis, index):
    """`x` with a blank and a wild element after `axis`, and the index with those for its bad and unsure entries."""
    n, width = x.shape[axis], [(0, 2 * (k == axis)) for k in range(len(x.shape))]
    lo, hi = (np.pad(end, width, constant_values=np.nan if x.is_float else 0) for end in (x.lo, x.hi))
    wild = np.pad(x.wild, width)
    np.moveaxis(wild, axis, 0)[n + 1] = True
    position = index.lo.astype(np.int64)
    position = np.where((position >= -n) & (position < n), position % max(n, 1), n)
    return Tensor(x.dtype, lo, hi, wild), np.where(index.unsure, n + 1, position)


def promoted(*values):
    dtype = "bool"
    for value in values:
        if isinstance(value, Tensor):
            dtype = MIXED.get(frozenset([dtype, value.dtype])) or max(dtype, value.dtype, key=ORDER.index)
    if dtype not in FLOATS and any(isinstance(value, float) for value in values):
        return "f32"
    return "i64" if dtype == "bool" and any(type(value) is int for value in values) else dtype


def cast(x, dtype):
    if not isinstance(x, Interval):
        x = exact(np.array(x))
    if dtype == "bool":
        return Tensor(dtype, (x.lo > 0) | (x.hi < 0) | x.nan, (x.lo != 0) | (x.hi != 0), x.wild)
    if dtype == x.dtype in STORED:
        return x
    if dtype in FLOATS:
        return Tensor(dtype, nearest(x.lo, dtype), nearest(x.hi, dtype), x.wild)
    if x.is_float:
        return Tensor(dtype, truncated(x.lo, dtype), truncated(x.hi, dtype), x.wild)
    return Tensor(
        dtype, x.lo.astype(NUMPY[dtype]), x.hi.astype(NUMPY[dtype]), x.wild if x.dtype == "bool" else x.unsure
    )


def _operands(values, dtype):
    return [cast(cast(v, dtype) if isinstance(v, Tensor) else v, compute_type(dtype)) for v in values]


def _on_integers(function, *args):
    result = function(*(arg.lo for arg in args))
    return Tensor(dtype_name(result), result, result, functools.reduce(np.logical_or, [arg.unsure for arg in args]))


def _holds_zero(x):
    return (x.lo <= 0) & (x.hi >= 0)


def binary(name, a, b):
    dtype = promoted(a, b)
    if name == "truediv" and dtype not in FLOATS:
        dtype = "f32"
    working = dtype
    if dtype not in FLOATS and dtype != "bool":
        limits = np.iinfo(NUMPY[dtype])
        if any(type(value) is int and not limits.min <= value <= limits.max for value in (a, b)):
            working = "i64"
    x, y = _operands((a, b), working)
    if name in COMPARISONS:
        return _compare(name, x, y)
    if name in ("maximum", "minimum"):
        function = getattr(np, name)
        return cast(Tensor(x.dtype, function(x.lo, y.lo), function(x.hi, y.hi), x.wild | y.wild), dtype)
    if dtype in FLOATS:
        return cast(_on_floats(name, x, y), dtype)
    if dtype == "bool" and name not in ("add", "mul", "and", "or", "xor"):
        raise TypeError(f"{name} of bools")
    if name == "pow":  # NumPy refuses negative exponents
        if isinstance(b, int) and b < 0:
            raise ValueError("a negative power of an integer")
        y = Tensor(y.dtype, np.maximum(y.lo, 0), y.hi, y.unsure | (y.lo < 0))
    return cast(_on_integers(getattr(operator, f"__{name}__"), x, y), dtype)


def _compare(name, x, y):
    if name in ("eq", "ne"):
        sure, maybe = (x.lo == y.hi) & (x.hi == y.lo), (x.lo <= y.hi) & (y.lo <= x.hi)
        return Tensor("bool", *((sure, maybe) if name == "eq" else (~maybe, ~sure)), x.wild | y.wild)
    ends = getattr(operator, name)(x.hi, y.lo), getattr(operator, name)(x.lo, y.hi)
    return Tensor("bool", ends[0] & ends[1], ends[0] | ends[1], x.wild | y.wild)


def _on_floats(name, x, y):
    function = getattr(operator, name)
    lo, hi, wild = hull([function(p, q) for p in (x.lo, x.hi) for q in (y.lo, y.hi)])
    ulps = 0.0
    if name == "mul":
        wild |= (_holds_zero(x) & np.isinf(y.size) & x.unsure) | (_holds_zero(y) & np.isinf(x.size) & y.unsure)
        if x.dtype == "f64":  # an FMA leaves the product unrounded
            short = (x.lo == x.lo.astype(np.float32)) & (y.lo == y.lo.astype(np.float32)) & ~x.unsure & ~y.unsure
            lo, hi = (np.where(short, *ends) for ends in zip((lo, hi), outward(lo, hi, "f64", 0.5), strict=True))
    elif name == "truediv":  # the sign of a zero that a maximum or a sum gave is not specified
        ulps = 2.0 * (Tensor.fast and x.dtype == "f32")
        wild = wild | (_holds_zero(y) & ~np.isnan(lo)) | (_holds_zero(y) & y.unsure)
    elif name == "pow":
        ulps = 4.0
        wild |= (x.lo <= 0) & (y.unsure | (x.unsure & ((x.hi >= 0) | (y.lo % 1 != 0))))
        wild |= ((x.lo == 0) & (y.lo < 0)) | ((x.lo == -np.inf) & (y.lo % 1 != 0))
        if y.lo.size == 1 and y.lo.item() in (2, 3, 4):  # a product, which may cross zero
            lo = np.where(_holds_zero(x), np.minimum(lo, 0), lo)
            wild = np.zeros_like(wild)
    elif name in ("floordiv", "mod"):
        # Where the quotient is too large to be exact, its rounding picks among several integers.
        ulps, wild = 2.0 * np.any(np.abs(lo) > 2**20), wild | x.unsure | y.unsure | _holds_zero(y)
    return Tensor(x.dtype, *outward(lo, hi, x.dtype, ulps), wild | x.wild | y.wild)


def _floating(function):
    """Compute in f32 or f64, and round once to the result's type."""

    def wrapped(x, *args, **keywords):
        dtype = promoted(x, 0.0) if isinstance(x, Tensor) else "f64"
        return cast(function(*_operands([x], dtype), *args, **keywords), dtype)

    return wrapped


def _growing(name, x):
    function, error = GROWING[name], SCALAR_FUNCTIONS[name].bound(DType(x.dtype), Tensor.fast)
    ulps = max(error.ulps, 1) + error.slope * np.minimum(np.nan_to_num(x.size), 200)
    absolute = error.absolute
    if name in ("exp", "exp2", "sigmoid"):
        absolute = 2.0**-126 if x.dtype == "f32" else 2.0**-1022
    lo, hi = outward(function(x.lo), function(x.hi), x.dtype, ulps, absolute)
    if name in ("exp", "exp2", "sigmoid", "sqrt"):
        lo, hi = np.maximum(lo, 0), np.where(x.hi == -np.inf, function(x.hi), hi)
    return Tensor(x.dtype, lo, hi, x.wild)


def _rsqrt(x):
    return Tensor(x.dtype, *outward(x.hi**-0.5, x.lo**-0.5, x.dtype, 2), x.wild | _holds_zero(x) | (x.lo == -np.inf))


def _wave(function, x):
    width = np.where(x.unsure, x.hi - x.lo, 0)
    lo, hi = outward(function(x.lo) - width, function(x.lo) + width, x.dtype, 2)
    return Tensor(x.dtype, lo, hi, x.wild | (x.unsure & np.isinf(x.size)))


def _abs(x):
    if not x.is_float:
        return _on_integers(np.abs, x)
    return Tensor(x.dtype, np.where(_holds_zero(x), 0, np.minimum(abs(x.lo), abs(x.hi))), x.size, x.wild)


def _steps(function, x):
    if x.dtype == "bool" or (not x.is_float and function is not np.sign):
        return x
    return Tensor(x.dtype, function(x.lo), function(x.hi), x.wild)


def _classify(function, x):
    ends = function(x.lo), function(x.hi)
    return Tensor("bool", ends[0] & ends[1], ends[0] | ends[1], x.wild | ((x.lo == -np.inf) & (x.hi == np.inf)))


def where(condition, a, b):
    condition, dtype = cast(condition, "bool"), promoted(a, b)
    x, y = _operands((a, b), dtype)
    lo, hi, wild = (np.where(condition.lo, *pair) for pair in ((x.lo, y.lo), (x.hi, y.hi), (x.wild, y.wild)))
    either = Tensor(x.dtype, np.minimum(x.lo, y.lo), np.maximum(x.hi, y.hi), x.wild | y.wild | x.nan | y.nan)
    ends = (np.where(condition.unsure, *pair) for pair in ((either.lo, lo), (either.hi, hi), (either.wild, wild)))
    return cast(Tensor(x.dtype, *ends), dtype)


def _join(function, parts, axis=0):
    dtype = parts[0].dtype if all(part.dtype == parts[0].dtype in STORED for part in parts) else promoted(*parts)
    parts = [cast(part, dtype) for part in parts]
    return Tensor(dtype, *(function([getattr(part, end) for part in parts], axis) for end in ("lo", "hi", "wild")))


def _uniform(seed, counter):
    seed, counter = cast(seed, "i64"), cast(counter, "i64")
    numbers = philox.uniform(seed.lo, counter.lo).astype(np.float64)
    return Tensor("f32", numbers, numbers, seed.unsure | counter.unsure)


def take_along_axis(x, index, axis):
    padded, position = _with_blanks(x, range(len(x.shape))[axis], index)
    return padded.moved(lambda array: np.take_along_axis(array, position, axis))


def _reduce(kind, x, axis=None, keepdims=False):
    rank = len(x.shape)
    axes = tuple(range(rank)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, rank)
    kept = [extent for k, extent in enumerate(x.shape) if k not in axes]
    count = math.prod(x.shape[k] for k in axes)
    rows = x.moved(lambda array: np.moveaxis(array, sorted(axes), range(-len(axes), 0)).reshape(*kept, count))
    dtype = x.dtype
    if kind in ("any", "all"):
        rows, dtype = cast(rows, "bool"), "bool"
    elif kind in ("sum", "prod") and not x.is_float:
        rows, dtype = cast(rows, "i64"), "i64"
    result = getattr(reductions, f"{kind}_of")(cast(rows, compute_type(dtype)))
    result = Tensor(result.dtype, result.lo, result.hi, result.wild)
    if x.is_float and result.is_float:
        result = cast(result, dtype)
    return result.moved(lambda array: np.expand_dims(array, axes)) if keepdims else result


def _along(x, axis, function, *args):
    """For a function of rows that gives an interval, or several."""
    results = function(x.moved(lambda array: np.moveaxis(array, axis, -1)), *args)
    parts = [Tensor(**vars(part)).moved(lambda array: np.moveaxis(array, -1, axis)) for part in np.ravel(results)]
    return parts if len(parts) > 1 else parts[0]


def _scan(kind, x, axis=None):
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    dtype = x.dtype if x.is_float else "i64"
    return cast(_along(cast(x, compute_type(dtype)), axis, getattr(row_wise, f"{kind}_of")), dtype)


def _mean(x, axis=None, keepdims=False, ddof=0):
    total = _reduce("sum", x, axis, keepdims)
    count = max(x.lo.size // max(total.lo.size, 1) - ddof, 0)
    if count == 0:
        return Tensor(x.dtype, total.lo / 0, total.hi / 0, total.unsure)
    return total / count


def _var(x, axis=None, keepdims=False, ddof=0):
    return _mean((x - _mean(x, axis, True)) ** 2, axis, keepdims, ddof)


def _shifted(x, axis):
    top = _reduce("top", x, axis, True)
    return top, _reduce("sum", _growing("exp", x - top), axis, True)


def _softmax(x, axis):
    top, total = _shifted(x, axis)
    quotient = _growing("exp", x - top) / total  # which may be a product with the reciprocal
    return Tensor(x.dtype, *outward(quotient.lo, quotient.hi, x.dtype, 2), quotient.wild)


def _log_softmax(x, axis):
    top, total = _shifted(x, axis)
    return x - top - _growing("log", total)


def _logsumexp(x, axis=None, keepdims=False):
    top, total = _shifted(x, axis)
    result = where(_classify(np.isinf, top), top, top + _growing("log", total))
    return result if keepdims else result.moved(lambda array: np.squeeze(array, axis))


for _name in (*BINARY, *COMPARISONS):
    setattr(Tensor, f"__{_name}__", lambda a, b, name=_name: binary(name, a, b))
    setattr(Tensor, f"__r{_name}__", lambda a, b, name=_name: binary(name, b, a))

_PLAIN = ("sum", "prod", "max", "min", "any", "all", "argmax", "argmin")
FUNCTIONS = {
    **{name: functools.partial(cast, dtype=name) for name in NUMPY},
    **{name: _floating(functools.partial(_growing, name)) for name in GROWING},
    **{name: _floating(functools.partial(_wave, getattr(np, name))) for name in ("sin", "cos")},
    **{name: functools.partial(_steps, getattr(np, name)) for name in ("floor", "ceil", "rint", "sign")},
    **{name: functools.partial(_classify, getattr(np, name)) for name in ("isnan", "isinf", "isfinite")},
    **{name: functools.partial(binary, name) for name in ("maximum", "minimum")},
    **{name: functools.partial(_reduce, name) for name in _PLAIN},
    **{name: functools.partial(_join, getattr(np, name)) for name in ("concatenate", "stack")},
    **{"mean": _floating(_mean), "var": _floating(_var), "logsumexp": _floating(_logsumexp)},
    **{"softmax": _floating(_softmax), "log_softmax": _floating(_log_softmax), "rsqrt": _floating(_rsqrt)},
    **{
        "abs": _abs,
        "where": where,
        "take_along_axis": take_along_axis,
        "inf": math.inf,
        "nan": math.nan,
        "pi": math.pi,
    },
    "std": _floating(lambda *args, **keywords: _growing("sqrt", _abs(_var(*args, **keywords)))),
    "cosh": _floating(lambda x: _growing("cosh", _abs(x))),
    "relu": lambda x: binary("maximum", x, 0),
    "clip": lambda x, low, high: binary("minimum", binary("maximum", x, low), high),
    "silu": _floating(lambda x: x * _growing("sigmoid", x)),
    "softplus": _floating(lambda x: binary("maximum", x, 0) + _growing("log1p", _growing("exp", -_abs(x)))),
    "gelu": _floating(lambda x: x * 0.5 * (1 + _growing("erf", x * 0.5**0.5))),
    "uniform": _uniform,
    "rms_norm": _floating(lambda x, eps: x * _rsqrt(_mean(x * x, -1, True) + eps)),
    **{name: functools.partial(_scan, name) for name in ("cumsum", "cumprod")},
    "topk": lambda x, k, axis=-1: _along(x, axis, row_wise.topk_of, k),
    "bincount": lambda ids, bins: _along(ids, -1, row_wise.bincount_of, bins),
    "arange": lambda *bounds: exact(np.arange(*bounds)),
}


def execute(program, variables, fast=False):
    """Run a test's own program, in the clean spelling, and add its variables to `variables`."""
    from tests.language import oracle_library  # which is built on this module

    Tensor.fast = fast
    with np.errstate(all="ignore"):
        exec(program, FUNCTIONS | oracle_library.FUNCTIONS, variables)


def results_of(document):
    return [*document.get("outputs", ()), *document.get("updates", ())]


def expected(document, sizes, arrays, scalars=None):
    """The allowed results of a clean document, for these values of all its sizes and these inputs."""
    defaults = document.get("scalars", {}).items()
    variables = sizes | {
        name: value["default"] if isinstance(value, dict) else float(value) for name, value in defaults
    }
    with np.errstate(all="ignore"):
        variables |= (scalars or {}) | {
            name: exact(array) for name, array in zip(document["inputs"], arrays, strict=True)
        }
    execute(document["program"], variables, document.get("math") == "fast")
    return [variables[name] for name in results_of(document)]


def assert_allowed(names, results, allowed):
    for name, result, interval in zip(names, results, allowed, strict=True):
        got, wanted = (dtype_name(result), result.shape), (interval.dtype, interval.shape)
        assert got == wanted, f"{name} is {got}, expected {wanted}"
        with np.errstate(all="ignore"):
            wrong = np.argwhere(interval.outside(result))
        if len(wrong):
            at = tuple(map(int, wrong[0]))
            raise AssertionError(
                f"{name}{list(at)} is {result[at].astype(interval.lo.dtype)}, outside [{interval.lo[at]}, "
                f"{interval.hi[at]}]; {len(wrong)} of {result.size} elements are wrong"
            )
