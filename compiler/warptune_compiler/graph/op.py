"""A checked op: what the front end gives to everything else."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ..core.dtypes import DType
from ..core.errors import ArgumentError
from ..core.index import Index, product
from .nodes import Node, Put, Shape, size_symbol, topological
from .size_limits import SizeLimit, size_limits

Sizes = tuple[int, ...]
"""A value for each of `Op.sizes`, in that order. Positional, because names are no part of an op's identity."""


@dataclass(frozen=True)
class Tensor:
    """An input or output, with the layout (in elements) that it is tuned for."""

    name: str
    dtype: DType
    shape: Shape
    strides: tuple[Index, ...]
    offset: Index


@dataclass(frozen=True)
class DynamicSize:
    name: str
    values: tuple[int, ...]


@dataclass(frozen=True)
class HostScalar:
    name: str
    default: float  # an int, if the scalar is an i64
    dtype: DType = DType.F64  # or I64


@dataclass(frozen=True)
class Requirement:
    """A call is valid only if `holds >= 0`; otherwise `message` says why."""

    holds: Index
    message: str


@dataclass(frozen=True, eq=False)
class Op:
    """Ops with one `key` have the same graph, with their sizes and used scalars in the same order."""

    key: str
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    results: tuple[Node, ...]  # one for each output, and then a `Put` for each of `updates`
    sizes: tuple[DynamicSize, ...]
    scalars: tuple[HostScalar, ...]
    requirements: tuple[Requirement, ...]
    fast: bool
    updates: tuple[int, ...] = ()  # the positions of the inputs that it changes in place, ascending
    batch_invariant: bool = False  # an element's bits depend on its own operands alone

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.inputs + self.outputs

    @property
    def written(self) -> tuple[int, ...]:
        """For each of `results`, its position in `tensors`."""
        return (*range(len(self.inputs), len(self.tensors)), *self.updates)

    def written_elements(self, result: Node, symbols: Mapping[str, int]) -> int:
        """All of an output, and of an updated input no more than its writes name."""
        parts = [put.value for put in result.chain] if isinstance(result, Put) else [result]
        return int(min(sum(part.numel.evaluate(symbols) for part in parts), result.numel.evaluate(symbols)))

    def written_bytes(self, symbols: Mapping[str, int]) -> int:
        return sum(self.written_elements(result, symbols) * result.dtype.itemsize for result in self.results)

    @property
    def combinations(self) -> list[Sizes]:
        """The listed size combinations, smallest first."""
        return list(itertools.product(*(sorted(size.values) for size in self.sizes)))

    def symbols(self, sizes: Sizes) -> dict[str, int]:
        """What `Index.evaluate` needs for this op's shapes."""
        return {size_symbol(position).name: value for position, value in enumerate(sizes)}

    def named(self, sizes: Sizes) -> dict[str, int]:
        return {size.name: value for size, value in zip(self.sizes, sizes, strict=True)}

    @cached_property
    def limits(self) -> tuple[SizeLimit, ...]:
        others = [index for tensor in self.inputs for index in (*tensor.shape, *tensor.strides, tensor.offset)]
        others += [requirement.holds for requirement in self.requirements]
        return size_limits(topological(self.results), others) if self.sizes else ()

    def check_sizes(self, sizes: Sizes) -> None:
        symbols = self.symbols(sizes)
        broken = [requirement.message for requirement in self.requirements if requirement.holds.evaluate(symbols) < 0]
        for message in broken or [limit.message for limit in self.limits if not limit.holds(symbols)]:
            raise ArgumentError(f"{message} (called with {self.spell(sizes)})")

    def spell(self, sizes: Sizes) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.named(sizes).items())


def contiguous_strides(shape: Shape) -> tuple[Index, ...]:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))
