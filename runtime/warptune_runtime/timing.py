"""Times GPU work as replays of a CUDA graph between events, with its data out of L2."""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from warptune_compiler.core.errors import DeviceError
from warptune_compiler.core.index import ceil_div
from warptune_compiler.core.targets import GIB
from warptune_compiler.executable import Call, Launch, Placement, Program

from .cupy_streams import made_current
from .driver import Device
from .handwritten import KERNELS, handwritten, integer, symbol, tensor
from .launch import Prepared, load

MAX_COPIES = 64
MAX_CALLS = 256
SPARE_BYTES = 2 * GIB  # for the copies that timing rotates over
REPLAY_US = 500  # long enough to hide the start of a replay, and for the host to stay ahead; not tuned
COPY_KERNELS = (1, 2, 4)  # vectors a thread

Replay = Callable[[], object]
Capture = Callable[[Callable[[], None]], Replay]


@dataclass(frozen=True)
class Timing:
    """Microseconds a call. The spread is the interquartile range."""

    median_us: float
    spread_us: float
    samples_us: tuple[float, ...]

    @staticmethod
    def of(samples: Sequence[float]) -> Timing:
        low, _, high = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else (0, 0, 0)
        return Timing(statistics.median(samples), high - low, tuple(samples))


@dataclass(frozen=True)
class CapturedWork:
    replay: Replay
    calls: int
    flush: bool  # its copies alone would stay in L2
    kept: object  # whatever the graph points into


def timing_program(name: str, arch: int, tensors: int, vectors: int = 1) -> Program:
    parameters = (*map(tensor, range(tensors)), integer("size0"))
    launch = Launch(name, ceil_div(symbol("size0"), 256 * vectors), 256, 1, 0, parameters)
    return handwritten((KERNELS / "timing.cu").read_text(), arch, [launch])


