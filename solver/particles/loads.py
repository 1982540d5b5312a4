"""Sums pressure and wind at the particles. Each gathers from its own triangles, so no atomic is needed."""

import functools
from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.rows import stable_order
from ...runtime.compiling import inline, named, source_hash
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row, unrolled
from ...runtime.kernels import Kernel, Launch
from ...runtime.kinds import DeviceArray, Real, i64
from ..elements.corners import Response, added
from ..elements.load import Load, Loads
from ..elements.tuples import zero_like
from ..model.model import Model
from ..vectors import Vector, subtract
from .particles import Particles, narrowed
from .rows import vector_at

SUMS = 12
"""A particle's force, and its damping's upper triangle, are nine numbers and take three rows of four."""

# A triangle's three corners, each followed by the other two in their order around it.
_ROTATIONS = [[0, 1, 2], [1, 2, 0], [2, 0, 1]]


class Fans(NamedTuple):
    """The fan of loaded triangles around each particle.

    Attributes:
        starts: Each particle's first corner, and then the number of corners.
        corners: A row of four for each corner: the offsets of its triangle's next two particles, where the
            triangle's parameters start in `values`, and padding.
        values: The load's parameters for one triangle after another.
    """

    starts: DeviceArray
    corners: DeviceArray
    values: DeviceArray


@inline
def value_of(k: int, values: DeviceArray, first: int) -> Real:
    """Return parameter k of the triangle whose parameters start at `first`."""
    return values[first + k]


@inline
def corner_of(corner: int, own: Vector, fans: Fans, points: DeviceArray) -> tuple[Vector, Vector, int]:
    """Return a triangle's two edges from its corner at `own`, and where its parameters start."""
    second, third, first_value, _ = load_row(fans.corners, 4 * corner)
    edge1 = subtract(load_row(points, second)[:3], own)
    edge2 = subtract(load_row(points, third)[:3], own)
    return edge1, edge2, i64(first_value)


@inline
def sums_of(i: int, sums: DeviceArray) -> Response:
    """Return the force on particle i, and then the upper triangle of its damping."""
    first = SUMS * i
    return load_row(sums, first) + load_row(sums, first + 4) + load_row(sums, first + 8)[:1]


@functools.cache
def _gathering(load: Load) -> Kernel:
    """Return the kernel that sums one kind of load over a particle's fan."""
    respond = load.respond
    num_parameters = load.parameters

    @inline
    @named(f"gather_{load.name}_{source_hash(respond)}")
    def gather(
        i: int, fans: Fans, points: DeviceArray, velocities: DeviceArray, sums: DeviceArray, is_first: bool
    ) -> None:
        """Add this load to a particle's sums, which start from zero if it is the first load."""
        own = vector_at(points, i)
        velocity = vector_at(velocities, i)
        total = unrolled(9, zero_like, (own[0],)) if is_first else sums_of(i, sums)
        for corner in range(i64(fans.starts[i]), i64(fans.starts[i + 1])):
            edge1, edge2, first_value = corner_of(corner, own, fans, points)
            parameters = unrolled(num_parameters, value_of, (fans.values, first_value))
            total = added(total, respond(edge1, edge2, velocity, parameters))
        store_row(sums, SUMS * i, total[:4])
        store_row(sums, SUMS * i + 4, total[4:8])
        sums[SUMS * i + 8] = total[8]

    return Kernel(gather, cost=12.0 * num_parameters + 15)


def loads_of(model: Model) -> list[Loads]:
    """Return the model's pressures and winds, without any that act on no triangle."""
    return [loads for part in model.parts for loads in part.loads(model.points) if len(loads.indices)]


class Gatherer:
    """A model's loads on the solver's device.

    Attributes:
        fans: Each kind of load, paired with the triangles that it acts on.
    """

    def __init__(self, model: Model, particles: Particles) -> None:
        self._particles = particles
        self.fans = [(loads.load, self._fans_of(loads)) for loads in loads_of(model)]

    def _values_of(self, loads: Loads) -> np.ndarray:
        return narrowed(loads.values, self._particles.dtype, f"the {loads.load.name}").ravel()

    def _fans_of(self, loads: Loads) -> Fans:
        """Return the corners of the loaded triangles, sorted by particle."""
        particles = self._particles
        corners = particles.rank[loads.indices[:, _ROTATIONS].reshape(-1, 3)]
        owners = corners[:, 0].copy()
        order = stable_order(owners, particles.count)
        table = np.zeros((len(order), 4), np.uint32)
        table[:, :2] = 4 * corners[order, 1:]
        table[:, 2] = order // 3 * loads.load.parameters
        starts = np.append(0, np.cumsum(np.bincount(owners, minlength=particles.count)))
        return Fans(
            starts=to_device(starts, particles.device),
            corners=to_device(table.ravel(), particles.device),
            values=to_device(self._values_of(loads), particles.device),
        )

    def update(self, model: Model) -> None:
        """Take the values of a model that has the same loads on the same triangles."""
        # All are checked before any is assigned, so that an error changes nothing.
        new_values = [self._values_of(loads) for loads in loads_of(model)]
        for (_, fans), values in zip(self.fans, new_values, strict=True):
            assign(fans.values, values)

    def rows(self, width: int = 4) -> DeviceArray:
        """Return an array of zeros with `width` numbers for each particle."""
        particles = self._particles
        return to_device(np.zeros(width * (particles.count + 1), particles.dtype), particles.device)

    def launches(
        self, points: DeviceArray, velocities: DeviceArray, sums: DeviceArray, has_energy: bool | None = None
    ) -> list[Launch]:
        """Return the launches that write `sums`: of all the loads, or of those with or without an energy."""
        launches: list[Launch] = []
        for load, fans in self.fans:
            if has_energy is None or has_energy == (load.couple is not None):
                is_first = not launches
                launches.append(
                    _gathering(load).over(0, self._particles.count, fans, points, velocities, sums, is_first)
                )
        return launches
