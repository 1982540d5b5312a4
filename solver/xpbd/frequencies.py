"""How fast each element alone would make its particles vibrate, which is what XPBD's projection feels.

An element's squared frequency here is the sum, over its corners, of the inverse mass times the stiffness.
"""

import math
from typing import NamedTuple

import numpy as np

from ..elements.kind import Elements
from ..model.model import Model

# This share of the bending constraints is slow enough for the interval at which they are solved.
_SHARE_OF_BENDING_RESOLVED = 0.95


class ElementFrequencies(NamedTuple):
    """The squared angular frequency of each element of a model's materials, and the body that it is in."""

    squares: np.ndarray
    bodies: np.ndarray


def _squares(model: Model, part: Elements, stiffness: np.ndarray) -> np.ndarray:
    """Return the elements' squared frequencies, from a stiffness for each element or for each corner."""
    weighted = stiffness.reshape(len(part.indices), -1) * model.inverse_masses[part.indices]
    return np.nansum(weighted, axis=1)  # A rigid element gives NaN at a pin.


def _squares_by_part(model: Model) -> list[tuple[Elements, np.ndarray]]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return [
            (part, _squares(model, part, part.peak_over_trace * part.stiffness(model.points)))
            for part in model.structure.materials
        ]


def element_frequencies(model: Model) -> ElementFrequencies:
    """Return the frequencies of the elements that have a free particle."""
    by_part = _squares_by_part(model)
    squares = np.concatenate([np.zeros(0), *(squares for _, squares in by_part)])
    first_particles = np.concatenate([np.zeros(0, int), *(part.indices[:, 0] for part, _ in by_part)])
    can_move = squares > 0
    return ElementFrequencies(squares[can_move], model.structure.bodies[first_particles[can_move]])


def squared_frequencies_at_particles(model: Model) -> np.ndarray:
    """Return the largest squared frequency among each particle's elements."""
    largest = np.zeros(len(model.points))
    for part, squares in _squares_by_part(model):
        np.maximum.at(largest, part.indices, squares[:, None])
    return largest


def bending_frequency(model: Model) -> float:
    """Return an angular frequency that nearly all bending stays below in every body, or 0 if none bends."""
    squares = [np.zeros(0)]
    bodies = [np.zeros(0, int)]
    for part in model.structure.materials:
        with np.errstate(divide="ignore", invalid="ignore"):
            of_part = _squares(model, part, part.bending_stiffness(model.points))
        squares.append(of_part[of_part > 0])
        bodies.append(model.structure.bodies[part.indices[of_part > 0, 0]])
    all_squares = np.concatenate(squares)
    all_bodies = np.concatenate(bodies)
    if len(all_squares) == 0:
        return 0.0
    by_body = all_squares[np.lexsort([all_squares, all_bodies])]
    _, counts = np.unique(all_bodies, return_counts=True)
    quantiles = by_body[np.cumsum(counts) - counts + (_SHARE_OF_BENDING_RESOLVED * counts).astype(int)]
    return math.sqrt(quantiles.max())
