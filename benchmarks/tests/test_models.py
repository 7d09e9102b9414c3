"""The PyTorch backend's two benchmarks."""

import importlib.util

import pytest

from harness.needs import require


@pytest.mark.long
def test_auto_runs_llamas_norms_and_loss_within_inductors_launches_and_bytes():
    require(importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"), "needs transformers")
    from benchmarks.models import MOST_RATIO, measure

    alone, auto = measure("llama", [None, "auto"], layers=1).values()
    assert auto.launches <= MOST_RATIO * alone.launches and auto.bytes <= MOST_RATIO * alone.bytes
    norms = ["backward" in spec.name for spec in auto.ours if "RMSNorm" in spec.name]
    losses = ["backward" in spec.name for spec in auto.ours if "128256]" in str(spec.document["inputs"])]
    assert (norms, losses) == ([False] * 3 + [True] * 3, [False, True])


@pytest.mark.long
def test_the_layer_benchmark_rehearses(capsys):
    require(importlib.util.find_spec("torch"), "needs PyTorch")
    from benchmarks.gpu_bench import layer

    assert layer.main(["--rehearse", "aot_eager"]) == 0
    calls = [int(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if "warptune, all" in line]
    assert len(calls) == 2 and min(calls) >= 4
