"""Which package may import which, read from the source, so that late imports count too."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[1] / "simest"
BASE = {
    "arrays",
    "display",
    "documents",
    "keywords",
    "errors",
    "sections",
    "fit_table",
    "methods",
    "survival",
    "__version__",
}
INPUT = {"model", "data"}
FITTING = {"simulation", "estimation"}
ALLOWED = {
    "model": set(),
    "data": set(),
    "nonmem": INPUT,
    "kernels": INPUT,
    "simulation": INPUT | {"kernels"},
    "estimation": INPUT | {"kernels", "simulation"},  # NPDE rank simulated observations
    "noncompartmental": {"data"},
    "study": INPUT | FITTING | {"noncompartmental", "nonmem"},
    "optimal_design": INPUT | FITTING | {"kernels", "study"},
    "store": set(),
    "analysis": INPUT | {"nonmem", "store", "study"},  # a predictive check reads the observations held in the study
    "report": INPUT | {"store", "analysis"},
    # An actor hears from the cache when it compiles. A run checks the report's settings first, and ends with it.
    "runner": {"kernels", "study", "optimal_design", "store", "analysis", "report"},
    "procedures": INPUT | FITTING | {"nonmem", "study", "optimal_design", "store", "runner", "analysis"},
    "cli": INPUT
    | FITTING
    | {"procedures", "nonmem", "study", "optimal_design", "store", "runner", "analysis", "report"},
}
HOMES = {
    "ray": {"runner"},
    "hydra": {"cli"},
    "omegaconf": {"cli"},
    "llvmlite": {"kernels"},
    "duckdb": {"analysis"},
    "matplotlib": {"report"},
}


def imports(node):
    """Yield the dotted name of everything imported, except for annotations."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "a relative import would escape this check"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def test_every_package_has_a_layer_and_rests_only_on_earlier_ones():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(ALLOWED)
    for k, allowed in enumerate(ALLOWED.values()):
        assert allowed <= set(list(ALLOWED)[:k])


@pytest.mark.parametrize("package", ALLOWED)
def test_a_package_imports_only_what_its_layer_allows(package):
    allowed, faults = BASE | ALLOWED[package] | {package}, []
    for path in (SOURCE / package).rglob("*.py"):
        for name in imports(ast.parse(path.read_text("utf-8"))):
            top, inner, *_ = (*name.split("."), "__version__")  # `import simest` itself loads nothing else
            if inner not in allowed if top == "simest" else package not in HOMES.get(top, {package}):
                faults.append(f"{path.relative_to(SOURCE)} imports {name}")
    assert not faults
