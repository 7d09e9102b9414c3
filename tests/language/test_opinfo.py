"""PyTorch's OpInfo samples in the emulator. Each exception here is one that docs/specs.md lists."""

import importlib.util

import pytest

from harness.needs import require

DOCUMENTED_REFUSALS = ("for a tensor of rank 0", "an empty list of axes", "divides by n - 1", "has no negative powers")


def documented_difference(case):
    """Where the results may differ."""
    x = case.tensors[0]
    if case.entry in ("sign", "sgn"):
        return x.isnan()
    if case.entry in ("byte", "char", "short", "int", "long") and x.is_floating_point():
        return ~x.isfinite()
    return False


@pytest.mark.long
def test_most_of_pytorchs_ops_are_accepted_under_their_names_and_agree_with_eager():
    require(importlib.util.find_spec("torch") and importlib.util.find_spec("expecttest"), "needs PyTorch's OpInfo")
    from tests.language import opinfo

    entries, accepted, faults = opinfo.entries(), set(), []
    for dtype in opinfo.DTYPES:
        cases = []
        for name, (info, reduces) in entries.items():
            taken, refusals = opinfo.cases_of(name, info, reduces, dtype)
            cases += taken
            if taken:
                faults += [text for text in refusals if not any(words in text for words in DOCUMENTED_REFUSALS)]
        for case, result in opinfo.run(cases):
            accepted.add(case.entry)
            if result.dtype != case.right.dtype:
                faults.append(f"{case.call} of {dtype} gives {result.dtype}, not {case.right.dtype}")
            elif (wrong := opinfo.differing(result, case.right) & (documented_difference(case) ^ True)).any():
                faults.append(f"{case.call} of {dtype} {case.types}: {result[wrong][:3]}, not {case.right[wrong][:3]}")
    assert not faults, "\n".join(dict.fromkeys(faults))
    print(f"{len(accepted)} of {len(entries)} entries are accepted")
    assert len(accepted) >= 150
