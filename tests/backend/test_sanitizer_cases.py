"""The cases that compute-sanitizer runs on a GPU, as far as they can be checked with none."""

import pytest

from tests.backend.helpers import H100
from tests.gpu.strategy_cases import KINDS, SPECS, check_schedule, schedules_of
from warptune_compiler.scheduling.strategies import STRATEGIES
from warptune_runtime.emulator import emulate


def test_every_strategy_has_cases():
    assert set(SPECS) == set(STRATEGIES)


@pytest.mark.long
@pytest.mark.parametrize("name", [*SPECS, *KINDS])
def test_a_case_gets_its_schedules(name):
    """A strategy's are only generated, as other tests emulate them. A kind's first is also run."""

    class Generated(Exception):
        pass

    def stop(*arguments, scalars):
        raise Generated

    for op, schedules in schedules_of(name, H100):
        for schedule in schedules:
            with pytest.raises(Generated):
                check_schedule(op, schedule, H100, stop)
        if name in KINDS:
            check_schedule(op, schedules[0], H100, lambda p, x, y, scalars, op=op: emulate(p, op, (), x, y, scalars))
