"""Tasks that are small enough to run whole without a GPU."""

from warptune_compiler.core.errors import SpecError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.language.equations import halved
from warptune_tuner.evaluation import Task
from warptune_tuner.evaluators.shrinking import LEAST_EXTENTS, Shrinker


def shrink_named_sizes(task: Task, elements: int) -> Task:
    """A smaller task that has a document: the spec with its named sizes halved, the largest first."""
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
