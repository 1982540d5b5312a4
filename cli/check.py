"""colorsweep check"""

from pathlib import Path

import numpy as np

from ..arrays.arguments import one_of
from ..arrays.rows import index_rows
from ..coloring import Coloring, check
from ..coloring.checking import MOST_NAMED
from ..coloring.files.storage import read_arrays
from ..meshes.mesh import ITEM_KINDS
from .color import constraint_rows, require_vertices_for_bending
from .summaries import show_conflicts, show_valid
from .terminal import announce_compiling, read_mesh


def _by_label(colors: np.ndarray, saved: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Named nodes are numbered as they appear, so the same graph may have come in another order."""
    if saved.shape != colors.shape or np.array_equal(saved, labels):
        return colors
    color_of, names = dict(zip(map(str, saved.tolist()), colors.tolist(), strict=True)), labels.tolist()
    if missing := [name for name in names if str(name) not in color_of]:
        raise ValueError(f"its labels are not those of the mesh: it has no color for {missing[0]!r}")
    return np.array([color_of[str(name)] for name in names], colors.dtype)


def run(
    file: Path, colors_file: Path, of: str | None, bending: bool, weld: bool, max_nodes: int | None
) -> int:
    announce_compiling()
    stored = read_arrays(colors_file)
    colors, saved_of = stored["colors"], str(stored.get("of", "vertices"))
    of = of or one_of(saved_of, f"{colors_file}: 'of'", ITEM_KINDS)
    bending = bending or (of == "vertices" and np.array_equal(stored.get("bending", False), True))
    mesh = read_mesh(file, weld=weld or np.array_equal(stored.get("weld", False), True), max_nodes=max_nodes)
    require_vertices_for_bending(of, bending)
    rows = constraint_rows(mesh, file, of)
    try:
        if rows is None:
            if "labels" in stored and mesh.labels is not None:
                colors = _by_label(colors, stored["labels"], mesh.labels)
            given = Coloring._with_overflow(colors) if "overflow" in stored else colors
            verdict = check(mesh, given, bending=bending)
        else:
            if "elements" in stored and not np.array_equal(
                index_rows(stored["elements"], "elements").table(), rows.table()
            ):
                raise ValueError(f"its elements are not the {of} of {file}, in colorsweep's order")
            given = Coloring(colors, clusters=stored["clusters"]) if "clusters" in stored else colors
            given = Coloring._with_overflow(colors) if "overflow" in stored else given
            verdict = check(rows, given, constraints=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{colors_file}: {error}") from error

    scope = f"{len(colors):,} {of}{', with bending' * bending}"
    if rows is not None and "clusters" in stored:
        scope = f"the clusters of {scope}, if each cluster is solved in turn by one thread"
    if "overflow" in stored:
        scope += f", if the overflow of {len(stored['overflow']):,} runs in turn"
    if verdict:
        show_valid(scope, len(np.unique(colors[colors >= 0])))
        return 0
    named = []
    for first, second in verdict.conflicts[:MOST_NAMED].tolist():
        labels = mesh.labels[[first, second]].tolist() if rows is None and mesh.labels is not None else None
        names = " (labelled {} and {})".format(*labels) if labels else ""
        named.append((f"{of} {first} and {second}{names}", colors[first]))
    show_conflicts(scope, len(verdict.conflicts), named)
    return 1
