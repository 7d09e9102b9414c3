"""Runs a command in this process."""

import contextlib
import io
import json
from typing import NamedTuple

from warptune_cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def warptune_command(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
    return Outcome(status, out.getvalue(), err.getvalue())
