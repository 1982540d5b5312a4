"""What follows from a model's stitches and its cloth together.

That is the hinges across the seams, the faces that fill them, and how near each particle is to one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..elements.boundaries import Boundary, Overlaps, overlaps_of
from ..elements.geometry import dots, lengths
from ..elements.hinge import can_fold
from ..elements.kind import Elements
from ..elements.seam import Seams
from ..elements.seam_hinge import SeamHinges
from ..elements.sheet import Sheet

# An edge is in a stack of layers if this much more than its own length is sewn to it.
_STACKED = 1.25
# A seam is open where its stitches are longer than this share of the edges beside them.
_OPEN = 0.5
_SAMPLES_PER_EDGE = 17  # Distances to an edge are measured to this many points on it.


class _SewnLayer(NamedTuple):
    """One layer of cloth, and what the stitches join in it.

    Attributes:
        triangles: All of the layer's.
        rest: For each edge of the boundary, the (3, 3) start, end and tip of its triangle at rest.
        bend_compliance: That of the same triangle.
    """

    triangles: np.ndarray
    boundary: Boundary
    rest: np.ndarray
    bend_compliance: np.ndarray
    overlaps: Overlaps

    @property
    def edge_lengths(self) -> np.ndarray:
        return lengths(self.rest[:, 1] - self.rest[:, 0])


def _stitches_in(parts: Sequence[Elements]) -> list[Seams]:
    return [part for part in parts if isinstance(part, Seams) and len(part.indices)]


def _of_all(stitches: list[Seams], name: str) -> np.ndarray:
    """Return one field of several parts, joined."""
    return np.concatenate([getattr(part, name) for part in stitches])


def _sewn_layers(points: np.ndarray, parts: Sequence[Elements]) -> Iterator[_SewnLayer]:
    """Yield each layer of cloth that has a seam. Stitches are numbered through all the parts."""
    stitches = _stitches_in(parts)
    all_sheets = [part for part in parts if isinstance(part, Sheet)] if stitches else []
    for layer in sorted({sheet.layer for sheet in all_sheets}):
        sheets = [sheet for sheet in all_sheets if sheet.layer == layer]
        triangles = np.vstack([sheet.indices for sheet in sheets])
        kept = np.flatnonzero((triangles != np.roll(triangles, 1, axis=1)).all(axis=1))
        boundary = Boundary(triangles[kept])
        of_edges = kept[boundary.triangles]
        rest = np.vstack([sheet.surface_at_rest(points) for sheet in sheets])[
            of_edges[:, None], boundary.corners
        ]
        bend_compliance = np.concatenate([sheet.bend_compliance for sheet in sheets])[of_edges]
        edge_lengths = lengths(rest[:, 1] - rest[:, 0])
        overlaps = overlaps_of(
            boundary, edge_lengths, _of_all(stitches, "indices"), _of_all(stitches, "along")
        )
        if len(overlaps.edges):
            yield _SewnLayer(triangles[kept], boundary, rest, bend_compliance, overlaps)


# Bending.


def _rest_angles(layer: _SewnLayer, of_stitches: np.ndarray) -> np.ndarray:
    """Return each overlap's angle, about the direction of its first side's edge."""
    overlaps = layer.overlaps
    # A valley is a positive angle about an edge that follows its triangle's winding.
    signs = np.where(layer.boundary.follows_winding[overlaps.edges], 1, -1)
    # Seen from the second side, the same fold has the same sign if that side's edge runs the other way.
    signs[:, 1] *= np.where(overlaps.fractions[:, 1, 1] < overlaps.fractions[:, 1, 0], 1, -1)
    angles = of_stitches[overlaps.stitches] * np.take_along_axis(signs, overlaps.vertex_sides, axis=1)
    return np.angle(np.exp(1j * angles).sum(axis=1))


def _is_inside_pleat(layer: _SewnLayer) -> np.ndarray:
    """Return a mask of the overlaps that sew a panel to itself where three or more layers meet.

    Those layers are meant to lie on each other, and a hinge that is at rest when flat would pry them open.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = layer.overlaps.edges
    is_stacked = np.bincount(edges.ravel(), layer.overlaps.shares.ravel()) > _STACKED
    links = np.vstack([layer.triangles[:, :2], layer.triangles[:, 1:]])
    count = links.max() + 1
    _, panels = connected_components(
        coo_array((np.ones(len(links)), links.T), (count, count)), directed=False
    )
    first, second = panels[layer.boundary.edges[edges, 0]].T
    return (first == second) & is_stacked[edges].any(axis=1)


