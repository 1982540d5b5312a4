"""DIMACS graphs: `p edge N M`, then a line `e U V` for each edge."""

import re

import numpy as np

from ..mesh import Mesh
from .cursor import Cursor
from .source import Source

# Blanked first, since a backslash at the end of one would take the next line with it.
_COMMENT = re.compile(rb"(?<![^\r\n])[ \t]*[cC%][^\r\n]*")
_PROBLEM = re.compile(rb"(?<![^\r\n])[ \t]*[pP][ \t]+([a-zA-Z]*)(?=[ \t]*[-+0-9])")


def read_dimacs(source: Source) -> Mesh:
    cursor = Cursor.text(source)
    if b"\\" in cursor.data:
        cursor = Cursor(source, _COMMENT.sub(b"", cursor.data))
    if (problem := _PROBLEM.search(cursor.data)) is None:
        source.fail_as_other()
    if second := _PROBLEM.search(cursor.data, problem.end()):
        cursor.fail("there is a second 'p' line", second.start())
    if early := re.compile(rb"(?<![^\r\n])[ \t]*[eE][ \t]+\d+[ \t]+\d").search(
        cursor.data, 0, problem.start()
    ):
        cursor.fail("an edge comes before the 'p' line", early.start())
    cursor.at = problem.end()
    nodes, edges = [*cursor.line(), ""][:2]
    num_nodes = cursor.declared_count(cursor.count("nodes", nodes))
    declared = cursor.count("edges", edges)
    table = cursor.table(None, "lines")
    is_edge = table.starting_with("e" if problem[1].lower() in (b"edge", b"edges", b"col", b"") else "a")
    is_edge = is_edge if is_edge.any() else table.starting_with("e")
    lines = table[is_edge].columns(1, 3, "edges").indices(num_nodes, 1)
    # Some published graphs count each edge from both ends. Half of one that lists both ways would show it.
    if (
        declared == 2 * len(lines) > 0
        and not np.isin(lines @ (1 << 32, 1), lines[lines[:, 0] != lines[:, 1]] @ (1, 1 << 32)).any()
    ):
        source.warn(
            f"{declared:,} edges declared, {len(lines):,} found; it counts each twice, or half is lost"
        )
    elif len(lines) < declared:
        cursor.fail(f"{declared:,} edges declared, {len(lines):,} found (is the file truncated?)")
    # Some files list each edge both ways, and declare it once.
    elif len(lines) not in (declared, 2 * declared):
        source.warn(f"{declared:,} edges declared, {len(lines):,} found; all are used")
    return Mesh(lines=lines, num_nodes=num_nodes)
