"""Woven cloth: threads that are linear in their stretch, and a stiffness against shear between them.

    energy / area = (warp * (|Fu| - 1)**2 + weft * (|Fv| - 1)**2 + shear * (Fu . Fv)**2) / 2

The three terms are those of Baraff and Witkin 1998, "Large Steps in Cloth Simulation".
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import inline
from ..vectors import ONE, TWO, ZERO, dot, quotient, scale
from . import planar
from .corners import Corners, stiffness_of
from .geometry import areas
from .kind import Deformation, Elements, stored
from .planar import columns, mobilities, moves_of, pulled_u, pulled_v, shear_mobility, sheared
from .potential import Potentials
from .projection import Constraints, ConstraintType
from .sheet import Sheet, Sides


@inline
def _thread(column: Any, stiffness: Any, is_exact: bool) -> Any:
    length = math.sqrt(dot(column, column))
    inverse = quotient(ONE, length)
    stress = stiffness * (ONE - inverse)
    modulus = (stiffness - (stress if is_exact or stress > ZERO else ZERO)) * inverse * inverse
    return stiffness * (length - ONE) * (length - ONE), stress, modulus


@inline
def weave_law(gradient: Any, axes: Any, moduli: Any, is_exact: bool) -> Any:
    warp, weft = _thread(gradient[0], moduli[0], is_exact), _thread(gradient[1], moduli[1], is_exact)
    skew = dot(gradient[0], gradient[1])
    energy = (warp[0] + weft[0] + moduli[2] * skew * skew) / TWO
    return energy, gradient, axes, (warp[1], moduli[2] * skew, weft[1]), (warp[2], weft[2], moduli[2])


@inline
def _project_thread(column: Any, mobility: Any, compliance: Any, held: Any) -> Any:
    """The multiplier's step, and its impulse. It takes one division, which is most of the cost."""
    length = math.sqrt(dot(column, column))
    per_length = quotient(ONE - length - compliance * held, (mobility + compliance) * length)
    return per_length * length, scale(per_length, column)


@inline
def project_weave(points: Any, weights: Any, values: Any, held: Any, inverse_h2: Any) -> Any:
    """Three constraints in turn, with the threads, which are the stiffer, last."""
    (fu, fv), axes = columns(points, values)
    pull, mobility = (fu, fv, scale(ZERO, fu), scale(ZERO, fu)), mobilities(axes, weights)
    compliance = scale(inverse_h2, values[4:])
    shear = quotient(-dot(fu, fv) - compliance[2] * held[2], shear_mobility(pull, mobility) + compliance[2])
    pull = sheared(pull, mobility, shear)
    weft, impulse = _project_thread(pull[1], mobility[2], compliance[1], held[1])
    pull = pulled_v(pull, mobility, impulse)
    warp, impulse = _project_thread(pull[0], mobility[0], compliance[0], held[0])
    moves = moves_of(pulled_u(pull, mobility, impulse), axes, weights)
    return moves, (held[0] + warp, held[1] + weft, held[2] + shear)


WEAVE, WEAVE_ENERGY = planar.forms_of("weave", weave_law, 3)
THREADS = ConstraintType("weave", project_weave, 3, 7, 3, cost=7)


@dataclass(frozen=True, eq=False)
class Weave(Sheet):
    """`compliance` is 1 / (warp, weft, shear). `grain` weights the two edges whose sum is along the warp.

    No triangle is flat.
    """

    compliance: np.ndarray
    grain: np.ndarray

    @property
    def name(self) -> str:
        return "woven triangles"

    def _material(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The axes, and the compliances of whole triangles."""
        rest = self._rest(points)
        return planar.shape_gradients(*rest, self.grain), self.compliance / areas(*rest)[:, None]

    def _hinged(self, points: np.ndarray) -> list[Elements]:
        return self._bending(points, self._hinges(points, Sides(self.indices, len(points)))[0])

    def _strains(self, positions: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradients = planar.deformed(positions, self.indices, axes)
        skews = gradients.prod(axis=2).sum(axis=1)
        return gradients, np.column_stack([np.linalg.norm(gradients, axis=1) - 1, skews])

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        axes, compliance = self._material(points)
        bending = sum(part.energy(points, positions) for part in self._hinged(points))
        return stored(self._strains(positions, axes)[1], compliance) + bending

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        axes, compliance = self._material(points)
        gradients, strains = self._strains(positions, axes)
        stresses = strains / np.where(compliance > 0, compliance, np.nan)
        stresses[:, :2] /= np.maximum(1 + strains[:, :2], 1e-300)
        virials = gradients @ stresses[:, [[0, 2], [2, 1]]] @ gradients.transpose(0, 2, 1)
        return Deformation(self.owners, gradients, virials, areas(*self._rest(points)))

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        for part in self._hinged(points):
            yield from part.constraints(points)
        yield Constraints(THREADS, self.indices, planar.values_of(*self._material(points)))

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        axes, compliance = self._material(points)
        yield planar.corners_of(WEAVE, self.indices, axes, stiffness_of(compliance))
        for part in self._hinged(points):
            yield from part.corners(points)

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        axes, compliance = self._material(points)
        yield Potentials(WEAVE_ENERGY, self.indices, planar.values_of(axes, stiffness_of(compliance)))
        for part in self._hinged(points):
            yield from part.potentials(points)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        axes, compliance = self._material(points)
        moduli = 1 / compliance[:, :2] + 1 / compliance[:, 2:]
        return np.nansum(axes**2 * moduli[:, :, None], axis=1) + self._bending_stiffness(points)[:, None]
