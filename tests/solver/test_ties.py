"""Penalties that tie unknowns together, beside penalties that fix others to a value."""

import numpy as np
import pytest
import scipy.sparse

from colorsweep.arrays import to_device, to_host
from colorsweep.solver import ConvergenceWarning, GaussSeidel, Multigrid

from ..matrices import tied_chain


def tied_plate(side, tie):
    """Return tied chains that lie side by side, joined by springs, with b and the exact answer."""
    along, b, exact = tied_chain(side, tie)
    across = tied_chain(side, tie=0, fix=0)[0]
    return scipy.sparse.kronsum(across, along, "csr"), np.repeat(b, side), np.repeat(exact, side)


@pytest.mark.parametrize("tie", [1e4, 1e8, 1e10])
def test_multigrid_balances_a_tie(tie):
    matrix, b, exact = tied_plate(30, tie)
    solution = Multigrid(matrix).solve(np.column_stack([b, 2 * b]))
    assert solution.converged and solution.x == pytest.approx(np.outer(exact, [1, 2]), abs=1e-4)


@pytest.mark.parametrize(
    ("solver", "dtype", "tie"),
    [(GaussSeidel, "f8", 1e10), (GaussSeidel, "f4", 1e6), (Multigrid, "f4", 1e6)],
)
def test_a_tie_that_is_too_stiff_is_no_success(solver, dtype, tie):
    matrix, b, _ = tied_plate(10, tie)
    with pytest.warns(ConvergenceWarning):
        assert not solver(matrix.astype(dtype)).solve(b.astype(dtype), maxiter=2000).converged


def test_a_tie_that_comes_with_an_update_is_noticed(device):
    matrix, b, exact = tied_plate(6, 0)
    solver, b = GaussSeidel(matrix, device=device), to_device(b, device)
    assert to_host(solver.solve(b).x) == pytest.approx(exact, abs=1e-6)
    solver.update(tied_plate(6, 1e10)[0])
    with pytest.warns(ConvergenceWarning, match="tie unknowns"):
        solver.solve(b, maxiter=100)
