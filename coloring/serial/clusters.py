"""Join neighboring constraints into clusters, each of which one thread solves in turn.

A particle in 60 constraints forces 60 colors. If those are solved as 15 clusters, it forces only 15.
"""

from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows, frozen, row_span, stable_order, transposed
from ...runtime.compiling import compiled, inline
from ..problem import Problem

# How many of a particle's free constraints a cluster considers, so that hubs cost no more than others.
_CANDIDATES_PER_PARTICLE = 96
# How many candidates a cluster keeps from one step to the next.
_MAX_CANDIDATES = 4 * _CANDIDATES_PER_PARTICLE
# A candidate costs this much for each particle that it would bring into the cluster.
_NEW_PARTICLE_COST = 2


class _Growth(NamedTuple):
    """The state of the clusters while they grow. A constraint is free until it is in a cluster.

    Attributes:
        clusters: Each constraint's cluster, or -1.
        candidates: The constraints that share a particle with the current cluster.
        costs: Each candidate's cost. The cheapest is the next to join.
        candidate_of: The last cluster for which each constraint was a candidate.
        last_cluster: The last cluster that each particle was in.
        first_free: For each particle, a place among its constraints before which none is free.
    """

    clusters: np.ndarray
    candidates: np.ndarray
    costs: np.ndarray
    candidate_of: np.ndarray
    last_cluster: np.ndarray
    first_free: np.ndarray


@inline
def _add_candidates(
    rows: Rows, rows_at: Rows, growth: _Growth, particle: int, hub: int, cluster: int, num_candidates: int
) -> int:
    """Make candidates of the free constraints of a particle that joins the cluster. Return the new count."""
    clusters = growth.clusters
    first_free = growth.first_free
    stop = rows_at.starts[particle + 1]
    while first_free[particle] < stop and clusters[rows_at.entries[first_free[particle]]] >= 0:
        first_free[particle] += 1
    for place in range(first_free[particle], min(stop, first_free[particle] + _CANDIDATES_PER_PARTICLE)):
        row = rows_at.entries[place]
        if clusters[row] < 0 and growth.candidate_of[row] != cluster:
            growth.candidate_of[row] = cluster
            growth.candidates[num_candidates] = row
            num_candidates += 1
            growth.costs[row] = 0
            for at in range(*row_span(rows, row)):
                if rows.entries[at] >= 0:
                    # The hub costs one less, so that its own constraints win ties.
                    growth.costs[row] += _NEW_PARTICLE_COST - (1 if rows.entries[at] == hub else 0)
        growth.costs[row] -= _NEW_PARTICLE_COST  # This particle is not new to the cluster any more.
    return num_candidates


@compiled
def _grow_clusters(rows: Rows, rows_at: Rows, hubs: np.ndarray, max_size: int, growth: _Growth) -> int:
    """Grow a cluster from each constraint that is still free, hub by hub, and return the number of clusters.

    `rows` lists each constraint's particles, and `rows_at` each particle's constraints.
    """
    clusters = growth.clusters
    candidates = growth.candidates
    cluster = 0
    for hub in hubs:
        for seed_place in range(*row_span(rows_at, hub)):
            row = rows_at.entries[seed_place]
            if clusters[row] >= 0:
                continue
            num_candidates = 0
            for _ in range(max_size):
                clusters[row] = cluster
                for at in range(*row_span(rows, row)):
                    particle = rows.entries[at]
                    if particle >= 0 and growth.last_cluster[particle] != cluster:
                        growth.last_cluster[particle] = cluster
                        num_candidates = _add_candidates(
                            rows, rows_at, growth, particle, hub, cluster, num_candidates
                        )
                # Drop the candidates that are taken, and choose the cheapest of the rest.
                row = -1
                num_kept = 0
                for candidate in candidates[:num_candidates]:
                    if clusters[candidate] < 0:
                        candidates[num_kept] = candidate
                        num_kept += 1
                        if row < 0 or growth.costs[candidate] < growth.costs[row]:
                            row = candidate
                if row < 0:
                    break
                num_candidates = min(num_kept, _MAX_CANDIDATES)
            cluster += 1
    return cluster


def find_clusters(problem: Problem, max_size: int) -> np.ndarray:
    """Return a cluster for each constraint. Clusters grow compactly around the busiest particles."""
    assert problem.memberships is not None
    rows_at = problem.cliques
    degrees = rows_at.lengths()
    max_degree = degrees.max(initial=0)
    busiest_first = stable_order(max_degree - degrees, max_degree + 1)
    growth = _Growth(
        clusters=np.full(problem.num_items, -1, np.int32),
        candidates=np.full(problem.num_items, -1, np.int32),
        costs=np.full(problem.num_items, -1, np.int32),
        candidate_of=np.full(problem.num_items, -1, np.int32),
        last_cluster=np.full(rows_at.size, -1, np.int32),
        first_free=rows_at.starts[:-1].copy(),
    )
    num_clusters = _grow_clusters(problem.memberships, rows_at, busiest_first, max_size, growth)
    clusters = growth.clusters
    is_alone = clusters < 0  # These move no particle.
    clusters[is_alone] = num_clusters + np.arange(is_alone.sum())
    return clusters


def problem_of_clusters(problem: Problem, clusters: np.ndarray) -> Problem:
    """Return the same conflicts, between whole clusters. An item whose cluster is -1 is left out."""
    num_clusters = int(clusters.max(initial=-1)) + 1
    entries = problem.cliques.entries
    with_repeats = problem.cliques._replace(entries=frozen(np.where(entries < 0, entries, clusters[entries])))
    # Transposing twice lists each cluster only once in a clique.
    memberships = transposed(with_repeats, num_clusters)
    return Problem(num_clusters, transposed(memberships, with_repeats.size), memberships)
