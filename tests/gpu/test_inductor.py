"""The PyTorch backend on a GPU. It is named by its function, so that a checkout that is not installed works too."""

import pytest

import warptune

pytestmark = pytest.mark.filterwarnings("error::warptune.WarptuneWarning")
ALL = {"warptune.regions": "all"}


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
    return torch


def compiled(torch, function, options=ALL, **keywords):
    from warptune._inductor.backend import compile_graph

    return torch.compile(function, backend=compile_graph, options=options, **keywords)


def block(torch, width=256):
    layers = torch.nn.Linear(width, width), torch.nn.LayerNorm(width), torch.nn.GELU(), torch.nn.Linear(width, width)
    return torch.nn.Sequential(*layers, torch.nn.LogSoftmax(-1)).cuda()


def assert_same_step(torch, function, model, x, tolerance=1e-5):
    results = []
    for each in function, model:
        y = each(x)
        results.append(
            [y.detach().clone(), *(g.clone() for g in torch.autograd.grad(y[:, 0].sum(), model.parameters()))]
        )
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).float().norm() <= tolerance * theirs.float().norm()


@pytest.mark.parametrize("name", ["activations", "reductions", "layouts", "cuts", "lookups", "with_foreign_ops"])
def test_each_rule_matches_eager(torch, name):
    from tests.inductor import programs

    function = getattr(programs, name)
    inputs = [x.detach().cuda().requires_grad_(x.requires_grad) for x in programs.PROGRAMS[function]()]
    with warptune.record() as seen:
        programs.assert_like_eager(compiled(torch, function), function, inputs, 1e-4)
    assert seen.specs


def test_new_batch_sizes_need_no_compilation_and_backward_is_recorded(torch):
    model = block(torch)
    function = compiled(torch, model, dynamic=True)
    assert_same_step(torch, function, model, torch.randn(7, 256, device="cuda"))
    with torch.compiler.set_stance("fail_on_recompile"), warptune.record() as seen:
        for rows in 2, 300, 5000:
            assert_same_step(torch, function, model, torch.randn(rows, 256, device="cuda"))
    assert any("backward" in spec.name for spec in seen.specs)


def test_auto_takes_a_large_norm_under_autocast(torch):
    model = block(torch, 1024)
    with torch.autocast("cuda", torch.bfloat16), warptune.record() as seen:
        assert_same_step(torch, compiled(torch, model, {}), model, torch.randn(4096, 1024, device="cuda"), 0.03)
    assert len(seen.specs) >= 2


def test_cuda_graphs_replay_our_kernels(torch):
    from torch._dynamo.utils import counters

    counters.clear()
    model, calls = block(torch), []
    function = compiled(torch, model, ALL | {"triton.cudagraphs": True})
    for _ in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        with warptune.record() as seen:
            assert_same_step(torch, function, model, torch.randn(64, 256, device="cuda"))
        calls.append(sum(seen.calls.values()))
    assert calls[0] > 0 and calls[-1] == 0  # a replay runs no Python
    assert not counters["inductor"]["cudagraph_skips"]


@pytest.mark.parametrize("graphs", [False, True])
def test_a_float_that_changes_is_never_replayed(torch, graphs):
    def scaled(x, scale):
        return (x * scale).softmax(-1)

    function, x = compiled(torch, scaled, ALL | {"triton.cudagraphs": graphs}, dynamic=True), torch.randn(9, 40).cuda()
    for scale in 0.5, 0.25, 3.0, 7.0, 0.125:
        torch.compiler.cudagraph_mark_step_begin()
        torch.testing.assert_close(function(x, scale), scaled(x, scale))
