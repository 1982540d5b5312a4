"""Solvers of sparse linear systems A x = b: multicolor Gauss-Seidel, and in `multigrid/` one built on it.

These words have one meaning throughout:

- A matrix is stored in square blocks of k x k numbers, and a plain matrix has k = 1. In kernels, a *row* is a
  row of blocks, and an *entry* is a stored block. Each row has k *unknowns*.
- The *given order* is the user's numbering of the rows. The *solve order* lists them color by color.
- D is the block diagonal of A. To *scale* a matrix or a residual is to multiply it by D^-1.

A function named `make_...` or `..._kernel` returns code that is specialized for the sizes it is given.
"""
