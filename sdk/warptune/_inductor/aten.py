"""ATen's operators as steps. A rule takes an operator's own arguments, and raises `Inexpressible` if it cannot."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx import Node

from warptune_compiler.core.dtypes import BOOL
from warptune_compiler.language.row_wise import MAX_K

from .steps import Inexpressible, Step, dtype_of, size_of

Rule = Callable[..., Step | list[Step]]


def step_of(node: Node) -> Step:
    """For a `getitem`, the step that gives that one of an operator's results."""
    item = None
    if node.target is operator.getitem:
        node, item = node.args
    if not isinstance(node.target, torch._ops.OpOverload):
        raise Inexpressible("it is no elementwise operation, reduction or view")
    rules, name = _RULES.get(node.target.namespace, {}), node.target.__name__
    rule = rules.get(name) or rules.get(name.partition(".")[0])
    if rule is None:
        raise Inexpressible("the backend has no rule for it")
    try:
        result = rule(*node.args, **node.kwargs)
    except TypeError:
        raise Inexpressible("the backend has no rule for these arguments") from None
    if isinstance(result, list) == (item is None):
        raise Inexpressible("its results are taken one by one")
    return result[item or 0] if isinstance(result, list) else result


def _value(operand: Any) -> Any:
    return operand.meta["val"] if isinstance(operand, Node) else operand


def _dim(x: Node, dim: int) -> int:
    if not (rank := _value(x).ndim):
        raise Inexpressible("its operand has no dimensions")
    return dim % rank


def _fixed(*numbers: Any) -> None:
    if any(isinstance(number, Node | torch.SymInt) for number in numbers):
        raise Inexpressible("it has a bound that is known only at run time")


def _map(function: str, *operands: Any) -> Step:
    return Step("map", operands, function)


def _of_floats(function: str, *operands: Any) -> Step:
    """For integers, PyTorch means something else."""
    if not any(_is_float(_value(operand)) for operand in operands):
        raise Inexpressible("the backend takes it for floats only")
    return _map(function, *operands)


def _is_float(value: Any) -> bool:
    return value.is_floating_point() if isinstance(value, torch.Tensor) else isinstance(value, float | torch.SymFloat)


def _compare(function: str, *operands: Any) -> Step:
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    _, dtype = elementwise_dtypes(*map(_value, operands), type_promotion_kind=kind)
    return Step("map", operands, function, options=(dtype_of(dtype),))


def _logic(function: str, *operands: Any) -> Step:
    return Step("map", operands, function, options=(BOOL,))


def _add(function: str, x: Any, y: Any, alpha: Any = 1) -> Step:
    return _map(function, x, y) if alpha == 1 else _map(f"{function}_scaled", x, y, alpha)


def _divide(x: Any, y: Any, *, rounding_mode: str | None = None) -> Step:
    if rounding_mode == "trunc":
        return _of_floats("div_trunc", x, y)
    return _map("floordiv" if rounding_mode else "div", x, y)


def _power(x: Any, exponent: Any) -> Step:
    return _map("pow", x, exponent) if type(exponent) is int and exponent >= 0 else _of_floats("pow", x, exponent)


def _convert(x: Node, *dtype: Any, memory_format: Any = None) -> Step:
    """A cast or a copy. The result's form has its type and its layout."""
    return _map("copy", x)


def _fill(value: Any, **placement: Any) -> Step:
    return _map("copy", value)


def _iota(length: Any, *, start: Any, step: Any, **placement: Any) -> Step:
    _fixed(step)
    return Step("iota", (start,), options=(step,))


def _reshape(x: Node, *shape: Any) -> Step:
    return Step("reshape", (x,))


def _permute(x: Node, dims: Sequence[int]) -> Step:
    order = [_dim(x, dim) for dim in dims]
    return Step("move", (x,), dims=tuple(map(order.index, range(len(order)))))


def _expand(x: Node, size: Sequence[Any], *, implicit: bool = False) -> Step:
    return Step("move", (x,), dims=tuple(range(len(size) - _value(x).ndim, len(size))))


