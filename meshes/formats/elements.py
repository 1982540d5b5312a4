"""Gathering elements into a Mesh as a file lists them, in batches of one type each."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import MAX_ITEMS
from ...arrays.rows import Rows, spans, stacked, starts_of
from ..mesh import Mesh, assemble_mesh


class Shape(NamedTuple):
    """The shape of a type of element.

    Attributes:
        kind: Where it goes in a Mesh: "lines", "faces" or "cells". It is None for a point, which is dropped.
        nodes: The number of its nodes.
        corners: How many of those, which come first, are corners. Higher orders add the others.
    """

    kind: str | None
    nodes: int
    corners: int


def windows(rows: Rows, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every run of `width` consecutive entries within a row, and the row that each run is from.

    A width of 2 gives the segments of polylines, and a width of 3 the triangles of strips.
    """
    lengths = rows.lengths()
    runs_per_row = np.maximum(lengths - width + 1, 0)
    row_starts = starts_of(lengths)
    run_starts = spans(row_starts, runs_per_row)
    runs = rows.entries[run_starts[:, None] + np.arange(width)]
    if width == 3:  # Every second triangle of a strip would face the other way.
        is_odd = (run_starts - np.repeat(row_starts, runs_per_row)) % 2 == 1
        runs[is_odd] = runs[is_odd][:, [1, 0, 2]]
    return runs, np.repeat(np.arange(rows.size), runs_per_row)


def reversed_places(lengths: np.ndarray) -> np.ndarray:
    """Return the permutation of corners that reverses each polygon's winding and keeps its first corner."""
    polygon_lengths = np.repeat(lengths, lengths)
    polygon_starts = np.repeat(starts_of(lengths), lengths)
    # Corner k of a polygon of n corners takes the place of corner (n - k) mod n.
    return polygon_starts + (polygon_lengths - spans(0, lengths)) % polygon_lengths


class _Batch(NamedTuple):
    """The elements of one call of `Elements.add`, with its arguments."""

    rows: Rows
    corners: int | None
    positions: np.ndarray | None


def _corner_counts(batches: list[_Batch]) -> np.ndarray | None:
    """Return each element's number of corners, or None if no batch says that some nodes may not be."""
    if all(batch.corners in (None, batch.rows.width) for batch in batches):
        return None
    return np.concatenate([np.minimum(batch.rows.lengths(), batch.corners or MAX_ITEMS) for batch in batches])


def _file_order(batches: list[_Batch]) -> np.ndarray | None:
    """Return the permutation that sorts the batches' elements by position, or None if none is needed."""
    positions = [batch.positions for batch in batches if batch.positions is not None]
    if len(positions) < 2:
        return None
    return np.argsort(np.concatenate(positions), kind="stable")


class Elements:
    """A collector of faces, cells and lines, from which a Mesh is made."""

    def __init__(self) -> None:
        self._batches: dict[str, list[_Batch]] = {"faces": [], "cells": [], "lines": []}

    def add(
        self,
        kind: str | None,
        rows: Rows | np.ndarray,
        *,
        corners: int | None = None,
        positions: np.ndarray | None = None,
    ) -> None:
        """Add a batch of elements. The mesh may keep `rows` without copying them.

        Args:
            kind: "faces", "cells" or "lines", or None to drop the batch.
            rows: The node indices of each element.
            corners: How many of each element's nodes are corners. Without it, faces are polygons, and
                cells are told by their node counts.
            positions: Each element's position in the file, by which its kind is then sorted. Give them for
                all of a kind's batches, or for none, to keep the order in which they were added.
        """
        if kind is None:
            return
        if not isinstance(rows, Rows):
            rows = Rows.uniform(rows)
        if rows.size:
            self._batches[kind].append(_Batch(rows, corners, positions))

    def mesh(self, points: ArrayLike | None, **options: Any) -> Mesh:
        """Return the mesh of these points and of all the elements added. `options` go to `Mesh`."""
        rows_by_kind = {}
        corners_by_kind = {}
        for kind, batches in self._batches.items():
            if not batches:
                continue
            rows = stacked([batch.rows for batch in batches])
            corners = _corner_counts(batches)
            order = _file_order(batches)
            if order is not None:
                rows = rows.picked(order)
                corners = None if corners is None else corners[order]
            rows_by_kind[kind] = rows
            corners_by_kind[kind] = corners
        return assemble_mesh(points, rows_by_kind, corners_by_kind, **options)
