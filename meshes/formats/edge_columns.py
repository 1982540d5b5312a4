"""Finding where a table's edges start, its delimiter, and which two columns hold the edges' ends.

Only the top of the table is searched. An argument called `top` lists the indices of its first lines that are
neither blank nor comments, and `rank` is a position in that list.
"""

import itertools
import re
from typing import NamedTuple

from .delimited import COMMENT, DELIMITERS, SPREADSHEET_ERROR, column_name, split_rows, whole
from .source import Source

NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")
"""Anything that is meant as a number, even with decimal commas or separators of thousands."""
NEEDS_HEADER = "no edges were found; if nodes have names, start with the header 'source,target'"

# The edges must start within this many lines that are neither blank nor comments.
_MAX_TOP_LINES = 100
# The row below a header is sought within this many lines of any kind.
_MAX_LINES_TO_FIRST_ROW = 100

_CLEAR_END_NAMES = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("source", "destination"),
    ("origin", "destination"),
)
# These may as well name other columns, so they count only if no clear pair is there.
_VAGUE_END_NAMES = (
    ("start", "end"),
    ("u", "v"),
    ("i", "j"),
    ("row", "col"),
    ("row", "column"),
    ("tail", "head"),
    ("a", "b"),
    ("0", "1"),
    ("1", "2"),
)
_NODE_WORDS = "node|vertex|particle|point|index|idx|id"
_NODE_SUFFIX = re.compile(f"(?<=.)({_NODE_WORDS})+$")
_NODE_PREFIX = re.compile(f"^({_NODE_WORDS})+(?=.)|^[vnp](?=[012ab]$)")
_ROW_NUMBER_NAME = re.compile(r"(edge|link|spring|e)?(id|index|idx|no|nr)?|unnamed0")
# A tab is not among these, since splitting at white space covers it.
_DELIMITERS_OF_NUMBERS = (";", ",", "|", None)


class Layout(NamedTuple):
    """Where the edges are in a table.

    Attributes:
        first_line: The index, from 0, of the line at which the edges start.
        delimiter: The character between cells, or None for white space.
        columns: The two columns that hold the ends.
        header: The cells of the header, if there is one.
        is_named: Whether the columns were picked by their names in the header.
    """

    first_line: int
    delimiter: str | None
    columns: tuple[int, int] = (0, 1)
    header: list[str] | None = None
    is_named: bool = False


def _is_number(cell: str) -> bool:
    """Return whether the cell holds a number, which a comment may follow."""
    return NUMBER.fullmatch(cell.partition("#")[0].strip()) is not None


def _split_line(source: Source, line: str, delimiter: str | None) -> list[str]:
    """Return the cells of one line. A blank line or a comment has none."""
    for _, cells in split_rows(source, [line], delimiter):
        return cells
    return []


def _bare_name(cell: str) -> str:
    """Return a column's name without words for a node: "FromNodeId" gives "from", and "v1" gives "1"."""
    name = _NODE_SUFFIX.sub("", column_name(cell))
    return _NODE_PREFIX.sub("", name)


def named_columns(header: list[str], delimiter: str | None) -> tuple[int, int] | None:
    """Return the leftmost pair of columns whose names say that they are an edge's ends, or None."""
    if any(map(_is_number, header)):
        return None
    names = [_bare_name(cell) for cell in header]
    for end_names in (_CLEAR_END_NAMES, _VAGUE_END_NAMES):
        pairs = [(names.index(a), names.index(b)) for a, b in end_names if a in names and b in names]
        if delimiter is None:  # Between spaces, words that stand apart are part of a sentence.
            pairs = [(a, b) for a, b in pairs if abs(a - b) == 1]
        if pairs:
            return min(pairs)
    return None


def _starts_with_numbers(source: Source, line: str, delimiter: str | None) -> bool:
    """Return whether the line's first two cells are numbers, if it is split at this delimiter."""
    cells = _split_line(source, line, delimiter)
    return len(cells) > 1 and all(map(_is_number, cells[:2]))


def _layout_from_comment(
    source: Source, lines: list[str], index: int, cells: list[str], delimiter: str | None
) -> Layout | None:
    """Return the layout if `cells`, of line `index`, are numbers below a comment that names their columns.

    NumPy writes its header in this way.
    """
    if index == 0 or not COMMENT.match(lines[index - 1]) or not all(map(_is_number, cells[:2])):
        return None
    text = lines[index - 1].lstrip("#%/ ").rpartition(":")[2]
    header = _split_line(source, text, delimiter)
    columns = named_columns(header, delimiter) if len(header) == len(cells) else None
    if columns is None:
        return None
    return Layout(index, delimiter, columns, header, is_named=True)


