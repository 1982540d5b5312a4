"""Woven cloth: threads that are linear in their stretch, and a stiffness against shear between them.

    energy / area = (warp * (|Fu| - 1)**2 + weft * (|Fv| - 1)**2 + shear * (Fu . Fv)**2) / 2

The three terms are those of Baraff and Witkin 1998, "Large Steps in Cloth Simulation". The symbols are those
of `planar.py`, with u along the warp.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add_scaled, dot, quotient, scale
from . import planar
from .columns import sqrt
from .corners import Corners
from .kind import Deformation
from .planar import LawResult, kinematics
from .planar_xpbd import (
    apply_shear,
    apply_to_Fu,
    apply_to_Fv,
    forces_of,
    inverse_mass_of_F,
    inverse_mass_of_shear,
    moves_of,
)
from .potential import Potentials, stiffness_of
from .projection import Constraints, ConstraintType, Projection
from .sheet import Sheet
from .tuples import Reals, Vectors


@inline
def _thread_law(column: Vector, stiffness: Real, is_exact: bool) -> tuple[Real, Real, Real]:
    """Return twice the energy, the stress and the modulus of the threads along one column of F."""
    stretch = sqrt(dot(column, column))
    inverse_stretch = quotient(ONE, stretch)
    stress = stiffness * (ONE - inverse_stretch)
    # The semi-definite Hessian drops a compressive stress, so the modulus must not make up for one.
    counted_stress = stress if is_exact or stress > ZERO else ZERO
    modulus = (stiffness - counted_stress) * inverse_stretch * inverse_stretch
    return stiffness * (stretch - ONE) * (stretch - ONE), stress, modulus


@inline
def weave_law(F: Vectors, dN: Vectors, parameters: Reals, is_exact: bool) -> LawResult:
    """Return the `LawResult` of a woven triangle, whose parameters are its three stiffnesses."""
    Fu, Fv = F
    warp, weft, shear = parameters
    doubled_warp_energy, S_uu, u_modulus = _thread_law(Fu, warp, is_exact)
    doubled_weft_energy, S_vv, v_modulus = _thread_law(Fv, weft, is_exact)
    shear_strain = dot(Fu, Fv)
    S_uv = shear * shear_strain
    energy = (doubled_warp_energy + doubled_weft_energy + S_uv * shear_strain) / TWO
    return energy, F, dN, (S_uu, S_uv, S_vv), (u_modulus, v_modulus, shear)


@inline
def _project_thread(
    column: Vector, inverse_mass: Real, alpha_tilde: Real, multiplier: Real
) -> tuple[Real, Vector]:
    """Return the multiplier's step for |column| = 1, and its impulse."""
    stretch = math.sqrt(dot(column, column))
    # Both results come from one division, which is most of the cost.
    step_per_stretch = quotient(
        ONE - stretch - alpha_tilde * multiplier, (inverse_mass + alpha_tilde) * stretch
    )
    return step_per_stretch * stretch, scale(step_per_stretch, column)


@inline
def project_weave(
    points: Vectors, inverse_masses: Reals, parameters: Reals, multipliers: Reals, inverse_h2: Real
) -> Projection:
    """Project the shear, the weft and the warp in turn. The threads are the stiffer, so they come last."""
    F, dN = kinematics(points, parameters)
    W = inverse_mass_of_F(dN, inverse_masses)
    W_uu, _, W_vv = W
    warp_alpha, weft_alpha, shear_alpha = scale(inverse_h2, parameters[4:])
    warp_lambda, weft_lambda, shear_lambda = scale(ONE / inverse_h2, multipliers)

    Fu, Fv = F
    W_shear = inverse_mass_of_shear(F, W)
    shear_step = quotient(-dot(Fu, Fv) - shear_alpha * shear_lambda, W_shear + shear_alpha)
    state = apply_shear(F, W, shear_step)

    _, Fv, _, _ = state
    weft_step, impulse = _project_thread(Fv, W_vv, weft_alpha, weft_lambda)
    state = apply_to_Fv(state, W, impulse)

    Fu, _, _, _ = state
    warp_step, impulse = _project_thread(Fu, W_uu, warp_alpha, warp_lambda)
    state = apply_to_Fu(state, W, impulse)

    warp, weft, shear = add_scaled(multipliers, inverse_h2, (warp_step, weft_step, shear_step))
    # The three frequencies' squares add, as the trace of the other kinds' Hessians has it.
    squared_phase = W_uu / warp_alpha + W_vv / weft_alpha + W_shear / shear_alpha
    inverse_squared_phase = ONE / squared_phase if squared_phase > ZERO else ZERO
    forces = forces_of(state, dN, warp, weft, shear)
    return moves_of(state, dN, inverse_masses), (warp, weft, shear), forces, inverse_squared_phase


WEAVE_POTENTIAL, WEAVE_TERM = planar.derive_from_law("weave", weave_law, parameters=3)
WEAVE_CONSTRAINT = ConstraintType(
    "weave", project_weave, particles=3, parameters=7, multipliers=3, cost=7, is_translation_invariant=True
)


@dataclass(frozen=True, eq=False)
class Weave(Sheet):
    """Triangles of woven cloth, none of which is flat.

    Attributes:
        compliance: Rows of 1 / warp, 1 / weft and 1 / shear, in m/N.
        grain: Rows of the weights of a triangle's two edges whose sum is along the warp.
    """

    compliance: np.ndarray
    grain: np.ndarray

    @property
    def name(self) -> str:
        return "woven triangles"

    def _rest_data(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return dN, and the three compliances of each whole triangle."""
        rest = self.rest_shapes(points)
        dN = planar.shape_gradients(rest.points, rest.triangles, self.grain)
        return dN, self.compliance / rest.areas[:, None]

    def stretching_potentials(self, points: np.ndarray) -> Potentials:
        dN, compliance = self._rest_data(points)
        return Potentials(WEAVE_POTENTIAL, self.indices, planar.values_of(dN, [stiffness_of(compliance)]))

    def stretching_corners(self, points: np.ndarray) -> Corners:
        dN, compliance = self._rest_data(points)
        return planar.corners_of(WEAVE_TERM, self.indices, dN, [stiffness_of(compliance)])

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        """Return the bending, and then the stretching."""
        yield from self.other_constraints(points)
        dN, compliance = self._rest_data(points)
        yield Constraints(WEAVE_CONSTRAINT, self.indices, planar.values_of(dN, [compliance]))

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        """Return each triangle's F, with its columns along the warp and the weft."""
        dN, _ = self._rest_data(points)
        F = planar.deformation_gradients(positions, self.indices, dN)
        return Deformation(F, self.rest_shapes(points).areas)

    def stretching_stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return the traces of the Hessian at rest. This takes half as long as `hessian_traces`."""
        dN, compliance = self._rest_data(points)
        thread_stiffness = 1 / compliance[:, :2]
        shear_stiffness = 1 / compliance[:, 2:]
        # A rigid thread gives NaN at a corner that can't stretch it, where it should give nothing.
        return np.nansum(dN**2 * (thread_stiffness + shear_stiffness)[:, :, None], axis=1)

    def stretching_moduli(self) -> np.ndarray:
        return 1 / self.compliance.min(axis=1)

    def with_stretching_times(self, shares: np.ndarray) -> Self:
        return replace(self, compliance=self.compliance / shares[:, None])
