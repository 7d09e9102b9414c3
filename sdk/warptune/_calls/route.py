"""How a checked call is carried out: the launch, and what is allocated and copied around it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .arrays.library import Allocator

Launcher = Callable[..., None]


@dataclass(slots=True)
class Route:
    launch: Launcher
    direct: bool  # the launch on the caller's arrays is all there is to do
    new: list[tuple[int, Allocator]]  # outputs to allocate, by position in `Op.tensors`
    temporaries: list[tuple[int, Allocator, Launcher]]  # outputs written to a temporary, and the copy back
    workspace: Allocator | None
    calls: int = 0
    shortcut: Callable[..., Any] | None = None

    def run(self, arrays: Sequence[Any], addresses: list[int], scalars: tuple[float, ...], stream: int) -> list[Any]:
        """Returns the inputs and then every output."""
        tensors = list(arrays)
        for position, allocate in self.new:
            array, address = allocate(stream)
            tensors.insert(position, array)
            addresses.insert(position, address)
        pending = []
        for position, allocate, copy in self.temporaries:
            owner, address = allocate(stream)
            pending.append((owner, copy, (address, addresses[position])))
            addresses[position] = address
        # Owners live until this returns, when all work on their memory is in the stream.
        _owner, workspace = self.workspace(stream) if self.workspace else (None, 0)
        self.launch((*addresses, *scalars), stream, workspace)
        for _, copy, ends in pending:
            copy(ends, stream)
        return tensors
