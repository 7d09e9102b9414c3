"""The allow-list of functions, and how each takes its arguments. `x.f(a)` is `f(x, a)`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.dtypes import DType
from ..core.index import Index, as_index
from ..core.scalar import SCALAR_FUNCTIONS
from ..language import bits, composites, extents, library, reductions, views
from ..language.elementwise import apply, cast, clip, masked_fill, plain, relu
from ..language.faults import Fault, quote
from ..language.terms import ApplyTerm, ConstantTerm, SizeTerm, Term
from ..language.uniform import uniform
from . import library_calls, names, row_calls, shape_calls, type_limits
from .call_site import CallSite, on_tensor
from .dialects import Dialect
from .hints import hint_for


def call(site: CallSite) -> Any:
    if site.dialect is Dialect.MATH and site.name in _MATH_MODULE:
        return _MATH_MODULE[site.name](site)
    if site.function in FUNCTIONS:
        return FUNCTIONS[site.function](site)
    dtype = names.find_dtype(site.name, "torch" if site.method else site.module)
    if dtype is not None:
        return cast(site.build, site.bind("x")[0], dtype)
    return _builtin_number(site)


def check_callable(name: str) -> None:
    """Refuse a function before its arguments are looked at, since it is the more basic fault."""
    if name not in FUNCTIONS and name not in names.SYNONYMS and not names.find_dtype(name, "torch"):
        names.refuse_by_name(name)
        valid = [*FUNCTIONS, *names.SYNONYMS, *(dtype.value for dtype in DType)]
        raise Fault(f"unknown function {quote(name)}", hint_for(name, valid))


def may_alias(site: CallSite) -> bool:
    """Whether a library may give a view of the tensor, or the tensor itself if there is nothing to convert."""
    if site.function in ("positive", "byte", "char"):
        return site.dialect is Dialect.TORCH
    if site.function == "flip":
        return site.dialect is not Dialect.TORCH
    if site.function in FUNCTIONS:
        return site.function in _VIEWS | shape_calls.VIEWS and site.name != "astype"
    return bool(site.method or site.module)


def is_function(name: str) -> bool:
    return name in FUNCTIONS


def _builtin_number(site: CallSite) -> Any:
    """Python's `float` and `int`, which make numbers rather than tensors."""
    (value,) = site.bind("x")
    if site.name == "float" and isinstance(value, str) and value.lower() in ("inf", "+inf", "-inf", "nan"):
        return float(value)
    if site.name == "float" and (not isinstance(value, Term) or value.weak):
        return apply(site.build, "mul", value, 1.0)
    if isinstance(value, Index) or (isinstance(value, int | float) and abs(value) < 2**63):
        return value if isinstance(value, Index) else int(value)
    if site.name == "int" and (difference := _compared_sizes(value)) is not None:
        return plain(extents.step(difference))
    return names.parse_dtype(site.name)  # which explains the ambiguity


def _compared_sizes(value: object) -> Index | None:
    """For a comparison of sizes such as `T > 4`, a size that is at least 0 exactly where it holds."""
    if not isinstance(value, ApplyTerm) or value.function not in ("ge", "gt", "le", "lt") or not value.weak:
        return None
    sides = [
        x.extent if isinstance(x, SizeTerm) else x.value if isinstance(x, ConstantTerm) else None for x in value.args
    ]
    sizes = [as_index(side) for side in sides if isinstance(side, Index | int)]
    if len(sizes) < 2:
        return None
    greater, less = sizes if value.function in ("ge", "gt") else sizes[::-1]
    return greater - less - (1 if value.function in ("gt", "lt") else 0)


def _astype(site: CallSite) -> Term:
    x, dtype = site.bind("x", "dtype")
    return cast(site.build, x, site.dtype(dtype))


def _bitcast(site: CallSite) -> Term:
    x, dtype = site.bind("x", "dtype")
    return bits.bitcast(site.build, x, site.dtype(dtype))


def _pack_fp4(site: CallSite) -> Any:
    """A printed spec gives the even and the odd elements apart."""
    x, odd = site.bind("x", odd=None)
    return bits.pack_fp4(site.build, x) if odd is None else apply(site.build, "pack_fp4", site.build.tensor(x), odd)


def _type_as(site: CallSite) -> Term:
    x, other = site.bind("x", "other")
    return cast(site.build, x, site.build.tensor(other).dtype)


