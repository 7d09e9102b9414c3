"""CuPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cupy
import ml_dtypes  # noqa: F401  (gives NumPy the names of bf16 and fp8)
import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_runtime import driver
from warptune_runtime.cupy_streams import made_current

from .library import Allocator, ArrayFacts, Hooks, Pattern

# CuPy's pool knows nothing of graphs, and would hand this memory out again while a graph still writes to it.
_captured_scratch: list[Any] = []


@dataclass(frozen=True)
class _Handle:
    stream: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.stream


class CuPy:
    noun = "a CuPy array"

    def scan(self, arrays: Sequence[Any], key: list[Any], stream: int | None) -> list[int]:
        addresses = []
        for array in arrays:
            data = array.data
            address = data.ptr
            addresses.append(address)
            key += (array.shape, array.strides, array.dtype, data.device_id, address & 15)
        return addresses

    def pattern(self, arrays: Sequence[Any], stream: int | None) -> Pattern:
        facts = [
            {
                "a{i}.shape": a.shape,
                "a{i}.strides": a.strides,
                "a{i}.dtype": a.dtype,
                "d{i}.device_id": a.data.device_id,
            }
            for a in arrays
        ]
        return Pattern("d{i} = a{i}.data; p{i} = d{i}.ptr", facts)

    def describe(self, array: Any, stream: int | None) -> ArrayFacts:
        return ArrayFacts(array.data.ptr, array.shape, array.strides, array.dtype.name, array.data.device_id)

    def current_stream(self, device: int, facts: Sequence[ArrayFacts]) -> Callable[[], int]:
        current = cupy.cuda.get_current_stream
        return lambda: current(device).ptr

    def hooks(
        self, device: int, arrays: Sequence[Any], facts: Sequence[ArrayFacts], written: Sequence[int], allocates: bool
    ) -> Hooks:
        return None, None

    def allocator(self, device: int, shape: tuple[int, ...], dtype: DType) -> Allocator:
        cuda, numpy_dtype = cupy.cuda, np.dtype(dtype.numpy_name)
        stored = np.dtype(f"u{dtype.itemsize}") if dtype.row.storage_only else numpy_dtype  # CuPy has them as views

        def allocate(stream: int) -> tuple[Any, int]:
            if cuda.runtime.getDevice() == device and cuda.get_current_stream(device).ptr == stream:
                array = cupy.ndarray(shape, stored)
            else:
                with cuda.Device(device), made_current(cuda, cuda.Stream.from_external(_Handle(stream))):
                    array = cupy.ndarray(shape, stored)
            return array if stored is numpy_dtype else array.view(numpy_dtype), array.data.ptr

        return allocate

    def scratch(self, device: int, nbytes: int) -> Allocator:
        gpu, from_pool = driver.get_device(device), self.allocator(device, (nbytes,), DType.U8)

        def allocate(stream: int) -> tuple[Any, int]:
            array, address = from_pool(stream)
            if stream and driver.is_capturing(gpu, stream):
                _captured_scratch.append(array)
            return array, address

        return allocate


LIBRARY = CuPy()
