"""Each row of the tables of dtypes and scalar functions agrees with the libraries and with the docs.

`python -m tests.language.test_tables` prints the tables that the docs must hold.
"""

import importlib.util
import math
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from harness.needs import require
from tests.language.references import reference
from warptune._calls.arrays.dlpack import read_capsule
from warptune_compiler.core.dtypes import INTEGERS, DType, promote
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS, ErrorBound
from warptune_compiler.frontend import parse_spec

DOCS = Path(__file__).parents[2] / "docs"
CALLED = [row for row in SCALAR_FUNCTIONS.values() if row.called and row.name != "where"]


@pytest.fixture
def torch():
    require(importlib.util.find_spec("torch"), "needs PyTorch")
    return importlib.import_module("torch")


def code(names):
    return f"`{' '.join(names)}`" if names else ""


def dtypes_table():
    rows = [f"| `{dtype}`{' (storage only)' * dtype.row.storage_only} | {code(dtype.names[1:])} |" for dtype in DType]
    return "\n".join(["| dtype | also written |", "|---|---|", *rows])


def in_words(error):
    if error.ulps > 100:
        size = f"2^{math.log2(error.ulps) - 23:.3g} of the result"
    elif error.ulps:
        size = f"{error.ulps:g}" + f" + {error.slope:g}\\|x\\|" * bool(error.slope) + " ulp"
    else:
        size = "correctly rounded"
    absolute = f" + 2^{math.log2(error.absolute):g}" if error.absolute else ""
    absolute += f", and {error.below_zero:g} ulp of 1 more below 0" * bool(error.below_zero)
    return size + absolute + "; a subnormal result may be 0" * error.flushes


def errors_table():
    groups = {}
    for row in SCALAR_FUNCTIONS.values():
        if row.fast or row.error != ErrorBound():
            fast = in_words(row.fast.error) if row.fast and row.fast.error != row.error else "the same"
            groups.setdefault((row.error.ulps, in_words(row.error), fast), []).append(row.operator or row.name)
    rows = [f"| {code(names)} | {precise} | {fast} |" for (_, precise, fast), names in sorted(groups.items())]
    exact = [row.name for row in CALLED if row.libm and not row.fast and row.error == ErrorBound()]
    first = f"| `+ - *`, casts, {code(exact)} | correctly rounded | the same |"
    return "\n".join(["| operation | `precise` | `fast` |", "|---|---|---|", first, *rows])


@pytest.mark.parametrize(("page", "table"), [("specs.md", dtypes_table), ("numerics.md", errors_table)])
def test_the_docs_hold_the_table(page, table):
    text = (DOCS / page).read_text()
    assert f"\n\n{table()}\n\n" in text, "paste in what `python -m tests.language.test_tables` prints"


def test_the_docs_name_every_spelling_of_every_function():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (DOCS / "specs.md").read_text()))))
    assert {name for row in CALLED for name in row.names} <= words


@pytest.mark.parametrize("row", CALLED, ids=lambda row: row.name)
def test_every_spelling_of_a_function_gives_one_op(row):
    def key(name):
        program = f"y = {name}({', '.join('ab'[: row.arity])})"
        return parse_spec({"inputs": {"a": "f32[4]", "b": "f32[4]"}, "program": program, "outputs": "y"}).op.key

    assert len({key(name) for name in row.names}) == 1


@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_function_that_a_row_names_in_pytorch_is_that_function(torch):
    for row in SCALAR_FUNCTIONS.values():
        if row.arity < 3 and row.name not in ("philox", "pack_fp4", "cbrt", "ldexp"):  # its ldexp takes fractions
            args = np.array([[0.25, 2.5, 7.0], [3.0, 2.5, 0.5]] if DType.F64 in row.cuda else [[1, 6, 7], [3, 2, 7]])
            theirs = getattr(torch, row.torch or row.name)(*map(torch.from_numpy, args[: row.arity]))
            np.testing.assert_allclose(theirs.double(), reference(row.name, *args[: row.arity]), err_msg=row.name)


@pytest.mark.parametrize("dtype", DType)
def test_a_dtypes_row_agrees_with_numpy(dtype):
    theirs = np.dtype(dtype.numpy_name)
    assert dtype.itemsize == theirs.itemsize
    if dtype.is_float:
        facts = ml_dtypes.finfo(theirs)
        assert dtype.format[:3] == (facts.nmant + 1, facts.minexp, float(facts.max))
    elif dtype.is_integer:
        assert dtype.limits == (np.iinfo(theirs).min, np.iinfo(theirs).max)


def test_a_dtypes_dlpack_code_is_the_one_that_pytorch_gives(torch):
    for dtype in DType:
        tensor = torch.zeros(2, dtype=getattr(torch, dtype.numpy_name))
        assert read_capsule(tensor.__dlpack__()).dtype == dtype.numpy_name


def test_integers_promote_as_in_numpy_except_where_old_keys_say_i32():
    for a in INTEGERS:
        for b in INTEGERS:
            theirs = "int32" if {a, b} == {DType.I8, DType.U8} else np.promote_types(a.numpy_name, b.numpy_name)
            assert promote(a, b).numpy_name == theirs


if __name__ == "__main__":
    print(dtypes_table(), errors_table(), sep="\n\n")
