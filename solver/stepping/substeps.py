"""How long a substep may be for the sweeps to give the material that was asked for.

Three things bound it: the material's stiffness, the tension that its loads can put in it, and the damping of
slow motion. All are foreseen here from the model alone, so nothing is compiled to learn them.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..model.model import Model

LONGEST_SUBSTEP = 1 / 3000
"""A substep of h seconds damps a vibration by omega**2 * h / 2 a second. At 1 Hz, this makes that 0.7%."""

MOST_SUBSTEPS_A_FRAME = 25_000
FRAME = 1 / 60
SHORTEST_SUBSTEP = FRAME / MOST_SUBSTEPS_A_FRAME

# The share of its stiffness that a body may lose, as a mean over its elements.
_STIFFNESS_LOST = 0.015
# The most that (omega h)**2 may be for the stiffness across a taut material, which comes of its tension.
_TENSION_LIMIT = 0.5
# The strain that a rigid material may be left with.
_RIGID_STRAIN = 0.003
# A step's count of substeps is rounded up to this many binary digits, so that few counts ever occur.
_COUNT_DIGITS = 5


def substep_for_stiffness(
    squared_frequencies: np.ndarray, bodies: np.ndarray, softening: Callable[[np.ndarray], np.ndarray]
) -> float:
    """Return the longest substep at which no body loses more than a small share of its stiffness.

    An element can't lose more than all of its own, so a few very stiff ones don't decide the result.

    Args:
        squared_frequencies: Those of the elements, or of the particles. Rigid ones are passed over.
        bodies: The body that each is in.
        softening: Takes each one's (omega h)**2, and returns the share by which its strain is too large.
    """
    is_finite = np.isfinite(squared_frequencies)
    squared_frequencies = squared_frequencies[is_finite]
    bodies = bodies[is_finite]
    counts = np.maximum(np.bincount(bodies), 1)

    def is_short_enough(h: float) -> bool:
        lost = 1 - 1 / (1 + softening(squared_frequencies * h**2))
        return bool((np.bincount(bodies, lost) / counts).max(initial=0) <= _STIFFNESS_LOST)

    too_long = LONGEST_SUBSTEP
    if is_short_enough(too_long):
        return too_long
    short_enough = 1e-6 * SHORTEST_SUBSTEP
    while too_long > 1.01 * short_enough:
        middle = math.sqrt(too_long * short_enough)
        if is_short_enough(middle):
            short_enough = middle
        else:
            too_long = middle
    return short_enough


def _typical(values: np.ndarray, bodies: np.ndarray, num_bodies: int) -> np.ndarray:
    """Return a mean for each body that a few huge values don't swamp."""
    counts = np.maximum(np.bincount(bodies, minlength=num_bodies), 1)
    return (np.bincount(bodies, values**0.25, num_bodies) / counts) ** 4


def _sizes_of(points: np.ndarray, bodies: np.ndarray, num_bodies: int) -> np.ndarray:
    """Return the longest side of each body's bounding box."""
    lows = np.full((num_bodies, 3), np.inf)
    highs = np.full((num_bodies, 3), -np.inf)
    np.minimum.at(lows, bodies, points)
    np.maximum.at(highs, bodies, points)
    return (highs - lows).max(axis=1)


class TensionBound:
    """The substep that a model's loads allow.

    A body's whole load may hang from one cross-section of it. An edge of length e there has a tension T, and
    so a stiffness T / e across itself, which the sweeps don't resolve. A rigid edge is left with a strain of
    T h**2 / (e m), for particles of mass m. So a heavy weight on a light rope needs short substeps.
    """

    def __init__(self, model: Model) -> None:
        structure = model.structure
        self._bodies = structure.bodies
        self._num_bodies = int(self._bodies.max(initial=-1)) + 1
        is_free = model.inverse_masses > 0
        self._free_masses = np.where(is_free, model.masses, 0)

        is_counted = is_free & (structure.spacing > 0)
        allowed = np.where(np.isinf(structure.stiffness), _RIGID_STRAIN, _TENSION_LIMIT)[is_counted]
        of_particles = model.inverse_masses[is_counted] / (allowed * structure.spacing[is_counted] ** 2)
        # A cross-section has e / size of a body's particles.
        sizes = _sizes_of(model.points, self._bodies, self._num_bodies)
        counts = np.bincount(self._bodies, minlength=self._num_bodies)
        typical = _typical(of_particles, self._bodies[is_counted], self._num_bodies)
        self._inverse_h2_per_newton = typical * sizes / counts

    def substep(self, model: Model, gravity: ArrayLike, forces: np.ndarray | None = None) -> float:
        """Return the longest substep under gravity, the model's present pressure, and the user's forces."""
        magnitudes = self._free_masses * np.linalg.norm(gravity)
        if forces is not None:
            magnitudes = magnitudes + np.where(self._free_masses > 0, np.linalg.norm(forces, axis=1), 0)
        loads = np.bincount(self._bodies, magnitudes, self._num_bodies)
        for part in model.parts:
            pushes = part.load_magnitudes(model.points)
            if pushes is not None:
                loads += np.bincount(self._bodies[part.indices[:, 0]], pushes, self._num_bodies)
        inverse_h2 = float((self._inverse_h2_per_newton * loads).max(initial=0))
        return inverse_h2**-0.5 if inverse_h2 > 0 else math.inf


def count_for(dt: float, longest_substep: float) -> int:
    """Return how many substeps a step of `dt` seconds takes, if none may be longer than given."""
    count = max(math.ceil(dt / longest_substep - 1e-9), 1)
    grain = 2 ** max(count.bit_length() - _COUNT_DIGITS, 0)
    return -(-count // grain) * grain


def require_affordable(solver: str, substep: float) -> None:
    """Raise ValueError if a model needs substeps so short that another solver is the only sensible choice."""
    if substep < SHORTEST_SUBSTEP:
        needed = float(f"{FRAME / substep:.2g}")
        raise ValueError(
            f"{solver} would need about {needed:,.0f} substeps in each 1/60 s for a model this stiff or "
            f'fine, and substeps="auto" takes at most {MOST_SUBSTEPS_A_FRAME:,}; use Implicit, check that '
            "the units are SI, or give a number of substeps"
        )
