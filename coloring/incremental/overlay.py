"""Colors for passing rows, such as one frame's contacts, that fit in among a standing coloring's.

Each particle has one word of bits for the first 64 standing colors at it. A row takes the lowest of those 64
that is free at all its particles. The few rows that find none get colors beyond all the standing ones.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...arrays import to_device
from ...arrays.rows import Rows, index_rows, row_span
from ...runtime.compiling import compiled
from ...runtime.devices import cuda_runtime, device_of, spare_like
from ...runtime.intrinsics import trailing_zeros
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, GpuArray, u32, u64
from ...runtime.programs import launch
from ..groups import group_by_counting
from ..options import Options
from ..palette import ALL_BITS, bit_of
from ..parallel.incidence import problem_of_memberships
from ..parallel.order import random_order
from ..parallel.rounds import fit_in_rounds
from ..parallel.sources import checked_gpu_rows, drop_static
from ..policy import solve_rows
from ..problem import particle_rows
from ..record import ColorArrays, arrays_of_groups, build_arrays
from .tables import LENGTH, START, TARGET, Tables

_COLORS_IN_WORD = 64


@dataclass(frozen=True, eq=False)
class Standing:
    """What an overlay needs of a standing coloring. Particle p is at place p + 1, and padding at place 0.

    Attributes:
        words: The uint64 bits of the first 64 colors at each particle.
        moves: 1 for each particle that moves, and 0 for one that is static.
        on_gpus: For each GPU that has been used, the words without the padding's, and the static particles.
    """

    words: np.ndarray
    moves: np.ndarray
    has_static: bool
    num_colors: int
    on_gpus: dict[object, tuple[GpuArray, GpuArray]] = field(default_factory=dict)

    @property
    def num_particles(self) -> int:
        return len(self.words) - 1

    @property
    def first_color_beyond(self) -> int:
        """The first color for the rows that find none in the word."""
        return max(self.num_colors, _COLORS_IN_WORD)


@compiled
def _collect_words(tables: Tables, num_items: int, words: np.ndarray) -> None:
    """Set the bit of each constraint's color at the particles that it moves. A removed one has no links."""
    for item in range(num_items):
        if tables.colors[item] < _COLORS_IN_WORD:
            start = tables.items[item, START]
            for at in range(start, start + tables.items[item, LENGTH]):
                words[tables.item_links[at, TARGET] + 1] |= bit_of(tables.colors[item])


def standing_of(tables: Tables, num_items: int, is_static: np.ndarray, num_colors: int) -> Standing:
    """Return the standing coloring of an incremental coloring's tables."""
    words = np.zeros(len(is_static) + 1, np.uint64)
    _collect_words(tables, num_items, words)
    return Standing(words, np.append(False, ~is_static).view(np.uint8), bool(is_static.any()), num_colors)


@compiled
def _fit_in_word(
    rows: Rows, moves: np.ndarray, words: np.ndarray, colors: np.ndarray, sizes: np.ndarray
) -> None:
    """Give each row the lowest free color, or 64 if none is free, and count the rows of each."""
    for row in range(rows.size):
        start, stop = row_span(rows, row)
        taken = u64(0)
        for at in range(start, stop):
            taken |= words[u32(rows.entries[at] + 1)]
        lowest_free_bit = ~taken & (taken + u64(1))
        for at in range(start, stop):
            place = u32(rows.entries[at] + 1)
            words[place] |= lowest_free_bit * u64(moves[place])
        color = trailing_zeros(taken ^ ALL_BITS)
        colors[row] = color
        sizes[u32(color)] += 1


def overlay_on_host(source: Any, standing: Standing) -> ColorArrays:
    """Check a user's rows on the host, and color them one after another."""
    if not isinstance(source, np.ndarray):
        source, _ = particle_rows(source, None)
    rows = index_rows(source, "rows", standing.num_particles)
    words = spare_like(standing.words, "overlay")
    words[:] = standing.words
    colors = np.empty(rows.size, np.int32)
    sizes = np.zeros(_COLORS_IN_WORD + 1, np.int64)
    _fit_in_word(rows, standing.moves, words, colors, sizes)
    if not sizes[_COLORS_IN_WORD]:
        num_used = np.count_nonzero(sizes.cumsum() < rows.size) + 1 if rows.size else 0
        return _with_standing_colors(
            arrays_of_groups(group_by_counting(colors, sizes[:num_used]), None), standing
        )

    is_beyond = colors == _COLORS_IN_WORD
    rest = rows.picked(is_beyond)
    rest = rest.keeping(standing.moves[rest.entries + 1] > 0)
    further = solve_rows(
        rest, standing.num_particles, Options(effort="fast", target=None), None
    ).arrays.colors
    colors[is_beyond] = standing.first_color_beyond + np.asarray(further)
    return arrays_of_groups(group_by_counting(colors, np.bincount(colors)), None)


@kernel(cost=1)
def _move_beyond(row: int, colors: GpuArray, first_color_beyond: int) -> None:
    """Move a color that is not in the word past the standing ones, which the word doesn't show."""
    if colors[row] >= _COLORS_IN_WORD:
        colors[row] += first_color_beyond - _COLORS_IN_WORD


def overlay_on_gpu(source: Array, standing: Standing) -> ColorArrays:
    """Check a user's rows on the GPU, and color them there in rounds."""
    rows, _ = checked_gpu_rows(source, "rows", standing.num_particles)
    gpu = cuda_runtime().current_gpu()
    if gpu not in standing.on_gpus:
        indices = np.flatnonzero(standing.moves[1:] == 0).astype(np.int32)
        standing.on_gpus[gpu] = to_device(standing.words[1:]), to_device(indices)
    words, static = standing.on_gpus[gpu]
    drop_static(rows, static)
    # Neighboring contacts come one after another, and in their own order would take a round each.
    order = random_order(rows.size, seed=0, device="cuda")
    colors = fit_in_rounds(problem_of_memberships(rows, standing.num_particles), order, words).colors
    if standing.num_colors > _COLORS_IN_WORD:
        launch("cuda", _move_beyond.over(0, rows.size, colors, standing.first_color_beyond))
    return _with_standing_colors(build_arrays(colors), standing)


def _with_standing_colors(arrays: ColorArrays, standing: Standing) -> ColorArrays:
    """Return the arrays with empty groups at their end, if they have fewer than the standing coloring."""
    if arrays.num_colors >= standing.num_colors:
        return arrays
    offsets = np.full(standing.num_colors + 1, arrays.num_items, np.int32)
    offsets[0] = 0
    offsets[1 : arrays.num_colors + 1] = arrays.sizes.cumsum()
    return replace(arrays, offsets=to_device(offsets, device_of(order=arrays.order)), host_offsets=offsets)
