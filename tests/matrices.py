"""Model problems, for the tests and the benchmarks."""

import itertools

import numpy as np
import scipy.sparse
import scipy.sparse as sp


def line(size, neumann=False):
    matrix = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size)).tolil()
    if neumann:
        matrix[0, 0] = matrix[-1, -1] = 1
    return matrix.tocsr()


def poisson(*sides, neumann=False):
    matrix = line(sides[0], neumann)
    for side in sides[1:]:
        matrix = sp.kronsum(matrix, line(side, neumann), "csr")
    return matrix


def stencil_27(side):
    near = abs(line(side)).sign()
    return (27 * sp.eye_array(side**3) - sp.kron(sp.kron(near, near, "csr"), near, "csr")).tocsr()


def elasticity(*sides, poisson_ratio=0.3, held=True):
    """Linear tetrahedra on a block of nodes, held on its first layer: BSR, and its six rigid modes."""
    points = np.indices(sides).reshape(3, -1).T.astype(float)
    corners = np.arange(len(points)).reshape(sides)[:-1, :-1, :-1].ravel()
    lame, matrix = 2 * poisson_ratio / (1 - 2 * poisson_ratio), 0
    for steps in itertools.permutations((sides[1] * sides[2], sides[2], 1)):
        walk = np.cumsum((0, *steps))
        gradients = np.linalg.inv(np.column_stack([np.ones(4), points[walk]]))[1:].T
        outer = np.einsum("ai,bj->aibj", gradients, gradients)
        element = lame * outer + outer.transpose(0, 3, 2, 1) + np.einsum("akbk,ij->aibj", outer, np.eye(3))
        rows = (3 * (corners[:, None] + walk)[:, :, None] + np.arange(3)).reshape(-1, 12).astype(np.int32)
        places = np.repeat(rows, 12, axis=1).ravel(), np.tile(rows, 12).ravel()
        matrix += sp.coo_array((np.tile(element.ravel(), len(rows)), places), (3 * len(points),) * 2).tocsr()
    shifts = [np.tile(axis, len(points)) for axis in np.eye(3)]
    modes = np.column_stack(shifts + [np.cross(axis, points).ravel() for axis in np.eye(3)])
    first = 3 * sides[1] * sides[2] * held
    matrix = matrix[first:, first:].tobsr((3, 3))
    matrix.sort_indices()
    return matrix, modes[first:]


def tied_chain(count, tie, fix=1e10):
    """Return springs in a row, held at 0 and 1 by penalties, with one tied stiff; b; and the exact answer."""
    springs = np.ones(count - 1)
    springs[count // 2] += tie
    differences = scipy.sparse.eye_array(count - 1, count, k=1) - scipy.sparse.eye_array(count - 1, count)
    ends = np.zeros(count)
    ends[[0, -1]] = fix
    matrix = differences.T @ scipy.sparse.diags_array(springs) @ differences + scipy.sparse.diags_array(ends)
    b = np.zeros(count)
    b[-1] = fix
    stretches = np.concatenate([[0], np.cumsum(1 / springs)])  # Springs in a row share one force.
    return matrix.tocsr(), b, stretches / stretches[-1]
