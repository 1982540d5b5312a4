"""colorsweep check"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..coloring import Coloring, check, color_constraints
from ..coloring.bending import is_cut_by_solver
from ..coloring.checking import MOST_NAMED
from ..meshes import Mesh
from ..meshes.mesh import item_rows
from ..meshes.welding import welded
from .color import constraint_rows, require_vertices_for_bending
from .matching import Match, matched
from .numberings import file_numbers
from .renumbering import DERIVED_KINDS, renumbered
from .saved import SavedColoring, read_saved
from .summaries import show_conflicts, show_valid
from .terminal import announce_compiling, note, read_mesh, say


def _is_whole(match: Match, saved: SavedColoring) -> bool:
    return match.count == len(match.saved_items) == len(saved.colors) and not match.numbering.is_welded


def _as_colored(saved: SavedColoring, mesh: Mesh, of: str) -> tuple[Mesh, Match]:
    """Match the file to the mesh, welded if only that fits. A renumbered file doesn't say that it was."""
    match = matched(saved, mesh, of)
    can_weld = saved.is_ours and mesh.points is not None and mesh.vertex_map is None
    if can_weld and not _is_whole(match, saved):
        merged = welded(mesh)
        again = matched(saved, merged, of)
        if match.numbering.is_welded or _is_whole(again, saved):
            return merged, again
    return mesh, match


def _require_all(match: Match, saved: SavedColoring, mesh: Mesh, file: Path, of: str) -> None:
    """Every item needs a color. Only labels can show that a file with more items is for this mesh."""
    missing = np.flatnonzero(match.saved_items < 0)
    if len(missing) and of == "vertices":
        name = mesh.labels[missing[:1]].tolist()[0]
        raise ValueError(f"its labels are not those of the mesh: it has no color for {name!r}")
    if len(missing):
        vertices = item_rows(mesh, of).picked(missing[:1]).entries[:8].tolist()
        raise ValueError(f"its elements are not the {of} of {file}: none has the vertices {vertices}")
    if match.count < len(saved.colors) and not match.numbering.is_by_label:
        raise ValueError(f"it colors {len(saved.colors):,} {of}, but {file} has only {match.count:,} of them")
    # A solver may take the colors by index, so another order needs a reason. `--renumber` is one: it
    # saves edges and hinges in an order that not even its own mesh has.
    is_explained = match.numbering.is_by_label or match.numbering.is_renumbered
    if not (match.is_in_order or is_explained or (saved.is_ours and of in DERIVED_KINDS)):
        raise ValueError(f"its elements are not the {of} of {file}, in colorsweep's order")


def _given(match: Match, saved: SavedColoring) -> Coloring | np.ndarray:
    """Return the saved coloring in the mesh's order, as `check` takes it."""
    colors = match.pick(saved.colors)
    if saved.has_overflow:
        return Coloring._with_overflow(colors)
    if saved.clusters is not None:
        return Coloring(colors, clusters=match.pick(saved.clusters))
    return colors


def _scope(saved: SavedColoring, colors: np.ndarray, of: str, bending: bool) -> str:
    scope = f"{len(colors):,} {of}"
    if bending:
        scope += ", with bending"
    if saved.distance > 1:
        scope += f", at distance {saved.distance}"
    if saved.clusters is not None:
        scope = f"the clusters of {scope}, if each cluster is solved in turn by one thread"
    if saved.has_overflow:
        scope += f", if the overflow of {np.count_nonzero(colors < 0):,} runs in turn"
    return scope


def _pair_name(pair: np.ndarray, mesh: Mesh, of: str, is_weld_asked_for: bool) -> str:
    """Name two items. Vertices have the numbers of the mesh's file, unless `--weld` was given."""
    if of != "vertices":
        return f"{of} {pair[0]} and {pair[1]}"
    first, second = pair if is_weld_asked_for else file_numbers(mesh)[pair]
    name = f"vertices {first} and {second}"
    if mesh.labels is not None:
        name += " (labelled {} and {})".format(*mesh.labels[pair].tolist())
    return name


def _may_be_renumbered(saved: SavedColoring, match: Match, mesh: Mesh, of: str) -> bool:
    """Whether conflicts may only mean that the file is for a renumbered mesh, and has no way to say so."""
    has_numbering = saved.elements is not None or saved.vertex_map is not None
    if has_numbering or match.numbering.is_by_label or match.numbering.is_renumbered:
        return False
    colors = saved.colors
    if of in DERIVED_KINDS and not saved.is_ours:  # Our own files list them, but for a bare .npy.
        # The vertices' new order doesn't depend on the colors, so any coloring will do to find it.
        rows = item_rows(mesh, of)
        new = renumbered(mesh, color_constraints(rows, effort="fast", balance=None), of, bending=False).mesh
        return bool(check(item_rows(new, of), colors, constraints=True))
    grouped = colors[colors >= 0]
    return bool(grouped[0] < grouped[-1] and (grouped[:-1] <= grouped[1:]).all())


def run(
    file: Path, colors_file: Path, of: str | None, bending: bool, weld: bool, max_nodes: int | None
) -> int:
    announce_compiling()
    saved = read_saved(colors_file, max_nodes)
    of = of or saved.of or "vertices"
    saved.require_kind(of)
    if of == "vertices":  # Only constraints have clusters. Another program's column means something else.
        saved = replace(saved, clusters=None)
    bending = bending or (of == "vertices" and saved.bending)
    require_vertices_for_bending(of, bending)
    mesh = read_mesh(file, weld=weld or saved.weld, max_nodes=max_nodes)
    mesh, match = _as_colored(saved, mesh, of)
    rows = constraint_rows(mesh, file, of)

    try:
        _require_all(match, saved, mesh, file, of)
        if rows is None:
            verdict = check(mesh, _given(match, saved), bending=bending, distance=saved.distance)
        else:
            verdict = check(rows, _given(match, saved), constraints=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{colors_file}: {error}") from error

    colors = match.pick(saved.colors)
    scope = _scope(saved, colors, of, bending)
    if verdict:
        show_valid(scope, len(np.unique(colors[colors >= 0])))
    else:
        pairs = verdict.conflicts[:MOST_NAMED]
        named = [(_pair_name(pair, mesh, of, weld), colors[pair[0]]) for pair in pairs]
        show_conflicts(scope, len(verdict.conflicts), named)
    if match.numbering.is_renumbered:
        say(f"{colors_file} is renumbered, and {file} was read as the original mesh.")
    elif not match.is_in_order and of != "vertices":
        say(f"{colors_file} lists the {of} in an order of its own, so they were matched by their vertices.")
    if verdict:
        return 0

    if _may_be_renumbered(saved, match, mesh, of):
        note(
            f"{colors_file} looks renumbered, but doesn't say how. If --renumber wrote it, these conflicts "
            "are not real: check the renumbered mesh, or save .npz or .json"
        )
    elif bending and is_cut_by_solver(mesh):
        note("bending counts the hinges of every way to cut the polygons; for one way, check its triangles")
    return 1
