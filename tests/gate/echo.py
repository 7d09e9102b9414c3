"""An object for a child process, with few imports so that it starts quickly."""

import ctypes
import os
import tempfile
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

    def signal_once(self, marker, number):
        """Gets the signal in mid-call, unless an earlier process did."""
        if not os.path.exists(marker):
            open(marker, "w").close()
            os.kill(os.getpid(), number)
            time.sleep(60)
        return "answered"

    def run_out(self):
        raise MemoryError

    def sleep_in_folder(self, parent):
        with tempfile.TemporaryDirectory(dir=parent):
            time.sleep(60)
