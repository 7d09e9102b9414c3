"""The one custom op that runs every region.

A hit in Inductor's cache skips the pass, so the op's text argument holds all that a call needs: the spec, the names of
its run-time scalars and the number of its source. Schedules are looked up, and calls recorded, when it runs.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.utils import _python_dispatch

from .._calls.watchers import note_skipped, watchers
from .._kernel import Kernel
from .._sources.source import Source, kernel_from
from .._spec import Spec
from .._torch_ops.signature import OpSchema

_sources: list[Source] = [None]


def source_number(source: Source) -> int:
    """A compiled graph holds this, and no address or token. Another process's number means that process's source."""
    if source not in _sources:
        _sources.append(source)
    return _sources.index(source)


def region_text(document: dict[str, Any], scalars: Sequence[str], source: int, skipped: Sequence[Any] = ()) -> str:
    """`scalars` names the op's numbers, and then its host tensors."""
    return json.dumps({"spec": document, "scalars": scalars, "source": source, "skipped": skipped})


class _RegionCall:
    def __init__(self, text: str) -> None:
        fields = json.loads(text)
        self.spec, self.scalars = Spec(fields["spec"]), fields["scalars"]
        self.source, self.skipped = fields["source"], fields["skipped"]

    @cached_property
    def kernel(self) -> Kernel:
        return kernel_from(_sources[self.source] if self.source < len(_sources) else None, self.spec)


_calls: dict[str, _RegionCall] = {}


def _read(text: str) -> _RegionCall:
    return _calls.get(text) or _calls.setdefault(text, _RegionCall(text))


def _run(inputs: Sequence[Any], text: str, numbers: Sequence[Any], on_host: Sequence[Any] = ()) -> list[Any]:
    if torch.is_grad_enabled():  # the graph around it already stands for its derivative
        with torch.no_grad():
            return _run(inputs, text, numbers, on_host)
    call = _read(text)
    if watchers:
        note_skipped(call.skipped)
    run = call.kernel.emulate if inputs[0].is_cpu else call.kernel
    if call.scalars:
        values = [*numbers, *(tensor.item() for tensor in on_host)]
        outputs = run(*inputs, **dict(zip(call.scalars, values, strict=True)))
    else:
        outputs = run(*inputs)
    return list(outputs) if type(outputs) is tuple else [outputs]


def _fake(inputs: Sequence[Any], text: str, *numbers: Any) -> list[Any]:
    outputs = OpSchema(_read(text).spec.op, {}).empty_outputs(inputs)
    return list(outputs) if type(outputs) is tuple else [outputs]


def _define(name: str, more: str, *tags: Any) -> Any:
    schema = f"{name}(Tensor[] inputs, str text, Scalar[] numbers{more}) -> Tensor[]"
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout, *tags))
    _library.impl(name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"warptune_inductor::{name}", _fake, lib=_library)
    op = getattr(torch.ops.warptune_inductor, name).default
    dispatch, profiler = op._op, torch.autograd.profiler

    def enter(*arguments: Any, **keywords: Any) -> Any:
        """The dispatcher takes microseconds to box the lists and copy the text, so it is used only when watched."""
        if keywords or _python_dispatch._is_in_torch_dispatch_mode or profiler._is_profiler_enabled:
            return dispatch(*arguments, **keywords)
        return dispatch(*arguments) if type(arguments[0][0]) is FakeTensor else _run(*arguments)

    op._op = enter
    return op


_library = torch.library.Library("warptune_inductor", "FRAGMENT")
REGION = _define("region", "")
# A CUDA graph would replay the numbers that it captured. It is recorded anew for each value of a symbolic size.
REGION_WITH_HOST = _define("region_with_host", ", Tensor[] on_host", torch.Tag.cudagraph_unsafe)
