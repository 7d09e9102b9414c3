"""Adds to warptune-client the packages that lie outside this folder."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PARTS = ("cli", "compiler", "runtime")


class SiblingPackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for part in PARTS:
            name = f"warptune_{part}"
            # An sdist carries its own copy; a checkout has it next door.
            source = root / name if (root / "PKG-INFO").exists() else root.parent / part / name
            build_data["force_include"][str(source)] = name
