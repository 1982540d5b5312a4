"""Reading the records of a PLY file, in ASCII or in binary, into the elements that its header declares."""

import numpy as np

from ...arrays.rows import spans
from ...runtime.compiling import compiled
from ...runtime.kinds import i64
from .cursor import Cursor
from .parsed_numbers import Numbers
from .ply_header import ByteOrder, Element
from .records import RecordLayout, read_records

# A list's length stops growing here, so that its size in bytes can't overflow.
_SATURATED_LENGTH = 1 << 48
# A record with lists is described by one NumPy type only up to this size.
_MAX_UNIFORM_RECORD_BYTES = 1 << 16


def _read_lines(cursor: Cursor, element: Element) -> None:
    """Read an element from text with a line for each record, and ignore any further columns."""
    what = element.description
    table = cursor.table(element.count, what)
    next_columns = np.zeros(element.count, np.int64)
    ones = np.ones(element.count, np.int64)
    for prop in element.properties:
        lengths = ones
        if prop.is_list:
            lengths = table.lists(next_columns, ones, what).integers("list length")
            element.lengths[prop.name] = lengths
            next_columns += 1
        element.values[prop.name] = table.lists(next_columns, lengths, what)
        next_columns += lengths


def read_ascii_records(cursor: Cursor, elements: list[Element]) -> None:
    """Fill the elements from text: without regard to lines if the numbers add up, and else by lines."""
    layouts = [
        RecordLayout(element.count, is_list=[prop.is_list for prop in element.properties])
        for element in elements
    ]
    runs = read_records(cursor, layouts)
    if runs is None:
        for element in elements:
            cursor.mark = element.declared_at
            _read_lines(cursor, element)
        return
    for element, run in zip(elements, runs, strict=True):
        fields = {prop.name: field for prop, field in zip(element.properties, run, strict=True)}
        for name, field in fields.items():
            element.values[name] = field.numbers
            if field.lengths is not None:
                element.lengths[name] = field.lengths


def _read_uniform_records(cursor: Cursor, element: Element, byte_order: ByteOrder) -> bool:
    """View binary records where they lie, if each list is as long in all as it is in the first.

    Returns whether that is so. If not, the cursor stays where it is.
    """
    # Fields are named by the property's number, since a file may give two properties one name.
    fields: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    list_lengths = {}
    record_bytes = 0
    for k, prop in enumerate(element.properties):
        item_type = prop.item_type.newbyteorder(byte_order)
        if prop.length_type is None:
            fields.append((f"items{k}", item_type, ()))
            record_bytes += item_type.itemsize
            continue
        start = cursor.offset + record_bytes
        stored_length = cursor.data[start : start + prop.length_type.itemsize]
        length = int.from_bytes(stored_length, "big" if byte_order == ">" else "little")
        list_lengths[k] = length
        fields.append((f"length{k}", prop.length_type.newbyteorder(byte_order), ()))
        fields.append((f"items{k}", item_type, (length,)))
        record_bytes += prop.length_type.itemsize + length * item_type.itemsize

    if list_lengths:
        if element.count == 0 or 0 in list_lengths.values():
            return False
        if record_bytes > _MAX_UNIFORM_RECORD_BYTES or record_bytes * element.count > cursor.bytes_left:
            return False
    start = cursor.offset
    records = cursor.numbers(element.count, element.description, dtype=fields)
    if any((records.values[f"length{k}"] != length).any() for k, length in list_lengths.items()):
        cursor.offset = start
        return False

    for k, prop in enumerate(element.properties):
        element.values[prop.name] = records[f"items{k}"]
        if prop.is_list:
            element.lengths[prop.name] = np.broadcast_to(list_lengths[k], element.count)
    return True


@compiled
def _locate_properties(
    data: np.ndarray,
    offset: int,
    length_sizes: np.ndarray,
    item_sizes: np.ndarray,
    is_big_endian: bool,
    starts: np.ndarray,
    lengths: np.ndarray,
) -> tuple[int, int]:
    """Fill `starts` and `lengths`, of shape (properties, records), with each first byte and item count.

    The sizes are in bytes, for each property. `length_sizes` is 0 for one that is not a list.
    Returns the offset where it stopped, and the number of whole records in `data` before that.
    """
    for record in range(starts.shape[1]):
        for k in range(len(item_sizes)):
            length_size = length_sizes[k]
            if offset + length_size > len(data):
                return offset, record
            length = i64(1 if length_size == 0 else 0)
            for digit in range(length_size):  # The most significant byte is taken first.
                byte = digit if is_big_endian else length_size - 1 - digit
                length = (min(length, _SATURATED_LENGTH) << 8) | i64(data[offset + byte])
            starts[k, record] = offset + length_size
            lengths[k, record] = length
            offset += length_size + length * item_sizes[k]
            if offset > len(data):
                return offset, record
    return offset, starts.shape[1]


def _items_at_every_byte(data: bytes, dtype: np.dtype) -> np.ndarray:
    """Return a view of the data whose entry k is the number that starts at byte k."""
    count = max(len(data) - dtype.itemsize + 1, 0)
    return np.ndarray(count, dtype, buffer=data, strides=(1,))


def _read_ragged_records(cursor: Cursor, element: Element, byte_order: ByteOrder) -> None:
    """Read binary records whose lists may differ in length."""
    properties = element.properties
    item_sizes = np.array([prop.item_type.itemsize for prop in properties])
    length_sizes = np.array([0 if p.length_type is None else p.length_type.itemsize for p in properties])
    min_record_bytes = int(np.where(length_sizes > 0, length_sizes, item_sizes).sum())
    if element.count * min_record_bytes > cursor.bytes_left:
        cursor.fail_as_truncated(element.count, element.description)

    starts = np.empty((len(properties), element.count), np.int64)
    lengths = np.empty((len(properties), element.count), np.int64)
    data = np.frombuffer(cursor.data, np.uint8)
    cursor.offset, num_records = _locate_properties(
        data, cursor.offset, length_sizes, item_sizes, byte_order == ">", starts, lengths
    )
    if num_records < element.count:
        cursor.fail_as_truncated(element.count, element.description, num_records)

    for k, prop in enumerate(properties):
        if prop.name != "flags":  # Nothing uses these, so they are not gathered.
            items = _items_at_every_byte(cursor.data, prop.item_type.newbyteorder(byte_order))
            values = items[spans(starts[k], lengths[k], step=items.itemsize)]
            element.values[prop.name] = Numbers(values, None, cursor)
        if prop.is_list:
            element.lengths[prop.name] = lengths[k]


def read_binary_records(cursor: Cursor, elements: list[Element], byte_order: ByteOrder) -> None:
    """Fill the elements from binary data, and fail if more than padding follows them."""
    data = cursor.data
    header_ends_in_crlf = data[cursor.offset - 2 : cursor.offset] == b"\r\n"
    if header_ends_in_crlf and b"\n" not in data[: cursor.offset - 1]:
        cursor.offset -= 1  # The header's lines end in CR alone, so that LF is data.
    for element in elements:
        if not _read_uniform_records(cursor, element, byte_order):
            _read_ragged_records(cursor, element, byte_order)
    if data[cursor.offset :].strip(b"\0\r\n \x1a"):
        cursor.fail("there is data after the elements declared")
