import json

import pytest
import yaml

from tests.language.specs import op_of, refusal, spec
from warptune_compiler.frontend import parse_spec, read_document

CLEAN = """\
name: norm
inputs:
  x: bf16[T, H]
  w: bf16[H]
scalars: {eps: 1.0e-6}
sizes: {H: 4096, T: [1, 64]}
program: |
  v = f32(x)
  y = bf16(v * rsqrt(mean(v * v, -1, keepdims=True) + eps)) * w
outputs: [y]
"""
DOCUMENT = yaml.safe_load(CLEAN)
LINES = DOCUMENT["program"].splitlines()

SAME = {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "utf-16 from PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "a mark left in text": "\ufeff" + CLEAN,
    "CR": CLEAN.replace("\n", "\r"),
    "CRLF converted twice": CLEAN.replace("\n", "\r\r\n"),
    "blank lines and trailing spaces": "\n" + CLEAN.replace("\n", "  \n\t\n"),
    "no-break spaces": CLEAN.replace(" ", "\xa0").replace(",\xa0", ", "),
    "a Markdown fence": f"```yaml\n{CLEAN}```\n",
    "document markers": f"---\n{CLEAN}---\n",
    "all indented": "".join(f"    {line}\n" for line in CLEAN.splitlines()),
    "JSON with tabs": json.dumps(DOCUMENT, indent="\t"),
    "JSON with a mark": json.dumps(DOCUMENT).encode("utf-8-sig"),
    "an exponent with no point": CLEAN.replace("1.0e-6", "1e-6"),
    "a bare output": CLEAN.replace("[y]", "y"),
    "outputs as a tuple": CLEAN.replace("[y]", "(y,)"),
    "quoted sizes": CLEAN.replace("4096", "'4096'").replace("64", "6.4e1"),
    "sizes with a separator or as a power": CLEAN.replace("4096", "4_096").replace("64", "2**6"),
    "sizes that nothing uses": CLEAN.replace("{H:", "{U: [1, 2], V: 3, H:"),
    "empty sections": CLEAN + "layouts:\nmath:\n",
    "the default math": CLEAN + "math: Precise\n",
    "a contiguous layout": CLEAN + "layouts: {x: {strides: [H, 1], offset: 0}}\n",
    "an alias": CLEAN.replace("x: bf16[T, H]", "x: &t bf16[T, H]").replace("name: norm", "") + "name: *t\n",
    "a merge": CLEAN.replace("{H: 4096, T", "{<<: {H: 4096, T: 2}, T"),
    "dtype spellings": CLEAN.replace("x: bf16[T, H]", "x: torch.bfloat16 [T,H]").replace("w: bf16", "w: BF16"),
    "inputs as a list": CLEAN.replace("  x: ", "  - x: ").replace("  w: ", "  - w: "),
    "a list of lines": {**DOCUMENT, "program": LINES},
    "an indented program": {**DOCUMENT, "program": f"\n\t  {LINES[0]}\r\n    {LINES[1]}  # done\n  "},
    "semicolons": {**DOCUMENT, "program": "; ".join(LINES)},
}


@pytest.mark.parametrize("variant", SAME)
def test_a_spec_as_people_save_it_is_the_same_op(variant):
    op, clean = op_of(SAME[variant]), op_of(CLEAN)
    assert (op.key, op.scalars, op.sizes) == (clean.key, clean.scalars, clean.sizes)


def test_words_that_yaml_takes_for_bools_stay_names():
    op = op_of("inputs:\n  on: f32[n]\n  y: f32[n]\nsizes: {n: [3]}\nprogram: no = on + y\noutputs: [no, y]\n")
    assert [tensor.name for tensor in op.tensors] == ["on", "y", "no", "y"]


@pytest.mark.parametrize("label", ["1.10", "2024", "no", "2024-01-02", "größe */ 😀"])
def test_a_label_stays_as_written(label):
    assert op_of(CLEAN.replace("norm", label)).name == label
    assert op_of(json.dumps({**DOCUMENT, "name": label})).name == label


def test_the_clean_document_is_strict_json_and_parses_to_itself():
    text = CLEAN.replace("1.0e-6", "-.inf").replace("[y]", "y")
    parsed = parse_spec(read_document(text, "a"), {"H": "128", "T": "[2, 2, 9]"})
    assert parsed.document["sizes"] == {"H": 128, "T": [2, 9]}
    assert parsed.op.scalars[0].default == float("-inf")
    assert parse_spec(json.loads(json.dumps(parsed.document, allow_nan=False))).document == parsed.document


