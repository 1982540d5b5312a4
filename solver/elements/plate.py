"""Bending that doesn't depend on how a sheet is cut into triangles.

A hinge sees curvature only across its own edge. A plate is a triangle whose whole curvature tensor K follows
from the folds near it, as `curvature.py` explains, and whose energy is rigidity * area * |K|**2 / 2.

A *narrow* plate has six points: the triangle's corners, and then the *tip* across each side. It has the three
folds of those sides, which are enough where each two triangles make a parallelogram. A *wide* plate goes on
to the *wings* across its neighbors' other sides: the three at its own sides' starts, and the three at their
ends. It has nine folds. Fold k is the one that reaches point 3 + k.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from .corners import Corners, Term
from .curvature import stencils_of
from .geometry import TINY_DIVISOR, lengths
from .hinge import hinge_angles
from .kind import Elements
from .plate_kernels import NARROW, WIDE, Layout, outermost_term, plate_constraint, plate_potential, plate_term
from .potential import Potentials, stiffness_of
from .projection import Constraints

# The start, end, left tip and right tip of each fold's hinge, as numbers of a plate's points.
_HINGES = np.array(
    [
        *([1, 2, 0, 3], [2, 0, 1, 4], [0, 1, 2, 5]),
        *([1, 3, 2, 6], [2, 4, 0, 7], [0, 5, 1, 8]),
        *([3, 2, 1, 9], [4, 0, 2, 10], [5, 1, 0, 11]),
    ]
)
# A plate's points as seen from its next corner, and in a mirror through corner 0.
_TURNED = np.array([1, 2, 0, 4, 5, 3, 7, 8, 6, 10, 11, 9])
_MIRRORED = np.array([0, 2, 1, 3, 5, 4, 9, 11, 10, 6, 8, 7])

# No point of a plate counts for less than this share of its most telling one when masses are split.
_LEAST_REACH = 1e-3


def _angles(positions: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the angle of each of the plates' hinges. It means nothing for one that lacks a point."""
    hinges = _HINGES[: indices.shape[1] - 3]
    return np.column_stack([hinge_angles(positions, indices[:, hinge]) for hinge in hinges])


