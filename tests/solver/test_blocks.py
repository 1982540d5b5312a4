"""Gauss-Seidel on blocks, on new values, on several vectors, and transposed."""

import copy
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import bicg, qmr

from colorsweep.arrays import record, to_device, to_host
from colorsweep.coloring import check, color
from colorsweep.solver import GaussSeidel

from ..matrices import elasticity, poisson


def unsymmetric(nodes, k, seed=0):
    """BSR, whose diagonal blocks dominate, and have zeros on their own diagonals."""
    rng = np.random.default_rng(seed)
    links = rng.random((nodes, nodes)) < 3 / nodes
    np.fill_diagonal(links, False)
    dense = np.kron(links, np.ones((k, k))) * rng.uniform(-1, 1, (nodes * k,) * 2)
    turned = np.kron(np.eye(nodes), np.roll(np.eye(k), 1, axis=1))
    return sp.bsr_array(dense + turned * (1 + 2 * np.abs(dense).sum(axis=1))[:, None], blocksize=(k, k))


def serial_sweep(matrix, k, order, x, b, omega):
    dense = matrix.toarray()
    for node in order:
        own = slice(node * k, node * k + k)
        x[own] += omega * np.linalg.solve(dense[own, own], b[own] - dense[own] @ x)
    return x


def swept(solver, b, device="cpu", **options):
    solver.sweep(x := to_device(np.zeros_like(b), device), to_device(b, device), **options)
    return to_host(x)


@given(
    st.integers(1, 12), st.sampled_from([1, 3]), st.sampled_from([1, 1.3]), st.sampled_from(["bsr", "coo"])
)
def test_a_sweep_is_a_serial_one_over_blocks(nodes, k, omega, form):
    matrix, b = unsymmetric(nodes, k, nodes), np.sin(np.arange(nodes * k) + 1.0)
    solver = GaussSeidel(matrix.asformat(form), omega, block=k)
    order = [*solver.coloring.order, *solver.coloring.order[::-1]]
    expected = serial_sweep(matrix, k, order * 2, np.zeros_like(b), b, omega)
    assert np.allclose(swept(solver, b, iterations=2, direction="symmetric"), expected, rtol=0, atol=1e-13)
    assert check(
        sp.csr_array((matrix.data[:, 0, 0], matrix.indices, matrix.indptr), (nodes,) * 2), solver.coloring
    )


@pytest.mark.slow
def test_blocks_and_updates_solve_on_either_device(device):
    first, b = unsymmetric(40, 3).astype(np.float32), np.ones(120, np.float32)
    second = first.copy()
    second.data *= np.random.default_rng(0).uniform(0.9, 1.1, second.data.shape).astype(np.float32)
    solver = GaussSeidel(first, block=3, device=device)
    for matrix in (first, second):
        found = solver.solve(to_device(b, device))
        assert found.converged and np.allclose(
            to_host(found.x), np.linalg.solve(matrix.toarray(), b), atol=1e-4
        )
        solver.update(second)


