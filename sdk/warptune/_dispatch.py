"""The GPU call. A warm one reads each array's facts, finds them in a table, tests for overlap and launches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._arguments import outputs_given, scalar_values
from ._arrays import LIBRARIES
from ._arrays.library import stream_handle
from ._layout import Contact, Layout, check_layout
from ._route import Route, Router
from ._variants import Variants

# The tables start again when full. That costs a few checks and no compilation.
MAX_LAYOUTS = 8192
MAX_ROUTES = 64


class Dispatcher:
    def __init__(self, variants: Variants) -> None:
        self._variants, self._op = variants, variants.op
        self._defaults = scalar_values(self._op, {})
        self._single = len(self._op.outputs) == 1
        self._layouts: dict[tuple[Any, ...], Layout] = {}
        self._routers: dict[int, Router] = {}

    def __call__(self, /, *inputs: Any, out: Any = None, stream: Any = None, **scalars: float) -> Any:
        """Run on the arrays' device and the current stream. One output comes back bare, several as a tuple.

        `out` takes strided views, and None for an output to allocate. It acts as if all inputs were read first.
        """
        key: list[Any]
        if out is None:
            arrays, key = inputs, [None]
        elif isinstance(out, (tuple, list)):
            arrays = (*inputs, *[array for array in out if array is not None])
            key = [tuple([array is None for array in out])]
        else:
            arrays, key = (*inputs, out), [True]
        if stream is not None:
            stream = stream_handle(stream)
        try:
            addresses = LIBRARIES[type(arrays[0])].scan(arrays, key, stream)
            layout = self._layouts[tuple(key)]
        except Exception:  # new, or wrong in a way that the full check will name
            layout = None
        if layout is None:
            layout, addresses = self._learn(inputs, out, arrays, key[:1], stream)
        values = scalar_values(self._op, scalars) if scalars else self._defaults
        if stream is None:
            stream = layout.current_stream()

        contact: Contact = ()
        for first, second, low, high in layout.pairs:
            if low < (distance := addresses[first] - addresses[second]) < high:
                contact += (first, second, distance)
        route = layout.routes.get(contact) or self._new_route(layout, contact, addresses, stream)

        if layout.hook is not None:
            layout.hook(arrays, stream)
        if route.direct:
            route.launch((*addresses, *values), stream)
            return arrays[-1] if self._single else arrays[len(inputs) :]
        tensors = route.run(arrays, addresses, values, stream)
        return tensors[-1] if self._single else tuple(tensors[len(inputs) :])

    def warmup(self, /, *inputs: Any, out: Any = None) -> None:
        """Compile and load every schedule for these layouts, so that calls at any size can be captured in a graph.

        Nothing is launched, allocated or written.
        """
        layout = check_layout(self._op, inputs, outputs_given(self._op, inputs, out), None)
        addresses = [view.address for view in layout.views if view]
        self._router(layout.device).warm(layout, addresses, layout.current_stream())

    def _learn(
        self, inputs: Sequence[Any], out: Any, arrays: Sequence[Any], key: list[Any], stream: int | None
    ) -> tuple[Layout, list[int]]:
        layout = check_layout(self._op, inputs, outputs_given(self._op, inputs, out), stream)
        try:
            layout.library.scan(arrays, key, stream)
            if len(self._layouts) >= MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[tuple(key)] = layout
        except (TypeError, ValueError, RuntimeError, BufferError):
            pass  # an interface that bends the rules, say with lists for tuples, gets the full check each time
        return layout, [view.address for view in layout.views if view]

    def _new_route(self, layout: Layout, contact: Contact, addresses: Sequence[int], stream: int) -> Route:
        route = self._router(layout.device).route(layout, addresses, stream)
        if len(layout.routes) >= MAX_ROUTES:
            layout.routes.clear()
        layout.routes[contact] = route
        return route

    def _router(self, device: int) -> Router:
        return self._routers.get(device) or self._routers.setdefault(device, Router(self._variants, device))
