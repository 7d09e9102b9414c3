"""Reading submitted specs."""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from warptune_compiler.core.errors import SpecError
from warptune_compiler.frontend import parse_spec, read_document
from warptune_compiler.graph.nodes import size_symbol
from warptune_compiler.graph.op import Op, Tensor

from .bounded import bounded

INLINE_CHARACTERS = 2048  # a longer spec goes straight to a child process


@dataclass(frozen=True)
class Submitted:
    """What the service needs of a spec. Shared between requests, so never changed."""

    key: str
    name: str
    document: dict[str, Any]
    size_names: list[str]
    combinations: list[list[int]]
    shape: str  # of the largest input


def read_spec(spec: Mapping[str, Any] | str, sizes: Mapping[str, Any] | None) -> Submitted:
    try:
        text = json.dumps([spec, sizes])
    except RecursionError:
        raise SpecError("the spec is nested too deeply; the limit is 64 levels") from None
    return _read_short(text) if len(text) <= INLINE_CHARACTERS else _read_long(text)


def _read(text: str) -> Submitted:
    spec, sizes = json.loads(text)
    parsed = parse_spec(read_document(spec, "spec") if isinstance(spec, str) else spec, sizes)
    op = parsed.op
    names = [size.name for size in op.sizes]
    combinations, symbols = [list(values) for values in op.combinations], op.symbols(op.combinations[-1])
    largest = max(op.inputs or op.outputs, key=lambda tensor: math.prod(e.evaluate(symbols) for e in tensor.shape))
    return Submitted(op.key, op.name, dict(parsed.document), names, combinations, type_text(op, largest))


def type_text(op: Op, tensor: Tensor) -> str:
    """Such as `bf16[T, 4096]`: fixed sizes as numbers, dynamic ones by name."""
    names = {size_symbol(position).name: size.name for position, size in enumerate(op.sizes)}
    extents = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), ", ".join(map(str, tensor.shape)))
    return f"{tensor.dtype}[{extents}]"


@functools.lru_cache(maxsize=512)
def _read_short(text: str) -> Submitted:
    return bounded("reading the spec", _read, text)


@functools.lru_cache(maxsize=16)
def _read_long(text: str) -> Submitted:
    return bounded("reading the spec", _read, text, apart=True)
