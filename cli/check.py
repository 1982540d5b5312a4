"""`colorsweep check`: match a saved coloring to a mesh, and look for conflicts."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..coloring import Coloring, check, color_constraints
from ..coloring.bending import is_cut_by_solver
from ..coloring.checking import MAX_NAMED
from ..coloring.files.storage import kinds_in_file
from ..coloring.record import build_arrays_with_overflow
from ..coloring.result import (
    new_coloring,
)
from ..meshes import Mesh
from ..meshes.mesh import item_rows
from ..meshes.welding import weld_vertices
from ..plots.captions import counted
from .color_flags import constraint_rows, require_vertices_for
from .matching import Match, match_items
from .numberings import can_weld, file_numbers
from .pins import pins_in_file
from .renumbering import DERIVED_KINDS, renumber_mesh
from .saved import SavedColoring, read_saved
from .summaries import show_conflicts, show_valid
from .terminal import EXIT_FAILED, announce_compiling, note, read_mesh, say

_MOST_VERTICES_NAMED = 8  # Of an element that has no color.


def _is_one_to_one(match: Match, saved: SavedColoring) -> bool:
    """Return whether each of the mesh's items has a saved item of its own, with none left over."""
    return match.count == len(match.saved_items) == len(saved.colors) and not match.numbering.is_welded


def _find_colored_mesh(saved: SavedColoring, mesh: Mesh, of: str) -> tuple[Mesh, Match]:
    """Return the mesh as it was colored, and its match. It is welded if only that fits.

    A file from `--weld` says so, but one from `--weld --renumber` doesn't.
    """
    match = match_items(saved, mesh, of)
    if saved.is_ours and can_weld(mesh) and not _is_one_to_one(match, saved):
        welded_mesh = weld_vertices(mesh)
        welded_match = match_items(saved, welded_mesh, of)
        if match.numbering.is_welded or _is_one_to_one(welded_match, saved):
            return welded_mesh, welded_match
    return mesh, match


def _require_full_match(match: Match, saved: SavedColoring, mesh: Mesh, file: Path, of: str) -> None:
    """Raise unless the file has a color for each of the mesh's items, and is plainly for this mesh."""
    missing = np.flatnonzero(match.saved_items < 0)
    if len(missing) and of == "vertices":
        (label,) = mesh.labels[missing[:1]].tolist()
        raise ValueError(f"its labels are not those of the mesh: it has no color for {label!r}")
    if len(missing):
        vertices = item_rows(mesh, of).picked(missing[:1]).entries[:_MOST_VERTICES_NAMED].tolist()
        raise ValueError(f"its elements are not the {of} of {file}: none has the vertices {vertices}")

    # Only labels can show that a file with more items is for this mesh.
    if match.count < len(saved.colors) and not match.numbering.is_by_label:
        raise ValueError(f"it colors {len(saved.colors):,} {of}, but {file} has only {match.count:,} of them")

    # A solver may take the colors by index, so another order needs a reason. `--renumber` is one: it
    # saves edges and hinges in an order that not even its own mesh has.
    has_reason = (
        match.numbering.is_by_label
        or match.numbering.is_renumbered
        or saved.is_in_solve_order
        or (saved.is_ours and of in DERIVED_KINDS)
    )
    if not match.is_in_order and not has_reason:
        raise ValueError(f"its elements are not the {of} of {file}, in colorsweep's order")


def _coloring_in_mesh_order(match: Match, saved: SavedColoring) -> Coloring | np.ndarray:
    """Return the saved coloring in the mesh's order, as `check` takes it."""
    colors = match.in_mesh_order(saved.colors)
    if saved.has_overflow:
        return new_coloring(build_arrays_with_overflow(colors))
    if saved.clusters is not None:
        return Coloring(colors, clusters=match.in_mesh_order(saved.clusters))
    return colors


def _describe_scope(saved: SavedColoring, colors: np.ndarray, of: str, bending: bool) -> str:
    """Return what was checked, with the conditions under which the verdict holds."""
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


def _name_pair(pair: np.ndarray, mesh: Mesh, of: str, has_weld_flag: bool) -> str:
    """Name two items. Vertices have the numbers of the mesh's file, unless `--weld` was given."""
    if of != "vertices":
        return f"{of} {pair[0]} and {pair[1]}"
    first, second = pair if has_weld_flag else file_numbers(mesh)[pair]
    name = f"vertices {first} and {second}"
    if mesh.labels is not None:
        first_label, second_label = mesh.labels[pair].tolist()
        name += f" (labelled {first_label} and {second_label})"
    return name


