"""A kernel as a .cu file and a C header, for programs with neither Python nor warptune."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Protocol

import jinja2

from warptune_compiler import backend
from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.core.index import MAX_SIZE, ZERO, Index, maximum, minimum, product, step
from warptune_compiler.executable import COMPILE_OPTIONS, MAX_GRID, WORKSPACE_ALIGNMENT, Call, architecture
from warptune_compiler.generate import with_names
from warptune_compiler.graph.op import Sizes, Tensor
from warptune_compiler.guards import NARROW

from .._calls.variants import Variants
from .._spec import Spec

_C_TYPES = {"i32": "int", "u32": "unsigned", "i64": "long long", "f32": "float", "f64": "double"}


@dataclass(frozen=True)
class ExportedFiles:
    prefix: str  # of the C names
    header: str
    source: str
    flags: tuple[str, ...]  # for nvcc


class _Exportable(Protocol):
    """A `Kernel`, which imports this module."""

    spec: Spec
    _variants: Variants


@dataclass(frozen=True)
class _Case:
    """The launcher takes the case of least rank, and then of least distance from `sizes`, whose conditions hold."""

    rank: int
    sizes: Sizes
    variant: backend.Variant


def c_prefix(spec: Spec, given: str | None) -> str:
    if given is None:
        words = "_".join(re.findall(r"[A-Za-z0-9]+", spec.name))[:48]
        return words if words[:1].isalpha() else f"op_{words or spec.key[:8]}"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", given):
        raise ArgumentError(f"the name must be a C identifier that starts with a letter, not {given[:70]!r}")
    return given


def export(kernel: _Exportable, prefix: str, header_name: str) -> ExportedFiles:
    if not re.fullmatch(r"[\w .+-]+", header_name):
        raise ArgumentError(f"{header_name!r} cannot be named in an #include; use letters, digits and . _ + -")
    op, variants = kernel.spec.op, kernel._variants
    cases = _cases(variants)
    programs = {case.variant: variants.program(case.variant) for case in cases}
    strides = {
        f"stride{position}_{axis}": stride
        for position, tensor in enumerate(op.tensors)
        for axis, stride in enumerate(tensor.strides)
    }

    def to_c(index: Index) -> str:
        return backend.index_to_c(_with_strides(index, strides))

    def conditions(variant: backend.Variant, on_addresses: bool) -> list[str]:
        found = [_with_strides(index, strides) for index in backend.conditions(op, variant, variants.target)]
        wanted = [i for i in found if any(leaf.name.startswith("phase") for leaf in i.leaves) == on_addresses]
        return [f"{to_c(index)} >= 0" for index in wanted if index.lo < 0]

    in_place = frozenset.intersection(*(program.in_place for program in programs.values()))
    host = backend.host_statements(next(iter(programs.values())).host)  # the same in every variant
    sources = "".join(program.source for program in programs.values())
    flags = (*COMPILE_OPTIONS, f"-arch={architecture(sources, variants.target.arch)}")
    names: dict[str, Any] = {
        "op": op,
        "kernel": kernel,
        "prefix": prefix,
        "header_name": header_name,
        "flags": " ".join(flags),
        "cases": cases,
        "programs": programs,
        "number": {variant: number for number, variant in enumerate(programs)},
        "in_place": sorted(pair for pair in in_place if op.outputs[pair[0]].strides == op.inputs[pair[1]].strides),
        "phases": [placement.address % 16 for placement in Call.tuned(op, op.combinations[-1]).tensors],
        "roles": [f"in{i}" for i in range(len(op.inputs))] + [f"out{i}" for i in range(len(op.outputs))],
        "named": lambda text: with_names(op, str(text)),
        "c": to_c,
        "conditions": conditions,
        "span": _span,
        "as_is": str,
        "c_types": _C_TYPES,
        "host": host,
        "host_prelude": backend.host_prelude(host),
        "helpers": backend.HOST_HELPERS,
        "limits": {"size": MAX_SIZE, "grid": MAX_GRID, "alignment": WORKSPACE_ALIGNMENT},
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    header, source = (templates.get_template(f"launcher.{kind}.jinja").render(names) for kind in ("h", "cu"))
    return ExportedFiles(prefix, header, source, flags)


def _cases(variants: Variants) -> list[_Case]:
    """The same choices as `backend.select` makes for the spec's layouts, and then code for indices past 32 bits."""
    op, target, cases = variants.op, variants.target, []
    general = set(variants.as_tuned())
    for sizes, schedule in variants.choices:
        for variant in backend.warm_variants(op, [(sizes, schedule)], Call.tuned(op, sizes), target):
            if variant.schedule == schedule or variant in general:
                cases.append(_Case(int(variant.schedule != schedule), sizes, variant))
    if op.sizes:
        odd_and_huge = Call.tuned(op, (2 * NARROW + 1,) * len(op.sizes))
        cases.append(_Case(2, variants.choices[-1][0], variants.select(odd_and_huge)))
    return cases


def _with_strides(index: Index, strides: dict[str, Index]) -> Index:
    return index.substitute({leaf: strides[leaf.name] for leaf in index.leaves if leaf.name in strides})


def _span(tensor: Tensor) -> tuple[Index, Index]:
    """The lowest byte and the one after the highest, from the first element. Both are 0 for an empty tensor."""
    reaches = [(extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.strides, strict=True)]
    scale = step(product(tensor.shape) - 1) * tensor.dtype.itemsize
    low, high = (sum((bound(reach, 0) for reach in reaches), ZERO) for bound in (minimum, maximum))
    return low * scale, (high + 1) * scale