def _where(site: CallSite) -> Any:
    if site.method:
        raise Fault("x.where(condition, y) is PyTorch's order of arguments", "write where(condition, x, y)")
    return apply(site.build, "where", *site.bind("condition", "x", "y"))


def _unary(site: CallSite) -> Any:
    (x,) = site.not_in_place().bind("x")
    if _gives_floats(site, site.build.dtype_of(x)):
        if isinstance(x, Term) and not x.weak:
            keeps = "abs(x)" if site.name == "fabs" else "x"
            message = f"in its library, {site.name} turns {x.dtype} into a float"
            raise Fault(message, f"write {site.name}(f32(x)) for a float, or {keeps} to keep the type")
        x = float(x) if isinstance(x, int) else x
    return apply(site.build, site.function, x)


def _round(site: CallSite) -> Any:
    x, decimals = site.bind("x", decimals=0) if site.name != "rint" else (*site.bind("x"), 0)
    return (
        _unary(replace(site, args=[x], keywords={}))
        if decimals == 0
        else composites.round_to_decimals(site.build, x, decimals)
    )


def _gives_floats(site: CallSite, dtype: DType) -> bool:
    """Whether the library turns this integer type into a float, where our `abs` and `rint` keep it."""
    if dtype.is_float:
        return False
    if site.name in ("round", "around"):
        return site.module == "scipy.special" or (dtype is DType.BOOL and bool(site.module or site.method))
    return site.name == "fabs" or (site.name == "rint" and site.dialect is Dialect.NUMPY)


def _reciprocal(site: CallSite) -> Any:
    (x,) = site.bind("x")
    if site.dialect is Dialect.NUMPY and not site.build.dtype_of(x).is_float:
        raise Fault("NumPy's reciprocal of an integer is an integer, so mostly 0", "write 1 / x for a float")
    return apply(site.build, "div", 1, x)


def _math_round(site: CallSite) -> Any:
    result = _unary(site)
    return int(result) if isinstance(result, float) and math.isfinite(result) else result


def _math_on_floats(site: CallSite) -> Any:
    x, other = site.bind("x", "other")
    return apply(site.build, site.function, float(x) if isinstance(x, int) else x, other)


def _math_prod(site: CallSite) -> Any:
    result = _reduction(site)
    if len(site.args) == 1 and not site.keywords and len(site.build.tensor(site.args[0]).shape) > 1:
        raise Fault("math.prod multiplies along the first axis only", "write prod(x, 0), or prod(x) for all axes")
    return result


def _math_remainder(site: CallSite) -> Any:
    raise Fault("math.remainder rounds the quotient to the nearest integer", "x % y rounds it down")


def _clip(site: CallSite) -> Any:
    x, low, high = site.bind("x", min=None, max=None)
    if low is None and high is None:
        raise Fault(f"{site.name} needs a lower or an upper bound")
    return clip(site.build, x, low, high)


def _gelu(site: CallSite) -> Any:
    x, approximate = site.bind("x", approximate="none")
    if site.module == "jax.nn" and len(site.args) == 1 and not site.keywords:
        hint = "write gelu(x, approximate='tanh') for JAX's, or gelu(x) for the exact one"
        raise Fault("JAX's gelu is the tanh form by default", hint)
    if not isinstance(approximate, str) or approximate not in ("none", "tanh"):
        raise Fault(f"approximate must be 'none' or 'tanh', not {site.build.describe(approximate)}")
    return apply(site.build, "gelu_tanh" if approximate == "tanh" else "gelu", x)


def _logical(site: CallSite) -> Any:
    op = site.function.removeprefix("logical_")
    args = site.bind("x") if op == "not" else site.bind("x", "other")
    return apply(site.build, op, *(cast(site.build, arg, DType.BOOL) for arg in args))