def _hinges_of(layer: _SewnLayer, stitches: list[Seams]) -> SeamHinges:
    """Return a hinge for each two edges that overlap, as stiff as the whole cloth is along that length."""
    boundary = layer.boundary
    overlaps = layer.overlaps
    angles = _rest_angles(layer, _of_all(stitches, "angle"))
    can_bend = can_fold(layer.rest) & (layer.bend_compliance < np.inf)
    is_kept = can_bend[overlaps.edges].all(axis=1) & ((angles != 0) | ~_is_inside_pleat(layer))
    is_kept &= np.diff(boundary.triangles[overlaps.edges])[:, 0] != 0

    edges, firsts, hinge_of = np.unique(
        overlaps.edges[is_kept], axis=0, return_index=True, return_inverse=True
    )
    overlap_lengths = np.mean(overlaps.shares * layer.edge_lengths[overlaps.edges], axis=1)
    widths = np.bincount(hinge_of.ravel(), overlap_lengths[is_kept])
    firsts = np.flatnonzero(is_kept)[firsts]

    start, end, tip = layer.rest[edges.ravel()].transpose(1, 0, 2)
    feet = dots(tip - start, end - start) / dots(end - start, end - start)
    heights = lengths(tip - start - feet[:, None] * (end - start)).reshape(-1, 2)
    corners = layer.triangles[boundary.triangles[:, None], boundary.corners]
    return SeamHinges(
        corners[edges].reshape(-1, 6),
        # The fold stands for the curvature of half of each triangle's height, and those two act in series.
        compliance=np.sum(heights / 2 * layer.bend_compliance[edges], axis=1) / widths,
        angle=angles[firsts],
        feet=feet.reshape(-1, 2),
        heights=heights,
        start=np.zeros(len(edges)),
        duration=_of_all(stitches, "duration")[overlaps.stitches[firsts]].max(axis=1),
    )


def with_hinges(points: np.ndarray, parts: Sequence[Elements]) -> list[Elements]:
    """Return a model's parts, with the hinges of all its seams in place of any that it had."""
    others: list[Elements] = [part for part in parts if not isinstance(part, SeamHinges)]
    return others + [_hinges_of(layer, _stitches_in(parts)) for layer in _sewn_layers(points, parts)]


# Outputs.


def _bridges_of(layer: _SewnLayer, is_closed: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a triangle from each sewn edge to a vertex across the seam, for the overlaps that are closed.

    Each edge has a mark near its middle, and the edges of both sides take turns in the order of their marks,
    as a zipper's teeth do. The marks are all a little different, so that no two tie.
    """
    boundary = layer.boundary
    edges = layer.overlaps.edges[is_closed]
    start, end = layer.overlaps.fractions[is_closed].transpose(2, 0, 1)
    marks = 0.5 + 0.01 * np.sqrt(2 + edges / len(boundary.edges))
    when_marked = (marks - start) / (end - start)
    # Two faces that are wound alike run opposite ways along the edge that they share.
    backward = np.where(boundary.follows_winding[:, None], boundary.edges[:, ::-1], boundary.edges)
    for side, other in ((0, 1), (1, 0)):
        has_mark = (when_marked[:, side] >= 0) & (when_marked[:, side] < 1)
        across = start[:, other] + when_marked[:, side] * (end - start)[:, other]
        apexes = boundary.edges[edges[:, other], (across > marks[:, other]).astype(int)]
        yield np.column_stack([backward[edges[:, side]], apexes])[has_mark]


def bridges(points: np.ndarray, parts: Sequence[Elements], positions: np.ndarray | None) -> np.ndarray:
    """Return the triangles that fill all the seams, or only those that are closed at `positions`."""
    found = [np.empty((0, 3), np.int32)]
    for layer in _sewn_layers(points, parts):
        overlaps = layer.overlaps
        is_closed = np.ones(len(overlaps.edges), bool)
        if positions is not None:
            gaps = np.concatenate([part.lengths(positions) for part in _stitches_in(parts)])
            widest = _OPEN * layer.edge_lengths[overlaps.edges].max(axis=1)
            is_closed = gaps[overlaps.stitches].max(axis=1) <= widest
        found += _bridges_of(layer, is_closed)
    triangles = np.vstack(found)
    return triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]


# Contact.


def distances_from_seams(points: np.ndarray, parts: Sequence[Elements], limit: float) -> np.ndarray:
    """Return each particle's distance at rest from the middle of a closed seam, or inf if it is over `limit`.

    A stitch that is not on a boundary counts as a seam too.
    """
    from scipy.spatial import KDTree

    stitches = _stitches_in(parts)
    if not stitches:
        return np.full(len(points), np.inf)
    rows = _of_all(stitches, "indices")
    edges = [rows[:, [0, 0]], rows[:, 1:]]
    edges += [layer.boundary.edges[layer.overlaps.edges.ravel()] for layer in _sewn_layers(points, parts)]
    start, end = points[np.unique(np.vstack(edges), axis=0).T]
    samples = np.linspace(start, end, _SAMPLES_PER_EDGE).reshape(-1, 3)
    found, _ = KDTree(samples).query(points, distance_upper_bound=limit)
    return found + min(part.gap for part in stitches) / 2
