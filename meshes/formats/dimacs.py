"""Reading DIMACS graphs: a problem line `p edge N M`, and then a line `e U V` for each edge."""

import re

import numpy as np

from ..mesh import Mesh
from .cursor import Cursor, padded_words
from .source import Source

_LINE_START = rb"(?<![^\r\n])[ \t]*"
_COMMENT_LINE = re.compile(_LINE_START + rb"[cC%][^\r\n]*")
_PROBLEM_LINE = re.compile(_LINE_START + rb"[pP][ \t]+(?P<problem>[a-zA-Z]*)(?=[ \t]*[-+0-9])")
_EDGE_LINE = re.compile(_LINE_START + rb"[eE][ \t]+\d+[ \t]+\d")
# Any other problem, such as shortest paths, lists arcs as `a U V`.
_PROBLEMS_WITH_EDGES = (b"edge", b"edges", b"col", b"")


def _find_problem_line(cursor: Cursor) -> re.Match[bytes]:
    """Return the problem line up to its counts. There must be just one, and no edge before it."""
    problem_line = _PROBLEM_LINE.search(cursor.data)
    if problem_line is None:
        cursor.source.fail_as_other()
    second = _PROBLEM_LINE.search(cursor.data, problem_line.end())
    if second:
        cursor.fail("there is a second 'p' line", second.start())
    early_edge = _EDGE_LINE.search(cursor.data, 0, problem_line.start())
    if early_edge:
        cursor.fail("an edge comes before the 'p' line", early_edge.start())
    return problem_line


def _lists_an_edge_both_ways(edges: np.ndarray) -> bool:
    """Return whether some edge (u, v) with u != v is also listed as (v, u)."""
    keys = edges @ (1 << 32, 1)
    reversed_keys = edges[edges[:, 0] != edges[:, 1]] @ (1, 1 << 32)
    return bool(np.isin(keys, reversed_keys).any())


def _check_edge_count(cursor: Cursor, edges: np.ndarray, declared: int) -> None:
    """Fail if edges are missing, and warn of any other doubt about their number."""
    counts = f"{declared:,} edges declared, {len(edges):,} found"
    # Some published graphs count each edge from both of its ends. If the file were instead the first half
    # of one that lists each edge both ways, some edge would appear both ways in it.
    if declared > 0 and declared == 2 * len(edges) and not _lists_an_edge_both_ways(edges):
        cursor.source.warn(f"{counts}; it counts each twice, or half is lost")
    elif len(edges) < declared:
        cursor.fail(f"{counts} (is the file truncated?)")
    elif len(edges) not in (declared, 2 * declared):  # Some list each edge both ways, and declare it once.
        cursor.source.warn(f"{counts}; all are used")


def read_dimacs(source: Source) -> Mesh:
    """Read a DIMACS file as a graph."""
    cursor = Cursor.text(source)
    if b"\\" in cursor.data:  # A backslash at the end of a comment would take the next line with it.
        cursor = Cursor(source, _COMMENT_LINE.sub(b"", cursor.data))
    problem_line = _find_problem_line(cursor)
    cursor.offset = problem_line.end()
    node_count, edge_count = padded_words(cursor.line(), 2)
    num_nodes = cursor.declared_count(cursor.count("nodes", node_count))
    declared_edges = cursor.count("edges", edge_count)

    table = cursor.table(None, "lines")
    keyword = "e" if problem_line["problem"].lower() in _PROBLEMS_WITH_EDGES else "a"
    is_edge = table.starting_with(keyword)
    if not is_edge.any():
        is_edge = table.starting_with("e")
    edges = table[is_edge].columns(1, 3, "edges").indices(num_nodes, base=1)
    _check_edge_count(cursor, edges, declared_edges)
    return Mesh(lines=edges, num_nodes=num_nodes)
