"""Descriptions of GPU arrays with no memory behind them, for the stand-in driver."""

import ctypes

from warptune._calls.arrays import dlpack

MIB = 2**20
BASE = 0x7F00_0000_0000

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Interfaced:
    """Has the CUDA array interface. Strides are in bytes."""

    def __init__(self, address, shape, typestr="<f4", strides=None, read_only=False, **more):
        self.address = address
        self.__cuda_array_interface__ = {
            "data": (address, read_only),
            "shape": shape,
            "typestr": typestr,
            "strides": strides,
            "version": 3,
            **more,
        }


class Packed:
    """Has DLPack alone. Strides are in elements."""

    def __init__(self, address, shape, code=2, bits=32, strides=None, device=(2, 0), flags=0):
        self.address, self.device, self.streams = address, device, []
        self.vectors = [values and (ctypes.c_int64 * len(values))(*values) for values in (shape, strides)]
        tensor = dlpack.DLTensor(address - 32, *device, len(shape), code, bits, 1, *self.vectors, 32)
        self.managed = dlpack.DLManagedTensorVersioned(1, 1, None, None, flags, tensor)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream, max_version):
        self.streams.append(stream)
        return new_capsule(ctypes.addressof(self.managed), b"dltensor_versioned", None)


def cupy_array(address, shape, dtype, strides=None):
    import cupy

    memory = cupy.cuda.UnownedMemory(address, 2**30, None, 0)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)


def pretend_cuda(patch):
    """Let CPU tensors pass as those of GPU 0, on stream 0. The stand-in never touches their memory."""
    import torch

    empty = torch.empty
    patch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: True), raising=False)
    patch.setattr(torch.Tensor, "get_device", lambda tensor: 0, raising=False)
    patch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: 0, raising=False)
    patch.setattr(torch, "empty", lambda *shape, device=None, **options: empty(*shape, **options))
