import pytest

from tests.backend.helpers import op_of
from tests.cli.running import warptune_command
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.targets import TARGETS
from warptune_runtime.machine_code import disassemble, opcodes
from warptune_runtime.nvrtc import compile_program, compile_source
from warptune_runtime.profile import profile_program

H100 = TARGETS["h100-sxm"]


@pytest.mark.long
def test_instructions_follow_the_loops_whatever_the_schedule():
    # Each element takes one hardware tanh. A chunk that overhangs its row issues some more, predicated off.
    spec = {"inputs": {"x": "f32[300, 20000]"}, "program": "y = sum(tanh(x), -1)", "outputs": ["y"], "math": "fast"}
    op = op_of(spec)
    for schedule in Space(op, (), H100).sample(3, 0):
        program = tuned_program(op, (), schedule, H100)
        profile = profile_program(program, op, (), H100)
        assert 0.99 < profile.opcodes["MUFU.TANH"] < 1.25, schedule
        assert profile.elements == pytest.approx(6e6, rel=0.05) and profile.f64_instructions == 0
    with_lines = compile_source(program.source, 90, line_table=True).image
    assert opcodes(with_lines) == opcodes(compile_program(program).image)
    assert all(step.line for listing in disassemble(with_lines).values() for step in listing.instructions)


def test_the_command_gives_each_size_and_the_largest_at_the_top(tmp_path):
    (path := tmp_path / "pixels.yaml").write_text(
        "inputs: {x: 'f32[T, 16]'}\nsizes: {T: [4000000, 8]}\nprogram: y = x[:, 0] + 1\noutputs: y\n"
    )
    reply = warptune_command("profile", path, "--target", "l4", "--json").json()
    small, large = reply["combinations"]
    assert (small["sizes"], small["limit"], reply["target"]) == ({"T": 8}, "latency", "l4")
    assert large.items() <= reply.items() and (reply["launches"], reply["local_bytes"]) == (1, 0)
    # It reads 4 bytes of every other sector, and writes 4 bytes.
    assert reply["least_bytes"] == pytest.approx(32e6, rel=0.01) and reply["traffic"] == pytest.approx(4.5, rel=0.01)
    assert reply["coalesced"] == 0.125 and reply["limit"] == "coalescing"
    text = warptune_command("profile", path, "--target", "l4", "--size", "T=[8]").out
    assert "not times" in text and "T=8, default schedule" in text
    assert warptune_command("profile", path, "--target", "h10").status == 2
