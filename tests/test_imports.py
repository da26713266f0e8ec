"""Imports run one way, and JAX is imported only for a run."""

import ast
import subprocess
import sys

import networkx as nx
import pytest
from known import ROOT

from isaxc.compilation import Runner
from isaxc.methods import METHODS

# A result's methods call the output that shows it, and the table of methods names their runners. Both import late.
LATE = {("results", "output"), ("methods", "runtime")}
MAY_IMPORT = {
    "model": set(),
    "kernels": set(),
    "data": {"model", "format_number"},
    "schedules": {"model", "data"},
    "frontend": {"model", "data", "schedules"},
    "analysis": {"model", "options", "schedules"},
    "backend": {"model", "analysis"},
}


@pytest.fixture(scope="module")
def imports():
    """Between the packages and modules at the top of isaxc."""
    graph = nx.DiGraph()
    for path in (ROOT / "isaxc").rglob("*.py"):
        own = path.relative_to(ROOT / "isaxc").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "isaxc":
                used = {f"{node.module}.{alias.name}".split(".")[1] for alias in node.names}
                graph.add_edges_from((own, other) for other in used - {own})
    return graph


def test_there_are_no_cycles(imports):
    assert not list(nx.simple_cycles(nx.restricted_view(imports, (), LATE)))


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_stage_imports_only_earlier_ones(imports, package):
    assert set(imports[package]) <= {"cache", "diagnostics", "extras", "limits", *MAY_IMPORT[package]}


def test_every_method_has_a_runner():
    assert all(issubclass(method.runner(), Runner) for method in METHODS.values())


def test_check_imports_no_jax():
    code = "import sys; from isaxc import cli; cli.exit_code(['check', sys.argv[1]]); print('jax' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, ROOT / "examples" / "ising.isx"], text=True)
    assert printed.endswith("False\n")


def test_small_exact_runs_import_neither_jax_nor_scipy():
    code = """if True:
        import sys
        from isaxc import cli
        for task in ("infer", "optimize"):
            for file in sys.argv[1:]:
                assert cli.exit_code([task, file]) == 0
        print({"jax", "numba", "scipy"} & sys.modules.keys())
    """
    files = [ROOT / "examples" / "pump.bif", ROOT / "examples" / "hmm.isx"]
    assert subprocess.check_output([sys.executable, "-c", code, *files], text=True).endswith("set()\n")
