"""Fills the cache of compiled code from a bundle, with no GPU."""

from __future__ import annotations

import os
from collections.abc import Iterator

from warptune_compiler.errors import ArgumentError
from warptune_runtime import copies, nvrtc
from warptune_runtime.paths import cache_dir, write_atomically

from ._bundle import Bundle
from ._kernel import Kernel


def warm(bundle: Bundle, target: str | None = None) -> Iterator[tuple[Kernel, int]]:
    """Compile every variant for the layouts in each entry's spec. Yields each kernel and its number of variants."""
    probe = cache_dir() / f".probe-{os.getpid()}"
    if not write_atomically(probe, b""):
        raise ArgumentError(f"cannot write to {cache_dir()}; set WARPTUNE_CACHE_DIR to a folder that can be written")
    probe.unlink()
    for spec, name in bundle._specs():
        if target in (None, name):
            kernel = bundle.lookup(spec, name)
            variants = kernel._variants
            programs = [variants.program(variant) for variant in variants.as_tuned()]
            for cubin in nvrtc.compile_batch([*programs, copies.copy_program(variants.target.arch)]):
                if isinstance(cubin, Exception):
                    raise cubin
            yield kernel, len(programs)
