"""Strain, stress and energy, from a model and its positions, on the host."""

from collections.abc import Iterable

import numpy as np

from ...arrays.rows import frozen
from ..elements.geometry import TINY_DIVISOR
from ..elements.kind import Deformation, Elements, FaceLoads
from .model import Model


class _TensorMeans:
    """Averages 3 x 3 tensors of triangles and tetrahedra over the mesh's faces and cells, which own them."""

    def __init__(self, num_owners: int) -> None:
        self._sums = np.zeros((num_owners, 9))
        self._weights = np.zeros(num_owners)

    def add(self, owners: np.ndarray, weighted_tensors: np.ndarray, weights: np.ndarray) -> None:
        """Add a tensor, which is already times its weight, to each of `owners`."""
        count = len(self._weights)
        for k, entries in enumerate(weighted_tensors.reshape(-1, 9).T):
            self._sums[:, k] += np.bincount(owners, entries, count)
        self._weights += np.bincount(owners, weights, count)

    def means(self) -> np.ndarray:
        """Return each owner's mean. One that has no weight gets zeros."""
        divisors = np.where(self._weights > 0, self._weights, np.inf)
        return frozen((self._sums / divisors[:, None]).reshape(-1, 3, 3))


def _deformations(
    model: Model, parts: Iterable[Elements], positions: np.ndarray
) -> Iterable[tuple[Elements, np.ndarray, Deformation]]:
    """Yield each part that has a strain and a stress, with the owners and the deformation of its rows."""
    for part in parts:
        if part.owners is None:
            continue
        deformation = part.deformation(model.points, positions)
        if deformation is not None:
            yield part, part.owners[deformation.rows], deformation


def _biot_strains(F: np.ndarray) -> np.ndarray:
    """Return V - I, where F = V R. A triangle has no strain across its plane."""
    squared_stretches, principal_axes = np.linalg.eigh(F.transpose(0, 2, 1) @ F)
    squared_stretches = np.maximum(squared_stretches, TINY_DIVISOR)
    stretched_axes = F @ principal_axes  # Each is as long as its stretch.
    factors = (np.sqrt(squared_stretches) - 1) / squared_stretches
    return stretched_axes * factors[:, None] @ stretched_axes.transpose(0, 2, 1)


def strains_of(model: Model, positions: np.ndarray) -> np.ndarray:
    """Return the (3, 3) strain of each face or cell, as the mean over its area or volume at rest."""
    strains = _TensorMeans(model.num_elements)
    for _, owners, deformation in _deformations(model, model.parts, positions):
        measures = deformation.rest_measures
        if measures.any():
            strains.add(owners, measures[:, None, None] * _biot_strains(deformation.F), measures)
    return strains.means()


def _size_ratios(F: np.ndarray) -> np.ndarray:
    """Return |J|, the ratio of each volume or area to that at rest."""
    if F.shape[2] == 3:
        return np.abs(np.linalg.det(F))
    return np.linalg.norm(np.cross(F[:, :, 0], F[:, :, 1]), axis=1)


def stresses_of(model: Model, parts: Iterable[Elements], positions: np.ndarray) -> np.ndarray:
    """Return the (3, 3) Cauchy stress of each face or cell, as the mean over its present area or volume.

    `parts` are the model's, as the solver takes them at the present time.
    """
    stresses = _TensorMeans(model.num_elements)
    for part, owners, deformation in _deformations(model, parts, positions):
        present_measures = deformation.rest_measures * _size_ratios(deformation.F)
        stresses.add(owners, part.virials(model.points, positions), present_measures)
    return stresses.means()


def energies_of(
    model: Model,
    parts: Iterable[Elements],
    positions: np.ndarray,
    velocities: np.ndarray,
    gravity: tuple[float, ...],
) -> dict[str, float]:
    """Return the energies in joules, counted from the model at rest. `parts` are as for `stresses_of`."""
    free_masses = np.where(model.inverse_masses > 0, model.masses, 0)
    energies = {
        "kinetic": float(free_masses @ (velocities**2).sum(axis=1) / 2),
        "gravity": float(model.masses @ (model.points - positions) @ gravity),
        "elastic": 0.0,
        "pressure": 0.0,
    }
    for part in parts:
        name = "pressure" if isinstance(part, FaceLoads) else "elastic"
        energies[name] += part.energy(model.points, positions)
    return energies
