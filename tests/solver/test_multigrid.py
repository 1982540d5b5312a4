from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import cg, spsolve

from colorsweep.arrays import to_device, to_host
from colorsweep.solver import ConvergenceWarning, Multigrid

from ..matrices import elasticity, line, poisson
from ..samples import COPIERS


def load_for(matrix):
    return (matrix @ np.random.default_rng(0).normal(size=matrix.shape[0])).astype(matrix.dtype)


def iterations(matrix, modes=None, b=None, solver=None, rtol=1e-8):
    """Of a solve that must have reached the tolerance, by SciPy's residual."""
    b = load_for(matrix) if b is None else b
    found = (solver or Multigrid(matrix, modes)).solve(b)
    residual = np.linalg.norm(b - matrix @ found.x.astype(float))
    assert found.converged and residual <= 1.05 * rtol * np.linalg.norm(b) and found.x.dtype == matrix.dtype
    return len(found.residuals) - 1


def graph_laplacian(pairs, weights, size):
    links = sp.coo_array((weights, pairs), (size, size))
    return sp.csr_array(laplacian(links + links.T))


def test_iterations_hardly_grow_with_the_rows():
    small, large = (iterations(poisson(n, n, n), b=np.ones(n**3)) for n in (18, 40))
    assert large <= 1.5 * small <= 30


