"""STL. It numbers no vertices, so equal positions are one vertex, in order of first appearance.

trimesh merges positions that are only near, and accepts a truncated file.
"""

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh
from ..welding import first_appearances
from .cursor import Cursor, Numbers
from .source import Source
from .text import decoded

_HEADER = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def _binary(cursor: Cursor, count: int) -> tuple[np.ndarray, np.ndarray]:
    cursor.at = _HEADER
    if cursor.size < _HEADER:
        cursor.fail("the file is too short for binary STL (is it truncated?)")
    facets = cursor.numbers(count, "triangles", dtype=_FACET).values
    if len(cursor.data[cursor.at : cursor.size].rstrip(b"\0")) >= _FACET.itemsize - 12:
        cursor.fail(f"there is data after the {count:,} triangles declared")
    return Numbers(facets["corners"], None, cursor).reals("coordinate").reshape(-1, 3), np.full(count, 3)


def _ascii(cursor: Cursor) -> tuple[np.ndarray, np.ndarray]:
    table = cursor.table(None, "lines")
    tokens, is_first = table.numbers, np.zeros(len(table.numbers), bool)
    is_first[table.starts] = True
    places = np.flatnonzero(is_word := tokens.are_words())
    words, is_first, is_word = tokens[places], is_first[places], np.append(is_word, [True] * 3)
    follows_end = np.roll(words.are("end"), 1)
    # Amid a line, a keyword may be part of the solid's name.
    is_facet = words.are("facet") & (is_first | ~follows_end & np.roll(words.are("normal"), -1))
    is_vertex = words.are("vertex") & (is_first | ~is_word[places[:, None] + np.arange(1, 4)].any(axis=1))
    closes_loop = words.are("endloop") | words.are("loop") & follows_end & ~is_first
    closes_facet = words.are("endfacet") | words.are("facet") & follows_end & ~is_first

    facet_of, count = np.cumsum(is_facet), np.count_nonzero(is_facet)
    words[is_vertex].refuse(facet_of[is_vertex] == 0, "a vertex comes before the first facet")
    lengths, loops = (
        np.bincount(facet_of[each], minlength=count + 1)[1:] for each in (is_vertex, closes_loop)
    )
    words[is_facet].refuse(lengths < 3, "a facet has fewer than 3 vertices (is the file truncated?)")
    # More would be a facet whose own line is damaged, unless it has one loop.
    words[is_facet].refuse(loops != 1, "a facet needs exactly one endloop (is the file truncated?)")
    last = words[np.flatnonzero(closes_loop | closes_facet).max(initial=-1) + 1 :]
    if not (
        last.are("endsolid", whole=False).any() or (last.are("end").any() and closes_facet.sum() >= count)
    ):
        cursor.fail("the file is truncated: it has no closing endsolid", cursor.size)
    corners = np.minimum(places[is_vertex, None] + [1, 2, 3], len(tokens) - 1)
    return tokens[corners].reals("coordinate"), lengths


def _is_text(data: bytes) -> bool:
    """Text may end in NUL bytes, but not so soon."""
    start = decoded(data[:4096])
    return "\0" not in start[:_HEADER] + start.rstrip("\0")


def read_stl(source: Source) -> Mesh:
    count = int.from_bytes((data := source.data)[_HEADER - 4 : _HEADER], "little")
    # A binary header may start with "solid" too.
    if len(data) == _HEADER + count * _FACET.itemsize or not _is_text(data):
        corners, lengths = _binary(Cursor.binary(source), count)
    elif (cursor := Cursor.text(source)).peek().lower().startswith("solid"):
        corners, lengths = _ascii(cursor)
    else:
        source.fail_as_other()
    firsts, numbers = first_appearances(corners)
    source.node_count(len(firsts))
    return Mesh(corners[firsts], faces=Rows.from_lengths(numbers, lengths))
