"""Reading STL files, in ASCII or in binary.

STL numbers no vertices, so equal positions become one vertex, in order of first appearance. The format has
its own reader because trimesh merges positions that are only near, and accepts a truncated file.
"""

from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh
from ..welding import distinct_points
from .cursor import Cursor
from .parsed_numbers import Numbers, Table
from .source import Source
from .text import decoded

# A binary file starts with a title, and then the number of facets as a uint32.
_TITLE_BYTES = 80
_HEADER_BYTES = _TITLE_BYTES + 4
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
# Data after the last facet is taken for padding if it is this much shorter than a facet, or all zeros.
_FACET_SLACK_BYTES = 12
_TEXT_SAMPLE_BYTES = 4096


class _Facets(NamedTuple):
    """The (n, 3) positions of all facets' corners in turn, and the number of corners of each facet."""

    corners: np.ndarray
    lengths: np.ndarray


class _Keywords(NamedTuple):
    """The words of an ASCII file, their positions among all its tokens, and masks of the words by role."""

    words: Numbers
    positions: np.ndarray
    opens_facet: np.ndarray
    is_vertex: np.ndarray
    closes_loop: np.ndarray
    closes_facet: np.ndarray


def _read_binary(cursor: Cursor, count: int) -> _Facets:
    """Read the `count` triangles of a binary file."""
    cursor.offset = _HEADER_BYTES
    if cursor.size < _HEADER_BYTES:
        cursor.fail("the file is too short for binary STL (is it truncated?)")
    facets = cursor.numbers(count, "triangles", dtype=_FACET)
    extra_bytes = len(cursor.data[cursor.offset :].rstrip(b"\0"))
    if extra_bytes >= _FACET.itemsize - _FACET_SLACK_BYTES:
        cursor.fail(f"there is data after the {count:,} triangles declared")
    corners = facets["corners"].reals("coordinate").reshape(-1, 3)
    return _Facets(corners, np.full(count, 3))


def _find_keywords(table: Table) -> _Keywords:
    """Tell the roles of an ASCII file's words, however it is broken into lines."""
    tokens = table.numbers
    starts_line = np.zeros(len(tokens), bool)
    starts_line[table.starts] = True
    is_word = tokens.are_words()
    positions = np.flatnonzero(is_word)

    # From here on, masks have an entry for each word.
    words = tokens[positions]
    starts_line = starts_line[positions]
    follows_end = np.roll(words.are("end"), 1)
    precedes_normal = np.roll(words.are("normal"), -1)
    is_word = np.append(is_word, [True] * 3)  # The end of the file is no number either.
    precedes_point = ~is_word[positions[:, None] + np.arange(1, 4)].any(axis=1)
    completes_end = follows_end & ~starts_line  # Some files write "end loop" and "end facet".
    is_facet = words.are("facet")

    # Amid a line, a keyword may be part of the solid's name, so it counts only if the right tokens follow.
    return _Keywords(
        words=words,
        positions=positions,
        opens_facet=is_facet & (starts_line | (precedes_normal & ~follows_end)),
        is_vertex=words.are("vertex") & (starts_line | precedes_point),
        closes_loop=words.are("endloop") | (words.are("loop") & completes_end),
        closes_facet=words.are("endfacet") | (is_facet & completes_end),
    )


def _facet_lengths(keywords: _Keywords) -> np.ndarray:
    """Return the number of vertices of each facet, and fail unless each is one loop of three or more."""
    facet_of_word = np.cumsum(keywords.opens_facet)  # Facets count from 1 here, and 0 is before the first.
    num_facets = np.count_nonzero(keywords.opens_facet)

    def count_by_facet(is_counted: np.ndarray) -> np.ndarray:
        return np.bincount(facet_of_word[is_counted], minlength=num_facets + 1)[1:]

    is_early = facet_of_word[keywords.is_vertex] == 0
    keywords.words[keywords.is_vertex].refuse(is_early, "a vertex comes before the first facet")
    facets = keywords.words[keywords.opens_facet]
    lengths = count_by_facet(keywords.is_vertex)
    facets.refuse(lengths < 3, "a facet has fewer than 3 vertices (is the file truncated?)")
    # If a "facet" line is damaged, its vertices go to the facet before. Two loops tell that from a polygon.
    num_loops = count_by_facet(keywords.closes_loop)
    facets.refuse(num_loops != 1, "a facet needs exactly one endloop (is the file truncated?)")
    return lengths


def _is_solid_closed(keywords: _Keywords, num_facets: int) -> bool:
    """Return whether "endsolid" follows the last facet. If all facets are closed, "end" will do."""
    last_closing = np.flatnonzero(keywords.closes_loop | keywords.closes_facet).max(initial=-1)
    last_words = keywords.words[last_closing + 1 :]
    if last_words.are("endsolid", as_prefix=True).any():
        return True
    return bool(last_words.are("end").any() and keywords.closes_facet.sum() >= num_facets)


def _read_ascii(cursor: Cursor) -> _Facets:
    """Read the facets of an ASCII file, which may be polygons."""
    table = cursor.table(None, "lines")
    keywords = _find_keywords(table)
    lengths = _facet_lengths(keywords)
    if not _is_solid_closed(keywords, len(lengths)):
        cursor.fail("the file is truncated: it has no closing endsolid", cursor.size)
    # A vertex's coordinates are the three tokens after its keyword.
    last_token = len(table.numbers) - 1
    coordinates = np.minimum(keywords.positions[keywords.is_vertex, None] + [1, 2, 3], last_token)
    return _Facets(table.numbers[coordinates].reals("coordinate"), lengths)


def _is_text(data: bytes) -> bool:
    """Return whether the data starts as text. Text may end in NUL bytes, but not within a header's length."""
    start = decoded(data[:_TEXT_SAMPLE_BYTES])
    return "\0" not in start[:_HEADER_BYTES] and "\0" not in start.rstrip("\0")


def read_stl(source: Source) -> Mesh:
    """Read an STL file as a mesh whose facets share the vertices that are at equal positions."""
    data = source.data
    binary_count = int.from_bytes(data[_TITLE_BYTES:_HEADER_BYTES], "little")
    # The size is tested first, since a binary file's title may start with "solid" too.
    has_binary_size = len(data) == _HEADER_BYTES + binary_count * _FACET.itemsize
    if has_binary_size or not _is_text(data):
        facets = _read_binary(Cursor.binary(source), binary_count)
    else:
        cursor = Cursor.text(source)
        if not cursor.peek().lower().startswith("solid"):
            source.fail_as_other()
        facets = _read_ascii(cursor)
    first_corners, vertex_of_corner = distinct_points(facets.corners)
    source.node_count(len(first_corners))
    return Mesh(facets.corners[first_corners], faces=Rows.from_lengths(vertex_of_corner, facets.lengths))
