"""Elements as Newton's method takes them: an energy, with its gradient and its Hessian."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import as_vectors, like, unrolled
from ..vectors import TWO, ZERO, Vector, add, scale
from .invariance import is_translation_invariant
from .ramp import Ramp

Block = tuple[Vector, Vector, Vector]


@dataclass(frozen=True, eq=False)
class Potential:
    """A kind of energy. `cost` is rough nanoseconds on one core.

    Attributes:
        evaluate: `evaluate(points, parameters, is_exact)` returns the energy, its gradient for each point,
            and a curvature, which is whatever `block` needs.
        block: `block(curvature, a, b)` returns the rows of the Hessian's block for points a and b. Unless
            `is_exact`, the Hessian is made positive semi-definite.
        switches: Whether its stiffness comes and goes, so that no Hessian can be kept.
    """

    name: str
    evaluate: Function
    block: Function
    particles: int
    cost: float
    is_cacheable: bool = True
    is_translation_invariant: bool = True
    switches: bool = False


@dataclass(frozen=True, eq=False)
class Potentials:
    """A row of particles, padded with -1, and a row of the potential's parameters for each element."""

    potential: Potential
    indices: np.ndarray
    values: np.ndarray
    ramp: Ramp | None = None


@inline
def outer(weight: Any, left: Vector, right: Vector) -> Block:
    return scale(weight * left[0], right), scale(weight * left[1], right), scale(weight * left[2], right)


@inline
def block_sum(first: Block, second: Block) -> Block:
    return add(first[0], second[0]), add(first[1], second[1]), add(first[2], second[2])


@inline
def isotropic(diagonal: Any, twist: Vector) -> Block:
    """diagonal * I, plus the second derivative of twist . (a x b) by a and b."""
    x, y, z = twist
    return (diagonal, z, -y), (-z, diagonal, x), (y, -x, diagonal)


@inline
def _scaled(k: int, factor: Any, vectors: Any) -> Vector:
    return scale(factor, vectors[k])


@inline
def _gauss_newton(curvature: Any, a: int, b: int) -> Block:
    stiffness, slopes = curvature
    return outer(stiffness, slopes[a], slopes[b])


@functools.cache
def scalar_potential(function: Function, particles: int, parameters: int, is_inequality: bool) -> Potential:
    """The energy stiffness / 2 * value**2 of a constraint, by Gauss-Newton. Stiffness comes first."""
    constraint, name = inline(function), function.__name__ + "_at_least" * is_inequality

    @inline
    @named(f"evaluate_{name}_{source_hash(function)}")
    def evaluate(points: Any, values: Any, is_exact: bool) -> Any:
        given, gradients = constraint(points, values[1:])
        stiffness, value, slopes = values[0], like(values[0], given), as_vectors(values[0], gradients)
        if is_inequality and value >= ZERO:
            stiffness = ZERO * stiffness
        forces = unrolled(particles, _scaled, (stiffness * value, slopes))
        return stiffness * value * value / TWO, forces, (stiffness, slopes)

    return Potential(
        name,
        evaluate,
        _gauss_newton,
        particles,
        10.0 * particles,
        is_cacheable=source_hash(function) is not None,
        is_translation_invariant=is_translation_invariant(function),
        switches=is_inequality,
    )
