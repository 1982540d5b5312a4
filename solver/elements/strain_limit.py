"""A limit on how far a triangle stretches in any direction: a stiff penalty on each singular value of F.

    energy = stiffness / 2 * the sum of max(sigma - max_stretch, 0)**2 over both singular values sigma

Limits on the edges alone would let it shear, and so stretch between them. The symbols are those of
`planar.py`. On the principal axes, Fu and Fv are orthogonal, and their lengths are sigma1 >= sigma2.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add_scaled, dot, quotient, scale
from . import planar
from .columns import sqrt
from .corners import Corners
from .kind import Deformation, Elements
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
from .potential import Potentials
from .projection import Constraints, ConstraintType, Projection
from .sheet import RestShapes
from .tuples import Reals, Vectors

# A limit is stiff enough for far more than it usually bears, so a solver need resolve only this share of it.
_RESOLVED_SHARE = 0.05
# Where all directions stretch alike, this makes u the principal one. Its square is still a normal float32.
_TIE_BREAKER = np.float32(1e-15)


@inline
def _principal_direction(F: Vectors) -> tuple[Real, Real]:
    """Return the cosine and sine of the angle from u to the greatest stretch, an eigenvector of C = F^T F."""
    Fu, Fv = F
    half_difference = (dot(Fu, Fu) - dot(Fv, Fv)) / TWO
    C_uv = dot(Fu, Fv)
    # The eigenvector's components are this and C_uv, in the order that avoids cancellation.
    larger = abs(half_difference) + sqrt(half_difference * half_difference + C_uv * C_uv) + _TIE_BREAKER
    inverse_norm = ONE / sqrt(larger * larger + C_uv * C_uv)
    major = larger * inverse_norm
    minor = C_uv * inverse_norm
    return (major, minor) if half_difference >= ZERO else (minor, major)


@inline
def _rotate_pair(pair: Vectors, cosine: Real, sine: Real) -> Vectors:
    """Return F or dN on axes that are turned by an angle."""
    along_u, along_v = pair
    along_new_u = add_scaled(scale(cosine, along_u), sine, along_v)
    along_new_v = add_scaled(scale(cosine, along_v), -sine, along_u)
    return along_new_u, along_new_v


@inline
def _rotate_tensor(tensor: Reals, cosine: Real, sine: Real) -> Vector:
    """Return a symmetric 2 x 2 matrix on axes that are turned by an angle."""
    uu, uv, vv = tensor
    change = sine * (sine * (vv - uu) + TWO * cosine * uv)
    return uu + change, cosine * sine * (vv - uu) + (cosine * cosine - sine * sine) * uv, vv - change


@inline
def limit_law(F: Vectors, dN: Vectors, parameters: Reals, is_exact: bool) -> LawResult:
    """Return the `LawResult` of a limit, on the principal axes. Its exact Hessian is never indefinite."""
    stiffness, max_stretch = parameters
    cosine, sine = _principal_direction(F)
    Fu, Fv = _rotate_pair(F, cosine, sine)
    sigma1 = sqrt(dot(Fu, Fu))
    sigma2 = sqrt(dot(Fv, Fv))
    # A stretch that is within the limit counts as at the limit.
    clamped1 = max(sigma1, max_stretch)
    clamped2 = max(sigma2, max_stretch)
    excess1 = clamped1 - max_stretch
    excess2 = clamped2 - max_stretch
    energy = stiffness * (excess1 * excess1 + excess2 * excess2) / TWO

    zero = ZERO * max_stretch
    S = stiffness * quotient(excess1, clamped1), zero, stiffness * quotient(excess2, clamped2)
    numerator = stiffness * max_stretch
    u_modulus = quotient(numerator, clamped1 * clamped1 * clamped1) if excess1 > ZERO else zero
    v_modulus = quotient(numerator, clamped2 * clamped2 * clamped2) if excess2 > ZERO else zero
    # The shear modulus is (S_uu - S_vv) / (sigma1**2 - sigma2**2), written here with no cancellation.
    share_beyond_limit = ONE if excess2 > ZERO else min(quotient(excess1, sigma1 - sigma2), ONE)
    shear_modulus = quotient(share_beyond_limit * numerator, clamped1 * clamped2 * (sigma1 + sigma2))
    return energy, (Fu, Fv), _rotate_pair(dN, cosine, sine), S, (u_modulus, v_modulus, shear_modulus)


@inline
def _project_stretch(
    column: Vector, max_stretch: Real, inverse_mass: Real, alpha_tilde: Real, multiplier: Real
) -> tuple[Real, Vector]:
    """Return the multiplier's step for |column| <= max_stretch, and its impulse. It only ever pulls."""
    sigma = math.sqrt(dot(column, column))
    unclamped = quotient(max_stretch - sigma - alpha_tilde * multiplier, inverse_mass + alpha_tilde)
    step = min(unclamped, -multiplier)
    return step, scale(quotient(step, sigma), column)


