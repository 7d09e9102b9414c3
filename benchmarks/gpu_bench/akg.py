"""AKG's two mappings of `small_row_sum`, as hand-written programs."""

from __future__ import annotations

from pathlib import Path

from warptune_compiler.core.index import const
from warptune_compiler.executable import Launch, Parameter, Program
from warptune_runtime.handwritten import handwritten, tensor
from warptune_tuner.evaluation import Task

WORKLOAD = "small_row_sum"


def mappings(task: Task, arch: int) -> dict[str, Program]:
    outer, rows, width = (extent.evaluate(task.op.symbols(task.sizes)) for extent in task.op.inputs[0].shape)
    source = Path(__file__).with_name("akg.cu").read_text()

    def program(blocks: int) -> Program:
        numbers = [Parameter("integer", "i64", value=const(number)) for number in (outer * rows // blocks, width)]
        launch = Launch("akg_row_sum", const(blocks), 32, 1, 0, (tensor(0), tensor(1), *numbers))
        return handwritten(source, arch, [launch])

    return {"one_block": program(1), "outer_blocks": program(outer)}
