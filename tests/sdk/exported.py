"""Builds an exported launcher with nvcc, and calls it through ctypes."""

import ctypes
import shutil
import subprocess

from tests.needs import require
from warptune._export import export


def build(kernel, prefix, folder, *more):
    require(shutil.which("nvcc"), "needs nvcc")
    files = export(kernel, prefix, f"{prefix}.h")
    (folder / f"{prefix}.h").write_text(files.header)
    (folder / f"{prefix}.cu").write_text(files.source)
    command = ["nvcc", *files.flags, "-shared", "-Xcompiler", "-fPIC", f"{prefix}.cu", *more, "-o", f"{prefix}.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / f"{prefix}.so"))


def _typed(values):
    return [ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value) for value in values]


def workspace_bytes(library, prefix, *sizes):
    function = library[f"{prefix}_workspace_bytes"]
    function.restype = ctypes.c_size_t
    return function(*_typed(sizes))


def launch(library, prefix, *arguments):
    return library[f"{prefix}_launch"](*_typed(arguments))
