"""What `simulate` can read from a solver at each frame, and how it is shown and exported.

A track is one such quantity over the frames: an array whose first axis is the frame. A source is a
simulation, or an equilibrium.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import to_host

EXPORTED_TRACKS = "strain", "stress", "reaction"  # Those of `--fields`.


def _largest_principal(tensors: np.ndarray) -> np.ndarray:
    """Return the largest eigenvalue of each symmetric 3 x 3 tensor, or NaN for one that isn't finite."""
    is_finite = np.isfinite(tensors).all(axis=(1, 2))
    eigenvalues = np.linalg.eigvalsh(np.where(is_finite[:, None, None], tensors, 0))
    return np.where(is_finite, eigenvalues[:, -1], np.nan)


def _von_mises(stresses: np.ndarray) -> np.ndarray:
    """Return the von Mises stress of each 3 x 3 tensor."""
    mean_stresses = np.trace(stresses, axis1=1, axis2=2) / 3
    deviators = stresses - mean_stresses[:, None, None] * np.eye(3)
    return np.sqrt(1.5 * np.square(deviators).sum(axis=(1, 2)))


# For each track, the function that reads one frame of it from a source. Checkpoints hold these names.
READERS: dict[str, Callable[[Any], np.ndarray]] = {
    "positions": lambda source: to_host(source.positions),
    "strain": lambda source: to_host(source.strains),
    "stress": lambda source: to_host(source.stresses),
    "reaction": lambda source: to_host(source.reactions),
    "shown strain": lambda source: 100 * _largest_principal(to_host(source.strains)),
    "shown stress": lambda source: _von_mises(to_host(source.stresses)),
}


def shown_track(show: str) -> str:
    """Return the name of the track that colors the animation, for a value of `--show`."""
    return f"shown {show}"


def flag_of(name: str) -> str:
    """Return the flag that asks for the track of this name."""
    return "--fields" if name in EXPORTED_TRACKS else f"--show {name.removeprefix('shown ')}"


def color_bar_label(show: str, is_solid: bool) -> str:
    """Return the quantity and the unit that a value of `--show` stands for."""
    if show == "strain":
        return "largest principal strain (%)"
    return f"von Mises stress ({'Pa' if is_solid else 'N/m'})"


def start_tracks(source: object, names: list[str], dtype: str) -> dict[str, np.ndarray]:
    """Return the named tracks with one frame each, read from the source as it is."""
    tracks = {name: READERS[name](source)[None].astype(dtype) for name in names}
    if "shown stress" in tracks and np.isnan(tracks["shown stress"]).all():
        raise ValueError("--show stress needs a finite stiffness")
    return tracks


def fields_in_file_axes(
    tracks: dict[str, np.ndarray], rotation: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the exported tracks along the file's axes: those by vertex, and those by element.

    `rotation` turns a direction of the file into the solver's, as `direction @ rotation`.
    """
    rotation = rotation.astype(tracks["reaction"].dtype)
    point_data = {"reaction": tracks["reaction"] @ rotation.T}
    cell_data = {name: rotation @ tracks[name] @ rotation.T for name in ("strain", "stress")}
    return point_data, cell_data
