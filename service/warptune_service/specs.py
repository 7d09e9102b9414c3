"""Reading submitted specs. A long one is read in a child process, so that it cannot hold the interpreter lock."""

from __future__ import annotations

import functools
import json
import math
import os
import re
import subprocess
import sys
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from warptune_compiler.errors import Problem, ServiceError, SpecError
from warptune_compiler.frontend import parse_spec, read_document
from warptune_compiler.graph import size_symbol
from warptune_compiler.op import Op, Tensor

INLINE_CHARACTERS = 2048
CHILD_SECONDS = 60
MAX_WAITING = 16

_inline = threading.Lock()
_children = threading.Semaphore(2)
_waiting = threading.Semaphore(MAX_WAITING)


class TooManyLongSpecs(ServiceError):
    pass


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
    with _inline:  # more threads would be no faster, and would crowd out the event loop
        return _read(text)


@functools.lru_cache(maxsize=16)
def _read_long(text: str) -> Submitted:
    if not _waiting.acquire(blocking=False):
        raise TooManyLongSpecs(f"{MAX_WAITING} long specs are already being read; try again shortly")
    try:
        with _children:
            command = [sys.executable, "-P", "-m", __name__]
            child = subprocess.run(command, input=text, capture_output=True, text=True, timeout=CHILD_SECONDS)
    except subprocess.TimeoutExpired:
        raise SpecError(f"the spec could not be read within the limit of {CHILD_SECONDS} seconds") from None
    finally:
        _waiting.release()
    if child.returncode:
        raise RuntimeError(f"the spec reader ended with status {child.returncode}: {child.stderr[-2000:]}")
    reply = json.loads(child.stdout)
    if "errors" in reply:
        raise SpecError(reply["message"], tuple(Problem(**problem) for problem in reply["errors"]))
    return Submitted(**reply)


def _answer_parent() -> None:
    os.nice(5)
    try:
        reply = asdict(_read(sys.stdin.read()))
    except SpecError as error:
        reply = {"message": str(error), "errors": [asdict(problem) for problem in error.errors]}
    json.dump(reply, sys.stdout)


if __name__ == "__main__":
    _answer_parent()
