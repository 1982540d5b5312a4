"""Layers, docstring examples, the manual's code and the examples."""

import ast
import doctest
import importlib
import re

import networkx
import pytest

from colorsweep.runtime.compiling import LAYERS

from .conftest import ROOT, code_of

SOURCES = [path.relative_to(ROOT) for layer in LAYERS for path in sorted((ROOT / layer).rglob("*.py"))]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def module_of(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def imports():
    """From each module to all that it imports, inside functions too. Ours are named without `colorsweep`."""
    graph, ours = networkx.DiGraph(), set(map(module_of, SOURCES))
    for path in SOURCES:
        for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph.add_edges_from((module_of(path), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = (
                    [*path.parts[: -node.level], *filter(None, [node.module])]
                    if node.level
                    else [node.module]
                )
                for name in (".".join([*base, alias.name]) for alias in node.names):
                    graph.add_edge(
                        module_of(path), ".".join(base) if node.level and name not in ours else name
                    )
    return graph


def test_a_folder_imports_only_from_those_before_it(imports):
    pairs = {tuple(name.split(".")[0] for name in edge) for edge in imports.edges}
    assert ("solver", "coloring") in pairs
    assert [(a, b) for a, b in pairs if b in LAYERS and LAYERS.index(a) < LAYERS.index(b)] == []


SOLVER_ORDER = """vectors errors state sweeps linear distributed elements model particles contact settings
    running checkpoints base stepping xpbd vbd implicit choice simulation loading""".split()  # noqa: SIM905


def test_a_part_of_the_solver_imports_only_from_those_before_it(imports):
    def rank(module):
        return SOLVER_ORDER.index(module.split(".")[1])

    inside = [edge for edge in imports.edges if all(name.startswith("solver.") for name in edge)]
    assert ("solver.xpbd.plan", "solver.stepping.plan") in inside
    assert [(user, used) for user, used in inside if rank(user) < rank(used)] == []


def test_imports_form_no_circle(imports):
    assert imports.has_edge("runtime.devices", "runtime.cuda.backend")
    assert [part for part in networkx.strongly_connected_components(imports) if len(part) > 1] == []


def test_only_the_runtime_touches_the_compilers_internals(imports):
    internal = re.compile(r"(llvmlite|cuda|numba_cuda|rmm)\b|numba\.(?!types$|extending\.overload$)")
    assert {module.split(".")[0] for module, name in imports.edges if internal.match(name)} == {"runtime"}


def test_solvers_know_no_kind_of_element_by_name(imports):
    names = "spring", "hinge", "plate", "triangle", "tetrahedron", "custom"
    names += "sheet", "weave", "strain_limit", "seam", "tether", "pressure", "wind"
    names += "plate_kernels", "curvature", "seam_hinge"
    names += "quadratic", "vertex_volume", "tendon", "outer_faces"
    kinds = {f"solver.elements.{name}" for name in names}
    users = {module for kind in kinds for module in imports.predecessors(kind)}
    makers = {"solver.model.makers", "solver.model.model", "solver.model.changes"}
    makers |= {"solver.model.stitches", "solver.model.seams", "solver.model.onsets"}
    makers |= {"solver.model.solids", "solver.model.midpoints"}
    assert users - kinds == {*makers, "solver.checkpoints.version1"}


@pytest.mark.parametrize(
    "path", [p for p in SOURCES if ">>>" in (ROOT / p).read_text(encoding="utf-8")], ids=str
)
def test_docstring_examples(path):
    module = importlib.import_module(".".join(["colorsweep", *path.with_suffix("").parts]))
    result = doctest.testmod(module)
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.cuda] * ('"cuda"' in code_of(page)))
        for page in PAGES
        if code_of(page) and page.name != "mpi.md"  # That one runs in coloring/on_ranks/.
    ],
)
def test_the_manuals_code_runs(page, request, monkeypatch, tmp_path):
    if '"cuda"' in code_of(page):
        request.getfixturevalue("cuda")
    monkeypatch.chdir(tmp_path)
    exec(compile(code_of(page), str(page), "exec"), {"__name__": "manual"})


@pytest.mark.parametrize(
    "layer", [*LAYERS[1:], "coloring.distributed", "solver.distributed", "solver.vectors"]
)
def test_the_manual_lists_every_public_name(layer):
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    assert set(importlib.import_module(f"colorsweep.{layer}").__all__) - listed == set()


def test_the_manuals_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                page
            )


def test_the_commands_choices_are_the_librarys():
    """The command repeats them, so that --help imports no Numba."""
    from colorsweep.cli import app
    from colorsweep.coloring.serial.efforts import EFFORTS
    from colorsweep.coloring.serial.orderings import ORDERINGS
    from colorsweep.meshes.mesh import ITEM_KINDS

    assert (tuple(app.Items), list(app.Effort)) == (ITEM_KINDS, [*EFFORTS])
    assert list(app.Algorithm) == [*ORDERINGS, "parallel"]


def test_a_benchmark_rewrites_only_its_own_tables():
    from benchmarks.__main__ import with_tables

    page = "A\n<!-- benchmarks.a -->\nold\n<!-- end -->\nB\n<!-- benchmarks.b -->\nkept\n<!-- end -->\n"
    table = "Title\n\n| x |\n|---|\n| 1 |\n"
    noisy = "Warp says hello\n\n" + table.replace("| 1", "and between rows\n| 1")
    assert with_tables(page, "a", noisy) == page.replace("old\n", table)
    with pytest.raises(ValueError, match="no table"):
        with_tables(page, "b", "(warp is not installed)\n")
