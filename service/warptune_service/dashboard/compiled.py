"""What the compiler says of a stored result: its schedule in words, its code and its launches."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from dataclasses import dataclass
from typing import Any

from warptune import wire
from warptune_compiler import backend
from warptune_compiler.core.errors import SpecError
from warptune_compiler.core.targets import Target
from warptune_compiler.executable import BoundLaunch, Call, Program
from warptune_compiler.frontend import ParsedSpec, parse_spec
from warptune_compiler.generate import with_names
from warptune_compiler.graph.op import Op, Sizes
from warptune_compiler.scheduling.schedule import Schedule
from warptune_tuner.deadline import limited

from ..bounded import bounded
from ..errors import Refusal


@dataclass(frozen=True)
class Explained:
    words: list[str]  # a paragraph for each kernel
    prelude: str  # the helpers that all CUDA starts with; empty for the other stages
    code: str
    launches: list[str]  # how to run the CUDA, as lines for a comment


def parsed(document: dict[str, Any]) -> Op:
    return _parsed(json.dumps(document))


def with_sizes(document: dict[str, Any], sizes: str) -> dict[str, Any]:
    """The spec, with a size combination from a query among those that it lists."""
    if not sizes:
        return document
    dynamic, values = parsed(document).sizes, sizes.split(",")
    if len(values) != len(dynamic) or not all(re.fullmatch("[0-9]{1,18}", value) for value in values):
        raise Refusal(422, "invalid_request", f"{sizes[:100]!r} is not one whole number for each dynamic size")
    asked = {size.name: int(value) for size, value in zip(dynamic, values, strict=True)}
    lists = {size.name: sorted({*size.values, asked[size.name]}) for size in dynamic}
    if all(asked[size.name] in size.values for size in dynamic):
        return document
    for overrides in (lists, {name: [value] for name, value in asked.items()}):
        # Mixed with the listed values, these may make too many combinations, or one that the op refuses.
        with contextlib.suppress(SpecError):
            return _parse(document, overrides).document
    raise Refusal(422, "invalid_request", f"this op cannot have the sizes {sizes}")


def explain_result(document: dict[str, Any], result: wire.ResultReply, target: Target, stage: str) -> Explained:
    """Raises `ScheduleError` if this release refuses the schedule, and `TooSlow` past the compiler's time limit."""
    return _cached(json.dumps(document), json.dumps(result.schedule), tuple(result.size_values), target, stage)


@functools.lru_cache(maxsize=64)
def _parsed(document: str) -> Op:
    return _parse(json.loads(document)).op


def _parse(document: dict[str, Any], sizes: dict[str, list[int]] | None = None) -> ParsedSpec:
    """In this process, since an op does not pickle. The spec was read within the limit once, but at other sizes."""
    return limited("reading the spec", lambda: parse_spec(document, sizes))


@functools.lru_cache(maxsize=64)
def _cached(*arguments: Any) -> Explained:
    return bounded("generating the code", _explain, *arguments)


def _explain(document: str, stored: str, sizes: Sizes, target: Target, stage: str) -> Explained:
    op, schedule = _parsed(document), Schedule.from_json(json.loads(stored))
    backend.check_schedule(op, schedule, target)
    words = backend.describe(op, schedule)
    if stage != "cuda":
        return Explained(words, "", backend.show(op, sizes, schedule, target, stage), [])
    program = backend.tuned_program(op, sizes, schedule, target)
    return Explained(words, program.prelude, program.kernels, _launches(op, sizes, program))


def _launches(op: Op, sizes: Sizes, program: Program) -> list[str]:
    bound = program.bind(Call.tuned(op, sizes))
    lines = [f"workspace{n}: {length} bytes, uninitialised" for n, (_, length) in enumerate(bound.workspaces)]
    if statements := backend.host_statements(program.host):
        lines += ["first, on the host:", *(f"  {with_names(op, statement)}" for statement in statements)]
    return lines + ([_call(op, launch) for launch in bound.launches] or ["nothing is launched at these sizes"])


def _call(op: Op, bound: BoundLaunch) -> str:
    launch, arguments = bound.launch, []
    for at, parameter in enumerate(launch.parameters):
        if parameter.kind == "tensor":
            arguments.append(op.tensors[parameter.position].name)
        elif parameter.kind == "scalar":
            given = parameter.position < len(op.scalars)
            arguments.append(op.scalars[parameter.position].name if given else f"scalar{parameter.position}")
        else:
            arguments.append(str(bound.integers.get(at, f"workspace{parameter.position}")))
    cluster = f" in clusters of {launch.cluster} blocks" if launch.cluster > 1 else ""
    return f"{launch.name}<<<{bound.grid}, {launch.block}, {launch.shared_bytes}>>>({', '.join(arguments)}){cluster}"
