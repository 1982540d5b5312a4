"""The colors that `color --fixed` keeps."""

from pathlib import Path

import numpy as np

from ..meshes import Mesh
from ..plots.captions import counted
from .matching import matched
from .saved import SavedColoring
from .terminal import note


def fixed_colors(saved: SavedColoring, mesh: Mesh, file: Path, of: str) -> np.ndarray:
    """Return a color for each of the mesh's items. Items that the file doesn't know get -1, and are free."""
    if saved.clusters is not None and of != "vertices":
        raise ValueError(f"{saved.path}: its colors hold only with its clusters, so they can't be fixed")
    match = matched(saved, mesh, of)
    gained = len(match.saved_items) - match.count
    lost = len(saved.colors) - match.count

    # Unrelated meshes share no labels, but by chance they do share some rows of indices.
    is_by_label = match.numbering.is_by_label
    is_related = match.count > 0 if is_by_label else match.count >= min(gained, lost)
    if gained and not is_related:
        what = "labels" if is_by_label and of == "vertices" else of
        raise ValueError(f"{saved.path}: its {what} are not those of {file}")
    if gained:
        note(f"{file}: {saved.path} has no color for {counted(gained, of)}, left free")
    if lost:
        note(f"{file}: it lacks {counted(lost, of)} of {saved.path}")
    if mesh.points is None and mesh.labels is not None and saved.is_ours and not is_by_label:
        note(f"{file}: {saved.path} has no labels to go by, so nodes are matched in order of appearance")
    return match.pick(saved.colors)
