"""Launches and bytes of a training step, under the PyTorch backend and under Inductor alone. Needs no GPU.

    python -m benchmarks.models [NAME...] [--layers N] [--all] [--inference] [--kernels] [--find-only]

Each model is traced at its real width, in bf16, on fake CPU tensors. Inductor's Triton scheduler then plans the graphs
as for an H100, with and without our pass, and no code is generated. A kernel's bytes are those of the tensors that it
reads and writes, each once. Library calls (matmul, convolution, attention) are the same on both sides, and left out.

The graphs are a CPU's: attention has the CPU's layouts, and softmax is not yet in its online form.
"""

import argparse
import contextlib
import copy
import json
import math
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

import torch
from torch._inductor import config, ir, scheduler, utils
from torch._inductor.codegen.triton import TritonScheduling
from torch._inductor.compile_fx import shape_env_from_inputs
from torch._inductor.debug import DebugContext
from torch._inductor.dependencies import MemoryDep
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode

import warptune
from harness.inductor import partitioned, run_post_grad
from harness.models import ARCHITECTURES, make_batch, make_model
from warptune._inductor import backend
from warptune_compiler.backend import Space
from warptune_compiler.core.targets import TARGETS

MOST_RATIO = 1.05  # of launches and of bytes, under `auto`
MOST_SECONDS = 1.0  # of CPU time, to find and replace the regions of all of a model's graphs
H100 = DeviceProperties("cuda", 0, 132, 90, 9, 65536, 2048, 1024, 32)


@dataclass
class Tally:
    kernels: list = field(default_factory=list)  # (name, launches, bytes)
    ours: list = field(default_factory=list)  # the spec of each region
    seconds: Counter = field(default_factory=Counter)  # of the pass, and of its planning of each distinct op

    @property
    def launches(self):
        return sum(launches for _, launches, _ in self.kernels)

    @property
    def bytes(self):
        return sum(nbytes for _, _, nbytes in self.kernels)


@contextlib.contextmanager
def as_on_a_gpu():
    """Inductor fuses and splits differently for a CPU, and does not inline `cat` there."""
    with (
        config.patch(cpu_backend="triton", force_pointwise_cat=True),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        mock.patch.object(utils, "GPU_TYPES", [*utils.GPU_TYPES, "cpu"]),
        mock.patch.object(ir, "is_cpu", lambda _: False),
        mock.patch.object(scheduler.BaseSchedulerNode, "is_cpu", lambda _: False),
        mock.patch.object(scheduler.Scheduler, "create_backend", lambda self, _: TritonScheduling(self)),
        mock.patch.object(scheduler, "_is_gpu_triton_backend", lambda *_: True),
        mock.patch.object(DeviceProperties, "create", lambda _: H100),
    ):
        yield


def kernel_bytes(node):
    """Inductor's own count, except that it charges a gather or a scatter for the whole table."""
    accesses = node.get_read_write_buffer_accesses(include_reads=True, include_writes=True)
    parts = node.get_nodes()
    deps = [dep for part in parts for dep in part.read_writes.reads_and_writes()]
    if not any(isinstance(dep, MemoryDep) and dep.is_indirect() for dep in deps):
        return sum(accesses.values())
    points = max(int(math.prod(math.prod(ranges) for ranges in part.get_ranges())) for part in parts)
    return sum(min(nbytes, points * V.graph.get_dtype(name).itemsize) for name, nbytes in accesses.items())


def count(module, inputs, is_inference, is_backward, regions, tally, plan=True):
    """Adds one graph. `regions` is our pass's option, or None for Inductor alone."""

    def timed(graph):
        with mock.patch.object(backend, "_plan", clocked("planning", backend._plan)):
            clocked("pass", warptune.inductor_pass(regions=regions, emulate=True))(graph)

    def clocked(what, function):
        def call(*arguments):
            start = time.process_time()
            result = function(*arguments)
            tally.seconds[what] += time.process_time() - start
            return result

        return call

    module = copy.deepcopy(module)
    mode = run_post_grad(module, inputs, is_inference, regions and timed)
    for node in module.graph.nodes:
        if getattr(node.target, "namespace", "") == "warptune_inductor":
            spec = warptune.Spec(json.loads(node.args[1])["spec"])
            space = Space(spec.op, spec.op.combinations[-1], TARGETS["h100-sxm"])
            launches = space.outline(space.default)
            tally.kernels.append((spec.name, len(launches), sum(x.read_bytes + x.written_bytes for x in launches)))
            tally.ours.append(spec)
    if not plan:
        return
    with V.set_fake_mode(mode), as_on_a_gpu():
        roles = {"is_inference": is_inference, "is_backward": is_backward}
        graph = GraphLowering(module, example_inputs=inputs, shape_env=shape_env_from_inputs(inputs), **roles)
        with V.set_graph_handler(graph), V.set_extern_kernel_nodes([]), V.set_debug_handler(DebugContext()):
            graph.run(*inputs)
            graph.init_wrapper_code()
            graph._update_scheduler()
            for node in graph.scheduler.nodes:
                if not isinstance(node, scheduler.ExternKernelSchedulerNode | scheduler.NopKernelSchedulerNode):
                    name = utils.get_fused_kernel_name(node.get_nodes(), "original_aten")
                    tally.kernels.append((name, 1, kernel_bytes(node)))


