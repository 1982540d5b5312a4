"""The header of a PLY file, which declares its elements and their properties."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from .cursor import Cursor
from .parsed_numbers import Numbers

ByteOrder = Literal["<", ">", "="]

STANDARD_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
"""NumPy's code for each of the format's own types."""

# Files also use names such as "float32", and with those, integers of 64 bits.
_SIZED_TYPES = {np.dtype(code).name: code for code in [*STANDARD_TYPES.values(), "i8", "u8"]}
_TYPES = STANDARD_TYPES | _SIZED_TYPES
_BYTE_ORDERS: dict[str, ByteOrder] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class Property(NamedTuple):
    """A field of an element's records: one number, or if it has a `length_type`, a list after its length."""

    name: str
    item_type: np.dtype
    length_type: np.dtype | None = None

    @property
    def is_list(self) -> bool:
        return self.length_type is not None


@dataclass
class Element:
    """What PLY calls an element: a table of `count` records, such as all of the vertices.

    Attributes:
        declared_at: The byte at which its line of the header starts, for error messages.
        values: Each property's numbers in all of the records, by name, once they are read.
        lengths: Each list property's length in each record, by name, once they are read.
    """

    name: str
    count: int
    declared_at: int
    properties: list[Property] = field(default_factory=list)
    values: dict[str, Numbers] = field(default_factory=dict)
    lengths: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def description(self) -> str:
        """What error messages call its records."""
        return f"{self.name} elements"

    def has_scalars(self, names: tuple[str, ...]) -> bool:
        """Return whether all of these properties were read, and none is a list."""
        return all(name in self.values and name not in self.lengths for name in names)


class Header(NamedTuple):
    """The elements, which have no values yet, the byte order, which is "=" for ASCII, and the comments."""

    elements: list[Element]
    byte_order: ByteOrder
    comments: list[str]


def _parse_element(cursor: Cursor, words: list[str]) -> Element:
    """Parse the line "element NAME COUNT"."""
    count = cursor.count("elements", words[2] if len(words) == 3 else " ".join(words))
    name = words[1]
    if name == "vertex":
        cursor.node_count(count)
    return Element(name, count, declared_at=cursor.mark)


def _add_property(cursor: Cursor, words: list[str], elements: list[Element]) -> None:
    """Add "property TYPE NAME" or "property list LENGTH_TYPE ITEM_TYPE NAME" to the last element."""
    is_list = words[1:2] == ["list"]
    type_names = words[2:-1] if is_list else words[1:-1]
    expected_types = 2 if is_list else 1
    if not elements or len(type_names) != expected_types or any(name not in _TYPES for name in type_names):
        cursor.fail(f"{' '.join(words)[:60]!r} is not a property of an element")
    item_type = np.dtype(_TYPES[type_names[-1]])
    length_type = np.dtype(_TYPES[type_names[0]]) if is_list else None
    if length_type is not None and length_type.kind == "f":
        cursor.fail("a list's length must have an integer type")
    elements[-1].properties.append(Property(words[-1], item_type, length_type))


def read_header(cursor: Cursor) -> Header:
    """Read through the line "end_header". All names and comments are put in lower case."""
    if cursor.word().lower() != "ply":
        cursor.source.fail_as_other()
    elements: list[Element] = []
    byte_order = None
    comments = []
    while True:
        words = [word.lower() for word in cursor.line()]
        if not words:
            cursor.fail("the file is truncated: it has no end_header")
        keyword = words[0]
        if keyword == "end_header":
            break
        if keyword == "comment":
            comments.append(" ".join(words[1:]))
        elif keyword == "format" and len(words) > 1 and words[1] in _BYTE_ORDERS:
            byte_order = _BYTE_ORDERS[words[1]]
        elif keyword == "element" and any(map(str.isdigit, words[-1])):  # If not, it is a wrapped comment.
            elements.append(_parse_element(cursor, words))
        elif keyword == "property":
            _add_property(cursor, words, elements)
    if byte_order is None:
        cursor.fail("the header gives no format: ascii, binary_little_endian or binary_big_endian")
    return Header(elements, byte_order, comments)
