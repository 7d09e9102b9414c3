"""The backward op as a spec: which tensors it takes, and what they are called."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..core.index import ZERO
from ..frontend.names import identifier
from ..graph.op import Tensor, contiguous_strides
from ..language import shapes
from ..language.build import TermBuilder
from ..language.faults import Fault, in_field, quote, suggest
from ..language.printer import to_document
from ..language.terms import Definition, InputTerm, NormaliseTerm, PutTerm, ReduceTerm, RowWiseTerm, Term, post_order
from .reading import Forward, read_forward
from .reverse import NoGradient, ReversePass

GRADIENT_NAMES = ("d{}", "d_{}", "grad_{}", "{}_grad")
_WORTH_A_REDUCTION = 1.02  # more bytes that may be read to spare one. Not measured


def backward_document(document: Mapping[str, Any], wrt: Sequence[str] | None, origin: str | None) -> dict[str, Any]:
    """`document` is a clean one. Raises only SpecError."""
    try:
        if "updates" in document:
            with in_field("updates"):
                raise Fault("an op that updates its inputs has no backward op", "return the new values as outputs")
        forward = read_forward(document)
        try:
            return _derive(forward, _chosen(forward.definition, wrt))
        except NoGradient as error:
            raise forward.refusal(error.term, error.fault, origin) from None
    except Fault as fault:
        raise fault.report(origin) from None


def _chosen(forward: Definition, wrt: Sequence[str] | None) -> list[int]:
    names = [x.name for x in forward.inputs]
    floats = [x.name for x in forward.inputs if x.dtype.is_float and x.dtype.is_signed]
    with in_field("wrt"):
        for name in wrt or ():
            if name in forward.scalars:
                raise Fault(f"the scalar {quote(name)} has no gradient", "make it an input, of shape []")
            if name not in names:
                raise Fault(f"{quote(name)} is not an input", suggest(name, names, f"choose from {', '.join(floats)}"))
            if name not in floats:
                raise Fault(f"{quote(name)} is {forward.inputs[names.index(name)].dtype}, which has no gradient")
        if not (chosen := floats if wrt is None else wrt):
            raise Fault("the op has no float input, and so no gradient" if wrt is None else "it names no input")
    return [names.index(name) for name in dict.fromkeys(chosen)]


def _derive(read: Forward, wrt: list[int]) -> dict[str, Any]:
    forward, reverse = read.definition, ReversePass(read.definition, wrt)
    build, count = reverse.build, len(forward.inputs)
    floats = {name: y for name, y in forward.outputs.items() if y.dtype.is_float and y.dtype.is_signed}
    if not floats:
        with in_field("outputs"):
            raise Fault("the op has no float output, and so no gradient")
    outputs = {name: y for name, y in floats.items() if y in reverse.varying} or floats
    declared = [*(x.name for x in forward.inputs), *forward.scalars, *(size.name for size in forward.sizes)]
    taken = [*declared, *forward.outputs]

    # What the backward op may take, in the order of its inputs.
    offered: dict[Term, Tensor] = {}
    for position, (name, y) in enumerate(outputs.items(), count):
        gradient = build.add(InputTerm((), y.dtype, y.shape, position))
        offered[gradient] = _tensor(_gradient_name(name, forward.outputs, taken), y)
    seeds = list(offered)
    found = reverse.run(list(zip(outputs.values(), seeds, strict=True)))
    results = {}
    for position in wrt:
        x = forward.inputs[position]
        name = _gradient_name(x.name, [each.name for each in forward.inputs], taken)
        results[name] = found[position] if position in found else shapes.full(build, x.shape, 0, x.dtype)
    offered |= {build.add(InputTerm((), x.dtype, x.shape, k)): x for k, x in enumerate(forward.inputs)}
    kept = {reverse.values[y]: name for name, y in forward.outputs.items() if name not in declared}
    saved = _outputs_to_save(build, list(results.values()), kept)
    offered |= {y: _tensor(kept[y], y) for y in saved}

    needed = set(_needed(results.values(), saved)) | set(seeds)
    _reveal_sizes(build, forward, offered, needed)
    inputs = [term for term in offered if term in needed]
    new: dict[Term, Term] = {x: InputTerm((), x.dtype, x.shape, position) for position, x in enumerate(inputs)}
    for term in post_order(results.values()):
        if term not in new and term in needed:
            new[term] = replace(term, args=tuple(new[arg] for arg in term.args))
    backward = replace(
        forward,
        name=f"{forward.name[:50]}_backward",
        batch_invariant=read.document.get("batch_invariant", False),
        inputs=tuple(offered[x] for x in inputs),
        outputs={name: new[term] for name, term in results.items()},
    )
    names = {term: f"d{read.names[of]}" for of, term in reverse.gradients.items() if of in read.names}
    names |= {reverse.values[term]: name for term, name in read.names.items() if term in reverse.values}
    return to_document(backward, {new[term]: name for term, name in names.items() if term in new})


def _tensor(name: str, like: Term) -> Tensor:
    return Tensor(name, like.dtype, like.shape, contiguous_strides(like.shape), ZERO)


def _gradient_name(name: str, peers: Iterable[str], taken: list[str]) -> str:
    """The first form that means nothing else."""
    others = [form.format(peer) for peer in peers if peer != name for form in GRADIENT_NAMES]
    clashes = set(map(identifier, [*taken, *others]))
    for form in GRADIENT_NAMES:
        if identifier(chosen := form.format(name)) not in clashes and chosen not in ("def", "del"):
            return chosen
    raise Fault(f"every name for the gradient of {quote(name)} is taken", f"rename d{name}")


def _needed(roots: Iterable[Term], saved: Collection[Term]) -> set[Term]:
    found, stack = set[Term](), list(roots)
    while stack:
        if (term := stack.pop()) not in found:
            found.add(term)
            stack += () if term in saved else term.args
    return found


def _outputs_to_save(build: TermBuilder, results: list[Term], outputs: Collection[Term]) -> list[Term]:
    """Those that it is cheaper to read than to compute again."""
    terms = post_order(results)
    # The gradient of a maximum goes where it equals the operand. Another kernel's could differ in the last bit.
    extremes: set[Term] = set()
    for term in terms:
        is_extreme = isinstance(term, ReduceTerm) and term.kind in ("max", "min")
        if is_extreme or (len(term.args) == 1 and term.args[0] in extremes and not hasattr(term, "function")):
            extremes.add(term)

    addresses = {step for term in terms if isinstance(term, PutTerm) for step in term.steps}

    def cost(saved: list[Term]) -> tuple[int, int]:
        needed = _needed(results, saved)
        reads = [term for term in needed if isinstance(term, InputTerm) or term in saved]
        sweeps = sum(isinstance(term, ReduceTerm | NormaliseTerm | RowWiseTerm) for term in needed - set(saved))
        return sum(_bytes(build, term) for term in reads), sweeps

    saved: list[Term] = []
    for term in terms:
        if term in outputs and term not in extremes and term not in addresses and not isinstance(term, InputTerm):
            (size, sweeps), (new_size, new_sweeps) = cost(saved), cost([*saved, term])
            if new_size < size or (new_sweeps < sweeps and new_size <= size * _WORTH_A_REDUCTION):
                saved.append(term)
    return saved


def _bytes(build: TermBuilder, term: Term) -> int:
    return term.dtype.itemsize * math.prod(max(build.values(extent)) for extent in term.shape)


def _reveal_sizes(build: TermBuilder, forward: Definition, offered: Mapping[Term, Tensor], needed: set[Term]) -> None:
    """Adds the forward inputs that are needed only for their shapes, as `x` is by the gradient of `sum(x, 0)`."""

    def revealed(terms: Collection[Term]) -> bool:
        probe = TermBuilder(forward.sizes)
        probe.inputs = [tensor for term, tensor in offered.items() if term in terms]
        try:
            probe.inference_order([size.name for size in forward.sizes])
        except Fault:
            return False
        return True

    spare = [term for term in offered if isinstance(term, InputTerm) and term not in needed]
    needed.update(spare)
    for term in sorted(spare, key=lambda term: -_bytes(build, term)):
        if revealed(needed - {term}):
            needed.remove(term)
