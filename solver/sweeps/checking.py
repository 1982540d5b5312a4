"""Checks a user's function against a coloring, and says what is wrong and which coloring would do."""

from dataclasses import dataclass

import numpy as np

from ...coloring import Coloring, Verdict
from ...coloring.result import arrays_of, provenance_of, unedited_arrays
from ...meshes.topology import unique_edges
from ...runtime.compiling import Function
from ...runtime.devices import to_host
from ...runtime.races.copies import Copies
from ...runtime.races.trial import Access, OutOfBounds, Race, Raised, Schedule, run_trial
from ...runtime.refusals import describe_line
from .arguments import Arguments

_NO_PAIRS = np.empty((0, 2), np.int32)


@dataclass(frozen=True, eq=False)
class SweepVerdict(Verdict):
    """The result of `Sweep.check`. It is true if nothing is wrong, and its text describes the first fault.

    Attributes:
        conflicts: (m, 2) pairs of items that race, sorted. Not every pair of such items appears.
        color: The color in which the first fault was found, or None if there is none. The overflow's is -1.
        array: The name of the argument that it is in, or None for a local array.
        index: The index of the entry that two items touch, or the one number that is out of bounds.
        line: The number of the function's line.
    """

    color: int | None = None
    array: str | None = None
    index: tuple[int, ...] | None = None
    line: int | None = None
    _text: str = "no conflicts"

    def __bool__(self) -> bool:
        return self.color is None

    def __str__(self) -> str:
        return self._text


def _schedule(coloring: Coloring, is_backward: bool) -> Schedule:
    """Return the steps of one sweep, in the order that a single thread would take them."""
    arrays = unedited_arrays(coloring)
    items = to_host(arrays.order)
    color_sizes = arrays.sizes
    unit_sizes = (
        np.ones(len(items), np.int32) if arrays.cluster_starts is None else np.diff(arrays.cluster_starts)
    )
    if arrays.overflow is not None:
        items = np.concatenate([items, arrays.overflow])
        color_sizes = np.append(color_sizes, len(arrays.overflow))
        unit_sizes = np.append(unit_sizes, len(arrays.overflow))
    direction = slice(None, None, -1 if is_backward else 1)

    def first_steps(sizes: np.ndarray) -> np.ndarray:
        return np.repeat(np.cumsum(sizes) - sizes + 1, sizes).astype(np.int32)

    return Schedule(
        items=items[direction].copy(),
        unit_starts=first_steps(unit_sizes[direction]),
        color_starts=first_steps(color_sizes[direction]),
    )


def _table_that_joins(race: Race, arrays: dict[str, np.ndarray]) -> str | None:
    """Return the name of a table of indices in which the rows of both items hold the entry's row, if any."""
    items = [race.earlier.item, race.later.item]
    for name, table in arrays.items():
        is_table = table.ndim == 2 and table.dtype.kind in "iu" and name != race.array
        if is_table and len(table) > max(items) and (table[items] == race.entry[0]).any(axis=1).all():
            return name
    return None


def _advice_on_race(race: Race, coloring: Coloring, arrays: dict[str, np.ndarray]) -> str:
    """Return a sentence that names the coloring under which the two items would not race."""
    if arrays[race.array].size == 1:
        return "No coloring lets all items add to one entry. Return the number, and the sweep will sum it."
    made = provenance_of(coloring)
    num_items = arrays_of(coloring).num_items
    row = race.entry[0]
    table = _table_that_joins(race, arrays)
    if table is not None and (made.of_constraints is not False or len(arrays[table]) != num_items):
        if made.has_static:
            return (
                f"Rows of {table} that share node {row} need two colors, unless it is static and the "
                f"function leaves it unchanged. Color them with color_constraints({table}, static=...)."
            )
        return (
            f"This coloring is not of the rows of {table} as they are now. Use color_constraints({table}), "
            "or after `new = renumber(...)`, use new.coloring with new.rows."
        )
    if made.of_constraints:
        return (
            f"Each row that you pass to color_constraints must list all that its item touches, here {row}. "
            "If the items are vertices, use color(mesh); after `new = renumber(...)`, use new.coloring."
        )
    writers = [access.item for access in (race.earlier, race.later) if access.is_write]
    if made.distance == 2:
        return (
            "The items reach further than distance=2. List what each touches as a row of color_constraints."
        )
    if any(writer != row for writer in writers) and len(arrays[race.array]) == num_items:
        return "An item writes to another vertex's entry, so color with distance=2."
    further = "distance=2 if it reads its neighbors' neighbors"
    if made.bending:
        return f"Color with {further}; after `new = renumber(...)`, use new.coloring."
    return (
        f"Color with bending=True if an item reads across hinges, or with {further}; "
        "after `new = renumber(...)`, use new.coloring."
    )


def _advice_on_bounds(fault: OutOfBounds, coloring: Coloring) -> str:
    """Return a sentence on the coloring if its items are too many for the array, and else nothing."""
    num_items = arrays_of(coloring).num_items
    if fault.array is None or fault.value != fault.access.item or num_items <= fault.length:
        return ""
    if provenance_of(coloring).of_constraints is False:
        remedy = "It colors vertices; for a sweep over constraints, use color_constraints(rows)."
    else:
        remedy = "For a sweep over vertices, use color(mesh); for one over rows, color_constraints(rows)."
    return f"\nThe coloring has {num_items:,} items, but {fault.array} has {fault.length:,}. {remedy}"


def _describe_access(access: Access) -> str:
    verb = "writes" if access.is_write else "reads"
    return f"  item {access.item} {verb} it in {describe_line(*access.site)}"


def check_sweep(
    function: Function, coloring: Coloring, arguments: Arguments, is_backward: bool
) -> SweepVerdict:
    """Run one sweep of `function` on copies of its arrays, and return the verdict.

    Raises:
        RuntimeError: If the function raises an exception.
        TypeError: If it can't be compiled for the CPU.
    """
    copies = Copies(arguments.arrays)
    fault = run_trial(
        function, arguments.with_arrays(copies.arrays), _schedule(coloring, is_backward), copies
    )
    if fault is None:
        return SweepVerdict(_NO_PAIRS)
    if isinstance(fault, Raised):
        raise RuntimeError(
            f"{function.__name__} raised an exception at item {fault.access.item}: {fault.error!r}\n"
            f"  {describe_line(*fault.access.site)}"
        ) from fault.error

    colors = to_host(arrays_of(coloring).colors)
    if isinstance(fault, OutOfBounds):
        item, site, _ = fault.access
        color = int(colors[item])
        text = (
            f"item {item} of color {color} is out of bounds in {fault.array or 'a local array'}: "
            f"it uses index "
            f"{fault.value} on axis {fault.axis}, whose length is {fault.length}\n  {describe_line(*site)}"
        )
        text += _advice_on_bounds(fault, coloring)
        return SweepVerdict(_NO_PAIRS, color, fault.array, (fault.value,), site.line, text)

    color = int(colors[fault.later.item])
    entry = f"{fault.array}[{', '.join(map(str, fault.entry))}]"
    lines = [
        f"items {fault.earlier.item} and {fault.later.item} of color {color} race on {entry}:",
        _describe_access(fault.earlier),
        _describe_access(fault.later),
        _advice_on_race(fault, coloring, copies.arrays),
    ]
    pairs = unique_edges(fault.pairs, len(colors))
    return SweepVerdict(pairs, color, fault.array, fault.entry, fault.later.site.line, "\n".join(lines))
