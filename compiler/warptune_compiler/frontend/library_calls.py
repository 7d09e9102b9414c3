"""How NumPy and PyTorch spell the composites, and the operators that they also offer by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.dtypes import F64, DType
from ..core.scalar import SCALAR_FUNCTIONS
from ..language import composites, norms, reductions
from ..language.elementwise import apply, cast, clip
from ..language.faults import Fault
from .call_site import CallSite
from .dialects import Dialect

Handler = Callable[[CallSite], Any]


def _by_signature(function: Callable[..., Any], positional: int | None = None) -> Handler:
    """A composite's parameters are those of its formula."""

    def bound(site: CallSite) -> Any:
        parameters = inspect.signature(function).parameters.values()
        optional = {each.name: each.default for each in parameters if each.default is not each.empty}
        required = [each.name for each in parameters if each.name not in optional]
        return function(site.build, *site.not_in_place().bind(*required, positional=positional, **optional))

    return bound


def _by_dialect(torch: Handler, others: Handler) -> Handler:
    return lambda site: (torch if site.dialect is Dialect.TORCH else others)(site)


def _operator(op: str) -> Handler:
    return lambda site: apply(site.build, op, *site.bind(*("x", "other")[: SCALAR_FUNCTIONS[op].arity]))


def _refuse(message: str, hint: str) -> Handler:
    def refuse(site: CallSite) -> Any:
        raise Fault(message, hint)

    return refuse


def _add_or_sub(site: CallSite) -> Any:
    x, other, alpha = site.bind("x", "other", positional=2, alpha=1)
    op, operands = ("sub", (other, x)) if site.function == "rsub" else (site.function, (x, other))
    return apply(site.build, op, *operands) if alpha == 1 else composites.add_scaled(site.build, *operands, alpha, op)


def _div(site: CallSite) -> Any:
    x, other, mode = site.bind("x", "other", positional=2, rounding_mode=None)
    if mode == "trunc":
        return composites.truncated_quotient(site.build, x, other)
    if mode not in (None, "floor"):
        raise Fault(f"rounding_mode must be None, 'floor' or 'trunc', not {site.build.describe(mode)}")
    return apply(site.build, "floordiv" if mode else "div", x, other)


def _clamp_one_side(site: CallSite) -> Any:
    x, bound = site.bind("x", site.name.removeprefix("clamp_"))
    site.build.dtype_of(bound)
    return clip(site.build, x, bound, None) if site.name == "clamp_min" else clip(site.build, x, None, bound)


def _softplus(site: CallSite) -> Any:
    """Only PyTorch's has a threshold, and so the bare name has too."""
    if site.dialect is Dialect.NUMPY:
        return composites.logaddexp(site.build, *site.bind("x"), 0)
    return _by_signature(composites.softplus)(site)


def _softmin(site: CallSite) -> Any:
    x, axis = site.bind("x", "axis")
    return reductions.normalise(site.build, "softmax", apply(site.build, "neg", x), site.build.integer(axis, "an axis"))


def _cast_method(dtype: DType) -> Handler:
    def convert(site: CallSite) -> Any:
        if not site.method:
            raise Fault(f"{site.name} means different types in NumPy and PyTorch", "write i8(x) or u8(x)")
        return cast(site.build, site.bind("x")[0], dtype)

    return convert


def _skipping_nan(function: Callable[..., Any]) -> Handler:
    def reduce(site: CallSite) -> Any:
        x, axis, keepdims, dtype = site.bind("x", positional=2, axis=None, keepdims=False, dtype=None)
        site.check_some_axes(axis)
        if dtype is not None and not site.dtype(dtype).is_float and site.build.dtype_of(x).is_float:
            raise Fault(f"the dtype of {site.name} must be a float", "for an integer, cast the result")
        return site.converted(function(site.build, site.build.tensor(site.converted(x, dtype)), axis, keepdims), dtype)

    return reduce


