"""Finds which stretches of a cloth's boundary its stitches join to which.

The boundary is cut into *loops*, whose edges are numbered in turn. A *place* on it is an edge's number plus a
fraction of that edge. A *span* is what lies between two neighboring stitches of a seam: a stretch of boundary
on each side. Cutting it at every vertex of either side gives *overlaps*, each of one edge with one other.
"""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .geometry import edge_keys

# Stitches are neighbors if at most this many edges part them, on one side at least.
_MOST_EDGES_APART = 2
# One side of a span may be gathered onto another that is this many times as short.
_MOST_GATHERED = 4
_ROUNDING = 1e-6  # As a share of an edge.


class Boundary:
    """The sides that are in only one triangle, loop after loop.

    Attributes:
        edges: The two particles of each, in its loop's direction.
        triangles: The triangle that it is in.
        corners: The numbers in that triangle, from 0 to 2, of its two particles and then of the tip.
    """

    def __init__(self, triangles: np.ndarray) -> None:
        starts = triangles.ravel()
        ends = np.roll(triangles, -1, axis=1).ravel()
        _, firsts, counts = np.unique(edge_keys(starts, ends), return_index=True, return_counts=True)
        half_edges = firsts[counts == 1]
        loops = list(_loops(np.column_stack([starts, ends])[half_edges].tolist()))
        order, is_reversed = np.array([step for loop in loops for step in loop], int).reshape(-1, 2).T

        self.triangles, first_corner = np.divmod(half_edges[order], 3)
        self.corners = (first_corner[:, None] + np.where(is_reversed[:, None], [1, 0, 2], [0, 1, 2])) % 3
        self.edges = triangles[self.triangles[:, None], self.corners[:, :2]]
        self._loop_starts = [0, *itertools.accumulate(map(len, loops))]
        self._edge_of = {tuple(pair): edge for edge, pair in enumerate(self.edges.tolist())}
        self._edge_from = {start: edge for (start, _), edge in self._edge_of.items()}

    @property
    def follows_winding(self) -> np.ndarray:
        """A mask of the edges that run the way that their triangles are wound."""
        return (self.corners[:, 0] + 1) % 3 == self.corners[:, 1]

    def place_of(self, start: int, end: int, along: float) -> float | None:
        """Return the place of a point between two particles, or None if it is not on the boundary."""
        if start == end:
            return self._edge_from.get(start)
        if (start, end) in self._edge_of:
            return self._edge_of[start, end] + min(along, 1 - _ROUNDING)
        if (end, start) in self._edge_of:
            return self._edge_of[end, start] + min(1 - along, 1 - _ROUNDING)
        return None

    def loop_at(self, place: float) -> range:
        """Return the edges of the loop that a place is on."""
        number = bisect.bisect_right(self._loop_starts, place)
        return range(self._loop_starts[number - 1], self._loop_starts[number])


def _loops(pairs: list[list[int]]) -> Iterator[list[tuple[int, bool]]]:
    """Yield chains that take each pair once, as the pairs' numbers and whether each is taken backward."""
    at_vertex = defaultdict(list)
    for number, pair in enumerate(pairs):
        for vertex in pair:
            at_vertex[vertex].append(number)
    unused = set(range(len(pairs)))
    for first, (vertex, _) in enumerate(pairs):
        loop = []
        number = first
        while number in unused:
            unused.remove(number)
            start, end = pairs[number]
            loop.append((number, vertex != start))
            vertex = end if vertex == start else start
            number = next((each for each in at_vertex[vertex] if each in unused), -1)
        if loop:
            yield loop


class Overlaps(NamedTuple):
    """The parts of the boundary's edges that are sewn to each other. Each has a first and a second side.

    Attributes:
        edges: (m, 2) numbers of the two sides' edges.
        fractions: (m, 2, 2) shares of each side's edge at which it starts and ends. The first side's rise.
        stitches: (m, 2) numbers of the stitches that it lies between.
        vertex_sides: (m, 2) sides, 0 or 1, that those stitches have their vertices on.
    """

    edges: np.ndarray
    fractions: np.ndarray
    stitches: np.ndarray
    vertex_sides: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """The (m, 2) share of each side's edge that is covered."""
        return np.abs(self.fractions[:, :, 1] - self.fractions[:, :, 0])


class _End(NamedTuple):
    """One end of a stitch. `vertex_side` is 0 if it is the stitch's vertex, and 1 if the far end is."""

    place: float
    far_place: float
    stitch: int
    vertex_side: int


class _Span(NamedTuple):
    """From one end to another, going `steps` edges forward on their side and `far_steps` on the other."""

    first: _End
    last: _End
    steps: float
    far_steps: float

    @property
    def is_sparse(self) -> bool:
        """Whether both sides pass over a vertex with no stitch."""
        return min(self.steps, abs(self.far_steps)) > 1 + _ROUNDING


class _Overlap(NamedTuple):
    """One row of `Overlaps`, less its stitches."""

    edges: tuple[int, int]
    fractions: tuple[tuple[float, float], tuple[float, float]]


