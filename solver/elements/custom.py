"""Elements that are each one scalar constraint: a value C and its gradients, such as a user's own."""

import functools
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import unrolled
from ...runtime.kernels import Kernel
from ...runtime.kinds import Real
from ...runtime.programs import launch
from ...runtime.snapshots import snapshot
from ..vectors import Vector
from .corners import Corners, scalar_term
from .kind import Elements
from .potential import Potentials, scalar_potential, stiffness_of
from .projection import Constraints, scalar_constraint
from .tuples import Vectors

_FEW = 200  # Plain Python evaluates this many constraints in less time than loading compiled code takes.
_SAMPLE_SIZE = 101  # At most this many constraints are evaluated to estimate the stiffness of all.


@inline
def _point(k: int, positions: np.ndarray, indices: np.ndarray, i: int) -> Vector:
    return positions[indices[i, k], 0], positions[indices[i, k], 1], positions[indices[i, k], 2]


@inline
def _table_entry(k: int, table: np.ndarray, i: int) -> Real:
    return table[i, k]


@functools.cache
def _value_kernel(function: Function, particles: int, parameters: int) -> Kernel:
    """Return a kernel that writes the value of each constraint.

    Its table has a spare column before the function's parameters, since `unrolled` can't make an empty tuple.
    """
    constraint = inline(function)
    width = parameters + 1

    @inline
    @named(f"value_of_{function.__name__}_{source_hash(function)}")
    def write_value(
        i: int, positions: np.ndarray, indices: np.ndarray, table: np.ndarray, C: np.ndarray
    ) -> None:
        points = unrolled(particles, _point, (positions, indices, i))
        row = unrolled(width, _table_entry, (table, i))
        C[i] = constraint(points, row[1:])[0]

    return Kernel(write_value, 10.0 * particles, cached=source_hash(function) is not None)


@dataclass(frozen=True, eq=False)
class Custom(Elements):
    """Constraints whose energy is C**2 / (2 * compliance). All else is derived from their `function`.

    The function may use `math`, and so can't run on NumPy's columns. That is why the energy and the stiffness
    here are not the defaults.

    Attributes:
        parameters: A row of numbers for each constraint.
        function: `function(points, parameters)` returns C, and its gradient for each point.
        is_inequality: Whether there is no energy while C is positive.
    """

    compliance: np.ndarray
    parameters: np.ndarray
    function: Function
    is_inequality: bool = False

    adjustable = ("parameters",)

    @property
    def name(self) -> str:
        return f"{self.function.__name__}s"

    @property
    def _num_particles(self) -> int:
        return self.indices.shape[1]

    @property
    def _num_parameters(self) -> int:
        return self.parameters.shape[1]

    def _compilable_function(self) -> Function:
        """Return the function if it is ours, and otherwise a copy with its globals as they are at present."""
        return self.function if source_hash(self.function) else snapshot(self.function)

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        values = np.column_stack([stiffness_of(self.compliance), self.parameters])
        potential = scalar_potential(self._compilable_function(), self._num_particles, self.is_inequality)
        yield Potentials(potential, self.indices, values)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        function = self._compilable_function()
        kind = scalar_constraint(function, self._num_particles, self._num_parameters, self.is_inequality)
        yield Constraints(kind, self.indices, np.column_stack([self.compliance, self.parameters]))

    def corners(self, points: np.ndarray, slots: Iterable[int] | None = None) -> Iterator[Corners]:
        """Return the corners at those `slots` of each row, by default at all."""
        values = np.column_stack([stiffness_of(self.compliance), self.parameters])
        function = self._compilable_function()
        for slot in slots or range(self._num_particles):
            term = scalar_term(function, self._num_particles, self._num_parameters, self.is_inequality, slot)
            yield Corners(term, np.roll(self.indices, -slot, axis=1), values)

    def _evaluate_in_python(self, positions: np.ndarray, rows: slice) -> list[tuple[float, Vectors]]:
        """Return the value and the gradients of each constraint in `rows`. Padding takes the last point."""
        pairs = zip(positions[self.indices[rows]], self.parameters[rows], strict=True)
        return [self.function(tuple(map(tuple, points)), tuple(parameters)) for points, parameters in pairs]

    def _values(self, positions: np.ndarray) -> np.ndarray:
        """Return C for every constraint."""
        count = len(self.indices)
        if count <= _FEW:
            return np.array([C for C, _ in self._evaluate_in_python(positions, slice(None))], float)
        kernel = _value_kernel(self._compilable_function(), self._num_particles, self._num_parameters)
        positions = np.array(positions, float, order="C")
        indices = np.array(self.indices, np.int64, order="C")
        table = np.ascontiguousarray(np.column_stack([self.compliance, self.parameters]))
        C = np.empty(count)
        launch("cpu", kernel.over(0, count, positions, indices, table, C))
        return C

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        C = self._values(positions)
        if self.is_inequality:
            C = np.minimum(C, 0)
        return float(np.sum(C**2 / self.with_rigid_compliance(np.inf).compliance) / 2)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return the mean squared gradient over each compliance. Python is slow, so it takes a sample."""
        sample = slice(None, None, 1 + len(self.indices) // _SAMPLE_SIZE)
        gradients = [dC_dx for _, dC_dx in self._evaluate_in_python(points, sample)]
        return np.nan_to_num(np.square(gradients)).sum(axis=2).mean() / self.compliance

    def anchors(self) -> np.ndarray:
        return self.indices[:, 0]


class ScalarElements(Elements):
    """A kind whose elements are each one scalar constraint. It writes only `as_custom`."""

    @abstractmethod
    def as_custom(self, points: np.ndarray) -> Custom:
        """Return the same elements as a constraint function and its parameters."""

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        return self.as_custom(points).potentials(points)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        return self.as_custom(points).constraints(points)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        return self.as_custom(points).corners(points)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return self.as_custom(points).energy(points, positions)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return self.as_custom(points).stiffness(points)
