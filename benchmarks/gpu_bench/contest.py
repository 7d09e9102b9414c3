"""A process that warms the peers of some cases, and later times those cases: ours, the peers and a copy."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.op import Sizes
from warptune_runtime.timing import CapturedWork
from warptune_tuner.evaluation import Build, Task
from warptune_tuner.evaluators.bench import Bench
from warptune_tuner.evaluators.child import ChildFailure
from warptune_tuner.gate.device import GateDevice

from . import akg
from .accuracy import Judge
from .peers import CUPY, Cupy, Torch

ROUND_US = 30_000  # a contest that takes longer for one round gets fewer rounds


class Contest:
    def __init__(self, device: Callable[[], GateDevice], lock_path: str, backend: str) -> None:
        # Many of these run at once; each compiles in its own thread instead of starting a pool.
        os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", CUPY_ACCELERATORS="cub", OMP_NUM_THREADS="1")
        self._device, self._lock_path, self._backend = device(), lock_path, backend
        self._bench, self._holding = Bench(self._device), False
        self._started: list[Torch | Cupy] = []
        self._recordings: dict[str, CapturedWork] = {}
        self._judge: Any = None  # of the case that has begun

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        """Held while a peer's own tuner times something, so that two of them never share the GPU."""
        if self._holding:
            yield
            return
        with open(self._lock_path, "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._holding = True
            try:
                yield
            finally:
                self._holding = False
                self._device.synchronize()

    @cached_property
    def _torch(self) -> Torch:
        stream = getattr(self._device.timer, "stream", None)
        self._started.append(framework := Torch(stream and stream.ptr, self._lock, self._backend))
        return framework

    @cached_property
    def _cupy(self) -> Cupy:
        self._started.append(framework := Cupy(self._lock))
        return framework

    def _attempt(self, action: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """A failure is an answer, unless it ruined the context."""
        try:
            return action()
        except Exception as error:
            message = f"{type(error).__name__}: {error}"[:1500]
        try:
            self._device.synchronize()
        except Exception:
            raise ChildFailure("fault", message) from None
        return {"failure": message}

    def warm(self, peer: str, workload: str, document: Mapping[str, Any], sizes: Sizes) -> dict[str, Any]:
        """Compile and tune the peer for these shapes; this process remembers the result."""
        task = Task(document, parse_spec(document).op, sizes)

        def run() -> dict[str, Any]:
            framework, inputs = self._cupy if peer == CUPY else self._torch, []
            with self._lock():
                for tensor in task.op.inputs:
                    shape = [extent.evaluate(task.op.symbols(sizes)) for extent in tensor.shape]
                    memory = self._device.allocate(math.prod(shape) * tensor.dtype.itemsize)
                    self._device.fill(memory, 0x3C if tensor.dtype.is_float else 0)  # an ordinary number in each type
                    inputs.append(framework.wrap(memory, tensor.dtype, shape))
            framework.function(peer, workload, task)(*inputs)
            self._device.synchronize()
            return {}

        try:
            return self._attempt(run)
        finally:
            self.end()

    def begin(self, document: Mapping[str, Any], sizes: Sizes) -> None:
        self._bench.load(document, sizes, None)
        self._judge = Judge(self._bench.stage.gate)

    def enter_build(self, name: str, build: Build) -> dict[str, Any]:
        """One of our own, which must pass the gate."""

        def enter() -> dict[str, Any]:
            stage = self._bench.stage
            run, workspace = stage.runner(build)
            if fault := stage.gate.check(partial(run, 0), workspace):
                return {"failure": fault}
            error = self._judge.our_error()
            self._recordings[name] = stage.record(run)
            return {"error": error}

        return self._attempt(enter)

    def enter_akg(self, name: str, mapping: str, like: Build) -> dict[str, Any]:
        program = akg.mappings(self._bench.stage.task, self._device.target.arch)[mapping]
        return self.enter_build(name, replace(like, program=program, cubin=self._device.compile(program)))

    def enter_peer(self, peer: str, workload: str) -> dict[str, Any]:
        return self._attempt(partial(self._enter_peer, peer, workload))

    def _enter_peer(self, peer: str, workload: str) -> dict[str, Any]:
        stage, framework = self._bench.stage, self._cupy if peer == CUPY else self._torch
        function, gate = framework.function(peer, workload, stage.task), stage.gate
        inputs = [
            [
                framework.wrap(memory, p.buffer.dtype, p.shape)
                for memory, p in zip(stage.inputs(copy), gate.inputs, strict=True)
            ]
            for copy in range(stage.copies)
        ]
        gate.restore()
        error = self._judge.peer_error(workload, framework, function(*inputs[0]))
        self._recordings[peer] = self._device.timer.record(
            lambda copy: function(*inputs[copy]), stage.nbytes, stage.copies, framework.capture
        )
        return {"error": error}

    def race(self, copy_bytes: int) -> dict[str, tuple[float, float]]:
        """Each contender's median and spread."""
        timer = self._device.timer
        recordings = {**self._recordings, "copy": timer.record_copy(copy_bytes)}
        round_us = sum(timer.screen(recording) * recording.calls for recording in recordings.values())
        timings = timer.compare(list(recordings.values()), 15 if round_us < ROUND_US else 7)
        return {name: (t.median_us, t.spread_us) for name, t in zip(recordings, timings, strict=True)}

    def end(self) -> None:
        self._device.synchronize()
        self._recordings, self._judge = {}, None
        gc.collect()
        for framework in self._started:
            framework.release()
        self._bench.unload()
