"""`warptune doctor`: tries each thing that warptune needs from the machine."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

import warptune
from warptune import DeviceError, WarptuneError
from warptune_compiler.core.targets import DEFAULT_TARGET
from warptune_runtime import driver, launch, nvrtc
from warptune_runtime.copies import copy_program
from warptune_runtime.cuda_packages import cuda_release
from warptune_runtime.paths import cache_dir, home_dir

from . import options
from .connection import PROBE, server_url
from .install import is_full_install
from .output import line, print_json

Finding = tuple[str, str]  # "ok" or "note", and what was found


@click.command()
@options.server
@options.db
@options.as_json
def doctor(server: str | None, db: str | None, as_json: bool) -> None:
    """Check the compilers, the GPU, the folders and the database or service. Exits with 1 if one is broken."""
    url = server_url(server, db)
    kind = "" if is_full_install() else " (warptune-client)"
    checks: dict[str, Callable[[], Finding]] = {
        "warptune": lambda: ("ok", f"{warptune.__version__}{kind} on Python {platform.python_version()}"),
        "NVRTC": _nvrtc,
        "C++ compiler": _emulator,
        "GPU": _gpu,
        "home": partial(_folder, home_dir(), "WARPTUNE_HOME"),
        "cache": partial(_folder, cache_dir(), "WARPTUNE_CACHE_DIR"),
        "service" if url else "database": partial(_service, url) if url else partial(_database, db),
    }
    findings = []
    for name, check in checks.items():
        try:
            status, detail = check()
        except (WarptuneError, OSError) as error:
            status, detail = "failed", str(error)
        findings.append({"check": name, "status": status, "detail": detail})
        if not as_json:
            print(f"{status:<7}{name:<14}{line(detail)}", flush=True)
    if as_json:
        print_json(findings)
    if any(finding["status"] == "failed" for finding in findings):
        sys.exit(1)


def _nvrtc() -> Finding:
    nvrtc.library()  # a cached cubin would hide its absence
    nvrtc.compile_source(warptune.compile(PROBE, target=DEFAULT_TARGET).source, 90)
    return "ok", f"{nvrtc.compiler_version()} compiles kernels"


def _emulator() -> Finding:
    import numpy as np

    from warptune_runtime.emulator import host_compiler

    try:
        compiler = host_compiler()
    except DeviceError as error:
        if is_full_install():
            raise
        return "note", f"only Kernel.emulate needs one: {error}"
    x = np.arange(256, dtype=np.float32).reshape(4, 64)
    if not np.array_equal(warptune.compile(PROBE, target=DEFAULT_TARGET).emulate(x), x.sum(-1)):
        raise DeviceError(f"the emulator, built by {compiler}, gave a wrong sum; install g++ or set CXX")
    return "ok", f"{compiler} builds the emulator"


def _gpu() -> Finding:
    devices = driver.devices()
    if not devices:
        lost = (
            "tuning here gives estimates. To measure" if is_full_install() else "kernels can only be emulated. To call"
        )
        return "note", f"none found: {lost}, install NVIDIA driver {cuda_release().driver} or later"
    if is_full_install():
        _run_probe(devices[0])
    else:  # with no array library to count on, loading a kernel shows that the driver takes this NVRTC's code
        launch.load(copy_program(devices[0].target.arch), devices[0]).unload()
    models = "; ".join(f"{device.ordinal}: {device.name} (target {device.target.name})" for device in devices)
    return "ok", f"{models}; driver {devices[0].driver_version}"


def _run_probe(device: driver.Device) -> None:
    try:
        import cupy

        with cupy.cuda.Device(device.ordinal):
            x = cupy.arange(256, dtype="float32").reshape(4, 64)
            right = bool((warptune.compile(PROBE)(x).get() == x.get().sum(-1)).all())
    except WarptuneError:
        raise
    except Exception as error:  # CuPy's errors have no common base
        raise DeviceError(f"CuPy cannot use the GPU ({error}); install it with: pip install cupy-cuda13x") from None
    if not right:
        raise DeviceError(f"a test kernel gave a wrong sum on {device.name}")


def _folder(path: Path, variable: str) -> Finding:
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not nearest.is_dir():
        raise DeviceError(f"{nearest} is a file; set {variable} to a folder")
    if os.access(nearest, os.W_OK):
        return "ok", str(path)
    return "note", f"{path} is read-only, so nothing new is kept there; {variable} moves it"


def _database(db: str | None) -> Finding:
    if db is None and not is_full_install():
        return "note", "none in warptune-client; give --server or set WARPTUNE_URL to check a service"
    from warptune_service.settings import load_settings
    from warptune_service.store.database import describe

    return "ok", describe(load_settings(db=db))


def _service(url: str) -> Finding:
    with warptune.Client(url) as client:
        workers = len(list(client.workers()))
        if not workers:
            return "note", f"{client.url} answers, but has no live worker; start `warptune worker`"
        return "ok", f"{client.url} answers; live workers: {workers}"
