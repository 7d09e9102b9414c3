import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.needs import needs_compiler, require
from tests.docs.blocks import DOCS, blocks, write_file


@pytest.mark.long
def test_the_tutorial_runs_from_top_to_bottom(tmp_path):
    require(importlib.util.find_spec("torch"), "needs PyTorch")
    needs_compiler()
    # A lookup that misses only warns.
    script = ["import subprocess, warnings, warptune", "warnings.simplefilter('error', warptune.WarptuneWarning)"]
    for language, text in blocks(DOCS / "tutorial.md"):
        if language == "yaml":
            write_file(tmp_path, text)
        else:
            script.append({"python": text, "sh": f"subprocess.run(['sh', '-ec', {text!r}], check=True)"}[language])
    (tmp_path / "tutorial.py").write_text("\n".join(script))
    settings = {"WARPTUNE_HOME": str(tmp_path / "home"), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([sys.executable, "tutorial.py"], cwd=tmp_path, env=os.environ | settings, check=True)
    assert list((tmp_path / "ops").glob("*.yaml"))
