"""Constraints as a vertex problem: they are numbered in rank order, and each particle is an element."""

from typing import Any

import numpy as np

from ...arrays.arguments import MAX_ID, integer_array
from ...arrays.rows import Rows, index_rows
from ...runtime.devices import host_view
from .directory import send_rows
from .ownership import ranges_of_lengths
from .team import Team


def gather_static(team: Team, static: Any) -> np.ndarray:
    """Return the sorted ids of the particles that any rank names as static, by ids or by a mask."""
    if static is None:
        static = []
    elif isinstance(static, set):
        static = sorted(static)
    given = host_view(static, "static")
    own_ids = np.flatnonzero(given) if given.dtype == bool else integer_array(given, "static")
    if len(own_ids) and not 0 <= own_ids.min() <= own_ids.max() <= MAX_ID:
        raise ValueError("static must hold ids from 0 to 2**63 - 1")
    return np.unique(np.concatenate(team.all_gather(own_ids.astype(np.int64))))


def constraints_as_elements(
    team: Team, source: Any, static: np.ndarray, num_nodes: int | None
) -> tuple[Rows, np.ndarray]:
    """Return this rank's share of the elements, and the range of constraints that each rank owns.

    An element lists the constraints that move one particle. Particle p's is built on rank `p % team.size`.
    """
    rows = index_rows(source, "rows", num_nodes, wide=True)
    ranges = ranges_of_lengths(team, rows.size)
    particles = rows.entries.astype(np.int64)
    is_moved = (particles >= 0) & ~np.isin(particles, static)
    particles = particles[is_moved]
    constraints = rows.row_of_entry()[is_moved] + ranges[team.rank]
    _, particles, constraints = send_rows(team, particles % team.size, particles, constraints)
    by_particle = np.argsort(particles, kind="stable")
    _, lengths = np.unique(particles, return_counts=True)
    return Rows.from_lengths(constraints[by_particle], lengths, np.int64), ranges
