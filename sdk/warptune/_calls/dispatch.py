"""The GPU call, at three speeds.

The two latest layouts have shortcuts. A call like any other earlier one is found in a table by its arrays' facts,
and tested for overlap. Any other is checked in full, and may compile.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from sys import modules
from typing import TYPE_CHECKING, Any

from warptune_compiler.graph.size_inference import infer_sizes

from .arguments import outputs_given, returned, scalar_values
from .arrays import LIBRARIES
from .arrays.library import stream_handle
from .layout import CallLayout, Overlaps, check_layout
from .route import Route
from .shortcut import Form, Shortcut, make_shortcut
from .variants import Variants
from .watchers import Watcher, note_call, watchers

if TYPE_CHECKING:
    from .router import Router

# The tables start again when full. That costs a few checks and no compilation.
MAX_LAYOUTS = 8192
MAX_ROUTES = 64


class Dispatcher:
    def __init__(self, variants: Variants) -> None:
        self._variants, self._op = variants, variants.op
        self._defaults = scalar_values(self._op, {})
        self._has_outputs = bool(self._op.outputs)  # without them a shortcut gives (), since None is its miss
        self._layouts: dict[tuple[Any, ...], CallLayout] = {}
        self._shortcut: Shortcut = lambda inputs, out, stream, scalars: None
        self._other_shortcut = self._shortcut  # one kernel often serves queries and keys in turn
        self._routers: dict[int, Router] = {}

    def __call__(self, /, *inputs: Any, out: Any = None, stream: Any = None, **scalars: float) -> Any:
        """Run on the arrays' device and the current stream. One output comes back bare, several as a tuple.

        `out` takes strided views, and None for an output to allocate. It acts as if all inputs were read first.
        The inputs that the spec lists under `updates` change in place. With no outputs, the call returns None.
        """
        if "torch._dynamo" in modules and modules["torch"].compiler.is_dynamo_compiling():
            from .untraced import call_untraced

            return call_untraced(self, *inputs, out=out, stream=stream, **scalars)
        latest = self._shortcut
        if (result := latest(inputs, out, stream, scalars)) is not None:
            return result if self._has_outputs else None
        other = self._other_shortcut
        if (result := other(inputs, out, stream, scalars)) is not None:
            self._shortcut, self._other_shortcut = other, latest
            return result if self._has_outputs else None
        return self._call(inputs, out, stream, scalars)

    def _call_watched(self, /, *inputs: Any, out: Any = None, stream: Any = None, **scalars: float) -> Any:
        """`__call__` while there are watchers. A shortcut would not tell them."""
        if "torch._dynamo" in modules and modules["torch"].compiler.is_dynamo_compiling():
            return _call_unwatched(self, *inputs, out=out, stream=stream, **scalars)
        return self._call(inputs, out, stream, scalars)

    def _call(self, inputs: tuple[Any, ...], out: Any, stream: Any, scalars: dict[str, float]) -> Any:
        form: Form
        if out is None:
            arrays, form = inputs, None
        elif isinstance(out, tuple | list):
            arrays, form = (*inputs, *[a for a in out if a is not None]), tuple([a is not None for a in out])
        else:
            arrays, form = (*inputs, out), True
        given = stream = None if stream is None else stream_handle(stream)
        try:
            key: list[Any] = [form]
            addresses = LIBRARIES[type(arrays[0])].scan(arrays, key, stream)
            layout = self._layouts[tuple(key)]
        except Exception:  # new, or wrong in a way that the full check will name
            layout = None
        if layout is None:
            layout, addresses = self._learn(inputs, out, arrays, [form], stream)
        values = scalar_values(self._op, scalars) if scalars else self._defaults
        if stream is None:
            stream = layout.current_stream()
        if layout.before is not None:
            layout.before(arrays, stream)

        overlaps: Overlaps = ()
        for first, second, low, high in layout.pairs:
            if low < (distance := addresses[first] - addresses[second]) < high:
                overlaps += (first, second, distance)
        route = layout.routes.get(overlaps) or self._new_route(layout, overlaps, addresses, stream)
        route.calls = calls = route.calls + 1
        # A layout that comes once is not worth a shortcut. One that keeps missing its own, as after a change of
        # PyTorch's inference mode, gets a new one, ever more rarely.
        if calls > 1 and calls.bit_count() == 1:
            route.shortcut = make_shortcut(self._op, layout, route, form, arrays, addresses, given)
        if route.shortcut is not None and route.shortcut is not self._shortcut:
            self._shortcut, self._other_shortcut = route.shortcut, self._shortcut

        outputs = route.run(arrays, addresses, values, stream)[len(inputs) :]
        if layout.after is not None:
            layout.after(arrays, stream)
        if watchers:
            note_call(self, layout.sizes)
        return returned(outputs)

    def emulate(self, /, *inputs: Any, out: Any = None, **scalars: float) -> Any:
        """The same call on NumPy arrays or PyTorch CPU tensors: the CUDA source runs on the CPU, with every check."""
        from .emulate import run_emulated

        outputs = run_emulated(self._variants, inputs, out, scalars)
        if watchers:
            note_call(self, infer_sizes(self._op, [array.shape for array in inputs]))
        return outputs

    def warmup(self, /, *inputs: Any, out: Any = None, stream: Any = None, **scalars: float) -> None:
        """Compile and load every schedule for these layouts, so that calls at any size can be captured in a graph.

        It takes a call's own arguments. Nothing is launched, allocated or written.
        """
        scalar_values(self._op, scalars)
        stream = None if stream is None else stream_handle(stream)
        layout = check_layout(self._op, inputs, outputs_given(self._op, inputs, out), stream)
        addresses = [view.address for view in layout.views if view]
        self._router(layout.device).warm(layout, addresses, layout.current_stream() if stream is None else stream)

    def _learn(
        self, inputs: Sequence[Any], out: Any, arrays: Sequence[Any], key: list[Any], stream: int | None
    ) -> tuple[CallLayout, list[int]]:
        layout = check_layout(self._op, inputs, outputs_given(self._op, inputs, out), stream)
        try:
            layout.library.scan(arrays, key, stream)
            if len(self._layouts) >= MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[tuple(key)] = layout
        except (TypeError, ValueError, RuntimeError, BufferError):
            pass  # an interface that bends the rules, say with lists for tuples, gets the full check each time
        return layout, [view.address for view in layout.views if view]

    def _new_route(self, layout: CallLayout, overlaps: Overlaps, addresses: Sequence[int], stream: int) -> Route:
        route = self._router(layout.device).route(layout, addresses, stream)
        if len(layout.routes) >= MAX_ROUTES:
            layout.routes.clear()
        layout.routes[overlaps] = route
        return route

    def _router(self, device: int) -> Router:
        from .router import Router  # with the launcher and NVRTC's wrapper, which only a GPU call needs

        return self._routers.get(device) or self._routers.setdefault(device, Router(self._variants, device))


_call_unwatched = Dispatcher.__call__
_watching = threading.Lock()


def watch(watcher: Watcher, on: bool) -> None:
    """Swaps the method itself, so that a warm call pays nothing when nobody watches."""
    with _watching:
        watchers[:] = [other for other in watchers if other is not watcher] + ([watcher] if on else [])
        Dispatcher.__call__ = Dispatcher._call_watched if watchers else _call_unwatched  # type: ignore[method-assign]
