"""Makes routes: picks the variant for a layout, loads it, and decides which outputs need a temporary."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Sequence

from warptune_compiler import backend
from warptune_compiler.core.errors import DeviceError
from warptune_compiler.executable import Call
from warptune_runtime import copies, driver, launch, nvrtc
from warptune_runtime.views import StridedView, call_of, needs_temporary

from .._results import WarptuneWarning
from .layout import CallLayout, contiguous
from .route import Route
from .variants import Variants


class Router:
    """One kernel's compiled variants on one device."""

    def __init__(self, variants: Variants, device: int) -> None:
        self._device = driver.get_device(device)
        local = self._device.target
        self._variants, self._op = variants.moved_to(local), variants.op
        self._loaded: dict[backend.Variant, launch.Loaded] = {}
        self._can_copy = False
        self._lock = threading.Lock()
        if variants.schedules and local.name != variants.target.name:
            message = f"{self._op.name} has schedules for {variants.target.name}, but device {device} is {local.name}"
            warnings.warn(f"{message}; it will be right, but may be slow", WarptuneWarning, stacklevel=5)

    def route(self, layout: CallLayout, addresses: Sequence[int], stream: int) -> Route:
        op, library, device = self._op, layout.library, layout.device
        views = layout.views_at(addresses)
        call, variant, staged = self._choose(layout, views)
        if variant not in self._loaded or (staged and not self._can_copy):
            self._load([variant], bool(staged), stream)
        prepared = self._loaded[variant].prepare(call, scalars=len(op.scalars))
        new, temporaries = [], []
        for position, shape in enumerate(layout.shapes, len(op.inputs)):
            view, dtype = views[position], op.tensors[position].dtype
            if view is None:
                new.append((position, library.allocator(device, shape, dtype)))
            elif position in staged:
                copy = copies.prepare_copy(self._device, contiguous(0, shape, dtype.itemsize), view)
                temporaries.append((position, library.scratch(device, math.prod(shape) * dtype.itemsize), copy.launch))
        workspace = library.scratch(device, prepared.workspace_bytes) if prepared.workspace_bytes else None
        return Route(prepared.launch, not (new or temporaries or workspace), new, temporaries, workspace)

    def warm(self, layout: CallLayout, addresses: Sequence[int], stream: int) -> None:
        views = layout.views_at(addresses)
        calls = [self._choose(layout, views)[0]]
        # At other sizes, another variant may need the temporaries that this one does without, or the reverse.
        if at_risk := self._overlapping(views, frozenset()):
            calls += [self._call(layout, views, staged) for staged in (set(), at_risk)]
        # The stride of an axis of length 1 means nothing until the axis grows.
        calls += [Call(tuple(max(size, 2) for size in call.sizes), call.tensors) for call in calls]
        calls = list(dict.fromkeys(calls))
        self._load([variant for call in calls for variant in self._variants.like(call)], bool(at_risk), stream)

    def _choose(
        self, layout: CallLayout, views: Sequence[StridedView | None]
    ) -> tuple[Call, backend.Variant, set[int]]:
        """A temporary changes the layout, and so perhaps the variant, and so what is safe in place."""
        staged: set[int] = set()
        while True:
            call = self._call(layout, views, staged)
            variant = self._variants.select(call)
            unsafe = self._overlapping(views, self._variants.program(variant).in_place)
            if unsafe <= staged:
                return call, variant, staged
            staged |= unsafe

    def _overlapping(self, views: Sequence[StridedView | None], in_place: frozenset[tuple[int, int]]) -> set[int]:
        count = len(self._op.inputs)
        needs = needs_temporary(self._op, in_place, [view for view in views[:count] if view], views[count:])
        return {position for position, need in enumerate(needs, count) if need}

    def _call(self, layout: CallLayout, views: Sequence[StridedView | None], staged: set[int]) -> Call:
        count, placed = len(self._op.inputs), []
        for position, view in enumerate(views):
            if view is None or position in staged:
                view = contiguous(0, layout.shapes[position - count], self._op.tensors[position].dtype.itemsize)
            placed.append(view)
        return call_of(layout.sizes, placed)

    def _load(self, variants: Sequence[backend.Variant], copy: bool, stream: int) -> None:
        with self._lock:
            missing = [variant for variant in dict.fromkeys(variants) if variant not in self._loaded]
            if (missing or (copy and not self._can_copy)) and driver.is_capturing(self._device, stream):
                raise DeviceError(
                    f"{self._op.name} is not prepared for these arguments, and cannot be while a CUDA graph is being "
                    "captured; call Kernel.warmup with arguments of the same layout before the capture"
                )
            programs = [self._variants.program(variant) for variant in missing]
            for variant, program, cubin in zip(missing, programs, nvrtc.compile_batch(programs), strict=True):
                if isinstance(cubin, Exception):
                    raise cubin
                self._loaded[variant] = launch.load(program, self._device, cubin)
            if copy:
                copies.load_copy(self._device)
                self._can_copy = True