def test_rigid_modes_make_a_slender_bar_easy():
    matrix, modes = elasticity(60, 4, 4)
    weight = np.tile([0, 1.0, 0], matrix.shape[0] // 3)
    found = Multigrid(matrix, modes).solve(weight)
    exact = spsolve(matrix.tocsc(), weight)
    assert np.allclose(found.x, exact, atol=1e-7 * np.abs(exact).max())
    assert len(found.residuals) < 40
    far = modes + 1e5 * np.hstack([np.zeros_like(modes[:, :3]), modes[:, :3]])
    assert iterations(matrix.tocsr(), far, weight) < 40
    assert iterations(matrix, modes * [1, 1, 1, 0, 1, 1], weight) < 80


def test_a_floating_solid_and_a_neumann_problem_are_solved():
    assert iterations(*elasticity(9, 7, 6, held=False)) < 25
    for side in (3, 40):
        assert iterations(poisson(side, side, neumann=True)) < 30
    with pytest.warns(ConvergenceWarning, match="singular"):
        assert not Multigrid(poisson(30, 30, neumann=True)).solve(np.ones(900)).converged


@pytest.mark.parametrize("seed", range(8))
def test_rounding_does_not_make_floating_parts_indefinite(seed):
    rng = np.random.default_rng(seed)
    assert (
        iterations(sp.block_diag([line(n, True) * rng.random() for n in rng.integers(2, 60, 20)], "csr")) < 30
    )
    chain = graph_laplacian((np.arange(999), np.arange(1, 1000)), rng.uniform(1, 2, 999), 1000)
    chain.data = np.array([float(f"{value:.6e}") for value in chain.data])
    assert Multigrid(chain).solve(load_for(chain), rtol=1e-6).converged


def test_disconnected_parts_and_lone_rows_are_solved():
    parts = [poisson(20, 20), 1e6 * poisson(9, 9, neumann=True), sp.eye_array(300), *[line(3, True)] * 250]
    assert iterations(sp.block_diag(parts, "csr")) < 30
    assert iterations(sp.diags_array(np.arange(1.0, 999))) == 0
    assert Multigrid(sp.csr_array([[4.0]])).solve([2]).x.tolist() == [0.5]
    assert Multigrid(sp.csr_array((0, 0))).solve([]).converged


@pytest.mark.parametrize("keeps_columns", [False, True])
@pytest.mark.parametrize("problem", [(poisson(30, 30, neumann=True), None), elasticity(9, 6, 5, held=False)])
def test_dirichlet_rows_hold_their_values(problem, keeps_columns):
    matrix, modes = problem
    is_free, b = np.arange(matrix.shape[0]) % 17 > 0, np.cos(np.arange(matrix.shape[0]))
    free = sp.diags_array(1.0 * is_free)
    held = (
        free @ matrix @ (sp.eye_array(len(b)) if keeps_columns else free) + sp.diags_array(1.0 * ~is_free)
    ).tocsr()
    solver = Multigrid(held, modes)
    assert iterations(held, b=b, solver=solver) < 30
    assert np.allclose(solver.solve(b).x[~is_free], b[~is_free], rtol=1e-10)


def test_anisotropy_jumps_hubs_and_shuffling_cost_few_iterations():
    rng, edges = np.random.default_rng(0), sp.triu(poisson(60, 60), 1).tocoo()
    jumps = graph_laplacian(edges.coords, np.where((edges.row // 600 + edges.row // 10) % 2, 1e6, 1.0), 3600)
    spokes = graph_laplacian((np.zeros(3599, int), np.arange(1, 3600)), np.ones(3599), 3600)
    order, scales = rng.permutation(3600), sp.diags_array(10 ** rng.uniform(-3, 3, 3600))
    for matrix in (
        sp.kronsum(line(60), 1e-4 * line(60)),
        jumps,
        spokes + poisson(60, 60),
        poisson(60, 60)[order][:, order],
    ):
        assert iterations(sp.csr_array(matrix)) < 40
    penalized = poisson(60, 60, neumann=True) + sp.diags_array(1e30 * (np.arange(3600) < 60))
    assert iterations(penalized.tocsr(), b=np.ones(3600)) < 40
    assert iterations((scales @ poisson(60, 60) @ scales).tocsr(), 1 / scales.diagonal()) < 40


@settings(max_examples=25)
@given(st.integers(1, 900), st.integers(0, 4), st.sampled_from([0, 1e-3, 1]), st.integers(0, 99))
def test_any_graph_is_solved(size, density, mass, seed):
    rng = np.random.default_rng(seed)
    matrix = graph_laplacian(
        rng.integers(0, size, (2, density * size)), rng.uniform(0.1, 10, density * size), size
    )
    assert iterations((matrix + sp.diags_array(float(mass) + (matrix.diagonal() == 0.0))).tocsr()) < 100


@pytest.mark.parametrize("name", ["bcsstk14", "nos3"])
def test_public_matrices(shared_data, name):
    assert iterations(sp.csr_array(scipy.io.mmread(shared_data / "matrices" / f"{name}.mtx"))) < 300


@pytest.mark.slow
def test_any_thread_count_gives_the_same_bits():
    found, most = [], numba.get_num_threads()
    for threads in (1, most):
        numba.set_num_threads(threads)
        for matrix, modes in ((poisson(30, 30, 30), None), elasticity(20, 9, 9)):
            found.append(Multigrid(matrix, modes).solve(load_for(matrix)).x)
    assert np.array_equal(found[0], found[2]) and np.array_equal(found[1], found[3])


def test_an_update_follows_new_values_and_copies_keep_theirs():
    matrix, edges = poisson(40, 40), sp.triu(poisson(40, 40), 1).tocoo()
    new = (graph_laplacian(edges.coords, 1e3 * (1 + edges.row / 200), 1600) + sp.eye_array(1600)).tocsr()
    solver = Multigrid(matrix)
    before, twins = solver.solve(b := load_for(matrix)).x, [copier(solver) for copier in COPIERS]
    solver.update(new)
    assert iterations(new, solver=solver) <= iterations(new) + 2
    solver.update(matrix)
    for each in (solver, *twins):
        assert np.array_equal(each.solve(b).x, before)
        each.update(new)


def test_the_cycle_is_a_symmetric_preconditioner():
    matrix = poisson(17, 17)
    apply = Multigrid(matrix).aspreconditioner()
    dense, steps = apply @ np.eye(289), []
    assert np.allclose(dense, dense.T, atol=1e-13) and np.linalg.eigvalsh(dense).min() > 0
    assert cg(matrix, np.ones(289), M=apply, rtol=1e-8, callback=steps.append)[1] == 0 and len(steps) < 20


def test_solves_start_stop_and_scale_as_asked():
    matrix, b = poisson(20, 20), np.random.default_rng(0).normal(size=(400, 4)) * [1, 1e-200, 1e200, 0]
    found = (solver := Multigrid(matrix)).solve(b)
    assert found.converged and np.allclose((matrix @ found.x - b)[:, :3] / [1, 1e-200, 1e200], 0, atol=1e-6)
    assert len(solver.solve(b, found.x).residuals) == 1
    with pytest.warns(ConvergenceWarning, match="maxiter"):
        early = solver.solve(b[:, 0], maxiter=3)
    assert (early.converged, len(early.residuals)) == (False, 4)
    assert early.residuals[-1] == pytest.approx(np.linalg.norm(b[:, 0] - matrix @ early.x))
    with pytest.warns(ConvergenceWarning, match="rounding"):
        impossible = solver.solve(b[:, 0], rtol=0)
    assert not impossible.converged and len(impossible.residuals) < 150 and impossible.residuals[-1] < 1e-12


def test_the_table_lists_each_level():
    header, first, *others = (row.split() for row in str(Multigrid(poisson(50, 50))).splitlines())
    assert dict(zip(header, first, strict=True)) == {
        "level": "0",
        "rows": "2,500",
        "entries": "12,300",
        "block": "1",
        "colors": "2",
    }
    assert len(others) == 2


def test_what_conjugate_gradients_cant_take_is_named():
    matrix = poisson(20, 20)
    lopsided, negative = matrix.copy(), matrix.copy()
    lopsided[30, 31], negative[7, 7] = -2, -4
    solver = Multigrid(matrix)
    for bad, message in (
        (lopsided, "not symmetric.*row 30 has -2 in column 31"),
        (negative, "not positive definite.*row 7"),
        (matrix - 0.5 * sp.eye_array(400), "indefinite"),
    ):
        for use in (Multigrid, solver.update):
            with pytest.raises(ValueError, match=message):
                use(bad)
    with pytest.raises(ValueError, match="indefinite"):
        solver.solve(np.ones(400))
    solver.update(matrix)
    with pytest.raises(ValueError, match="b must be finite, but has nan in row 3"):
        solver.solve(np.where(np.arange(400) == 3, np.nan, 1))
    with pytest.raises(ValueError, match="indefinite, as iteration"):
        Multigrid(abs(matrix) - 0.5 * sp.eye_array(400)).solve(load_for(matrix))
    for modes, message in (
        (np.ones(399), "400 rows"),
        (np.zeros(400), "all zeros"),
        (np.full(400, np.inf), "finite"),
    ):
        with pytest.raises(ValueError, match=message):
            Multigrid(matrix, modes)


@pytest.mark.slow
def test_float32_and_updates_on_either_device(device):
    matrix, modes = elasticity(8, 4, 4)
    matrix = (matrix + sp.eye_array(336).tobsr((3, 3)) / 10).astype(np.float32)
    solver, b = Multigrid(5 * matrix, modes, device=device), load_for(matrix)
    solver.update(matrix)
    found = solver.solve(to_device(b, device))
    assert found.converged and len(found.residuals) < 15
    assert np.linalg.norm(b - matrix @ to_host(found.x)) < 1.1e-5 * np.linalg.norm(b)


def test_threads_that_share_a_solver_take_turns():
    solver, b = Multigrid(matrix := poisson(40, 40)), np.ones(1600)

    def use(_):
        solver.update(matrix)
        return solver.solve(b).x

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(x, solver.solve(b).x) for x in pool.map(use, range(12)))
