"""How fast a model vibrates, which decides how many substeps its sweeps need."""

import math

import numpy as np

from ..model.model import Model

_GRAVITY = 9.81
# An infinitely stiff material counts as one that its own weight strains by this much.
_RIGID_STRAIN = 0.01
# No particle counts as more than this many times its body's typical one, in squared frequency.
_MOST_TIMES_TYPICAL = 30


def highest_frequency(model: Model, of_one_element: bool) -> float:
    """Return the angular frequency of a typical particle of the stiffest body, in radians a second.

    It is that under all the particle's elements, or under just one of them.
    """
    is_free = model.inverse_masses > 0
    if not is_free.any():
        return 0.0
    structure = model.structure
    squares = structure.stiffness[is_free] * model.inverse_masses[is_free]
    if of_one_element:
        valences = np.zeros(len(is_free))
        for part in structure.materials:
            valences += np.bincount(part.indices.ravel(), minlength=len(is_free))
        squares /= np.maximum(valences[is_free], 1)

    extent = float(np.ptp(model.points, axis=0).max())
    spacing = np.maximum(structure.spacing[is_free], 1e-3 * extent + 1e-30)
    squares = np.where(np.isinf(squares), _GRAVITY * extent / _RIGID_STRAIN / spacing**2, squares)

    # A few slivers would swamp a plain mean, and they soften only themselves.
    bodies = structure.bodies[is_free]
    counts = np.maximum(np.bincount(bodies), 1)
    typical = (np.bincount(bodies, squares**0.25) / counts) ** 4
    capped = np.minimum(squares, _MOST_TIMES_TYPICAL * typical[bodies])
    return math.sqrt((np.bincount(bodies, capped) / counts).max())
