"""Multicolor Gauss-Seidel for sparse matrices."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import to_device, to_host
from ..arrays.arguments import MAX_ITEMS, real_number, vector, whole_number
from ..arrays.casts import u64
from ..arrays.compiling import inline
from ..arrays.devices import Array, checked_device, device_of, empty, view
from ..arrays.kernels import Launch, Program, enqueue, kernel, program
from ..arrays.layouts import require_disjoint
from ..arrays.libraries import library_of
from ..arrays.recording import current_recording, refuse_while_recording
from ..arrays.rows import Rows, stable_order
from ..coloring import color
from .numbering import local_order
from .sweeps import checked_coloring, directed
from .vectors import ONE, ZERO

_CHUNK = 32


@inline
def _less_neighbors(row: Any, x: Array, b: Array, starts: Array, columns: Array, values: Array) -> Any:
    """What the row's unknown would have to be. Rows and `b` are already divided by their diagonal."""
    total = b[row]
    for at in range(starts[row], starts[row + u64(1)]):
        total -= values[at] * x[columns[at]]
    return total


@kernel(cost=8)
def _relax_row(
    item: int, x: Array, b: Array, starts: Array, columns: Array, values: Array, omega: float
) -> None:
    row = u64(item)
    solved = _less_neighbors(row, x, b, starts, columns, values)
    x[row] = solved if omega == ONE else x[row] + omega * (solved - x[row])


@kernel(cost=8 * _CHUNK)
def _residual_norms(
    part: int,
    x: Array,
    b: Array,
    starts: Array,
    columns: Array,
    values: Array,
    diagonal: Array,
    norms: Array,
    strided: bool,
) -> None:
    """The norm over some rows, scaled as it goes, since a square may overflow or vanish."""
    largest = total = diagonal[0] * ZERO
    for turn in range(_CHUNK):
        row = u64(turn * len(norms) + part if strided else part * _CHUNK + turn)
        if row < u64(len(x)):
            size = abs((_less_neighbors(row, x, b, starts, columns, values) - x[row]) * diagonal[row])
            if not size <= largest:
                total, largest = ONE + total * (largest / size) * (largest / size), size
            elif size > ZERO:
                total += (size / largest) * (size / largest)
    norms[part, 0], norms[part, 1] = largest, total


@kernel(cost=2)
def _enter(
    i: int, x: Array, b: Array, rank: Array, inverse_diagonal: Array, own_x: Array, own_b: Array
) -> None:
    own_x[rank[u64(i)]], own_b[rank[u64(i)]] = x[u64(i)], b[u64(i)] * inverse_diagonal[u64(i)]


@kernel(cost=1)
def _leave(i: int, own_x: Array, rank: Array, x: Array) -> None:
    x[u64(i)] = own_x[rank[u64(i)]]


@dataclass(frozen=True, eq=False)
class Solution:
    """What `GaussSeidel.solve` found. `residuals` holds |b - A x| at the start and after each sweep."""

    x: Array
    residuals: np.ndarray
    converged: bool


def _checked_matrix(matrix: Any) -> Any:
    import scipy.sparse

    if not scipy.sparse.issparse(matrix):
        raise TypeError(f"A must be a SciPy sparse matrix, not a {type(matrix).__name__}")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A must be square, not of shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"A must be real, not {matrix.dtype}")
    whole_number(matrix.nnz, "the number of entries in A", 0, MAX_ITEMS)
    matrix = scipy.sparse.csr_array(
        matrix, dtype=np.float32 if matrix.dtype == np.float32 else float, copy=True
    )
    matrix.check_format()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise ValueError("A must be finite")
    if not (diagonal := matrix.diagonal()).all():
        raise ValueError(
            f"A has a zero on its diagonal, in row {np.argmin(diagonal != 0)}; Gauss-Seidel divides by it"
        )
    return matrix