@pytest.mark.parametrize("k", [1, 3])
def test_an_update_is_as_a_new_solver_and_allocates_nothing(k):
    matrix = elasticity(12, 9, 9)[0].asformat("bsr" if k == 3 else "csr")
    new, b = matrix.copy(), np.ones(matrix.shape[0])
    new.data *= np.random.default_rng(0).uniform(0.9, 1.1, new.data.shape)
    solver = GaussSeidel(matrix, block=k)
    twin, before = copy.copy(solver), swept(solver, b)
    solver.update(matrix)
    tracemalloc.start()
    solver.update(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < b.nbytes
    assert np.array_equal(swept(solver, b), swept(GaussSeidel(new, block=k), b))
    assert np.array_equal(swept(twin, b), before)
    twin.update(new.tocoo())
    assert np.array_equal(swept(twin, b), swept(solver, b))


def edited(matrix, row, column, value):
    dense = matrix.toarray()
    dense[row, column] = value
    return sp.csr_array(dense)


def test_a_bad_update_names_its_row_and_changes_nothing():
    matrix, b = poisson(4, 4), np.ones(16)
    solver, singular = GaussSeidel(matrix), matrix.copy()
    singular[7, 7], before = 0, swept(solver, b)
    for bad, message in (
        (edited(matrix, 5, 15, 1), "row 5 has gained an entry in column 15"),
        (edited(matrix, 5, 6, 0), "row 5 has lost an entry in column 6"),
        (edited(matrix, 9, 8, np.nan), "nan in row 9, column 8"),
        (singular, "zero on its diagonal, in row 7"),
        (poisson(3, 3), "shape"),
    ):
        with pytest.raises(ValueError, match=message):
            solver.update(bad)
    assert np.array_equal(swept(solver, b), before)


def test_stored_zeros_may_gain_values_unless_a_given_coloring_joins_them():
    full = sp.csr_array([[4.0, 1], [1, 4]])
    hollow = sp.csr_array((np.array([4.0, 0, 0, 4]), full.indices, full.indptr))
    (solver := GaussSeidel(hollow)).update(full)
    assert np.allclose(solver.solve([5, 5]).x, 1)
    with pytest.raises(ValueError, match="conflict: items 0 and 1"):
        GaussSeidel(hollow, coloring=[0, 0]).update(full)


def test_a_nan_among_zeros_is_noticed():
    solver, ones = GaussSeidel(matrix := poisson(100)), np.ones(100)
    spoiled = np.where(np.arange(100) == 10, np.nan, 0)
    for name, args in (("b", [spoiled]), ("x0", [matrix @ ones, ones + spoiled])):
        with pytest.raises(ValueError, match=f"{name} must be finite, but has nan in row 10"):
            solver.solve(*args)


def test_the_coloring_is_of_the_stored_entries_in_any_format():
    matrix = unsymmetric(200, 1).tocsr()
    for form in ("csr", "csc", "coo", "lil"):
        assert np.array_equal(GaussSeidel(matrix.asformat(form)).coloring.colors, color(matrix).colors)
    banded = sp.diags_array([0.0, 2.0, 0.0], offsets=[-1, 0, 1], shape=(9, 9))
    assert check(banded, GaussSeidel(banded).coloring)


def test_bad_blocks_are_refused():
    rank_two = sp.block_diag([np.eye(3), np.arange(1, 10).reshape(3, 3) / 10])
    with pytest.raises(ValueError, match="singular block on its diagonal: block 1, in rows 3 to 5"):
        GaussSeidel(rank_two, block=3)
    with pytest.raises(ValueError, match="blocks of 4 don't divide"):
        GaussSeidel(rank_two, block=4)
    uneven = sp.csr_array(np.diag([1e20, 1, 1e-20]) @ (np.eye(3) + 1))
    assert np.allclose(swept(GaussSeidel(uneven, block=3), uneven @ np.ones(3)), 1)


@pytest.mark.slow_cases("cuda")
def test_several_vectors_are_swept_as_each_alone(device):
    solver, b = GaussSeidel(poisson(5, 4), device=device), np.random.default_rng(0).normal(size=(20, 6))
    alone = np.column_stack([swept(solver, column.copy(), device) for column in b.T])
    assert np.allclose(swept(solver, b, device), alone, rtol=0, atol=1e-15)
    with pytest.raises(ValueError, match="x has shape"):
        solver.sweep(to_device(np.zeros((20, 2)), device), to_device(b, device))


def test_several_vectors_are_solved_each_to_its_own_tolerance():
    matrix, b = poisson(5, 4), np.random.default_rng(0).normal(size=(20, 3)) * [1, 1e-9, 0]
    found = GaussSeidel(matrix).solve(b)
    assert found.converged and found.residuals.shape[1] == 3
    assert (np.linalg.norm(b - matrix @ found.x, axis=0) <= 1e-8 * np.linalg.norm(b, axis=0)).all()


@pytest.mark.parametrize("k", [1, 3])
def test_the_preconditioner_has_a_transpose(k):
    matrix, b = unsymmetric(20, k), np.ones(20 * k)
    apply = (solver := GaussSeidel(matrix, 1.2, block=k)).aspreconditioner(2)
    for scale in (1, 3):
        solver.update(scale * matrix)
        dense = np.column_stack([apply @ unit for unit in np.eye(20 * k)])
        assert np.allclose(apply.rmatvec(b), dense.T @ b, rtol=0, atol=1e-14)
    identity = GaussSeidel(sp.eye_array(20 * k)).aspreconditioner()
    for x, failed in (
        bicg(matrix, b, M=apply, rtol=1e-10),
        qmr(matrix, b, M1=apply, M2=identity, rtol=1e-10),
    ):
        assert not failed and np.allclose(matrix @ x, b)


def test_a_quick_call_checks_and_records_as_any_other():
    solver, b, both = GaussSeidel(poisson(4, 4)), np.arange(16.0), np.zeros(32)
    expected = swept(solver, b)
    solver.sweep(both[::2], b.tolist())
    assert np.array_equal(both[::2], expected)
    with record() as replay:
        solver.sweep(x := np.zeros(16), b)
    assert not x.any() and replay() is None and np.array_equal(x, expected)
    x.flags.writeable = False
    for pair, message in (((both[:16], both[15:31]), "share memory"), ((x, b), "read-only")):
        with pytest.raises(ValueError, match=message):
            solver.sweep(*pair)
