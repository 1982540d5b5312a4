"""The Multigrid class."""

import copy
import functools
import threading
from typing import Any, Self

import numpy as np

from ....arrays.arguments import unsettable
from ....runtime.devices import checked_device
from ....runtime.kinds import Array
from ....runtime.recording import refuse_while_recording
from ..entries import LARGEST_BLOCK, checked_block, entries_of, require_solvable, require_square
from ..solutions import Solution, columns_of, count_of, operator_of, solved
from .definite import INDEFINITE, DefiniteCheck
from .hierarchy import Hierarchy
from .modes import checked_modes
from .solving import SolvingIteration

# The unknowns that a node may have, by the number of modes.
_LIKELY_BLOCKS = {2: (2,), 3: (2, 3), 6: (3,)}


def _block_of(matrix: Any, modes: np.ndarray | None) -> int:
    if matrix.format == "bsr" and 1 < matrix.blocksize[0] == matrix.blocksize[1] <= LARGEST_BLOCK:
        return int(matrix.blocksize[0])
    likely = _LIKELY_BLOCKS.get(modes.shape[1], ()) if modes is not None and len(modes) else ()
    return next((k for k in likely if matrix.shape[0] % k == 0 and _holds_translations(modes, k)), 1)


def _holds_translations(modes: Any, k: int) -> bool:
    """Whether the modes span a constant for each of k interleaved unknowns, judging by some nodes."""
    nodes = modes.reshape(-1, k, modes.shape[1])
    some = nodes[:: 1 + len(nodes) // 101].reshape(-1, modes.shape[1])
    shifts = np.tile(np.eye(k), (len(some) // k, 1))
    return np.allclose(some @ np.linalg.lstsq(some, shifts)[0], shifts, atol=1e-3)


class Multigrid:
    """Conjugate gradients under algebraic multigrid, which colored Gauss-Seidel sweeps smooth.

    It keeps its own copy of A, and its own work vectors, so threads that share it take turns. Vectors
    have A's type (float32, or else float64) and live on `device`. Printing it shows its levels.

    Args:
        A: A symmetric SciPy sparse matrix, positive definite or semi-definite. Rows that hold only their
            diagonal entry, as for Dirichlet conditions, may keep their columns.
        near_null: (n, k) vectors that A nearly annihilates, such as a solid's rigid motions. By default,
            a constant for each unknown of a block.
        block: The unknowns of a node, which must be neighbors in A. By default, those of BSR, or as many as
            `near_null` has translations for, or 1.

    >>> import scipy.sparse
    >>> A = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(999, 999))
    >>> solution = Multigrid(A).solve(np.ones(999))
    >>> solution.converged, round(solution.x[499])
    (True, 125000)
    """

    def __init__(
        self, A: Any, near_null: Any = None, *, block: int | None = None, device: str = "cpu"
    ) -> None:
        target = checked_device(device)
        refuse_while_recording("making a solver")
        require_square(A)
        modes = None if near_null is None else checked_modes(near_null, A.shape[0])
        k = _block_of(A, modes) if block is None else checked_block(block, A.shape[0])
        pattern, values = entries_of(A, k)
        require_solvable(pattern, values, k)
        self._check = DefiniteCheck(pattern, k, values.dtype)
        self._check(values)
        self._hierarchy = Hierarchy(pattern, values, k, modes, target)
        self._hierarchy.matrix.notice_ties(values)
        self._iteration: SolvingIteration | None = None
        self._lock = threading.RLock()
        self._require_definite()

    A = near_null = block = device = unsettable("make a new one")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iteration": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __copy__(self) -> Self:
        """Even a shallow copy has its own values, which `update` changes."""
        return copy.deepcopy(self)

    def _require_definite(self) -> None:
        if not self._hierarchy.is_definite:
            raise ValueError(f"{INDEFINITE}: it is indefinite, with a smooth vector x for which x^T A x < 0")

    def _ready(self) -> SolvingIteration:
        self._require_definite()
        self._iteration = self._iteration or SolvingIteration(self._hierarchy)
        return self._iteration

    def _watch(self, iteration: int, residual: float) -> None:
        """For the command's display of progress. It is given the relative residual."""

    def update(self, A: Any) -> None:
        """Take new values on the same pattern, stored zeros included. The aggregates stay as they are.

        After an error nothing has changed, unless only a coarse level showed that A is indefinite. Solves
        then raise that error too, until the next update.
        """
        refuse_while_recording("update")
        with self._lock:
            self._check(values := self._hierarchy.matrix.checked_values(A))
            self._hierarchy.updating(values)()
            self._hierarchy.matrix.notice_ties(values)
            self._require_definite()

    def solve(
        self, b: Array, x0: Array | None = None, *, rtol: float | None = None, maxiter: int = 1000
    ) -> Solution:
        """Iterate from `x0`, or zero, until the residual is small, or until rounding stops all progress.

        Both |b - A x| <= rtol |b| and |D^-1 (b - A x)| <= rtol |D^-1 b| must hold, where D is the diagonal
        of A, so that penalty rows can't end the solve early. `b` is a vector, or has one in each column.
        `rtol` defaults to 1e-8. In float32 the default is 1e-5, or else as far as rounding allows.

        A solve that fails gives a ConvergenceWarning, and `converged` is then False.
        """
        with self._lock:
            solve_one = functools.partial(self._ready().solve, self._watch)
            return solved(self._hierarchy.matrix, solve_one, b, x0, rtol, maxiter)

    def aspreconditioner(self) -> Any:
        """One cycle, as the `M` of SciPy's solvers. It follows `update`.

        SciPy's vectors are on the host, so with device="cuda" each use copies one there and back.
        """

        def apply(x: Array, b: Array) -> None:
            for i in range(count_of(b)):
                with self._lock:
                    self._ready().precondition(columns_of(x, i), columns_of(b, i))

        return operator_of(self._hierarchy.matrix, apply, apply)

    def __repr__(self) -> str:
        lines = [f"{'level':>5} {'rows':>12} {'entries':>14} {'block':>6} {'colors':>7}"]
        for number, (matrix, scales, k, ends) in enumerate(self._hierarchy.levels):
            entries = matrix.values.size + matrix.diagonal.size
            lines.append(f"{number:5} {scales.size:12,} {entries:14,} {k:6} {len(ends) - 1:7,}")
        return "\n".join(lines)
