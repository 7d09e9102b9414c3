"""Gating and timing on a device: the child's side of the measuring evaluator."""

from __future__ import annotations

import gc
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from warptune_compiler.core.errors import DeviceError
from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Call
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.op import Sizes
from warptune_runtime.errors import MachineError
from warptune_runtime.timing import SPARE_BYTES, CapturedWork

from ..evaluation import Build, Environment, Task, Verdict
from ..gate.cuda_machine import CudaMachine
from ..gate.device import GateDevice, ProgramLauncher
from ..gate.gate import Gate, Guarded
from ..gate.machine import Memory
from ..gate.structure import touched_bytes
from .capacity import RESERVE, too_big
from .child_main import ChildFailure

# These thresholds were chosen, not measured.
CLEAR_LOSS = 1.5  # a candidate this many times slower than the best so far is not timed properly
HOST_CLOCK_US = 500  # margin for timing one run with the host's clock
FIRST_RUN_US = 50_000  # margin for a first launch's set-up; a loser within it gets a second run
ROUNDS, FEWEST_ROUNDS = 15, 5
RACE_US = 400_000  # the time to spend on the final round


class LoadedTask:
    """One task on the device: the gate's tensors, and the copies of them that keep L2 cold."""

    def __init__(self, device: GateDevice, machine: CudaMachine, task: Task) -> None:
        self.device, self.task = device, task
        self.gate = Gate(machine, task.op, task.sizes)
        self.nbytes = touched_bytes(task.op, task.op.symbols(task.sizes))
        originals = [placed.region.whole for placed in self.gate.inputs + self.gate.outputs]
        self.copies = min(device.timer.copies(self.nbytes), 1 + SPARE_BYTES // sum(map(len, originals)))
        self._sets = [originals] + [
            [device.allocate(len(whole)) for whole in originals] for _ in range(self.copies - 1)
        ]
        self._values = [self._addresses(wholes) + self.gate.scalars for wholes in self._sets]
        self._timing_data: str | None = None
        self._launchers: dict[object, ProgramLauncher] = {}

    def _addresses(self, wholes: Sequence[Memory]) -> tuple[int, ...]:
        return tuple(
            self.device.address(whole) + placed.region.start + placed.offset * placed.buffer.dtype.itemsize
            for whole, placed in zip(wholes, self.gate.inputs + self.gate.outputs, strict=True)
        )

    def inputs(self, copy: int) -> list[Memory]:
        """Copy 0 is the gate's own."""
        pairs = zip(self._sets[copy], self.gate.inputs, strict=False)
        return [whole[placed.region.start :][: len(placed.region.inside)] for whole, placed in pairs]

    def load(self, data_set: str | None) -> None:
        if data_set is None and self._timing_data is None:
            self._timing_data = self.gate.load_most_informative()
            for spare in self._sets[1:]:
                for position in range(len(self.gate.inputs)):
                    self.device.copy(spare[position], self._sets[0][position])
        self.gate.load(data_set or self._timing_data or "")

    def runner(self, build: Build) -> tuple[Callable[[int], None], Guarded | None]:
        """What enqueues the build on a numbered copy of the tensors, and its workspace."""
        assert build.program is not None
        op, key = self.task.op, (build.program.source, build.program.launches)
        if key not in self._launchers:
            self._launchers[key] = self.device.load(build.program, build.cubin, Call.tuned(op, self.task.sizes), op)
        launcher = self._launchers[key]
        try:
            workspace = Guarded(self.gate.machine, launcher.workspace_bytes) if launcher.workspace_bytes else None
        except MemoryError:
            if launcher.workspace_bytes <= RESERVE // 2:
                raise  # there was room for that when the task was accepted
            raise DeviceError(f"its workspace of {launcher.workspace_bytes:,} bytes does not fit") from None

        def run(copy: int) -> None:
            launcher.launch(self._values[copy], self.device.address(workspace.inside) if workspace else 0)

        return run, workspace

    def record(self, run: Callable[[int], object]) -> CapturedWork:
        return self.device.timer.record(run, self.nbytes, self.copies)


class Bench:
    def __init__(self, device: GateDevice) -> None:
        self.device = device
        self._machine = CudaMachine(device, ThreadPoolExecutor(16, "warptune-gate"))
        self._stage: LoadedTask | None = None
        self._key = ""
        self._best_us = math.inf

    def identity(self) -> tuple[Target, Environment]:
        return self.device.target, self.device.environment

    @property
    def stage(self) -> LoadedTask:
        assert self._stage is not None, "load a task first"
        return self._stage

    def load(self, document: Mapping[str, Any], sizes: Sizes, data_set: str | None) -> None:
        """Put a data set and its reference on the device. None is the one for screening and timing."""
        if self._key != repr((document, sizes)):
            self.unload()
            task, available = Task(document, parse_spec(document).op, sizes), self.device.free_bytes()
            try:
                self._stage = LoadedTask(self.device, self._machine, task)
            except MemoryError:
                self._stage = None
            if self._stage is None:
                gc.collect()
                self.device.reset()
                error = too_big(task, available, "the GPU's free memory", with_reference=True)
                taken = self.device.target.memory_bytes - available > 2 * RESERVE  # by another process, for now
                raise MachineError(str(error)) if taken else error
            self._key = repr((document, sizes))
        self.stage.load(data_set)

    def unload(self) -> None:
        if self._stage is not None:
            self._stage, self._key, self._best_us = None, "", math.inf
            gc.collect()  # the steps refer back to their owners
        self.device.reset()

    def check(self, build: Build) -> Verdict:
        return self._survive(partial(self._gate, build, timed=False))

    def screen(self, build: Build) -> Verdict:
        return self._survive(partial(self._gate, build, timed=True))

    def _survive(self, attempt: Callable[[], Verdict]) -> Verdict:
        """A launch that is refused leaves the context usable. After a fault it is not, and the exception escapes."""
        try:
            return attempt()
        except (MachineError, MemoryError, OSError):
            raise
        except Exception as error:
            try:
                self.device.synchronize()
            except Exception:
                raise ChildFailure("fault", f"{type(error).__name__}: {error}") from None
            return Verdict("fault", f"{type(error).__name__}: {error}")

    def _gate(self, build: Build, timed: bool) -> Verdict:
        stage, clocked = self.stage, []
        run, workspace = stage.runner(build)
        if fault := stage.gate.check(lambda: clocked.append(self._clock(run)), workspace):
            return Verdict("wrong", fault)
        checked = (stage.gate.describe(),)
        if not timed:
            return Verdict("ok", checked=checked)
        losing = CLEAR_LOSS * self._best_us + HOST_CLOCK_US
        if losing < clocked[0] <= losing + FIRST_RUN_US:
            clocked.append(self._clock(run))
        if min(clocked) > losing:
            return Verdict("ok", time_us=min(clocked), samples=len(clocked), checked=checked)
        time_us = self.device.timer.screen(stage.record(run))
        self._best_us = min(self._best_us, time_us)
        return Verdict("ok", time_us=time_us, samples=2, checked=checked)

    def _clock(self, run: Callable[[int], None]) -> float:
        self.device.synchronize()
        start = time.perf_counter()
        run(0)
        self.device.synchronize()
        return (time.perf_counter() - start) * 1e6

    def race(self, builds: Sequence[Build]) -> list[Verdict]:
        """Fresh samples, interleaved."""
        timer = self.device.timer
        try:
            runs = [self.stage.runner(build)[0] for build in builds]
            recordings = [self.stage.record(run) for run in runs]
            rounds = int(RACE_US / max(sum(self._clock(run) for run in runs), 1.0))
            timings = timer.compare(recordings, max(FEWEST_ROUNDS, min(ROUNDS, rounds)))
        except MachineError:
            raise
        except DeviceError as error:
            raise ChildFailure("fault", str(error)) from None
        return [Verdict("ok", "", timing.median_us, timing.spread_us, len(timing.samples_us)) for timing in timings]

    def copy_us(self, nbytes: int) -> float:
        return self.device.timer.copy_limit(nbytes).median_us
