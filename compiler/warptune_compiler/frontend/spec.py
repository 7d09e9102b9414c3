"""A document to a checked op."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..core.dtypes import DType
from ..core.index import Index
from ..graph.host_scalars import rounding_of
from ..graph.invariance import why_not_invariant
from ..graph.op import Op
from ..language.expand import to_op
from ..language.faults import Fault, in_field, quote, suggest
from ..language.terms import Definition, Operand, Term
from .aliases import Array
from .fields import clean_document
from .in_place import input_arrays, last_values
from .interpreter import Interpreter
from .names import identifier
from .signature import NewBuilder, Signature, read_signature


@dataclass(frozen=True)
class ParsedSpec:
    op: Op
    document: dict[str, Any]  # clean and ready for JSON, with the overrides applied; its inputs' order matters
    definition: Definition


def parse_spec(
    document: Mapping[str, Any], sizes: Mapping[str, Any] | None = None, origin: str | None = None
) -> ParsedSpec:
    """`sizes` overrides the document's, and `origin` names it in messages. Raises only SpecError."""
    try:
        clean = clean_document(document, sizes)
        signature = read_signature(clean)
        inputs = input_arrays(signature.build, signature.inputs.values(), clean.get("updates", ()))
        program = _run(clean, signature, inputs)
        if sizes:
            declared = clean_document(document, None).get("sizes", {})
            _check_overrides(clean.get("sizes", {}), declared, signature.read | program.read)
        updates = last_values(inputs.values())
        with in_field("outputs"):
            outputs = {name: _output(name, program) for name in clean.get("outputs", ())}
            definition = signature.build.define(outputs, clean.get("name", "op"), clean.get("math") == "fast", updates)
            definition = replace(definition, batch_invariant=clean.get("batch_invariant", False))
        with in_field("program"):
            op = to_op(definition)
        with in_field("batch_invariant"):
            if op.batch_invariant and (reason := why_not_invariant(op)):
                raise Fault(f"batch_invariant cannot be kept for this op: {reason}")
        _check_defaults(op, clean.get("scalars", {}))
        return ParsedSpec(op, clean, definition)
    except Fault as fault:
        raise fault.report(origin) from None


def read_definition(document: Mapping[str, Any], builder: NewBuilder) -> tuple[Definition, Interpreter]:
    """The terms of a document that has been parsed before, made by another kind of builder. Raises Fault."""
    signature = read_signature(document, builder)
    inputs = input_arrays(signature.build, signature.inputs.values(), document.get("updates", ()))
    program = _run(document, signature, inputs)
    outputs = {name: _output(name, program) for name in document.get("outputs", ())}
    name, fast = document.get("name", "op"), document.get("math") == "fast"
    return program.build.define(outputs, name, fast, last_values(inputs.values())), program


def _run(document: Mapping[str, Any], signature: Signature, inputs: Mapping[str, Array]) -> Interpreter:
    variables = signature.sizes | {identifier(name): array for name, array in inputs.items()}
    for name, default in document.get("scalars", {}).items():
        value, dtype = (default["default"], DType.I64) if isinstance(default, dict) else (float(default), DType.F64)
        variables[identifier(name)] = signature.build.scalar(name, value, dtype)
    program = Interpreter(signature.build, variables)
    with in_field("program"):
        program.run(document["program"])
    return program


def _check_overrides(names: Iterable[str], declared: Mapping[str, Any], read: set[str]) -> None:
    for name in names:
        if name not in declared and identifier(name) not in read:
            with in_field(f"sizes.{name}"):
                known = f"its sizes are {', '.join(list(declared)[:20])}" if declared else "it has no sizes"
                raise Fault(f"the spec has no size {quote(name)}", suggest(name, declared, known))


def _check_defaults(op: Op, defaults: Mapping[str, Any]) -> None:
    for position, scalar in enumerate(op.scalars):
        if type(default := defaults[scalar.name]) is int and (why := rounding_of(op, position, default)):
            with in_field(f"scalars.{scalar.name}"):
                raise Fault(f"this scalar {why}")


def _output(name: str, program: Interpreter) -> Operand:
    if identifier(name) not in program.variables:
        raise Fault(f"the program never assigns {quote(name)}", suggest(name, program.variables))
    with in_field(f"outputs.{name}"):
        value = program.use(program.current(program.variables[identifier(name)]))
    if not isinstance(value, Term | Index | int | float):
        raise Fault(f"{quote(name)} is {program.build.describe(value)}, not a tensor")
    return value
