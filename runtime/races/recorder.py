"""Remembers who has touched each entry of the arrays, and finds the accesses that race.

Items run one after another, and a *step* is an item's number in that order, counted from 1. A *unit* is a run
of steps that one thread would take: an item, a cluster or the overflow. Two accesses race if they are from
different units of one color, and their order could change the result.
"""

from typing import NamedTuple

import numpy as np

from ..addresses import load_word
from ..compiling import inline
from ..kernels import kernel

# The slots of the mailbox, through which the edited function reports one event at a time.
ENTRY = 0  # The address of the recorder's entry, and of its packed arguments.
PACKED_ARGS = 1
STEP = 2
UNIT_START = 3  # The first step of the current unit, and that of the current color.
COLOR_START = 4
SITE = 5  # The number of the place in the user's code.
EVENT = 6
ADDRESS = 7  # These describe the view that is accessed. A single entry has no axes.
ITEMSIZE = 8
IS_FLOAT = 9
NDIM = 10
IS_OUT_OF_BOUNDS = 11  # If it is set, the next three say how, and the function has been stopped.
BAD_INDEX = 12
BAD_AXIS = 13
BAD_LENGTH = 14
SHAPE = 16
_MAX_AXES = 64
STRIDES = SHAPE + _MAX_AXES

MAILBOX = np.zeros(STRIDES + _MAX_AXES, np.int64)
"""Edited functions hold its address, so there is one for the whole process."""

# The events.
READ = 0
BEFORE_WRITE = 1
AFTER_WRITE = 2

# The columns of `Record.regions`.
START = 0
STOP = 1
CELL_BYTES = 2
FIRST_CELL = 3
IS_CHANGED = 4
REGION_COLUMNS = 5

# The columns of `Record.cells`. Each step is followed by its site. A step of an earlier color means nobody.
_READER = 0  # The first to read the cell in this color, or to write to it the value that it had.
_WRITER = 2  # The last to change it.
CELL_COLUMNS = 4

# A read of more entries than this, as by np.searchsorted, is skipped while nobody has changed the array.
_MAX_ENTRIES_OF_TABLE = 1024


class FirstRace(NamedTuple):
    """The numbers in `Record.first_race`. The rival came first, and `step` is 0 if none raced."""

    step: int
    site: int
    is_write: int
    rival_step: int
    rival_site: int
    rival_is_write: int
    address: int


class Record(NamedTuple):
    """All that the recorder reads and writes.

    Attributes:
        regions: A row for each stretch of memory that holds copied arrays. It is cut into equal cells.
        cells: An int32 row for each cell.
        saved: The bits that the entries of a view had before a write.
        rivals: For each step, a step that it races with, or 0.
    """

    mailbox: np.ndarray
    regions: np.ndarray
    cells: np.ndarray
    saved: np.ndarray
    rivals: np.ndarray
    first_race: np.ndarray


@inline
def _is_rival(mailbox: np.ndarray, step: int) -> bool:
    """Return whether a step is of the current color, and of an earlier unit."""
    return mailbox[COLOR_START] <= step < mailbox[UNIT_START]


@inline
def _note_race(record: Record, cell: int, column: int, address: int, is_write: bool) -> None:
    """Note that the current step races with the one in a column of a cell."""
    step = record.mailbox[STEP]
    rival = record.cells[cell, column]
    if not record.rivals[step]:
        record.rivals[step] = rival
    race = record.first_race
    if not race[0]:
        race[0] = step
        race[1] = record.mailbox[SITE]
        race[2] = is_write
        race[3] = rival
        race[4] = record.cells[cell, column + 1]
        race[5] = column == _WRITER
        race[6] = address


@inline
def _touch_cell(record: Record, cell: int, address: int, is_write: bool, has_changed: bool) -> None:
    """Record one access to one cell."""
    mailbox = record.mailbox
    cells = record.cells
    rival_has_read = _is_rival(mailbox, cells[cell, _READER])
    rival_has_changed = _is_rival(mailbox, cells[cell, _WRITER])
    if is_write and not has_changed:
        # Two units that only set a flag to the same value leave that value in either order.
        if rival_has_changed and rival_has_read:
            _note_race(record, cell, _WRITER, address, is_write)
    elif rival_has_changed:
        _note_race(record, cell, _WRITER, address, is_write)
    elif has_changed and rival_has_read:
        _note_race(record, cell, _READER, address, is_write)

    if has_changed:
        cells[cell, _WRITER] = mailbox[STEP]
        cells[cell, _WRITER + 1] = mailbox[SITE]
    elif cells[cell, _READER] < mailbox[COLOR_START] and not rival_has_changed:
        cells[cell, _READER] = mailbox[STEP]
        cells[cell, _READER + 1] = mailbox[SITE]


@inline
def _address_of_entry(mailbox: np.ndarray, number: int) -> int:
    """Return the address of one entry of the view in the mailbox, counting in row-major order."""
    address = mailbox[ADDRESS]
    for axis in range(mailbox[NDIM] - 1, -1, -1):
        address += number % mailbox[SHAPE + axis] * mailbox[STRIDES + axis]
        number //= mailbox[SHAPE + axis]
    return address


@inline
def _bits_at(mailbox: np.ndarray, address: int) -> int:
    """Return an entry's bits at the top of a word. Both zeros give 0, since `x -= 0` may swap them."""
    bits = load_word(address) << (64 - 8 * mailbox[ITEMSIZE])
    is_zero = mailbox[IS_FLOAT] and bits << 1 == 0
    return 0 if is_zero else bits


@kernel(cost=10)
def record_event(_: int, record: Record) -> None:
    """Record the event that is in the mailbox."""
    mailbox = record.mailbox
    regions = record.regions
    region = 0
    while region < len(regions) and not regions[region, START] <= mailbox[ADDRESS] < regions[region, STOP]:
        region += 1
    if region == len(regions):  # It is a local array, or a constant.
        return
    num_entries = 1
    for axis in range(mailbox[NDIM]):
        num_entries *= mailbox[SHAPE + axis]
    if mailbox[EVENT] == READ:
        if num_entries > _MAX_ENTRIES_OF_TABLE and not regions[region, IS_CHANGED]:
            return
    else:
        num_entries = min(num_entries, len(record.saved))  # Only a broadcast has more.

    cell_bytes = regions[region, CELL_BYTES]
    for number in range(num_entries):
        address = _address_of_entry(mailbox, number)
        if mailbox[EVENT] == BEFORE_WRITE:
            record.saved[number] = _bits_at(mailbox, address)
            continue
        is_write = mailbox[EVENT] == AFTER_WRITE
        has_changed = is_write and _bits_at(mailbox, address) != record.saved[number]
        regions[region, IS_CHANGED] |= has_changed
        cell = regions[region, FIRST_CELL] + (address - regions[region, START]) // cell_bytes
        for _ in range(0, mailbox[ITEMSIZE], cell_bytes):
            _touch_cell(record, cell, address, is_write, has_changed)
            cell += 1
