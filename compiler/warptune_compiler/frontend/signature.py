"""The inputs' types and layouts."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.index import Index, as_index
from ..graph.nodes import Shape
from ..graph.op import DynamicSize
from ..language.build import TermBuilder
from ..language.faults import Fault, in_field, quote, suggest
from ..language.limits import MAX_RANK, check_limit
from ..language.terms import Term
from . import names
from .interpreter import Interpreter

_TYPE = re.compile(r"([\w.]+) ?\[(.*)\]")
_DIMENSIONS = re.compile(r"[\w\s+\-*/%(),<>=]*")

NewBuilder = Callable[[Sequence[DynamicSize]], TermBuilder]


@dataclass(frozen=True)
class Signature:
    build: TermBuilder
    inputs: dict[str, Term]
    sizes: dict[str, Any]  # the value of each; a dynamic one that no input names stays a list
    read: set[str]  # the sizes that inputs and layouts name


def read_signature(document: Mapping[str, Any], builder: NewBuilder = TermBuilder) -> Signature:
    """Reads it twice if the dynamic sizes are not declared in the order that the key needs."""
    declared = [name for name, value in document.get("sizes", {}).items() if isinstance(value, list)]
    signature = _read(document, declared, builder)
    order = signature.build.inference_order([name for name in declared if names.identifier(name) in signature.read])
    return signature if order == declared else _read(document, order, builder)


def _read(document: Mapping[str, Any], dynamic: list[str], builder: NewBuilder) -> Signature:
    build = builder([DynamicSize(name, tuple(document["sizes"][name])) for name in dynamic])
    sizes = {names.identifier(name): value for name, value in document.get("sizes", {}).items()}
    sizes |= {names.identifier(name): build.size(name) for name in dynamic}
    reader, layouts = _TypeReader(build, sizes), document.get("layouts", {})
    inputs = {name: reader.input(name, text, layouts.get(name, {})) for name, text in document["inputs"].items()}
    return Signature(build, inputs, sizes, reader.read)


class _TypeReader(Interpreter):
    def input(self, name: str, text: str, layout: dict[str, Any]) -> Term:
        with in_field(f"inputs.{name}"):
            match = _TYPE.fullmatch(text)
            if not match:
                raise Fault(f"{quote(text)} is not a type", "write it like bf16[T, H], or f32[] for one number")
            dtype, shape = names.parse_dtype(match[1]), self._extents(match[2])
            self.build.check_shape(shape)
        with in_field(f"layouts.{name}"):
            strides = [self._extent(stride) for stride in layout["strides"]] if "strides" in layout else None
            return self.build.input(name, dtype, shape, strides, self._extent(layout.get("offset", 0)))

    def _extent(self, value: int | str) -> Index:
        found = (as_index(value),) if isinstance(value, int) else self._extents(value)
        if len(found) != 1:
            raise Fault(f"expected one integer or expression of sizes, got {quote(value)}")
        return found[0]

    def _extents(self, text: str) -> Shape:
        if not text.strip():
            return ()
        parts = [part.strip() for part in text.split(",")]
        check_limit(len(parts) - (not parts[-1]), MAX_RANK, "a tensor has rank {}")
        try:
            values = [self._name(part) if part.isascii() and part.isidentifier() else None for part in parts]
            if None in values:
                if not _DIMENSIONS.fullmatch(text):
                    raise Fault("a dimension is an integer, a size, or sums and products of them")
                values = self.expression(f"[{text}]")
            return tuple(self.build.extent(value, "a dimension") for value in values)
        except Fault as fault:
            hint = fault.hint or "write dimensions like 128, H or 2*H + 1"
            raise Fault(f"in {quote(text)}: {fault.message}", hint) from None

    def _name(self, name: str) -> Any:
        if name not in self.variables:
            raise Fault(f"unknown size {quote(name)}", suggest(name, self.variables, "give it a value under sizes"))
        return super()._name(name)
