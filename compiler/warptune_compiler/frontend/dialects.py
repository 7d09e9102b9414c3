"""Which library a spelling comes from. It matters only where NumPy and PyTorch read the same words differently."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

from ..core.dtypes import DType
from ..language.faults import Fault
from ..language.terms import Term


class Dialect(Enum):
    NONE = auto()  # our own clean form, or words that NumPy and PyTorch share: NumPy's meaning holds
    NUMPY = auto()  # also the libraries that copy it
    TORCH = auto()
    MATH = auto()


MODULES = {
    **dict.fromkeys(["np", "numpy", "cp", "cupy", "jnp", "jax.nn", "ml_dtypes", "scipy.special"], Dialect.NUMPY),
    **dict.fromkeys(["np.linalg", "numpy.linalg"], Dialect.NUMPY),
    **dict.fromkeys(["torch", "torch.special", "torch.linalg", "torch.nn.functional"], Dialect.TORCH),
    **dict.fromkeys(["nn.functional", "F"], Dialect.TORCH),
    "math": Dialect.MATH,
}

_NUMPY_METHODS = frozenset({"astype", "copy"})
_SHARED_METHODS = frozenset(
    {"all", "any", "argmax", "argmin", "clip", "flatten", "max", "mean", "min", "prod", "ravel", "reshape", "round"}
    | {"repeat", "squeeze", "std", "sum", "swapaxes", "take", "transpose", "var", "cumsum", "cumprod"}
)
_TORCH_KEYWORDS = frozenset({"dim", "dims", "keepdim", "unbiased", "input", "tensors", "start_dim", "end_dim"})


def of_function(module: str, keywords: Iterable[str | None]) -> Dialect:
    """Of `module.f(...)`, or of a bare `f(...)`."""
    return MODULES.get(module, Dialect.NONE) if _TORCH_KEYWORDS.isdisjoint(keywords) else Dialect.TORCH


def of_method(name: str, node: ast.Call) -> Dialect:
    if name in _NUMPY_METHODS:
        return Dialect.NUMPY
    keywords = [keyword.arg for keyword in node.keywords]
    if name not in _SHARED_METHODS or "correction" in keywords or (name == "flatten" and node.args):
        return Dialect.TORCH
    return of_function("", keywords)


def is_torch_program(statements: Iterable[ast.stmt]) -> bool:
    """Whether it holds words that only PyTorch has, and no method that only a NumPy array has."""
    found = set()
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case (
                ast.Attribute(value=ast.Name(id="torch" | "nn")) | ast.Call(func=ast.Attribute(value=ast.Name(id="F")))
            ):
                found.add(Dialect.TORCH)
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if dotted_name(owner) not in MODULES:
                found.add(of_method(name, node))
    return Dialect.TORCH in found and Dialect.NUMPY not in found


def dotted_name(node: ast.expr) -> str:
    """`a.b.c` as text, up to the length of the longest module's name. Empty for any other expression."""
    parts: list[str] = []
    while isinstance(node, ast.Attribute) and len(parts) < 3:
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def check_torch_gather(x: Term, items: list[Any], alone: bool) -> None:
    """Refuse the indices that PyTorch reads otherwise than NumPy."""
    if alone and isinstance(items[0], tuple) and any(isinstance(item, Term) and not item.weak for item in items[0]):
        hint = "write x[a, b] for PyTorch's, or x[stack([a, b])] for NumPy's"
        raise Fault("PyTorch reads a list of tensors as one index for each axis", hint)
    skipped = len(x.shape) - sum(item is not None and item is not ... for item in items)
    spelled = [part for item in items for part in ([slice(None)] * skipped if item is ... else [item])]
    for axis, item in enumerate(item for item in spelled if item is not None):
        if isinstance(item, Term) and item.dtype is DType.U8 and item.shape == x.shape[axis : axis + len(item.shape)]:
            raise Fault("PyTorch reads this u8 index as a mask", "write i64(index) for positions")
    # Both put the gathered axes first if a slice parts the indices. Only NumPy counts integers and an empty `...`.
    kept = [
        item for item in spelled if isinstance(item, slice | tuple | None) or (isinstance(item, Term) and item.shape)
    ]
    gathers = [k for k, item in enumerate(kept) if isinstance(item, Term | tuple)]
    indices = [k for k, item in enumerate(items) if not isinstance(item, slice | None) and item is not ...]
    if gathers and gathers[0] > 0 and _adjacent(gathers) and not _adjacent(indices):
        hint = "index in two steps, the integers first, as in x[0][:, index]"
        raise Fault("NumPy moves the gathered axes to the front here, and PyTorch leaves them in place", hint)


def _adjacent(positions: list[int]) -> bool:
    return positions[-1] - positions[0] < len(positions)
