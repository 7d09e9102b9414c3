import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """Keep tests away from the user's database, caches and settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WARPTUNE_")]:
            patch.delenv(name)
        patch.setenv("WARPTUNE_HOME", str(tmp_path_factory.mktemp("home")))
        yield
