"""Every test here is marked `gpu`, has a time limit, and cannot spoil the next one."""

import faulthandler
import os
import sys
from pathlib import Path

import pytest

from warptune_runtime import driver
from warptune_runtime.errors import DriverError

TIMEOUT_SECONDS = 120


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(scope="session")
def device():
    return driver.get_device()


@pytest.fixture(autouse=True)
def contained(device, pytestconfig):
    """Python cannot interrupt a hung kernel or mend a faulted context, so the worker ends and xdist replaces it."""
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        terminal = os.dup(sys.__stderr__.fileno())
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True, file=terminal)
    yield
    try:
        driver.synchronize(device)
    except DriverError as error:
        if "PYTEST_XDIST_WORKER" not in os.environ:
            raise
        os.write(terminal, f"\n{os.environ['PYTEST_CURRENT_TEST']}: {error}\n".encode())
        os._exit(1)
    finally:
        faulthandler.cancel_dump_traceback_later()
        os.close(terminal)
