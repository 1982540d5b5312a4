"""Reading Gmsh's MSH 1, 2, 4.0 and 4.1, in ASCII or in binary.

Nodes keep the file's order, and their tags become labels. The format has its own reader because meshio
discards the tags, turns an undefined node into -1, and repeats an element for each physical group.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..mesh import Mesh
from .cursor import Cursor, padded_words
from .elements import Elements
from .gmsh_elements import (
    ElementBlock,
    add_block,
    as_signed_integers,
    read_binary_elements,
    read_text_elements,
    split_by_type,
)
from .gmsh_types import SHAPES, UNKNOWN_TYPE
from .node_tags import NodeTags
from .parsed_numbers import Numbers
from .source import Source

_BINARY_FORMAT = re.compile(rb"\$MeshFormat\s+\S+[ \t]+1\s")
_FORMAT_SEARCH_BYTES = 1 << 16
_VERSIONS = {"2": 2, "2.0": 2, "2.1": 2, "2.2": 2, "4": 4.0, "4.0": 4.0, "4.1": 4.1}
# The names in upper case are those of MSH 1.
_NODE_SECTIONS = ("Nodes", "ParametricNodes", "NOD")
_ELEMENT_SECTIONS = ("Elements", "ELM")


class _BlockHeader(NamedTuple):
    """The header of the nodes or elements of one entity in MSH 4.

    `block_type` is the type of a block's elements. For nodes, it is nonzero if they have a parametric
    coordinate for each of the entity's dimensions.
    """

    dimension: int
    block_type: int
    size: int


class _Reader:
    """A reader of the sections of nodes and of elements, which collects them until the mesh is made.

    A binary file has a `byte_order`, "<" or ">", and `size_bytes` is the width of its writer's size_t.
    """

    def __init__(self, cursor: Cursor, version: float, byte_order: str = "=", size_bytes: int = 8) -> None:
        self.cursor = cursor
        self._version = version
        self._int_type = f"{byte_order}i4"
        self._size_type = f"{byte_order}u{size_bytes}"
        self._real_type = f"{byte_order}f8"
        self._tag_blocks: list[Numbers] = []
        self._point_blocks: list[np.ndarray] = []
        self._element_blocks: list[ElementBlock] = []
        self._num_mixed_elements = 0

    def _read_count_line(self, what: str) -> int:
        """Read the line that starts a section before MSH 4. It is text even in a binary file."""
        count = self.cursor.count(what)
        self.cursor.rest_of_line()
        return count

    def _read_header_numbers(self, count: int, what: str, dtype: str) -> list[int]:
        """Read `count` integers of a header of MSH 4, none negative, and put the mark on the first."""
        numbers = self.cursor.numbers(count, f"numbers of a header of {what}", dtype=dtype)
        if numbers.offsets is not None:
            self.cursor.mark = int(numbers.offsets[0])
        values = numbers.integers(f"in a header of {what},")
        numbers.refuse(values < 0, f"a header of {what} holds the negative number {{}}")
        return values.tolist()

    def _block_headers(self, what: str) -> Iterator[_BlockHeader]:
        """Yield the header of each block in a section of MSH 4. The caller reads each block's data."""
        # MSH 4.1 adds the smallest and the largest tag to the section's header.
        header_length = 2 if self._version == 4.0 else 4
        num_blocks, declared_size = self._read_header_numbers(header_length, what, self._size_type)[:2]
        section_start = self.cursor.mark
        if what == "nodes":
            self.cursor.node_count(declared_size)
        total_size = 0
        for _ in range(num_blocks):
            numbers = self._read_header_numbers(3, what, self._int_type)
            if self._version == 4.0:
                _entity, dimension, block_type = numbers
            else:
                dimension, _entity, block_type = numbers
            (size,) = self._read_header_numbers(1, what, self._size_type)
            total_size += size
            yield _BlockHeader(dimension, block_type, size)
        if total_size < declared_size:
            self.cursor.fail(f"{declared_size:,} {what} declared, {total_size:,} found", section_start)

    def _read_tags_and_points(self, count: int, width: int) -> tuple[Numbers, Numbers]:
        """Read `count` nodes of `width` coordinates each, and return their tags and (count, 3) points."""
        cursor = self.cursor
        if self._version == 4.1:  # All of the tags come first.
            tags = cursor.numbers(count, "nodes", dtype=self._size_type)
            coordinates = cursor.numbers(count, "nodes", width, self._real_type).reshaped(width)
            return tags, coordinates[:, :3]
        if cursor.is_binary:
            record_type = [("tag", self._int_type), ("point", self._real_type, width)]
            records = cursor.numbers(count, "nodes", dtype=record_type)
            return records["tag"], records["point"][:, :3]
        if self._version == 4.0:
            rows = cursor.numbers(count, "nodes", 1 + width).reshaped(1 + width)
        else:  # Lines matter only if they have more columns, as those of parametric nodes do.
            rows = cursor.records(count, 4) or cursor.table(count, "nodes").columns(0, 4, "nodes")
        return rows[:, 0], rows[:, 1:4]

    def _read_node_block(self, count: int, width: int) -> None:
        """Read and keep `count` nodes of `width` coordinates each."""
        tags, points = self._read_tags_and_points(count, width)
        self._tag_blocks.append(tags)
        self._point_blocks.append(points.reals("coordinate"))

    def read_nodes(self) -> None:
        """Read the body of a section of nodes."""
        if self._version < 4:
            count = self.cursor.node_count(self._read_count_line("nodes"))
            self._read_node_block(count, width=3)
            return
        for header in self._block_headers("nodes"):
            num_parameters = min(header.dimension, 3) if header.block_type else 0
            self._read_node_block(header.size, width=3 + num_parameters)

    def read_elements(self) -> None:
        """Read the body of a section of elements."""
        if self._version < 4:
            self._read_mixed_elements()
            return
        dtype = self._int_type if self._version == 4.0 else self._size_type
        for header in self._block_headers("elements"):
            if header.block_type not in SHAPES:
                self.cursor.fail(UNKNOWN_TYPE.format(header.block_type))
            width = 1 + SHAPES[header.block_type].nodes  # An element is its own tag, and then its nodes.
            numbers = as_signed_integers(self.cursor.numbers(header.size, "elements", width, dtype))
            node_starts = np.arange(1, len(numbers), width)
            self._element_blocks.append(ElementBlock(header.block_type, numbers, node_starts))

    def _read_mixed_elements(self) -> None:
        """Read the body of a section of elements before MSH 4."""
        count = self._read_count_line("elements")
        if count == 0:
            return
        if self.cursor.is_binary:
            mixed = read_binary_elements(self.cursor, count, self._int_type)
        else:
            mixed = read_text_elements(self.cursor, count, self._version)
        self._element_blocks.extend(split_by_type(mixed, first_position=self._num_mixed_elements))
        self._num_mixed_elements += count

    def _node_tags(self) -> NodeTags:
        """Return the tags of all the nodes that were read."""
        empty = np.empty(0, np.int64)
        values = np.concatenate([empty, *(block.integers("node tag") for block in self._tag_blocks)])
        self.cursor.source.node_count(len(values))
        text_offsets = [block.offsets for block in self._tag_blocks if block.offsets is not None]
        offsets = None if self.cursor.is_binary else np.concatenate([empty, *text_offsets])
        return NodeTags(Numbers(values, offsets, self.cursor))

    def mesh(self) -> Mesh:
        """Return the mesh of all the sections that were read."""
        tags = self._node_tags()
        elements = Elements()
        for block in self._element_blocks:
            add_block(elements, block, tags)
        if len(self._point_blocks) == 1:
            points = self._point_blocks[0]
        else:
            points = np.concatenate([np.empty((0, 3)), *self._point_blocks])
        return elements.mesh(points, labels=tags.values)


