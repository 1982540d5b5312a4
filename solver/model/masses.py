"""The particles that `cloth` and `soft_body` make of a mesh: their points at rest, and their masses."""

import numpy as np

from ...meshes.mesh import Mesh, checked_points
from ..elements.kind import Elements

_NEGLIGIBLE_MASS = 1e-9  # As a share of the median mass.


def rest_points(mesh: Mesh, maker: str) -> np.ndarray:
    """Return the mesh's points, checked. An error names the `maker` that needs them."""
    if mesh.points is None:
        raise ValueError(f"{maker} needs positions, and this mesh is a graph with none")
    return checked_points(mesh.points)


def lumped(elements: np.ndarray, masses: np.ndarray, num_particles: int) -> np.ndarray:
    """Return the mass of each particle, with each element's mass shared equally among its corners."""
    corners = elements.shape[1]
    shares = np.repeat(masses / corners, corners)
    return np.bincount(elements.reshape(-1), shares, num_particles).astype(float)


def fill_in_masses(masses: np.ndarray, parts: list[Elements], requirement: str) -> np.ndarray:
    """Return the masses, with the median for each particle that is in an element and has next to none.

    A vertex with only flat elements must follow the body, not hold it like a pin. If no particle has any
    mass, the error states the `requirement`.
    """
    if len(masses) == 0:
        return masses
    if not masses.any():
        raise ValueError(f"{requirement}, and the mesh has none")
    corners = np.concatenate([part.indices.ravel() for part in parts])
    is_in_element = np.bincount(corners, minlength=len(masses)) > 0
    median = np.median(masses[masses > 0])
    return np.where(is_in_element & (masses < _NEGLIGIBLE_MASS * median), median, masses)