def _count_nonzero(site: CallSite) -> Any:
    x, axis, keepdims = site.bind("x", positional=2, axis=None, keepdims=False)
    site.check_some_axes(axis)
    return norms.count_nonzero(site.build, x, axis, keepdims)


def _norm(site: CallSite) -> Any:
    """With an order and two axes, `linalg.norm` is a norm of matrices. The other spellings are always of vectors."""
    of_vectors = site.name == "vector_norm" or site.method or site.module == "torch" or "p" in site.keywords
    value, order, axis, keepdims, dtype = site.renamed(p="ord").bind(
        "x", positional=4, ord=None, axis=None, keepdims=False, dtype=None
    )
    site.check_some_axes(axis)
    x = site.build.tensor(site.converted(value, dtype))
    axes = len(x.shape) if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if order not in (None, "fro") and axes > 1 and not of_vectors:
        message = "given an order and two axes, norm is a norm of matrices, which is not supported"
        raise Fault(message, "for the elements as one vector, write vector_norm(x, ord, axis)")
    return norms.vector_norm(site.build, x, 2 if order in (None, "fro") else order, axis, keepdims)


def _normalize(site: CallSite) -> Any:
    if site.module == "jax.nn":
        raise Fault("JAX's normalize subtracts the mean", "write layer_norm(x, x.shape[-1:])")
    x, order, axis, eps = site.bind("x", p=2, axis=1, eps=1e-12)
    replace(site, dialect=Dialect.TORCH).check_some_axes(axis)  # NumPy has no such function
    return norms.normalize(site.build, x, order, axis, eps)


_AS_DEFINED = (
    "hardtanh relu6 hardsigmoid hardswish logsigmoid mish leaky_relu prelu elu celu selu softsign tanhshrink "
    "hardshrink softshrink threshold glu logaddexp logaddexp2 xlogy xlog1py entr logit ndtr sinc mvlgamma deg2rad "
    "rad2deg frac lerp addcmul addcdiv isclose isposinf isneginf"
)
_OPERATORS = {
    name: row.name
    for row in SCALAR_FUNCTIONS.values()
    if row.operator and not row.called
    for name in (row.numpy, row.torch or row.name)
}

FUNCTIONS: dict[str, Handler] = {
    **{name: _by_signature(getattr(composites, name)) for name in _AS_DEFINED.split()},
    **{name: _operator(op) for name, op in (_OPERATORS | {"invert": "not"}).items()},
    **dict.fromkeys(["add", "sub", "rsub"], _add_or_sub),
    **dict.fromkeys(["norm", "vector_norm"], _norm),
    "div": _div,
    "equal": _by_dialect(_refuse("PyTorch's equal gives one bool", "write all(x == y), or x == y"), _operator("eq")),
    "positive": lambda site: site.build.tensor(*site.bind("x")),
    "float_power": lambda site: apply(site.build, "pow", *(cast(site.build, x, F64) for x in site.bind("x", "other"))),
    **dict.fromkeys(["clamp_min", "clamp_max"], _clamp_one_side),
    "byte": _cast_method(DType.U8),
    "char": _cast_method(DType.I8),
    "softplus": _softplus,
    "softmin": _softmin,
    "heaviside": _by_dialect(_by_signature(composites.heaviside), _by_signature(composites.heaviside_keeping_nan)),
    # NumPy's second parameter is `copy`.
    "nan_to_num": _by_dialect(_by_signature(composites.nan_to_num), _by_signature(composites.nan_to_num, 1)),
    "nansum": _skipping_nan(norms.nansum),
    "nanmean": _skipping_nan(norms.nanmean),
    "count_nonzero": _count_nonzero,
    "normalize": _normalize,
    "layer_norm": _by_signature(norms.layer_norm),
    "rms_norm": _by_signature(norms.rms_norm),
}

# Where Python's `math` differs from the array libraries.
MATH_MODULE = {"isclose": _refuse("math.isclose has other tolerances", "write isclose(x, y, rtol, atol)")}
