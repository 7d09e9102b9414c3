"""Reads the description in a DLPack capsule, without taking the tensor over."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import ArgumentError

from .library import ON_HOST, ArrayFacts, Pattern, stream_handle

_ON_CUDA = (2, 13)  # device memory, managed memory
_ON_HOST = (1, 3)  # ordinary, pinned
_READ_ONLY, _IS_COPY = 1, 2
_DTYPES = {(dtype.row.dlpack, 8 * dtype.itemsize): dtype.numpy_name for dtype in DType}
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}  # to name the others in a refusal


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


# Our own prototypes, since those on ctypes.pythonapi are shared with every other library.
_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

# The same struct again, from its flags on, for warm calls: reading it field by field takes three times as long.
_FIELDS = struct.Struct("24xQQ8si4sQQQ")
_MEMORY: Any = (ctypes.c_char * (2**63 - 1)).from_address(0)


def pattern(arrays: Sequence[Any], stream: int | None) -> Pattern | None:
    try:
        facts = [{"k{i}": _read_raw(array, stream)[1]} for array in arrays]
    except (TypeError, ValueError):  # a producer from before DLPack 1.0
        return None
    return Pattern("p{i}, k{i} = reader(a{i}, stream)", facts, reader=_read_raw)


def _read_raw(array: Any, stream: Any) -> tuple[int, tuple[Any, ...]]:
    """The address, and everything else that `describe` reads, undecoded."""
    handle = 0 if stream is None else stream_handle(stream)
    capsule = array.__dlpack__(stream=handle or 1, max_version=(1, 1))
    at = _pointer(capsule, b"dltensor_versioned")
    if _MEMORY[at : at + 4] != b"\1\0\0\0":
        raise ValueError("another major version has other fields")
    flags, data, device, rank, dtype, shape, strides, offset = _FIELDS.unpack(_MEMORY[at : at + _FIELDS.size])
    extents, steps = _MEMORY[shape : shape + 8 * rank], strides and _MEMORY[strides : strides + 8 * rank]
    return data + offset, (handle, flags, device, dtype, extents, steps)


def describe(array: Any, stream: int) -> ArrayFacts:
    """The producer orders its pending work before `stream`. The memory stays the array's."""
    kind = int(array.__dlpack_device__()[0])
    if kind not in _ON_CUDA:
        raise ArgumentError(ON_HOST if kind in _ON_HOST else f"is not on a CUDA device (DLPack device type {kind})")
    try:
        try:
            capsule = array.__dlpack__(stream=stream or 1, max_version=(1, 1))
        except TypeError:  # a producer from before DLPack 1.0
            capsule = array.__dlpack__(stream=stream or 1)
    except BufferError as error:
        raise ArgumentError(f"cannot be shared through DLPack: {error}") from None
    return read_capsule(capsule, stream)


def read_capsule(capsule: Any, stream: int | None = None) -> ArrayFacts:
    name, flags = _name(capsule) if type(capsule).__name__ == "PyCapsule" else None, 0
    if name == b"dltensor_versioned":
        versioned = DLManagedTensorVersioned.from_address(_pointer(capsule, name))
        if versioned.major != 1:
            raise ArgumentError(f"uses DLPack {versioned.major}; this release reads version 1")
        tensor, flags = versioned.tensor, versioned.flags
    elif name == b"dltensor":
        tensor = DLTensor.from_address(_pointer(capsule, name))
    else:
        raise ArgumentError("gave no unused DLPack capsule")
    if flags & _IS_COPY:
        raise ArgumentError("was copied by its DLPack export, so its own memory cannot be used")
    code, bits = tensor.code, tensor.bits
    dtype = _DTYPES.get((code, bits)) or f"{_KINDS.get(code, f'DLPack type {code}, bits=')}{bits}"
    return ArrayFacts(
        address=(tensor.data or 0) + tensor.byte_offset,
        shape=tuple(tensor.shape[: tensor.ndim]),
        strides=tuple(stride * bits // 8 for stride in tensor.strides[: tensor.ndim]) if tensor.strides else None,
        dtype=dtype if tensor.lanes == 1 else f"{dtype}x{tensor.lanes}",
        device=tensor.device_id,
        writable=not flags & _READ_ONLY,
        stream=stream,
    )