def _reduce(function: str, x: Node, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Step:
    rank = _value(x).ndim
    dims = [dim] if isinstance(dim, int) else dim or range(rank)
    return Step("reduce", (x,), function, tuple(sorted(k % rank for k in dims)) if rank else ())


def _any(x: Node, dim: Any = None, keepdim: bool = False) -> Step:
    return _reduce("any", x, dim)._replace(dims=()) if dim is not None and dim == [] else _reduce("any", x, dim)


def _variance(x: Node, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Step:
    _fixed(correction)
    return _reduce("var", x, dim)._replace(options=(1 if correction is None else correction,))


def _with_index(function: str, x: Node, dim: int, keepdim: bool = False) -> list[Step]:
    return [_reduce(function, x, dim), _reduce(f"arg{function}", x, dim)]


def _length(x: Node, dim: int) -> int:
    """Of a dimension that is cut. A view that stays outside is a strided input, which suits indices and symbols."""
    length = size_of(_value(x).shape[_dim(x, dim)])
    if type(length) is not int or not _is_float(_value(x)):
        raise Inexpressible("it cuts a symbolic dimension, or a tensor of integers")
    return length


def _slice(x: Node, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Step:
    _fixed(start, end, step)
    return Step("along", (x,), "slice", (_dim(x, dim),), slice(start, end, step).indices(_length(x, dim)))


def _select(x: Node, dim: int, index: Any) -> Step:
    _fixed(index)
    return Step("along", (x,), "select", (_dim(x, dim),), (index % _length(x, dim),))


def _split(x: Node, split_size: Any, dim: int = 0) -> list[Step]:
    _fixed(split_size)
    return [_slice(x, dim, start, start + split_size) for start in range(0, _length(x, dim), split_size or 1)]


def _split_with_sizes(x: Node, split_sizes: Sequence[Any], dim: int = 0) -> list[Step]:
    _fixed(*split_sizes)
    return [_slice(x, dim, *ends) for ends in itertools.pairwise(itertools.accumulate(split_sizes, initial=0))]


def _slice_scatter(x: Node, src: Node, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Step:
    part = _slice(x, dim, start, end, step)
    # Inductor makes it a write in place, which costs less unless the rest has yet to be filled.
    if x.op != "call_function" or x.target not in (torch.ops.aten.full.default, torch.ops.aten.slice_scatter.default):
        raise Inexpressible("it updates part of a tensor")
    return part._replace(operands=(x, src), function="replace")


def _cat(tensors: Sequence[Node], dim: int = 0) -> Step:
    return Step("along", tuple(tensors), "cat", (_dim(tensors[0], dim),))


def _pad(x: Node, pad: Sequence[Any], value: Any = 0) -> Step:
    _fixed(*pad, value)
    padded = [(-1 - k, pair) for k, pair in enumerate(zip(pad[::2], pad[1::2], strict=True)) if any(pair)]
    if len(padded) != 1 or min(pad) < 0:
        raise Inexpressible("it crops, or pads several dimensions")
    ((dim, widths),) = padded
    return Step("along", (x, value), "pad", (_dim(x, dim),), widths)


def _flip(x: Node, dims: Sequence[int]) -> Step:
    if len(dims) != 1:
        raise Inexpressible("it flips several dimensions")
    return Step("along", (x,), "flip", (_dim(x, dims[0]),))


def _scan(function: str, x: Node, dim: int, *, dtype: Any = None) -> Step:
    return Step("along", (x,), function, (_dim(x, dim),))


def _topk(x: Node, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Step]:
    _fixed(k)
    if not largest or k > MAX_K:
        raise Inexpressible(f"the backend finds only the largest, and at most {MAX_K}")
    return [Step("along", (x,), function, (_dim(x, dim),), (k,)) for function in ("top_values", "top_indices")]


def _check_lookup(x: Node, index: Node) -> None:
    if not _is_float(_value(x)):
        raise Inexpressible("it looks up integers, where an index out of range would go unnoticed")
    if _value(index).dtype not in (torch.int32, torch.int64):
        raise Inexpressible("its index is a mask")


def _gather(x: Node, dim: int, index: Node, *, sparse_grad: bool = False) -> Step:
    _check_lookup(x, index)
    return Step("along", (x, index), "gather", (_dim(x, dim),))


def _index(x: Node, indices: Sequence[Node | None]) -> Step:
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) != 1:
        raise Inexpressible("it indexes several dimensions")
    ((dim, index),) = given
    _check_lookup(x, index)
    return Step("take", (x, index), dims=(dim,))


_SAME_NAME = (
    "abs ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor fmax fmin hypot lgamma log log10 log1p log2 "
    "maximum minimum mul neg rsqrt sigmoid sin sinh sqrt tan tanh trunc"
)
_FUNCTIONS = {name: name for name in _SAME_NAME.split()}
_FUNCTIONS |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_FUNCTIONS |= {f"bitwise_{name}": name for name in ("and", "or", "xor", "not")}
_FUNCTIONS |= {"clamp_min": "maximum", "clamp_max": "minimum", "remainder": "mod", "floor_divide": "floordiv"}
_FUNCTIONS |= {"bitwise_left_shift": "shl", "bitwise_right_shift": "shr", "round.default": "rint"}
_FUNCTIONS |= {"__lshift__": "shl", "__rshift__": "shr"}

_ATEN: dict[str, Rule] = {
    **{name: partial(_map, function) for name, function in _FUNCTIONS.items()},
    **{name: partial(_compare, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "isnan", "isinf")},
    **{f"logical_{name}": partial(_logic, name) for name in ("and", "or", "xor", "not")},
    **{name: partial(_reduce, name) for name in ("sum", "mean", "prod", "argmax", "argmin")},
    **dict.fromkeys(("reshape", "view.default", "_unsafe_view", "unsqueeze", "squeeze", "alias"), _reshape),
    "add": partial(_add, "add"),
    "sub": partial(_add, "sub"),
    "div": _divide,
    "fmod": partial(_of_floats, "fmod"),
    "pow": _power,
    "where.self": partial(_map, "where"),
    "sign": partial(_map, "sign"),
    "relu": lambda x: _map("maximum", x, 0),
    "reciprocal": lambda x: _map("div", 1, x),
    "addcmul": lambda x, a, b, *, value=1: _map("addcmul", x, a, b, value),
    "addcdiv": lambda x, a, b, *, value=1: _map("addcdiv", x, a, b, value),
    "clone": _convert,
    "copy": lambda x, src, non_blocking=False: _convert(src),
    "full.default": lambda size, fill_value, **placement: _fill(fill_value),
    "scalar_tensor": _fill,
    "permute": _permute,
    "expand": _expand,
    "amax": partial(_reduce, "max"),
    "amin": partial(_reduce, "min"),
    "max.default": partial(_reduce, "max"),
    "min.default": partial(_reduce, "min"),
    "max.dim": partial(_with_index, "max"),
    "min.dim": partial(_with_index, "min"),
    "any": _any,
    "var.correction": _variance,
    "var_mean.correction": lambda x, dim=None, **options: [_variance(x, dim, **options), _reduce("mean", x, dim)],
    "slice.Tensor": _slice,
    "select.int": _select,
    "split.Tensor": _split,
    "split_with_sizes": _split_with_sizes,
    "slice_scatter": _slice_scatter,
    "cat.default": _cat,
    "constant_pad_nd": _pad,
    "cumsum.default": partial(_scan, "cumsum"),
    "cumprod.default": partial(_scan, "cumprod"),
    "topk.default": _topk,
    "gather.default": _gather,
    "index.Tensor": _index,
    "embedding": lambda weight, indices, *for_gradients, **more: _index(weight, [indices]),
}
_PRIMS: dict[str, Rule] = {
    "convert_element_type": _convert,
    "iota": _iota,
    "rev": _flip,
    "fma": partial(_map, "fma"),
    "prepare_softmax_online": lambda x, dim: [_reduce("max", x, dim), _reduce("sum_of_exp", x, dim)],
}
_RULES = {"aten": _ATEN, "prims": _PRIMS}  # a name with no overload stands for them all
