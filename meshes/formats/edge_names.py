"""Edge lists whose nodes have names. The nodes are numbered in order of first appearance."""

import enum
import itertools
import re
from collections.abc import Iterable

import numpy as np

from ..mesh import Mesh
from .edge_columns import NUMBER, named_columns
from .source import Source

COMMENT_AMONG_NAMES = re.compile(r"\s*(#|%|//)(\s|$)")
"""The start of a comment where nodes have names. A space must follow, since a name may be a hashtag."""

MIN_HEADER_NAME_LENGTH = 3
"""A first row whose two names are shorter, such as "a,b", is likelier an edge than a header."""

_IP_ADDRESS = re.compile(r"\d+(?:\.\d+){3}")
# In an array of strings, every label takes the room of the longest.
_MAX_FIXED_LABEL_LENGTH = 99


class _Extras(enum.Enum):
    """What follows the two ends on a line."""

    NOTHING = enum.auto()
    NUMBERS = enum.auto()
    ATTRIBUTES = enum.auto()  # NetworkX writes them as a dictionary.


def is_name(cell: str) -> bool:
    """Return whether a cell is anything but a number. An IP address is a name."""
    return NUMBER.fullmatch(cell) is None or _IP_ADDRESS.fullmatch(cell) is not None


def graph_of_names(source: Source, ends: list[str]) -> Mesh:
    """Return the graph whose edges join `ends[0]` to `ends[1]`, and so on, with the names as its labels."""
    node_of_name = {name: node for node, name in enumerate(dict.fromkeys(ends))}
    source.node_count(len(node_of_name))
    has_long_name = max(map(len, node_of_name)) > _MAX_FIXED_LABEL_LENGTH
    labels = np.array(list(node_of_name), object if has_long_name else str)
    edges = np.array([node_of_name[name] for name in ends]).reshape(-1, 2)
    return Mesh(lines=edges, labels=labels)


def _parse_edge(line: str, delimiter: str | None) -> tuple[list[str], _Extras] | None:
    """Return a line's two ends and what follows them, or None if it is not a plain edge."""
    text, brace, attributes = line.partition("{")
    cells = [cell.strip() for cell in text.rstrip(f" {delimiter or ''}").split(delimiter)]
    if len(cells) < 2 or not all(cells) or '"' in text or any(map(is_name, cells[2:])):
        return None
    if not brace:
        return cells[:2], _Extras.NUMBERS if len(cells) > 2 else _Extras.NOTHING
    if len(cells) == 2 and attributes.rstrip().endswith("}"):
        return cells, _Extras.ATTRIBUTES
    return None


def _parse_ends(lines: Iterable[str], delimiter: str | None, extras: _Extras) -> list[str] | None:
    """Return the ends of all the lines in turn, or None unless each is an edge with these extras."""
    all_ends = []
    for line in lines:
        edge = _parse_edge(line, delimiter)
        if edge is None:
            return None
        ends, line_extras = edge
        if line_extras is not extras:
            return None
        all_ends += ends
    return all_ends


def _first_name_recurs(ends: list[str]) -> bool:
    """Return whether a name in the first row is in a later row too, which shows that it is not a header.

    A copy of the whole first row doesn't count, since files joined with `cat` repeat their header.
    """
    first_row = ends[:2]
    names = set(filter(is_name, first_row))
    later_rows = (ends[start : start + 2] for start in range(2, len(ends), 2))
    return any(row != first_row and not names.isdisjoint(row) for row in later_rows)


def read_names_without_header(source: Source, lines: list[str], *, is_last_resort: bool) -> Mesh | None:
    """Return the graph of a list of named edges that has no header, or None if it may be anything else.

    All rows must be edges of one form, and something must tell the first from a header or a title. If
    `is_last_resort`, extra columns of numbers are enough for that, as is an extension for edge lists.
    """
    rows = (line for line in lines if line.strip() and not COMMENT_AMONG_NAMES.match(line))
    first_row = next(rows, "")
    before_attributes = first_row.partition("{")[0].strip()
    delimiter = next((mark for mark in ";\t,|" if mark in before_attributes), None)
    first_edge = _parse_edge(first_row, delimiter)
    if first_edge is None:
        return None
    first_ends, extras = first_edge

    if extras is not _Extras.ATTRIBUTES and not any(map(is_name, first_ends)):
        return None
    is_header = named_columns(first_ends, delimiter) and max(map(len, first_ends)) >= MIN_HEADER_NAME_LENGTH
    if is_header and extras is _Extras.NOTHING:
        return None

    ends = _parse_ends(itertools.chain([first_row], rows), delimiter, extras)
    if ends is None:
        return None
    if extras is _Extras.ATTRIBUTES or _first_name_recurs(ends):
        return graph_of_names(source, ends) if any(map(is_name, ends)) else None
    if not is_last_resort:
        return None
    if extras is _Extras.NOTHING:
        if source.suffix not in (".edgelist", ".edges"):
            return None
        source.warn("its first row is read as an edge; if it is a header, make it 'source target'")
    return graph_of_names(source, ends)