def _reduction(site: CallSite) -> Term:
    kind, typed = site.function, site.function in ("sum", "prod", "mean")
    x, axis, keepdims, *dtype = site.bind(
        "x", positional=2, axis=None, keepdims=False, **({"dtype": None} if typed else {})
    )
    if site.name in ("max", "min"):
        if site.compares_tensors:
            return site.build.tensor(apply(site.build, f"{kind}imum", *site.bind("x", "other")))
        if "dim" in site.keywords:
            message = f"with dim=, PyTorch's {kind} gives values and indices, while NumPy's gives values"
            raise Fault(
                message, f"write {kind}({_arguments(axis, keepdims)}) or arg{kind}({_arguments(axis, keepdims)})"
            )
        if isinstance(axis, Term | Index | float) or (axis is not None and not isinstance(x, Term)):
            raise Fault(f"the second argument of {kind} is an axis", f"compare two values with {kind}imum(a, b)")
    if kind == "mean" and dtype[0] is not None and not site.dtype(dtype[0]).is_float:
        raise Fault("the dtype of a mean must be a float", "for an integer, cast the result, as in i32(mean(x))")
    if kind not in ("any", "all"):
        site.check_some_axes(axis)
    result = reductions.reduce(site.build, kind, site.converted(x, *dtype or [None]), axis, keepdims)
    return site.converted(result, *dtype or [None])


def _arguments(axis: object, keepdims: object) -> str:
    """A reduction's arguments in the clean form, for a hint."""
    if isinstance(axis, tuple):
        axis = tuple(map(_axis_text, axis[:8])) or None
        text = f"({', '.join(axis)}{',' * (len(axis) == 1)})" if axis else "None"
    else:
        text = "None" if axis is None else _axis_text(axis)
    return f"x, axis={text}{', keepdims=True' if keepdims else ''}"


def _axis_text(axis: object) -> str:
    return quote(axis) if type(axis) is int else "..."


def _spread(site: CallSite) -> Term:
    x, axis, keepdims, ddof, unbiased = site.bind(
        "x", positional=2, axis=None, keepdims=False, ddof=None, unbiased=None
    )
    if unbiased is not None and (ddof is not None or not isinstance(unbiased, bool)):
        raise Fault("unbiased must be True or False, and cannot go with ddof")
    if isinstance(axis, bool):
        message = f"PyTorch reads the {axis} in {site.name}(x, {axis}) as unbiased={axis}, and NumPy wants an axis"
        raise Fault(message, f"write {site.name}(x, ddof={int(axis)})")
    ddof = ddof if unbiased is None else unbiased
    if ddof is None and (site.dialect is Dialect.TORCH or "correction" in site.keywords):
        form = f"{site.name}({_arguments(axis, keepdims)}"
        message = f"PyTorch's {site.name} divides by n - 1, and NumPy's by n"
        raise Fault(message, f"write {form}, ddof=1) for PyTorch's, or {form}, ddof=0) for NumPy's")
    site.check_some_axes(axis)
    return reductions.reduce(site.build, site.function, x, axis, keepdims, 0 if ddof is None else ddof)


def _normaliser(site: CallSite) -> Term:
    x, axis, dtype = site.bind("x", positional=2, axis=..., dtype=None)
    if axis is None and site.dialect is Dialect.TORCH:
        axis = ...  # there, None asks for the default
    if axis is ... and len(site.build.tensor(x).shape) > 1:
        raise Fault(f"{site.name} needs an axis, as libraries differ on the default", f"write {site.name}(x, -1)")
    return reductions.normalise(site.build, site.function, site.converted(x, dtype), None if axis is ... else axis)


def _reshape(site: CallSite) -> Term:
    x, shape = (site.renamed(dtype="shape") if site.name == "view" else site).bind_sequence("shape")
    if shape is None:
        raise Fault(f"{site.name} needs a shape")
    if site.name == "view" and len(shape) == 1 and isinstance(shape[0], DType | str):
        return bits.bitcast(site.build, x, site.dtype(shape[0]))
    return views.reshape(site.build, x, shape)


def _transpose(site: CallSite) -> Term:
    x, order = site.bind_sequence("axes")
    if site.name == "transpose" and len(site.args) == 3 and len(x.shape) >= 2:
        swap = views.swapped(site.build, x, *site.args[1:])
        if swap != tuple(axis % len(x.shape) for axis in site.args[1:]):
            message = "PyTorch's transpose swaps two axes, while NumPy's takes the new order of all of them"
            raise Fault(message, f"to swap them, write x.transpose{swap}{' or x.T' if len(swap) == 2 else ''}")
    return views.transpose(site.build, x, order)


def _swapaxes(site: CallSite) -> Term:
    value, a, b = site.bind("x", "axis1", "axis2")
    x = site.build.tensor(value)
    return views.transpose(site.build, x, views.swapped(site.build, x, a, b))