def _ends_on(boundary: Boundary, rows: np.ndarray, along: np.ndarray) -> list[_End]:
    """Return both ends of the stitches that have both on the boundary, in the order of their places."""
    ends = []
    for stitch, ((vertex, start, end), share) in enumerate(zip(rows.tolist(), along.tolist(), strict=True)):
        here = boundary.place_of(vertex, vertex, 0)
        there = boundary.place_of(start, end, share)
        if here is not None and there is not None:
            ends += [_End(here, there, stitch, 0), _End(there, here, stitch, 1)]
    return sorted(ends)


def _possible_spans(boundary: Boundary, ends: list[_End]) -> Iterator[_Span]:
    """Yield a span for each two ends that are near on one loop, and whose far ends are on one loop too."""
    for loop, group in itertools.groupby(ends, key=lambda end: boundary.loop_at(end.place)):
        on_loop = list(group)
        for number, first in enumerate(on_loop):
            far_loop = boundary.loop_at(first.far_place)
            for later in range(number + 1, number + len(on_loop)):
                laps, at = divmod(later, len(on_loop))
                last = on_loop[at]
                steps = last.place + laps * len(loop) - first.place
                if steps > _MOST_EDGES_APART + _ROUNDING:
                    break
                far_steps = math.remainder(last.far_place - first.far_place, len(far_loop))
                if int(last.far_place) not in far_loop or min(steps, abs(far_steps)) < _ROUNDING:
                    continue
                # A stitch is its own neighbor at the tip of a dart, where the span doubles back on itself.
                share = 0.5 if first.stitch == last.stitch else 1
                yield _Span(first, last, share * steps, share * far_steps)


def _cut(boundary: Boundary, span: _Span) -> Iterator[_Overlap]:
    """Yield a span's overlaps."""
    sides = (span.first.place, span.steps), (span.first.far_place, span.far_steps)
    cuts = {0.0, 1.0}
    for place, steps in sides:
        low, high = sorted([place, place + steps])
        cuts |= {(vertex - place) / steps for vertex in range(math.ceil(low), math.ceil(high))}

    def on_side(place: float, steps: float, start: float, end: float) -> tuple[int, tuple[float, float]]:
        loop = boundary.loop_at(place)
        edge = math.floor(place + steps * (start + end) / 2)
        return loop[(edge - loop.start) % len(loop)], (
            place + steps * start - edge,
            place + steps * end - edge,
        )

    for start, end in itertools.pairwise(sorted(cuts)):
        if end - start > _ROUNDING:
            (edge, near), (far_edge, far) = (on_side(*side, start, end) for side in sides)
            yield _Overlap((edge, far_edge), (near, far))


def _is_plausible(overlaps: list[_Overlap], edge_lengths: np.ndarray) -> bool:
    """Return whether a span's two sides are apart, and near enough in length to be sewn together."""
    if any(edge == far_edge for (edge, far_edge), _ in overlaps):
        return False
    totals = [0.0, 0.0]
    for overlap, side in itertools.product(overlaps, (0, 1)):
        start, end = overlap.fractions[side]
        totals[side] += edge_lengths[overlap.edges[side]] * abs(end - start)
    return max(totals) <= _MOST_GATHERED * min(totals)


def _chosen_spans(
    boundary: Boundary, ends: list[_End], edge_lengths: np.ndarray
) -> list[tuple[_Span, list[_Overlap]]]:
    """Return the shortest spans that cover nothing twice, each with its overlaps."""
    # From two edges to the intervals of the first that are sewn to the second.
    covered: dict[tuple[int, ...], list[list[float]]] = defaultdict(list)
    chosen = []
    for span in sorted(_possible_spans(boundary, ends), key=lambda span: span.steps + abs(span.far_steps)):
        overlaps = list(_cut(boundary, span))
        is_covered = any(
            min(end, high) - max(start, low) > 2 * _ROUNDING
            for edges, ((start, end), _) in overlaps
            for low, high in covered[edges]
        )
        if is_covered or not _is_plausible(overlaps, edge_lengths):
            continue
        chosen.append((span, overlaps))
        for edges, (near, far) in overlaps:
            covered[edges].append(sorted(near))
            covered[edges[::-1]].append(sorted(far))

    # One sparse span alone is an opening between two seams. Several in a row are a seam with fewer stitches.
    sparse_at = Counter(end.stitch for span, _ in chosen if span.is_sparse for end in (span.first, span.last))
    return [
        (span, overlaps)
        for span, overlaps in chosen
        if not span.is_sparse or max(sparse_at[span.first.stitch], sparse_at[span.last.stitch]) > 1
    ]


def overlaps_of(
    boundary: Boundary, edge_lengths: np.ndarray, rows: np.ndarray, along: np.ndarray
) -> Overlaps:
    """Return what stitches join. They are as in `Seams`, and `edge_lengths` are the boundary's at rest."""
    chosen = _chosen_spans(boundary, _ends_on(boundary, rows, along), edge_lengths)
    spans = [span for span, overlaps in chosen for _ in overlaps]
    every = [overlap for _, overlaps in chosen for overlap in overlaps]
    return Overlaps(
        edges=np.array([overlap.edges for overlap in every], int).reshape(-1, 2),
        fractions=np.array([overlap.fractions for overlap in every], float).reshape(-1, 2, 2),
        stitches=np.array([(span.first.stitch, span.last.stitch) for span in spans], int).reshape(-1, 2),
        vertex_sides=np.array([(s.first.vertex_side, s.last.vertex_side) for s in spans], int).reshape(-1, 2),
    )
