"""A program's host arithmetic as C++, for exported launchers."""

from __future__ import annotations

from ..core.dtypes import F32, F64
from ..core.host_arithmetic import ODD, HostProgram, HostStep
from ..core.index import Index
from ..core.scalar import erfinv_definition, spell
from .indices import index_to_c
from .prelude import header, host_helpers
from .printer import literal


def host_statements(program: HostProgram) -> list[str]:
    """They define `scalarN` for each step, from the op's own scalars and `sizeN`."""
    numbered = enumerate(program.steps, len(program.scalars))
    return [f"const {step.dtype} scalar{number} = {_expression(program, step)};" for number, step in numbered]


def host_prelude(statements: list[str]) -> str:
    """The types and functions that those need, to go in a namespace of their own."""
    code = "\n".join(statements)
    missing = [erfinv_definition()] if "erfinv(" in code else []
    return "\n".join([header("types.cuh"), header("host_math.h"), *missing, host_helpers(code)])


def _expression(program: HostProgram, step: HostStep) -> str:
    if not step.args:
        return index_to_c(step.given) if isinstance(step.given, Index) else literal(step.given, step.dtype)
    if step.op == ODD:
        return f"odd_f32(scalar{step.args[0]})"
    operands = tuple(F64 if program.dtype(arg) is F32 else program.dtype(arg) for arg in step.args)
    texts = [f"(({dtype})scalar{arg})" for dtype, arg in zip(operands, step.args, strict=True)]
    return f"({step.dtype})({spell(step.op, operands, step.dtype, False).format(*texts)})"
