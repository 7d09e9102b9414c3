"""Test data. An element is a hash of its position, so any tensor can be made again, anywhere, without a copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.graph.nodes import Map, Reduce, RowWise, topological
from warptune_compiler.graph.op import Op, Sizes

from .bounds import INF, NAN, round_to
from .integer_rules import wrap
from .machine import I64_MAX, Coords, FlatArray, Machine, Math, Step, Value, new_buffer
from .normalising import normalised_nodes
from .structure import index_limits, wrapping_inputs
from .write_indices import Positions, write_indices

DATA_SETS = (
    "normal",
    "positive",  # inside (0, 1), the domain of most functions
    "negative",  # below any padding
    "tied",  # -1 and 1
    "large mean",
    "small integers",  # never 0, so a sum is exact and every term counts
    "NaN and infinity",
    "sparse",  # mostly 0, with the extremes at both ends
    "masked",  # mostly -inf
    "near one",  # keeps a long product finite
    "constant rows",  # large, so that a row less its mean is all rounding error
)
RANDOM_SIGNS = ("tied", "small integers")


def data_sets_for(op: Op) -> list[str]:
    nodes = topological(op.results)
    kinds = {node.kind.removeprefix("cum") for node in nodes if isinstance(node, Reduce | RowWise)}
    exponentials = any(isinstance(node, Map) and node.op in ("exp", "exp2") for node in nodes)
    wanted = {"sparse": bool(kinds), "near one": "prod" in kinds}
    wanted["masked"] = ("max" in kinds and exponentials) or any(kind.startswith("top_") for kind in kinds)
    wanted["constant rows"] = bool(_sums_of_squares(op))
    return [name for name in DATA_SETS if wanted.get(name, True)]


def _sums_of_squares(op: Op) -> list[Reduce]:
    scalars = [scalar.default for scalar in op.scalars]
    return [each.squares for each in normalised_nodes(op, op.symbols(op.combinations[-1]), scalars).values()]


def _signed(word: int) -> np.int64:
    return np.uint64(word % 2**64).view(np.int64)


def _scramble(x: Value) -> Value:
    """The finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = (x ^ ((x >> shift) & (2 ** (64 - shift) - 1))) * _signed(factor)
    return x


@dataclass(frozen=True)
class _Recipe:
    buffer: FlatArray
    position: int
    count: int
    limit: int | None  # of an index
    wraps: bool
    positions: Positions | None  # if it says where a write lands


