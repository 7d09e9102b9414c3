"""The peers behind one face: each turns device memory into its own arrays, and its results back into bytes."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any

from warptune._compare.racing import capture_with_pytorch
from warptune_compiler.core.dtypes import DType
from warptune_runtime.timing import Capture
from warptune_tuner.evaluation import Task
from warptune_tuner.gate.machine import Memory

from ..cases import CASES, Case

PLAIN, COMPILED, OVERLAPPED = "torch.compile default", "torch.compile", "torch.compile pdl"
EAGER, CUPY = "torch eager", "cupy"
PEERS = (PLAIN, COMPILED, OVERLAPPED, EAGER, CUPY)
UNTUNED_PEERS = (PLAIN, EAGER)  # for our default schedules, which are not tuned either

# Our search tries overlapped launches on and off, so Inductor gets both too.
_AUTOTUNE = {"max_autotune": True, "coordinate_descent_tuning": True}
INDUCTOR_OPTIONS = {PLAIN: {}, COMPILED: _AUTOTUNE, OVERLAPPED: {**_AUTOTUNE, "triton.enable_pdl": True}}

Lock = Callable[[], AbstractContextManager[None]]


def peers_of(case: Case, peers: Sequence[str]) -> list[str]:
    """CuPy has formulas for the 27 cases only."""
    return [peer for peer in peers if peer != CUPY or case in CASES]


def _with_sizes(formula: Callable[..., Any], task: Task) -> dict[str, int]:
    """A formula takes the sizes that it cannot tell from its inputs' shapes as keywords."""
    return {name: task.document["sizes"][name] for name in inspect.getfullargspec(formula).kwonlyargs}


def _locked(lock: Lock, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        with lock():
            return function(*args, **keywords)

    return call


class Torch:
    """`stream` is the timer's, or None on the CPU."""

    def __init__(self, stream: int | None, lock: Lock, backend: str) -> None:
        import torch

        from . import torch_peers

        self._torch, self._peers, self._backend = torch, torch_peers, backend
        self._stream = None if stream is None else torch.cuda.ExternalStream(stream)
        self._compiled: dict[tuple[str, str], Callable[..., Any]] = {}
        if self._stream is not None:
            from torch._inductor.runtime.benchmarking import benchmarker

            torch.cuda.set_stream(self._stream)
            benchmarker.benchmark_gpu = _locked(lock, benchmarker.benchmark_gpu)

    def function(self, peer: str, workload: str, task: Task) -> Callable[..., Any]:
        if peer != EAGER and (peer, workload) not in self._compiled:
            self._compiled[peer, workload] = self._peers.compiled(workload, self._backend, INDUCTOR_OPTIONS[peer])
        formula = self._peers.eager(workload) if peer == EAGER else self._compiled[peer, workload]
        return partial(formula, **_with_sizes(self._peers.formula(workload), task))

    def wrap(self, memory: Memory, dtype: DType, shape: Sequence[int]) -> Any:
        return self._torch.from_dlpack(memory).view(getattr(self._torch, dtype.numpy_name)).view(tuple(shape)).detach()

    def deliver(self, result: Any, memory: Memory, dtype: DType, shape: Sequence[int]) -> None:
        """Copy a result into `memory`."""
        if tuple(result.shape) != tuple(shape) or not result.is_contiguous():
            raise ValueError(f"the result is {tuple(result.shape)} with strides {result.stride()}, not {tuple(shape)}")
        self.wrap(memory, dtype, shape).copy_(result)

    @property
    def capture(self) -> Capture | None:
        return None if self._stream is None else partial(capture_with_pytorch, self._torch.cuda, self._stream)

    def release(self) -> None:
        if self._stream is not None:
            self._torch.cuda.empty_cache()


class Cupy:
    capture = None

    def __init__(self, lock: Lock) -> None:
        import cupy
        import cupyx.optimizing
        import cupyx.profiler
        import optuna

        from . import cupy_peers

        self._cupy, self._optimizing, self._formulas = cupy, cupyx.optimizing, cupy_peers.FORMULAS
        # A graph keeps pointing at its temporaries, so nothing else may be given that memory.
        self._pool = cupy.cuda.MemoryPool()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        timed = _locked(lock, cupyx.profiler.benchmark)

        def benchmark(function: Callable[..., Any], args: tuple[Any, ...], **options: Any) -> Any:
            function(*args)  # compiles, which need not hold up the others
            return timed(function, args, n_warmup=1, **options)

        cupyx.profiler.benchmark = benchmark

    @contextlib.contextmanager
    def _optimized(self) -> Iterator[None]:
        # CuPy counts compiling, and waiting for the GPU, against `timeout`. The run has its own deadline.
        budget = {"max_trials": 10, "timeout": 3600.0, "max_total_time_per_trial": 0.005}
        with self._cupy.cuda.using_allocator(self._pool.malloc), self._optimizing.optimize(key="peers", **budget):
            yield

    def function(self, peer: str, workload: str, task: Task) -> Callable[..., Any]:
        def call(*inputs: Any) -> Any:
            with self._optimized():
                return self._formulas[workload](*inputs, **_with_sizes(self._formulas[workload], task))

        return call

    def wrap(self, memory: Memory, dtype: DType, shape: Sequence[int]) -> Any:
        name = {DType.BF16: "uint16", DType.FP8: "uint8"}.get(dtype, dtype.numpy_name)
        return self._cupy.ndarray(tuple(shape), name, memory.data)

    def deliver(self, result: Any, memory: Memory, dtype: DType, shape: Sequence[int]) -> None:
        target = self.wrap(memory, dtype, shape)
        if (result.shape, result.dtype) != (target.shape, target.dtype) or not result.flags.c_contiguous:
            raise ValueError(f"the result is {result.dtype}{result.shape}, not {target.dtype}{target.shape}")
        target.data.copy_from_device_async(result.data, result.nbytes)

    def release(self) -> None:
        self._pool.free_all_blocks()