class Timer:
    """For one thread. Work is enqueued on `stream`, which is also CuPy's current stream while it is recorded."""

    def __init__(self, device: Device) -> None:
        try:
            import cupy
        except ImportError as error:
            raise DeviceError(f"timing needs CuPy ({error}); install it with: pip install cupy-cuda13x") from error
        self.device, self._cuda = device, cupy.cuda
        self._cold_bytes = 3 * device.target.l2_bytes
        self._limits: dict[int, Timing] = {}
        self._events: list[Any] = []
        with self._on_device():
            self.stream = self._cuda.Stream(non_blocking=True)
            self._scratch = self._noise(self._cold_bytes)
        flush = self._kernel("flush_cache", self._cold_bytes, tensors=1)
        self._flush = partial(flush.launch, (self._scratch.ptr,), self.stream.ptr)
        for _ in range(400):  # an idle GPU takes some milliseconds to raise its clocks
            self._flush()

    def copies(self, nbytes: int) -> int:
        """How many sets of tensors to rotate over, if a call touches `nbytes`.

        A call may end where the next one begins, and leave that part in L2. So even a large one gets a second set.
        """
        wanted = max(2, math.ceil(self._cold_bytes / max(nbytes, 1)))
        return 1 if nbytes > SPARE_BYTES else min(MAX_COPIES, wanted)

    def record(
        self, work: Callable[[int], object], nbytes: int, copies: int | None = None, capture: Capture | None = None
    ) -> CapturedWork:
        """Capture calls of `work(copy)`, after one call outside the capture. What it returns is kept, a copy each.

        `capture(body)` may replace CuPy's capture: it returns a function that replays `body` on `stream`.
        """
        copies = copies or self.copies(nbytes)
        flush = copies == 1 or copies * nbytes < self._cold_bytes
        wanted = min(MAX_CALLS, REPLAY_US * self.device.target.bandwidth_gbps * 1000 / max(nbytes, 1))
        # Between two flushes each copy is used once.
        calls = copies if flush else copies * math.ceil(wanted / copies)
        results: list[object] = []

        def body() -> None:
            results[:] = [None] * copies
            for call in range(calls):
                results[call % copies] = None  # first, so that an allocator can hand the same memory out again
                results[call % copies] = work(call % copies)

        with self._on_device() as device, made_current(self._cuda, self.stream):
            device.synchronize()  # the tensors may have been filled on another stream
            work(0)
            self.stream.synchronize()
            replay = (capture or self._capture)(body)
            replay()  # the first replay also uploads the graph
            self.stream.synchronize()
        return CapturedWork(replay, calls, flush, (work, results))

    def screen(self, recording: CapturedWork) -> float:
        """A quick look, in microseconds a call."""
        return min(self._sample([recording] * 2))

    def compare(self, recordings: Sequence[CapturedWork], rounds: int = 15) -> list[Timing]:
        """Interleaved rounds, each in a shuffled order, so that drift and neighbours favour no one."""
        count = len(recordings)
        shuffler = random.Random(0)
        order = [index for _ in range(rounds) for index in shuffler.sample(range(count), count)]
        samples = list(zip(order, self._sample([recordings[index] for index in order]), strict=True))
        return [Timing.of([time for index, time in samples if index == which]) for which in range(count)]

    def copy_limit(self, nbytes: int) -> Timing:
        """The fastest copy that reads and writes `nbytes` in all."""
        if nbytes not in self._limits:
            self._limits[nbytes] = self.compare([self.record_copy(nbytes)])[0]
        return self._limits[nbytes]

    def record_copy(self, nbytes: int) -> CapturedWork:
        """The best of a memcpy and the wide copy kernels, for timing beside other work."""
        half = max(16, nbytes // 32 * 16)
        pitch, copies = -(-half // 512) * 512, self.copies(2 * half)
        with self._on_device():
            memory = self._noise(2 * pitch * copies)
        runtime, stream = self._cuda.runtime, self.stream.ptr

        def memcpy(addresses: tuple[int, int], stream: int) -> None:
            runtime.memcpyAsync(addresses[1], addresses[0], half, runtime.memcpyDeviceToDevice, stream)

        def work(method: Callable[[tuple[int, int], int], None], copy: int) -> None:
            source = memory.ptr + 2 * pitch * copy
            method((source, source + pitch), stream)

        methods: list[Callable[[tuple[int, int], int], None]] = [memcpy]
        methods += [self._kernel(f"copy_{vectors}", half, 2, vectors).launch for vectors in COPY_KERNELS]
        recordings = [self.record(partial(work, method), 2 * half, copies) for method in methods]
        medians = [timing.median_us for timing in self.compare(recordings, rounds=3)]
        return recordings[medians.index(min(medians))]

    def _sample(self, recordings: Sequence[CapturedWork]) -> list[float]:
        """Everything is enqueued before anything is awaited, so the GPU never idles between two events."""
        if not recordings:
            return []
        with self._on_device(), made_current(self._cuda, self.stream):
            while len(self._events) < len(recordings):
                self._events.append((self._cuda.Event(), self._cuda.Event()))
            events = self._events[: len(recordings)]
            # The lead-in gives the host a head start, and leaves L2 as full of unwritten results as later ones find it.
            for _ in range(4):
                self._flush()
            recordings[0].replay()
            for recording, (start, stop) in zip(recordings, events, strict=True):
                if recording.flush:
                    self._flush()
                start.record(self.stream)
                recording.replay()
                stop.record(self.stream)
            self.stream.synchronize()
            elapsed_ms = [self._cuda.get_elapsed_time(start, stop) for start, stop in events]
        return [1000 * time / recording.calls for time, recording in zip(elapsed_ms, recordings, strict=True)]

    def _capture(self, body: Callable[[], None]) -> Replay:
        self.stream.begin_capture(self._cuda.runtime.streamCaptureModeRelaxed)  # relaxed lets a memory pool grow
        try:
            body()
        finally:
            graph = self.stream.end_capture()
        return partial(graph.launch, self.stream)

    def _kernel(self, name: str, nbytes: int, tensors: int, vectors: int = 1) -> Prepared:
        loaded = load(timing_program(name, self.device.target.arch, tensors, vectors), self.device)
        return loaded.prepare(Call((nbytes // 16,), (Placement(0, ()),) * tensors))

    def _noise(self, nbytes: int) -> Any:
        # Outside CuPy's pool, which would hold on to it.
        memory = self._cuda.Memory(nbytes)
        self._kernel("fill_with_noise", nbytes, tensors=1).launch((memory.ptr,), self.stream.ptr)
        return memory

    def _on_device(self) -> Any:
        return self._cuda.Device(self.device.ordinal)
