"""`warptune doctor`: tries each thing that warptune needs from the machine."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path

import typer

import warptune
from warptune import DeviceError, WarptuneError
from warptune_compiler.targets import DEFAULT_TARGET
from warptune_runtime import driver, nvrtc
from warptune_runtime.paths import cache_dir, home_dir

from .connection import PROBE, server_url
from .options import Database, Json, Server
from .output import line, print_json

Finding = tuple[str, str]  # "ok" or "note", and what was found


def doctor(server: Server = None, db: Database = None, as_json: Json = False) -> None:
    """Check the compilers, the GPU, the folders and the database or service. Exits with 1 if one is broken."""
    url = server_url(server, db)
    checks: dict[str, Callable[[], Finding]] = {
        "warptune": lambda: ("ok", f"{warptune.__version__} on Python {platform.python_version()}"),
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
        raise typer.Exit(1)


def _nvrtc() -> Finding:
    nvrtc.library()  # a cached cubin would hide its absence
    nvrtc.compile_source(warptune.compile(PROBE, target=DEFAULT_TARGET).source, 90)
    return "ok", f"{nvrtc.compiler_version()} compiles kernels"


def _emulator() -> Finding:
    import numpy as np

    from warptune_runtime.emulator import host_compiler

    compiler, x = host_compiler(), np.arange(256, dtype=np.float32).reshape(4, 64)
    if not np.array_equal(warptune.compile(PROBE, target=DEFAULT_TARGET).emulate(x), x.sum(-1)):
        raise DeviceError(f"the emulator, built by {compiler}, gave a wrong sum; install g++ or set CXX")
    return "ok", f"{compiler} builds the emulator"


def _gpu() -> Finding:
    devices = driver.devices()
    if not devices:
        return "note", "none found: tuning here gives estimates. To measure, install NVIDIA driver 580 or later"
    try:
        import cupy

        with cupy.cuda.Device(devices[0].ordinal):
            x = cupy.arange(256, dtype="float32").reshape(4, 64)
            right = bool((warptune.compile(PROBE)(x).get() == x.get().sum(-1)).all())
    except WarptuneError:
        raise
    except Exception as error:  # CuPy's errors have no common base
        raise DeviceError(f"CuPy cannot use the GPU ({error}); install it with: pip install cupy-cuda13x") from None
    if not right:
        raise DeviceError(f"a test kernel gave a wrong sum on {devices[0].name}")
    models = "; ".join(f"{device.ordinal}: {device.name} (target {device.target.name})" for device in devices)
    return "ok", f"{models}; driver {devices[0].driver_version}"


def _folder(path: Path, variable: str) -> Finding:
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not nearest.is_dir():
        raise DeviceError(f"{nearest} is a file; set {variable} to a folder")
    if os.access(nearest, os.W_OK):
        return "ok", str(path)
    return "note", f"{path} is read-only, so nothing new is kept there; {variable} moves it"


def _database(db: str | None) -> Finding:
    from warptune_service.settings import load_settings
    from warptune_service.store.database import describe

    return "ok", describe(load_settings(db=db))


def _service(url: str) -> Finding:
    with warptune.Client(url) as client:
        workers = len(list(client.workers()))
        if not workers:
            return "note", f"{client.url} answers, but has no live worker; start `warptune worker`"
        return "ok", f"{client.url} answers; live workers: {workers}"
