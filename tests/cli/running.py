"""Runs a command in this process, and ages a database."""

import contextlib
import io
import json
import sqlite3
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


def pretend_an_upgrade(path):
    """Leave every trial and result as a release that generated other code would have."""
    older = "record = json_set(record, '$.generator', 'older', '$.source_hash', 'other')"
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(f"UPDATE results SET stale_for = 'older', {older}")
        database.execute(f"UPDATE trials SET {older}")
