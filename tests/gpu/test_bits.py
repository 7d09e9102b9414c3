import pytest

from tests.language.bit_checks import check_bitcasts, check_narrow_nextafter, check_small_floats
from tests.language.running import on_gpu


@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_a_bitcast_keeps_every_bit(width):
    check_bitcasts(width, on_gpu)


def test_the_small_floats_are_those_of_ml_dtypes():
    check_small_floats(on_gpu)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_nextafter_steps_in_the_narrow_type(dtype):
    check_narrow_nextafter(dtype, on_gpu)
