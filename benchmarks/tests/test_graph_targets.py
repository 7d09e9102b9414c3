import pytest

from benchmarks.cases import GRAPHS, Case
from benchmarks.graph_targets import BOUNDS, TARGET, misses
from warptune_compiler.backend import Space, tuned_program


def test_every_graph_has_targets():
    assert set(BOUNDS) == {path.stem for path in GRAPHS.glob("*.yaml")}


@pytest.mark.parametrize("name", [name for name, bounds in BOUNDS.items() if "launches" in bounds])
def test_a_graph_takes_no_more_launches_than_its_target(name):
    task = Case(name).load("precise")
    program = tuned_program(task.op, task.sizes, Space(task.op, task.sizes, TARGET).default, TARGET)
    assert len(program.launches) <= BOUNDS[name]["launches"]


def test_a_miss_is_named_on_either_side():
    found, bounds = {"traffic": 1.1, "coalesced": 0.8, "compile_ms": 80}, {"traffic": 1.1, "coalesced": 0.8}
    assert misses(found, bounds) == []
    worse = {"traffic": 1.2, "coalesced": 0.7, "compile_ms": 600}
    assert misses(worse, bounds) == ["traffic 1.1", "coalesced 0.8", "compile_ms 500"]
