"""What a call needs from an array library."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import ArgumentError

ON_HOST = "is in host memory, but a call takes GPU arrays; move it there, or use Kernel.emulate"

Hook = Callable[[Sequence[Any], int], None]
"""Takes the call's arrays and its stream."""

Hooks = tuple[Hook | None, Hook | None]
"""What runs before each call's launches, and what after."""

Allocator = Callable[[int], tuple[Any, int]]
"""Makes a contiguous array for use on the given stream, and returns it with its address."""


class Pattern(NamedTuple):
    """Python text that recognises arrays like those of one call, where `{i}` is an array's position."""

    read: str  # a statement that sets the address `p{i}` from the array `a{i}`
    facts: list[dict[str, Any]]  # for each array, expressions and the values that they must have
    test: Callable[..., bool] | None = None  # must hold for the distinct arrays together
    reader: Callable[..., Any] | None = None  # `read` may call it by this name, and may use the call's `stream`


class ArrayFacts(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes; None if contiguous
    dtype: str  # NumPy's name
    device: int | None  # None where an empty array does not say
    writable: bool = True
    stream: int | None = None  # where work on the array may be pending, if the array says


class Library(Protocol):
    noun: str

    def scan(self, arrays: Sequence[Any], key: list[Any], stream: int | None) -> list[int]:
        """The hot path: return the addresses, and extend `key` with all else that `describe` and `hooks` look at.

        It checks nothing, and may raise anything for arrays that `describe` would refuse.
        """

    def pattern(self, arrays: Sequence[Any], stream: int | None) -> Pattern | None:
        """At least as strict as `scan`, given that types and alignments are the same. None if there is no such test."""

    def describe(self, array: Any, stream: int | None) -> ArrayFacts:
        """Raises ArgumentError with a phrase that follows the argument's name."""

    def current_stream(self, device: int, facts: Sequence[ArrayFacts]) -> Callable[[], int]: ...

    def hooks(
        self, device: int, arrays: Sequence[Any], facts: Sequence[ArrayFacts], written: Sequence[int], allocates: bool
    ) -> Hooks:
        """`arrays` are the inputs and then the given outputs. `written` change; `allocates` if any is new."""

    def allocator(self, device: int, shape: tuple[int, ...], dtype: DType) -> Allocator: ...

    def scratch(self, device: int, nbytes: int) -> Allocator:
        """For memory that later work on the stream may reuse, once the object that holds it is dropped."""


def stream_handle(stream: Any) -> int:
    """The driver's handle of a PyTorch or CuPy stream, of any `__cuda_stream__` object, or the handle itself."""
    handle = stream
    if type(stream) is not int:
        stream = _as_cuda_stream(stream)
        if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
            handle = (protocol() if callable(protocol) else protocol)[1]
        else:
            handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        handle = operator.index(handle) if hasattr(handle, "__index__") and not isinstance(handle, bool) else -1
    if not 0 <= handle < 2**64:
        raise ArgumentError(f"stream= must be a CUDA stream or its handle, but is {stream!r:.60}")
    return 0 if handle == 1 else handle  # both name the legacy default stream


def _as_cuda_stream(stream: Any) -> Any:
    """A `torch.Stream`, as from `torch.accelerator`, holds an id, which a `torch.cuda.Stream` turns into a handle."""
    torch = sys.modules.get("torch")
    if torch is None or type(stream) is not torch.Stream:
        return stream
    if stream.device.type != "cuda":
        raise ArgumentError(f"stream= must be a CUDA stream, but is one of device {stream.device}")
    return torch.cuda.Stream(
        stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
    )
