"""warptune-client, the distribution in sdk/."""

import ast
import json
import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distributions

import pytest
from packaging.requirements import Requirement

from harness import standin
from harness.fleet import STEADY, Fleet
from tests.sdk.specs import EXAMPLES

ROOT = EXAMPLES.parent
CLIENT, FULL = (tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT / "sdk", ROOT))
PACKAGES = ["sdk/warptune", "cli/warptune_cli", "compiler/warptune_compiler", "runtime/warptune_runtime"]
SERVER_SIDE = [
    "warptune_service",
    "warptune_tuner",
    "warptune_migrations",
    "cupy",
    "scipy",
    "pydantic",
    "rich",
    "psutil",
]

# What PyTorch's wheels on PyPI pin, directly or through cuda-toolkit, read from their metadata.
TORCH_PINS = {
    "2.8.0 and 2.9.1": ("cu12", {"nvidia-cuda-nvrtc-cu12": "12.8.93"}),
    "2.10.0": ("cu12", {"nvidia-cuda-nvrtc-cu12": "12.8.93", "cuda-bindings": "12.9.4"}),
    "2.11.0 and 2.13.0": ("cu13", {"nvidia-cuda-nvrtc": "13.0.88", "cuda-bindings": "13.0.3"}),
}


def ranges(requirements):
    return {requirement.name: requirement.specifier for requirement in map(Requirement, requirements)}


@pytest.mark.parametrize(("extra", "pins"), TORCH_PINS.values(), ids=TORCH_PINS)
def test_the_cuda_extras_admit_what_pytorch_pins(extra, pins):
    allowed = ranges(CLIENT["optional-dependencies"][extra])
    assert all(version in allowed[name] for name, version in pins.items())


def test_the_client_needs_part_of_what_the_full_install_does_and_caps_nothing():
    needs = ranges(CLIENT["dependencies"])
    assert set(needs) < set(ranges(FULL["dependencies"]))
    assert all(bound.operator == ">=" for specifier in needs.values() for bound in specifier)
    assert (CLIENT["scripts"], CLIENT["requires-python"]) == (FULL["scripts"], FULL["requires-python"])


def test_each_module_imports_only_what_the_client_installs():
    # PyTorch brings SymPy.
    declared = {name.removeprefix("py") for name in ranges(CLIENT["dependencies"])} | {"torch", "sympy", "cuda"}
    allowed = declared | sys.stdlib_module_names | {package.split("/")[1] for package in PACKAGES}
    others = set()
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.parse(path.read_text()).body:  # an import inside a function fails only for those who need it
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            others |= {(path.name, name) for name in names if name.partition(".")[0] not in allowed}
    assert others == {("cupy_arrays.py", "cupy")}  # imported only when a CuPy array comes


def test_without_the_server_side_a_command_works_or_says_what_it_needs(tmp_path):
    script = f"""
import contextlib, sys
sys.modules.update(dict.fromkeys({SERVER_SIDE}))
from warptune_cli.main import main
for arguments in (["show", sys.argv[1]], ["serve"], ["tune", sys.argv[1]], ["token", "list"]):
    try:
        main(arguments)
    except SystemExit as exit:
        print("exit", exit.code, file=sys.stderr)
"""
    environment = {name: value for name, value in os.environ.items() if name != "WARPTUNE_URL"}
    command = [sys.executable, "-c", script, EXAMPLES / "bias_gelu.yaml"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    shown, *refused = done.stderr.splitlines()
    assert "__global__" in done.stdout and shown == "exit 0"
    assert refused[1::2] == ["exit 1"] * 3 and all("needs the full install" in line for line in refused[::2])


class Environment:
    """A new virtual environment, with not even pip in it."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "env/bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self.variables["WARPTUNE_CACHE_DIR"] = str(folder / "cache")

    def run(self, *command, check=True, **variables):
        done = subprocess.run(command, cwd=self.folder, env=self.variables | variables, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def pip(self, *arguments):
        self.run(sys.executable, "-m", "pip", "--python", self.python, "--quiet", *arguments)

    def warptune(self, *arguments, **options):
        return self.run(self.python.with_name("warptune"), *arguments, **options)

    def installed(self):
        return {
            found.name: found for found in distributions(path=map(str, self.folder.glob("env/lib/*/site-packages")))
        }

    def check(self, name, driver):
        variables = standin.environment(self.folder / "driver", version=driver)
        paths = {name: variables[name] for name in ("LD_LIBRARY_PATH", "STANDIN_VERSION")} | {"PYTHONPATH": str(ROOT)}
        self.run(self.python, "-m", "tests.sdk.light_client", name, **paths)


@pytest.mark.long
def test_beside_pytorchs_cuda_12_packages_it_changes_none_stays_small_and_does_its_work(tmp_path):
    env, (_, pins) = Environment(tmp_path), TORCH_PINS["2.10.0"]
    env.pip("install", *(f"{name}=={version}" for name, version in pins.items()))
    before = {name: found.version for name, found in env.installed().items()}
    env.pip("install", f"{ROOT / 'sdk'}[cu12]")
    after = env.installed()
    assert before == {name: after[name].version for name in before}
    added = [found for name, found in after.items() if not name.startswith(("numpy", "nvidia-", "cuda-"))]
    megabytes = sum(file.locate().stat().st_blocks * 512 for found in added for file in found.files) / 1e6
    print(f"{len(added)} packages take {megabytes:.1f} MB on disk")
    assert megabytes <= 30

    env.check("calls_and_emulates", driver=12040)
    env.check("compiles_every_example", driver=12040)
    assert "needs the full install" in env.warptune("serve", check=False).stderr
    findings = json.loads(env.warptune("doctor", "--json").stdout)
    assert "12.8.93" in findings[1]["detail"]
    with Fleet(tmp_path, **STEADY) as fleet:
        fleet.serve(workers=True)
        server = ("--server", str(fleet.http.base_url))
        env.warptune("tune", EXAMPLES / "bias_gelu.yaml", "--trials", "2", *server)
        env.warptune("bundle", "-o", "kernels.json", *server)
    assert "is warm" in env.warptune("warm", "kernels.json").stdout


@pytest.mark.long
def test_a_wheel_an_sdist_and_a_git_url_install_the_same_client(tmp_path):
    env = Environment(tmp_path)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-d", tmp_path / "dist"], cwd=ROOT / "sdk", check=True)
    (wheel,), (sdist,) = tmp_path.glob("dist/*.whl"), tmp_path.glob("dist/*.tar.gz")
    files = {path: package for package in PACKAGES for path in (ROOT / package).rglob("*") if path.is_file()}
    sources = {
        str(path.relative_to((ROOT / package).parent)) for path, package in files.items() if path.suffix != ".pyc"
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == sources
    for origin in (
        wheel.as_uri(),
        sdist.as_uri(),
        f"git+file://localhost{ROOT}#subdirectory=sdk",
    ):  # old pip needs a host
        env.pip("install", f"warptune-client[cu13] @ {origin}")
        env.check("calls_and_emulates", driver=13000)
        env.pip("uninstall", "--yes", "warptune-client")
