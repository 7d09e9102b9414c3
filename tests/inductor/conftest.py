import importlib.util

import pytest

from harness.needs import require


@pytest.fixture(autouse=True)
def torch(monkeypatch):
    """PyTorch, with nothing compiled, and no source of schedules in the environment."""
    require(importlib.util.find_spec("torch"), "needs PyTorch")
    import torch

    monkeypatch.delenv("WARPTUNE_URL", raising=False)
    monkeypatch.delenv("WARPTUNE_BUNDLE", raising=False)
    torch.manual_seed(0)
    torch.compiler.reset()
    return torch
