"""Elements as files list them, gathered into a Mesh."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays.arguments import MAX_ITEMS
from ...arrays.rows import Rows, frozen, spans, stacked, starts_of
from ...runtime.compiling import compiled
from ...runtime.kinds import u64
from ..mesh import Mesh, assembled
from .cursor import Numbers


class Shape(NamedTuple):
    """Where in a Mesh an element goes, if anywhere, its node count, and how many of those are corners."""

    kind: str | None
    nodes: int
    corners: int


def windows(rows: Rows, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each run of `width` entries within a row, and its row: segments of lines, or triangles of strips."""
    lengths = rows.lengths()
    counts, firsts = np.maximum(lengths - width + 1, 0), starts_of(lengths)
    starts = spans(firsts, counts)
    table = rows.entries[starts[:, None] + np.arange(width)]
    if width == 3:  # Every second triangle of a strip would face the other way.
        odd = (starts - np.repeat(firsts, counts)) % 2 == 1
        table[odd] = table[odd][:, [1, 0, 2]]
    return table, np.repeat(np.arange(rows.size), counts)


def reversed_places(lengths: np.ndarray) -> np.ndarray:
    """The order of entries that turns each polygon over, and keeps its first corner."""
    repeated = np.repeat(lengths, lengths)
    return np.repeat(starts_of(lengths), lengths) + (repeated - spans(0, lengths)) % repeated


@compiled
def _look_up(
    words: np.ndarray, starts: np.ndarray, width: int, lowest: int, table: np.ndarray, out: np.ndarray
) -> bool:
    for row in range(len(starts)):
        for k in range(width):
            at = u64(words[u64(starts[row] + k)] - lowest)
            if at >= u64(len(table)) or table[at] < 0:
                return False
            out[u64(row * width + k)] = table[at]
    return True


class Tags:
    """The numbers that a file gives its nodes, in the file's order."""

    def __init__(self, places: Numbers) -> None:
        self.values = tags = places.integers("node tag")
        self._table, self._lowest = np.empty(0, np.int32), int(tags.min(initial=2**62))
        if 0 < (span := int(tags.max(initial=-(2**62))) - self._lowest + 1) <= 4 * len(tags):
            self._table = np.full(span, -1, np.int32)
            self._table[tags - self._lowest] = np.arange(len(tags), dtype=np.int32)
        if np.count_nonzero(self._table >= 0) < len(tags):
            is_repeat = np.ones(len(tags), bool)
            is_repeat[self._sorted[1]] = False
            places.refuse(is_repeat, "node tag {} is defined twice")

    @functools.cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.values, return_index=True)

    def rows(self, used: Numbers) -> np.ndarray:
        """The node that each tag names."""
        wanted, (ascending, order) = used.integers("node tag"), self._sorted
        found = np.searchsorted(ascending, wanted)
        used.refuse(
            (found == len(order)) | (np.append(ascending, 0)[found] != wanted), "node tag {} is not defined"
        )
        return order.astype(np.int32)[found]

    def rows_at(self, words: Numbers, starts: np.ndarray, width: int) -> np.ndarray:
        """Those of `width` tags from each start, among signed whole numbers."""
        out = np.empty(len(starts) * width, np.int32)
        if _look_up(frozen(words.values), starts, width, self._lowest, self._table, out):
            return out.reshape(-1, width)
        return self.rows(words[starts[:, None] + np.arange(width)])


class Elements:
    """Each kind keeps the order of `add`, or of the positions in the file where those are given."""

    def __init__(self) -> None:
        self._parts: dict[str, list[tuple[Rows, Any, Any]]] = {"faces": [], "cells": [], "lines": []}

    def add(self, kind: str | None, rows: Any, *, corners: int | None = None, positions: Any = None) -> None:
        """Without `corners`, faces are polygons, and cells go by their node counts. The rows are kept."""
        if kind is not None and (rows := rows if isinstance(rows, Rows) else Rows.uniform(rows)).size:
            self._parts[kind].append((rows, corners, positions))

    def mesh(self, points: Any, **options: Any) -> Mesh:
        found, corners = {}, dict[str, Any]()
        for kind, parts in self._parts.items():
            if not parts:
                continue
            found[kind] = stacked([rows for rows, _, _ in parts])
            if any(count not in (None, rows.width) for rows, count, _ in parts):
                corners[kind] = np.concatenate(
                    [np.minimum(r.lengths(), count or MAX_ITEMS) for r, count, _ in parts]
                )
            if len(parts) > 1 and parts[0][2] is not None:
                order = np.argsort(np.concatenate([positions for _, _, positions in parts]), kind="stable")
                found[kind] = found[kind].picked(order)
                corners[kind] = corners[kind][order] if kind in corners else None
        return assembled(points, found, corners, **options)
