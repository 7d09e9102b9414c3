"""Switching CuPy's current stream for a while."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def made_current(cuda: Any, stream: Any) -> Iterator[None]:
    """`cuda` is `cupy.cuda`. Its own `with stream:` ends on the default stream, forgetting an earlier `use()`."""
    before = cuda.get_current_stream()
    stream.use()
    try:
        yield
    finally:
        before.use()
