"""Programs that can be made any length, for checking that compile time and code grow no faster than they do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

Document = dict[str, Any]


def _spec(lines: Iterable[str], inputs: dict[str, str], outputs: Iterable[str] = ("y",)) -> Document:
    names = [name for name in "TABCDEFGH" if any(name in shape for shape in inputs.values())]
    sizes = {name: [4096 if name == "T" else 3] for name in names}
    return {"inputs": inputs, "sizes": sizes, "program": list(lines), "outputs": list(outputs)}


def _repeated(line: str, x: str) -> Callable[[int], Document]:
    return lambda count: _spec(["y = x", *[line] * count], {"x": x})


def _joined(form: str, part: str, x: str, between: str = ", ") -> Callable[[int], Document]:
    return lambda count: _spec([form.format(between.join(part.format(k=k) for k in range(count)))], {"x": x})


def _statements(statement: Callable[[int], str]) -> Callable[[int], Document]:
    def make(count: int) -> Document:
        lines = ["v0 = f32(x)", "v1 = v0 + w", *(f"v{k} = {statement(k)}" for k in range(2, count))]
        return _spec(lines, {"x": "bf16[T, 4096]", "w": "f32[4096]"}, [f"v{count - 1}"])

    return make


def _every_tenth(rare: str, usual: str) -> Callable[[int], Document]:
    return _statements(lambda k: (usual if k % 10 else rare).format(a=f"v{k - 1}", b=f"v{k - 2}"))


def _outputs(count: int) -> Document:
    names = [f"y{k}" for k in range(count)]
    return _spec([f"{name} = x * {k + 2}" for k, name in enumerate(names)], {"x": "f32[T, 512]"}, names)


def _inputs(count: int) -> Document:
    inputs = {f"x{k}": "f32[T, 511]" for k in range(count)}
    return _spec(["y = " + " + ".join(inputs)], inputs)


_SHUFFLE = "y = y.T.reshape(x.shape)"

# For each kind: a length that can be multiplied by ten within a spec's limits, and the program of a given length.
GROWING: dict[str, tuple[int, Callable[[int], Document]]] = {
    "chain": (50, _statements(lambda k: f"v{k - 1} * {1 + k / 1000} + w")),
    "heavy reuse": (50, _statements(lambda k: f"v{k - 1} * v{k - 2} + v{k - 1} * v{k // 2}")),
    "reversed views": (50, _every_tenth("{a}[:, ::-1] + {a}", "{a} * {b}")),
    "stencils": (50, _every_tenth("{a}[:, 1:] + {a}[:, :-1]", "{a} * {a}")),
    "chained reductions": (50, _every_tenth("{a} - mean({b}, -1, keepdims=True)", "{a} * {b}")),
    "separate reductions": (20, _joined("y = stack([{}], 1)", "sum(x * {k}.5, 1)", "f32[T, 512]")),
    "stack of columns": (50, _joined("y = stack([{}], 1)", "x[:, {k}]", "bf16[4194304, 512]")),
    "sum of columns": (50, _joined("y = {}", "x[:, {k}]", "f32[T, 512]", " + ")),
    "long concatenation": (50, _joined("y = concatenate([{}])", "x * {k}.5", "f32[T, 8]")),
    "nested concatenations": (40, _repeated("y = concatenate([y, x * 2], 1)", "f32[T, 8]")),
    "v = v[v]": (4, _repeated("y = y[y]", "i32[T]")),
    "chained lookups": (16, _repeated("y = x[y]", "i32[T]")),
    "chained slices": (20, _repeated("y = y[1:][::-1] + 1", "f32[T, 8]")),
    "chained reshapes": (10, _repeated(_SHUFFLE, "f32[A, B]")),
    "reshapes of rank 8": (3, _repeated(_SHUFFLE, "f32[A, B, C, D, E, F, G, H]")),
    "outputs": (6, _outputs),
    "inputs": (6, _inputs),
}
