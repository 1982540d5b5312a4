"""Multicolor Gauss-Seidel for a sparse matrix whose rows are spread over MPI ranks."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.arguments import real_number, whole_number
from ..arrays.rows import frozen, stable_order
from ..coloring.distributed import DistributedColoring
from ..coloring.distributed.api import color_on
from ..coloring.distributed.checking import adopted
from ..coloring.distributed.halo import Halo
from ..coloring.distributed.routing import part_with
from ..coloring.distributed.shares import ranges_of_matrix
from ..coloring.distributed.team import Team, mpi
from ..coloring.numbering import matrix_order
from ..coloring.options import Options
from ..runtime.devices import view
from ..runtime.kinds import Array
from ..runtime.programs import Program, prepare
from ..runtime.recording import refuse_while_recording
from .linear.entries import Pattern, entries_of, require_real_matrix, require_solvable
from .linear.matrix import OrderedMatrix, Ordering
from .linear.norms import Norms
from .linear.relaxation import Relaxation, checked_omega
from .linear.solutions import Solution
from .linear.ties import Ranks
from .sweeps import directed

__all__ = ["GaussSeidel"]

_made = itertools.count()


@dataclass(frozen=True)
class _Color:
    """One color's rows, those that other ranks read apart from the rest, and its messages.

    Attributes:
        sends: A rank, the places in x that it reads, and room for their values.
        receipts: A rank, and the piece of x that it fills.
    """

    border: Program
    interior: Program
    sends: list[tuple[int, np.ndarray, np.ndarray]]
    receipts: list[tuple[int, np.ndarray]]


def _runs(colors: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each color that occurs, and its places in ascending order."""
    order = np.argsort(colors, kind="stable")
    present, firsts = np.unique(colors[order], return_index=True)
    return list(zip(present.tolist(), np.split(order, firsts[1:]), strict=True))


def _checked_rows(rows: Any, first_row: int) -> Any:
    """A CSR copy without stored zeros, which would cost colors and messages."""
    import scipy.sparse

    pattern, values = entries_of(rows, 1)
    require_solvable(pattern, values, 1, first_row)
    matrix = scipy.sparse.csr_array((values.copy(), pattern.indices, pattern.starts), rows.shape)
    matrix.eliminate_zeros()
    return matrix


def _require_single(**vectors: Any) -> None:
    for name, vector in vectors.items():
        if vector is not None and (shape := view(vector, name).shape)[1:]:
            raise ValueError(f"{name} must be 1-D, not of shape {shape}")


