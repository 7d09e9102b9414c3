"""The check of tests/cases.yaml: inputs on which other kernel generators have gone wrong."""

from pathlib import Path

import numpy as np
import yaml

import warptune
from tests.language.intervals import NUMPY, dtype_name

CASES = {case["name"]: case for case in yaml.safe_load((Path(__file__).parents[1] / "cases.yaml").read_text())}


def _put_at(array, index, value):
    array[index] = value
    return array


def _array(expression):
    return np.asarray(eval(str(expression), {**vars(np), **NUMPY, "put_at": _put_at}))


def _inputs(case):
    return {name: _array(expression) for name, expression in case["inputs"].items()}


def document_of(case):
    return {
        "inputs": {name: f"{dtype_name(array)}{list(array.shape)}" for name, array in _inputs(case).items()},
        "program": case["program"],
        "outputs": list(case["expect"]),
    }


def check_case(name, run, schedules):
    case = CASES[name]
    inputs, document = _inputs(case), document_of(case)
    if case.get("or_refused"):
        try:
            warptune.Spec(document)
        except warptune.SpecError as error:
            assert "hint: " in str(error)
            return
    wanted = [_array(expression) for expression in case["expect"].values()]
    for schedule in warptune.sample_schedules(document, schedules):
        results = run(warptune.compile(document, schedule), list(inputs.values()))
        for result, right in zip(results, wanted, strict=True):
            assert result.shape == right.shape
            if result.dtype.kind in "iub":
                assert np.array_equal(result, right), f"{result} under {schedule}"
            else:
                np.testing.assert_allclose(result.astype(np.float64), right, case.get("rtol", 0), err_msg=str(schedule))
