import pytest

from tests.language.bit_checks import check_bitcasts
from tests.language.running import emulated


@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_a_bitcast_keeps_every_bit(width):
    check_bitcasts(width, emulated)
