"""Unmodified `transformers` models, with every region that the backend can express."""

import copy
import importlib.util

import pytest

import warptune
from harness.needs import require

pytestmark = pytest.mark.filterwarnings("error::warptune.WarptuneWarning")
OTHERS = ["qwen3", "gemma2", "gpt2", "bert", "vit", "mixtral", "convnext"]


@pytest.fixture
def models():
    require(importlib.util.find_spec("transformers"), "needs transformers")
    from harness import models

    return models


def step(function, model, batch):
    """The loss, the logits and each gradient."""
    model.zero_grad()
    result = function(**batch)
    result.loss.backward()
    gradients = {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}
    return {
        name: x.detach().float() for name, x in ({"loss": result.loss, "logits": result.logits} | gradients).items()
    }


def errors(found, expected):
    """Relative norms. A gradient that is 0 but for rounding, as a key's bias has, is judged beside the largest."""
    assert found.keys() == expected.keys()
    floor = 1e-3 * max(float(x.norm()) for name, x in expected.items() if name not in ("loss", "logits"))
    return {name: float((found[name] - x).norm()) / max(float(x.norm()), floor) for name, x in expected.items()}


@pytest.mark.parametrize("name", ["llama", *(pytest.param(name, marks=pytest.mark.long) for name in OTHERS)])
def test_f32_outputs_and_gradients_match_eager(models, name):
    from harness.inductor import compile_lightly

    model = models.make_model(name)
    batch = models.make_batch(model, 3, 10)
    with warptune.record() as seen:
        found = step(compile_lightly(model), model, batch)
    assert max(errors(found, step(model, model, batch)).values()) < 1e-5
    assert sum("backward" in spec.name for spec in seen.specs) >= 3
    assert [note for note in seen.skipped if "." not in note.what] == []  # no whole region was left


@pytest.mark.long
@pytest.mark.parametrize("name", ["llama", *OTHERS])
def test_bf16_is_about_as_accurate_as_inductor(torch, models, name):
    """Through the real backend. Each model costs a minute of C++ builds."""
    from harness.inductor import EVERY_REGION

    model = models.make_model(name).bfloat16()
    wide, batch = copy.deepcopy(model).float(), models.make_batch(model, 4, 16)
    expected = step(wide, wide, {key: x.float() if x.is_floating_point() else x for key, x in batch.items()})
    sides = torch.compile(model), torch.compile(model, backend="warptune", options=EVERY_REGION)
    theirs, ours = (errors(step(side, model, batch), expected) for side in sides)
    assert ours["logits"] <= 1.5 * theirs["logits"]
    assert sum(ours.values()) <= 1.5 * sum(theirs.values())


@pytest.mark.long
def test_a_new_batch_size_needs_no_new_graph_or_op(torch, models):
    from harness.inductor import compile_lightly

    model, graphs = models.make_model("llama", layers=2), []
    compiled = compile_lightly(model, graphs=graphs, dynamic=True)
    keys = []
    for shape in (3, 10), (5, 7):
        batch = models.make_batch(model, *shape)
        with warptune.record() as seen:
            found = step(compiled, model, batch)
        assert max(errors(found, step(model, model, batch)).values()) < 1e-5
        keys.append(seen.calls)
    assert len(graphs) == 2 and keys[0] == keys[1]
    assert max(keys[0].values()) >= 4  # the two layers' four norms after an addition
