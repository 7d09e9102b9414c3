"""The inputs' types and layouts, and the canonical order of the dynamic sizes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..graph import Shape, size_symbol
from ..index import ZERO, Index, as_index
from ..language import extents
from ..language.faults import Fault, in_field, quote, suggest
from ..language.limits import MAX_ELEMENTS, MAX_RANK, check_limit
from ..language.terms import Trace
from ..op import DynamicSize, Tensor, contiguous_strides
from ..size_inference import sole_unknown
from . import names
from .interpreter import Interpreter, not_inferable

_TYPE = re.compile(r"([\w.]+) ?\[(.*)\]")
_DIMENSIONS = re.compile(r"[\w\s+\-*/%(),]*")


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Tensor, ...]  # with extents as `extents.py` writes them
    sizes: tuple[DynamicSize, ...]
    trace: Trace
    variables: dict[str, Any]  # the value of each size; a dynamic one that no input names stays a list
    read: set[str]  # the sizes that inputs and layouts name


def read_signature(document: dict[str, Any]) -> Signature:
    declared = [name for name, value in document.get("sizes", {}).items() if isinstance(value, list)]
    signature = _read(document, declared)
    order = _inference_order(signature)
    return signature if order == declared else _read(document, order)


def _inference_order(signature: Signature) -> list[str]:
    """The order in which a call reveals the sizes. Names and spellings have no part in it."""
    unknown = {size_symbol(position): size.name for position, size in enumerate(signature.sizes)}
    unknown = {symbol: name for symbol, name in unknown.items() if names.identifier(name) in signature.read}
    dimensions = [extent for tensor in signature.inputs for extent in tensor.shape if extents.is_polynomial(extent)]
    order = []
    while unknown:
        symbol = next(filter(None, (sole_unknown(extent, unknown) for extent in dimensions)), None)
        if symbol is None:
            name = next(iter(unknown.values()))
            with in_field(f"sizes.{name}"):
                raise not_inferable(name)
        order.append(unknown.pop(symbol))
    return order


def _read(document: dict[str, Any], dynamic: list[str]) -> Signature:
    sizes = tuple(DynamicSize(name, tuple(document["sizes"][name])) for name in dynamic)
    variables = {names.identifier(name): value for name, value in document.get("sizes", {}).items()}
    variables |= {names.identifier(name): size_symbol(position).index for position, name in enumerate(dynamic)}
    reader = _Reader(Trace(dynamic, itertools.product(*(size.values for size in sizes))), variables)
    inputs = tuple(reader.tensor(name, text, document.get("layouts", {})) for name, text in document["inputs"].items())
    return Signature(inputs, sizes, reader.trace, variables, reader.read)


class _Reader(Interpreter):
    def tensor(self, name: str, text: str, layouts: dict[str, Any]) -> Tensor:
        with in_field(f"inputs.{name}"):
            match = _TYPE.fullmatch(text)
            if not match:
                raise Fault(f"{quote(text)} is not a type", "write it like bf16[T, H], or f32[] for one number")
            dtype, shape = names.parse_dtype(match[1]), self._extents(match[2])
            self.trace.check_shape(shape)
        with in_field(f"layouts.{name}"):
            layout = layouts.get(name, {})
            if "strides" not in layout and "offset" not in layout:
                return Tensor(name, dtype, shape, self._contiguous(shape), ZERO)
            if len(layout.get("strides", shape)) != len(shape):
                raise Fault(f"{len(layout['strides'])} strides do not fit {dtype}{self.trace.show_shape(shape)}")
            strides = tuple(map(self._extent, layout["strides"])) if "strides" in layout else self._contiguous(shape)
            offset = self._extent(layout.get("offset", 0))
            self._check_span(shape, strides, offset)
            return Tensor(name, dtype, shape, strides, offset)

    @staticmethod
    def _contiguous(shape: Shape) -> Shape:
        extents.numel(shape)
        return contiguous_strides(shape)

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
            return tuple(self.trace.extent(value, "a dimension") for value in values)
        except Fault as fault:
            hint = fault.hint or "write dimensions like 128, H or 2*H + 1"
            raise Fault(f"in {quote(text)}: {fault.message}", hint) from None

    def _name(self, name: str) -> Any:
        if name not in self.variables:
            raise Fault(f"unknown size {quote(name)}", suggest(name, self.variables, "give it a value under sizes"))
        return super()._name(name)

    def _check_span(self, shape: Shape, strides: Sequence[Index], offset: Index) -> None:
        for start, *rest in zip(*map(self.trace.values, (offset, *shape, *strides)), strict=True):
            if start < 0:
                raise Fault(f"the offset is {quote(start)}; it cannot be negative")
            steps = zip(rest[: len(shape)], rest[len(shape) :], strict=True)
            reach = [max(extent - 1, 0) * abs(stride) for extent, stride in steps]
            check_limit(max([start + sum(reach), *map(abs, rest)]), MAX_ELEMENTS, "the layout spans {} elements")
