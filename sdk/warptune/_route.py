"""How a checked call is carried out: which variant, and what is allocated and copied around it."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from warptune_compiler import backend
from warptune_compiler.errors import DeviceError
from warptune_compiler.program import Call
from warptune_runtime import copies, driver, launch, nvrtc
from warptune_runtime.views import View, call_of, needs_temporary

from ._arrays.library import Allocator
from ._layout import Layout, contiguous
from ._results import WarptuneWarning
from ._variants import Variants

Launch = Callable[..., None]


@dataclass(slots=True)
class Route:
    launch: Launch
    direct: bool  # the launch on the caller's arrays is all there is to do
    new: list[tuple[int, Allocator]]  # outputs to allocate, by position in `Op.tensors`
    detours: list[tuple[int, Allocator, Launch]]  # outputs written to a temporary, and the copy back
    workspace: Allocator | None
    calls: int = 0
    shortcut: Callable[..., Any] | None = None

    def run(self, arrays: Sequence[Any], addresses: list[int], scalars: tuple[float, ...], stream: int) -> list[Any]:
        """Returns the inputs and then every output."""
        tensors = list(arrays)
        for position, allocate in self.new:
            array, address = allocate(stream)
            tensors.insert(position, array)
            addresses.insert(position, address)
        pending = []
        for position, allocate, copy in self.detours:
            owner, address = allocate(stream)
            pending.append((owner, copy, (address, addresses[position])))
            addresses[position] = address
        # Owners live until this returns, when all work on their memory is in the stream.
        _owner, workspace = self.workspace(stream) if self.workspace else (None, 0)
        self.launch((*addresses, *scalars), stream, workspace)
        for _, copy, ends in pending:
            copy(ends, stream)
        return tensors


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

    def route(self, layout: Layout, addresses: Sequence[int], stream: int) -> Route:
        op, library, device = self._op, layout.library, layout.device
        views = layout.views_at(addresses)
        call, variant, detoured = self._settle(layout, views)
        if variant not in self._loaded or (detoured and not self._can_copy):
            self._load([variant], bool(detoured), stream)
        prepared = self._loaded[variant].prepare(call, scalars=len(op.scalars))
        new, detours = [], []
        for position, shape in enumerate(layout.shapes, len(op.inputs)):
            view, dtype = views[position], op.tensors[position].dtype
            if view is None:
                new.append((position, library.allocator(device, shape, dtype)))
            elif position in detoured:
                copy = copies.prepare_copy(self._device, contiguous(0, shape, dtype.itemsize), view)
                detours.append((position, library.scratch(device, math.prod(shape) * dtype.itemsize), copy.launch))
        workspace = library.scratch(device, prepared.workspace_bytes) if prepared.workspace_bytes else None
        return Route(prepared.launch, not (new or detours or workspace), new, detours, workspace)

    def warm(self, layout: Layout, addresses: Sequence[int], stream: int) -> None:
        views = layout.views_at(addresses)
        calls = [self._settle(layout, views)[0]]
        # At other sizes, another variant may need the temporaries that this one does without, or the reverse.
        if at_risk := self._overlapping(views, frozenset()):
            calls += [self._call(layout, views, detoured) for detoured in (set(), at_risk)]
        # The stride of an axis of length 1 means nothing until the axis grows.
        calls += [Call(tuple(max(size, 2) for size in call.sizes), call.tensors) for call in calls]
        calls = list(dict.fromkeys(calls))
        self._load([variant for call in calls for variant in self._variants.like(call)], bool(at_risk), stream)

    def _settle(self, layout: Layout, views: Sequence[View | None]) -> tuple[Call, backend.Variant, set[int]]:
        """A temporary changes the layout, and so perhaps the variant, and so what is safe in place."""
        detoured: set[int] = set()
        while True:
            call = self._call(layout, views, detoured)
            variant = self._variants.select(call)
            unsafe = self._overlapping(views, self._variants.program(variant).in_place)
            if unsafe <= detoured:
                return call, variant, detoured
            detoured |= unsafe

    def _overlapping(self, views: Sequence[View | None], in_place: frozenset[tuple[int, int]]) -> set[int]:
        count = len(self._op.inputs)
        needs = needs_temporary(self._op, in_place, [view for view in views[:count] if view], views[count:])
        return {position for position, need in enumerate(needs, count) if need}

    def _call(self, layout: Layout, views: Sequence[View | None], detoured: set[int]) -> Call:
        count, placed = len(self._op.inputs), []
        for position, view in enumerate(views):
            if view is None or position in detoured:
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
