"""Shared code lives in tests/support: nothing imports a test, and no test imports a benchmark."""

import ast

import pytest

from command import ROOT, SUPPORT

TESTS = sorted((ROOT / "tests").rglob("*.py"))
BENCHMARKS = sorted((ROOT / "bench").glob("*.py"))


def imported_names(path):
    """The top-level modules that the file imports, also inside functions."""
    modules = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules += [node.module] if node.module else [alias.name for alias in node.names]
    return {module.partition(".")[0] for module in modules}


def forbidden_imports(paths, forbidden):
    names = {"bench", "tests"} | {path.stem for path in forbidden}
    return [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in sorted(imported_names(path) & names)
    ]


def test_nothing_imports_a_test():
    tests = [path for path in TESTS if path.parent != SUPPORT]
    assert forbidden_imports(TESTS + BENCHMARKS, tests) == []


def test_no_test_imports_a_benchmark():
    assert forbidden_imports(TESTS, BENCHMARKS) == []


def test_modules_that_hold_no_tests_are_in_support():
    others = [path for path in TESTS if not path.name.startswith(("test_", "conftest."))]
    assert others == sorted(SUPPORT.glob("*.py"))


@pytest.mark.parametrize("folder", [SUPPORT, ROOT / "bench"], ids=lambda folder: folder.name)
def test_a_module_is_named_for_what_it_holds(folder):
    assert not {path.stem for path in folder.glob("*.py")} & {"helpers", "utils", "misc"}


def test_no_benchmark_shadows_a_module_of_support():
    """A script's own folder comes first on its path."""
    assert [path.name for path in BENCHMARKS if (SUPPORT / path.name).exists()] == []