def _may_be_renumbered(saved: SavedColoring, match: Match, mesh: Mesh, of: str) -> bool:
    """Return whether conflicts may only mean that the file is for a renumbered mesh, and can't say so."""
    has_numbering = saved.elements is not None or saved.vertex_map is not None
    if has_numbering or match.numbering.is_by_label or match.numbering.is_renumbered:
        return False
    if of in DERIVED_KINDS and not saved.is_ours:  # Our own files list them, but for a bare .npy.
        # See if the colors are valid on the renumbered mesh. The vertices' new order doesn't depend on
        # the colors, so any coloring will do to find it.
        any_coloring = color_constraints(item_rows(mesh, of), effort="fast", balance=None)
        renumbered = renumber_mesh(mesh, any_coloring, of, bending=False).mesh
        return bool(check(item_rows(renumbered, of), saved.colors, constraints=True))
    # In solve order the colors never fall, and end higher than they start.
    colors = saved.colors[saved.colors >= 0]
    return bool(colors[0] < colors[-1] and (colors[:-1] <= colors[1:]).all())


def _say_how_matched(match: Match, file: Path, colors_file: Path, of: str) -> None:
    """Tell the user if the colors were not taken in the file's own order."""
    if match.numbering.is_renumbered:
        say(f"{colors_file} is renumbered, and {file} was read as the original mesh.")
    elif not match.is_in_order and of != "vertices":
        say(f"{colors_file} lists the {of} in an order of its own, so they were matched by their vertices.")


def _note_why_conflicts_may_mislead(
    saved: SavedColoring, match: Match, mesh: Mesh, of: str, bending: bool
) -> None:
    """Tell the user if the conflicts that were found may not be ones that their solver would meet."""
    if _may_be_renumbered(saved, match, mesh, of):
        note(
            f"{saved.path} looks renumbered, but doesn't say how. If --renumber wrote it, these conflicts "
            "are not real: check the renumbered mesh, or save .npz or .json"
        )
    elif bending and is_cut_by_solver(mesh):
        note("bending counts the hinges of every way to cut the polygons; for one way, check its triangles")


def _welding_to_use(weld: bool | float, saved: SavedColoring) -> bool | float:
    """Return how to weld the mesh: within the flag's tolerance if it has one, or else as it was colored."""
    if isinstance(weld, float):
        return weld
    return saved.weld_tolerance or saved.weld or weld


class CheckFlags(NamedTuple):
    """The flags of `check`. What they leave open is taken from the saved file."""

    bending: bool
    distance: int | None
    pin: str | None
    weld: bool | float
    max_nodes: int | None


def run(file: Path, colors_file: Path, of: str | None, flags: CheckFlags) -> int:
    """Run the command on each kind of item that the file has, or on that of `--of`. Return the exit code."""
    announce_compiling()
    kinds = [] if of else kinds_in_file(colors_file)
    return max(_check_kind(file, colors_file, kind, flags) for kind in kinds or [of])  # type: ignore[list-item]


def _check_kind(file: Path, colors_file: Path, of: str | None, flags: CheckFlags) -> int:
    """Check the colors of one kind of item, and return the exit code."""
    bending = flags.bending
    weld = flags.weld
    saved = read_saved(colors_file, flags.max_nodes, of)
    saved = replace(saved, distance=flags.distance or saved.distance)
    of = of or saved.of or "vertices"
    saved.require_kind(of)
    if of == "vertices":
        bending = bending or saved.bending
        # Only constraints have clusters. Another program's column of that name means something else.
        saved = replace(saved, clusters=None)
    require_vertices_for([of], bending, saved.distance)

    mesh = read_mesh(file, weld=_welding_to_use(weld, saved), max_nodes=flags.max_nodes)
    mesh, match = _find_colored_mesh(saved, mesh, of)
    rows = constraint_rows(mesh, file, of)
    pins = pins_in_file(flags.pin, mesh)
    if pins is None and saved.pins is not None:
        pins = np.flatnonzero(np.isin(match.numbering.saved_vertices, saved.pins))
    try:
        _require_full_match(match, saved, mesh, file, of)
        coloring = _coloring_in_mesh_order(match, saved)
        if rows is None:
            verdict = check(mesh, coloring, bending=bending, distance=saved.distance, static=pins)
        else:
            verdict = check(rows, coloring, constraints=True, static=pins)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{colors_file}: {error}") from error

    colors = match.in_mesh_order(saved.colors)
    scope = _describe_scope(saved, colors, of, bending)
    if pins is not None:
        scope += f", if no item moves any of {counted(len(pins), 'pins')}"
    if verdict:
        show_valid(scope, num_colors=len(np.unique(colors[colors >= 0])))
        _say_how_matched(match, file, colors_file, of)
        return 0
    examples = [
        (_name_pair(pair, mesh, of, bool(weld)), colors[pair[0]]) for pair in verdict.conflicts[:MAX_NAMED]
    ]
    show_conflicts(scope, len(verdict.conflicts), examples)
    _say_how_matched(match, file, colors_file, of)
    _note_why_conflicts_may_mislead(saved, match, mesh, of, bending)
    return EXIT_FAILED
