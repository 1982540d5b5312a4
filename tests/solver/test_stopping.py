"""When the sparse solvers stop, and what they then say, against SciPy's direct solve."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import spsolve

from colorsweep.arrays import to_device, to_host
from colorsweep.solver import ConvergenceWarning, GaussSeidel, Multigrid

from ..matrices import elasticity, line, poisson

pytestmark = pytest.mark.filterwarnings("error::colorsweep.solver.ConvergenceWarning")

solvers = pytest.mark.parametrize("make", [Multigrid, GaussSeidel])


def error_of(solution, matrix, b):
    """The relative error of the worst column. Rows are scaled first, so that the pivots are sound."""
    unscale = sp.diags_array(1 / matrix.diagonal().astype(float))
    exact = spsolve((unscale @ matrix.astype(float)).tocsc(), unscale @ b)
    return np.max(np.linalg.norm(to_host(solution.x) - exact, axis=0) / np.linalg.norm(exact, axis=0))


def penalized(matrix, rows, values, penalty=1e30, dtype=float):
    """The matrix, and a load of ones, with `rows` held at `values`."""
    matrix = matrix.tolil()
    matrix[rows, rows] = penalty
    b = np.ones(matrix.shape[0])
    b[rows] = penalty * values
    return matrix.tocsr().astype(dtype), b.astype(dtype)


@solvers
@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.float32, marks=pytest.mark.slow)])
@pytest.mark.parametrize("penalty", [1e10, 1e30])
@pytest.mark.parametrize("value", [0, 3])
@pytest.mark.parametrize("guess", [0, 1e4])
def test_penalty_rows_do_not_end_a_solve(make, dtype, penalty, value, guess):
    matrix, b = penalized(poisson(16, 16), np.arange(16), value, penalty, dtype)
    found = make(matrix).solve(b, np.full_like(b, guess))
    assert found.converged and error_of(found, matrix, b) < (1e-6 if dtype == np.float64 else 2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Multigrid", "GaussSeidel"])
def test_penalties_in_part_of_a_block_after_an_update(device, name):
    solid, modes = elasticity(5, 4, 5)
    solid = (solid + sp.eye_array(240)).tocsr()
    matrix, b = penalized(solid, np.arange(1, 240, 15), 0.5, dtype=np.float32)
    if name == "Multigrid":
        solver = Multigrid(solid.astype(np.float32), modes, device=device)
    else:
        solver = GaussSeidel(solid.astype(np.float32), block=3, device=device)
    solver.update(matrix)
    loads = np.column_stack([b, np.ones_like(b)])
    found = solver.solve(to_device(loads, device))
    assert found.converged and error_of(found, matrix, loads) < 1e-4


@pytest.mark.slow
@solvers
def test_a_system_from_scikit_fem(make):
    fem = pytest.importorskip("skfem")
    from skfem.models.poisson import laplace

    basis = fem.Basis(fem.MeshTri().refined(4), fem.ElementTriP1())
    ramp = 1 + basis.doflocs[0]  # It is harmonic, so it is the solution.
    matrix, b = fem.penalize(laplace.assemble(basis), basis.zeros(), x=ramp, D=basis.get_dofs())
    assert np.allclose(make(matrix).solve(b).x, ramp, rtol=1e-6)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([-30, -8, 8, 30]))
def test_rows_may_be_scaled_up_or_down(seed, exponent):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** (exponent * rng.integers(0, 2, 36))
    matrix, b = sp.diags_array(scales) @ poisson(6, 6), scales * rng.normal(size=36)
    assert error_of(GaussSeidel(matrix).solve(b), matrix, b) < 1e-6


@solvers
def test_a_floating_part_with_tiny_coefficients_is_solved_too(make):
    floating = poisson(16, 16, neumann=True)
    wanted = np.cos(np.arange(256) / 40)
    matrix = sp.block_diag([line(2), 1e-20 * floating], "csr")
    x = make(matrix).solve(matrix @ np.append([1, 1], wanted)).x[2:]
    assert np.allclose(x - x.mean(), wanted - wanted.mean(), atol=1e-5)


@solvers
def test_a_failure_warns_once_at_the_callers_line(make):
    matrix, b = penalized(poisson(16, 16), np.arange(16), 3)
    with pytest.warns(ConvergenceWarning, match="2 of 3 right-hand sides.*column 1.*maxiter") as caught:
        found = make(matrix).solve(np.column_stack([0 * b, b, -b]), maxiter=3)
    assert not found.converged and [warning.filename for warning in caught] == [__file__]
    diagonal = matrix.diagonal()
    scaled = np.linalg.norm((b - matrix @ found.x[:, 1]) / diagonal) / np.linalg.norm(b / diagonal)
    assert found.relative_residuals[[0, -1], 1] == pytest.approx([1, scaled])


@pytest.mark.slow
@pytest.mark.parametrize(("make", "side"), [(Multigrid, 150), (lambda A: GaussSeidel(A, 1.9), 60)])
def test_float32_converges_by_default_where_rounding_stops_it(make, side):
    matrix, b = poisson(side, side).astype(np.float32), np.ones(side * side, np.float32)
    solver = make(matrix)
    found = solver.solve(b)
    assert found.converged and found.relative_residuals[-1] > 1e-5 and len(found.residuals) < 500
    assert error_of(found, matrix, b) < 2e-5
    assert solver.solve(b, found.x).converged
    with pytest.warns(ConvergenceWarning, match="rounding in float32"):
        assert not solver.solve(b, rtol=1e-5, maxiter=600).converged


@pytest.mark.slow
def test_float32_does_not_run_away_along_a_null_vector(device):
    side = 50
    wave = np.cos(np.pi * (np.arange(side * side) // side + 0.5) / side)
    eigenvalue = 2 - 2 * np.cos(np.pi / side)
    solver = Multigrid(poisson(side, side, neumann=True).astype(np.float32), device=device)
    found = solver.solve(to_device((eigenvalue * wave).astype(np.float32), device))
    x = to_host(found.x)
    assert found.converged and np.allclose(x - x.mean(), wave, atol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_a_penalty_may_exceed_the_other_rows_by_more_than_float32s_range():
    matrix, b = penalized(1e-12 * poisson(16, 16), np.arange(16), 0, dtype=np.float32)
    assert error_of(Multigrid(matrix).solve(1e-12 * b), matrix, 1e-12 * b) < 1e-5


@pytest.mark.slow
@solvers
@pytest.mark.parametrize("matrix", [0.37 * line(20_000), poisson(20, 20, neumann=True)])
def test_float32_fails_where_its_answer_means_nothing(make, matrix):
    with pytest.warns(ConvergenceWarning):
        assert not make(matrix.astype(np.float32)).solve(np.ones(matrix.shape[0]), maxiter=200).converged


@pytest.mark.slow
def test_slow_progress_from_a_close_guess_is_not_taken_for_rounding():
    matrix, b = line(900).astype(np.float32), np.ones(900, np.float32)
    guess = 0.97 * spsolve(line(900), np.ones(900))
    with pytest.warns(ConvergenceWarning, match="maxiter"):
        assert not GaussSeidel(matrix).solve(b, guess, maxiter=2000).converged


def test_a_load_that_is_lost_in_rounding_is_not_solved():
    """Sweeps leave this guess as it is and find no residual, though the system has no solution."""
    with pytest.warns(ConvergenceWarning, match="singular"):
        assert not GaussSeidel(line(9, neumann=True)).solve(np.ones(9), np.full(9, 1e30)).converged