@dataclass(frozen=True, eq=False)
class Plates(Elements):
    """Plates that are all narrow or all wide. A row has -1 for a point that it lacks, and may repeat one.

    They are only ever the bending of a `Sheet`, since a model's own parts may not lack points.

    Attributes:
        compliance: 1 / the flexural rigidity.
        rest: The angle of each fold's hinge at rest.
        weights: For each plate, the matrix from its folds to its three modes.
        gradients: For each plate, the derivatives of its modes as each point rises from its shape at rest.
    """

    compliance: np.ndarray
    rest: np.ndarray
    weights: np.ndarray
    gradients: np.ndarray

    @property
    def _layout(self) -> Layout:
        return NARROW if self.indices.shape[1] == NARROW.num_points else WIDE

    def _reordered(self, order: np.ndarray) -> Self:
        """Return the same plates with the points that `order` lists, and with the folds that reach those."""
        folds = order[3:] - 3
        return dataclasses.replace(
            self,
            indices=self.indices[:, order],
            rest=self.rest[:, folds],
            weights=self.weights[:, :, folds],
            gradients=self.gradients[:, :, order],
        )

    def narrowed(self) -> Self:
        """Return these plates, none of which has a wing, as narrow ones."""
        return self._reordered(np.arange(NARROW.num_points))

    def _mass_splits(self) -> np.ndarray:
        """Return a factor on the inverse mass of each point, which is 1 unless its row repeats it.

        The stencil wraps round a vertex of fewer than six triangles, and meets itself. Solvers take each
        place in a row for a particle of its own. That never understates the stiffness, so long as those
        places share out the particle's mass. Each takes a share in proportion to its gradient.
        """
        reach = np.linalg.norm(self.gradients, axis=1)
        reach = np.maximum(reach, _LEAST_REACH * reach.max(axis=1, keepdims=True) + TINY_DIVISOR)
        totals = np.zeros_like(reach)
        for slot in range(self.indices.shape[1]):
            totals += np.where(self.indices == self.indices[:, [slot]], reach[:, [slot]], 0)
        return np.where(self.indices >= 0, totals / reach, 1)

    def _shape_parameters(self) -> np.ndarray:
        return np.hstack([self.rest, self.weights.reshape(len(self.rest), 3 * self.rest.shape[1])])

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        values = np.column_stack([stiffness_of(self.compliance), self._shape_parameters()])
        yield Potentials(plate_potential(self._layout), self.indices, values)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        values = np.column_stack([self.compliance, self._mass_splits(), self._shape_parameters()])
        yield Constraints(plate_constraint(self._layout), self.indices, values)

    def _views(self, is_mirrored: bool) -> list[Self]:
        """Return these plates as seen from each of their three corners, or their mirror images."""
        count = self._layout.num_points
        first = self
        if is_mirrored:
            first = dataclasses.replace(self, rest=-self.rest)._reordered(_MIRRORED[:count])
        second = first._reordered(_TURNED[:count])
        return [first, second, second._reordered(_TURNED[:count])]

    def _corner_table(self, slot: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the parameters of the corners at point number `slot`."""
        present = self.taking(self.indices[:, slot] >= 0)
        weights = present.weights
        if slot == self._layout.num_points - 1:
            # Modes may be turned into each other. This one has all of the last fold, so the others have none.
            axis = weights[:, :, -1] / np.maximum(lengths(weights[:, :, -1]), TINY_DIVISOR)[:, None]
            weights = axis[:, None] @ weights
        of_modes = weights.reshape(len(weights), weights.shape[1] * weights.shape[2])
        values = [stiffness_of(present.compliance), present._mass_splits()[:, slot], present.rest, of_modes]
        return np.roll(present.indices, -slot, axis=1), np.column_stack(values)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        """Return one term for the triangles' corners, one for the tips, and one for any wings."""

        def corners_at(slot: int, term: Term, views: list[Self]) -> Corners:
            rows, values = zip(*(view._corner_table(slot) for view in views), strict=True)
            return Corners(term, np.vstack(rows), np.vstack(values))

        layout = self._layout
        views = self._views(is_mirrored=False)
        yield corners_at(0, plate_term(layout, 0), views)
        if layout is WIDE:
            yield corners_at(3, plate_term(layout, 3), views)
            views = views + self._views(is_mirrored=True)
        yield corners_at(layout.num_points - 1, outermost_term(layout), views)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        folds = _angles(positions, self.indices) - self.rest
        folds -= 2 * np.pi * np.round(folds / (2 * np.pi))
        modes = np.einsum("pmf,pf->pm", self.weights, np.where(self.indices[:, 3:] >= 0, folds, 0))
        return float(np.sum(modes**2 / self.with_rigid_compliance(np.inf).compliance[:, None]) / 2)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        squares = np.sum(self.gradients**2, axis=1)
        return np.divide(squares, self.compliance[:, None], out=np.zeros_like(squares), where=squares > 0)

    def peak_stiffness(self) -> np.ndarray:
        """Return the omega**2 that each plate's projection reports at rest, if all its masses are 1."""
        gram = (self.gradients * self._mass_splits()[:, None]) @ self.gradients.transpose(0, 2, 1)
        return np.linalg.norm(gram, axis=(1, 2)) / self.compliance


def plates_at_rest(
    points: np.ndarray | None,
    triangles: np.ndarray,
    corners: np.ndarray,
    compliance: np.ndarray,
    twin: np.ndarray,
) -> Plates:
    """Return a wide plate for each triangle. Its folds are at rest in `points`, or with None when flat.

    The other arguments are those of `stencils_of`.
    """
    indices, weights, levers = stencils_of(triangles, corners, compliance, twin)
    fold_gradients = np.zeros((len(indices), WIDE.num_folds, WIDE.num_points))
    fold_gradients[:, np.arange(WIDE.num_folds)[:, None], _HINGES] = levers
    rest = np.zeros((len(indices), WIDE.num_folds))
    if points is not None:
        rest = np.where(indices[:, 3:] >= 0, _angles(points, indices), 0)
    return Plates(indices, compliance, rest, weights, weights @ fold_gradients)


def by_width(plates: Plates) -> list[tuple[Plates, np.ndarray]]:
    """Return wide plates as narrow and wide ones, each with its rows of `plates`, less any with no fold.

    If most need wings, the others stay wide too, which spares the solvers a second kind of element.
    """
    has_point = plates.indices >= 0
    has_fold = has_point[:, 3:].any(axis=1)
    has_wing = has_point[:, NARROW.num_points :].any(axis=1)
    is_wide = has_fold if 2 * has_wing.sum() > has_fold.sum() else has_wing
    narrow_rows = np.flatnonzero(has_fold & ~is_wide)
    wide_rows = np.flatnonzero(is_wide)
    groups = [(plates.narrowed().taking(narrow_rows), narrow_rows), (plates.taking(wide_rows), wide_rows)]
    return [(group, rows) for group, rows in groups if len(rows)]