def _open_reader(source: Source) -> _Reader:
    """Read the file up to the end of its format's description, and return a reader for that format."""
    is_binary = _BINARY_FORMAT.search(source.data, 0, _FORMAT_SEARCH_BYTES) is not None
    cursor = Cursor.binary(source) if is_binary else Cursor.text(source)
    while cursor.peek() != "$MeshFormat":
        if cursor.peek() == "$NOD":  # MSH 1 doesn't describe its format.
            return _Reader(cursor, version=1)
        if not cursor.line():
            source.fail_as_other()
    cursor.line()

    version, file_type, size_bytes = padded_words(cursor.line(), 3)
    expected_file_type = "1" if is_binary else "0"
    if version not in _VERSIONS or file_type != expected_file_type or size_bytes not in ("4", "8"):
        description = f"{version[:9]} {file_type[:9]} {size_bytes[:9]}"
        cursor.fail(f"the format is {description}; save it as MSH 4.1 or 2.2")
    if not is_binary:
        return _Reader(cursor, _VERSIONS[version])
    is_little_endian = cursor.numbers(1, "byte-order marks", dtype="<i4").values[0] == 1
    byte_order = "<" if is_little_endian else ">"
    return _Reader(cursor, _VERSIONS[version], byte_order, int(size_bytes))


def _skip_section(cursor: Cursor, name: str) -> None:
    """Advance to the line that closes a section."""
    closing = re.compile(rb"\$E(?:nd|ND)" + re.escape(name.encode())).search(cursor.data, cursor.offset)
    if closing is None:
        cursor.fail(f"the file is truncated: ${name[:40]} is not closed")
    cursor.offset = closing.start()


def _close_section(cursor: Cursor, name: str, has_whole_mesh: bool) -> None:
    """Read the word that closes a section. A file may end before or within it, if no data is lost by that."""
    closing = f"$END{name}" if name.isupper() else f"$End{name}"
    word = cursor.word()
    if word == closing:
        return
    ends_here = not cursor.peek() and closing.startswith(word)
    is_last_number_whole = word or cursor.is_binary or cursor.data[-1:].isspace()
    if not (ends_here and is_last_number_whole):
        problem = f"found {word[:40]!r}; is a count wrong?" if word else "the file is truncated"
        cursor.fail(f"expected {closing}, but {problem}")
    if has_whole_mesh:
        cursor.source.warn(f"it ends with no {closing}, but all that it declares is there")


def read_gmsh(source: Source) -> Mesh:
    """Read the nodes and the elements of a Gmsh file, and skip its other sections."""
    reader = _open_reader(source)
    cursor = reader.cursor
    has_nodes = False
    has_elements = False
    while words := cursor.line():
        keyword = words[0]
        if not keyword.startswith("$") or keyword.lower().startswith("$end"):
            continue
        name = keyword.removeprefix("$")
        if name == "ParametricNodes" and cursor.is_binary:
            cursor.fail("binary MSH 2.2 with parametric nodes is not supported; save it as 4.1")
        if name in _NODE_SECTIONS:
            reader.read_nodes()
            has_nodes = True
        elif name in _ELEMENT_SECTIONS:
            reader.read_elements()
            has_elements = True
        else:
            _skip_section(cursor, name)
            continue
        _close_section(cursor, name, has_whole_mesh=has_nodes and has_elements)
    if not has_nodes:
        source.fail("there is no $Nodes section (is the file truncated?)")
    if not has_elements:
        source.fail("there is no $Elements section (is the file truncated?)")
    return reader.mesh()
