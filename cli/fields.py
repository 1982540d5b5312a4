"""What `simulate` can read from a solver at each frame, and how it is shown and exported."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import to_host

EXPORTED = "strain", "stress", "reaction"


def _largest_principal(tensors: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(tensors).all(axis=(1, 2))
    values = np.linalg.eigvalsh(np.where(is_finite[:, None, None], tensors, 0))
    return np.where(is_finite, values[:, -1], np.nan)


def _von_mises(tensors: np.ndarray) -> np.ndarray:
    deviators = tensors - np.trace(tensors, axis1=1, axis2=2)[:, None, None] / 3 * np.eye(3)
    return np.sqrt(1.5 * np.square(deviators).sum(axis=(1, 2)))


# Checkpoints hold these names.
READERS: dict[str, Callable[[Any], np.ndarray]] = {
    "positions": lambda source: to_host(source.positions),
    "strain": lambda source: to_host(source.strains),
    "stress": lambda source: to_host(source.stresses),
    "reaction": lambda source: to_host(source.reactions),
    "shown strain": lambda source: 100 * _largest_principal(to_host(source.strains)),
    "shown stress": lambda source: _von_mises(to_host(source.stresses)),
}


def flag_of(name: str) -> str:
    return "--fields" if name in EXPORTED else f"--show {name.split()[-1]}"


def label_of(shown: str, is_solid: bool) -> str:
    if shown == "strain":
        return "largest principal strain (%)"
    return f"von Mises stress ({'Pa' if is_solid else 'N/m'})"


def first_frame(source: Any, names: list[str], dtype: str) -> dict[str, np.ndarray]:
    tracks = {name: READERS[name](source)[None].astype(dtype) for name in names}
    if "shown stress" in tracks and np.isnan(tracks["shown stress"]).all():
        raise ValueError("--show stress needs a finite stiffness")
    return tracks


def in_file_axes(
    tracks: dict[str, np.ndarray], rotation: np.ndarray
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The point data and the cell data. A point of the file was staged as `point @ rotation`."""
    rotation = rotation.astype(tracks["reaction"].dtype)
    tensors = {name: rotation @ tracks[name] @ rotation.T for name in ("strain", "stress")}
    return {"reaction": tracks["reaction"] @ rotation.T}, tensors