def test_an_override_gives_the_key_of_the_edited_file_and_leaves_the_document_alone():
    assert op_of(DOCUMENT, {"H": 8192}).key == op_of(CLEAN.replace("4096", "8192")).key != op_of(DOCUMENT).key
    assert op_of(DOCUMENT, {"T": 5}).key == op_of(CLEAN.replace("[1, 64]", "5")).key
    assert op_of(CLEAN.replace("H: 4096, ", ""), {"H": 4096}).key == op_of(CLEAN).key
    assert "no thousands separator" in str(refusal(DOCUMENT, {"H": "4,096"}))
    assert "did you mean 'H'?" in str(refusal(DOCUMENT, {"h": 8192}))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"", "empty"),
        ("just words", "a spec is a mapping"),
        (CLEAN.replace("norm", "größe").encode("latin-1"), "line 1, column 9: the file is not valid UTF-8"),
        (CLEAN.replace("outputs", "output"), "did you mean 'outputs'?"),
        (CLEAN + "layouts: {x: {stride: [1, 1]}}", "did you mean 'strides'?"),
        (CLEAN + "layouts: {y: {offset: 1}}", "'y' is not an input"),
        (CLEAN + "layouts: {x: {strides: [1]}}", "1 strides do not fit bf16[T, 4096]"),
        (CLEAN + "layouts: {x: {offset: -1}}", "cannot be negative"),
        (CLEAN + "sizes: {}", "line 11, column 1: repeated key 'sizes'"),
        (CLEAN.replace("w: bf16", "x: bf16"), "repeated key 'x'"),
        ('{"math": "fast", "math": "fast"}', "repeated key 'math'"),
        (CLEAN + "math: quick", "precise or fast"),
        (f"{CLEAN}---\n{CLEAN}", "second YAML document"),
        (CLEAN.replace("  w:", "\tw:"), "spaces, not tabs"),
        ("inputs: {x: f32[4]}", "put a type in quotes"),
        ("// saved\n" + json.dumps(DOCUMENT, indent=2), "JSON has no comments"),
        (CLEAN.replace("program: |", "program: >"), "program: |"),
        (CLEAN.replace("H: 4096", "H:4096"), "space after the colon"),
        (CLEAN.replace("4096", "'4,096'"), "whole number"),
        (CLEAN.replace("4096", "4,096"), "no thousands separator"),
        (CLEAN.replace("[1, 64]", "[1, 1,024]"), "no thousands separator"),
        ("inputs:\n  x: f32[4, 4]\nprogram: [y = sum(x, -1)]\noutputs: y", "which leaves 'y = sum(x'"),
        (CLEAN.replace("[y]", "[null]"), "quote the name"),
        (CLEAN.replace("4096", "-1"), "0 or more"),
        (CLEAN.replace("[1, 64]", "[]"), "at least one value"),
        (CLEAN.replace("1.0e-6", "'0,5'"), "must be a number"),
        (CLEAN.replace("w: bf16[H]", "w: bf16[Hh]"), "unknown size 'Hh'"),
        (CLEAN.replace("w: bf16[H]", "w: bf16[H/2]"), "divide sizes with //"),
        (CLEAN.replace("w: bf16[H]", "w: bf16[2H]"), "inputs.w: in '2H'"),
        (CLEAN.replace("w: bf16[H]", "w: bf16"), "f32[] for one number"),
        (CLEAN.replace("w: bf16", "w: bf61"), "did you mean 'bf16'?"),
        (CLEAN.replace("w: bf16", "w: float"), "write f32 or f64"),
        (CLEAN.replace("w: bf16", "w: complex64"), "complex numbers"),
        (CLEAN.replace("w: bf16", "lambda: bf16"), "Python keyword"),
        (CLEAN.replace("{eps:", "{H: 1, eps:"), "already declared under scalars"),
        (CLEAN.replace("{eps:", "{stream: 1, eps:"), "keyword of every kernel call"),
        (CLEAN.replace("[y]", "[z]"), "never assigns 'z'"),
        (CLEAN.replace("[y]", "[y, y]"), "listed twice"),
        (CLEAN.replace("[y]", "[]"), "has no outputs"),
        (CLEAN.replace("norm", "!!python/object/apply:os.getcwd []"), "tag"),
        (CLEAN.replace("norm", "&a [*a]"), "names no finished anchor"),
        (spec("y = x", outputs=[False]), "quote the name"),
        (spec("y = x[:U]", sizes={"T": [1], "H": 8, "U": [2]}), "'U' cannot be worked out"),
        (spec("y = x", inputs={"x": "f32[T*H]"}, sizes={"T": [1], "H": [2]}), "cannot be worked out"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_bad_document_is_refused_with_its_cause(source, words):
    assert words in str(refusal(source))
    assert str(refusal(source)).startswith("a.yaml")
