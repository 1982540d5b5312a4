"""Multicolor Gauss-Seidel for a sparse matrix on one process."""

import copy
import itertools
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from ...arrays import to_host
from ...arrays.arguments import one_of, whole_number
from ...coloring import Coloring, color
from ...coloring.numbering import in_solve_order, matrix_order
from ...coloring.result import (
    arrays_of,
)
from ...runtime.devices import checked_device
from ...runtime.kernels import Launch, Repeat
from ...runtime.kinds import Array, DeviceArray
from ...runtime.programs import for_any_vectors, prepare
from ...runtime.recording import refuse_while_recording
from ..sweeps.orders import DIRECTIONS, checked_coloring, in_direction
from .entries import SciPyMatrix, checked_block_size, read_entries, require_solvable, require_square
from .matrix import OrderedMatrix, Ordering
from .relaxation import Relaxation, checked_omega
from .solutions import SciPyOperator, as_scipy_operator

_MAX_CACHED_PROGRAMS = 16

_Program = TypeVar("_Program")


def _without_zero_blocks(graph: SciPyMatrix, values: np.ndarray, k: int) -> SciPyMatrix:
    """Return a copy of a pattern's boolean matrix, less the entries whose k x k values are all zero."""
    graph = graph.copy()
    graph.data = values.reshape(-1, k * k).any(axis=1)
    graph.eliminate_zeros()
    return graph


def _transpose(matrix: OrderedMatrix) -> SciPyMatrix:
    """Return A^T in the given order, on the host, multiplied out as (I + S)^T D^T."""
    from scipy.sparse import bsr_array

    k = matrix.block_size
    shape = matrix.num_unknowns, matrix.num_unknowns
    scaled = matrix.scaled
    order = to_host(matrix.ordering.order)
    one_block_per_row = np.arange(matrix.num_rows + 1)

    # All three have their rows in solve order and their columns in the given order. The product below sums
    # over the rows, which leaves only the given order.
    S_blocks = to_host(scaled.values).reshape(-1, k, k)
    S = bsr_array((S_blocks, order[to_host(scaled.columns)], to_host(scaled.starts)), shape)
    identity_blocks = np.tile(np.eye(k, dtype=matrix.dtype), (matrix.num_rows, 1, 1))
    identity = bsr_array((identity_blocks, order, one_block_per_row), shape)
    D_transposed_blocks = to_host(scaled.diagonal).reshape(-1, k, k).transpose(0, 2, 1)
    D_transposed = bsr_array((D_transposed_blocks, order, one_block_per_row), shape)
    return (S + identity).T @ D_transposed


