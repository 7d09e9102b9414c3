import runpy

import pytest

import warptune

OPS = """
import warptune
import warptune as wt
from warptune import op as kernel

H, EPS = 4 * 2**4, 1e-6
COMMON: dict = {"sizes": dict(T=(1, H // 2), H=H), "math": "fast"}

@warptune.op(**COMMON, name=f"norm_{H}")
def norm(x: "f32[T, H]", eps=EPS, *, shift=-EPS):
    return x * rsqrt(mean(x * x, -1, keepdims=True) + eps) + shift

class Layer:
    @wt.op
    def double(x: "f32[8]"):  # größe
        return 2 * x

@kernel(sizes={"N": 4})
def total(x: "f32[N]"):
    return sum(x)

def helper(x):
    return x
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_reading_a_file_gives_the_specs_that_running_it_would(tmp_path, encoding, newline):
    path = tmp_path / "ops.py"
    path.write_text(OPS, encoding, newline=newline)
    ran = runpy.run_path(str(path))
    expected = [ran["norm"], ran["Layer"].double, ran["total"]]
    path.write_text(f"raise SystemExit\n{OPS}", encoding, newline=newline)
    assert warptune.read_ops(path) == expected


@pytest.mark.parametrize(
    ("before", "value"),
    [
        ("", "int(input())"),
        ("from config import N", "N"),
        ("N = 4\nif fast: N = 8", "N"),
        ("N = [4]\nN.append(8)", "N"),
        ("N = [4]\nN[0] = 8", "N"),
        ("N = 4\ndef make(N):\n def inner(): pass", "N"),
        ("", "9**9**9"),
        ("", "[4] * 10**12"),
    ],
)
def test_a_value_that_only_running_would_give_is_named_and_the_other_ops_are_read(tmp_path, before, value):
    functions = [f'@warptune.op(sizes={{"N": {size}}})\ndef f(x: "f32[N]"):\n return -x' for size in (value, 4)]
    (tmp_path / "ops.py").write_text("\n".join([before, *functions]))
    error, spec = warptune.read_ops(tmp_path / "ops.py")
    assert f"line {before.count(chr(10)) + 2}: the file is not run" in str(error) and spec.name == "f"


def test_a_file_that_is_not_python_names_its_line(tmp_path):
    (tmp_path / "ops.py").write_text("\ndef f(:\n")
    with pytest.raises(warptune.SpecError, match=r"ops\.py, line 2"):
        warptune.read_ops(tmp_path / "ops.py")
