"""Gauss-Seidel across ranks."""

import itertools
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse

from colorsweep.coloring.distributed import check
from colorsweep.solver import ConvergenceWarning
from colorsweep.solver import GaussSeidel as SerialGaussSeidel
from colorsweep.solver.distributed import GaussSeidel

from ...matrices import tied_chain
from .world import COMMS, RANK, WORLD, unsymmetric, whole


@pytest.mark.slow
def test_no_array_has_the_global_length():
    count = 3_000_000
    ends = [0, 10, count // 3, 2 * count // 3, count]
    start, stop = ends[RANK : RANK + 2]
    rows = scipy.sparse.diags_array(
        [3.0, -1], offsets=[start, start + 1], shape=(stop - start, count)
    ).tocsr()
    tracemalloc.start()
    solver = GaussSeidel(WORLD, rows)
    solver.sweep(np.zeros(stop - start), np.ones(stop - start))
    assert check(WORLD, rows, solver.coloring)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert RANK > 0 or peak < count // 3


def test_sweeps_equal_those_of_one_process():
    for comm, dtype in [(comm, float) for comm in COMMS] + [(WORLD, np.float32)]:
        own = slice(*[0, *[120, 120, 301][: comm.size - 1], 400][comm.rank : comm.rank + 2])
        matrix, (guess, b) = (
            unsymmetric(400, dtype),
            np.random.default_rng(0).normal(size=(2, 400)).astype(dtype),
        )
        solver = GaussSeidel(comm, matrix[own] if len(b[own]) else scipy.sparse.csr_array((0, 400)), 1.2)
        colors = whole(comm, solver.coloring.colors)
        alone = SerialGaussSeidel(matrix, 1.2, coloring=colors)
        adopted = GaussSeidel(comm, matrix[own].tocoo(), 1.2, coloring=7 * colors[own], threaded=True)
        for direction, each in itertools.product(["forward", "backward", "symmetric"], [solver, adopted]):
            x, expected = guess[own].copy(), guess.copy()
            each.sweep(x, b[own], 3, direction=direction)
            alone.sweep(expected, b, 3, direction=direction)
            assert np.array_equal(x, expected[own])

        x, expected, dense = guess[own].copy(), guess.astype(float), matrix.toarray()
        solver.sweep(x, b[own])
        for i in np.argsort(colors, kind="stable"):
            expected[i] += 1.2 * (b[i] - dense[i] @ expected) / dense[i, i]
        assert np.allclose(x, expected[own], atol=1e-5)
        solution = solver.solve(b[own], guess[own])
        assert solution.converged and np.allclose(solution.x, np.linalg.solve(dense, b)[own], atol=1e-3)
        assert np.isclose(solution.residuals[0], np.linalg.norm(b - dense @ guess), rtol=1e-5)


def test_all_ranks_heed_a_tie_between_two_of_them():
    """The tie joins rows 4 and 5, and the second rank has no rows."""
    own = slice(*[0, 5, 5, 6, 8][RANK : RANK + 2])
    matrix, b, exact = tied_chain(8, 1e10)
    solver = GaussSeidel(WORLD, matrix[own])
    with pytest.warns(ConvergenceWarning, match="tie unknowns"):
        assert not solver.solve(b[own], maxiter=50).converged
    solution = solver.solve(b[own], exact[own], maxiter=50)
    assert solution.converged and np.allclose(solution.x, exact[own])


def test_all_ranks_agree_when_one_has_the_penalty_rows():
    matrix = scipy.sparse.diags_array([-1.0, 2.2, -1.0], offsets=[-1, 0, 1], shape=(40, 40)).tolil()
    matrix[0, 0] = 1e30
    b = np.append(2e30, np.ones(39))
    own = slice(*[0, 10, 10, 25, 40][RANK : RANK + 2])
    solver = GaussSeidel(WORLD, matrix.tocsr()[own])
    solution = solver.solve(b[own])
    assert solution.converged and np.allclose(solution.x, np.linalg.solve(matrix.toarray(), b)[own])
    assert all(
        each == solution.relative_residuals[-1] for each in WORLD.allgather(solution.relative_residuals[-1])
    )

    with pytest.warns(ConvergenceWarning, match="maxiter") as caught:
        assert not solver.solve(b[own], maxiter=2).converged
    assert [warning.filename for warning in caught] == [__file__]
    # A rank that turns the warning into an error must not leave the others waiting.
    with (
        warnings.catch_warnings(action="error" if RANK == 2 else "ignore"),
        pytest.raises(RuntimeError, match="rank 2"),
    ):
        solver.solve(b[own], maxiter=2)
