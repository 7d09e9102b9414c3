"""The pass, its options, and the backend that `torch.compile` finds by the name "warptune"."""

from __future__ import annotations

import math
import operator
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch._inductor.config as config
from torch._inductor import custom_graph_pass
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._inductor.virtualized import NullHandler, V
from torch.fx import Graph, Node

from warptune_compiler import backend
from warptune_compiler.core.errors import ArgumentError, WarptuneError

from .._calls.watchers import note_skipped
from .._kernel.targets import resolve_target
from .._results import WarptuneWarning
from .._sources.source import check_source
from .._spec import Spec
from . import policy
from .region_op import region_text, source_number
from .regions import GraphSteps, Region, find_regions
from .sketch import Sketch, name_of, sketch_of
from .splice import Splicer, scalar_order, sizes_needed
from .steps import Inexpressible
from .translate import Translation, translate

_DEFAULTS = {"regions": "auto", "emulate": False, "source": None}
_ROUNDS = 4  # of finding regions; each leaves out the steps that the one before could not translate
_MOST_KEPT = 4096  # translations; the table starts again when it is full


@dataclass(frozen=True)
class _Planned:
    translation: Translation
    objection: str | None  # for `auto`


class _Taken(NamedTuple):
    region: Region
    sketch: Sketch
    sources: list[Any]
    translation: Translation


_planned: dict[tuple[Sketch, bool], _Planned | Inexpressible] = {}


