"""Smoothed aggregation (Vaněk, Mandel and Brezina, 1996) on colored sweeps, under conjugate gradients.

Each coarse level is made from the finer one, which has k x k blocks, in these steps:

1. `aggregates`: the strength of connection groups the rows into aggregates. Each becomes a coarse row.
2. `modes`: the m *modes* B span the near-null space. On each aggregate B = Q R, where Q is that aggregate's
   part of the tentative prolongator, and R is its coarse modes. So the coarse blocks are m x m.
3. `patterns`: the sparsity patterns of the prolongator P, of its transpose and of P^T A P are listed.
4. `prolongator`: one damped Jacobi step smooths the tentative prolongator into P.
5. `galerkin`: the Galerkin product P^T A P is the coarse matrix.

Steps 1 to 3 run once, on the host, where `coarsening` lays out the arrays of `levels` in the colors that
`ordering` finds. Steps 4 and 5 are kernels over those arrays, and run again for each new set of values.

`hierarchy` holds the levels, `cycle` is the V-cycle over them, and `conjugate` is the iteration that it
preconditions. `solving` runs that to a tolerance for the public class in `solver`.

An unknown is *fixed* if its equation holds only its diagonal number, as for a Dirichlet condition.
"""
