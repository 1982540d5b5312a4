"""Checks that a table of whole numbers is meant as an edge list.

Other such tables read as edges too, and would give a coloring of the wrong graph.
"""

import itertools
import re

import numpy as np

from .delimited import column_name, split_rows, whole
from .edge_columns import Layout
from .source import Source

_SAMPLE_ROWS = 50
# The names that a column has if it holds a third node: "k" after i and j, "c" after a and b, or "v3".
_THIRD_NODE_NAME = re.compile(r"[kc]|[a-z]*[23]")

_Sample = list[list[int | None]]
"""The table's first rows, with None for each cell that is not a whole number."""


def _sample_rows(source: Source, lines: list[str], layout: Layout) -> _Sample:
    """Return the first rows of edges, with all of their columns."""
    rows = itertools.islice(split_rows(source, lines, layout.delimiter, layout.first_line), _SAMPLE_ROWS)
    return [[whole(cell) for cell in cells] for _, cells in rows if cells != layout.header]


def _count_whole_columns(sample: _Sample) -> int:
    """Return the number of leading columns that hold a whole number in every row."""
    return min(row.index(None) if None in row else len(row) for row in sample)


def _looks_like_third_nodes(sample: _Sample, layout: Layout, column: int) -> bool:
    """Return whether a column varies and differs from both ends in nine rows of ten, as a weight may not."""
    first, second = layout.columns
    num_distinct = sum(len({row[first], row[second], row[column]}) == 3 for row in sample)
    varies = len(sample) == 1 or len({row[column] for row in sample}) > 1
    return varies and 10 * num_distinct >= 9 * len(sample)


def _warn_of_unread_columns(source: Source, layout: Layout, sample: _Sample, width: int) -> None:
    """Warn if columns besides the two ends seem to hold nodes. The first `width` hold whole numbers."""
    header = layout.header or []
    next_column = max(layout.columns) + 1
    has_name = len(header) > next_column
    has_other_name = has_name and not _THIRD_NODE_NAME.fullmatch(column_name(header[next_column]))
    if width > next_column and not has_other_name:
        if has_name or _looks_like_third_nodes(sample, layout, next_column):
            source.warn("only two columns are read; if its rows are triangles or cells, save them as .npy")
    elif not header and len({len(row) for row in sample if None not in row}) > 1:
        source.warn("only two columns are read; if its rows list neighbors, give each edge a row")
    elif width > 2 and header and header[0] and not layout.is_named:
        names = " and ".join(repr(header[column][:40]) for column in layout.columns)
        advice = "to choose, call the columns source and target"
        source.warn(f"the ends of edges are taken from {names}; {advice}")


def _starts_with_counts(edges: np.ndarray) -> bool:
    """Return whether the first row could be the number of nodes and the number of the other rows."""
    if len(edges) <= 2:
        return False
    num_nodes, num_edges = edges[0]
    return bool(num_edges == len(edges) - 1 and num_nodes >= edges[1:].max())


def check_is_edge_list(source: Source, lines: list[str], layout: Layout, edges: np.ndarray) -> None:
    """Fail if the table that gave these (m, 2) edges is plainly something else, and warn if it may be."""
    sample = _sample_rows(source, lines, layout)
    width = _count_whole_columns(sample)
    if len(edges) == 2 and width > 4 and not layout.header:
        source.fail("it has two long rows; an edge list needs a row for each edge", layout.first_line + 1)
    is_square = len(sample[0]) == len(edges)
    if is_square and width > 2 and edges.max() <= 1:
        source.fail("this looks like an adjacency matrix; list its edges instead", layout.first_line + 1)
    _warn_of_unread_columns(source, layout, sample, width)
    if not layout.header and _starts_with_counts(edges):
        source.warn("its first row is read as an edge; if it holds the counts of nodes and edges, remove it")
