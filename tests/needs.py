import os

import pytest


def require(condition, reason):
    """Skip on a user's machine, but never in CI, which installs everything."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
