"""Seeded everyday ops at many shapes: reductions, norms and their backward passes, pooling and layout changes."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

LEAST_BYTES, MOST_BYTES = 4e6, 256e6  # of the first input
ITEMSIZES = {"u8": 1, "f16": 2, "bf16": 2, "f32": 4}
FLOATS = ("bf16", "f16", "f32")

TINY = (2, 3, 3, 4, 5, 6, 7)
WIDTHS = (10, 17, 32, 49, 64, 77, 100, 128, 197, 257, 384, 768, 1000, 1009, 1024, 2048, 3001, 4096, 5120, 5121, 8192)
LONG = (12288, 16384, 18433, 32000, 32768, 50257, 65536, 128256)
SIDES = (7, 13, 14, 17, 28, 32, 56, 64, 112, 127, 224)
CHANNELS = (24, 32, 64, 67, 96, 128, 256, 320, 512, 1280)

NORM = "(v - mean(v, {0}, keepdims=True)) * rsqrt(var(v, {0}, keepdims=True) + 1e-5)"
REDUCTIONS = ("sum(v, {})", "mean(v * v, {})", "max(v, {})", "argmax(v, {})", "var(v, {})", "logsumexp(v, {})")


@dataclass(frozen=True)
class Shape:
    family: str
    inputs: dict[str, str]
    program: str
    outputs: tuple[str, ...] = ("y",)
    reads_twice: bool = False  # each result needs totals from all over the tensor, which no block or cluster holds

    @property
    def document(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "program": self.program, "outputs": list(self.outputs), "math": "fast"}

    def __str__(self) -> str:
        return f"{self.inputs['x']}: {self.program.splitlines()[-1]}"


class Draw(random.Random):
    family = ""

    def tensor(self, shape: Sequence[int], dtypes: Sequence[str] = FLOATS) -> tuple[str, list[int]]:
        """A dtype, and the shape with its 0 replaced by a batch size, which is odd half of the time."""
        dtype, nbytes = self.choice(dtypes), math.exp(self.uniform(math.log(LEAST_BYTES), math.log(MOST_BYTES)))
        batch = math.ceil(nbytes / (ITEMSIZES[dtype] * math.prod(filter(None, shape))))
        batch = batch | 1 if self.random() < 0.5 else 1 << (batch - 1).bit_length()
        return dtype, [extent or batch for extent in shape]

    def of_one(self, shape: Sequence[int], result: str, dtypes: Sequence[str] = FLOATS, twice: bool = False) -> Shape:
        """`result` may use the input as `x` or, in f32, as `v`, and its dtype as `T`."""
        dtype, full = self.tensor(shape, dtypes)
        program = f"v = f32(x)\ny = {result}".replace("T(", f"{dtype}(")
        return Shape(self.family, {"x": f"{dtype}{full}"}, program, reads_twice=twice)

    def image(self) -> tuple[int, int]:
        return self.choice(CHANNELS), self.choice(SIDES[:-2])


def row_reduction(d: Draw) -> Shape:
    return d.of_one([0, d.choice(TINY + WIDTHS + LONG)], d.choice(REDUCTIONS).format(-1))


def column_reduction(d: Draw) -> Shape:
    if d.random() < 0.5:
        return d.of_one([0, d.choice(TINY + WIDTHS)], d.choice(REDUCTIONS).format(0))
    return d.of_one([0, d.choice(WIDTHS[3:16]), d.choice(TINY + WIDTHS[:14])], d.choice(REDUCTIONS).format(1))


def row_norm(d: Draw) -> Shape:
    result = d.choice([NORM.format(-1), "v * rsqrt(mean(v * v, -1, keepdims=True) + 1e-6)", "softmax(v, -1)"])
    return d.of_one([0, d.choice(TINY + WIDTHS + LONG)], f"T({result})")


def image_norm(d: Draw) -> Shape:
    channels, side = d.image()
    group = d.choice((2, 4, 8, 10, 16, 20, 40))
    shape, axes, twice = d.choice(
        [
            ([0, channels, side * side], (0, 2), True),  # batch norm
            ([0, side * side, channels], (0, 1), True),
            ([0, 32, group, side * side], (2, 3), False),  # group norm
            ([0, side * side, 32, group], (1, 3), True),
            ([0, channels, side * side], 2, False),  # instance norm
            ([0, channels, side * side], 1, False),  # layer norm over the channels
        ]
    )
    return d.of_one(shape, f"T({NORM.format(axes)})", twice=twice)


def norm_backward(d: Draw) -> Shape:
    dtype, (rows, width) = d.tensor([0, d.choice(WIDTHS[4:] + LONG[:5])])
    full, centred = f"{dtype}{[rows, width]}", d.random() < 0.5
    lines = [
        "n = f32(x) * r",
        "d = f32(dy) * g",
        "dg = sum(f32(dy) * n, 0)",
        *["db = sum(f32(dy), 0)"] * centred,
        f"dx = {dtype}((d{' - mean(d, -1, keepdims=True)' * centred} - n * mean(d * n, -1, keepdims=True)) * r)",
    ]
    inputs = {"x": full, "dy": full, "g": f"{dtype}[{width}]", "r": f"f32[{rows}, 1]"}
    return Shape(d.family, inputs, "\n".join(lines), ("dx", "dg", *["db"] * centred))


def softmax_backward(d: Draw) -> Shape:
    dtype, shape = d.tensor([0, d.choice(TINY + WIDTHS + LONG[:6])])
    program = f"y = {dtype}(f32(x) * (f32(dy) - sum(f32(x) * dy, -1, keepdims=True)))"
    return Shape(d.family, dict.fromkeys(("x", "dy"), f"{dtype}{shape}"), program)


def pooling(d: Draw) -> Shape:
    (channels, side), window, kind = d.image(), d.choice((2, 2, 3)), d.choice(("max", "mean"))
    shape, axes = d.choice(
        [
            ([0, channels, side, window, side, window], (3, 5)),
            ([0, side, window, side, window, channels], (2, 4)),
            ([0, channels, side, side], (2, 3)),
            ([0, side, side, channels], (1, 2)),
        ]
    )
    return d.of_one(shape, f"T({kind}(v, {axes}))")


def layout_change(d: Draw) -> Shape:
    (channels, side), tiny, factor, big = d.image(), d.choice(TINY), d.choice((2, 2, 3, 4)), d.choice(SIDES[5:])
    shape, order = d.choice(
        [
            ([0, d.choice(WIDTHS)], (1, 0)),
            ([0, channels, side, side], (0, 2, 3, 1)),
            ([0, side, side, channels], (0, 3, 1, 2)),
            ([0, big, big, tiny], (0, 3, 1, 2)),
            ([0, tiny, big, big], (0, 2, 3, 1)),
            ([0, factor, factor, big, big], (0, 3, 1, 4, 2)),  # pixel shuffle
            ([0, big, factor, big, factor], (0, 2, 4, 1, 3)),
            ([0, d.choice(WIDTHS[3:12]), 12, d.choice((40, 64, 80, 128))], (0, 2, 1, 3)),  # attention heads
            ([0, tiny, tiny], (0, 2, 1)),
        ]
    )
    return d.of_one(shape, f"x.transpose{order}", (*FLOATS, "u8"))


def turned_norm(d: Draw) -> Shape:
    channels, side = d.image()
    result, turn = d.choice([NORM, "softmax(v, {})"]), ".transpose(0, 2, 1)"
    before = re.sub(r"\bv\b", f"v{turn}", result.format(2))
    return d.of_one([0, channels, side * side], d.choice([f"T({before})", f"T({result.format(1)}){turn}"]))


# Each with its share of the sweep.
FAMILIES: dict[Callable[[Draw], Shape], int] = {
    row_reduction: 3,
    column_reduction: 3,
    row_norm: 3,
    image_norm: 2,
    norm_backward: 2,
    softmax_backward: 1,
    pooling: 2,
    layout_change: 3,
    turned_norm: 1,
}


def shapes(count: int, seed: int) -> list[Shape]:
    """The families take turns, so the first few shapes are a fair sample of them all."""
    turns = [family for turn in range(max(FAMILIES.values())) for family, share in FAMILIES.items() if turn < share]
    draw, found = Draw(seed), []
    for number in range(count):
        family = turns[number % len(turns)]
        draw.family = family.__name__
        found.append(family(draw))
    return found
