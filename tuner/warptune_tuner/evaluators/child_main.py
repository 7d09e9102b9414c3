"""The child's side of `Child`: it answers calls until its parent stops it or dies."""

from __future__ import annotations

import ctypes
import os
import signal
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

from warptune_compiler.core.errors import WarptuneError
from warptune_runtime.errors import MachineError, names_a_shortage

from ..evaluation import Outcome

CLEAN_UP_SECONDS = 0.3  # between SIGTERM, on which a child removes its temporary files, and SIGKILL
_PR_SET_PDEATHSIG = 1


class ChildFailure(Exception):
    """The call hung or crashed, and the child is gone."""

    def __init__(self, outcome: Outcome, detail: str) -> None:
        super().__init__(detail)
        self.outcome, self.detail = outcome, detail


class _Terminated(BaseException):
    pass


def serve(descriptor: int) -> None:
    # A stopped child cannot notice that its parent has died, so the kernel is asked to wake it then.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    os.set_inheritable(descriptor, False)
    try:
        signal.signal(signal.SIGTERM, _unwind)
        _answer_calls(Connection(descriptor))
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def _unwind(*_: object) -> NoReturn:
    raise _Terminated


def _die_with_parent() -> None:
    os.read(0, 1)  # nothing is ever written, so this returns when the parent has gone
    os.killpg(0, signal.SIGTERM)
    time.sleep(CLEAN_UP_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _answer_calls(connection: Connection) -> None:
    """The first request makes the object, and each later one is the name and arguments of a method."""
    served = None
    while True:
        try:
            request = connection.recv()
            if served is None:
                served, result = request(), None
            else:
                result = getattr(served, request[0])(*request[1])
            connection.send(("result", result))
        except (EOFError, ConnectionError):
            return
        except WarptuneError as error:
            connection.send(("error", error))
        except (MemoryError, OSError) as error:
            cause = "out of memory" if isinstance(error, MemoryError) else str(error)
            connection.send(("error", MachineError(f"a child process failed: {cause}")))
        except ChildFailure as failure:
            connection.send(("crash", failure.detail))
        except Exception as error:
            if names_a_shortage(str(error)):
                connection.send(("error", MachineError(f"a child process failed: {error}")))
            else:
                connection.send(("crash", traceback.format_exc(limit=-4)))
