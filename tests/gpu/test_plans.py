import pytest
import yaml

from benchmarks.cases import GRAPHS
from tests.backend.merged_cases import LISTED, MERGED, check_plans, document_of
from tests.language.running import on_gpu
from tests.service.real_specs import SMALLER


@pytest.mark.parametrize("path", sorted(GRAPHS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_plan_of_a_graph_is_right(device, path):
    document = yaml.safe_load(path.read_text())
    document["sizes"] |= SMALLER.get(path.stem, {})
    check_plans(document, on_gpu, target=device.target)


@pytest.mark.parametrize("name", MERGED)
def test_every_plan_of_a_merged_program_is_right(device, name):
    check_plans(document_of(MERGED[name][0], **LISTED), on_gpu, (7, 1001), device.target)
