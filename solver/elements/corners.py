"""Elements as VBD takes them: the force on one corner of an element, and its stiffness."""

import functools
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import as_vectors, like
from ...runtime.kinds import Real
from ..vectors import ZERO, Vector, scale
from .invariance import is_translation_invariant
from .potential import Potential, Potentials
from .ramp import Ramp
from .tuples import Reals, Vectors

Response = Reals
"""Nine numbers: the force on a corner, then the upper triangle of its 3 x 3 Hessian, row by row."""


@dataclass(frozen=True, eq=False)
class Term:
    """A kind of corner.

    Attributes:
        function: `function(points, parameters)` takes the element's points with the corner first, and returns
            a `Response` whose Hessian is never indefinite. VBD pads its blocks with corners whose parameters
            are all zero and whose other points coincide. For those it must return zeros.
        particles, parameters: The lengths of those tuples.
        cost: Rough nanoseconds a corner on one core.
        is_translation_invariant: Whether it depends only on where its points are relative to each other.
            It may then be given them from a nearby origin, which keeps more digits in float32.
        is_cacheable: Whether all its code is ours, and so may be cached on disk.
    """

    name: str
    function: Function
    particles: int
    parameters: int
    cost: float
    _: KW_ONLY
    is_translation_invariant: bool
    is_cacheable: bool = True


@dataclass(frozen=True, eq=False)
class Corners:
    """Corners of one kind.

    Attributes:
        indices: For each corner, a row of its element's particles, with the corner's own first.
        values: A row of the term's parameters for each corner.
        ramp: How the values change with time, if they do.
    """

    term: Term
    indices: np.ndarray
    values: np.ndarray
    ramp: Ramp | None = None


@inline
def corner_response(force: Vector, diagonal: Real, weight: Real, axis: Vector) -> Response:
    """Return the response that has this force, and a Hessian of diagonal * I + weight * axis axis^T."""
    x, y, z = scale(weight, axis)
    xx = x * axis[0] + diagonal
    yy = y * axis[1] + diagonal
    zz = z * axis[2] + diagonal
    return force[0], force[1], force[2], xx, x * axis[1], x * axis[2], yy, y * axis[2], zz


@inline
def added(a: Response, b: Response) -> Response:
    """Return the sum of two responses."""
    return (
        a[0] + b[0],
        a[1] + b[1],
        a[2] + b[2],
        a[3] + b[3],
        a[4] + b[4],
        a[5] + b[5],
        a[6] + b[6],
        a[7] + b[7],
        a[8] + b[8],
    )


@functools.cache
def _derived_term(potential: Potential, parameters: int, slot: int) -> Term:
    """Return the term for point number `slot` of a potential that has that many parameters."""
    evaluate = potential.evaluate
    block = potential.block
    name = f"{potential.name}_corner{slot}"
    first_point = potential.particles - slot  # Where rolling has put the element's point 0.

    @inline
    @named(f"response_{name}_{source_hash(evaluate)}")
    def response(rolled: Vectors, values: Reals) -> Response:
        """Return the corner's share of the potential's gradient, and of its semi-definite Hessian."""
        _, gradients, curvature = evaluate(rolled[first_point:] + rolled[:first_point], values, False)
        x, y, z = gradients[slot]
        (xx, xy, xz), (_, yy, yz), (_, _, zz) = block(curvature, slot, slot)
        return -x, -y, -z, xx, xy, xz, yy, yz, zz

    return Term(
        name,
        response,
        potential.particles,
        parameters,
        cost=potential.cost / 4,  # VBD works on SIMD vectors, and needs only one block.
        is_translation_invariant=potential.is_translation_invariant,
        is_cacheable=potential.is_cacheable,
    )


def derived_corners(potentials: Potentials, slot: int) -> Corners:
    """Return corner number `slot` of every element, with a term that is derived from their potential."""
    term = _derived_term(potentials.potential, potentials.values.shape[1], slot)
    return Corners(term, np.roll(potentials.indices, -slot, axis=1), potentials.values, potentials.ramp)


@functools.cache
def scalar_term(function: Function, particles: int, parameters: int, is_inequality: bool, slot: int) -> Term:
    """Return the term for point number `slot` of the energy that `scalar_potential` makes of `function`.

    It is derived from the function and not from that potential, because it has to guard against padding, on
    which a user's function may give NaN. `parameters` counts the function's own.
    """
    constraint = inline(function)
    name = f"{function.__name__}{slot}_at_least" if is_inequality else f"{function.__name__}{slot}"
    first_point = particles - slot  # Where rolling has put the element's point 0.

    @inline
    @named(f"response_{name}_{source_hash(function)}")
    def response(rolled: Vectors, values: Reals) -> Response:
        """Return the force on the corner, and its Gauss-Newton Hessian."""
        stiffness = values[0]
        value, gradients = constraint(rolled[first_point:] + rolled[:first_point], values[1:])
        # A user's function may return numbers of any type.
        C = like(stiffness, value)
        dC_dx = as_vectors(stiffness, gradients)[slot]
        is_padding = stiffness == ZERO
        if is_padding | (is_inequality & (C >= ZERO)):
            dC_dx = scale(ZERO, rolled[0])
        multiplier = -stiffness * C if stiffness != ZERO else ZERO
        return corner_response(scale(multiplier, dC_dx), ZERO, stiffness, dC_dx)

    return Term(
        name,
        response,
        particles,
        parameters + 1,
        cost=1.5 * particles,
        is_translation_invariant=is_translation_invariant(function),
        is_cacheable=source_hash(function) is not None,
    )
