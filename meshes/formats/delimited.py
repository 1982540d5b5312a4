"""Tables of text, as spreadsheets and scripts write them."""

import csv
import re
from collections.abc import Iterator

from .cursor import Cursor
from .source import Source

DELIMITERS = (";", "\t", ",", "|", None)
"""In the order to try them: a table split at semicolons may hold decimal commas. None is white space."""

SPREADSHEET_ERROR = re.compile(r"#(?:[A-Z_/0]+[!?]|N/A|NV\b)")
COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})(?:#|%|//)")
# "1.000" may be a thousand, so it is left out.
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}(\.(0{0,2}|0{4,}))?|[-+]?[0-9](\.[0-9]*)?[eE]\+?[01]?[0-9]")


def text_lines(source: Source) -> list[str]:
    return lines_of(Cursor.text(source).data)


def lines_of(data: bytes) -> list[str]:
    """Split the data of a text cursor."""
    text = data.rstrip(b"\0\x1a").decode()
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def split_rows(
    source: Source,
    lines: list[str],
    delimiter: str | None,
    first: int = 0,
    comment: re.Pattern[str] = COMMENT,
) -> Iterator[tuple[int, list[str]]]:
    """The rows from `lines[first]` on that hold more than a comment, each after its line number."""
    kept = ("" if comment.match(line) else line for line in lines[first:])
    if delimiter is None:
        kept = (line.replace("\t", " ").strip() for line in kept)
    # Line breaks go back in, so that one inside quotes doesn't join two numbers.
    reader = csv.reader((line + "\n" for line in kept), delimiter=delimiter or " ", skipinitialspace=True)
    try:
        last = 0
        for row in reader:
            if (
                reader.line_num > last + 1
                and reader.line_num == len(lines) - first
                and row[-1].endswith("\n")
            ):
                source.fail("a quote is never closed", first + last + 1)
            last = reader.line_num
            if any(cells := [cell.strip() for cell in row]):
                yield first + reader.line_num, cells
    except csv.Error as error:
        source.fail(f"not a table: {error}", first + reader.line_num)


def whole(cell: str) -> int | None:
    """The whole number in a cell, which a comment may follow, or None."""
    cell = cell.partition("#")[0].rstrip()
    if not _WHOLE.fullmatch(cell):
        return None
    if "e" not in cell.lower():
        return int(cell.partition(".")[0])
    return int(float(cell)) if float(cell).is_integer() and abs(float(cell)) < 2**53 else None


def column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())
