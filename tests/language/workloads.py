"""The check of each example against the oracle, at small odd sizes."""

import zlib
from pathlib import Path

import numpy as np
import yaml

import warptune
from tests.language import oracle
from tests.language.data import random_array
from tests.language.programs import dtype_of, shape_of

EXAMPLES = Path(__file__).parents[2] / "examples"
WORKLOADS = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))
BLOCKED = {"mxfp8": 32, "nvfp4": 64}  # what H must be a multiple of
FIELD_OPS = yaml.safe_load((Path(__file__).parent / "field_ops.yaml").read_text())
LEAST_ROW = {"moe_router": 9, "top_logprobs": 21}  # a top-k needs k elements


def load(name):
    return yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())


def shrunk(document, row, others):
    """Small sizes, of which the first input's last is `row`."""
    sizes = document.get("sizes", {})
    last = next(iter(document["inputs"].values())).rstrip("]").split("[")[1].split(",")[-1].split("*")[-1].strip()
    values = iter(others * len(sizes))
    called = {name: row if name == last else next(values) for name in sizes}
    if slots := document["inputs"].get("slot"):  # each gets a row of its own, of N
        called["N"] = shape_of(slots, called)[0] + 2
    return {name: min(value, np.max(sizes[name]).item() | 1) for name, value in called.items()}


def check_workload(name, run, schedules, row=131, others=(7, 5, 3), seed=0):
    document = load(name)
    sizes = shrunk(document, max(row, LEAST_ROW.get(name, 0)), others)
    sizes |= {"H": max(sizes["H"] // BLOCKED[name], 1) * BLOCKED[name]} if name in BLOCKED else {}
    check_document(name, document, sizes, run, schedules, seed)


def check_field_op(name, run, schedules):
    document = dict(FIELD_OPS[name])
    sizes = document.pop("small")
    check_document(name, document, sizes, run, schedules)


def check_document(name, document, sizes, run, schedules, seed=0):
    """`sizes` are those of the call. Dynamic ones keep their listed values, and so their real schedules."""
    fixed = {size: value for size, value in sizes.items() if not isinstance(document["sizes"][size], list)}
    spec = warptune.Spec(document, sizes=fixed)
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    trials = []
    for data_set in ("normal", "positive"):
        types = document["inputs"].values()
        inputs = [random_array(rng, dtype_of(text), shape_of(text, sizes), data_set) for text in types]
        for position, label in enumerate(document["inputs"]):
            if label == "slot" and "updates" in document:  # a write's index must not repeat
                inputs[position][...] = rng.permutation(inputs[position].size)
        trials.append((inputs, oracle.expected(document, sizes, inputs)))
    for position, output in enumerate(oracle.results_of(document)):
        telling = max((allowed[position].sharp() & ~allowed[position].nan).mean() for _, allowed in trials)
        assert telling > 0.5, f"the oracle would not notice a wrong {output}"
    for schedule in warptune.sample_schedules(spec, schedules, seed=seed):
        kernel = warptune.compile(spec, schedule)
        for inputs, allowed in trials:
            try:
                arrays = [array.copy() for array in inputs]
                results = run(kernel, arrays)
                results += [arrays[list(document["inputs"]).index(each)] for each in document.get("updates", ())]
                oracle.assert_allowed(oracle.results_of(document), results, allowed)
            except Exception as error:
                error.add_note(f"{name} at {sizes} under {schedule}")
                raise
