"""Two ways to call a kernel on NumPy arrays, so that one check serves the emulator and a GPU."""

import numpy as np


def emulated(kernel, inputs, out=None, **scalars):
    results = kernel.emulate(*inputs, out=out, **scalars)
    return _listed(results)


def _listed(results):
    return [] if results is None else list(results) if isinstance(results, tuple) else [results]


def on_gpu(kernel, inputs, out=None, **scalars):
    """Mirrors each array's whole buffer, so strides, alignment and overlap are the same on the device."""
    import cupy

    mirrors = {}

    def mirror(array):
        root = array
        while root.base is not None and isinstance(root.base, np.ndarray):
            root = root.base
        start, end = np.lib.array_utils.byte_bounds(root)
        if id(root) not in mirrors:
            pointer = cupy.cuda.alloc(end - start + 512) + start % 256
            if end > start:
                pointer.copy_from_host(start, end - start)
            mirrors[id(root)] = root, pointer, start, end
        pointer = mirrors[id(root)][1] + (array.ctypes.data - start if array.size else 0)
        stored = np.uint8 if array.itemsize == 1 else array.dtype  # CuPy makes fp8 arrays only as views
        return cupy.ndarray(array.shape, stored, pointer, array.strides if array.size else None).view(array.dtype)

    given = None if out is None else tuple(None if array is None else mirror(array) for array in out)
    results = kernel(*map(mirror, inputs), out=given, **scalars)
    cupy.cuda.runtime.deviceSynchronize()
    for _, pointer, start, end in mirrors.values() if out or kernel.spec.op.updates else ():
        if end > start:
            pointer.copy_to_host(start, end - start)
    fetched = []
    for position, result in enumerate(_listed(results)):
        fetched.append(np.empty(result.shape, result.dtype) if not out or out[position] is None else out[position])
        if result.size and not (out and out[position] is not None):
            result.data.copy_to_host(fetched[-1].ctypes.data, result.nbytes)
    return fetched
