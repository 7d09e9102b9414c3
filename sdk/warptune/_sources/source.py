"""The `source` of `fuse` and of the PyTorch backend: asked once for each op, and never a reason to stop."""

from __future__ import annotations

import math
import os
import threading
import warnings
from weakref import WeakKeyDictionary

from warptune_compiler.core.errors import ArgumentError, WarptuneError
from warptune_compiler.graph.op import Sizes

from .._kernel import Kernel, compile
from .._results import Result, WarptuneWarning
from .._spec import Spec
from .bundle import Bundle, load_bundle
from .client import Client

Source = Client | Bundle | str | os.PathLike[str] | None
"""Text is a URL if it has `://`, and otherwise the path of a bundle. None is the environment's, or no source."""

_NEARBY = 8  # the factor between sizes up to which one's tuned schedule serves the other; not measured


class _Answers:
    """What one source has said."""

    def __init__(self) -> None:
        self.by_key: dict[str, Kernel] = {}
        self.by_spec: dict[Spec, Kernel] = {}


_lock = threading.RLock()
_opened: dict[tuple[bool, str], Client | Bundle | None] = {}
_answers: WeakKeyDictionary[Client | Bundle, _Answers] = WeakKeyDictionary()
_defaults = _Answers()


def check_source(source: object) -> None:
    if not isinstance(source, Client | Bundle | str | os.PathLike | None):
        raise ArgumentError(f"a source is a URL, a Client, a Bundle or a bundle's path, not {source!r:.60}")


def kernel_from(source: Source, spec: Spec) -> Kernel:
    """The op with the source's schedules, or after a warning with the default ones. Equal specs share one kernel."""
    check_source(source)
    with _lock:
        opened = _open(source)
        answers = _defaults if opened is None else _answers.setdefault(opened, _Answers())
        if spec not in answers.by_spec:
            if spec.key not in answers.by_key:
                answers.by_key[spec.key] = _ask(opened, spec)
            answers.by_spec[spec] = _adapted(answers.by_key[spec.key], spec)
        return answers.by_spec[spec]


def _adapted(answer: Kernel, spec: Spec) -> Kernel:
    """For the same op with other names, defaults or listed sizes.

    A traced op lists whatever sizes it first met. Where those were not tuned, a schedule from nearby beats the default.
    """
    tuned = answer._variants.schedules
    schedules = dict(tuned)
    for sizes in spec.op.combinations if tuned else ():
        gap, nearest = min((_gap(sizes, other), other) for other in tuned)
        if gap <= _NEARBY:
            schedules[sizes] = tuned[nearest]
    results = [Result(result, sizes=spec.op.named(result["size_values"])) for result in answer.results]
    return Kernel(spec, answer._variants.target, schedules, results)


def _gap(sizes: Sizes, other: Sizes) -> float:
    return math.prod(max(a, b, 1) / max(min(a, b), 1) for a, b in zip(sizes, other, strict=True))


def _open(source: Source) -> Client | Bundle | None:
    if isinstance(source, Client | Bundle):
        return source
    if source is not None:
        is_url, where = isinstance(source, str) and "://" in source, os.fsdecode(source)
    elif where := os.environ.get("WARPTUNE_BUNDLE", "").strip():
        is_url = False
    elif where := os.environ.get("WARPTUNE_URL", "").strip():
        is_url = True
    else:
        return None
    if (is_url, where) not in _opened:
        _opened[is_url, where] = None
        try:
            _opened[is_url, where] = Client(where) if is_url else load_bundle(where)
        except WarptuneError as error:
            warnings.warn(f"{error}; using the default schedules", WarptuneWarning, stacklevel=3)
    return _opened[is_url, where]


def _ask(source: Client | Bundle | None, spec: Spec) -> Kernel:
    if source is not None:
        try:
            return source.lookup(spec)
        except WarptuneError as error:  # a lookup itself survives a miss or an outage, but not a refused token
            message = f"{spec.name} could not be looked up: {error}; using the default schedule"
            warnings.warn(message, WarptuneWarning, stacklevel=3)
    return compile(spec)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
