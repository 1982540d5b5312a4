"""VBD's data on the device: blocks of LANES vertices of one color, with the corners that pull on them.

Slot j of a block holds the j-th corner of each of its vertices, one field after another. A block has as many
slots as its busiest vertex needs, and the other vertices get padding, which does nothing.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.rows import spans, stable_order, starts_of
from ...runtime.kernels import Launch
from ...runtime.lanes import LANES
from ..elements.corners import Corners, Term
from ..particles.particles import Particles, narrowed
from ..particles.ramps import Ramped, ramped
from ..particles.rows import ParticleRows
from ..particles.tables import Table
from ..stepping.lanes import padded_groups
from .kernels import relaxing
from .records import FIRST_NEIGHBOR, FIRST_VALUE, NUM_SLOTS, BlockArrays

# Vertices are sorted by valence within windows this long: less padding, and still near in memory.
_WINDOW = 512


class _Slots(NamedTuple):
    """Where the corners of one kind go.

    Attributes:
        counts: The number of slots in each block.
        corners: The corners of free vertices, as rows of their `Corners`.
        slots, lanes: Where each of those goes. Slots are numbered through all the blocks.
    """

    counts: np.ndarray
    corners: np.ndarray
    slots: np.ndarray
    lanes: np.ndarray

    def lay_out(self, table: np.ndarray, padding: int = 0) -> np.ndarray:
        """Return a table that has a row for each corner as a flat array of slots."""
        laid_out = np.full((self.counts.sum(), table.shape[1], LANES), padding, table.dtype)
        laid_out[self.slots, :, self.lanes] = table[self.corners]
        return laid_out.ravel()


def _slots_for(
    owners: np.ndarray, valences: np.ndarray, places: np.ndarray, num_places: int, num_rows: int
) -> _Slots:
    """Return the slots of some corners, given each one's vertex and each free vertex's valence and place."""
    valence_at_place = np.zeros(num_places, np.int64)
    valence_at_place[places] = valences
    counts = valence_at_place.reshape(-1, LANES).max(axis=1)
    corners = stable_order(owners, num_rows)[: valences.sum()]  # Fixed vertices have the last numbers.
    blocks, lanes = np.divmod(np.repeat(places, valences), LANES)
    return _Slots(counts, corners, starts_of(counts)[blocks] + spans(0, valences), lanes)


class Blocks:
    """The free vertices of each color, with their corners.

    Attributes:
        tables: The parameters of each term's corners.
        ramps: Those of them that change with time.
    """

    def __init__(self, kinds: list[Corners], colors: np.ndarray, particles: Particles) -> None:
        """Lay out corners. `colors` are the free particles', in the solver's numbering and with no gaps."""
        device = particles.device
        num_free = particles.num_free
        rank = np.append(particles.rank, np.int32(particles.spare))
        owners = [rank[corners.indices[:, 0]] for corners in kinds]
        valences = [np.bincount(each, minlength=particles.count)[:num_free] for each in owners]

        num_colors = int(colors.max(initial=0)) + 1
        windows = np.arange(num_free) // (_WINDOW * num_colors)
        by_valence = np.lexsort([sum(valences, np.zeros(num_free, int)), windows])
        groups = padded_groups(colors[by_valence], device)
        order = by_valence[groups.order]
        places = np.empty(num_free, np.int64)
        places[order] = groups.slots
        vertices = np.full(groups.num_slots, 4 * particles.spare, np.uint32)
        vertices[groups.slots] = 4 * order

        table = np.zeros((groups.num_slots // LANES, len(kinds), 3), np.int64)
        offsets = 4 * rank.astype(np.uint32)
        neighbors = [np.empty(0, np.uint32)]
        values = [np.empty(0, particles.dtype)]
        ramp_places = []
        for number, corners in enumerate(kinds):
            slots = _slots_for(owners[number], valences[number], places, groups.num_slots, len(rank))
            first_slots = starts_of(slots.counts)
            first_neighbor = sum(map(len, neighbors))
            first_value = sum(map(len, values))
            term = corners.term
            table[:, number, NUM_SLOTS] = slots.counts
            table[:, number, FIRST_NEIGHBOR] = first_neighbor + first_slots * (term.particles - 1) * LANES
            table[:, number, FIRST_VALUE] = first_value + first_slots * term.parameters * LANES
            neighbors.append(slots.lay_out(offsets[corners.indices[:, 1:]], padding=4 * particles.spare))
            values.append(slots.lay_out(narrowed(corners.values, particles.dtype, "a stiffness or a size")))
            ramp_places.append((corners, slots, slice(first_value, first_value + len(values[-1]))))

        self._arrays = BlockArrays(
            vertices=to_device(vertices, device),
            table=to_device(table, device),
            neighbors=to_device(np.concatenate(neighbors), device),
            values=to_device(np.concatenate(values), device),
        )
        self.ramps: list[Ramped] = []
        self.tables: dict[Term, Table] = {}
        for corners, slots, own_values in ramp_places:
            own = self.tables[corners.term] = Table(self._arrays.values[own_values], slots.lay_out)
            self.ramps += ramped(corners, *own, device)
        self._kernel = relaxing(tuple(corners.term for corners in kinds))
        self._color_ranges = groups.color_ranges

    def sweep(self, particles: ParticleRows) -> list[Launch]:
        """Return a launch for each color, which gives each of its vertices one Newton step."""
        return [self._kernel.over(start, stop, particles, self._arrays) for start, stop in self._color_ranges]
