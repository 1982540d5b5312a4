"""Colored Gauss-Seidel as the smoother of a multigrid V-cycle, for Poisson's equation on a square."""

import numpy as np
import scipy.sparse as sp

from colorsweep.solver import GaussSeidel


def levels(side):
    """For each grid, finest first: its matrix, its smoother, and interpolation from the next."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = sp.kronsum(line, line).tocsr()
    while side > 1:
        linear = sp.diags_array([0.5, 1.0, 0.5], offsets=[-1, 0, 1], shape=(side, side)).tocsc()[:, 1::2]
        interpolation = sp.kron(linear, linear).tocsr()
        yield matrix, GaussSeidel(matrix), interpolation
        matrix, side = interpolation.T @ matrix @ interpolation, side // 2


def v_cycle(grids, x, b):
    (matrix, smoother, interpolation), *coarser = grids
    smoother.sweep(x, b, iterations=2)
    if coarser:
        correction = np.zeros(interpolation.shape[1])
        v_cycle(coarser, correction, interpolation.T @ (b - matrix @ x))
        x += interpolation @ correction
    smoother.sweep(x, b, iterations=2, direction="backward")


grids = list(levels(255))
x, b = np.zeros(255**2), np.ones(255**2)
residuals = []
for cycle in range(8):
    v_cycle(grids, x, b)
    residuals.append(np.linalg.norm(b - grids[0][0] @ x) / np.linalg.norm(b))
    print(f"cycle {cycle + 1}: relative residual {residuals[-1]:.1e}")
