"""Times the sides of a comparison, as replays of CUDA graphs with their data out of L2."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from warptune_compiler.core.errors import DeviceError
from warptune_runtime import driver, timing

from .hosts import copied
from .report import ComparisonReport


class Arguments(NamedTuple):
    positional: Sequence[Any]
    keywords: Mapping[str, Any]

    def map(self, function: Callable[[Any], Any]) -> Arguments:
        return Arguments(list(map(function, self.positional)), {k: function(v) for k, v in self.keywords.items()})

    def call(self, function: Callable[..., Any]) -> Any:
        return function(*self.positional, **self.keywords)


def race(
    report: ComparisonReport,
    sides: Mapping[str, Callable[..., Any]],
    given: Arguments,
    nbytes: int,
    device: int,
    on_tensors: bool,
) -> None:
    """Adds the times to the report, or says there why it cannot."""
    try:
        timer = timing.Timer(driver.get_device(device))
    except DeviceError as error:
        report.notes.append(f"Nothing was timed: {error}")
        return
    copies = [given.map(copied) for _ in range(timer.copies(nbytes))]
    recordings = {}
    with contextlib.ExitStack() as stack:
        capture = None
        if on_tensors:  # PyTorch has its own current stream, and must know of a capture to keep its memory for it
            cuda = sys.modules["torch"].cuda
            stream = cuda.ExternalStream(timer.stream.ptr, device)
            stack.enter_context(cuda.stream(stream))
            capture = partial(capture_with_pytorch, cuda, stream)
        for name, side in sides.items():
            try:
                work = partial(lambda side, copy: copies[copy].call(side), side)
                recordings[name] = timer.record(work, nbytes, len(copies), capture)
            except Exception as error:  # as when a function reads a result on the host
                if name == "kernel":
                    raise
                report.notes.append(f"{name} was not timed, as a CUDA graph cannot capture it: {str(error)[:200]}")
        for name, found in zip(recordings, timer.compare(list(recordings.values())), strict=True):
            report.times_us[name], report.spreads_us[name] = found.median_us, found.spread_us


def capture_with_pytorch(cuda: Any, stream: Any, body: Callable[[], None]) -> Callable[[], object]:
    graph = cuda.CUDAGraph()
    with cuda.graph(graph, stream=stream, capture_error_mode="relaxed"), _refusing_to_wait(cuda):
        body()
    return graph.replay


@contextlib.contextmanager
def _refusing_to_wait(cuda: Any) -> Iterator[None]:
    """Makes `item()` and its like raise before they reach CUDA, so that the capture can still end.

    After one that CUDA has invalidated, PyTorch's generator and allocator go on as if it were running.
    """
    before = cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the mode is a prototype
        cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        cuda.set_sync_debug_mode(before)
