"""A stand-in `libcuda.so.1` behind the real bindings. A process picks its driver as it starts, so tests use a child."""

import ctypes
import importlib
import json
import os
import pickle
import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from warptune_runtime.paths import cache_dir

ROOT = Path(__file__).parents[1]
SOURCE = Path(__file__).with_suffix(".cpp")


def environment(folder, **settings):
    """Build the library in `folder`. Settings: devices, init_error, name, arch, version, max_cluster."""
    library = Path(folder, "libcuda.so.1")
    if not library.exists() or library.stat().st_mtime < SOURCE.stat().st_mtime:
        from warptune_runtime.emulator.build import host_compiler

        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_name(f"partial-{os.getpid()}")
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
        subprocess.run([host_compiler(), *flags, SOURCE, "-o", partial], check=True)
        partial.replace(library)

    def prepend(name, path):
        return os.pathsep.join(filter(None, [str(path), os.environ.get(name)]))

    return {
        **os.environ,
        **{f"STANDIN_{name.upper()}": str(value) for name, value in settings.items()},
        "LD_LIBRARY_PATH": prepend("LD_LIBRARY_PATH", folder),
        "PYTHONPATH": prepend("PYTHONPATH", ROOT),
    }


def run(function, *arguments, **settings):
    """Call a module-level function in a child that has the stand-in, and give back its result or its exception."""
    job = pickle.dumps((function.__code__.co_filename, function.__name__, arguments))
    env = environment(cache_dir().parent / "standin", **settings)
    child = subprocess.run([sys.executable, "-m", __spec__.name], input=job, env=env, capture_output=True, timeout=300)
    assert child.returncode == 0, child.stderr.decode(errors="replace")
    result, error = pickle.loads(child.stdout)
    if error:
        error.add_note(child.stderr.decode(errors="replace"))
        raise error
    return result


@dataclass(frozen=True)
class RecordedLaunch:
    name: str
    device: int
    grid: int
    block: int
    cluster: int
    shared_bytes: int
    stream: int
    overlaps_previous: bool
    arguments: list[bytes]  # as long as the cubin says that each parameter is


class Recorder:
    """The stand-in's log and controls, inside the child."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.library.standin_log.restype = ctypes.c_char_p

    def calls(self, name):
        """The recorded calls of one driver function, as dicts."""
        records = map(json.loads, self.library.standin_log().splitlines())
        return [record for record in records if record.pop("call") == name]

    def launches(self):
        return [
            RecordedLaunch(**{**record, "arguments": [bytes.fromhex(text) for text in record["arguments"]]})
            for record in self.calls("cuLaunchKernelEx")
        ]

    def clear(self):
        self.library.standin_clear()

    def set_recording(self, on):
        self.library.standin_set_recording(int(on))

    def set_capturing(self, stream, on):
        self.library.standin_set_capturing(ctypes.c_uint64(stream), int(on))

    def set_owner(self, address, ordinal):
        """Any other address is device 0's. None stands for host memory."""
        self.library.standin_set_owner(ctypes.c_uint64(address), -1 if ordinal is None else ordinal)

    def set_launch_error(self, code):
        self.library.standin_set_launch_error(code)


def _serve():
    path, name, arguments = pickle.load(sys.stdin.buffer)
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        module_name = ".".join(Path(path).relative_to(ROOT).with_suffix("").parts)
        outcome = getattr(importlib.import_module(module_name), name)(*arguments), None
    except BaseException as error:
        traceback.print_exc()
        outcome = None, error if isinstance(error, Exception) else AssertionError(str(error))
    with answer:
        pickle.dump(outcome, answer)


if __name__ == "__main__":
    _serve()
