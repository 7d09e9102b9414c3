"""Any other array, through the CUDA array interface or DLPack. With no allocator to ask, results are CuPy arrays."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import ArgumentError
from warptune_runtime import driver

from . import dlpack
from .library import ON_HOST, Allocator, ArrayFacts, Hooks, Library, Pattern, stream_handle

_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_FIELDS = ("shape", "strides", "typestr", "stream", "mask")
_OPAQUE = frozenset(f"{order}V{size}" for order in "<>|=" for size in (1, 2, 4, 8))


class _Scratch:
    """Memory from the driver's own stream-ordered pool."""

    address = 0

    def __init__(self, device: driver.Device, nbytes: int, stream: int) -> None:
        self.device, self.stream = device, stream
        self.address = driver.allocate(device, nbytes, stream)

    def __del__(self) -> None:
        if self.address:
            driver.release(self.device, self.address, self.stream)


class Foreign:
    noun = "neither a PyTorch tensor nor a CuPy array"
    # The interface does not name the device, and asking the driver is only worth its time where there are several.
    _several_devices = True

    def scan(self, arrays: Sequence[Any], key: list[Any], stream: int | None) -> list[int]:
        addresses = []
        for array in arrays:
            interface = getattr(array, "__cuda_array_interface__", None)
            if (
                interface is None
                or interface.get("mask") is not None
                or (interface["typestr"] in _OPAQUE and _names_its_dtype(array))
            ):
                facts = dlpack.describe(array, stream or 0) if interface is None else self.describe(array, stream)
                addresses.append(facts.address)
                key += (facts[1:], facts.address & 15)
                continue
            address, read_only = interface["data"]
            addresses.append(address)
            key += (
                interface["shape"],
                interface.get("strides"),
                interface["typestr"],
                interface.get("stream"),
                read_only,
                address & 15,
            )
            if self._several_devices and address:
                key.append(driver.device_of(address))
        return addresses

    def pattern(self, arrays: Sequence[Any], stream: int | None) -> Pattern | None:
        interfaces = [getattr(array, "__cuda_array_interface__", {}) for array in arrays]
        if not any(interfaces):
            return dlpack.pattern(arrays, stream)
        if self._several_devices or not all(interfaces):
            return None
        facts = []
        for array, interface in zip(arrays, interfaces, strict=True):
            if interface["typestr"] in _OPAQUE and _names_its_dtype(array):
                return None
            # A copy, since a producer may change a list in its interface.
            fields = {f"f{{i}}.get({name!r})": copy.copy(interface.get(name)) for name in _FIELDS}
            facts.append(fields | {"read_only{i}": interface["data"][1]})
        return Pattern("f{i} = a{i}.__cuda_array_interface__; p{i}, read_only{i} = f{i}['data']", facts)

    def describe(self, array: Any, stream: int | None) -> ArrayFacts:
        try:
            interface = getattr(array, "__cuda_array_interface__", None)
        except (TypeError, ValueError, RuntimeError, BufferError):  # some libraries cannot spell bf16 in it
            interface = None
        has_dlpack = hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__")
        if interface is not None:
            try:
                if interface["typestr"][1] != "V" or not has_dlpack:
                    return self._from_interface(array, interface)
            except (LookupError, TypeError, ValueError) as error:
                raise ArgumentError(f"has a malformed __cuda_array_interface__ ({error!r})") from None
        if has_dlpack:
            return dlpack.describe(array, stream or 0)
        if hasattr(array, "__array_interface__"):
            raise ArgumentError(ON_HOST)
        raise ArgumentError(
            "must be a GPU array (PyTorch, CuPy, or one with DLPack or the CUDA array interface), "
            f"but is a {type(array).__name__}"
        )

    def _from_interface(self, array: Any, interface: Mapping[str, Any]) -> ArrayFacts:
        if interface.get("mask") is not None:
            raise ArgumentError("is masked; pass a plain array")
        (address, read_only), shape = interface["data"], tuple(map(int, interface["shape"]))
        strides = None if interface.get("strides") is None else tuple(map(int, interface["strides"]))
        if strides is not None and len(strides) != len(shape):
            raise ValueError("shape and strides differ in length")
        if not driver.device_count():
            driver.get_device()  # raises, and says what to install
        self._several_devices = driver.device_count() > 1
        device = driver.device_of(address) if address else None
        if device is None and 0 not in shape:
            raise ArgumentError(ON_HOST)
        stream = None if interface.get("stream") is None else stream_handle(interface["stream"])
        return ArrayFacts(
            address or 0, shape, strides, _dtype_name(array, interface["typestr"]), device, not read_only, stream
        )

    def current_stream(self, device: int, facts: Sequence[ArrayFacts]) -> Callable[[], int]:
        stream = next((fact.stream for fact in facts if fact.stream is not None), 0)
        return lambda: stream

    def hooks(
        self, device: int, arrays: Sequence[Any], facts: Sequence[ArrayFacts], written: Sequence[int], allocates: bool
    ) -> Hooks:
        """The interface's rule: our work follows what is on an array's stream, and that stream's later work, ours."""
        gpu, theirs = driver.get_device(device), sorted({fact.stream for fact in facts if fact.stream is not None})
        default = self.current_stream(device, facts)()
        # New outputs are CuPy's, and will say that their stream is CuPy's current one.
        cupy_stream = _cupy().current_stream(device, facts) if allocates else None

        def to_order_with(stream: int, others: Iterable[int]) -> list[int]:
            others = [other for other in others if other != stream]
            if others and driver.is_capturing(gpu, stream):  # a graph cannot be ordered with work outside it
                return [other for other in others if other and driver.is_capturing(gpu, other)]
            return others

        def before(arrays: Sequence[Any], stream: int) -> None:
            if theirs != [stream]:
                for other in to_order_with(stream, theirs):
                    driver.wait_for_stream(gpu, stream, other)

        def after(arrays: Sequence[Any], stream: int) -> None:
            if cupy_stream or theirs != [stream]:
                waiting = {*theirs, cupy_stream()} if cupy_stream and stream == default else theirs
                for other in to_order_with(stream, waiting):
                    driver.wait_for_stream(gpu, other, stream)

        return before if theirs else None, after if theirs or allocates else None

    def allocator(self, device: int, shape: tuple[int, ...], dtype: DType) -> Allocator:
        return _cupy().allocator(device, shape, dtype)

    def scratch(self, device: int, nbytes: int) -> Allocator:
        gpu = driver.get_device(device)
        return lambda stream: ((memory := _Scratch(gpu, nbytes, stream)), memory.address)


def _cupy() -> Library:
    try:
        from .cupy_arrays import LIBRARY
    except ModuleNotFoundError as error:
        raise ArgumentError(
            f"new outputs for these arrays are made by CuPy ({error}); install it, or pass every output in out="
        ) from None
    return LIBRARY


def _names_its_dtype(array: Any) -> bool:
    return hasattr(array, "dtype") or hasattr(array, "__dlpack__")


def _dtype_name(array: Any, typestr: str) -> str:
    order, kind, size = typestr[0], typestr[1], int(typestr[2:])
    if kind + str(size) == "f1":  # ml_dtypes spells e5m2 so
        return DType.E5M2.numpy_name
    if kind == "V":  # how NumPy spells bf16 and fp8, and every other type that it does not know
        named = getattr(getattr(array, "dtype", None), "name", None)
        return named or {1: DType.FP8.numpy_name, 2: DType.BF16.numpy_name}.get(size, typestr)
    if order == ">" and size > 1:
        return f"big-endian {typestr}"
    return "bool" if kind == "b" else f"{_KINDS[kind]}{8 * size}" if kind in _KINDS else typestr


LIBRARY = Foreign()
