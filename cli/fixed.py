"""The colors that `color --fixed` keeps."""

from pathlib import Path

import numpy as np

from ..meshes import Mesh
from ..plots.captions import counted
from .matching import match_items
from .saved import SavedColoring
from .terminal import note


def fixed_colors(saved: SavedColoring, mesh: Mesh, file: Path, of: str) -> np.ndarray:
    """Return a color for each of the mesh's items. Items that the file doesn't know get -1, and are free."""
    if saved.clusters is not None and of != "vertices":
        raise ValueError(f"{saved.path}: its colors hold only with its clusters, so they can't be fixed")
    match = match_items(saved, mesh, of)
    only_in_mesh = len(match.saved_items) - match.count
    only_in_saved = len(saved.colors) - match.count

    # Unrelated meshes share no labels, but by chance they do share some rows of indices. So without labels,
    # at least half of the smaller one must match.
    is_by_label = match.numbering.is_by_label
    fewest_shared = 1 if is_by_label else min(only_in_mesh, only_in_saved)
    if only_in_mesh and match.count < fewest_shared:
        what = "labels" if is_by_label and of == "vertices" else of
        raise ValueError(f"{saved.path}: its {what} are not those of {file}")

    if only_in_mesh:
        note(f"{file}: {saved.path} has no color for {counted(only_in_mesh, of)}, left free")
    if only_in_saved:
        note(f"{file}: it lacks {counted(only_in_saved, of)} of {saved.path}")
    is_labeled_graph = mesh.points is None and mesh.labels is not None
    if is_labeled_graph and saved.is_ours and not is_by_label:
        note(f"{file}: {saved.path} has no labels to go by, so nodes are matched in order of appearance")
    return match.in_mesh_order(saved.colors)
