"""The same op computed in f64, with none of its roundings to f32, bf16 or f16: what its results approximate."""

from __future__ import annotations

from dataclasses import replace

from ..core.dtypes import F64, DType
from ..core.scalar import SCALAR_FUNCTIONS
from .terms import ApplyTerm, CastTerm, Definition, InputTerm, Term

_OF_TYPE = {"bitcast", *(name for name, row in SCALAR_FUNCTIONS.items() if row.of_type)}


def widened(definition: Definition) -> Definition:
    """It takes the same inputs, and changes none: their last values follow the outputs.

    A cast to a storage type such as fp8 stays, since quantising is then what the op is for.
    """
    wide: dict[Term, Term] = {}
    for term in definition.terms:
        args = tuple(wide[arg] for arg in term.args)
        if isinstance(term, InputTerm) or (isinstance(term, ApplyTerm) and term.function in _OF_TYPE):
            narrow = tuple(_cast(new, old.dtype) for new, old in zip(args, term.args, strict=True))
            wide[term] = _cast(replace(term, args=narrow), _wide(term.dtype))
        elif isinstance(term, ApplyTerm):
            wide[term] = replace(term, args=args, dtype=_wide(term.dtype), operand_type=_wide(term.operand_type))
        else:
            wide[term] = replace(term, args=args, dtype=_wide(term.dtype))
    outputs = {f"result{position}_": wide[term] for position, term in enumerate(definition.results)}
    name = f"{definition.name[:50]}_in_f64"
    return replace(definition, name=name, outputs=outputs, updates={}, fast=False, batch_invariant=False)


def _wide(dtype: DType) -> DType:
    return F64 if dtype.is_float and not dtype.row.storage_only else dtype


def _cast(term: Term, dtype: DType) -> Term:
    return term if term.dtype is dtype or term.weak else CastTerm((term,), dtype, term.shape)
