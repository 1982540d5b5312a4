"""Elements as Newton's method takes them: an energy, with its gradient and its Hessian."""

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import as_vectors, like, unrolled
from ...runtime.kinds import Real
from ..vectors import TWO, ZERO, Vector, add, scale, subtract
from .columns import map_elements
from .invariance import is_translation_invariant
from .ramp import Ramp
from .tuples import Reals, Vectors

Block = tuple[Vector, Vector, Vector]
"""The rows of a 3 x 3 matrix."""

Curvature = tuple[Any, ...]
"""Whatever a potential's `evaluate` hands to its `block`."""

Evaluation = tuple[Real, Vectors, Curvature]
"""An element's energy, the gradient of that for each of its points, and its curvature."""

NEARLY_RIGID = 1e-200
"""A compliance that stands for zero, where an infinite stiffness times a zero would give NaN."""
_INFINITE_STIFFNESS = 1e100  # Only NEARLY_RIGID gives more.


@dataclass(frozen=True, eq=False)
class Potential:
    """A kind of energy.

    Attributes:
        evaluate: `evaluate(points, parameters, is_exact)` returns an `Evaluation`.
        block: `block(curvature, a, b)` returns the Hessian's `Block` for points a and b. Unless `is_exact`
            was true, the Hessian is made positive semi-definite.
        particles: The number of points.
        cost: Rough nanoseconds an element on one core.
        is_translation_invariant: Whether it depends only on where its points are relative to each other.
            It may then be given them from a nearby origin, which keeps more digits in float32.
        is_cacheable: Whether all its code is ours, and so may be cached on disk.
        switches: Whether its stiffness comes and goes, so that no Hessian can be kept.
    """

    name: str
    evaluate: Function
    block: Function
    particles: int
    cost: float
    _: KW_ONLY
    is_translation_invariant: bool
    is_cacheable: bool = True
    switches: bool = False


@dataclass(frozen=True, eq=False)
class Potentials:
    """Elements that have one kind of energy.

    The methods run the potential's own code on NumPy's columns, as `columns.py` explains.

    Attributes:
        indices: A row of particles for each element, padded with -1.
        values: A row of the potential's parameters for each element.
        ramp: How the values change with time, if they do.
    """

    potential: Potential
    indices: np.ndarray
    values: np.ndarray
    ramp: Ramp | None = None

    def energy(self, positions: np.ndarray) -> float:
        """Return the energy of all the elements, in joules."""

        def energy_of(points: Vectors, parameters: Reals) -> list[Real]:
            energy, _, _ = self.potential.evaluate(points, parameters, True)
            return [energy]

        return float(map_elements(energy_of, positions, self.indices, self.values, 1).sum())

    def virials(self, positions: np.ndarray) -> np.ndarray:
        """Return each element's (3, 3) sum of gradient * position^T over its points.

        That is P F^T times its size at rest, which is its Cauchy stress times its present size.
        """

        def virial_of(points: Vectors, parameters: Reals) -> list[Real]:
            _, gradients, _ = self.potential.evaluate(points, parameters, True)
            # The gradients sum to zero, so positions may be measured from the first point.
            pairs = [(gradients[k], subtract(points[k], points[0])) for k in range(1, len(points))]
            return [sum(gradient[i] * arm[j] for gradient, arm in pairs) for i, j in np.ndindex(3, 3)]

        virials = map_elements(virial_of, positions, self.indices, self.values, 9).reshape(-1, 3, 3)
        return (virials + virials.transpose(0, 2, 1)) / 2  # Only rounding keeps them from being symmetric.

    def hessian_traces(self, positions: np.ndarray) -> np.ndarray:
        """Return the trace of the Hessian's block for each point of each element, in N/m.

        It is infinite where a compliance of `NEARLY_RIGID` counts in it.
        """

        def traces_of(points: Vectors, parameters: Reals) -> list[Real]:
            _, _, curvature = self.potential.evaluate(points, parameters, True)
            blocks = [self.potential.block(curvature, k, k) for k in range(len(points))]
            return [block[0][0] + block[1][1] + block[2][2] for block in blocks]

        traces = map_elements(traces_of, positions, self.indices, self.values, self.potential.particles)
        return np.where(traces > _INFINITE_STIFFNESS, np.inf, traces)


def stiffness_of(compliance: np.ndarray) -> np.ndarray:
    """Return 1 / compliance, for the solvers that need it to be finite."""
    if not compliance.all():
        raise ValueError(
            "only XPBD takes infinite stiffness; this solver needs finite stiffness and no zero compliance"
        )
    return 1 / compliance


@inline
def outer(weight: Real, left: Vector, right: Vector) -> Block:
    """Return weight * left right^T."""
    return scale(weight * left[0], right), scale(weight * left[1], right), scale(weight * left[2], right)


@inline
def block_sum(first: Block, second: Block) -> Block:
    """Return the sum of two blocks."""
    return add(first[0], second[0]), add(first[1], second[1]), add(first[2], second[2])


@inline
def plus_diagonal(block: Block, diagonal: Real) -> Block:
    """Return block + diagonal * I. Adding a whole block is slower, since the compiler must add its zeros."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = block
    return (xx + diagonal, xy, xz), (yx, yy + diagonal, yz), (zx, zy, zz + diagonal)


@inline
def isotropic(diagonal: Real, twist: Vector) -> Block:
    """Return diagonal * I, plus the skew matrix that is twist . (a x b) differentiated by a and by b."""
    x, y, z = twist
    return (diagonal, z, -y), (-z, diagonal, x), (y, -x, diagonal)


@inline
def _scaled_vector(k: int, factor: Real, vectors: Vectors) -> Vector:
    return scale(factor, vectors[k])


@inline
def _gauss_newton_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return a block of the Hessian of stiffness / 2 * C**2, leaving out the second derivatives of C."""
    stiffness, dC_dx = curvature
    return outer(stiffness, dC_dx[a], dC_dx[b])


@functools.cache
def scalar_potential(function: Function, particles: int, is_inequality: bool) -> Potential:
    """Return the potential stiffness / 2 * C**2, where `function(points, parameters)` gives C and dC/dx.

    The potential's own first parameter is the stiffness; the function gets those after it. An inequality has
    no energy while C is positive. The Hessian is that of Gauss-Newton.
    """
    constraint = inline(function)
    name = f"{function.__name__}_at_least" if is_inequality else function.__name__

    @inline
    @named(f"evaluate_{name}_{source_hash(function)}")
    def evaluate(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
        """Return the `Evaluation` of one constraint."""
        stiffness = parameters[0]
        value, gradients = constraint(points, parameters[1:])
        # A user's function may return numbers of any type.
        C = like(parameters[0], value)
        dC_dx = as_vectors(parameters[0], gradients)
        if is_inequality and C >= ZERO:
            stiffness = ZERO * stiffness
        dE_dx = unrolled(particles, _scaled_vector, (stiffness * C, dC_dx))
        return stiffness * C * C / TWO, dE_dx, (stiffness, dC_dx)

    return Potential(
        name,
        evaluate,
        _gauss_newton_block,
        particles,
        cost=10.0 * particles,
        is_translation_invariant=is_translation_invariant(function),
        is_cacheable=source_hash(function) is not None,
        switches=is_inequality,
    )
