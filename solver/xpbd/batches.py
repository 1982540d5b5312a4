"""The constraints of one type, stored on the device in the order of their sweep."""

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign
from ...runtime.kernels import Launch
from ...runtime.lanes import LANES
from ..elements.projection import Constraints
from ..particles.particles import Particles, narrowed
from ..particles.ramps import ramped
from ..particles.tables import Table
from ..state import Role, State
from ..stepping.lanes import in_blocks, padded_groups
from .kernels import BatchArrays, Carrying, projecting


class Batch:
    """Constraints in blocks, color after color.

    Attributes:
        kind, is_bending: As in their `Constraints`.
        slots: The places that hold a constraint. The others are padding.
        color_ranges: The start and stop of each color's places.
        table: Their parameters.
        ramps: Those of them that change with time.
    """

    def __init__(
        self, constraints: Constraints, order: np.ndarray, colors: np.ndarray, particles: Particles
    ) -> None:
        """Lay out `constraints`, of which row `order[i]` has `colors[i]`. A color keeps that order."""
        device = particles.device
        groups = padded_groups(colors, device)
        self.kind = constraints.kind
        self.is_bending = constraints.is_bending
        self.slots = groups.slots
        self.color_ranges = groups.color_ranges

        # Padding repeats a color's last constraint. Its lanes store the same result again, and a
        # user's function never sees made-up points.
        place_in_groups = np.zeros(groups.num_slots, np.int64)
        place_in_groups[groups.slots] = np.arange(len(groups.slots))
        row_of_slot = order[groups.order[np.maximum.accumulate(place_in_groups)]]
        self._row_of_slot = row_of_slot

        def lay_out(table: np.ndarray) -> np.ndarray:
            return in_blocks(table.take(row_of_slot, axis=0))

        offsets = 4 * np.append(particles.rank, particles.spare).astype(np.uint32)[constraints.indices]
        values = narrowed(
            constraints.values, particles.dtype, f"a {self.kind.name} constraint's stiffness or size"
        )
        self.arrays = BatchArrays(
            positions=particles.position_rows,
            remainders=particles.remainder_rows,
            offsets=to_device(lay_out(offsets), device),
            values=to_device(lay_out(values), device),
            multipliers=to_device(
                np.zeros(groups.num_slots * (self.kind.multipliers + 1), particles.dtype), device
            ),
            settings=particles.settings,
        )
        self.table = Table(self.arrays.values, lay_out)
        self.ramps = ramped(constraints, *self.table, device)

    def sweep(self, arrays: BatchArrays, carrying: Carrying) -> list[Launch]:
        """Return a launch for each color, on this batch's arrays or on a variant of them."""
        kernel = projecting(self.kind)
        return [kernel.over(start, stop, arrays, carrying) for start, stop in self.color_ranges]

    def declare(self, state: State, name: str) -> None:
        """Declare the multipliers, with a row for each constraint in the model's order."""
        state.declare(name, Role.WARM_START, self._read, self._load, array=self.arrays.multipliers)

    def _read(self) -> np.ndarray:
        width = self.kind.multipliers + 1
        by_slot = to_host(self.arrays.multipliers).reshape(-1, width, LANES).transpose(0, 2, 1)
        by_row = np.empty((len(self.slots), width), by_slot.dtype)
        by_row[self._row_of_slot[self.slots]] = by_slot.reshape(-1, width)[self.slots]
        return by_row

    def _load(self, by_row: np.ndarray) -> None:
        assign(self.arrays.multipliers, in_blocks(by_row[self._row_of_slot]))
