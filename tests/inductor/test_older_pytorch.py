"""What PyTorch 2.11 needs of the backend, and 2.13 does not."""

import operator

import pytest

import warptune


@pytest.mark.long
def test_the_pass_gives_its_arithmetic_on_sizes_values(torch):
    from harness import inductor

    ours, products = warptune.inductor_pass(**inductor.EVERY_REGION), []

    def watched(graph):
        before = set(graph.nodes)
        ours(graph)
        products.extend(node.meta["val"] for node in graph.nodes if node not in before and node.target is operator.mul)

    def finish(module, inputs, is_inference, is_backward):
        inductor.run_post_grad(module, inputs, is_inference, watched)
        return module

    torch.compile(lambda x: x.softmax(-1), backend=inductor.partitioned(finish), dynamic=True)(torch.ones(3, 5, 8))
    assert {product.node.hint for product in products} == {15}


def test_a_programs_own_pass_runs_first_where_the_hook_takes_no_list(torch, monkeypatch):
    from warptune._inductor import backend

    def hook_beside(theirs):
        return backend.compile_graph(None, [], options={"post_grad_custom_post_pass": theirs})

    ran = []
    monkeypatch.delattr(backend.custom_graph_pass, "get_custom_graph_passes", raising=False)
    monkeypatch.setattr(torch._inductor, "compile", lambda *arguments: arguments[2]["post_grad_custom_post_pass"])
    monkeypatch.setattr(backend.RegionPass, "__call__", lambda self, graph: ran.append("ours"))
    hook = hook_beside(ran.append)
    hook("theirs")
    assert ran == ["theirs", "ours"] and hook.uuid() is None
    keys = {hook_beside(warptune.inductor_pass(regions=regions)).uuid() for regions in ("auto", "all")}
    assert len(keys - {None}) == 2
