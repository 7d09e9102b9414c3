"""The pipeline: plan, lower, run the passes, print."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from .core.targets import Target
from .cuda.host_code import host_statements
from .cuda.prelude import prelude_for
from .cuda.printer import print_kernel
from .executable import COMPILE_OPTIONS, Parameter, Program
from .graph.op import DynamicSize, HostScalar, Op, Tensor
from .guards import Frame
from .loops import ir
from .loops.passes import PIPELINE
from .lowering.whole_plan import Lowered, lower
from .planning.plan import make_plan
from .planning.rewrite import rewrite
from .scheduling.strategies import STRATEGIES
from .source_hash import source_hash
from .variants import Variant, seating

Passes = Sequence[Callable[[ir.LoopKernel], ir.LoopKernel]]

_PLACEHOLDER = re.compile(r"\b(?:in|out|scalar|size)\d+(?![0-9A-Za-z])", re.ASCII)


def compile_ir(op: Op, variant: Variant, target: Target, passes: Passes) -> Lowered:
    plan, frame = make_plan(op, variant.schedule.plan), Frame(op, variant.guard)
    seats = seating(op, variant.schedule, target)
    choices = [(STRATEGIES[tiling.strategy].lower, tiling) for tiling in seats.tilings]
    lowered = lower(plan, choices, seats.groups, frame, target.overlaps_launches)
    return replace(lowered, kernels=tuple(_run_passes(kernel, passes) for kernel in lowered.kernels))


def _run_passes(kernel: ir.LoopKernel, passes: Passes) -> ir.LoopKernel:
    for run in passes:
        kernel = run(kernel)
    return replace(kernel, guests=tuple(_run_passes(guest, passes) for guest in kernel.guests))


def generate(op: Op, variant: Variant, target: Target, passes: Passes = PIPELINE) -> Program:
    lowered = compile_ir(op, variant, target, passes)
    memory = lowered.memory
    pointers = {buffer.name: Parameter("tensor", "pointer", i) for i, buffer in enumerate(memory.tensors)}
    pointers |= {
        buffer.name: Parameter("workspace", "pointer", i) for i, buffer in enumerate(memory.workspaces.values())
    }
    printed = [print_kernel(kernel, pointers, memory.frame.on_host, op.fast) for kernel in lowered.kernels]
    code, launches = "\n".join(text for text, _ in printed), tuple(launch for _, launch in printed)
    helpers = prelude_for(code)
    prelude = (
        f"// warptune, for {target.name}: {variant.schedule}\n// Compile with {' '.join(COMPILE_OPTIONS)}\n\n{helpers}"
    )
    kernels = with_names(op, code)
    host = rewrite(op)[1]
    return Program(
        source=prelude + kernels,
        prelude=prelude,
        kernels=kernels,
        source_hash=source_hash(helpers, code + "".join(host_statements(host)), launches, memory.workspace_bytes),
        arch=target.arch,
        launches=launches,
        workspaces=memory.workspace_bytes,
        in_place=lowered.in_place,
        host=host,
        patched=memory.patched,
    )


def with_names(op: Op, text: str) -> str:
    """Put the user's names in, for readers: `in0` becomes `in_x`. Only their ASCII letters and digits get through."""
    names: dict[str, str] = {}
    groups: dict[str, Sequence[Tensor | HostScalar | DynamicSize]]
    groups = {"in": op.inputs, "out": op.outputs, "scalar": op.scalars, "size": op.sizes}
    for kind, items in groups.items():
        for position, item in enumerate(items):
            name = f"{kind}_{re.sub(r'[^A-Za-z0-9]', '', item.name)[:24]}"
            if not name.endswith("_") and name not in names.values():
                names[f"{kind}{position}"] = name
    return _PLACEHOLDER.sub(lambda match: names.get(match[0], match[0]), text)
