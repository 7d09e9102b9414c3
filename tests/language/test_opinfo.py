"""PyTorch's OpInfo samples in the emulator. Each exception here is one that docs/specs.md lists."""

import functools
import importlib.util

import pytest

from harness.needs import require

pytestmark = pytest.mark.long

DTYPES = ["f32", "bf16", "i32", "i64"]
DOCUMENTED_REFUSALS = ("for a tensor of rank 0", "an empty list of axes", "divides by n - 1", "has no negative powers")


def documented_difference(case):
    """Where the results may differ."""
    x = case.tensors[0]
    if case.entry in ("sign", "sgn"):
        return x.isnan()
    if case.entry in ("byte", "char", "short", "int", "long") and x.is_floating_point():
        return ~x.isfinite()
    return False


@pytest.fixture
def opinfo():
    require(importlib.util.find_spec("torch") and importlib.util.find_spec("expecttest"), "needs PyTorch's OpInfo")
    return importlib.import_module("tests.language.opinfo")


@functools.cache
def accepted(opinfo, dtype):
    """The cases and the refusals of each entry that has a case."""
    (kind,) = (kind for kind, name in opinfo.DTYPES.items() if name == dtype)
    found = {name: opinfo.cases_of(name, *entry, kind) for name, entry in opinfo.entries().items()}
    return {name: pair for name, pair in found.items() if pair[0]}


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_accepted_op_agrees_with_eager(opinfo, dtype):
    entries = accepted(opinfo, dtype).values()
    faults = [text for _, texts in entries for text in texts if not any(words in text for words in DOCUMENTED_REFUSALS)]
    for case, result in opinfo.run([case for cases, _ in entries for case in cases]):
        if result.dtype != case.right.dtype:
            faults.append(f"{case.call} gives {result.dtype}, not {case.right.dtype}")
        elif (wrong := opinfo.differing(result, case.right) & (documented_difference(case) ^ True)).any():
            faults.append(f"{case.call} {case.types}: {result[wrong][:3]}, not {case.right[wrong][:3]}")
    assert not faults, "\n".join(dict.fromkeys(faults))


def test_at_least_150_ops_are_accepted_under_their_pytorch_names(opinfo):
    assert len({name for dtype in DTYPES for name in accepted(opinfo, dtype)}) >= 150
