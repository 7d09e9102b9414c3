"""The op's key. Stored results are filed under it, so no release may change the key of a spec.

It hashes the terms, which record the program's operations as written, and never the graph: `softmax` is one line here
however it expands. New operations may be added. A change to an existing line's form orphans every stored result.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from ..core.dtypes import DType
from ..index import Index
from ..op import Tensor
from .extents import canonical
from .terms import Term

_FORMAT = "warptune op 1"


def description(inputs: Sequence[Tensor], terms: Sequence[Term], results: Sequence[Term], fast: bool) -> str:
    """`terms` is the post-order of `results`."""
    lines = [_FORMAT, f"math {'fast' if fast else 'precise'}"]
    lines += [f"tensor {_text((tensor.dtype, tensor.shape, tensor.strides, tensor.offset))}" for tensor in inputs]
    numbers: dict[Term, int] = {}
    for term in terms:
        # Equal terms are shared, so a scalar's place in this order identifies it without its name.
        params = () if term.op == "scalar" else term.params
        args = tuple(numbers[arg] for arg in term.args)
        lines.append(f"{term.op} {_text(args)} {_text(params)} {term.dtype.value}{' weak' * term.weak}")
        numbers[term] = len(numbers)
    lines.append(f"outputs {_text(tuple(numbers[result] for result in results))}")
    return "\n".join(lines)


def op_key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"({' '.join(map(_text, value))})"
    if isinstance(value, Index):
        return canonical(value)
    return value.value if isinstance(value, DType) else str(value)
