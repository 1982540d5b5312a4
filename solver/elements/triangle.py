"""Triangles of cloth, with hinges between them. VBD takes them as a membrane, and XPBD as springs."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...arrays.rows import Rows
from ...meshes import topology
from ...runtime.compiling import inline
from ..vectors import ONE, TWO, ZERO, add, add_scaled, cross, dot, quotient, scale, subtract
from .corners import Corners, Term, added, corner_response, stiffness_of
from .geometry import areas, has_shape, lengths, spokes
from .hinge import Hinges, dihedral
from .kind import Deformation, Elements
from .neo_hookean import NeoHookean, pressure
from .planar import deformed, shape_gradients, without_compression
from .potential import Block, Potential, Potentials, block_sum, isotropic, outer
from .projection import Constraints, fused, scalar_constraint
from .sheet import Sheet, Sides
from .spring import DISTANCE, Springs

# A net of springs of stiffness k on equilateral triangles has both Lame constants equal to this k.
_LAME_OF_SPRINGS = np.sqrt(3) / 4


@inline
def membrane_response(points: Any, parameters: Any) -> Any:
    per_area, shear, bulk, first_weight, second_weight = parameters
    first, second = subtract(points[1], points[0]), subtract(points[2], points[0])
    opposite, normal = scale(per_area, subtract(second, first)), scale(per_area, cross(first, second))
    ratio = math.sqrt(dot(normal, normal))
    inverse = quotient(ONE, ratio)
    normal = scale(inverse, normal)
    slope, push = cross(normal, opposite), pressure(ratio, shear, bulk)
    force = add_scaled(add_scaled(scale(first_weight, first), second_weight, second), -push, slope)

    isotropic, bulging = first_weight + second_weight, push * inverse * dot(opposite, opposite)
    out_of_plane = corner_response(
        (ZERO, ZERO, ZERO), ZERO, bulging if bulging > -isotropic else -isotropic, normal
    )
    return added(corner_response(force, isotropic, bulk, slope), out_of_plane)


@inline
def membrane_energy(points: Any, values: Any, is_exact: bool) -> Any:
    per_area, shear, bulk, form = values[0], values[1], values[2], values[3:]
    first, second = subtract(points[1], points[0]), subtract(points[2], points[0])
    normal = scale(per_area, cross(first, second))
    ratio = math.sqrt(dot(normal, normal))
    inverse, swelling, push = quotient(ONE, ratio), ratio - ONE, pressure(ratio, shear, bulk)
    normal = scale(inverse, normal)
    one, two = scale(per_area, cross(second, normal)), scale(per_area, cross(normal, first))
    pulls = (
        add_scaled(scale(form[0], first), form[1], second),
        add_scaled(scale(form[1], first), form[2], second),
    )
    energy = (dot(pulls[0], first) + dot(pulls[1], second) + bulk * swelling * swelling) / TWO - shear * ratio
    on_one, on_two = add_scaled(pulls[0], push, one), add_scaled(pulls[1], push, two)
    # Out of its plane, a membrane is as stiff as it is taut.
    stress = add_scaled(form, push * inverse, (dot(one, one), dot(one, two), dot(two, two)))
    if not is_exact:
        stress, push = without_compression(stress, form), min(max(push, -shear), shear)
    slopes = scale(-ONE, add(one, two)), one, two
    curvature = form, subtract(stress, form), bulk, slopes, push * per_area, normal
    return energy, (scale(-ONE, add(on_one, on_two)), on_one, on_two), curvature


@inline
def _entry(form: Any, a: int, b: int) -> Any:
    """Of a form on the two edges from corner 0, as a form on the three corners."""
    one, two = (-(form[0] + form[1]), form[0], form[1])[a], (-(form[1] + form[2]), form[1], form[2])[a]
    return (-(one + two), one, two)[b]


@inline
def membrane_block(curvature: Any, a: int, b: int) -> Block:
    form, bulging, bulk, slopes, twist, normal = curvature
    sign = ZERO if a == b else ONE if (a + 1) % 3 == b else -ONE
    in_plane = block_sum(
        isotropic(_entry(form, a, b), scale(sign * twist, normal)), outer(bulk, slopes[a], slopes[b])
    )
    return block_sum(in_plane, outer(_entry(bulging, a, b), normal, normal))


MEMBRANE_ENERGY = Potential("membrane", membrane_energy, membrane_block, 3, cost=25)
MEMBRANE = Term("membrane", membrane_response, 3, 5, cost=4)
# Stretching is the stiffer of the two, so it has the last word.
HINGED_SIDE = fused("hinge", scalar_constraint(dihedral, 4, 2, False), DISTANCE)


@dataclass(frozen=True, eq=False)
class Triangles(Sheet):
    """`stretch_compliance` is 1 / stretch. With `is_net`, energy and stress are those of XPBD's springs."""

    stretch_compliance: np.ndarray
    is_net: bool = False

    def as_projected(self) -> Self:
        return dataclasses.replace(self, is_net=True)

    def _springs(self, points: np.ndarray, sides: Sides) -> Springs:
        """A side has the mean compliance and length of its triangles."""
        flat, triangles = self._rest(points)
        rest = lengths(*spokes(flat, topology.polygon_sides(Rows.uniform(triangles))))
        return Springs(sides.pairs, sides.means(np.repeat(self.stretch_compliance, 3)), sides.means(rest))

    def _sides_and_hinges(self, points: np.ndarray) -> tuple[Springs, Hinges, np.ndarray]:
        """And the side of each hinge."""
        sides = Sides(self.indices, len(points))
        return self._springs(points, sides), *self._hinges(points, sides)

    def _membrane(self, points: np.ndarray) -> tuple[NeoHookean, np.ndarray]:
        """On the points of `_rest`; and a mask of its triangles, which are those that have a shape."""
        shaped = has_shape(*(rest := self._rest(points)), sizes := areas(*rest))
        lame = _LAME_OF_SPRINGS * stiffness_of(self.stretch_compliance)[shaped]
        return NeoHookean(rest[1][shaped], sizes[shaped], lame, lame), shaped

    def _others(self, points: np.ndarray, shaped: np.ndarray) -> list[Elements]:
        """Bending; and springs to hold the flat triangles, which have no membrane, together."""
        sides = Sides(self.indices, len(points))
        bending = self._bending(points, self._hinges(points, sides)[0])
        if shaped.all():
            return bending
        loose = ~np.isin(np.arange(len(sides.pairs)), sides.of.reshape(-1, 3)[shaped])
        return [self._springs(points, sides).taking(loose), *bending]

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        if self.is_net:
            parts = self._others(points, np.zeros(len(self.indices), bool))
            return sum(part.energy(points, positions) for part in parts)
        membrane, shaped = self._membrane(points)
        now = positions if self.pattern is None else positions[self.indices.ravel()]
        stretching = membrane.energy(self._rest(points)[0], now, areas(now, membrane.indices))
        return stretching + sum(part.energy(points, positions) for part in self._others(points, shaped))

    def _virials_of_net(self, points: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """A spring's triangles share it equally. A rigid one has no stress that its length would tell."""
        springs = self._springs(points, sides := Sides(self.indices, len(points)))
        (spans,), sharing = spokes(positions, springs.indices), np.bincount(sides.of[sides.of >= 0])
        compliance = np.where(springs.compliance > 0, springs.compliance, np.nan)
        weights = (1 - springs.rest_length / np.maximum(lengths(spans), 1e-300)) / compliance / sharing
        weights, spans = (
            (weights[sides.of] * (sides.of >= 0)).reshape(-1, 3, 1),
            spans[sides.of].reshape(-1, 3, 3),
        )
        return spans.transpose(0, 2, 1) @ (weights * spans)

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        shaped = has_shape(*(rest := self._rest(points)), sizes := areas(*rest))
        gradients = deformed(positions, self.indices[shaped], shape_gradients(rest[0], rest[1][shaped]))
        if self.is_net:
            virials = self._virials_of_net(points, positions)[shaped]
        else:
            virials = self._membrane(points)[0].virials(gradients)
        return Deformation(self.owners[shaped], gradients, virials, sizes[shaped])

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        """One for each hinge, and for each side that has none. A plate's bending is apart from its sides."""
        sides, hinges, side_of_hinge = self._sides_and_hinges(points)
        if self.is_plate or len(hinges.indices) == 0:
            for part in (*self._bending(points, hinges), sides):
                yield from part.constraints(points)
            return
        sharing = np.bincount(side_of_hinge, minlength=len(sides.indices))
        bare = np.pad(sides.indices[sharing == 0], ((0, 0), (0, 2)), constant_values=-1)
        # Where hinges share a side, each takes a part of its stiffness.
        stretching = np.column_stack([sides.compliance * np.maximum(sharing, 1), sides.rest_length])
        bending = np.column_stack([hinges.compliance, hinges.rest])
        values = np.block(
            [[bending, stretching[side_of_hinge]], [np.zeros((len(bare), 3)), stretching[sharing == 0]]]
        )
        yield Constraints(HINGED_SIDE, np.concatenate([hinges.indices, bare]), values)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        membrane, shaped = self._membrane(points)
        found = membrane.corners(self._rest(points)[0], MEMBRANE)
        yield (
            found
            if self.pattern is None
            else Corners(MEMBRANE, self.indices.ravel()[found.indices], found.values)
        )
        for part in self._others(points, shaped):
            yield from part.corners(points)

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        membrane, shaped = self._membrane(points)
        yield Potentials(MEMBRANE_ENERGY, self.indices[shaped], membrane.values(self._rest(points)[0]))
        for part in self._others(points, shaped):
            yield from part.potentials(points)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return 1 / self.stretch_compliance + self._bending_stiffness(points)
