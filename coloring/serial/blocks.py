"""Cuts constraints into blocks that fit a CPU's cache, for `cluster="auto"`.

Each color of a plain coloring passes through all of memory, and ends in a barrier. A block is a compact patch
of constraints that one thread solves in turn, so it loads each of its particles once. And a block has few
neighbors, however busy its particles are, so blocks need few colors.
"""

from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows, row_span
from ...runtime.compiling import compiled
from ..problem import Problem

# A block's particles and rows then take some tens of kilobytes, which any second-level cache holds.
_MAX_BLOCK_SIZE = 1024
# A mesh of few constraints gets smaller blocks, so that its colors still have some for each thread.
_WANTED_BLOCKS = 256
_MIN_BLOCK_SIZE = 16


class _Growth(NamedTuple):
    """The state of the blocks while they grow. A constraint is free until it is in a block.

    Attributes:
        blocks: Each constraint's block, or -1.
        queue: The particles that the current block has reached, in that order.
        last_block: The last block that has reached each particle, or -1.
        seeds: All the particles that any block has reached, in that order.
        first_free: For each particle, a place among its constraints before which none is free.
    """

    blocks: np.ndarray
    queue: np.ndarray
    last_block: np.ndarray
    seeds: np.ndarray
    first_free: np.ndarray


@compiled
def _grow_blocks(rows: Rows, rows_at: Rows, block_size: int, growth: _Growth) -> int:
    """Grow blocks breadth first, each from the oldest particle with a free constraint.

    A block that is hemmed in goes on from the next such particle, so all have the full size. Returns the
    number of constraints that have a block, which is all that move a particle.
    """
    blocks, queue, last_block, seeds, first_free = growth
    num_placed = 0
    num_seeds = 0
    next_seed = 0
    next_unreached = 0
    head = 0
    tail = 0
    while True:
        block = num_placed // block_size
        if head == tail:
            while (
                next_seed < num_seeds and first_free[seeds[next_seed]] == rows_at.starts[seeds[next_seed] + 1]
            ):
                next_seed += 1
            if next_seed == num_seeds:  # A new connected piece starts.
                while next_unreached < rows_at.size and last_block[next_unreached] >= 0:
                    next_unreached += 1
                if next_unreached == rows_at.size:
                    return num_placed
                seeds[num_seeds] = next_unreached
                num_seeds += 1
            queue[0] = seeds[next_seed]
            last_block[queue[0]] = block
            head = 0
            tail = 1
        particle = queue[head]
        head += 1
        while first_free[particle] < rows_at.starts[particle + 1] and num_placed // block_size == block:
            row = rows_at.entries[first_free[particle]]
            first_free[particle] += 1
            if blocks[row] >= 0:
                continue
            blocks[row] = block
            num_placed += 1
            for at in range(*row_span(rows, row)):
                other = rows.entries[at]
                if other >= 0 and last_block[other] != block:
                    if last_block[other] < 0:
                        seeds[num_seeds] = other
                        num_seeds += 1
                    last_block[other] = block
                    queue[tail] = other
                    tail += 1
        if num_placed // block_size != block:
            head = tail


def find_blocks(problem: Problem) -> np.ndarray:
    """Return a block for each constraint. All but the last have one size, which follows from their count."""
    assert problem.memberships is not None
    rows_at = problem.cliques
    block_size = min(max(problem.num_items // _WANTED_BLOCKS, _MIN_BLOCK_SIZE), _MAX_BLOCK_SIZE)
    growth = _Growth(
        blocks=np.full(problem.num_items, -1, np.int32),
        queue=np.empty(rows_at.size, np.int32),
        last_block=np.full(rows_at.size, -1, np.int32),
        seeds=np.empty(rows_at.size, np.int32),
        first_free=rows_at.starts[:-1].copy(),
    )
    num_placed = _grow_blocks(problem.memberships, rows_at, block_size, growth)
    moves_nothing = growth.blocks < 0
    growth.blocks[moves_nothing] = np.arange(num_placed, problem.num_items) // block_size
    return growth.blocks
