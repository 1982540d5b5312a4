"""Multicolor Gauss-Seidel for sparse matrices."""

import copy
import itertools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ...arrays import to_host
from ...arrays.arguments import one_of, whole_number
from ...coloring import Coloring, color
from ...coloring.numbering import in_solve_order, matrix_order
from ...runtime.devices import checked_device
from ...runtime.kernels import Launch, Repeat
from ...runtime.kinds import Array
from ...runtime.programs import for_any_vectors, prepare
from ...runtime.recording import refuse_while_recording
from ..sweeps import DIRECTIONS, checked_coloring, directed
from .entries import checked_block, entries_of, require_solvable, require_square
from .matrix import OrderedMatrix, Ordering
from .relaxation import Relaxation, checked_omega
from .solutions import operator_of

_MOST_PROGRAMS = 16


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
        A: Any,
        omega: float = 1.0,
        *,
        block: int | None = None,
        coloring: Any = None,
        device: str = "cpu",
    ) -> None:
        omega, target = checked_omega(omega), checked_device(device)
        refuse_while_recording("making a solver")
        require_square(A)
        pattern, values = entries_of(A, k := checked_block(1 if block is None else block, A.shape[0]))
        require_solvable(pattern, values, k)
        graph = pattern.as_matrix()
        if coloring is None:
            has_more = k == 1 and A.format == "dia" and A.nnz > graph.nnz  # Zeros, which `check` counts.
            self._coloring = color(A if has_more else graph)
        else:
            graph = graph.copy()
            graph.data = values.reshape(-1, k * k).any(axis=1)
            graph.eliminate_zeros()
            self._coloring = checked_coloring(graph, coloring)
        ordering = Ordering.of(in_solve_order(matrix_order(graph), self._coloring), False)
        matrix = OrderedMatrix(pattern, values, k, ordering, self._coloring._colors)
        matrix.fill(values)
        matrix.notice_ties(values)
        matrix.move(target)
        super().__init__(matrix, omega)
        self._programs: dict[Any, Any] = {}
        self._transposed: GaussSeidel | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_works": {}, "_programs": {}, "_transposed": None}

    def __copy__(self) -> Self:
        """Even a shallow copy has its own values, which `update` changes."""
        return copy.deepcopy(self)

    @property
    def coloring(self) -> Coloring:
        return self._coloring

    def update(self, A: Any) -> None:
        """Take new values on the same pattern, stored zeros included. After an error, nothing has changed.

        Nothing is allocated if A has the solver's type and sorted indices, as CSR, or as BSR with its blocks.
        """
        refuse_while_recording("update")
        values = self._matrix.checked_values(A)
        self._matrix.fill(values)
        self._matrix.notice_ties(values)
        self._transposed = None

    def _launches(self, direction: str, iterations: int, width: int) -> list[Repeat]:
        colors = self._relax(self._coloring._offsets.tolist(), width)
        first = later = directed(colors, colors, direction)
        # Without over-relaxation, a color that follows itself would change nothing.
        if self._omega == 1:
            first = [launch for launch, _ in itertools.groupby(first)]
            later = first[1:] if first and first[0] is first[-1] else first
        iterations = whole_number(iterations, "iterations")
        return [Repeat(first, min(iterations, 1)), Repeat(later, iterations - 1)]

    def _kept(self, key: Any, program: Any) -> Any:
        if len(self._programs) >= _MOST_PROGRAMS:
            self._programs.clear()
        return self._programs.setdefault(key, program)

    def _sweeps(self, direction: str, iterations: int, width: int = 1) -> Callable[[], None]:
        # They are checked before the look-up, where True would find the program for 1.
        one_of(direction, "direction", DIRECTIONS)
        whole_number(iterations, "iterations")
        return self._programs.get(key := (direction, iterations, width)) or self._kept(
            key, prepare(self._matrix.device, *self._launches(*key), graph=True)
        )

    def sweep(self, x: Array, b: Array, iterations: int = 1, *, direction: str = "forward") -> None:
        """Improve `x` in place. `direction` is "forward", "backward" or "symmetric", which is both.

        `x` and `b` are vectors, or have one in each column.
        """
        if type(x) is np.ndarray and type(iterations) is int and type(direction) is str:
            whole = self._programs.get((direction, iterations)) or self._whole(direction, iterations)
            if whole and whole(x, b):
                return
        super().sweep(x, b, iterations, direction=direction)

    def _whole(self, direction: str, iterations: int) -> Any:
        """A whole call as one program, for plain vectors: checks and launches would outlast a small sweep."""
        if (matrix := self._matrix).device != "cpu":
            return None

        def launches(x: Array, b: Array) -> list[Launch | Repeat]:
            return [self._enter(x, b), *self._launches(direction, iterations, 1), self._leave(x)]

        return self._kept(
            (direction, iterations), for_any_vectors(launches, matrix.rows * matrix.k, matrix.dtype)
        )

    def _transposed_solver(self) -> "GaussSeidel":
        import scipy.sparse

        if self._transposed is None:
            matrix, k = self._matrix, self._matrix.k
            starts, _, columns, values, diagonal, _ = map(to_host, matrix.scaled)
            order, shape, each = (
                to_host(matrix.ordering.order),
                (matrix.rows * k,) * 2,
                np.arange(matrix.rows + 1),
            )
            # Its rows are in solve order, and this diagonal takes them back to where they were given.
            back = scipy.sparse.bsr_array((diagonal.reshape(-1, k, k).transpose(0, 2, 1), order, each), shape)
            scaled = scipy.sparse.bsr_array((values.reshape(-1, k, k), order[columns], starts), shape)
            ones = np.tile(np.eye(k, dtype=matrix.dtype), (matrix.rows, 1, 1))
            transposed = (scaled + scipy.sparse.bsr_array((ones, order, each), shape)).T @ back
            options = {"block": k, "coloring": self._coloring, "device": matrix.device}
            self._transposed = GaussSeidel(transposed, self._omega, **options)  # type: ignore[arg-type]
        return self._transposed

    def aspreconditioner(self, iterations: int = 1) -> Any:
        """Symmetric sweeps from zero, as the `M` of SciPy's solvers. It follows `update`.

        `rmatvec`, which `bicg` and `qmr` call, keeps a transposed copy of A. SciPy's vectors are on the host,
        so with device="cuda" each use copies one there and back.
        """
        whole_number(iterations, "iterations", 1)
        return operator_of(
            self._matrix,
            lambda x, b: self.sweep(x, b, iterations, direction="symmetric"),
            lambda x, b: self._transposed_solver().sweep(x, b, iterations, direction="symmetric"),
        )
