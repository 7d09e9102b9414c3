"""i64 scalars keep every bit, from the spec to the kernel."""

import json

import numpy as np
import pytest

import warptune
from harness import standin
from harness.arrays import BASE, MIB, Interfaced
from tests.sdk.test_torch_op import torch  # noqa: F401
from warptune import ArgumentError, Spec, SpecError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.language.printer import to_document

ODD = 2**62 + 1  # no float holds it
SPEC = {
    "inputs": {"x": "i64[N]"},
    "scalars": {"scale": 0.5, "n": {"type": "i64", "default": ODD}},
    "sizes": {"N": [4]},
    "program": "y = x + n\nz = f32(x) * scale ** (n % 4)",
    "outputs": ["y", "z"],
}


def with_scalar(declared):
    return SPEC | {"scalars": {"scale": 0.5, "n": declared}}


def test_every_bit_reaches_the_emulator():
    kernel, x = warptune.compile(SPEC), np.arange(4)
    for given in ({}, {"n": -(2**63)}, {"n": np.int64(2**53 + 3)}, {"n": 7.0}, {"n": True}):
        n = int(given.get("n", ODD))
        y, z = kernel.emulate(x, **given)
        assert (y.tolist(), z.tolist()) == ([k + n for k in range(4)], [k * 0.5 ** (n % 4) for k in range(4)])


@pytest.mark.parametrize(
    ("value", "words"), [(0.5, "takes an integer"), (1e17, "takes an integer"), (2**64 - 1, "-1 has the same bits")]
)
def test_a_number_that_is_not_an_i64_is_refused(value, words):
    with pytest.raises(ArgumentError, match=words):
        warptune.compile(SPEC).emulate(np.arange(4), n=value)
    with pytest.raises(SpecError, match=f"scalars.n.*{words}"):
        Spec(with_scalar({"type": "i64", "default": value}))


@pytest.mark.parametrize(
    ("declared", "words"),
    [({"type": "i32", "default": 0}, "write i64 or f64"), ({"type": "i64"}, "no default"), ({"dtype": "i64"}, "type")],
)
def test_a_bad_declaration_names_its_cure(declared, words):
    with pytest.raises(SpecError, match=words):
        Spec(with_scalar(declared))


def test_the_type_is_in_the_key_and_survives_every_form_of_a_spec():
    @warptune.op(sizes={"N": [4]})
    def decorated(x: "i64[N]", scale=0.5, n: "i64" = ODD):  # noqa: F821
        return x + n, f32(x) * scale ** (n % 4)  # noqa: F821

    spec, text = Spec(SPEC), json.dumps(SPEC)
    for other in (decorated, Spec.parse(text), Spec(spec.document), Spec(to_document(parse_spec(SPEC).definition))):
        assert (other.key, other.document["scalars"]["n"]) == (spec.key, {"type": "i64", "default": ODD})
    assert Spec(with_scalar({"type": "int64", "default": "0x10"})).key == spec.key
    assert Spec(with_scalar({"type": "f64", "default": 1})).key == Spec(with_scalar(1)).key != spec.key


def launch_with_integers():
    kernel, log = warptune.compile(SPEC), standin.Recorder()
    x, y = (Interfaced(BASE + k * MIB, (4,), "<i8") for k in range(2))
    for n in range(ODD, ODD + 4):  # the later calls take the shortcut
        log.clear()
        kernel(x, out=(y, Interfaced(BASE + 2 * MIB, (4,))), n=n)
        assert n.to_bytes(8, "little") in log.launches()[0].arguments


def test_every_bit_reaches_the_driver():
    standin.run(launch_with_integers)


def test_the_exported_launcher_takes_an_int64():
    assert "int64_t scalar_n, double scalar_scale" in warptune.compile(SPEC).export().header


def test_a_custom_op_takes_integers_that_change_under_torch_compile(torch):  # noqa: F811
    op, x = warptune.compile(SPEC).as_torch_op(), torch.arange(4)
    compiled = torch.compile(lambda x, n: op(x, n=n)[0], backend="aot_eager", fullgraph=True)
    assert op(x)[0][0] == ODD
    for n in range(ODD + 2, ODD + 5):
        assert op(x, n=n)[0][0].item() == compiled(x, n)[0].item() == n
    with pytest.raises(ArgumentError, match="takes an integer"):
        op(x, n=0.5)
