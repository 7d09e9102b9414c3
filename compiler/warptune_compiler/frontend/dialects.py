"""Which library a spelling comes from. It matters only where NumPy and PyTorch read the same words differently."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from enum import Enum, auto


class Library(Enum):
    NONE = auto()  # our own clean form, or words that NumPy and PyTorch share: NumPy's meaning holds
    NUMPY = auto()  # also the libraries that copy it
    TORCH = auto()
    MATH = auto()


MODULES = {
    **dict.fromkeys(["np", "numpy", "cp", "cupy", "jnp", "jax.nn", "ml_dtypes", "scipy.special"], Library.NUMPY),
    **dict.fromkeys(["np.linalg", "numpy.linalg"], Library.NUMPY),
    **dict.fromkeys(["torch", "torch.special", "torch.linalg", "torch.nn.functional"], Library.TORCH),
    **dict.fromkeys(["nn.functional", "F"], Library.TORCH),
    "math": Library.MATH,
}

_NUMPY_METHODS = frozenset({"astype", "copy"})
_SHARED_METHODS = frozenset(
    {"all", "any", "argmax", "argmin", "clip", "flatten", "max", "mean", "min", "prod", "ravel", "reshape", "round"}
    | {"squeeze", "std", "sum", "swapaxes", "transpose", "var"}
)
_TORCH_KEYWORDS = frozenset({"dim", "dims", "keepdim", "unbiased", "input", "tensors", "start_dim", "end_dim"})


def of_function(module: str, keywords: Iterable[str | None]) -> Library:
    """Of `module.f(...)`, or of a bare `f(...)`."""
    return MODULES.get(module, Library.NONE) if _TORCH_KEYWORDS.isdisjoint(keywords) else Library.TORCH


def of_method(name: str, node: ast.Call) -> Library:
    if name in _NUMPY_METHODS:
        return Library.NUMPY
    keywords = [keyword.arg for keyword in node.keywords]
    if name not in _SHARED_METHODS or "correction" in keywords or (name == "flatten" and node.args):
        return Library.TORCH
    return of_function("", keywords)


def is_torch_program(statements: Iterable[ast.stmt]) -> bool:
    """Whether it holds words that only PyTorch has, and no method that only a NumPy array has."""
    found = set()
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case (
                ast.Attribute(value=ast.Name(id="torch" | "nn")) | ast.Call(func=ast.Attribute(value=ast.Name(id="F")))
            ):
                found.add(Library.TORCH)
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if dotted_name(owner) not in MODULES:
                found.add(of_method(name, node))
    return Library.TORCH in found and Library.NUMPY not in found


def dotted_name(node: ast.expr) -> str:
    """`a.b.c` as text, up to the length of the longest module's name. Empty for any other expression."""
    parts: list[str] = []
    while isinstance(node, ast.Attribute) and len(parts) < 3:
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""
