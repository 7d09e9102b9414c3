import subprocess

import pytest

from harness.needs import needs_compiler
from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import libm_declarations
from warptune_compiler.cuda.prelude import FIRST_DTYPES, header, prelude_for
from warptune_runtime.emulator.build import SOURCES, TYPES, host_compiler


@pytest.mark.parametrize("dtype", DType)
def test_only_a_kernel_with_a_later_dtype_gets_the_lines_for_those(dtype):
    prelude = prelude_for(f"void f({dtype}* y, u32 m) {{ write_cluster(y, 0, 0, read_shared(y, 1)); }}")
    for line in ("decode has no branch", "encode has no branch", "st.shared::cluster.u16"):
        assert (line in prelude) == (dtype.value not in FIRST_DTYPES)


def test_a_type_with_no_branch_in_the_storage_helpers_does_not_compile():
    needs_compiler()
    later = [dtype.declaration for dtype in DType if dtype.value not in FIRST_DTYPES]
    parts = [
        libm_declarations(),
        '#include "shim.h"',
        "namespace wt {",
        *later,
        header("math.cuh"),
        header("storage.cuh"),
    ]
    parts += ["void f(u32* w, char16_t* v) { encode<char16_t, 1>(w, v); decode<char16_t>(w, 0); }}"]
    command = [host_compiler(), "-std=c++17", "-fsyntax-only", f"-I{SOURCES}", f"-I{TYPES.parent}", "-x", "c++", "-"]
    errors = subprocess.run(command, input="\n".join(parts), capture_output=True, text=True).stderr
    assert "decode has no branch" in errors and "encode has no branch" in errors