class RegionPass(CustomGraphPass):
    """Inductor calls it on the forward graph and on the backward graph."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        for name in options.keys() - _DEFAULTS.keys():
            raise ArgumentError(f"warptune has no option {name!r}; its options are {', '.join(_DEFAULTS)}")
        self.regions, self.emulate, source = (options.get(name, default) for name, default in _DEFAULTS.items())
        if self.regions not in ("auto", "all"):
            raise ArgumentError(f'warptune.regions is "auto" or "all", not {self.regions!r:.60}')
        if not isinstance(self.emulate, bool):
            raise ArgumentError(f"warptune.emulate is True or False, not {self.emulate!r:.60}")
        check_source(source)
        self.source = source_number(source)

    def uuid(self) -> bytes:
        files = tuple(map(str, sorted(Path(__file__).parent.glob("*.py"))))
        return get_hash_for_files(files, f"{backend.GENERATOR} {self!r}")

    def __repr__(self) -> str:
        return f"<warptune pass: regions={self.regions}, emulate={self.emulate}, source {self.source}>"

    def __call__(self, graph: Graph) -> None:
        if _is_inner(graph):
            return
        try:
            steps = GraphSteps(graph, ["cpu"] * self.emulate + ([] if torch.version.hip else ["cuda"]))
            splicer = Splicer(graph)
            taken, skipped = self._choose(steps, splicer)
        except Exception as error:  # the graph is still untouched, and Inductor can run all of it
            message = f"warptune left a graph to Inductor, after an error of its own: {error!r}"
            warnings.warn(message, WarptuneWarning, stacklevel=2)
            note_skipped([("a whole graph", f"an error in warptune: {error!r}")])
            return
        note_skipped(skipped)
        for region, sketch, sources, translation in taken:
            names = [translation.scalars[position] for position in scalar_order(translation, sources)]
            # The first call carries the notes, for a recording that starts after this pass has run.
            text = region_text(translation.document, names, self.source, skipped if region is taken[0].region else ())
            splicer.splice(sketch, sources, translation, text, region.roots[-1])
        if taken:
            _erase_unused(graph, steps)
            stable_topological_sort(graph)

    def _choose(self, steps: GraphSteps, splicer: Splicer) -> tuple[list[_Taken], list[tuple[str, str]]]:
        for rounds_left in reversed(range(_ROUNDS)):
            taken: list[_Taken] = []
            left: list[tuple[Region, str]] = []
            at_fault: dict[Node, str] = {}
            for region in find_regions(steps):
                if self.regions == "auto" and (why := policy.objection(steps, region)):
                    left.append((region, why))
                    continue
                sketch, sources = sketch_of(steps, region)
                planned = _plan(sketch, steps, region)
                if isinstance(planned, Inexpressible):
                    left.append((region, str(planned)))
                    if planned.position is not None:
                        at_fault[sources[planned.position]] = str(planned)
                elif self.regions == "auto" and planned.objection:
                    left.append((region, planned.objection))
                elif not all(map(splicer.can_compute, sizes_needed(sketch, planned.translation))):
                    left.append((region, "the graph's inputs do not give one of its sizes"))
                else:
                    taken.append(_Taken(region, sketch, sources, planned.translation))
            if not at_fault or not rounds_left:
                break
            for node, why in at_fault.items():
                steps.refuse(node, why)
        notes = [(_label(node), why) for node, why in steps.refused.items() if _is_worth_noting(node)]
        return taken, list(dict.fromkeys(notes + [(name_of(steps, region), why) for region, why in left]))


def _plan(sketch: Sketch, steps: GraphSteps, region: Region) -> _Planned | Inexpressible:
    """Reading the spec and planning it now means that neither can fail when the model runs."""
    key = sketch, bool(config.emulate_precision_casts)
    if (known := _planned.get(key)) is None:
        try:
            translation = translate(sketch, name_of(steps, region), key[1])
            op = Spec(translation.document).op
            space = backend.Space(op, op.combinations[-1], resolve_target(None))
            symbols = op.symbols(space.sizes)
            least = sum(math.prod(n.evaluate(symbols) for n in x.shape) * x.dtype.itemsize for x in op.tensors)
            known = _Planned(translation, policy.plan_objection(sketch, space.outline(space.default), least))
        except Inexpressible as error:
            known = error.with_traceback(None)
        except WarptuneError as error:
            known = Inexpressible(str(error).splitlines()[0])
        if len(_planned) >= _MOST_KEPT:
            _planned.clear()
        _planned[key] = known
    return known


def _is_inner(graph: Graph) -> bool:
    """Whether it is the body of an operator such as FlexAttention, which Inductor may build into a template."""
    return not isinstance(V.fake_mode, NullHandler) and "user_visible_output_idxs" not in graph.output_node().meta


def _label(node: Node) -> str:
    node = node.args[0] if node.target is operator.getitem else node
    return str(node.target) if isinstance(node.target, torch._ops.OpOverload) else node.target.__name__


def _is_worth_noting(node: Node) -> bool:
    """Views and arithmetic on sizes cost nothing, and an operator with several results is noted through them."""
    return isinstance(node.meta.get("val"), torch.Tensor) and not getattr(node.target, "is_view", False)


def _erase_unused(graph: Graph, steps: GraphSteps) -> None:
    unpacked = {node.args[0] for node in steps.steps if node.target is operator.getitem}
    for node in reversed(steps.nodes):
        if not node.users and (node in steps.steps or node in unpacked):
            graph.erase_node(node)


class _PassesInTurn(CustomGraphPass):
    def __init__(self, *passes: Any) -> None:
        self.passes = passes

    def uuid(self) -> tuple[Any, ...] | None:
        """None turns Inductor's cache off, as a pass with no identity does alone."""
        each = tuple(one.uuid() if isinstance(one, CustomGraphPass) else None for one in self.passes)
        return each if all(each) else None

    def __call__(self, graph: Graph) -> None:
        for one in self.passes:
            one(graph)


def _after(theirs: Any, mine: RegionPass) -> Any:
    """The value of Inductor's hook that runs both. PyTorch 2.13 takes a list there, and 2.11 only one pass."""
    if theirs is None:
        return mine
    passes = [*(theirs if isinstance(theirs, list | tuple) else [theirs]), mine]
    return passes if hasattr(custom_graph_pass, "get_custom_graph_passes") else _PassesInTurn(*passes)


def compile_graph(
    module: Any, example_inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Any:
    """Inductor with the pass. Options that do not start with `warptune.` are Inductor's."""
    settings = dict(torch._inductor.list_mode_options(mode)) if mode else {}
    ours = {}
    for name, value in (options or {}).items():
        if name.startswith("warptune."):
            ours[name.removeprefix("warptune.")] = value
        else:
            settings[name.replace("-", "_")] = value
    hook = "post_grad_custom_post_pass"
    settings[hook] = _after(settings.get(hook, getattr(config, hook)), RegionPass(ours))
    return torch._inductor.compile(module, example_inputs, settings)


def _reset() -> None:
    """What `torch.compiler.reset` does for Inductor itself."""
    if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
        trees.reset_cudagraph_trees()


compile_graph.reset = _reset  # type: ignore[attr-defined]
