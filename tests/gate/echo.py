"""An object for a child process, with few imports so that it starts quickly."""

import ctypes
import os
import time

from warptune_runtime.errors import DriverError


class Echo:
    def pid(self):
        return os.getpid()

    def sleep(self, seconds):
        time.sleep(seconds)

    def crash(self):
        os.write(2, b"last words")
        ctypes.string_at(0)

    def refuse(self):
        raise DriverError("no such device", 101)
