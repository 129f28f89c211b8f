"""Imports point one way, and only to the standard library."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

from tests.support.tools import PROJECT

# Each may import those on later lines, and nothing else in csa but its own package.
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"api", "mcp"},
    {"setup"},
    {"tasks"},
    {"launcher"},
    {"borrowing"},
    {"sandbox", "worktrees", "evidence"},
    {"changes"},
    {"providers", "git", "store", "scripted_model"},
    {"permissions", "verdict", "hints", "prompts"},
    {"system"},
    {"types"},
    {"errors", "scope"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
SOURCES = sorted((PROJECT / "csa").rglob("*.py"))


def part_of(path):
    return path.relative_to(PROJECT / "csa").parts[0].removesuffix(".py")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    wrong = [
        (str(path), name)
        for path in SOURCES
        for name in imports_of(path)
        if name.startswith("csa.") and name != "csa.__version__"
        if (target := name.split(".")[1]) != part_of(path) and DEPTH[target] <= DEPTH[part_of(path)]
    ]
    assert wrong == []


def module_of(path):
    return ".".join(path.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__")


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions count too."""
    modules = set(map(module_of, SOURCES))
    graph = {}
    for path in SOURCES:
        named = {name if name in modules else name.rpartition(".")[0] for name in imports_of(path)}
        graph[module_of(path)] = named & modules - {"csa", module_of(path)}
    assert "csa.launcher.rounds" in graph["csa.launcher.attempt"]
    TopologicalSorter(graph).prepare()


def test_the_map_names_every_part_in_order_and_only_files_that_exist():
    page = (PROJECT / "docs/architecture.md").read_text()
    mapped = re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)
    assert set(mapped) == set(map(part_of, SOURCES)) - LAYERS[0]
    assert mapped == sorted(mapped, key=DEPTH.get)
    for path in re.findall(r"`([a-z_/]+/(?:[a-z_]+\.\w+)?)`", page):
        assert (PROJECT / "csa" / path).exists() or (PROJECT / path).exists(), path


def test_only_the_standard_library_is_used():
    used = {name.partition(".")[0] for path in SOURCES for name in imports_of(path)}
    # The one other import is seen only by type checkers.
    assert used - sys.stdlib_module_names == {"csa", "typing_extensions"}


def test_nothing_outside_the_adapters_branches_on_a_provider():
    branch = re.compile(r"""(==|!=|\bin|\bcase)\s*[(\[{]?\s*["'](claude|codex|opencode|pi|cursor)["']""")
    assert [path for path in SOURCES if part_of(path) != "providers" and branch.search(path.read_text())] == []


def test_status_loads_nothing_slow(stub):
    stub.start("--schema", "none", prompt="result()")
    code = "import sys; from csa.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    argv = [sys.executable, "-S", "-c", code, "status", "--json", "--cwd", stub.repo]
    loaded = subprocess.check_output(argv, cwd=PROJECT, text=True).split()
    assert "csa.tasks.status" in loaded
    assert not {"subprocess", "dataclasses", "typing", "pathlib", "shutil", "ctypes", "csa.launcher"} & set(loaded)
