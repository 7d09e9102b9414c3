import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.gate.echo import Echo
from warptune_compiler.core.errors import DeviceError
from warptune_runtime.errors import MachineError
from warptune_tuner.evaluators.child import Child, ChildFailure, retrying


@pytest.fixture
def child():
    child = Child(Echo)
    yield child
    child.stop()


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


def test_a_hang_or_a_crash_costs_the_process_and_an_ordinary_error_does_not(child):
    first = child.call("pid", timeout=30)
    with pytest.raises(DeviceError, match="no such device"):
        child.call("refuse", timeout=30)
    assert child.call("pid", timeout=30) == first != os.getpid()
    with pytest.raises(ChildFailure) as hang:
        child.call("sleep", 60, timeout=0.1)
    assert hang.value.outcome == "timeout" and not is_alive(first)
    with pytest.raises(ChildFailure, match=r"Segmentation fault.*last words") as crash:
        child.call("crash", timeout=30)
    assert crash.value.outcome == "fault"


def test_a_child_that_cannot_start_is_the_machines_fault():
    with pytest.raises(MachineError, match="could not start"):
        Child(os.abort).call("pid", timeout=30)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_child_that_is_killed_or_stopped_in_a_call_is_replaced(child, tmp_path, number):
    assert retrying(lambda: child.call("signal_once", tmp_path / "marker", number, timeout=30)) == "answered"


def test_a_child_that_died_while_idle_is_replaced_whatever_killed_it(child):
    first = child.call("pid", timeout=30)
    os.kill(first, signal.SIGSEGV)
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    assert retrying(lambda: child.call("pid", timeout=30)) != first


def test_no_memory_is_the_machines_fault(child):
    with pytest.raises(MachineError, match="out of memory"):
        child.call("run_out", timeout=30)


def test_a_check_ends_a_call_and_the_child_removes_its_files(child, tmp_path, monkeypatch):
    def check():
        if any(tmp_path.iterdir()):
            raise InterruptedError

    monkeypatch.setattr("warptune_tuner.evaluators.child.CLEAN_UP_SECONDS", 30)
    pid = child.call("pid", timeout=30)
    with pytest.raises(InterruptedError):
        child.call("sleep_in_folder", tmp_path, timeout=60, check=check)
    assert not is_alive(pid) and not any(tmp_path.iterdir())


@pytest.mark.parametrize("stopped", [False, True])
def test_a_child_ends_when_its_parent_is_killed(stopped):
    script = (
        "from tests.gate.echo import Echo; from warptune_tuner.evaluators.child import Child; child = Child(Echo)\n"
        "print(child.call('pid', timeout=30), flush=True); "
        + ("import time; time.sleep(60)" if stopped else "child.call('sleep', 60, timeout=60)")
    )
    parent = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=Path(__file__).parents[2])
    with closing(parent.stdout):
        pid = int(parent.stdout.readline())
    if stopped:
        os.kill(pid, signal.SIGSTOP)
    parent.kill()
    parent.wait()
    deadline = time.monotonic() + 20
    while is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(pid)
