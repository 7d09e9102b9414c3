"""Fills the cache of compiled code, with no GPU."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from warptune_compiler.core.errors import ArgumentError
from warptune_runtime import copies, nvrtc
from warptune_runtime.paths import cache_dir, write_atomically

from .._kernel import Kernel


def warm(kernels: Iterable[Kernel]) -> Iterator[tuple[Kernel, int]]:
    """Compile every variant for the layouts in each kernel's spec. Yields each kernel and its number of variants."""
    probe = cache_dir() / f".probe-{os.getpid()}"
    if not write_atomically(probe, b""):
        raise ArgumentError(f"cannot write to {cache_dir()}; set WARPTUNE_CACHE_DIR to a folder that can be written")
    probe.unlink()
    for kernel in kernels:
        variants = kernel._variants
        programs = [variants.program(variant) for variant in variants.as_tuned()]
        for cubin in nvrtc.compile_batch([*programs, copies.copy_program(variants.target.arch)]):
            if isinstance(cubin, Exception):
                raise cubin
        yield kernel, len(programs)
