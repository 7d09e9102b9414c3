"""A call like a recent one, as straight-line Python: loops and keys would cost more than the launch itself.

For `kernel(x, out=y)` on CuPy arrays the function is, in outline:

    a0, = inputs; a1 = out
    if not (type(a0) is c0 and type(a1) is c1): return None
    d0 = a0.data; p0 = d0.ptr; ...
    if not (p0 & 15 == c2 and a0.shape == c3 and ... and not c12 < p1 - p0 < c13): return None
    launch((p0, p1) + values, stream); return a1

Its text holds only positions and our own names, so one compiled text serves all calls of that form.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Literal

from warptune_compiler.graph.op import Op

from .arguments import scalar_values
from .arrays.library import stream_handle
from .layout import CallLayout
from .route import Route

Form = Literal[True] | tuple[bool, ...] | None
"""What came as `out`: nothing, one bare array, or a sequence with these entries given."""

Shortcut = Callable[[tuple[Any, ...], Any, Any, dict[str, float]], Any]
"""Takes a call's inputs, out, stream and scalars. Returns None, having done nothing, unless the call is its kind."""

_FUNCTION = """
def shortcut(inputs, out, stream, scalars):
    try:
        {unpack}
        if not ({kinds}):
            return None
        {reads}
        if not ({tests}):
            return None
    except Exception:
        return None
    values = scalar_values(scalars) if scalars else defaults
    stream = current_stream() if stream is None else stream_handle(stream)
    {finish}
"""


def make_shortcut(
    op: Op,
    layout: CallLayout,
    route: Route,
    form: Form,
    arrays: Sequence[Any],
    addresses: list[int],
    stream: int | None,
) -> Shortcut | None:
    pattern = layout.library.pattern(arrays, stream)
    if pattern is None:
        return None
    constants: dict[str, Any] = {}

    def constant(value: Any) -> str:
        constants[name := f"c{len(constants)}"] = value
        return name

    names, count = [f"a{i}" for i in range(len(arrays))], len(op.inputs)
    unpack, kinds = _unpack(names[:count], names[count:], form)
    # Types come first: reading an array of another kind, as by a DLPack export, may put work on a stream.
    kinds += [f"type({name}) is {constant(type(array))}" for name, array in zip(names, arrays, strict=True)]
    reads, tests = [], []
    firsts: dict[int, str] = {}
    for i, array in enumerate(arrays):
        reads.append(pattern.read.format(i=i))
        tests.append(f"p{i} & 15 == {constant(addresses[i] & 15)}")
        for expression, value in pattern.facts[i].items():
            tests.append(f"{expression.format(i=i)} {'is None' if value is None else '== ' + constant(value)}")
        if (first := firsts.setdefault(id(array), f"a{i}")) != f"a{i}":
            tests.append(f"a{i} is {first}")
    if pattern.test:
        tests.append(f"{constant(pattern.test)}({', '.join(firsts.values())})")
    for i, j, low, high in layout.pairs:
        if low < (distance := addresses[i] - addresses[j]) < high:
            tests.append(f"p{i} - p{j} == {constant(distance)}")
        else:
            tests.append(f"not {constant(low)} < p{i} - p{j} < {constant(high)}")

    pointers, single = _tuple([f"p{i}" for i in range(len(arrays))]), len(op.outputs) == 1
    finish = [f"{constant(layout.before)}({_tuple(names)}, stream)"] if layout.before else []
    if route.direct:
        finish.append(f"{constant(route.launch)}({pointers} + values, stream)")
        result = names[-1] if single else _tuple(names[count:])
    else:
        finish.append(f"tensors = {constant(route.run)}({_tuple(names)}, [*{pointers}], values, stream)")
        result = "tensors[-1]" if single else f"tuple(tensors[{count}:])"
    if layout.after:
        finish.append(f"{constant(layout.after)}({_tuple(names)}, stream)")
    finish.append(f"return {result}")
    constants |= {"scalar_values": partial(scalar_values, op), "defaults": scalar_values(op, {})}
    constants |= {"current_stream": layout.current_stream, "stream_handle": stream_handle, "reader": pattern.reader}
    statements = {"unpack": "; ".join(unpack), "reads": "; ".join(reads), "finish": "; ".join(finish)}
    text = _FUNCTION.format(kinds=" and ".join(kinds), tests=" and ".join(tests), **statements)
    return _factory(tuple(constants), text)(*constants.values())


def _unpack(inputs: Sequence[str], outputs: Sequence[str], form: Form) -> tuple[list[str], list[str]]:
    """Statements that name the arrays, and tests that `out` has this form."""
    reads = [f"{_tuple(inputs)} = inputs"]
    if form is None:
        return reads, ["out is None"]
    if form is True:
        return [*reads, f"{outputs[0]} = out"], []
    remaining = iter(outputs)
    entries = [next(remaining) if given else f"absent{i}" for i, given in enumerate(form)]
    reads.append(f"{_tuple(entries)} = out if type(out) is tuple or type(out) is list else None")
    return reads, [f"absent{i} is None" for i, given in enumerate(form) if not given]


def _tuple(names: Sequence[str]) -> str:
    return f"({''.join(f'{name}, ' for name in names)})"


@lru_cache(maxsize=256)
def _factory(constants: tuple[str, ...], text: str) -> Callable[..., Shortcut]:
    scope: dict[str, Any] = {}
    body = text.replace("\n", "\n    ")
    exec(compile(f"def make({', '.join(constants)}):{body}return shortcut", "<warptune shortcut>", "exec"), scope)
    return scope["make"]
