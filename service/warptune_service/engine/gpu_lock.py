"""One job at a time on a GPU, whichever process, user or database it comes from: sharing would spoil both timings."""

from __future__ import annotations

import contextlib
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

from warptune_compiler.core.errors import DeviceError

from .ledger import JobLedger

log = logging.getLogger(__name__)


@contextlib.contextmanager
def gpu_lock(folder: Path, uuid: str, ledger: JobLedger) -> Iterator[None]:
    """The kernel releases the lock when its holder dies."""
    descriptor = _open(folder / f"warptune-{uuid}.lock")
    try:
        if not _take(descriptor):
            log.info("waiting for another process to finish with the GPU", extra={"gpu": uuid})
            ledger.set_waiting("another process is using its worker's GPU")
            while not _take(descriptor):
                ledger.check()
                time.sleep(0.1)
            ledger.set_waiting(None)
        yield
    finally:
        os.close(descriptor)


def _open(path: Path) -> int:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # In a sticky folder, O_CREAT without O_EXCL is refused on another user's file.
        with contextlib.suppress(FileExistsError):
            created = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
            os.fchmod(created, 0o444)
            return created
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except OSError as error:
        raise DeviceError(f"cannot open the GPU's lock file {path}: {error.strerror}; set WARPTUNE_LOCK_DIR") from None


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
