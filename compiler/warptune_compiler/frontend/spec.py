"""A document to a checked op."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.dtypes import DType
from ..host_scalars import rounding_of
from ..index import ZERO, Index
from ..language.expand import expand
from ..language.extents import numel, resolve
from ..language.faults import Fault, in_field, quote, suggest
from ..language.key import description, op_key
from ..language.terms import Term, post_order
from ..op import HostScalar, Op, Requirement, Tensor, contiguous_strides
from .aliases import Array
from .fields import clean_document
from .interpreter import Interpreter
from .names import identifier
from .signature import Signature, read_signature


@dataclass(frozen=True)
class ParsedSpec:
    op: Op
    document: dict[str, Any]  # clean and ready for JSON, with the overrides applied; its inputs' order matters


def parse_spec(
    document: Mapping[str, Any], sizes: Mapping[str, Any] | None = None, origin: str | None = None
) -> ParsedSpec:
    """`sizes` overrides the document's, and `origin` names it in messages. Raises only SpecError."""
    try:
        clean = clean_document(document, sizes)
        signature = read_signature(clean)
        program = _run(clean, signature)
        if sizes:
            declared = clean_document(document, None).get("sizes", {})
            _check_overrides(clean.get("sizes", {}), declared, signature.read | program.read)
        op = build_op(clean, signature, _results(clean["outputs"], program))
        _check_defaults(op, clean.get("scalars", {}))
        return ParsedSpec(op, clean)
    except Fault as fault:
        raise fault.report(origin) from None


def read_terms(document: dict[str, Any]) -> tuple[Signature, list[Term]]:
    """The signature and the results of `ParsedSpec.document`, from which `build_op` makes its op."""
    signature = read_signature(document)
    return signature, _results(document["outputs"], _run(document, signature))


def _run(document: dict[str, Any], signature: Signature) -> Interpreter:
    trace, variables = signature.trace, dict(signature.variables)
    for position, tensor in enumerate(signature.inputs):
        variables[identifier(tensor.name)] = Array(trace.term("input", (), (position,), tensor.dtype, tensor.shape))
    for name in document.get("scalars", ()):
        variables[identifier(name)] = trace.term("scalar", (), (name,), DType.F64, (), weak=True)
    program = Interpreter(trace, variables)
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


def _results(outputs: list[str], program: Interpreter) -> list[Term]:
    results = []
    with in_field("outputs"):
        for name in outputs:
            if identifier(name) not in program.variables:
                raise Fault(f"the program never assigns {quote(name)}", suggest(name, program.variables))
            with in_field(f"outputs.{name}"):
                value = program.use(program.variables[identifier(name)])
            if not isinstance(value, Term | Index | int | float):
                raise Fault(f"{quote(name)} is {program.trace.describe(value)}, not a tensor")
            results.append(program.trace.tensor(value))
            numel(results[-1].shape)
    return results


def build_op(document: dict[str, Any], signature: Signature, results: list[Term]) -> Op:
    terms, fast = post_order(results), document.get("math") == "fast"
    defaults = document.get("scalars", {})
    scalars = list(dict.fromkeys([*(term.params[0] for term in terms if term.op == "scalar"), *defaults]))
    with in_field("program"):
        nodes = expand(terms, {name: position for position, name in enumerate(scalars)})
    requirements: dict[Index, Requirement] = {}
    for need in (need for term in terms for need in term.needs):
        requirements.setdefault(need.holds, need)
    roots = tuple(nodes[result] for result in results)
    return Op(
        key=op_key(description(signature.inputs, terms, results, fast)),
        name=document.get("name", "op"),
        inputs=tuple(
            Tensor(t.name, t.dtype, tuple(map(resolve, t.shape)), tuple(map(resolve, t.strides)), resolve(t.offset))
            for t in signature.inputs
        ),
        outputs=tuple(
            Tensor(name, root.dtype, root.shape, contiguous_strides(root.shape), ZERO)
            for name, root in zip(document["outputs"], roots, strict=True)
        ),
        results=roots,
        sizes=signature.sizes,
        scalars=tuple(HostScalar(name, float(defaults[name])) for name in scalars),
        requirements=tuple(requirements.values()),
        fast=fast,
    )