class GaussSeidel(Relaxation):
    """`colorsweep.solver.GaussSeidel` over MPI: its `sweep` and `solve`, on the CPU.

    All ranks make each call, with their own slices of the vectors. Bad input on any rank raises the
    same error on all.

    Args:
        comm: An mpi4py communicator.
        A: This rank's rows of a square SciPy sparse matrix, with all its columns. The ranks' rows
            follow one another, and there may be none.
        omega: The SOR weight, between 0 and 2.
        coloring: Your own coloring of this rank's rows, which is checked.
        threaded: Let each rank use Numba's threads. Leave it off where ranks fill the cores.

    Attributes:
        coloring: A DistributedColoring.
    """

    def __init__(
        self, comm: Any, A: Any, omega: float = 1.0, *, coloring: Any = None, threaded: bool = False
    ) -> None:
        self._team = team = Team(comm)
        with team.together():
            require_real_matrix(A)
            omega, ranges = checked_omega(omega), ranges_of_matrix(team, A)
            is_wide = team.largest(A.shape[0] > 0 and A.dtype != np.float32)
            A = A if A.shape[0] else A.astype(float if is_wide else np.float32)  # No rows have no say.
            matrix = _checked_rows(A, int(ranges[team.rank]))
            self._number = team.first_of(next(_made))
            team.roll_call(
                {"omega": omega, "A's type": matrix.dtype, "whether to give a coloring": coloring is not None}
            )
            self._coloring = (
                color_on(team, matrix, Options())
                if coloring is None
                else adopted(team, matrix, ranges, coloring)
            )

            # Each row keeps its entries in the order of their global columns, and so its rounding.
            part, columns = part_with(team, ranges, matrix.indices)
            shape = part.num_owned, part.num_owned + len(part.ghosts)
            matrix, halo = type(matrix)((matrix.data, columns, matrix.indptr), shape), Halo(team, part)
            colors, count = self._coloring.colors, self._coloring.num_colors
            ghost_colors, keys, near = halo.ghost_values(colors), 2 * colors + 1, matrix_order(matrix)
            keys[halo.exports] = 2 * colors[halo.exports]
            order = [
                near[stable_order(keys[near], 2 * count)],
                part.num_owned + stable_order(ghost_colors, count),
            ]
            pattern = Pattern(
                matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)
            )
            ordered = OrderedMatrix(
                pattern, matrix.data, 1, Ordering.of(np.concatenate(order), False), colors[:0]
            )
            ordered.is_threaded = bool(threaded)
            ordered.fill(frozen(matrix.data))
            ordered.notice_ties(frozen(matrix.data), Ranks(team.all_of, halo.ghost_values, len(part.ghosts)))
            del ordered.pattern  # Only an update would need it.
            super().__init__(ordered, omega)
            self._colors = self._planned(halo, np.bincount(keys, minlength=2 * count), ghost_colors)

    @property
    def coloring(self) -> DistributedColoring:
        return self._coloring

    def _planned(self, halo: Halo, sizes: np.ndarray, ghost_colors: np.ndarray) -> list[_Color]:
        programs = [prepare("cpu", part) for part in self._relax([0, *np.cumsum(sizes).tolist()])]
        place, x = self._matrix.ordering.place, self._work(1).x
        plans = [_Color(*pair, [], []) for pair in zip(programs[::2], programs[1::2], strict=True)]
        for rank, span in halo.readers.items():
            for color, places in _runs(self._coloring.colors[halo.exports[span]]):
                wanted = place[halo.exports[span][places]].astype(np.intp)
                plans[color].sends.append((rank, wanted, np.empty(len(wanted), x.dtype)))
        # Ghosts lie in x by color and then by owner, so a message lands in place.
        for rank, span in halo.owners.items():
            for color, places in _runs(ghost_colors[span]):
                first = int(place[self._matrix.rows + span.start + places[0]])
                plans[color].receipts.append((rank, x[first : first + len(places)]))
        return plans

    def _post(self, color: _Color) -> list[Any]:
        comm = self._team.comm
        requests = [comm.Irecv(piece, rank) for rank, piece in color.receipts]
        return requests + [
            comm.Isend(self._work(1).x.take(places, out=room, mode="clip"), rank)
            for rank, places, room in color.sends
        ]

    def _load(self, x: Array, b: Array) -> None:
        super()._load(x, b)
        self._team.roll_call()
        with self._team.exchanging():
            mpi().Request.Waitall([request for color in self._colors for request in self._post(color)])

    def _sweeps(self, direction: str, iterations: int, width: int = 1) -> Callable[[], None]:
        colors = directed(self._colors, self._colors, direction) * whole_number(iterations, "iterations")
        wait = mpi().Request.Waitall

        @self._team.exchanging()
        def run() -> None:
            for color in colors:
                # No row reads its own color, so the messages travel while the interior is solved.
                color.border()
                requests = self._post(color)
                color.interior()
                wait(requests)

        return run

    def _whole_norms(self, norms: Norms) -> Norms:
        """Every rank combines the same numbers in the same order, so all make the same decisions."""
        by_rank = self._team.all_of(tuple(norms))
        return Norms(*(math.hypot(*parts) for parts in zip(*by_rank, strict=True)))

    def _not_finite(self, vector: Array, name: str) -> ValueError:
        return ValueError(f"{name} must be finite")  # On all ranks alike.

    def sweep(self, x: Array, b: Array, iterations: int = 1, *, direction: str = "forward") -> None:
        """Improve this rank's slice `x` in place, with one exchange between neighbors for each color."""
        with self._team.together():
            refuse_while_recording("a sweep over MPI")
            self._team.roll_call(
                {"which solver to use": self._number, "iterations": iterations, "direction": direction}
            )
            _require_single(x=x, b=b)
            super().sweep(x, b, iterations, direction=direction)

    def solve(
        self,
        b: Array,
        x0: Array | None = None,
        *,
        rtol: float | None = None,
        maxiter: int = 10_000,
        direction: str = "forward",
    ) -> Solution:
        """As on one process. The result has this rank's slice of x, and the residuals of the whole system.

        All ranks reach the same verdict, and all give the ConvergenceWarning if the solve fails.
        """
        with self._team.together():
            settings = {
                "which solver to use": self._number,
                "rtol": rtol and real_number(rtol, "rtol"),
                "maxiter": maxiter,
                "direction": direction,
            }
            self._team.roll_call(settings | {"whether to give x0": x0 is not None})
            _require_single(b=b, x0=x0)
            return super().solve(b, x0, rtol=rtol, maxiter=maxiter, direction=direction)