def fake_model(name, layers):
    """Call under a fake mode. Some constructors read a tensor's value, so the model is made outside it."""
    with torch._subclasses.fake_tensor.unset_fake_temporarily(), torch.device("meta"):
        model = make_model(name, real=True, layers=layers).to(torch.bfloat16)
    fakes = {}
    for module in model.modules():
        for tensors, wrap in ((module._parameters, torch.nn.Parameter), (module._buffers, lambda tensor: tensor)):
            for key, old in tensors.items():
                if old is not None:
                    tensors[key] = fakes.setdefault(old, wrap(torch.empty(old.shape, dtype=old.dtype)))
    return model


def measure(name, policies, layers=1, inference=False, plan=True):
    """A `Tally` for each policy."""
    tallies = {regions: Tally() for regions in policies}

    def finish(module, *graph):
        for regions, tally in tallies.items():
            count(module, *graph, regions, tally, plan)
        return module.forward

    torch.compiler.reset()
    with (
        FakeTensorMode(allow_non_fake_inputs=True),
        torch.set_grad_enabled(not inference),
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
    ):
        model = fake_model(name, layers)
        batch = make_batch(model, *ARCHITECTURES[name].batch)
        torch.compile(lambda: model(**batch).loss, backend=partitioned(finish))()
    return tallies


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(ARCHITECTURES)}; all by default")
    parser.add_argument("--layers", type=int, default=1)
    parser.add_argument("--all", action="store_true", help="also count with every region taken")
    parser.add_argument("--inference", action="store_true", help="the forward pass alone, with no gradients")
    parser.add_argument("--kernels", action="store_true", help="list every kernel")
    parser.add_argument("--find-only", action="store_true", help="only time the pass, as for a model at full depth")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ARCHITECTURES):
        parser.error(f"no model is named {', '.join(sorted(unknown))}")
    policies = [None] * (not options.find_only) + ["auto"] + ["all"] * options.all
    print(f"{'':10}{'regions':10}launches  ratio        MB  ratio  our calls  our ops  our MB  find, s  plan, s")
    misses = []
    for name in options.names or ARCHITECTURES:
        tallies = measure(name, policies, options.layers, options.inference, not options.find_only)
        for regions, tally in tallies.items():
            alone = tallies.get(None, tally)
            ratios = tally.launches / (alone.launches or 1), tally.bytes / (alone.bytes or 1)
            finding = tally.seconds["pass"] - tally.seconds["planning"]
            names = {spec.name for spec in tally.ours}
            share = sum(nbytes for kernel, _, nbytes in tally.kernels if kernel in names) / (tally.bytes or 1)
            print(
                f"{name:10}{regions or 'Inductor':10}{tally.launches:8}{ratios[0]:7.2f}{tally.bytes / 1e6:10.0f}"
                f"{ratios[1]:7.2f}{len(tally.ours):11}{len({spec.key for spec in tally.ours}):9}{share:8.0%}"
                f"{finding:9.2f}{tally.seconds['planning']:9.2f}",
                flush=True,
            )
            for kernel, launches, nbytes in tally.kernels if options.kernels else ():
                print(f"{'':20}{launches:8}{nbytes / 1e6:17.1f}  {kernel[:90]}")
            if regions == "auto" and (max(ratios) > MOST_RATIO or finding > MOST_SECONDS):
                misses.append(name)
    print(f"over a target: {', '.join(misses)}" if misses else "every model meets the targets")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