class GaussSeidel(Relaxation):
    """Gauss-Seidel and SOR sweeps on A x = b, one color of rows at a time.

    It keeps its own copy of A, in solve order, and its own work vectors: use one object for each
    thread. Vectors have A's type (float32, or else float64) and live on `device`.

    Args:
        A: A square, real SciPy sparse matrix with no zero on its diagonal.
        omega: The SOR weight, between 0 and 2.
        block: Color and solve blocks of this many rows, at most 64. It is then the blocks on the
            diagonal that must not be singular. BSR with such blocks is taken as it is.
        coloring: Your own coloring of the rows, or of the blocks, which is checked.

    Attributes:
        coloring: A forward sweep equals a serial one in `coloring.order`.

    >>> import scipy.sparse
    >>> A = scipy.sparse.csr_array([[4.0, 1], [1, 3]])
    >>> GaussSeidel(A).solve(np.array([6.0, 7])).x.round(6).tolist()
    [1.0, 2.0]
    """

    def __init__(
        self,
        A: SciPyMatrix,
        omega: float = 1.0,
        *,
        block: int | None = None,
        coloring: Coloring | Array | None = None,
        device: str = "cpu",
    ) -> None:
        omega = checked_omega(omega)
        target_device = checked_device(device)
        refuse_while_recording("making a solver")
        require_square(A)
        k = checked_block_size(1 if block is None else block, A.shape[0])
        pattern, values = read_entries(A, k)
        require_solvable(pattern, values, k)

        graph = pattern.as_matrix()
        if coloring is None:
            # Converting DIA drops its stored zeros, but `check` counts them, so they are colored too.
            has_dropped_zeros = k == 1 and A.format == "dia" and A.nnz > graph.nnz
            self._coloring = color(A if has_dropped_zeros else graph)
        else:
            graph = _without_zero_blocks(graph, values, k)
            self._coloring = checked_coloring(graph, coloring)

        ordering = Ordering.from_order(in_solve_order(matrix_order(graph), self._coloring), is_split=False)
        matrix = OrderedMatrix(
            pattern, k, values.dtype, ordering, np.asarray(arrays_of(self._coloring).colors)
        )
        matrix.fill(values)
        matrix.detect_ties(values)
        matrix.move_to(target_device)
        super().__init__(matrix, omega)

        # `_prepare_sweeps` files its programs under (direction, iterations, width), and
        # `_prepare_whole_call` under (direction, iterations).
        self._programs: dict[tuple[object, ...], Any] = {}
        self._transposed_solver: GaussSeidel | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is made again on demand. Programs hold addresses, and so can't be copied."""
        return vars(self) | {"_work_by_width": {}, "_programs": {}, "_transposed_solver": None}

    def __copy__(self) -> Self:
        """Return a deep copy, since even a shallow one needs its own values, which `update` changes."""
        return copy.deepcopy(self)

    @property
    def coloring(self) -> Coloring:
        return self._coloring

    def update(self, A: SciPyMatrix) -> None:
        """Take new values on the same pattern, stored zeros included. After an error, nothing has changed.

        Nothing is allocated if A has the solver's type and sorted indices, as CSR, or as BSR with its blocks.
        """
        refuse_while_recording("update")
        values = self._matrix.checked_values(A)
        self._matrix.fill(values)
        self._matrix.detect_ties(values)
        self._transposed_solver = None

    def sweep(self, x: Array, b: Array, iterations: int = 1, *, direction: str = "forward") -> None:
        """Improve `x` in place. `direction` is "forward", "backward" or "symmetric", which is both.

        `x` and `b` are vectors, or have one in each column.

        `iterations` is the number of sweeps.
        """
        # The checks and launches of the general path would outlast a small sweep, so try one program first.
        if type(x) is np.ndarray and type(iterations) is int and type(direction) is str:
            try_whole_call = self._programs.get((direction, iterations))
            if try_whole_call is None and self._matrix.device == "cpu":
                try_whole_call = self._prepare_whole_call(direction, iterations)
            if try_whole_call is not None and try_whole_call(x, b):
                return
        super().sweep(x, b, iterations, direction=direction)

    def aspreconditioner(self, iterations: int = 1) -> SciPyOperator:
        """Return symmetric sweeps from zero, as the `M` of SciPy's solvers. It follows `update`.

        `rmatvec`, which `bicg` and `qmr` call, keeps a transposed copy of A. SciPy's vectors are on the host,
        so with device="cuda" each use copies one there and back.

        Each use makes `iterations` such sweeps.
        """
        whole_number(iterations, "iterations", 1)

        def apply(x: DeviceArray, b: DeviceArray) -> None:
            self.sweep(x, b, iterations, direction="symmetric")

        def apply_transposed(x: DeviceArray, b: DeviceArray) -> None:
            self._solver_of_transpose().sweep(x, b, iterations, direction="symmetric")

        return as_scipy_operator(self._matrix, apply, apply_transposed)

    def _solver_of_transpose(self) -> "GaussSeidel":
        """Return a solver for A^T with the same colors and settings. It is kept until the next update."""
        if self._transposed_solver is None:
            matrix = self._matrix
            self._transposed_solver = GaussSeidel(
                _transpose(matrix),
                self._omega,
                block=matrix.block_size,
                coloring=self._coloring,
                device=matrix.device,
            )
        return self._transposed_solver

    def _sweep_launches(self, direction: str, iterations: int, width: int) -> list[Repeat]:
        """Return the launches of the first sweep, and those that the later sweeps repeat."""
        by_color = self._relax_launches(np.asarray(arrays_of(self._coloring).offsets).tolist(), width)
        first_sweep = in_direction(by_color, by_color, direction)
        later_sweep = first_sweep
        if self._omega == 1:
            # Without over-relaxation, a color that follows itself would change nothing. That happens where a
            # symmetric sweep turns around, and where a sweep begins with the color that ended the last.
            first_sweep = [launch for launch, _ in itertools.groupby(first_sweep)]
            ends_as_it_begins = bool(first_sweep) and first_sweep[0] is first_sweep[-1]
            later_sweep = first_sweep[1:] if ends_as_it_begins else first_sweep
        iterations = whole_number(iterations, "iterations")
        return [Repeat(first_sweep, min(iterations, 1)), Repeat(later_sweep, iterations - 1)]

    def _cache_program(self, key: tuple[object, ...], program: _Program) -> _Program:
        """Keep `program` under `key`, and return it. A full cache is emptied first."""
        if len(self._programs) >= _MAX_CACHED_PROGRAMS:
            self._programs.clear()
        self._programs[key] = program
        return program

    def _prepare_sweeps(self, direction: str, iterations: int, width: int = 1) -> Callable[[], None]:
        """Return one program for `iterations` sweeps on the work vectors, from the cache if it is there."""
        # They are checked before the look-up, where True would find the program for 1.
        one_of(direction, "direction", DIRECTIONS)
        whole_number(iterations, "iterations")
        key = direction, iterations, width
        program = self._programs.get(key)
        if program is None:
            launches = self._sweep_launches(direction, iterations, width)
            program = self._cache_program(key, prepare(self._matrix.device, *launches, graph=True))
        return program

    def _prepare_whole_call(self, direction: str, iterations: int) -> Callable[[np.ndarray, Array], bool]:
        """Return one CPU program `(x, b)` that loads, sweeps and stores, and cache it.

        It does nothing, and returns False, unless x and b are plain, separate vectors that fit the matrix.
        """

        def launches(x: np.ndarray, b: np.ndarray) -> list[Launch | Repeat]:
            sweeps = self._sweep_launches(direction, iterations, width=1)
            return [self._load_launch(x, b), *sweeps, self._store_launch(x)]

        program = for_any_vectors(launches, self._matrix.num_unknowns, self._matrix.dtype)
        return self._cache_program((direction, iterations), program)
