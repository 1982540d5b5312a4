"""Multicolor Gauss-Seidel for a sparse matrix whose rows are spread over MPI ranks.

A rank's *ghosts* are the other ranks' unknowns that its rows read. Its *border* rows are those that other
ranks have as ghosts, and the rest are its *interior*. Each color solves its border first, and sends the new
values while it solves its interior.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..arrays import to_host
from ..arrays.arguments import real_number, whole_number
from ..arrays.rows import frozen, stable_order
from ..coloring.distributed import DistributedColoring
from ..coloring.distributed.api import color_on
from ..coloring.distributed.checking import adopt_colors
from ..coloring.distributed.halo import Halo
from ..coloring.distributed.routing import part_and_local_ids
from ..coloring.distributed.shares import ranges_of_matrix
from ..coloring.distributed.team import Team, mpi
from ..coloring.numbering import matrix_order
from ..coloring.options import Options
from ..runtime.devices import view
from ..runtime.kinds import Array, DeviceArray
from ..runtime.programs import Program, prepare
from ..runtime.recording import refuse_while_recording
from .linear.entries import Pattern, SciPyMatrix, read_entries, require_real_matrix, require_solvable
from .linear.matrix import OrderedMatrix, Ordering
from .linear.norms import Norms
from .linear.relaxation import Relaxation, checked_omega
from .linear.solutions import Solution
from .linear.stopping import Callback
from .linear.ties import Ranks
from .sweeps.orders import in_direction

__all__ = ["GaussSeidel"]

# Each solver gets a number, with which the ranks check that they all call the same one.
_solver_numbers = itertools.count()


class _Send(NamedTuple):
    """A message to `rank` with the values at `places` in the work vector x, which are packed in `buffer`."""

    rank: int
    places: np.ndarray
    buffer: np.ndarray


class _Receive(NamedTuple):
    """A message from `rank` that lands in `ghosts`, which is a slice of the work vector x."""

    rank: int
    ghosts: np.ndarray


@dataclass(frozen=True)
class _ColorStep:
    """The programs that relax this rank's rows of one color, and the messages that carry its new values."""

    relax_border: Program
    relax_interior: Program
    sends: list[_Send] = field(default_factory=list)
    receives: list[_Receive] = field(default_factory=list)


