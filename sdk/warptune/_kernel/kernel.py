"""Callable kernels."""

from __future__ import annotations

import difflib
import hashlib
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from warptune_compiler import backend
from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Call
from warptune_compiler.graph.op import Sizes
from warptune_compiler.scheduling.schedule import Schedule

from .._calls.dispatch import Dispatcher
from .._calls.variants import Variants
from .._results import WEAKEST_FIRST, Evidence, Result
from .._spec import Spec, SpecLike
from .targets import resolve_target

if TYPE_CHECKING:
    from .export import ExportedFiles


class Kernel(Dispatcher):
    """An op with its schedules. Get one from `compile` or a `lookup`, and call it on GPU arrays.

    Code is generated and compiled on first use, for the layouts that come. One kernel may serve many threads.
    """

    def __init__(
        self, spec: Spec, target: Target, schedules: Mapping[Sizes, Schedule], results: Sequence[Result] = ()
    ) -> None:
        super().__init__(Variants(spec.op, target, schedules))
        self.spec = spec
        self.results = list(results)
        self._lookup: Callable[[Spec], Kernel] | None = None  # asks where these schedules came from for another op's

    @property
    def target(self) -> str:
        return self._variants.target.name

    @property
    def evidence(self) -> Evidence:
        """The weakest over the spec's listed sizes. A size with no result counts as "default"."""
        found = {tuple(result["size_values"]): result.evidence for result in self.results}
        return min((found.get(sizes, "default") for sizes in self.spec.op.combinations), key=WEAKEST_FIRST.index)

    @property
    def source(self) -> str:
        """Self-contained CUDA C++, for the largest listed sizes."""
        op, variants = self.spec.op, self._variants
        return variants.program(variants.select(Call.tuned(op, op.combinations[-1]))).source

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the schedules and their code: equal fingerprints give equal bits."""
        op, variants = self.spec.op, self._variants
        parts = [op.key, self.target]
        for sizes, schedule in variants.choices:
            parts += [str(sizes), str(schedule), variants.program(variants.select(Call.tuned(op, sizes))).source_hash]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]

    def show(self, stage: str = "cuda") -> str:
        """The graph, the plan, the IR after a pass, or the CUDA, at the largest listed sizes."""
        if stage not in backend.STAGES:
            hint = "".join(
                f"did you mean {name}? " for name in difflib.get_close_matches(str(stage), backend.STAGES, 1)
            )
            raise ArgumentError(f"unknown stage {stage!r:.60}; {hint}the stages are {', '.join(backend.STAGES)}")
        variants, sizes = self._variants, self.spec.op.combinations[-1]
        return backend.show(self.spec.op, sizes, dict(variants.choices)[sizes], variants.target, stage)

    def export(self, name: str | None = None, header: str | None = None) -> ExportedFiles:
        """The text of a .cu file and of its C header. `name` starts the C names; `header` is the header's file name."""
        from .export import c_prefix, export

        prefix = c_prefix(self.spec, name)
        return export(self, prefix, header or f"{prefix}.h")

    def as_torch_op(
        self,
        name: str | None = None,
        inplace: Mapping[str, str] | None = None,
        backward: Literal["auto"] | Kernel | tuple[Kernel, Mapping[str, str | float]] | None = None,
    ) -> Any:
        """Register a PyTorch custom op, `namespace::name` or `warptune::name`, and return it.

        `inplace={"y": "x"}` writes output y over input x; the op returns the other outputs.
        `backward` takes this op's inputs and outputs by name and `dy` for the gradient of output y, and gives `dx` for
        input x. Pass `(kernel, {"its name": "that name"})` where its names differ. Each of its scalars must match one
        of this op's, or have a number in that mapping. "auto" is `warptune.grad` of this op, with schedules from
        where this kernel got its own.
        """
        from .._torch_ops.registry import register

        if isinstance(backward, str):
            if backward != "auto":
                raise ArgumentError(f'backward= is "auto" or a Kernel, not {backward!r:.60}')
            from .._spec.gradient import grad

            spec = grad(self.spec)
            backward = self._lookup(spec) if self._lookup else Kernel(spec, self._variants.target, {})
        return register(self, name, inplace, backward)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.spec, self._variants.target, self._variants.schedules, self.results)

    def __repr__(self) -> str:
        return f"<Kernel {self.spec.name!r} for {self.target}, {self.evidence}>"


def compile(spec: SpecLike, schedule: Mapping[str, Any] | None = None, target: str | None = None) -> Kernel:
    """A kernel with this schedule at every size, or with the default ones. Needs no service."""
    spec, profile = Spec.load(spec), resolve_target(target)
    if schedule is None:
        return Kernel(spec, profile, {})
    chosen = Schedule.from_json(schedule)
    backend.check_schedule(spec.op, chosen, profile)
    return Kernel(spec, profile, dict.fromkeys(spec.op.combinations, chosen))


def sample_schedules(spec: SpecLike, count: int, seed: int = 0, target: str | None = None) -> list[dict[str, Any]]:
    """Up to `count` distinct legal schedules: the default first, then every applicable strategy in turn."""
    try:
        count, seed = operator.index(count), operator.index(seed)
    except TypeError:
        raise ArgumentError(f"count and seed must be integers, but are {count!r} and {seed!r}") from None
    if count < 0:
        raise ArgumentError(f"count must be 0 or more, but is {count}")
    op, profile = Spec.load(spec).op, resolve_target(target)
    return [schedule.to_json() for schedule in backend.sample_schedules(op, count, seed, profile)] if count else []
