"""The op's key. Stored results are filed under it, so no release may change the key of a spec.

It hashes the terms, which record the program's operations as written, and never the graph: `softmax` is one line here
however it expands. New operations may be added. A change to an existing line's form orphans every stored result.
"""

from __future__ import annotations

import hashlib
from typing import assert_never

from ..core.dtypes import DType
from ..core.index import Index
from . import terms as t
from .extents import canonical
from .terms import Definition, Term

_FORMAT = "warptune op 1"


def op_key(definition: Definition) -> str:
    lines = [_FORMAT, f"math {'fast' if definition.fast else 'precise'}"]
    if definition.batch_invariant:
        lines.append("batch invariant")
    lines += [f"tensor {_text((x.dtype, x.shape, x.strides, x.offset))}" for x in definition.inputs]
    numbers: dict[Term, int] = {}
    for term in definition.terms:
        # Equal terms are shared, so a scalar's place in this order identifies it without its name.
        name, parameters = ("scalar", ()) if isinstance(term, t.ScalarTerm) else operation(term)
        args = tuple(numbers[arg] for arg in term.args)
        lines.append(f"{name} {_text(args)} {_text(parameters)} {term.dtype.value}{' weak' if term.weak else ''}")
        numbers[term] = len(numbers)
    lines.append(f"outputs {_text(tuple(numbers[result] for result in definition.outputs.values()))}")
    lines += [f"update {position} {numbers[term]}" for position, term in definition.updates.items()]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:32]


def operation(term: Term) -> tuple[str, tuple[object, ...]]:
    """A name and parameters. With its operands and its type, they tell the term from every other."""
    match term:
        case t.ApplyTerm():
            return term.function, (term.operand_type,)
        case t.ConstantTerm():  # a float as text, since Python takes 0.0 for -0.0, and no NaN for another
            return "constant", (term.value.hex() if isinstance(term.value, float) else int(term.value),)
        case t.CastTerm():
            return "cast", ()
        case t.ViewTerm():
            return "view", (term.shape, term.walks)
        case t.InputTerm():
            return "input", (term.position,)
        case t.ScalarTerm():
            return "scalar", (term.name,)
        case t.SizeTerm():
            return "size", (term.extent,)
        case t.ArangeTerm():
            return "arange", (term.start, term.step, term.shape[0])
        case t.ReshapeTerm():
            return "reshape", (term.shape,)
        case t.BroadcastTerm():
            return "broadcast_to", (term.shape,)
        case t.ConcatTerm():
            return "concatenate", (term.axis,)
        case t.TakeAlongTerm():
            return "take_along_axis", (term.axis,)
        case t.TakeTerm():
            return "take", (term.axes, term.front)
        case t.PutTerm():
            return "put", ()
        case t.ReduceTerm():
            return term.kind, (term.axes,) if term.ddof is None else (term.axes, term.ddof.hex())
        case t.RowWiseTerm():
            return term.kind, (term.axis, term.shape[term.axis])
        case t.NormaliseTerm():
            return term.kind, (term.axes,)
    assert_never(term)


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"({' '.join(map(_text, value))})"
    if isinstance(value, Index):
        return canonical(value)
    return value.value if isinstance(value, DType) else str(value)
