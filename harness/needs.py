import os
import shutil

import pytest


def require(condition, reason):
    """Skip on a user's machine, but never in CI, which installs everything."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def needs_compiler():
    require(shutil.which("c++") or shutil.which("g++"), "needs a C++ compiler")
