"""What the benchmarks run: the 27 cases that the strategies were designed on, and ops from real models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.small_tasks import shrink_named_sizes
from warptune_compiler.frontend import parse_spec, read_document
from warptune_tuner.evaluation import Task

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
GRAPHS = Path(__file__).resolve().parent / "graphs"
TOY_ELEMENTS = 2**12
LARGE_BYTES = 64_000_000


@dataclass(frozen=True)
class Case:
    workload: str
    sizes: Mapping[str, int] = field(default_factory=dict)  # overrides of the file's

    @property
    def name(self) -> str:
        shape = "x".join(map(str, self.sizes.values()))
        return f"{self.workload}-{shape}" if shape else self.workload

    def load(self, math: str = "fast") -> Task:
        """The case at its one size combination. A size that is dynamic in the file stays dynamic."""
        path = EXAMPLES / f"{self.workload}.yaml"
        path = path if path.exists() else GRAPHS / path.name
        document = {**read_document(path.read_bytes(), path.name), "math": math}
        listed = document.get("sizes", {})
        sizes = {name: [value] if isinstance(listed[name], list) else value for name, value in self.sizes.items()}
        parsed = parse_spec(document, sizes, path.name)
        return Task(parsed.document, parsed.op, parsed.op.combinations[-1])

    def toy(self, math: str = "fast") -> Task:
        """Small enough for a rehearsal on the CPU."""
        return shrink_named_sizes(self.load(math), TOY_ELEMENTS)


_ROWS = ((32768, 256), (32768, 4096), (32768, 32768), (8192, 262144))

CASES = (
    *map(Case, ("small_row_sum", "misaligned_add", "odd_width_add", "full_sum", "column_sum", "middle_axis_sum")),
    *(Case("rmsnorm", {"T": rows, "H": width}) for rows, width in _ROWS),
    *(Case("softmax", {"T": rows, "V": width}) for rows, width in (*_ROWS, (8192, 50257), (4, 128256))),
    *(Case("add_rmsnorm", {"T": rows}) for rows in (1, 64, 8192)),
    *(Case(name, {"T": 8192}) for name in ("cross_entropy", "silu_and_mul", "rope", "per_token_fp8", "per_group_fp8")),
    *map(Case, ("layernorm_backward", "batchnorm", "add_permute_relu")),
)
_SERVING_OPS = (
    *("adamw", "chunk_cumsum", "dropout_add_norm", "expert_offsets", "gradient_e5m2", "haversine", "kv_cache_write"),
    *("moe_router", "mxfp8", "nvfp4", "running_total", "sample", "state_pool_update", "top_logprobs"),
)
REAL_CASES = tuple(map(Case, (*(path.stem for path in sorted(GRAPHS.glob("*.yaml"))), *_SERVING_OPS)))
ALL_CASES = (*CASES, *REAL_CASES)


def copies_needed(workload: str) -> float:
    """The copy limit, in copies. `batchnorm` must read its input twice, which makes three passes of the least two."""
    return 1.5 if workload == "batchnorm" else 1


def choose(names: Sequence[str]) -> list[Case]:
    """The cases with these names or workloads, in the order asked for; all of them if there are no names."""
    chosen: dict[str, Case] = {}
    for name in names:
        matches = [case for case in ALL_CASES if name in (case.name, case.workload)]
        if not matches:
            raise ValueError(f"no case is called {name!r}; the cases are {', '.join(case.name for case in ALL_CASES)}")
        chosen.update({case.name: case for case in matches})
    return list(chosen.values() or ALL_CASES)
