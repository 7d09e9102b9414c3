import json
import pickle

import pytest

import warptune
from tests.sdk.specs import AXPY, EXAMPLES
from warptune import Spec, SpecError


def test_a_path_a_dict_and_text_give_the_same_spec(tmp_path):
    path = tmp_path / "axpy.json"
    path.write_text(json.dumps(AXPY))
    spec = Spec(AXPY)
    assert Spec.load(path) == Spec.load(str(path)) == Spec.parse(path.read_text()) == Spec.load(spec) == spec
    assert pickle.loads(pickle.dumps(spec)) == spec


def test_overriding_a_size_gives_the_key_of_the_edited_file():
    path = EXAMPLES / "rmsnorm.yaml"
    edited = Spec.parse(path.read_text().replace("H: 4096", "H: 8192"))
    assert Spec.load(path, sizes={"H": 8192}).key == Spec.load(Spec.load(path), {"H": 8192}).key == edited.key
    assert edited.key != Spec.load(path).key


def test_changing_the_document_does_not_change_the_spec():
    spec = Spec(AXPY)
    spec.document["inputs"].clear()
    assert list(spec.document["inputs"]) == ["x", "w"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [("absent.yaml", "No such file"), (".", "directory"), (7, "not int"), ("a: 1\nb: 2", "Spec.parse"), ("\0", "null")],
)
def test_what_is_not_a_spec_is_refused_with_the_cause(given, cause):
    with pytest.raises(SpecError, match=cause):
        Spec.load(given)


def test_parse_takes_only_text():
    with pytest.raises(SpecError, match=r"not dict; Spec\.load"):
        Spec.parse(AXPY)


def test_a_huge_file_is_refused_with_its_size(tmp_path):
    with open(tmp_path / "big.yaml", "wb") as file:
        file.truncate(2**32)
    with pytest.raises(SpecError, match=r"4,294,967,296 bytes.*262,144"):
        Spec.load(tmp_path / "big.yaml")


def test_a_decorated_function_has_the_key_of_its_yaml_form():
    @warptune.op(sizes={"T": [1, 64, 8192], "H": 4096})
    def rmsnorm(x: "bf16[T, H]", g: "bf16[H]", *, eps: float = 1e-6):  # noqa: F821
        """Neither this nor a comment matters."""
        v = f32(x)  # noqa: F821
        r = rsqrt(mean(v * v, -1, keepdims=True) + eps)  # noqa: F821
        return bf16(v * r) * g, r  # noqa: F821

    assert (rmsnorm.name, rmsnorm.key) == ("rmsnorm", Spec.load(EXAMPLES / "rmsnorm.yaml").key)
    assert rmsnorm.document["scalars"] == {"eps": 1e-6}


def test_the_decorator_takes_inputs_scalars_and_outputs_as_keywords():
    @warptune.op(inputs={"w": "f32[64]", "x": "f32[T, 64]"}, scalars={"a": 2.0}, sizes={"T": [4]}, outputs=["y"])
    def axpy(x, w, a):
        return a * x + w

    assert axpy.key == Spec(AXPY).key
    assert axpy.document["outputs"] == ["y"]


def test_returned_expressions_get_names_that_hide_nothing():
    @warptune.op
    def twice(result: "f32[8]"):  # noqa: F821
        return result + 1, result * 2, result

    expected = {"inputs": {"x": "f32[8]"}, "program": "a = x + 1\nb = x * 2", "outputs": ["a", "b", "x"]}
    assert twice.key == Spec(expected).key


def test_a_decorated_function_is_never_run(tmp_path):
    with pytest.raises(SpecError, match="function writes"):

        @warptune.op
        def writes(x: "f32[8]"):  # noqa: F821
            y = (tmp_path / "ran").write_text("")
            return y

    assert not list(tmp_path.iterdir())


def test_a_function_that_is_no_op_is_refused_with_what_to_do():
    def untyped(x):
        return x

    def silent(x: "f32[8]"):  # noqa: F821
        x = x + 1

    for function, cause in [(untyped, "give x a type"), (silent, "returning its outputs"), (lambda x: x, "with def")]:
        with pytest.raises(SpecError, match=cause):
            warptune.op(function)
