"""Rules on the shape of the code that the import contracts in pyproject.toml cannot state."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("tools", "bench", "gemdb")  # Each may import only those after it.


@pytest.fixture(scope="module")
def imports():
    """What each module imports, also inside functions and for type annotations alone."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    return {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}


def test_no_modules_import_each_other_in_a_circle(imports):
    circle = []
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
    assert not circle, " imports ".join(circle)


def test_imports_point_from_tools_to_bench_to_gemdb(imports):
    def level(module):
        return PACKAGES.index(module.partition(".")[0])

    pairs = [(module, other) for module, others in imports.items() for other in others]
    assert [(module, other) for module, other in pairs if level(other) < level(module)] == []


def test_no_class_name_is_used_twice():
    homes = defaultdict(list)
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path.relative_to(ROOT).as_posix())
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
