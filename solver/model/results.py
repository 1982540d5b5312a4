"""Strain, stress and energy, from a model and its positions, on the host."""

from collections.abc import Iterable

import numpy as np

from ...arrays.rows import frozen
from ..elements.kind import Deformation, Elements, FaceLoads
from .model import Model


def _deformations(model: Model, parts: Iterable[Elements], positions: np.ndarray) -> list[Deformation]:
    found = (part.deformation(model.points, positions) for part in parts if part.owners is not None)
    return [each for each in found if each is not None]


def _means(
    count: int, owners: list[np.ndarray], totals: list[np.ndarray], weights: list[np.ndarray]
) -> np.ndarray:
    """Of tensors, by owner. One that has no size gets zeros."""
    if not owners:
        return frozen(np.zeros((count, 3, 3)))
    every = np.concatenate(owners)
    sums = np.column_stack(
        [np.bincount(every, entry, count) for entry in np.concatenate(totals).reshape(-1, 9).T]
    )
    sizes = np.bincount(every, np.concatenate(weights), count)
    return frozen((sums / np.where(sizes > 0, sizes, np.inf)[:, None]).reshape(-1, 3, 3))


def _strains(gradients: np.ndarray) -> np.ndarray:
    """V - I, where F = V R. A triangle has none across its plane."""
    squares, axes = np.linalg.eigh(gradients.transpose(0, 2, 1) @ gradients)
    squares, stretched = np.maximum(squares, 1e-300), gradients @ axes
    return stretched * ((np.sqrt(squares) - 1) / squares)[:, None] @ stretched.transpose(0, 2, 1)


def strains_of(model: Model, positions: np.ndarray) -> np.ndarray:
    found = [each for each in _deformations(model, model.parts, positions) if each.measures.any()]
    totals = [each.measures[:, None, None] * _strains(each.gradients) for each in found]
    return _means(
        model.num_elements, [each.owners for each in found], totals, [each.measures for each in found]
    )


def _size_ratios(gradients: np.ndarray) -> np.ndarray:
    if gradients.shape[2] == 3:
        return np.abs(np.linalg.det(gradients))
    return np.linalg.norm(np.cross(gradients[:, :, 0], gradients[:, :, 1]), axis=1)


def stresses_of(model: Model, parts: Iterable[Elements], positions: np.ndarray) -> np.ndarray:
    found = _deformations(model, parts, positions)
    sizes = [each.measures * _size_ratios(each.gradients) for each in found]
    return _means(
        model.num_elements, [each.owners for each in found], [each.virials for each in found], sizes
    )


def energies_of(
    model: Model,
    parts: Iterable[Elements],
    positions: np.ndarray,
    velocities: np.ndarray,
    gravity: tuple[float, ...],
) -> dict[str, float]:
    masses = np.where(model.inverse_masses > 0, model.masses, 0)
    energies = {
        "kinetic": float(masses @ (velocities**2).sum(axis=1) / 2),
        "gravity": float(model.masses @ (model.points - positions) @ gravity),
        "elastic": 0.0,
        "pressure": 0.0,
    }
    for part in parts:
        energies["pressure" if isinstance(part, FaceLoads) else "elastic"] += part.energy(
            model.points, positions
        )
    return energies
