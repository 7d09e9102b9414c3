"""Everything about a knob or a strategy follows from its one record."""

from pathlib import Path

import pytest

import warptune
from tests.backend.helpers import assert_right, op_of, space_of, spec
from warptune_compiler.backend import describe, needs_measuring
from warptune_compiler.knobs import KNOBS, Knob
from warptune_compiler.scheduling.strategies import STRATEGIES
from warptune_compiler.scheduling.strategies.pointwise import PointwiseStrategy
from warptune_compiler.scheduling.strategy import BEST, COMMON_KNOBS, shared_knobs

PAGE = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text()


def knob_rows():
    knobs = KNOBS | {knob.name: knob for strategy in STRATEGIES.values() for knob in strategy.own_knobs}
    for knob in knobs.values():
        left_out = "required" if knob.required else str(knob.neutral).lower()
        measured_only = ", ".join(str(value).lower() for value in sorted(knob.measured_only))
        yield f"| `{knob.name}` | {knob.listing} | {left_out} | {measured_only} | {knob.meaning} |"


def strategy_rows():
    for each in STRATEGIES.values():
        knobs = " ".join(knob.name for knob in each.own_knobs)
        yield f"| `{each.name}` | {each.default_for} | {each.how} | `{knobs}` |"


@pytest.mark.parametrize(("heading", "rows"), [("| knob |", knob_rows), ("| strategy |", strategy_rows)])
def test_the_docs_tables_are_those_of_the_records(heading, rows):
    table = PAGE[PAGE.index(heading) :].split("\n\n")[0].splitlines()[2:]
    assert table == list(rows()), "docs/schedules.md should have these rows:\n" + "\n".join(rows())


def test_the_docs_name_the_common_knobs():
    assert f"Every strategy also has `{' '.join(COMMON_KNOBS)}`." in PAGE


def test_every_knob_belongs_to_a_strategy_and_a_name_means_one_knob():
    used = {knob for strategy in STRATEGIES.values() for knob in strategy.knobs.values()}
    assert set(KNOBS.values()) <= used and len({knob.name for knob in used}) == len(used)
    assert not any(knob.plain in knob.measured_only for knob in used)


class Toy(PointwiseStrategy):
    name = "toy"
    own_knobs = (
        *shared_knobs("lanes"),
        Knob("depth", (1, 2, 4), "vectors a thread", measured_only=(4,), words="It goes {} deep.".format),
    )

    def tiling(self, stage, knobs):
        shared = {name: value for name, value in knobs.items() if name != "depth"}
        return super().tiling(stage, shared | {"tiles": knobs.get("depth", 1)})

    def rank(self, facts):
        return BEST

    def start(self, facts):
        return {"lanes": 64, "vector": 2}

    def options(self, facts):
        return iter(())


def test_a_new_strategy_and_its_knob_need_no_other_change(monkeypatch):
    monkeypatch.setitem(STRATEGIES, "toy", Toy())
    document = spec("y = x + 1", {"x": "f32[777]"})
    space = space_of(document)
    default = space.default
    assert default.kernels[0].strategy == "toy" and not needs_measuring(default)
    assert {kernel.knobs["depth"] for kernel in space.neighbours(default, 0)} == {1, 2, 4}
    deep = space.switched(default, {"depth": space.switches(default)["depth"]})
    assert needs_measuring(deep) and "It goes 4 deep." in describe(op_of(document), deep)[0]
    assert space.outline(deep)[0].blocks == 2
    assert_right(document, data := deep.to_json())
    data["kernels"][0]["depth"] = 3
    with pytest.raises(warptune.ScheduleError, match="depth cannot be 3; it takes 1, 2, 4"):
        warptune.compile(document, data)
