"""Blocks of Gmsh's elements, and reading them from MSH 1 and 2, where types are mixed in one list.

An element of MSH 2 is its number, its type, a count of tags, those tags, and its nodes. Its first two tags
are its physical group and its entity. In MSH 1 it is its number, its type, its physical group, its entity,
a count of nodes, and its nodes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ...runtime.compiling import compiled
from ..repeats import repeated_rows
from .cursor import Cursor
from .elements import Elements
from .gmsh_types import NODE_COUNTS, SHAPES, UNKNOWN_TYPE
from .node_tags import NodeTags
from .parsed_numbers import Numbers

# The columns of an element's line in text.
_MSH1_GROUP_COLUMN = 2
_MSH1_NODES_COLUMN = 5
_MSH2_TAGS_COLUMN = 3
# In binary, a run of elements has a header of their type, their count, and the count of each one's tags.
_RUN_HEADER_INTS = 3
_INT_BYTES = 4
_MIN_ELEMENT_BYTES = 2 * _INT_BYTES


class ElementBlock(NamedTuple):
    """Elements of one type, as indices into the numbers that were read.

    Attributes:
        element_type: A key of `SHAPES`.
        numbers: Native signed integers, among which are the elements' node tags.
        node_starts: The index in `numbers` of each element's first node.
        group_indices: The index in `numbers` of each element's physical group, which its entity follows,
            or -1 if it lacks them. It is None in MSH 4.
        positions: Each element's position among all of the file's. It is None in MSH 4, whose blocks are in
            that order already.
    """

    element_type: int
    numbers: Numbers
    node_starts: np.ndarray
    group_indices: np.ndarray | None = None
    positions: np.ndarray | None = None


class MixedElements(NamedTuple):
    """Elements of any types, with a type for each. The other fields are as those of `ElementBlock`."""

    types: np.ndarray
    numbers: Numbers
    node_starts: np.ndarray
    group_indices: np.ndarray


def as_signed_integers(numbers: Numbers) -> Numbers:
    """Return the numbers as native signed integers, with no copy if they can be viewed as such."""
    dtype = numbers.values.dtype
    if dtype in (np.int32, np.int64, np.uint64):
        return Numbers(numbers.values.view(f"i{dtype.itemsize}"), None, numbers.cursor)
    return Numbers(numbers.integers("the number"), numbers.offsets, numbers.cursor)


def read_text_elements(cursor: Cursor, count: int, version: float) -> MixedElements:
    """Read `count` elements of MSH 1 or 2 in text, one a line."""
    table = cursor.table(count, "elements")
    types_and_tag_counts = table.columns(1, 3, "elements")
    type_column = types_and_tag_counts[:, 0]
    types = type_column.integers("element type")
    node_counts = NODE_COUNTS.take(types, mode="clip")
    type_column.refuse(node_counts == 0, UNKNOWN_TYPE)

    if version == 1:
        group_column = _MSH1_GROUP_COLUMN
        node_columns = np.full(count, _MSH1_NODES_COLUMN)
    else:
        group_column = _MSH2_TAGS_COLUMN
        node_columns = _MSH2_TAGS_COLUMN + types_and_tag_counts[:, 1].integers("tag count")
    is_too_long = (node_columns < _MSH2_TAGS_COLUMN) | (table.lengths > node_columns + node_counts)
    table.refuse(is_too_long, "element {} has too many fields for its type")
    table.require_length(node_columns + node_counts, "elements")

    has_group_and_entity = node_columns >= group_column + 2
    group_indices = np.where(has_group_and_entity, table.starts + group_column, -1)
    return MixedElements(
        types=types,
        numbers=as_signed_integers(table.numbers),
        node_starts=table.starts + node_columns,
        group_indices=group_indices,
    )


@compiled
def _locate_binary_elements(
    ints: np.ndarray,
    node_counts: np.ndarray,
    types: np.ndarray,
    node_starts: np.ndarray,
    group_indices: np.ndarray,
) -> tuple[int, int]:
    """Fill the last three arrays for binary MSH 2, where each element may be a run with its own header.

    Returns the numbers of integers and of elements that were read. It stops before a run that is not valid.
    """
    position = 0
    num_elements = 0
    while num_elements < len(types) and position + _RUN_HEADER_INTS <= len(ints):
        element_type = ints[position]
        run_length = ints[position + 1]
        num_tags = ints[position + 2]
        if not 0 < element_type < len(node_counts) or node_counts[element_type] == 0:
            break
        if num_tags < 0 or not 0 <= run_length <= len(types) - num_elements:
            break
        run_start = position + _RUN_HEADER_INTS
        width = 1 + num_tags + node_counts[element_type]  # An element is its number, its tags and its nodes.
        if run_length * width > len(ints) - run_start:
            break
        for k in range(run_length):
            first_tag = run_start + k * width + 1
            types[num_elements + k] = element_type
            node_starts[num_elements + k] = first_tag + num_tags
            group_indices[num_elements + k] = first_tag if num_tags > 1 else -1
        position = run_start + run_length * width
        num_elements += run_length
    return position, num_elements


def read_binary_elements(cursor: Cursor, count: int, int_type: str) -> MixedElements:
    """Read `count` elements of binary MSH 2. `int_type` is int32 in the file's byte order."""
    if count > cursor.bytes_left // _MIN_ELEMENT_BYTES:
        cursor.fail_as_truncated(count, "elements")
    ints = np.frombuffer(cursor.data, int_type, cursor.bytes_left // _INT_BYTES, cursor.offset)
    ints = ints.astype(np.int32, copy=False)
    types = np.empty(count, np.uint8)
    node_starts = np.empty(count, np.int64)
    group_indices = np.empty(count, np.int64)
    num_ints, num_elements = _locate_binary_elements(ints, NODE_COUNTS, types, node_starts, group_indices)
    if num_elements < count:
        has_next_header = num_ints + _RUN_HEADER_INTS <= len(ints)
        if has_next_header and ints[num_ints] not in SHAPES:
            cursor.fail(UNKNOWN_TYPE.format(ints[num_ints]))
        cursor.fail_as_truncated(count, "elements", num_elements)
    cursor.offset += _INT_BYTES * num_ints
    return MixedElements(types, Numbers(ints, None, cursor), node_starts, group_indices)


def split_by_type(mixed: MixedElements, first_position: int) -> Iterator[ElementBlock]:
    """Yield a block for each type. `first_position` is the number of elements before these in the file."""
    types = mixed.types
    has_one_type = types.min() == types.max()
    for element_type in np.unique(types[:1] if has_one_type else types).tolist():
        chosen = slice(None) if has_one_type else np.flatnonzero(types == element_type)
        positions = np.arange(first_position, first_position + len(types), dtype=np.int32)[chosen]
        yield ElementBlock(
            element_type=element_type,
            numbers=mixed.numbers,
            node_starts=mixed.node_starts[chosen],
            group_indices=mixed.group_indices[chosen],
            positions=positions,
        )


def _rows_to_keep(block: ElementBlock, rows: np.ndarray) -> np.ndarray | slice:
    """Return an index of the block's rows that leaves out the copies made for further physical groups.

    Before MSH 4 an element has room for one physical group, so it is written once for each that it is in.
    """
    if block.group_indices is None or block.group_indices.max() < 0:
        return slice(None)
    values = block.numbers.values
    groups = values[block.group_indices]
    if groups.min() == groups.max():
        return slice(None)
    entities = values[block.group_indices + 1]
    repeats, originals = repeated_rows(Rows.uniform(rows), entities)
    del entities  # This makes room for the result.
    is_copy = (groups[repeats] != groups[originals]) & (block.group_indices[repeats] >= 0)
    return np.delete(np.arange(len(rows)), repeats[is_copy])


def add_block(elements: Elements, block: ElementBlock, tags: NodeTags) -> None:
    """Add a block's elements, each once, with node indices in place of tags."""
    shape = SHAPES[block.element_type]
    rows = tags.indices_at(block.numbers, block.node_starts, shape.nodes)
    kept = _rows_to_keep(block, rows)
    positions = None if block.positions is None else block.positions[kept]
    elements.add(shape.kind, rows[kept], corners=shape.corners, positions=positions)