@inline
def project_limit(
    points: Vectors, inverse_masses: Reals, parameters: Reals, multipliers: Reals, inverse_h2: Real
) -> Projection:
    """Project the shear, the lesser stretch and the greater in turn, on the principal axes.

    Those turn between sweeps, so the multipliers are stored as a tensor on the triangle's own axes.
    """
    stiffness, max_stretch = parameters[4:]
    alpha_tilde = inverse_h2 / stiffness
    F, dN = kinematics(points, parameters)
    cosine, sine = _principal_direction(F)
    _, F, dN, _, (_, _, shear_modulus) = limit_law(F, dN, parameters[4:], False)
    lambda1, shear_lambda, lambda2 = _rotate_tensor(scale(ONE / inverse_h2, multipliers), cosine, sine)
    W = inverse_mass_of_F(dN, inverse_masses)
    W_uu, _, W_vv = W

    # The principal axes have no shear strain, so this only takes back what was applied on earlier axes.
    shear_step = -shear_lambda * inverse_h2 / (inverse_h2 + shear_modulus * inverse_mass_of_shear(F, W))
    state = apply_shear(F, W, quotient(shear_step, max_stretch))

    _, Fv, _, _ = state
    step2, impulse = _project_stretch(Fv, max_stretch, W_vv, alpha_tilde, lambda2)
    state = apply_to_Fv(state, W, impulse)

    Fu, _, _, _ = state
    step1, impulse = _project_stretch(Fu, max_stretch, W_uu, alpha_tilde, lambda1)
    state = apply_to_Fu(state, W, impulse)

    updated = scale(inverse_h2, (lambda1 + step1, shear_lambda + shear_step, lambda2 + step2))
    tension1, shear, tension2 = updated
    forces = forces_of(state, dN, tension1, tension2, quotient(shear, max_stretch))
    moves = moves_of(state, dN, inverse_masses)
    return moves, _rotate_tensor(updated, cosine, -sine), forces, quotient(alpha_tilde, W_uu + W_vv)


LIMIT_POTENTIAL, LIMIT_TERM = planar.derive_from_law("limit", limit_law, parameters=2, switches=True)
LIMIT_CONSTRAINT = ConstraintType(
    "limit", project_limit, particles=3, parameters=6, multipliers=3, cost=12, is_translation_invariant=True
)


@dataclass(frozen=True, eq=False)
class StrainLimits(Elements):
    """Limits on triangles, none of which is flat.

    Attributes:
        limit: The strain beyond which each resists.
        firmness: The stiffness, in joules for a squared excess of strain.
        pattern: As for a `Sheet`.
    """

    limit: np.ndarray
    firmness: np.ndarray
    pattern: np.ndarray | None = None

    @property
    def name(self) -> str:
        return "strain limits"

    def _shape_gradients(self, points: np.ndarray) -> np.ndarray:
        rest = RestShapes(points, self.indices, self.pattern)
        return planar.shape_gradients(rest.points, rest.triangles)

    def _law_parameters(self) -> list[np.ndarray]:
        return [self.firmness, 1 + self.limit]

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        values = planar.values_of(self._shape_gradients(points), self._law_parameters())
        yield Potentials(LIMIT_POTENTIAL, self.indices, values)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        values = planar.values_of(self._shape_gradients(points), self._law_parameters())
        yield Constraints(LIMIT_CONSTRAINT, self.indices, values)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        yield planar.corners_of(
            LIMIT_TERM, self.indices, self._shape_gradients(points), self._law_parameters()
        )

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        """Return each triangle's F, with no area, since a limit only adds stress to the cloth's triangle."""
        F = planar.deformation_gradients(positions, self.indices, self._shape_gradients(points))
        return Deformation(F, rest_measures=np.zeros(len(F)))

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return a share of each corner's stiffness beyond the limit. At rest, its Hessian is zero."""
        return _RESOLVED_SHARE * self.firmness[:, None] * (self._shape_gradients(points) ** 2).sum(axis=1)
