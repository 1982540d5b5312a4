"""Where a table's edges start, and which two columns hold their ends."""

import itertools
import re
from typing import NamedTuple

from .delimited import COMMENT, DELIMITERS, SPREADSHEET_ERROR, column_name, split_rows, whole
from .source import Source

NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")
NEEDS_HEADER = "no edges were found; if nodes have names, start with the header 'source,target'"

_MOST_TITLES = 100
_PLAIN_ENDS = "source target,from to,src dst,source destination,origin destination"
# These may as well name other columns, so the leftmost pair counts.
_OTHER_ENDS = "start end,u v,i j,row col,row column,tail head,a b,0 1,1 2"
_NODE = "node|vertex|particle|point|index|idx|id"
_ROW_NUMBERS = re.compile(r"(edge|link|spring|e)?(id|index|idx|no|nr)?|unnamed0")


class Layout(NamedTuple):
    """`is_named` says whether the header picked the columns."""

    first_line: int
    delimiter: str | None
    columns: tuple[int, int]
    header: list[str] | None
    is_named: bool


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.partition("#")[0].strip()) is not None


def named_columns(header: list[str], delimiter: str | None) -> tuple[int, int] | None:
    # "FromNodeId" is "from", and "vertex_1" and "v1" are "1".
    names = [re.sub(f"(?<=.)({_NODE})+$", "", column_name(cell)) for cell in header if not _is_number(cell)]
    names = [re.sub(f"^({_NODE})+(?=.)|^[vnp](?=[012ab]$)", "", name) for name in names]
    if len(names) < len(header):
        return None
    for choices in (_PLAIN_ENDS, _OTHER_ENDS):
        pairs = [pair.split() for pair in choices.split(",")]
        found = [(names.index(a), names.index(b)) for a, b in pairs if a in names and b in names]
        # Between spaces, words that stand apart are a sentence.
        if found := [(a, b) for a, b in found if delimiter is not None or abs(a - b) == 1]:
            return min(found)
    return None


def _cells(source: Source, line: str, delimiter: str | None) -> list[str]:
    return next(split_rows(source, [line], delimiter), (0, []))[1]


def _by_header(source: Source, lines: list[str], top: list[int]) -> Layout | None:
    """The first line that names the ends, and fits the row below it."""
    numeric = 0
    for place, k in enumerate(top):
        for delimiter in DELIMITERS:
            row = _cells(source, lines[k], delimiter)
            if k and COMMENT.match(lines[k - 1]) and all(map(_is_number, row[:2])):  # As NumPy writes it.
                names = _cells(source, lines[k - 1].lstrip("#%/ ").rpartition(":")[2], delimiter)
                if len(names) == len(row) and (columns := named_columns(names, delimiter)):
                    return Layout(k, delimiter, columns, names, True)
            if (columns := named_columns(row, delimiter)) is None:
                continue
            below = next(split_rows(source, lines[: k + 100], delimiter, k + 1), (0, None))[1]
            if (
                below is not None
                and len(below) == len(row) + 1
                and below[0] == "1"
                and '"1"' in lines[top[place + 1]]
            ):
                return Layout(
                    k + 1, delimiter, (columns[0] + 1, columns[1] + 1), ["", *row], True
                )  # R's row names.
            if below is None or (len(below) > max(columns) and (delimiter or len(row) <= len(below))):
                return Layout(k + 1, delimiter, columns, row, True)
        numeric += _starts_with_numbers(source, lines[k]) is not False
        if 2 * numeric > place + 1:  # Numbers above a header are a summary only under titles of their own.
            return None
    return None


def _starts_with_numbers(source: Source, line: str) -> str | bool | None:
    """The delimiter that makes the line start with two numbers, or False. White space covers tabs."""
    for delimiter in (";", ",", "|", None):
        if len(row := _cells(source, line, delimiter)) > 1 and all(map(_is_number, row[:2])):
            return delimiter
    return False


def _is_tabbed_header(lines: list[str], top: list[int], place: int) -> bool:
    """pandas leaves the first name empty, which splitting at white space would hide."""
    if not 0 <= place < len(top) - 1:
        return False
    names, below = (lines[k].split("\t") for k in top[place : place + 2])
    return len(names) == len(below) > 2 and not names[0] and all(names[1:]) and all(below)


def _by_numbers(source: Source, lines: list[str], top: list[int]) -> Layout | None:
    """The first line that starts with two numbers."""
    for place, k in enumerate(top):
        if isinstance(delimiter := _starts_with_numbers(source, lines[k]), bool):
            continue
        if _is_tabbed_header(lines, top, place):
            continue
        delimiter = "\t" if _is_tabbed_header(lines, top, place - 1) else delimiter
        rows = [_cells(source, lines[later], delimiter) for later in top[place:]]
        above = _cells(source, lines[top[place - 1]], delimiter) if place else []
        is_pandas = len(above) > 2 and not above[0]
        damaged = any(_is_number(cell) or SPREADSHEET_ERROR.match(cell) for cell in above[:2])
        if len(above) == len(rows[0]) and damaged and not is_pandas:  # It is an edge, and will be reported.
            return Layout(top[place - 1], delimiter, (0, 1), None, False)
        if len(above) != len(rows[0]):
            return Layout(k, delimiter, (0, 1), None, False)
        firsts = [whole(row[0]) for row in rows if row]
        counts_up = None not in firsts and all(b == a + 1 for a, b in itertools.pairwise(firsts))  # type: ignore[operator]
        skip = is_pandas or (
            len(above) > 2 and counts_up and bool(_ROW_NUMBERS.fullmatch(column_name(above[0])))
        )
        return Layout(k, delimiter, (int(skip), 1 + skip), above, False)
    return None


def find_layout(source: Source, lines: list[str]) -> Layout | None:
    """None if the file holds only comments."""
    filled = (k for k, line in enumerate(lines) if line.strip(" \t,;") and not COMMENT.match(line))
    top = list(itertools.islice(filled, _MOST_TITLES))
    layout = _by_header(source, lines, top) or _by_numbers(source, lines, top)
    if top and layout is None:
        source.fail(NEEDS_HEADER, top[0] + 1)
    return layout
