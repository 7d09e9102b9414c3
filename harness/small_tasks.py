"""Smaller versions of a spec, for tests and rehearsals."""

from __future__ import annotations

from warptune_compiler.core.errors import SpecError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.language.equations import halved
from warptune_compiler.language.printer import to_document
from warptune_tuner.evaluation import Task
from warptune_tuner.evaluators.shrinking import LEAST_EXTENTS, Shrinker


def smaller_task(task: Task, elements: int) -> Task:
    """The same program and plan, with a spec of its own, and at most this many elements in a value if it can shrink."""
    small = Shrinker(task).shrink(elements)
    if small.op is task.op:
        return task
    parsed = parse_spec(to_document(small.definition))
    return Task(parsed.document, parsed.op, parsed.op.combinations[0])


def shrink_named_sizes(task: Task, elements: int) -> Task:
    """The spec itself with its named sizes halved, the largest first, for code that reads those names."""
    named = {**task.document.get("sizes", {}), **task.op.named(task.sizes)}
    while Shrinker(task).whole.elements > elements:
        for name in sorted(
            (name for name in named if halved(named[name]) >= LEAST_EXTENTS[0]), key=lambda n: -named[n]
        ):
            smaller = {**named, name: halved(named[name])}
            try:
                parsed = parse_spec(
                    task.document, smaller | {size.name: [smaller[size.name]] for size in task.op.sizes}
                )
            except SpecError:
                continue
            named, task = smaller, Task(parsed.document, parsed.op, parsed.op.combinations[0])
            break
        else:
            break
    return task
