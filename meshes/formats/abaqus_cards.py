"""Splitting an Abaqus input file, and the files that it includes, into cards: keywords with their data."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from .cursor import Cursor
from .parsed_numbers import Table
from .source import Source

_COMMENT_LINE = re.compile(rb"(?m)^[ \t]*\*\*.*")
# A keyword's line goes on after a comma, if the next line has parameters too.
_KEYWORD_LINE = re.compile(rb"\n[ \t]*\*((?:.*,[ \t]*\n(?=[ \t]*[A-Za-z][^,\n]*=))*.*)")
# A comma inside quotes doesn't end a field.
_FIELD = re.compile(r'(?:"[^"]*"|[^,])+')
# This is the comma before an empty field, unless only empty fields follow on its line.
_EMPTY_FIELD = re.compile(rb",(?=[ \t]*,[ \t,]*[^\s,])")

_KEYWORDS_WITH_INPUT = ("include", "node", "element")
# Past either limit, files are taken to include one another in a circle.
_MAX_FILES_OPENED = 1000
_MAX_OPENINGS_OF_ONE_FILE = 100


class Card(NamedTuple):
    """A keyword line, and the data lines that follow it.

    Attributes:
        keyword: The keyword in lower case and without spaces, or "" for data lines that have none.
        options: The keyword's parameters. Their names are in lower case and without spaces.
        source: The file that the card is in.
        line: The number of the keyword's last line.
        data: The text from the end of that line to the next keyword.
    """

    keyword: str
    options: dict[str, str]
    source: Source
    line: int
    data: bytes

    def table(self) -> Table:
        """Return the data lines as rows of numbers, in which an empty field is 0."""
        text = _EMPTY_FIELD.sub(b",0", self.data).replace(b",", b" ")
        return Cursor(self.source, text, self.line).table(None, "lines")

    def fail(self, cause: str) -> NoReturn:
        """Raise a MeshFileError for the keyword's line."""
        self.source.fail(cause, self.line)


def _normalized(name: str) -> str:
    """Return a keyword or a parameter's name in lower case and without spaces."""
    return "".join(name.lower().split())


def _parse_keyword_line(text: bytes) -> tuple[str, dict[str, str]]:
    """Return the keyword and the parameters in the text after a "*"."""
    keyword, *parameters = _FIELD.findall(text.decode().replace("\n", "")) or [""]
    options = {}
    for parameter in parameters:
        name, _, value = parameter.partition("=")
        options[_normalized(name)] = value.strip().strip('"')
    return _normalized(keyword), options


def _text_without_comments(source: Source) -> bytes:
    """Return the file's text with its comments blanked, and with a line feed before each line."""
    text = Cursor.text(source).data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = _COMMENT_LINE.sub(b"", text)
    return b"\n" + text


def _cards_of_one_file(source: Source) -> Iterator[Card]:
    """Yield a file's cards. The first has no keyword, and holds any lines before the first that does."""
    leading_data, *pieces = _KEYWORD_LINE.split(_text_without_comments(source))
    yield Card(keyword="", options={}, source=source, line=0, data=leading_data)
    line = leading_data.count(b"\n")
    for keyword_line, data in zip(pieces[0::2], pieces[1::2], strict=True):
        keyword, options = _parse_keyword_line(keyword_line)
        line += 1 + keyword_line.count(b"\n")
        yield Card(keyword, options, source, line, data)
        line += data.count(b"\n")


def _included_cards(card: Card, opened: list[Path]) -> Iterator[Card]:
    """Yield the cards of the file that this card names as its input, if it names one.

    The file is sought beside the job's own file, and then beside the one that includes it.
    """
    name = card.options.get("input", "")
    if not name or card.keyword not in _KEYWORDS_WITH_INPUT:
        return
    relative_path = name.replace("\\", "/")
    candidates = [opened[0].parent / relative_path, card.source.path.parent / relative_path]
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        card.fail(f"it includes {name[:80]!r}, which is not a file beside it")
    opened.append(path)
    if len(opened) > _MAX_FILES_OPENED or opened.count(path) > _MAX_OPENINGS_OF_ONE_FILE:
        card.fail(f"{name[:80]!r} is included without end")
    yield from expanded_cards(dataclasses.replace(card.source, path=path), opened)


def expanded_cards(source: Source, opened: list[Path]) -> Iterator[Card]:
    """Yield a file's cards, with those of the files that it includes in their places.

    `opened` must start with the job's own file. Every file that is included is appended to it.
    """
    for card in _cards_of_one_file(source):
        if card.keyword == "include":
            yield from _included_cards(card, opened)
            yield card._replace(keyword="")  # Its data lines continue the last card that was included.
        else:
            yield card
            yield from _included_cards(card, opened)


def read_cards(source: Source, opened: list[Path]) -> list[Card]:
    """Return the job's cards, with data that has no keyword given to the card before it.

    `opened` is as for `expanded_cards`.
    """
    cards: list[Card] = []
    for card in expanded_cards(source, opened):
        if card.keyword:
            cards.append(card)
        elif cards:
            previous = cards[-1]
            if previous.keyword in ("node", "element"):  # These stay apart, so that errors name their file.
                cards.append(card._replace(keyword=previous.keyword, options=previous.options))
            else:
                cards[-1] = previous._replace(data=previous.data + card.data)
    return cards