class GaussSeidel:
    """Gauss-Seidel and SOR sweeps on A x = b, one color of rows at a time.

    It keeps its own copy of A, in solve order, and its own work vectors: use one object for each
    thread. Vectors have A's type (float32, or else float64) and live on `device`.

    Args:
        A: A square, real SciPy sparse matrix with no zero on its diagonal.
        omega: The SOR weight, between 0 and 2.
        coloring: Your own coloring of the rows, which is checked.

    Attributes:
        coloring: A forward sweep equals a serial one in `coloring.order`.

    >>> import scipy.sparse
    >>> A = scipy.sparse.csr_array([[4.0, 1], [1, 3]])
    >>> GaussSeidel(A).solve(np.array([6.0, 7])).x.round(6).tolist()
    [1.0, 2.0]
    """

    def __init__(self, A: Any, omega: float = 1.0, *, coloring: Any = None, device: str = "cpu") -> None:
        if real_number(omega, "omega") >= 2:
            raise ValueError(f"omega must be below 2, not {omega}")
        self._device, matrix = checked_device(device), _checked_matrix(A)
        self._dtype, self._size, diagonal = matrix.dtype, matrix.shape[0], matrix.diagonal()
        self.coloring = color(matrix) if coloring is None else checked_coloring(matrix, coloring)

        entries = matrix.tocoo()
        pairs = np.column_stack([entries.row, entries.col])
        near = local_order(Rows.uniform(pairs), self._size, keep_if_local=True)
        order = near[stable_order(self.coloring.colors[near], self.coloring.num_colors)]
        rank = np.empty(self._size, np.uint32)
        rank[order] = np.arange(self._size)
        matrix.data[entries.row == entries.col] = 0
        matrix.eliminate_zeros()
        rows = matrix[order]
        values = rows.data / np.repeat(diagonal[order], np.diff(rows.indptr))

        self._x, self._b = (empty(self._size, self._dtype, self._device) for _ in range(2))
        tables = (
            rows.indptr.astype(np.uint32),
            rank[rows.indices],
            values,
            diagonal[order],
            rank,
            1 / diagonal,
        )
        *stored, self._diagonal, self._rank, self._inverse_diagonal = (
            to_device(a, self._device) for a in tables
        )
        self._system = self._x, self._b, *stored
        args, ends = (*self._system, self._dtype.type(omega)), self.coloring.offsets.tolist()
        self._colors = [Launch(_relax_row, *span, args) for span in itertools.pairwise(ends)]
        self._programs: dict[tuple[str, int], Program] = {}

    def _sweeps(self, direction: str, iterations: int) -> Program:
        launches = directed(self._colors, self._colors, direction, iterations)
        if (direction, iterations) not in self._programs:
            if len(self._programs) >= 8:
                self._programs.clear()
            self._programs[direction, iterations] = program(launches, self._device, graph=True)
        return self._programs[direction, iterations]

    def _vector(self, values: Any, name: str, writable: bool = False) -> Array:
        if device_of(values=values) != self._device:
            raise ValueError(f"{name} must be on the solver's device, {self._device}; move it with to_device")
        # A replay would not see changes to an array that had been converted.
        if self._device == "cpu" and not writable and current_recording() is None:
            values = np.asarray(view(values, name), self._dtype)
        array = vector(values, name, [self._dtype], writable=writable)
        if array.size != self._size:
            raise ValueError(f"{name} has {array.size} values, but A has {self._size} rows")
        return array

    def _load(self, x: Array, b: Array) -> None:
        enqueue(
            self._device,
            _enter.over(0, self._size, x, b, self._rank, self._inverse_diagonal, self._x, self._b),
        )

    def _store(self, x: Array) -> Array:
        enqueue(self._device, _leave.over(0, self._size, self._x, self._rank, x))
        return x

    def _zeros(self) -> Array:
        return to_device(np.zeros(self._size, self._dtype), self._device)

    def sweep(self, x: Array, b: Array, iterations: int = 1, direction: str = "forward") -> None:
        """Improve `x` in place. `direction` is "forward", "backward" or "symmetric", which is both."""
        x, b, sweeps = self._vector(x, "x", True), self._vector(b, "b"), self._sweeps(direction, iterations)
        require_disjoint(x=x, b=b)
        self._load(x, b)
        sweeps.submit()
        self._store(x)

    def solve(
        self,
        b: Array,
        x0: Array | None = None,
        *,
        tol: float | None = None,
        maxiter: int = 10_000,
        direction: str = "forward",
    ) -> Solution:
        """Sweep from `x0`, or zero, until |b - A x| <= tol * |b|. It stops early if it diverges.

        `tol` defaults to 1e-8, or 1e-5 in float32. Check `converged`: Gauss-Seidel is only sure to
        converge for a symmetric positive definite or a diagonally dominant matrix.
        """
        refuse_while_recording("solve")
        library = library_of(b, x0)
        tol = (
            (1e-5 if self._dtype == np.float32 else 1e-8)
            if tol is None
            else real_number(tol, "tol", zero=True)
        )
        b, x, one_sweep = self._vector(b, "b"), self._zeros(), self._sweeps(direction, 1)
        norms = empty((-(-self._size // _CHUNK), 2), self._dtype, self._device)
        args = *self._system, self._diagonal, norms, self._device == "cuda"
        measure = program([_residual_norms.over(0, norms.shape[0], *args)], self._device)

        def residual() -> float:
            measure()
            largest, squares = to_host(norms).astype(float).T
            # No BLAS here: its idle threads spin, and take the cores from the next sweep.
            scale = largest.max(initial=0)
            return float(
                scale * np.sqrt((squares * (largest / scale) ** 2).sum()) if 0 < scale < np.inf else scale
            )

        self._load(x, b)
        history = [residual()]
        if not np.isfinite(goal := tol * history[0]):
            raise ValueError("b must be finite")
        if x0 is not None and history[0] > 0:
            self._load(self._vector(x0, "x0"), b)
            history = [residual()]
        for _ in range(whole_number(maxiter, "maxiter")):
            if not goal < history[-1] < 1e12 * history[0]:
                break
            one_sweep()
            history.append(residual())
        return Solution(library.array(self._store(x)), np.array(history), history[-1] <= goal)

    def aspreconditioner(self, iterations: int = 1) -> Any:
        """Symmetric sweeps from zero, as the `M` of SciPy's `cg`, `minres`, `gmres` or `bicgstab`.

        SciPy's vectors are on the host, so with device="cuda" each use copies one there and back.
        """
        from scipy.sparse.linalg import LinearOperator

        whole_number(iterations, "iterations", 1)

        def apply(residual: np.ndarray) -> np.ndarray:
            if np.iscomplexobj(residual):
                return apply(residual.real) + 1j * apply(residual.imag)
            x = self._zeros()
            self.sweep(
                x,
                to_device(np.ravel(residual).astype(self._dtype, casting="same_kind"), self._device),
                iterations,
                "symmetric",
            )
            return to_host(x)

        return LinearOperator((self._size, self._size), matvec=apply, dtype=self._dtype)
