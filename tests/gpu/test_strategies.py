"""Each strategy and each kind of op on the device: right answers, and nothing for compute-sanitizer to find."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.gpu.strategy_cases import KINDS, check_on_gpu
from warptune_compiler.scheduling.strategies import STRATEGIES

TOOLS = ["memcheck", "racecheck"]
CLEAN = r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards"


@pytest.fixture(params=[*STRATEGIES, *KINDS])
def subject(request, device):
    if request.param == "cluster_row" and device.target.max_cluster == 1:
        pytest.skip("this GPU has no clusters")
    return request.param


def sanitize(tool, name, pytestconfig):
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")
    if not sanitizer:
        pytest.skip("compute-sanitizer is not installed")
    # The bindings probe for every driver function, and each miss would count as an error.
    options = ["--tool", tool, "--error-exitcode", "9", "--report-api-errors", "no", "--print-limit", "3"]
    if tool == "memcheck":
        options += ["--padding", "256"]  # or an overrun could land in the next allocation
    command = [sanitizer, *options, sys.executable, "-m", "tests.gpu.strategy_cases", name]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=100)
    if "Device not supported" in result.stdout:
        pytest.skip("compute-sanitizer does not support this device")
    return result.returncode, result.stdout[:2500] + result.stdout[2500:][-300:] + result.stderr[-1500:]


def test_a_strategy_or_kind_matches_the_reference(device, subject):
    check_on_gpu(subject, device)


@pytest.mark.parametrize("tool", TOOLS)
def test_the_sanitizer_finds_nothing_in_a_strategy_or_kind(tool, subject, pytestconfig):
    status, output = sanitize(tool, subject, pytestconfig)
    assert status == 0 and re.search(CLEAN, output), output


@pytest.mark.parametrize(("tool", "finding"), [("memcheck", "Invalid __global__"), ("racecheck", "Race reported")])
def test_the_sanitizer_finds_a_planted_bug(tool, finding, pytestconfig):
    _, output = sanitize(tool, tool, pytestconfig)
    assert finding in output and not re.search(CLEAN, output), output
