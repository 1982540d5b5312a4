"""Constraints that are just a value and its gradients, such as a user's own."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import unrolled
from ...runtime.kernels import Kernel
from ...runtime.programs import launch
from ...runtime.snapshots import snapshot
from .corners import Corners, scalar_term, stiffness_of
from .kind import Elements, stored
from .potential import Potentials, scalar_potential
from .projection import Constraints, scalar_constraint

_FEW = 200  # Plain Python takes these in less time than loading compiled code does.


@inline
def _point(k: int, positions: np.ndarray, indices: np.ndarray, i: int) -> Any:
    return positions[indices[i, k], 0], positions[indices[i, k], 1], positions[indices[i, k], 2]


@inline
def _parameter(k: int, parameters: np.ndarray, i: int) -> Any:
    return parameters[i, k]


@functools.cache
def _evaluating(function: Function, particles: int, count: int) -> Kernel:
    evaluate, width = inline(function), count + 1  # A column to spare, since a tuple can't be empty.

    @inline
    @named(f"value_of_{function.__name__}_{source_hash(function)}")
    def value(i: int, positions: np.ndarray, indices: np.ndarray, parameters: np.ndarray, out: Any) -> None:
        points = unrolled(particles, _point, (positions, indices, i))
        out[i] = evaluate(points, unrolled(width, _parameter, (parameters, i))[1:])[0]

    return Kernel(value, 10.0 * particles, cached=source_hash(function) is not None)


@dataclass(frozen=True, eq=False)
class Custom(Elements):
    """The energy is value**2 / (2 * compliance), where `function(points, parameters)` gives the value.

    An inequality has none while the value is positive.
    """

    compliance: np.ndarray
    parameters: np.ndarray
    function: Function
    is_inequality: bool = False

    @property
    def name(self) -> str:
        return f"{self.function.__name__}s"

    def _compilable(self) -> tuple[Function, int, int, bool]:
        function = self.function if source_hash(self.function) else snapshot(self.function)
        return function, self.indices.shape[1], self.parameters.shape[1], self.is_inequality

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        values, table = np.empty(len(self.indices)), np.column_stack([self.compliance, self.parameters])
        if len(values) <= _FEW:
            rows = zip(positions[self.indices], self.parameters, strict=True)
            values[:] = [self.function(tuple(map(tuple, own)), tuple(numbers))[0] for own, numbers in rows]
        else:  # Padding is -1, which takes the last row.
            args = np.array(positions, float, order="C"), np.array(self.indices, np.int64, order="C")
            evaluating = _evaluating(*self._compilable()[:3])
            launch("cpu", evaluating.over(0, len(values), *args, np.ascontiguousarray(table), values))
        return stored(np.minimum(values, 0) if self.is_inequality else values, self.compliance)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        values = np.column_stack([self.compliance, self.parameters])
        yield Constraints(scalar_constraint(*self._compilable()), self.indices, values)

    def corners(self, points: np.ndarray, slots: Iterable[int] | None = None) -> Iterator[Corners]:
        values = np.column_stack([stiffness_of(self.compliance), self.parameters])
        for slot in slots or range(self.indices.shape[1]):
            yield Corners(
                scalar_term(*self._compilable(), slot), np.roll(self.indices, -slot, axis=1), values
            )

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        values = np.column_stack([stiffness_of(self.compliance), self.parameters])
        yield Potentials(scalar_potential(*self._compilable()), self.indices, values)

    def anchors(self) -> np.ndarray:
        return self.indices[:, 0]

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """Plain Python is slow, so a sample of the gradients stands for all."""
        some = slice(None, None, 1 + len(self.indices) // 101)
        rows = zip(points[self.indices[some]], self.parameters[some], strict=True)
        slopes = [self.function(tuple(map(tuple, own)), tuple(values))[1] for own, values in rows]
        return np.nan_to_num(np.square(slopes)).sum(axis=2).mean() / self.compliance
