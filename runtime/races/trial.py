"""Runs an edited function on every item in turn, and says what went wrong."""

import ctypes
import functools
import os
import threading
from typing import Any, NamedTuple

import numpy as np
from numba import njit, typeof

from ..compiling import Function
from ..editing import Edits
from ..refusals import explaining_errors
from ..small_arrays.edits import replace_arithmetic, replace_calls
from ..snapshots import snapshot
from ..threads import bound_kernel
from . import recorder
from .copies import Copies
from .recorder import COLOR_START, MAILBOX, STEP, UNIT_START, FirstRace, Record, record_event
from .reporting import SITES, Site, add_reports

# A function under `numba.njit` may allocate, so its arrays are left on the heap.
_EDITS = Edits(
    untyped=(replace_calls,), typed=(add_reports, replace_arithmetic), of_compiled=Edits(typed=(add_reports,))
)

_mailbox_in_use = threading.Lock()
if hasattr(os, "register_at_fork"):  # The thread that holds the lock would not be in the child.
    os.register_at_fork(
        before=_mailbox_in_use.acquire,
        after_in_parent=_mailbox_in_use.release,
        after_in_child=_mailbox_in_use.release,
    )


class Schedule(NamedTuple):
    """The int32 item of each step, and the first step of its unit and of its color. Steps count from 1."""

    items: np.ndarray
    unit_starts: np.ndarray
    color_starts: np.ndarray


class Access(NamedTuple):
    """What an item did, and where in the user's code."""

    item: int
    site: Site
    is_write: bool = False


class Race(NamedTuple):
    """The first two accesses that race, and the entry that they touch.

    `pairs` has two items in each row: each item that races with an earlier one, and one such.
    """

    earlier: Access
    later: Access
    array: str
    entry: tuple[int, ...]
    pairs: np.ndarray


class OutOfBounds(NamedTuple):
    """An index beyond an axis of `length`. `array` is None for an array that is no argument."""

    access: Access
    array: str | None
    value: int
    axis: int
    length: int


class Raised(NamedTuple):
    """An exception from the function itself."""

    access: Access
    error: Exception


@functools.cache
def _driver(update: Function) -> Any:
    """Return the compiled loop that runs `update` on all the steps of a schedule."""

    def run_steps(schedule: Schedule, mailbox: np.ndarray, args: tuple[Any, ...]) -> None:
        for place in range(len(schedule.items)):
            mailbox[STEP] = place + 1
            mailbox[UNIT_START] = schedule.unit_starts[place]
            mailbox[COLOR_START] = schedule.color_starts[place]
            update(schedule.items[place], *args)

    return njit(run_steps, error_model="numpy")


def _out_of_bounds(mailbox: np.ndarray, access: Access, copies: Copies) -> OutOfBounds:
    """Read from the mailbox which index was out of bounds."""
    name, _ = copies.entry_at(int(mailbox[recorder.ADDRESS])) or (None, None)
    axis = int(mailbox[recorder.BAD_AXIS])
    if name is not None:  # The index may have been into a row, which has fewer axes.
        axis += max(copies.arrays[name].ndim - int(mailbox[recorder.NDIM]), 0)
    return OutOfBounds(
        access, name, int(mailbox[recorder.BAD_INDEX]), axis, int(mailbox[recorder.BAD_LENGTH])
    )


def _race(record: Record, schedule: Schedule, copies: Copies) -> Race:
    """Read the races from the record."""
    first = FirstRace(*record.first_race.tolist())
    items = np.append(np.int32(-1), schedule.items)  # By step.
    steps = np.flatnonzero(record.rivals)
    # Through a view of another type, the address may lie inside an entry.
    name, entry = next(filter(None, (copies.entry_at(first.address - back) for back in range(8))))
    return Race(
        earlier=Access(int(items[first.rival_step]), SITES[first.rival_site], bool(first.rival_is_write)),
        later=Access(int(items[first.step]), SITES[first.site], bool(first.is_write)),
        array=name,
        entry=entry,
        pairs=np.column_stack([items[record.rivals[steps]], items[steps]]),
    )


def run_trial(
    function: Function, args: tuple[Any, ...], schedule: Schedule, copies: Copies
) -> Race | OutOfBounds | Raised | None:
    """Call `function(item, *args)` for each step, and return the fault, if any. `args` hold the `copies`.

    An index out of bounds comes before a race, and a race before an exception, which it may have caused.

    Raises:
        TypeError: If the function can't be compiled for the CPU.
    """
    driver = _driver(snapshot(function, _EDITS))
    with explaining_errors("cpu"):
        driver.compile((typeof(schedule), typeof(MAILBOX), typeof(args)))
    record = Record(
        mailbox=MAILBOX,
        regions=copies.regions,
        cells=np.zeros((copies.num_cells, recorder.CELL_COLUMNS), np.int32),
        saved=np.empty(copies.num_cells, np.int64),
        rivals=np.zeros(len(schedule.items) + 1, np.int32),
        first_race=np.zeros(len(FirstRace._fields), np.int64),
    )
    bound = bound_kernel(record_event, (record,))
    error = None
    with _mailbox_in_use:
        MAILBOX[:] = 0
        MAILBOX[recorder.ENTRY] = bound.entry_address
        MAILBOX[recorder.PACKED_ARGS] = ctypes.addressof(bound.packed_args)
        MAILBOX[recorder.SITE] = -1
        try:
            driver(schedule, MAILBOX, args)
        except Exception as raised:
            error = raised
        mailbox = MAILBOX.copy()

    if error is not None:
        code = function.__code__
        site_number = mailbox[recorder.SITE]
        site = SITES[site_number] if site_number >= 0 else Site(code.co_filename, code.co_firstlineno)
        access = Access(int(schedule.items[mailbox[STEP] - 1]), site)
        if mailbox[recorder.IS_OUT_OF_BOUNDS]:
            return _out_of_bounds(mailbox, access, copies)
        if not record.first_race[0]:
            return Raised(access, error)
    return _race(record, schedule, copies) if record.first_race[0] else None
