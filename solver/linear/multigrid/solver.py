"""The public `Multigrid` solver, which checks a user's matrix and chooses its block size."""

import copy
import functools
import threading
from typing import Any, Self

import numpy as np

from ....arrays.arguments import unsettable
from ....runtime.devices import checked_device
from ....runtime.kinds import Array, DeviceArray
from ....runtime.recording import refuse_while_recording
from ..entries import (
    LARGEST_BLOCK,
    SciPyMatrix,
    checked_block_size,
    read_entries,
    require_solvable,
    require_square,
)
from ..solutions import (
    SciPyOperator,
    Solution,
    as_scipy_operator,
    count_columns,
    solve_each_column,
    view_columns,
)
from ..stopping import Callback
from .definite import NOT_DEFINITE_MESSAGE, DefinitenessCheck
from .hierarchy import Hierarchy
from .modes import checked_modes
from .solving import ConjugateGradientsToTolerance

# The unknowns that a node may have, by the number of modes. Those are its translations, or else all its rigid
# motions, of which there are 3 in a plane and 6 in space.
_LIKELY_BLOCK_SIZES = {2: (2,), 3: (2, 3), 6: (3,)}
_NUM_SAMPLED_NODES = 101


def _spans_translations(modes: np.ndarray, k: int) -> bool:
    """Return whether the modes span a constant for each of k interleaved unknowns, judging by some nodes."""
    num_modes = modes.shape[1]
    by_node = modes.reshape(-1, k, num_modes)
    sampled_nodes = by_node[:: 1 + len(by_node) // _NUM_SAMPLED_NODES]
    sample = sampled_nodes.reshape(-1, num_modes)
    translations = np.tile(np.eye(k), (len(sampled_nodes), 1))
    coefficients = np.linalg.lstsq(sample, translations)[0]
    return np.allclose(sample @ coefficients, translations, atol=1e-3)


def _infer_block_size(A: SciPyMatrix, modes: np.ndarray | None) -> int:
    """Return the size of A's square BSR blocks, or else the number of translations in the modes, or 1."""
    if A.format == "bsr":
        block_rows, block_columns = A.blocksize
        if block_rows == block_columns and 1 < block_rows <= LARGEST_BLOCK:
            return int(block_rows)
    if modes is not None and len(modes):
        for k in _LIKELY_BLOCK_SIZES.get(modes.shape[1], ()):
            if A.shape[0] % k == 0 and _spans_translations(modes, k):
                return k
    return 1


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
        self, A: SciPyMatrix, near_null: Array | None = None, *, block: int | None = None, device: str = "cpu"
    ) -> None:
        target_device = checked_device(device)
        refuse_while_recording("making a solver")
        require_square(A)
        modes = None if near_null is None else checked_modes(near_null, A.shape[0])
        k = _infer_block_size(A, modes) if block is None else checked_block_size(block, A.shape[0])
        pattern, values = read_entries(A, k)
        require_solvable(pattern, values, k)
        self._definiteness = DefinitenessCheck(pattern, k, values.dtype)
        self._definiteness.check(values)

        self._hierarchy = Hierarchy(pattern, values, k, modes, target_device)
        self._hierarchy.matrix.detect_ties(values)
        self._iteration: ConjugateGradientsToTolerance | None = None
        self._lock = threading.RLock()
        self._require_definite()

    A = near_null = block = device = unsettable("make a new one")

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the lock, and the iteration, whose programs hold addresses and so can't be copied."""
        return vars(self) | {"_iteration": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __copy__(self) -> Self:
        """Return a deep copy, since even a shallow one needs its own values, which `update` changes."""
        return copy.deepcopy(self)

    def update(self, A: SciPyMatrix) -> None:
        """Take new values on the same pattern, stored zeros included. The aggregates stay as they are.

        After an error nothing has changed, unless only a coarse level showed that A is indefinite. Solves
        then raise that error too, until the next update.
        """
        refuse_while_recording("update")
        with self._lock:
            values = self._hierarchy.matrix.checked_values(A)
            self._definiteness.check(values)
            update_levels = self._hierarchy.updating(values)
            update_levels()
            self._hierarchy.matrix.detect_ties(values)
            self._require_definite()

    def solve(
        self,
        b: Array,
        x0: Array | None = None,
        *,
        rtol: float | None = None,
        maxiter: int = 1000,
        callback: Callback | None = None,
    ) -> Solution:
        """Iterate from `x0`, or zero, until the residual is small, or until rounding stops all progress.

        Both ‖b - A x‖ <= rtol ‖b‖ and ‖D^-1 (b - A x)‖ <= rtol ‖D^-1 b‖ must hold, where D is the diagonal
        of A, so that penalty rows can't end the solve early. `b` is a vector, or has one in each column.
        `rtol` defaults to 1e-8. In float32 the default is 1e-5, or else as far as rounding allows.
        `callback` is given the number of iterations and the relative residual whenever the host reads them.

        A solve that fails gives a ConvergenceWarning, and `converged` is then False.

        It gives up after `maxiter` iterations.
        """
        with self._lock:
            solve_column = functools.partial(self._prepare_iteration().solve, callback)
            return solve_each_column(self._hierarchy.matrix, solve_column, b, x0, rtol, maxiter)

    def aspreconditioner(self) -> SciPyOperator:
        """Return one V-cycle, as the `M` of SciPy's solvers. It follows `update`.

        SciPy's vectors are on the host, so with device="cuda" each use copies one there and back.
        """

        def apply(x: DeviceArray, b: DeviceArray) -> None:
            for column in range(count_columns(b)):
                with self._lock:
                    self._prepare_iteration().precondition(view_columns(x, column), view_columns(b, column))

        # The cycle is symmetric.
        return as_scipy_operator(self._hierarchy.matrix, apply, apply_transposed=apply)

    def __repr__(self) -> str:
        lines = [f"{'level':>5} {'rows':>12} {'entries':>14} {'block':>6} {'colors':>7}"]
        for number, level in enumerate(self._hierarchy.levels):
            num_values = level.matrix.values.size + level.matrix.diagonal.size
            lines.append(
                f"{number:5} {level.num_unknowns:12,} {num_values:14,} {level.block_size:6} "
                f"{level.num_colors:7,}"
            )
        return "\n".join(lines)

    def _require_definite(self) -> None:
        """Raise if a coarse level has shown that the current A is indefinite."""
        if not self._hierarchy.is_definite:
            raise ValueError(
                f"{NOT_DEFINITE_MESSAGE}: it is indefinite, with a smooth vector x for which x^T A x < 0"
            )

    def _prepare_iteration(self) -> ConjugateGradientsToTolerance:
        """Return the iteration, which is made at its first use; or raise if A is indefinite."""
        self._require_definite()
        if self._iteration is None:
            self._iteration = ConjugateGradientsToTolerance(self._hierarchy)
        return self._iteration
