"""Builds an exported launcher with nvcc, and calls it through ctypes."""

import ctypes
import shutil
import subprocess

from harness.needs import require
from warptune._kernel.export import export


def nvcc(folder, *arguments):
    require(shutil.which("nvcc"), "needs nvcc")
    subprocess.run(["nvcc", *arguments], cwd=folder, check=True)


def write(kernel, prefix, folder):
    """Returns nvcc's arguments. A warning fails the build, as it would in many users' projects."""
    files = export(kernel, prefix, f"{prefix}.h")
    (folder / f"{prefix}.h").write_text(files.header)
    (folder / f"{prefix}.cu").write_text(files.source)
    return [*files.flags, "-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra", f"{prefix}.cu"]


def build(kernel, prefix, folder, *more):
    nvcc(folder, *write(kernel, prefix, folder), "-shared", "-Xcompiler", "-fPIC", *more, "-o", f"{prefix}.so")
    return ctypes.CDLL(str(folder / f"{prefix}.so"))


def _typed(values):
    return [ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value) for value in values]


def workspace_bytes(library, prefix, *sizes):
    function = library[f"{prefix}_workspace_bytes"]
    function.restype = ctypes.c_size_t
    return function(*_typed(sizes))


def launch(library, prefix, *arguments):
    return library[f"{prefix}_launch"](*_typed(arguments))
