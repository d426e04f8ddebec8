"""Properties of the import graph that `lint-imports` does not check."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import grimp

from tests.servers import REPO_ROOT


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("emospace_server", cache_dir=None)
    dependencies = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(dependencies).static_order())) == len(graph.modules) > 200


def test_public_class_names_are_unique():
    paths_by_name = defaultdict(list)
    for path in (REPO_ROOT / "emospace_server").rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                paths_by_name[node.name].append(path.name)
    assert {name: paths for name, paths in paths_by_name.items() if len(paths) > 1} == {}
