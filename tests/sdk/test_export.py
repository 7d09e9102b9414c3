import ctypes
import struct
import subprocess
from pathlib import Path

import pytest

import warptune
from harness.arrays import BASE
from tests.sdk import exported
from tests.sdk.specs import CENTRE, EXAMPLES, REVERSE
from warptune._kernel.export import c_prefix, export
from warptune_compiler.backend import Space
from warptune_compiler.executable import Call

SPEC = {
    "name": "*/ #error \n",
    "inputs": {"größe": "f32[T, H]", "float": "f32[H]"},
    "scalars": {"stream_": 0.5},
    "sizes": {"T": [1], "H": [512, 262144]},
    "program": "y = größe / (sum(größe * float, -1, keepdims=True) + stream_)\n"
    "k = i64(stream_ * 30) ** 23 // 7 + i64(1000 * erfinv(stream_) * lgamma(nextafter(stream_, 0)))\n"
    "z = sum(größe) * rsqrt(1 - stream_ ** H) + (k % 1000) + f32(bf16(maximum(stream_ / 3, -T) // 0.01 + 0.1))",
    "outputs": ["y", "z"],
}
FORMATS = {"pointer": "Q", "i32": "i", "u32": "I", "i64": "q", "f32": "f", "f64": "d"}
TENSORS = [BASE + (position << 36) for position in range(4)]
WORKSPACE, STREAM = BASE + (5 << 36), 77
INVALID, MISALIGNED = 1, 716


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    kernel, folder = warptune.compile(SPEC), tmp_path_factory.mktemp("export")
    variants = kernel._variants
    for sizes, schedule in variants.choices:  # only the later kernels overlap, so that one follows an empty grid
        early = Space(variants.op, sizes, variants.target).switched(schedule, {"overlap": True, "chain": True})
        variants.schedules[sizes] = early.with_kernel(0, schedule.kernels[0])
    del variants.choices
    wraps = ["-Xlinker", "--wrap=cudaLaunchKernelExC,--wrap=cudaFuncSetAttribute"]
    return kernel, exported.build(kernel, "f", folder, Path(__file__).with_name("recorder.cu"), *wraps), folder


def test_the_c_launcher_launches_what_the_kernel_would_and_refuses_bad_arguments(built):
    kernel, library, folder = built
    subprocess.run(["gcc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", folder / "f.h"], check=True)
    seen, expected = [], []

    @ctypes.CFUNCTYPE(None, *[ctypes.c_uint] * 3, *[ctypes.c_size_t] * 2, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
    def record(*facts):
        lengths = map(len, expected[len(seen)][-1])
        seen.append((*facts[:-1], [ctypes.string_at(facts[-1][i], length) for i, length in enumerate(lengths)]))

    ctypes.c_void_p.in_dll(library, "on_launch").value = ctypes.cast(record, ctypes.c_void_p).value
    for sizes in [
        (0, 512),
        (1, 0),
        (1, 512),
        (7, 333),
        (3, 4096),
        (2, 262144),
        (2, 200001),
        (1, 10**7),
        (1, 2**31 + 1),
    ]:
        call = Call.tuned(kernel.spec.op, sizes)
        program = kernel._variants.program(kernel._variants.select(call))
        bound, scalars = program.bind(call), program.host.bind(call.symbols())([0.25])
        places = {"tensor": TENSORS, "workspace": [WORKSPACE + at for at, _ in bound.workspaces], "scalar": scalars}
        for planned in bound.launches:
            launch = planned.launch
            arguments = [
                struct.pack(
                    FORMATS[p.ctype], planned.integers[i] if p.kind == "integer" else places[p.kind][p.position]
                )
                for i, p in enumerate(launch.parameters)
            ]
            shape = (planned.grid, launch.block, launch.cluster, launch.shared_bytes)
            expected.append((*shape, STREAM, launch.overlaps_previous, arguments))
        assert exported.workspace_bytes(library, "f", *sizes) == bound.workspace_bytes
        assert exported.launch(library, "f", *TENSORS, *sizes, 0.25, WORKSPACE, STREAM) == 0
        assert seen == expected, sizes

    x, w, y, z = TENSORS
    for arguments, status in [
        ((x, w, y, z, -1, 512, 0.25, WORKSPACE), INVALID),
        ((x, w, y, z, 2**40, 2**40, 0.25, WORKSPACE), INVALID),
        ((0, w, y, z, 1, 512, 0.25, WORKSPACE), INVALID),
        ((x, w, x + 16, z, 1, 512, 0.25, WORKSPACE), INVALID),
        ((x, w, y, y, 1, 512, 0.25, WORKSPACE), INVALID),
        ((x, w, y, z, 1, 10**7, 0.25, 0), INVALID),
        ((x + 4, w, y, z, 1, 512, 0.25, WORKSPACE), MISALIGNED),
    ]:
        assert exported.launch(library, "f", *arguments, STREAM) == status
    assert seen == expected


def test_a_c_program_links_two_exports_with_no_python_and_no_warptune(tmp_path):
    exported.write(warptune.compile(REVERSE), "reverse", tmp_path)
    arguments = exported.write(warptune.compile(CENTRE), "centre", tmp_path)
    exported.nvcc(tmp_path, *arguments, "reverse.cu", "-I.", Path(__file__).with_name("two_exports.c"), "-o", "program")
    assert subprocess.check_output([tmp_path / "program"], env={}, text=True) == f"0 {INVALID} {INVALID}\n"


def test_a_kernels_source_compiles_with_nvcc_as_it_is(tmp_path):
    (tmp_path / "kernel.cu").write_text(warptune.compile(EXAMPLES / "per_token_fp8.yaml").source)
    exported.nvcc(tmp_path, "-arch=sm_90", "-cubin", "kernel.cu")
    assert b"warptune_0" in (tmp_path / "kernel.cubin").read_bytes()


@pytest.mark.long
@pytest.mark.parametrize("target", ["h100-sxm", "a100-80gb"])
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_exports_and_builds_with_no_warning(tmp_path, path, target):
    library = exported.build(kernel := warptune.compile(path, target=target), "f", tmp_path)
    call = Call.tuned(kernel.spec.op, kernel.spec.op.combinations[-1])
    bound = kernel._variants.program(kernel._variants.select(call)).bind(call)
    assert exported.workspace_bytes(library, "f", *call.sizes) == bound.workspace_bytes


@pytest.mark.long
def test_an_export_that_packs_fp4_builds_for_the_one_blackwell_that_it_targets(tmp_path):
    kernel = warptune.compile(EXAMPLES / "nvfp4.yaml", target="b200")
    files = export(kernel, "f", "f.h")
    assert "-arch=sm_100a" in files.header
    (tmp_path / "f.h").write_text(files.header)
    (tmp_path / "f.cu").write_text(files.source)
    exported.nvcc(tmp_path, "-arch=sm_100a", "-ptx", "f.cu")
    assert "e2m1x2" in (tmp_path / "f.ptx").read_text()


def test_the_files_state_their_flags_and_hold_none_of_the_users_text():
    kernel = warptune.compile(SPEC | {"sizes": {"T": 4, "H": 64}})
    assert c_prefix(kernel.spec, None) == "error"
    files = export(kernel, "f", "f.h")
    for text in (files.header, files.source):
        assert "nvcc --std=c++17 --fmad=false -arch=sm_90" in text
        assert text.isascii() and "#error" not in text
    with pytest.raises(warptune.ArgumentError, match="#include"):
        export(kernel, "f", 'a"b.h')
