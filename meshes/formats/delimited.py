"""Splitting tables of text, as spreadsheets and scripts write them, into rows and cells."""

import csv
import re
from collections.abc import Iterator

from .cursor import Cursor
from .source import Source

DELIMITERS = (";", "\t", ",", "|", None)
"""The delimiters in the order to try them, since a table split at semicolons may hold decimal commas.

None stands for white space.
"""

SPREADSHEET_ERROR = re.compile(r"#(?:[A-Z_/0]+[!?]|N/A|NV\b)")
"""A cell such as #REF! or #N/A, which must not be taken for a comment."""
COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})(?:#|%|//)")
"""The start of a line that is a comment."""

# This matches 12, 12.0 and 1.2e1. It leaves out "1.000", which may be a thousand.
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,18}(\.(0{0,2}|0{4,}))?|[-+]?[0-9](\.[0-9]*)?[eE]\+?[01]?[0-9]")
# A text may end in NUL bytes, or in the end-of-file mark of DOS.
_END_MARKS = b"\0\x1a"


def text_lines(source: Source) -> list[str]:
    """Return the lines of a text file, without their line breaks."""
    return lines_of(Cursor.text(source).data)


def lines_of(data: bytes) -> list[str]:
    """Split the data of a text cursor into lines, without their line breaks."""
    text = data.rstrip(_END_MARKS).decode()
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def split_rows(
    source: Source,
    lines: list[str],
    delimiter: str | None,
    first: int = 0,
    comment: re.Pattern[str] = COMMENT,
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row from `lines[first]` on.

    Empty rows are left out, as are lines that `comment` matches. A quoted cell may span lines, and the
    number, which counts from 1, is then that of the row's last line.
    """
    uncommented = ("" if comment.match(line) else line for line in lines[first:])
    if delimiter is None:
        uncommented = (line.replace("\t", " ").strip() for line in uncommented)
    # Line breaks go back in, so that one inside quotes doesn't join two numbers.
    terminated = (line + "\n" for line in uncommented)
    reader = csv.reader(terminated, delimiter=delimiter or " ", skipinitialspace=True)
    try:
        lines_before = 0
        for row in reader:
            spans_lines = reader.line_num > lines_before + 1
            if spans_lines and reader.line_num == len(lines) - first and row[-1].endswith("\n"):
                source.fail("a quote is never closed", first + lines_before + 1)
            lines_before = reader.line_num
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield first + reader.line_num, cells
    except csv.Error as error:
        source.fail(f"not a table: {error}", first + reader.line_num)


def whole(cell: str) -> int | None:
    """Return the whole number in a cell, or None if it holds anything else. A comment may follow it."""
    text = cell.partition("#")[0].rstrip()
    if not _WHOLE_NUMBER.fullmatch(text):
        return None
    if "e" not in text.lower():
        return int(text.partition(".")[0])
    value = float(text)
    is_exact = value.is_integer() and abs(value) < 2**53
    return int(value) if is_exact else None


def column_name(cell: str) -> str:
    """Return a header's cell in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", cell.lower())
