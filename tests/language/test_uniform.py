import subprocess

import numpy as np
import pytest

import warptune
from tests.language import philox
from tests.language.running import emulated
from tests.language.uniform_cases import COUNTERS, SEED, check_same_bits, drawing
from tests.language.workloads import load
from warptune_compiler.cuda.prelude import header
from warptune_compiler.frontend import parse_spec
from warptune_compiler.language.printer import to_document
from warptune_runtime.emulator import host_compiler
from warptune_tuner.evaluators.emulation import run_gate

# Counter, key and result: the known answers that Random123 publishes for philox4x32 with 10 rounds.
PUBLISHED = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
ANY = {"inputs": {"s": "i64[N]", "c": "i64[N]"}, "sizes": {"N": [8]}, "program": "u = uniform(s, c)", "outputs": "u"}


def test_the_kernels_generator_and_the_oracles_give_the_published_answers(tmp_path):
    rows, checks = [[int(word, 16) for word in line.split()] for line in PUBLISHED], []
    for row in rows:
        assert philox.philox(row[:4], row[4:6]) == tuple(row[6:])
        call = "philox_rounds({{{}u, {}u, {}u, {}u}}, {}u, {}u)".format(*row)
        checks += [f"{call}.{field} != {word}u" for field, word in zip("abcd", row[6:], strict=True)]
    rounds = next(text for text in header("math.cuh").split("\n\n") if "struct PhiloxWords" in text)
    types = "#define WT_FN\ntypedef unsigned u32; typedef unsigned long long u64;\n"
    (tmp_path / "main.cpp").write_text(f"{types}{rounds}\nint main() {{ return {' || '.join(checks)}; }}")
    subprocess.run([host_compiler(), "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 0


def test_the_numbers_and_the_key_are_pinned():
    seeds, counters = np.array([[0, 0], [0, 1], [0, 2], [0, 3], [42, 7], [-1, -1], [2**40, 2**34 + 1]]).T
    kernel = warptune.compile(ANY)
    top_bits = kernel.emulate(seeds, counters).astype(np.float64) * 2**24
    assert top_bits.tolist() == [0x6627E9, 0xE169C5, 0xBC57AD, 0x9B00DB, 0x744E07, 0x391507, 0x79AC69]
    assert kernel.spec.key == "f91700e920c2a5db2ee39891dcd1bda6"


@pytest.mark.parametrize(("name", "width"), [("whole groups", 64), ("a scalar offset", 64)])
def test_shared_calls_give_the_documented_bits(name, width):
    check_same_bits(name, width, emulated, schedules=1)


@pytest.mark.long
@pytest.mark.parametrize("width", [256, 259])
@pytest.mark.parametrize("name", COUNTERS)
def test_every_schedule_gives_the_documented_bits(name, width):
    check_same_bits(name, width, emulated, schedules=3)


def test_the_gate_knows_the_numbers_and_the_printer_keeps_the_key():
    parsed = parse_spec(ANY)
    source = warptune.compile(ANY)._variants
    program = source.program(source.as_tuned()[0])
    assert run_gate(parsed.op, (8,), program)[0] is None
    parsed = parse_spec(drawing(COUNTERS["a scalar offset"], 8))
    assert parse_spec(to_document(parsed.definition)).op.key == parsed.op.key


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("uniform(0.0, 1.0)", "type: i64"),
        ("uniform(seed, x)", "its counter is f32"),
        ("rand_like(x)", r"uniform\(seed"),
    ],
)
def test_other_ways_to_ask_for_random_numbers_name_this_one(call, words):
    with pytest.raises(warptune.SpecError, match=words):
        warptune.Spec({"inputs": {"x": "f32[4]"}, "scalars": SEED, "program": f"y = {call}", "outputs": "y"})


def test_the_derived_backward_of_dropout_draws_the_same_mask_again():
    forward = warptune.Spec(load("dropout_add_norm"), sizes={"H": 64})
    backward = warptune.grad(forward, ["x"])
    arrays = {"x": np.ones((3, 64), "bfloat16"), "res": np.zeros((3, 64), "bfloat16"), "g": np.ones(64, "bfloat16")}
    arrays["y"], arrays["s"] = warptune.compile(forward).emulate(*arrays.values(), p=0.5, seed=2**60 + 1)
    arrays |= {"dy": arrays["res"], "ds": arrays["x"]}
    dx = warptune.compile(backward).emulate(*(arrays[x.name] for x in backward.op.inputs), p=0.5, seed=2**60 + 1)
    kept = philox.uniform(2**60 + 1, np.arange(192).reshape(3, 64)) >= 0.5
    assert dx.astype(float).tolist() == arrays["s"].astype(float).tolist() == (2.0 * kept).tolist()
