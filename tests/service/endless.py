"""Work for `bounded`, in a module with few imports so that its child starts quickly."""

import os

from warptune_compiler.core.errors import Problem, SpecError


def spin():
    while True:
        pass


def pid_unless(slow_pid):
    return spin() if os.getpid() == slow_pid else os.getpid()


def refuse():
    raise SpecError("bad", (Problem("program", "bad", 2, 3),))
