"""The array libraries that kernels take arguments from. None is imported before one of its arrays comes."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from .library import Library

LIBRARIES: dict[type, Library] = {}
"""By the type of array, for those seen so far."""


def library_of(array: Any) -> Library:
    kind = type(array)
    if kind not in LIBRARIES:
        module = "foreign"
        for package, base in (("torch", "Tensor"), ("cupy", "ndarray")):
            if issubclass(kind, getattr(sys.modules.get(package), base, ())):
                module = f"{package}_arrays"
        LIBRARIES[kind] = importlib.import_module(f"{__name__}.{module}").LIBRARY
    return LIBRARIES[kind]
