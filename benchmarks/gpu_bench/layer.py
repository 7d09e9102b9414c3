"""A Llama-3-8B layer's training step and decode step, under the PyTorch backend and under plain `torch.compile`.

Times are wall-clock from an idle GPU to an idle GPU, so they include the host's work. The sides take turns.
Schedules come from WARPTUNE_BUNDLE or WARPTUNE_URL, and are the defaults with neither.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F

import warptune
from warptune._inductor.backend import compile_graph

from .results import FOLDER, current_commit

MOST_DIFFERENCE = 0.03  # from plain torch.compile, in relative norm; a few roundings of bf16
Step = Callable[[], torch.Tensor]


class Widths(NamedTuple):
    hidden: int
    inner: int
    heads: int
    groups: int  # of heads that share keys and values
    tokens: tuple[int, int]  # samples and length, for training
    decoding: tuple[int, int]  # samples, and positions in the cache
    rounds: int
    calls: int  # in a round


REAL = Widths(4096, 14336, 32, 8, (2, 2048), (32, 2048), 15, 10)
TOY = Widths(32, 48, 4, 2, (2, 6), (3, 6), 2, 1)


class LlamaLayer(torch.nn.Module):
    def __init__(self, widths: Widths) -> None:
        super().__init__()
        hidden, self.head = widths.hidden, widths.hidden // widths.heads
        shared = widths.groups * self.head
        shapes = [(hidden, n) for n in (hidden, shared, shared, hidden, widths.inner, widths.inner)]
        linears = [torch.nn.Linear(*shape, bias=False) for shape in [*shapes, (widths.inner, hidden)]]
        self.q, self.k, self.v, self.o, self.gate, self.up, self.down = linears
        self.before_attention, self.before_mlp = (torch.nn.Parameter(torch.ones(hidden)) for _ in range(2))

    def forward(self, x, cos, sin, cache=None, position=None):
        h = _norm(x, self.before_attention)
        q, k, v = (f(h).unflatten(-1, (-1, self.head)).transpose(1, 2) for f in (self.q, self.k, self.v))
        q, k = _rotate(q, cos, sin), _rotate(k, cos, sin)
        if cache is not None:
            k, v = (stored.index_copy_(2, position, new) for stored, new in zip(cache, (k, v), strict=True))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=cache is None, enable_gqa=True)
        x = x + self.o(mixed.transpose(1, 2).flatten(2))
        h = _norm(x, self.before_mlp)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


def _norm(x, weight):
    v = x.float()
    return weight * (v * torch.rsqrt(v.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def _rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def training(layer: LlamaLayer, widths: Widths) -> Callable[[Callable], Step]:
    like = {"dtype": layer.q.weight.dtype, "device": layer.q.weight.device}
    x, dy = (torch.randn(*widths.tokens, widths.hidden, **like) for _ in range(2))
    angles = torch.randn(widths.tokens[1], layer.head, **like)
    inputs = x.requires_grad_(), angles.cos(), angles.sin()
    return lambda compiled: lambda: torch.autograd.grad(compiled(*inputs), [x, *layer.parameters()], dy)[0]


def decoding(layer: LlamaLayer, widths: Widths) -> Callable[[Callable], Step]:
    like = {"dtype": layer.q.weight.dtype, "device": layer.q.weight.device}
    samples, length = widths.decoding
    cache = [torch.randn(samples, widths.groups, length, layer.head, **like) for _ in range(2)]
    for tensor in cache:
        torch._dynamo.mark_static_address(tensor)  # or a CUDA graph could not write to it
    angles, position = torch.randn(1, layer.head, **like), torch.tensor([length - 1], device=like["device"])
    inputs = torch.randn(samples, 1, widths.hidden, **like), angles.cos(), angles.sin(), cache, position
    return lambda compiled: torch.no_grad()(lambda: compiled(*inputs))


CASES = {
    "training step": (training, False),
    "decode step": (decoding, False),
    "decode step, CUDA graph": (decoding, True),
}


def _compile(layer: LlamaLayer, regions: str | None, graphs: bool, rehearse: str | None) -> Callable:
    ours = {"warptune.regions": regions, "warptune.emulate": bool(rehearse)} if regions else {}
    if rehearse not in (None, "inductor"):
        from harness.inductor import compile_lightly

        return compile_lightly(layer, ours) if ours else torch.compile(layer, backend=rehearse)
    options = ours | {"triton.cudagraphs": graphs}
    # By its function, since the name "warptune" is known only where the package is installed.
    return torch.compile(layer, backend=compile_graph if ours else "inductor", options=options, dynamic=False)


def measure(case: str, rehearse: str | None) -> dict[str, dict[str, float]]:
    """For each side: its median time, its difference from plain torch.compile, and how many of our ops it calls."""
    widths, device = (TOY, "cpu") if rehearse else (REAL, "cuda")
    wait, (prepare, graphs) = getattr(torch, device).synchronize, CASES[case]
    torch.compiler.reset()
    torch.manual_seed(0)
    layer = LlamaLayer(widths).to(device, torch.bfloat16)
    make_step = prepare(layer, widths)
    steps, results, expected = {}, {}, None
    for side, regions in {"torch.compile": None, "warptune, auto": "auto", "warptune, all": "all"}.items():
        step = steps[side] = make_step(_compile(layer, regions, graphs, rehearse))
        with warptune.record() as seen:
            step()
        for _ in range(3):  # a CUDA graph is captured in the second call
            torch.compiler.cudagraph_mark_step_begin()
            found = step().float()
        expected = found if expected is None else expected
        difference = float((found - expected).norm() / expected.norm())
        results[side] = {"difference": difference, "our_calls": sum(seen.calls.values())}
    times: dict[str, list[float]] = {side: [] for side in steps}
    for _ in range(widths.rounds):
        for side, step in steps.items():
            wait()
            start = time.perf_counter()
            for _ in range(widths.calls):
                torch.compiler.cudagraph_mark_step_begin()
                step()
            wait()
            times[side].append((time.perf_counter() - start) / widths.calls * 1e6)
    return {side: result | {"time_us": statistics.median(times[side])} for side, result in results.items()}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_bench.layer", description=__doc__)
    parser.add_argument("--out", type=Path, default=FOLDER, help="folder for the results")
    parser.add_argument("--commit", help="what to record as the commit; by default git is asked")
    parser.add_argument("--rehearse", nargs="?", const="inductor", metavar="BACKEND", help="at toy sizes on the CPU")
    options = parser.parse_args(argv)
    if not options.rehearse and not torch.cuda.is_available():
        parser.error("this needs a GPU, or --rehearse")
    cases = {}
    print(f"{'':26}{'':16}        us  time over torch.compile's  difference  our calls")
    for case in [name for name, (_, graphs) in CASES.items() if not (graphs and options.rehearse)]:
        sides = cases[case] = measure(case, options.rehearse)
        for side, result in sides.items():
            ratio = result["time_us"] / sides["torch.compile"]["time_us"]
            print(f"{case:26}{side:16}{result['time_us']:10.1f}{ratio:27.3f}{result['difference']:12.1e}", end="")
            print(f"{result['our_calls']:11}", flush=True)
        if not options.rehearse:  # after each case, in case the time runs out
            gpu = torch.cuda.get_device_name()
            facts = {"commit": options.commit or current_commit(), "gpu": gpu, "torch": torch.__version__}
            (folder := options.out / "layer").mkdir(parents=True, exist_ok=True)
            text = json.dumps(facts | {"cases": cases}, indent=2)
            (folder / f"{'-'.join(gpu.lower().replace('/', ' ').split())}.json").write_text(text + "\n")
    return int(not all(side["difference"] <= MOST_DIFFERENCE for sides in cases.values() for side in sides.values()))


if __name__ == "__main__":
    sys.exit(main())
