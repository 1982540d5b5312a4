"""Users' sweeps and sparse Gauss-Seidel, against serial loops, SciPy and PyAMG."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from scipy.sparse.linalg import cg

from colorsweep.arrays import to_device, to_host
from colorsweep.coloring import Coloring, color, color_constraints
from colorsweep.solver import ConvergenceWarning, GaussSeidel, sweep

from ..samples import delaunay

directions = pytest.mark.parametrize("direction", ["forward", "backward", "symmetric"])


def mix(i, x, rows, factor=3):
    a, b = rows[i, 0], rows[i, 1]
    x[a], x[b] = (x[a] * factor + x[b]) % 1009, (x[a] + i) % 1009


mix_all = sweep(mix)


def visits(order, direction):
    return [*order] * (direction != "backward") + [*order[::-1]] * (direction != "forward")


def dominant(count, dtype=float):
    """Unsymmetric in its pattern and its values."""
    matrix = scipy.sparse.random_array(
        (count, count), density=5 / count, random_state=np.random.default_rng(0)
    )
    return scipy.sparse.csr_array(matrix + scipy.sparse.diags_array(1 + matrix.sum(axis=1)), dtype=dtype)


@directions
@pytest.mark.parametrize("cluster", [None, 4])
def test_a_colored_sweep_equals_a_serial_one(device, direction, cluster):
    edges = delaunay(1500).edges
    coloring, expected = color_constraints(edges, cluster=cluster), np.arange(1500)
    x, rows = to_device(np.arange(1500), device), to_device(edges, device)
    mix_all(coloring, x, rows, direction=direction)
    again = mix_all.prepare(coloring, x, rows, direction=direction, iterations=2)
    again(), again()
    for i in visits(coloring.order, direction) * 5:
        mix(int(i), expected, edges)
    assert np.array_equal(to_host(x), expected)


@pytest.mark.cuda
@pytest.mark.parametrize("prepared", [False, True])
def test_a_users_bad_coloring_shows_up_as_a_race(double, prepared):
    args = Coloring([0, 0, 1]), to_device(np.arange(4)), to_device(np.int32([[0, 1], [1, 2], [2, 3]]))
    mix_all.prepare(*args, check=False)() if prepared else mix_all(*args, check=False)
    assert "race in global memory" in double.take_fault()


@pytest.mark.parametrize("count", [3, 30_000])
def test_an_exception_in_a_sweep_is_not_lost(count):
    @sweep
    def fussy(i, x):
        if x[i] == len(x) - 1:
            raise ValueError("the last one")

    with pytest.raises(RuntimeError, match="raised an exception"):
        fussy(Coloring(np.zeros(count, int)), np.arange(count), check=False)


def test_a_compile_error_points_at_the_users_line():
    @sweep
    def misspelled(i, x):
        x[i] = x.lenght

    with pytest.raises(
        TypeError, match=r"compiled for cpu:\nUnknown attribute 'lenght'(?s:.*)x\[i\] = x.lenght"
    ):
        misspelled(Coloring([0]), np.zeros(1))


def test_sweep_arguments_are_checked():
    with pytest.raises(ValueError, match="factor must be at most"):
        mix_all(Coloring([0]), np.arange(2), np.int32([[0, 1]]), 2**63)
    with pytest.raises(TypeError, match="Coloring first"):
        mix_all(np.arange(3), np.arange(3))
    with pytest.raises(TypeError, match="x must be an array"):
        mix_all(Coloring([0]), [1, 2], np.int32([[0, 1]]))
    with pytest.raises(TypeError, match="rows"):
        mix_all(Coloring([0]), np.arange(2))


@pytest.mark.cuda
def test_every_array_of_star_args_must_be_on_one_device(cuda):
    @sweep
    def add(i, *arrays):
        arrays[0][i] = arrays[1][i] + arrays[2][i]

    with pytest.raises(ValueError, match=r"arrays\[1\] is on the GPU but arrays\[0\] is on the host"):
        add(Coloring([0]), np.zeros(1), to_device(np.zeros(1)), np.zeros(1))


@directions
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_sor_equals_a_serial_sweep(device, direction, dtype, tolerance):
    matrix, (expected, b) = dominant(900, dtype), np.random.default_rng(0).normal(size=(2, 900))
    solver, x = GaussSeidel(matrix, omega=1.3, device=device), to_device(expected.astype(dtype), device)
    solver.sweep(x, to_device(b.astype(dtype), device), iterations=2, direction=direction)
    dense = matrix.toarray().astype(float)
    for i in visits(solver.coloring.order, direction) * 2:
        expected[i] += 1.3 * (b[i] - dense[i] @ expected) / dense[i, i]
    assert np.allclose(to_host(x), expected, atol=tolerance, rtol=0)


@directions
def test_sweeps_equal_pyamgs(direction):
    from pyamg.relaxation.relaxation import gauss_seidel_indexed

    matrix, b = dominant(20_000), np.random.default_rng(0).normal(size=20_000)
    solver, (ours, theirs) = GaussSeidel(matrix), np.zeros((2, 20_000))
    solver.sweep(ours, b, 3, direction=direction)
    gauss_seidel_indexed(matrix, theirs, b, solver.coloring.order, iterations=3, sweep=direction)
    assert np.allclose(ours, theirs, atol=1e-13, rtol=0)


@pytest.mark.parametrize(("dtype", "size"), [(np.float64, 1), (np.float32, 1e-30), (np.float32, 1e30)])
def test_solve_reports_true_residuals(device, dtype, size):
    matrix, b = dominant(300, dtype), (size * np.random.default_rng(0).normal(size=300)).astype(dtype)
    solver, exact = GaussSeidel(matrix, device=device), b.astype(float)
    with pytest.warns(ConvergenceWarning, match="maxiter"):
        early, done = (solver.solve(to_device(b, device), maxiter=most) for most in (2, 100))
    assert (early.converged, len(early.residuals), done.converged) == (False, 3, True)
    norms = [np.linalg.norm(exact), np.linalg.norm(exact - matrix @ to_host(early.x))]
    assert np.allclose(early.residuals[[0, -1]], norms, rtol=1e-4, atol=0)
    assert np.allclose(to_host(done.x) / size, np.linalg.solve(matrix.toarray(), exact / size), atol=1e-4)
    assert len(solver.solve(to_device(b, device), done.x).residuals) == 1


def test_clustered_rows_run_in_turn():
    shuffle, b = np.random.default_rng(0).permutation(200), np.ones(200)
    matrix = scipy.sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(200, 200)).tocsr()[
        shuffle
    ][:, shuffle]
    clustered, (x, expected) = Coloring(shuffle // 10 % 2, clusters=shuffle // 10), np.zeros((2, 200))
    GaussSeidel(matrix, coloring=clustered).sweep(x, b)
    for i in clustered.order:
        expected[i] += (b[i] - (matrix @ expected)[i]) / 2.5
    assert np.allclose(x, expected, atol=1e-14)


def test_the_preconditioner_is_linear_over_complex_vectors():
    apply, b = GaussSeidel(dominant(30)).aspreconditioner(), np.arange(30.0)
    assert np.allclose(apply @ ((2 + 3j) * b), (2 + 3j) * (apply @ b))


def test_solve_stops_when_it_diverges_and_when_there_is_nothing_to_do():
    with pytest.warns(ConvergenceWarning, match="diverges"):
        diverged = GaussSeidel(scipy.sparse.csr_array([[1, 9], [9, 1]])).solve([1, 1])
    assert (diverged.converged, len(diverged.residuals) < 20) == (False, True)
    zero = GaussSeidel(dominant(9)).solve(np.zeros(9), np.ones(9))
    assert (zero.converged, zero.x.any()) == (True, False)
    assert GaussSeidel(scipy.sparse.csr_array((0, 0))).solve([]).converged


def cg_iterations(matrix, preconditioner):
    steps = []
    _, failed = cg(
        matrix, matrix @ np.ones(matrix.shape[0]), rtol=1e-8, M=preconditioner, callback=steps.append
    )
    assert not failed
    return len(steps)


def assert_beats_jacobi(matrix, device="cpu"):
    jacobi = cg_iterations(matrix, scipy.sparse.diags_array(1 / matrix.diagonal()))
    assert cg_iterations(matrix, GaussSeidel(matrix, device=device).aspreconditioner()) < 0.7 * jacobi


def test_cg_needs_fewer_iterations_than_with_jacobi(device):
    edges = delaunay(300).edges
    links = scipy.sparse.coo_array((np.ones(len(edges)), edges.T), shape=(300, 300))
    assert_beats_jacobi(
        scipy.sparse.diags_array((links + links.T).sum(axis=0) + np.linspace(0, 0.01, 300)) - links - links.T,
        device,
    )


@pytest.mark.parametrize("name", ["bcsstk14", "nos3"])
def test_cg_on_public_matrices(shared_data, name):
    assert_beats_jacobi(scipy.sparse.csr_array(scipy.io.mmread(shared_data / "matrices" / f"{name}.mtx")))


MATRIX = scipy.sparse.csr_array([[2.0, 1], [0, 2]])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            ValueError,
            "zero on its diagonal, in row 1",
            lambda: GaussSeidel(scipy.sparse.csr_array([[1, 1], [1, 0]])),
        ),
        (ValueError, "square", lambda: GaussSeidel(MATRIX[:1])),
        (ValueError, "finite", lambda: GaussSeidel(MATRIX * np.inf)),
        (TypeError, "real", lambda: GaussSeidel(MATRIX * 1j)),
        (TypeError, "sparse", lambda: GaussSeidel(np.eye(2))),
        (ValueError, "below 2", lambda: GaussSeidel(MATRIX, 2)),
        (ValueError, "conflict", lambda: GaussSeidel(MATRIX, coloring=color([], num_nodes=2))),
        (ValueError, "3 values", lambda: GaussSeidel(MATRIX).sweep(np.zeros(3), np.zeros(2))),
        (TypeError, "float64", lambda: GaussSeidel(MATRIX).sweep(np.zeros(2, int), np.zeros(2))),
        (ValueError, "b must be finite", lambda: GaussSeidel(MATRIX).solve([np.nan, 1])),
    ],
)
def test_bad_systems_are_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_a_sweep_sees_what_its_function_closes_over_now():
    def doubled():
        return 2 * gain

    @sweep
    def fill(i, x):
        x[i] = doubled()

    x = np.zeros(2)
    for gain in (2, 3):
        fill(Coloring([0, 1]), x)
        assert x.tolist() == [2 * gain] * 2
    with pytest.raises(TypeError, match="iterations, which the sweep itself takes"):
        sweep(lambda i, x, iterations=1: None)
