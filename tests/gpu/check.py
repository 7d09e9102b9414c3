"""`make gpu-check`: the GPU tests, in parallel and within `--seconds`. Other arguments go to pytest."""

import argparse
import contextlib
import importlib.util
import os
import signal
import subprocess
import sys

from harness.journal import OUT_OF_TIME
from warptune_compiler.core.errors import DeviceError
from warptune_runtime.driver import get_device

LIMIT_SECONDS = 540
MAX_WORKERS = 12


def main(arguments):
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--seconds", type=float, default=LIMIT_SECONDS)
    options, arguments = parser.parse_known_args(arguments)
    try:
        device = get_device()
    except DeviceError as error:
        return f"gpu-check needs a GPU: {error}"
    if missing := [name for name in ("pytest", "xdist", "cupy", "torch") if not importlib.util.find_spec(name)]:
        return f"gpu-check needs {', '.join(missing)}: pip install --editable '.[test]' torch"
    print(f"{device.name}, driver {device.driver_version}\n{device.target}", flush=True)
    workers = min(MAX_WORKERS, len(os.sched_getaffinity(0)))
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-rfEs", "--tb=short", "--durations=5"]
    command += ["-n", str(workers), "--dist=worksteal", "--max-worker-restart=100", "--continue-on-collection-errors"]
    command += arguments if any(argument.startswith("tests") for argument in arguments) else ["tests/gpu", *arguments]
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    tests = subprocess.Popen(command, env=threads | os.environ, start_new_session=True)
    try:
        return tests.wait(options.seconds)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        tests.send_signal(signal.SIGINT)  # pytest still reports the failures so far
        with contextlib.suppress(subprocess.TimeoutExpired):
            tests.wait(5)
        with contextlib.suppress(ProcessLookupError):  # a worker that stayed would share the GPU with a benchmark
            os.killpg(tests.pid, signal.SIGKILL)
        print(f"gpu-check was stopped before its end; its limit is {options.seconds:.0f} s")
        return OUT_OF_TIME


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