def _arange(site: CallSite) -> Any:
    start, stop, step, dtype = site.bind(positional=3, start=None, stop=None, step=1, dtype=None)
    return site.converted(
        views.arange(site.build, 0 if start is None and stop is not None else start, stop, step), dtype
    )


def _size(site: CallSite) -> Any:
    value, axis = (*site.bind("x"), 0) if site.name == "len" else site.bind("x", axis=None)
    if site.name == "len" and isinstance(value, tuple):
        return len(value)
    shape = tuple(map(plain, site.build.tensor(value).shape))
    if axis is None and not site.method:
        raise Fault("size needs an axis", "the shape is x.shape")
    return shape if axis is None else shape[site.build.axis(axis, len(shape))]


def _take_along(site: CallSite) -> Term:
    """With no axis, PyTorch's flattens both tensors, while NumPy's takes the last axis."""
    x, indices, axis = site.bind("x", "indices", axis=None if site.name == "take_along_dim" else -1)
    if axis is None:
        indices = views.reshape(site.build, site.build.tensor(indices), (-1,))
    return views.take_along_axis(site.build, x, indices, axis)


def _binary(site: CallSite) -> Any:
    return apply(site.build, site.function, *site.bind("x", "other"))


FUNCTIONS: dict[str, Callable[[CallSite], Any]] = {
    **{name: _unary if row.arity == 1 else _binary for name, row in SCALAR_FUNCTIONS.items() if row.called},
    **{name: _unary if row.arity == 1 else _binary for name, row in library.ELEMENTWISE.items() if not row.spelling},
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor", "logical_not"], _logical),
    **{name: _spread if row.takes_ddof else _reduction for name, row in library.REDUCTIONS.items()},
    **dict.fromkeys(library.NORMALISERS, _normaliser),
    "relu": lambda site: relu(site.build, *site.not_in_place().bind("x")),
    "square": lambda site: apply(site.build, "pow", *site.bind("x"), 2),
    "reciprocal": _reciprocal,
    "gelu": _gelu,
    "clip": _clip,
    "where": _where,
    "uniform": lambda site: uniform(site.build, *site.bind("seed", "counter")),
    "masked_fill": lambda site: masked_fill(site.build, *site.bind("x", "mask", "value")),
    "astype": _astype,
    "type_as": _type_as,
    "bitcast": _bitcast,
    "pack_fp4": _pack_fp4,
    "unpack_fp4": on_tensor(bits.unpack_fp4),
    "rint": _round,
    **library_calls.FUNCTIONS,
    **shape_calls.FUNCTIONS,
    **row_calls.FUNCTIONS,
    **type_limits.FUNCTIONS,
    "reshape": _reshape,
    "transpose": _transpose,
    "permute": _transpose,
    "swapaxes": _swapaxes,
    "flatten": on_tensor(views.flatten, start_dim=0, end_dim=-1),
    "expand_dims": on_tensor(views.expand_dims, "axis"),
    "squeeze": on_tensor(views.squeeze, axis=None),
    "contiguous": on_tensor(lambda build, x: x),
    "detach": on_tensor(lambda build, x: build.whole("detach", x)),
    "copy": on_tensor(lambda build, x: x),
    "take_along_axis": _take_along,
    "concatenate": lambda site: views.concatenate(site.build, *site.bind("arrays", axis=0)),
    "stack": lambda site: views.stack(site.build, *site.bind("arrays", axis=0)),
    "arange": _arange,
    "size": _size,
    "len": _size,
    "numel": on_tensor(lambda build, x: plain(extents.checked(extents.numel(x.shape)))),
}

# Where Python's `math` differs from the array libraries.
_MATH_MODULE: dict[str, Callable[[CallSite], Any]] = {
    "floor": _math_round,
    "ceil": _math_round,
    "trunc": _math_round,
    "fmod": _math_on_floats,
    "pow": _math_on_floats,
    "prod": _math_prod,
    "remainder": _math_remainder,
    **library_calls.MATH_MODULE,
}

_VIEWS = frozenset(
    {"reshape", "transpose", "permute", "swapaxes", "flatten", "expand_dims", "squeeze", "contiguous", "detach"}
    | {"astype", "type_as"}
)
