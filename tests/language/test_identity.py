import json
from pathlib import Path

import pytest

from tests.language.specs import op_of, spec
from tests.language.workloads import WORKLOADS, load
from warptune_compiler.core import index
from warptune_compiler.graph.text import format_graph
from warptune_compiler.language import expand, extents

# Stored results are filed under these keys. Add to the file, but never change an entry to make a test pass.
PINNED = json.loads((Path(__file__).parent / "keys.json").read_text())

BASE = {
    "name": "one",
    "inputs": {"x": "f32[T, G*K]", "w": "f32[K]"},
    "scalars": {"unused": 0, "a": 1, "b": 2},
    "sizes": {"G": [2], "T": [1, 64], "K": [4], "C": 3},
    "program": "y = x.reshape(T, G, K) * w * b + a\nz = x[:, :C]",
    "outputs": ["y", "z"],
}


@pytest.mark.parametrize("name", PINNED["examples"])
def test_an_example_keeps_its_key(name):
    assert name in WORKLOADS
    assert op_of(load(name)).key == PINNED["examples"][name]


def test_every_kind_of_operation_keeps_its_key():
    assert {text: op_of(spec(f"y = {text}")).key for text in PINNED["expressions"]} == PINNED["expressions"]


def test_keys_survive_a_weaker_simplifier_and_other_expansions(monkeypatch):
    before = format_graph(op_of(spec("y = x**3")))
    monkeypatch.setattr(index, "never_negative", lambda a: False)
    monkeypatch.setattr(expand, "_LARGEST_MULTIPLIED_POWER", 0)
    try:
        extents.resolve.cache_clear()
        assert format_graph(op_of(spec("y = x**3"))) != before
        test_every_kind_of_operation_keeps_its_key()
    finally:
        extents.resolve.cache_clear()
        index._divide.cache_clear()


def test_names_defaults_listed_values_and_their_order_do_not_matter():
    other = {
        "inputs": {"p": "float32[rows, width*groups]", "q": "f32[width]"},
        "scalars": {"scale": 5, "shift": 6},
        "sizes": {"width": [9, 2], "groups": [7], "rows": [3]},
        "program": "second = p[..., :3]\nt = p.reshape(rows, -1, width) * q\nfirst = t * scale + shift",
        "outputs": ["first", "second"],
    }
    ours, theirs = op_of(BASE), op_of(other)
    assert ours.key == theirs.key
    assert [size.name for size in ours.sizes] == ["T", "K", "G"]
    assert [size.name for size in theirs.sizes] == ["rows", "width", "groups"]
    assert [scalar.name for scalar in ours.scalars] == ["b", "a", "unused"]
    assert [scalar.name for scalar in theirs.scalars] == ["scale", "shift"]


def test_all_that_changes_the_kernel_changes_the_key():
    changes = [
        {},
        {"math": "fast"},
        {"outputs": ["z", "y"]},
        {"outputs": ["y"]},
        {"inputs": {"w": "f32[K]", "x": "f32[T, G*K]"}},
        {"inputs": {"x": "f32[T, G*K]", "w": "f16[K]"}},
        {"inputs": {**BASE["inputs"], "unread": "f32[]"}},
        {"sizes": {**BASE["sizes"], "C": 2}},
        {"sizes": {**BASE["sizes"], "G": 2}},
        {"layouts": {"w": {"strides": [2]}}},
        {"layouts": {"w": {"offset": 1}}},
        *({"program": BASE["program"].replace("+ a", f"+ {value}")} for value in ("b", "0.0", "-0.0", "f64(a)")),
    ]
    assert len({op_of({**BASE, **change}).key for change in changes}) == len(changes)
