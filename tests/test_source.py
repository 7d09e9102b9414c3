"""Rules for the source that ships in the wheel."""

import ast
import re
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MOST_REUSED_CLASS_NAMES = 5


@pytest.fixture(scope="module")
def modules():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    paths = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    return {str(path.relative_to(ROOT)): ast.parse(path.read_text()) for path in paths}


def test_few_class_names_are_defined_twice(modules):
    places = defaultdict(list)
    for path, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(path)
    reused = {name: paths for name, paths in places.items() if len(paths) > 1}
    assert len(reused) <= MOST_REUSED_CLASS_NAMES, reused


def test_no_function_or_class_ships_only_for_tests_and_benchmarks(modules):
    """Judged by name: whatever they import from the product, the product must use or export too."""
    used = set()
    for node in (node for tree in modules.values() for node in ast.walk(tree)):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                used.add(name)
            case ast.FunctionDef(name=name, decorator_list=[ast.Call(func=ast.Attribute(attr="get" | "post")), *_]):
                used.add(name)  # a route
            case ast.alias(name=name, asname=str()):
                used.add(name)
    outside = set()
    for path in (path for folder in ("tests", "benchmarks", "harness") for path in (ROOT / folder).rglob("*.py")):
        for names in re.findall(r"^ *from warptune\S* import (\([^)]*\)|.*)", path.read_text(), re.MULTILINE):
            outside.update(re.findall(r"\w+", names))
    test_only = [
        f"{path}: {node.name}"
        for path, tree in modules.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in outside - used
    ]
    assert not test_only