class DataMaker:
    """Fills the inputs' buffers, the gaps of a strided layout included."""

    def __init__(self, machine: Machine, op: Op, sizes: Sizes, buffers: Sequence[FlatArray]) -> None:
        symbols = op.symbols(sizes)
        nodes = topological(op.results)
        extents = [node.extent.evaluate(symbols) for node in nodes if isinstance(node, Reduce | RowWise)]
        self._machine, self._longest = machine, max([8, *extents])
        # Rows that lie along memory can each have a constant of their own. Others get one for the whole tensor.
        rows = [node for node in _sums_of_squares(op)[:1] if node.axes[0] == len(node.shape)]
        self._run = max(rows[0].extent.evaluate(symbols), 1) if rows else I64_MAX
        self._request = new_buffer(machine, DType.I64, 2)
        limits, wrapping = index_limits(op, symbols), wrapping_inputs(op)
        self._steps, self._recipes, positions = [], [], write_indices(op, symbols)
        for position, buffer in enumerate(buffers):
            count = len(buffer.memory) // buffer.dtype.itemsize
            recipe = _Recipe(
                buffer, position, count, limits.get(position), position in wrapping, positions.get(position)
            )
            self._recipes.append(recipe)
            self._steps.append(machine.each([count], partial(self._fill, recipe)))

    def fill(self, data_set: str, seed: int = 0) -> None:
        kind = DATA_SETS.index(data_set)
        self._machine.upload(self._request.memory, np.array([kind, _signed(seed * len(DATA_SETS) + kind)], np.int64))
        for step in self._steps:
            step()

    def restorer(self, position: int, shape: Sequence[int], offset: int, strides: Sequence[int]) -> Step:
        """A step that gives an input's elements their values of the last `fill` again, and leaves its gaps alone."""

        def restore(xp: Math, coords: Coords) -> None:
            place = sum((coord * stride for coord, stride in zip(coords, strides, strict=True)), np.int64(offset))
            self._fill(self._recipes[position], xp, (place,))

        return self._machine.each(shape, restore)

    def _fill(self, recipe: _Recipe, xp: Math, coords: Coords) -> None:
        kind, place, dtype = xp.load(self._request, 0), coords[0], recipe.buffer.dtype
        stream = _scramble(xp.load(self._request, 1) * 64 + (recipe.position + 1))
        word = _scramble(place * _signed(0x9E3779B97F4A7C15) + stream)
        other = _scramble(word) & I64_MAX
        rare = other % (2 * self._longest) == 0

        def pick(values: dict[str, Value], otherwise: Value) -> Value:
            for name, value in values.items():
                otherwise = xp.where(kind == DATA_SETS.index(name), value, otherwise)
            return otherwise

        if recipe.positions is not None:
            signed = (other & 1 == 0) & np.bool_(dtype.is_signed)
            negative, stray = (kind == DATA_SETS.index(name) for name in ("negative", "NaN and infinity"))
            index = recipe.positions.draw(xp, place, recipe.count, negative & signed, stray & (other & 6 == 0))
            xp.store(recipe.buffer, place, wrap(index, dtype))
            return
        if recipe.limit is not None:
            limit = max(1, min(recipe.limit, dtype.limits[1]))
            index = other % limit
            xp.store(recipe.buffer, place, pick({"negative": index - limit} if recipe.wraps else {}, index))
            return
        parts = [(word >> shift) & 0xFFFF for shift in (0, 16, 32, 48)]
        normal = (xp.to_float(sum(parts)) - 131069.5) * (3**0.5 / 65536)  # a sum of four uniform values is near normal
        sign = xp.where(word < 0, -1.0, 1.0)
        small = sign * xp.to_float((word & 1) + 1)
        last = place == recipe.count - 1
        near_end = (place < 32) | (place >= recipe.count - 32)
        sparse = xp.where(near_end | (other % max(4, self._longest // 256) == 0), small, 0.0)
        scale = 1.0 if dtype.is_float else 30.0
        values = {
            "positive": (0.02 + xp.to_float(parts[0]) * (0.96 / 65536)) * scale,
            "negative": (-0.5 - xp.abs(normal)) * scale,
            "tied": sign,
            "large mean": normal + (4096.0 if dtype.itemsize >= 4 else 100.0),
            "small integers": small,
            "sparse": xp.where(last, 3.0, xp.where(place == 0, -3.0, sparse)),
            "near one": 1.0 + normal * (0.5 / self._longest**0.5) / 8,
        }
        if dtype.is_float:
            digits = xp.to_float(_scramble(place // self._run + stream) & 0xFFFFFF) * 2.0**-24
            values["constant rows"] = (1.0 + digits) * (2.0**31 if dtype.format.largest > 2.0**64 else 128.0)
            special = xp.where(last | (parts[1] % 3 == 0), NAN, sign * INF)
            values["NaN and infinity"] = xp.where(rare | (last & (recipe.position == 0)), special, normal)
            values["masked"] = xp.where(other & 15 == 0, normal, -INF)
            value = pick(values, normal)
            value = round_to(xp, value if dtype.is_signed else xp.abs(value), dtype)
        elif dtype is DType.BOOL:
            value = xp.to_int(pick({"NaN and infinity": ~rare & ~last}, pick(values, normal) > 0))
        else:
            value = xp.to_int(xp.call("rint", pick(values, normal * scale)))
            value = wrap(pick({"NaN and infinity": word}, value), dtype)
        xp.store(recipe.buffer, place, value)
