"""The disk cache of compiled code. Any number of processes may share it, and it may be read-only.

An entry is its payload followed by a checksum of the key and payload. Loaders ignore what trails an ELF file, so
an entry can be run where it lies.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
from pathlib import Path

from warptune_compiler.core.errors import DeviceError

from .paths import cache_dir, write_atomically

FOLDER = "builds-v1"
DEFAULT_LIMIT_MB = 1024
_CHECKSUM_BYTES = 32


def key_of(*parts: str) -> str:
    return hashlib.sha256("".join(f"{len(part)}:{part}" for part in parts).encode()).hexdigest()[:40]


def limit_bytes() -> int:
    text = os.environ.get("WARPTUNE_CACHE_MB") or str(DEFAULT_LIMIT_MB)
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return math.ceil(float(text) * 2**20)
    raise DeviceError(f"WARPTUNE_CACHE_MB must be a positive number of megabytes, not {text[:40]!r}")


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.folder = (root or cache_dir()) / FOLDER

    def path(self, name: str) -> Path:
        return self.folder / name

    def get(self, name: str) -> bytes | None:
        """The payload, unless the entry is missing or damaged."""
        try:
            entry = self.path(name).read_bytes()
        except OSError:
            return None
        payload = entry[:-_CHECKSUM_BYTES]
        if entry[-_CHECKSUM_BYTES:] != _checksum(name, payload):
            return None
        with contextlib.suppress(OSError):
            os.utime(self.path(name))
        return payload

    def put(self, name: str, payload: bytes, executable: bool = False) -> bool:
        """False if the folder cannot be written."""
        limit, checksum = limit_bytes(), _checksum(name, payload)
        # Listing the folder is slow, so it happens about once for each 1/32 of the limit that is written.
        # The checksum serves as the random number: a counter would be lost by short-lived processes.
        if int.from_bytes(checksum[:8]) % limit < 32 * len(payload):
            self._trim(limit * 7 // 8 - len(payload))
        return write_atomically(self.path(name), payload + checksum, 0o777 if executable else 0o666)

    def _trim(self, room: int) -> None:
        """Keep the most recently used entries that fit."""
        entries = []
        with contextlib.suppress(OSError), os.scandir(self.folder) as listing:
            for entry in listing:
                with contextlib.suppress(OSError):
                    entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        for _, size, path in sorted(entries, reverse=True):
            room -= size
            if room < 0:
                with contextlib.suppress(OSError):
                    os.unlink(path)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()
