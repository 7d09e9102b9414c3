"""Specs that each exceed one limit, with the words that the refusal must hold."""

import json
from typing import Any

from harness.short_specs import spec


def repeated(first: str, line: str, count: int = 400) -> dict[str, Any]:
    return spec("\n".join([first, *[line] * count]))


def inputs(count: int) -> dict[str, str]:
    return {f"x{k}": "f32[2]" for k in range(count)}


_SHARED: list[Any] = ["text"] * 10
for _ in range(30):
    _SHARED = [_SHARED] * 10
_CYCLE: list[Any] = []
_CYCLE.append(_CYCLE)

OVER: dict[str, tuple[Any, str]] = {
    "bytes": (json.dumps(spec("y = x")).ljust(262_145), "262,145 bytes; the limit is 262,144 (256 KiB)"),
    "bytes in a dict": (spec("y = x #" + "é" * 140_000), "the limit is 262,144"),
    "statements": (repeated("y = x", "y = y + 1", 500), "501 statements; the limit is 500"),
    "a file full of statements": (repeated("y = x", "y=x;y=x", 30_000), "60,001 statements; the limit is 500"),
    "brackets": (spec("y = " + "(" * 65 + "x" + ")" * 65), "65 deep; the limit is 64"),
    "calls": (spec("y = " + "abs(" * 5000 + "x" + ")" * 5000), "5,000 deep; the limit is 64"),
    "signs": (spec("y = " + "-" * 65 + "x"), "65 deep; the limit is 64"),
    "very many signs": (spec("y = " + "-" * 20_000 + "x"), "the limit is 64"),
    "methods": (spec("y = x" + ".T" * 20_000), "the limit is 64"),
    "a very long chain": (spec("y = x" + "+x" * 20_000), "the limit is 64"),
    "a file full of operators": (spec("y = x" + "+x" * 120_000), "the limit is 10,000"),
    "YAML nesting": ("name: " + "[" * 100_000, "the limit is 64"),
    "JSON nesting": ("[" * 100_000 + "]" * 100_000, "the limit is 64"),
    "a cycle": (spec(_CYCLE), "the limit is 64"),
    "nodes": (repeated("y = x", "y = y" + " * x" * 26), "10,001 nodes; the limit is 10,000"),
    "rank": (spec("y = x", inputs={"x": f"f32{[1] * 9}"}), "rank 9; the limit is 8"),
    "rank of a view": (spec("y = x[" + "None, " * 7 + "]"), "rank 9; the limit is 8"),
    "tensors": (spec("y = x0", inputs=inputs(64)), "65 tensors; the limit is 64"),
    "combinations": (spec("y = x", sizes={"T": [*range(5)], "H": [*range(13)]}), "65 combinations; the limit is 64"),
    "elements": (spec("y = x", sizes={"T": [1, 2**20 + 1], "H": 2**20}), "the limit is 1,099,511,627,776 (2^40)"),
    "elements on the way": (spec("y = sum(arange(2**30) * arange(2**30)[:, None])"), "(2^40)"),
    "elements by doubling": (repeated("y = x", "y = concatenate([y, y])"), "(2^40)"),
    "a layout's span": (spec("y = x", layouts={"x": {"strides": [2**39, 1]}}), "(2^40)"),
    "a tower of powers": (spec("y = x * 9**9**9**9"), "bits; the limit is 1,023"),
    "a tower as a dimension": (spec("y = x", inputs={"x": "f32[9**9**9**9]"}), "bits; the limit is 1,023"),
    "a shift": (spec("y = x * (1 << 10**12)"), "bits; the limit is 1,023"),
    "a squared integer": (repeated("y = 3", "y = y * y"), "bits; the limit is 1,023"),
    "a long literal": (spec("y = x * 0x" + "f" * 100_000), "bits; the limit is 1,023"),
    "a squared size": (repeated("y = T + 1", "y = y * y"), "factors; the limit is 256"),
    "nested quotients": (repeated("y = T", "y = y // 2 + y // 3"), "factors; the limit is 256"),
    "many quotients": (
        spec("y = " + ", ".join(f"(T * T + {k}) % (T + 1)" for k in range(4000))),
        "expressions of dynamic sizes; the limit is 1,000",
    ),
    "many lengths": (
        spec("y = " + ", ".join(f"x[{k}::3]" for k in range(7000)), sizes={"T": [*range(8)], "H": [*range(8)]}),
        "expressions of dynamic sizes; the limit is 1,000",
    ),
    "long fractions": (
        spec("y = " + ", ".join(f"1.{k}1 ** 1000" for k in range(9000))),
        "10,001 nodes; the limit is 10,000",
    ),
    "library functions": (
        repeated("y = h", "y = " + "softmax(" * 19 + "y" + ", 1)" * 19),
        "nodes; the limit is 40,000",
    ),
    "views and updates": (
        spec("a = x + 0\n" + "".join(f"v{k} = a[{k}::240]\nv{k} += 1\n" for k in range(240))),
        "pairs of a view and an update; the limit is 1,000",
    ),
    "a long f-string": (spec("y = x + '\\'' + f'" + "{x}" * 80_000 + "'"), "an f-string is not allowed"),
    "a doubled tuple": (repeated("y = x.shape", "y = y + y"), "tuple items; the limit is"),
    "a spread tuple": (repeated("y = x.shape", "y = (*y, *y)"), "tuple items; the limit is"),
    "an alias bomb": (
        "a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(30)),
        "aliases expanded",
    ),
    "the same from another YAML reader": (spec(_SHARED), "the limit is 262,144"),
}