def _layout_from_header(
    source: Source, lines: list[str], top: list[int], rank: int, header: list[str], delimiter: str | None
) -> Layout | None:
    """Return the layout if `header`, the cells of line `top[rank]`, names the ends and fits the next row."""
    columns = named_columns(header, delimiter)
    if columns is None:
        return None
    index = top[rank]
    layout = Layout(index + 1, delimiter, columns, header, is_named=True)
    rows_below = split_rows(source, lines[: index + _MAX_LINES_TO_FIRST_ROW], delimiter, first=index + 1)
    _, below = next(rows_below, (0, None))
    if below is None:
        return layout

    # R starts each row with its quoted number, and gives that column no cell in the header.
    has_row_names = len(below) == len(header) + 1 and below[0] == "1" and '"1"' in lines[top[rank + 1]]
    if has_row_names:
        return layout._replace(columns=(columns[0] + 1, columns[1] + 1), header=["", *header])
    is_sentence = delimiter is None and len(header) > len(below)
    if len(below) > max(columns) and not is_sentence:
        return layout
    return None


def _find_by_header(source: Source, lines: list[str], top: list[int]) -> Layout | None:
    """Return the layout given by the first of the lines `top` that names the ends, or None."""
    num_numeric = 0
    for rank, index in enumerate(top):
        for delimiter in DELIMITERS:
            cells = _split_line(source, lines[index], delimiter)
            layout = _layout_from_comment(source, lines, index, cells, delimiter)
            if layout is None:
                layout = _layout_from_header(source, lines, top, rank, cells, delimiter)
            if layout is not None:
                return layout
        if any(_starts_with_numbers(source, lines[index], delimiter) for delimiter in _DELIMITERS_OF_NUMBERS):
            num_numeric += 1
        # Numbers above a header are a summary only under titles of their own. More of them are the edges.
        if 2 * num_numeric > rank + 1:
            return None
    return None


def _is_tabbed_pandas_header(lines: list[str], top: list[int], rank: int) -> bool:
    """Return whether line `top[rank]` is a header with tabs whose first name is empty, as pandas writes it.

    Splitting at white space would hide the empty name.
    """
    if not 0 <= rank < len(top) - 1:
        return False
    names = lines[top[rank]].split("\t")
    below = lines[top[rank + 1]].split("\t")
    return len(names) == len(below) > 2 and not names[0] and all(names[1:]) and all(below)


def _counts_up(rows: list[list[str]]) -> bool:
    """Return whether the rows start with consecutive whole numbers."""
    numbers = [whole(row[0]) for row in rows if row]
    if None in numbers:
        return False
    return all(a is not None and b == a + 1 for a, b in itertools.pairwise(numbers))


def _layout_from_numbers(
    source: Source, lines: list[str], top: list[int], rank: int, delimiter: str | None
) -> Layout:
    """Return the layout of a table whose first row of numbers is line `top[rank]`.

    The line above it is a title, a header that doesn't name the ends, or a damaged edge.
    """
    rows = [_split_line(source, lines[index], delimiter) for index in top[rank:]]
    above = _split_line(source, lines[top[rank - 1]], delimiter) if rank else []
    if len(above) != len(rows[0]):
        return Layout(top[rank], delimiter)

    has_pandas_index = len(above) > 2 and not above[0]
    is_damaged_edge = any(_is_number(cell) or SPREADSHEET_ERROR.match(cell) for cell in above[:2])
    if is_damaged_edge and not has_pandas_index:  # It is read with the others, so that it is reported.
        return Layout(top[rank - 1], delimiter)

    has_row_numbers = (
        len(above) > 2 and _counts_up(rows) and _ROW_NUMBER_NAME.fullmatch(column_name(above[0]))
    )
    columns = (1, 2) if has_pandas_index or has_row_numbers else (0, 1)
    return Layout(top[rank], delimiter, columns, header=above)


def _find_by_numbers(source: Source, lines: list[str], top: list[int]) -> Layout | None:
    """Return the layout given by the first of the lines `top` that starts with two numbers, or None."""
    for rank, index in enumerate(top):
        for delimiter in _DELIMITERS_OF_NUMBERS:
            if not _starts_with_numbers(source, lines[index], delimiter):
                continue
            if _is_tabbed_pandas_header(lines, top, rank):
                break
            is_below_tabs = _is_tabbed_pandas_header(lines, top, rank - 1)
            return _layout_from_numbers(source, lines, top, rank, "\t" if is_below_tabs else delimiter)
    return None


def find_layout(source: Source, lines: list[str]) -> Layout | None:
    """Return where the table's edges are, or None if it holds only comments. Fail if it has no edges."""
    filled = (index for index, line in enumerate(lines) if line.strip(" \t,;") and not COMMENT.match(line))
    top = list(itertools.islice(filled, _MAX_TOP_LINES))
    if not top:
        return None
    layout = _find_by_header(source, lines, top) or _find_by_numbers(source, lines, top)
    if layout is None:
        source.fail(NEEDS_HEADER, top[0] + 1)
    return layout
