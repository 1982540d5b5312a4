"""The ranks, and what their tests share."""

import contextlib
import itertools
from unittest import mock

import numpy as np
import scipy.sparse
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK = WORLD.rank
SPLITS = [WORLD.Split(0 if size > RANK else MPI.UNDEFINED) for size in (1, 2, 3, 4)]
COMMS = [comm for comm in SPLITS if comm]


def whole(comm, values):
    return np.concatenate(comm.allgather(values))


def clashes(rows, colors):
    pairs = (sorted(pair) for row in rows for pair in itertools.combinations(set(row) - {-1}, 2))
    return sorted({(int(a), int(b)) for a, b in pairs if colors[a] == colors[b]})


def unsymmetric(count, dtype=float):
    links = scipy.sparse.random_array((count, count), density=4 / count, random_state=0)
    return (scipy.sparse.diags_array(links.sum(axis=1) + 1) - links).tocsr().astype(dtype)


def failing_on_rank_2(name, error):
    return mock.patch(name, side_effect=error) if RANK == 2 else contextlib.nullcontext()
