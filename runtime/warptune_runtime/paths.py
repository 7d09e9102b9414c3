"""Where warptune keeps its files."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def home_dir() -> Path:
    if home := os.environ.get("WARPTUNE_HOME"):
        return Path(home).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("warptune")


def cache_dir() -> Path:
    if folder := os.environ.get("WARPTUNE_CACHE_DIR"):
        return Path(folder).expanduser().absolute()
    return home_dir() / "cache"


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> bool:
    """Readers see all of `data` or none of it. False if the folder is read-only or full."""
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        os.replace(partial, path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
        return False
    return True