def _group_by_color(colors: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return each color that occurs in `colors`, with the indices at which it does, in ascending order."""
    order = np.argsort(colors, kind="stable")
    present, group_starts = np.unique(colors[order], return_index=True)
    return list(zip(present.tolist(), np.split(order, group_starts[1:]), strict=True))


def _checked_rows(team: Team, A: SciPyMatrix, first_row: int) -> SciPyMatrix:
    """Check this rank's rows, and return a CSR copy without stored zeros, which cost colors and messages.

    All ranks call this together. One that has no rows takes the type of the others.
    """
    import scipy.sparse

    has_rows = A.shape[0] > 0
    is_any_float64 = team.largest(has_rows and A.dtype != np.float32)
    if not has_rows:
        A = A.astype(float if is_any_float64 else np.float32)
    pattern, values = read_entries(A, k=1)
    require_solvable(pattern, values, k=1, first_row=first_row)
    rows = scipy.sparse.csr_array((values.copy(), pattern.indices, pattern.starts), A.shape)
    rows.eliminate_zeros()
    return rows


def _with_local_columns(team: Team, rows: SciPyMatrix, ranges: np.ndarray) -> tuple[SciPyMatrix, Halo]:
    """Return `rows` with this rank's own unknowns numbered first and its ghosts next, and their exchange.

    Each row keeps its entries in the order of their global columns, and so rounds as on one process.
    """
    part, local_columns = part_and_local_ids(team, ranges, rows.indices)
    shape = part.num_owned, part.num_owned + len(part.ghosts)
    return type(rows)((rows.data, local_columns, rows.indptr), shape), Halo(team, part)


def _order_rows(
    rows: SciPyMatrix, halo: Halo, coloring: DistributedColoring, ghost_colors: np.ndarray
) -> tuple[Ordering, list[int]]:
    """Return the solve order of a rank's rows and then its ghosts, and where each group of rows starts in it.

    Group 2 c is the border of color c, and group 2 c + 1 is its interior. The ghosts are sorted by color, and
    within a color stay sorted by owner.
    """
    num_groups = 2 * coloring.num_colors
    groups = 2 * coloring.colors + 1
    groups[halo.exports] = 2 * coloring.colors[halo.exports]
    group_offsets = [0, *np.cumsum(np.bincount(groups, minlength=num_groups)).tolist()]

    locality_order = matrix_order(rows)
    row_order = locality_order[stable_order(groups[locality_order], num_groups)]
    ghost_order = rows.shape[0] + stable_order(ghost_colors, coloring.num_colors)
    return Ordering.from_order(np.concatenate([row_order, ghost_order]), is_split=False), group_offsets


def _make_matrix(rows: SciPyMatrix, ordering: Ordering, ranks: Ranks, is_threaded: bool) -> OrderedMatrix:
    """Return a rank's rows as the kernels hold them. All ranks call this together."""
    pattern = Pattern(rows.indptr.astype(np.int32, copy=False), rows.indices.astype(np.int32, copy=False))
    values = frozen(rows.data)
    no_colors = np.empty(0, np.int32)  # With no stored zeros, no entry joins two rows of one color.
    matrix = OrderedMatrix(pattern, k=1, dtype=values.dtype, ordering=ordering, colors=no_colors)
    matrix.is_threaded = is_threaded
    matrix.fill(values)
    matrix.detect_ties(values, ranks)
    matrix.discard_pattern()  # Only an update would need it.
    return matrix


def _require_1d(**vectors: Array | None) -> None:
    """Raise if any of the named arrays has more than one dimension. None stands for one not given."""
    for name, vector in vectors.items():
        if vector is None:
            continue
        shape = view(vector, name).shape
        if len(shape) > 1:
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
        self, comm: Any, A: SciPyMatrix, omega: float = 1.0, *, coloring: Any = None, threaded: bool = False
    ) -> None:
        team = Team(comm)
        self._team = team
        with team.together():
            require_real_matrix(A)
            omega = checked_omega(omega)
            ranges = ranges_of_matrix(team, A)
            rows = _checked_rows(team, A, first_row=int(ranges[team.rank]))
            self._solver_number = team.broadcast(next(_solver_numbers))
            team.roll_call(
                {"omega": omega, "A's type": rows.dtype, "whether to give a coloring": coloring is not None}
            )
            if coloring is None:
                self._coloring = color_on(team, rows, Options())
            else:
                self._coloring = adopt_colors(team, rows, ranges, coloring)

            rows, halo = _with_local_columns(team, rows, ranges)
            ghost_colors = halo.ghost_values(self._coloring.colors)
            ordering, group_offsets = _order_rows(rows, halo, self._coloring, ghost_colors)
            ranks = Ranks(
                all_gather=team.all_gather, ghost_values=halo.ghost_values, num_ghosts=len(ghost_colors)
            )
            super().__init__(_make_matrix(rows, ordering, ranks, is_threaded=bool(threaded)), omega)
            self._work_x = to_host(self._work_vectors(1).x)  # Messages read and write this very array.
            self._color_steps = self._plan_color_steps(halo, group_offsets, ghost_colors)

    @property
    def coloring(self) -> DistributedColoring:
        return self._coloring

    def sweep(self, x: Array, b: Array, iterations: int = 1, *, direction: str = "forward") -> None:
        """Improve this rank's slice `x` in place, with one exchange between neighbors for each color.

        The arguments are as for `colorsweep.solver.GaussSeidel.sweep`.
        """
        with self._team.together():
            refuse_while_recording("a sweep over MPI")
            self._team.roll_call(
                {"which solver to use": self._solver_number, "iterations": iterations, "direction": direction}
            )
            _require_1d(x=x, b=b)
            super().sweep(x, b, iterations, direction=direction)

    def solve(
        self,
        b: Array,
        x0: Array | None = None,
        *,
        rtol: float | None = None,
        maxiter: int = 10_000,
        direction: str = "forward",
        callback: Callback | None = None,
    ) -> Solution:
        """Solve as on one process, and return this rank's slice of x with the residuals of the whole system.

        All ranks reach the same verdict, and all give the ConvergenceWarning if the solve fails.

        The arguments are as for `colorsweep.solver.GaussSeidel.solve`.
        """
        with self._team.together():
            settings = {
                "which solver to use": self._solver_number,
                # Settings are compared as text, so a tolerance is first made a plain float.
                "rtol": real_number(rtol, "rtol") if rtol else rtol,
                "maxiter": maxiter,
                "direction": direction,
                "whether to give x0": x0 is not None,
            }
            self._team.roll_call(settings)
            _require_1d(b=b, x0=x0)
            return super().solve(b, x0, rtol=rtol, maxiter=maxiter, direction=direction, callback=callback)

    def _plan_color_steps(
        self, halo: Halo, group_offsets: list[int], ghost_colors: np.ndarray
    ) -> list[_ColorStep]:
        """Return the programs and the messages of each color. The groups are those of `_order_rows`."""
        programs = [prepare("cpu", group) for group in self._relax_launches(group_offsets)]
        steps = [
            _ColorStep(relax_border=border, relax_interior=interior)
            for border, interior in zip(programs[::2], programs[1::2], strict=True)
        ]
        place = self._matrix.ordering.place

        for rank, span in halo.readers.items():
            exported_rows = halo.exports[span]
            for color, members in _group_by_color(self._coloring.colors[exported_rows]):
                places = place[exported_rows[members]].astype(np.intp)
                buffer = np.empty(len(places), self._matrix.dtype)
                steps[color].sends.append(_Send(rank, places, buffer))

        # Ghosts lie in x by color and then by owner, so a message lands in place.
        for rank, span in halo.owners.items():
            for color, members in _group_by_color(ghost_colors[span]):
                first_ghost = self._matrix.num_rows + span.start + members[0]
                start = int(place[first_ghost])
                steps[color].receives.append(_Receive(rank, self._work_x[start : start + len(members)]))
        return steps

    def _start_exchange(self, step: _ColorStep) -> list[Any]:
        """Start to receive and to send the values of one color, and return the MPI requests."""
        comm = self._team.comm
        requests = [comm.Irecv(ghosts, rank) for rank, ghosts in step.receives]
        for rank, places, buffer in step.sends:
            self._work_x.take(places, out=buffer, mode="clip")  # The default mode would copy the buffer.
            requests.append(comm.Isend(buffer, rank))
        return requests

    def _load(self, x: DeviceArray, b: DeviceArray) -> None:
        """Fill the work vectors from this rank's slices, and the ghosts from their owners."""
        super()._load(x, b)
        self._team.roll_call()
        with self._team.exchanging():
            requests = []
            for step in self._color_steps:
                requests += self._start_exchange(step)
            mpi().Request.Waitall(requests)

    def _prepare_sweeps(self, direction: str, iterations: int, width: int = 1) -> Callable[[], None]:
        """Return a function that runs `iterations` sweeps, with an exchange for each color. `width` is 1."""
        one_sweep = in_direction(self._color_steps, self._color_steps, direction)
        steps = one_sweep * whole_number(iterations, "iterations")
        wait_for = mpi().Request.Waitall

        @self._team.exchanging()
        def run_sweeps() -> None:
            for step in steps:
                # No row reads its own color, so the messages travel while the interior is solved.
                step.relax_border()
                requests = self._start_exchange(step)
                step.relax_interior()
                wait_for(requests)

        return run_sweeps

    def _global_norms(self, local_norms: Norms) -> Norms:
        """Return the norms over all ranks.

        Every rank combines the same numbers in the same order, so all make the same decisions.
        """
        by_rank = self._team.all_gather(tuple(local_norms))
        by_norm = zip(*by_rank, strict=True)
        return Norms(*[math.hypot(*parts) for parts in by_norm])

    def _not_finite_error(self, vector: DeviceArray, name: str) -> ValueError:
        """Return an error that names no row, so that it is the same on all ranks."""
        return ValueError(f"{name} must be finite")
