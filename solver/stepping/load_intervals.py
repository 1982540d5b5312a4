"""For how many substeps pressure and wind may be held, which is chosen on the device at each evaluation.

A load acts on a particle as a damper, since drag falls with speed, and as a spring, since the force turns
with the faces. Both are far slower than the material, and an interval is a small share of their time scales.
"""

import functools
import math

import numpy as np

from ...arrays import to_device
from ...runtime.compiling import inline, named, source_hash
from ...runtime.devices import assign
from ...runtime.intrinsics import atomic_max, like, load_row, unrolled
from ...runtime.kernels import Kernel, Launch, kernel
from ...runtime.kinds import DeviceArray, i64
from ..contact.counts import ALL
from ..elements.geometry import areas, distances
from ..elements.load import Load, Loads
from ..model.model import Model
from ..particles.counter import LEFT
from ..particles.loads import Fans, Gatherer, loads_of, value_of
from ..particles.particles import Particles
from ..particles.rows import INVERSE_MASS, STEP, ParticleRows, vector_at
from ..vectors import ONE
from .substeps import LONGEST_SUBSTEP

# The most that an interval may be, times the rate at which drag stops a particle.
_DAMPING_LIMIT = np.float32(0.15)
# The same for the angular frequency at which the load alone would swing a particle.
_PHASE_LIMIT = np.float32(0.2)
# Nothing foresees an impact, so the loads are looked at again after this many seconds at most.
_LONGEST_INTERVAL = 1 / 480
# Only the damping that comes of a substep's length keeps held forces from feeding the material's vibrations.
# It does if (omega * interval)**2 is under 24 / substeps held, so this leaves a wide margin.
_MOST_SUBSTEPS_HELD = 32

# The entries of a schedule.
_GATE = 0  # ALL in a substep that evaluates the loads, and 0 in the others.
_MOST = 1  # The longest interval that the host allows, in substeps.
_SHORTFALL = 2  # By how many substeps the fastest particle needs the present interval to be shorter.
_BEGAN = 3  # The substeps that were left in the step when the present interval began.
LAST_INTERVAL = 4
"""The entry with the substeps of the interval before the present one, or 0 in a step's first interval."""
_SCHEDULE_SIZE = 5


@inline
def interval_of(schedule: DeviceArray) -> int:
    """Return the substeps of the present interval. It ends with the step, as the user may then change all."""
    return min(schedule[_MOST] - schedule[_SHORTFALL], schedule[_BEGAN])


@kernel(cost=1)
def _open_gate_if_due(_: int, schedule: DeviceArray, counter: DeviceArray, is_first: bool) -> None:
    """Begin an interval if the last one is over."""
    elapsed = 0 if is_first else schedule[_BEGAN] - counter[LEFT]
    is_due = is_first or elapsed >= interval_of(schedule)
    schedule[_GATE] = ALL if is_due else 0
    if is_due:
        schedule[LAST_INTERVAL] = elapsed
        schedule[_BEGAN] = counter[LEFT]
        schedule[_SHORTFALL] = 0


@functools.cache
def _shortening(load: Load) -> Kernel:
    """Return the kernel that shortens the interval to the time scales of one kind of load."""
    strength = load.strength
    num_parameters = load.parameters

    @inline
    @named(f"shorten_for_{load.name}_{source_hash(strength)}")
    def shorten(
        i: int, particles: ParticleRows, fans: Fans, sizes: DeviceArray, schedule: DeviceArray
    ) -> None:
        """Shorten the interval if a particle needs that. The first triangle of its fan stands for all."""
        first_corner = i64(fans.starts[i])
        if first_corner == fans.starts[i + 1]:
            return
        _, _, first_value, _ = load_row(fans.corners, 4 * first_corner)
        parameters = unrolled(num_parameters, value_of, (fans.values, i64(first_value)))
        pressure, pressure_per_speed = strength(vector_at(particles.velocities, i), parameters)
        inverse_mass = particles.positions[4 * i + INVERSE_MASS]
        damping_rate = inverse_mass * pressure_per_speed * sizes[2 * i]
        frequency = math.sqrt(inverse_mass * pressure * sizes[2 * i + 1])
        share_of_limit = particles.settings[STEP] * max(
            damping_rate / _DAMPING_LIMIT, frequency / _PHASE_LIMIT
        )
        if share_of_limit * like(share_of_limit, schedule[_MOST]) > ONE:
            atomic_max(schedule, _SHORTFALL, schedule[_MOST] - max(i64(ONE / share_of_limit), 1))

    return Kernel(shorten, cost=5)


def _fan_sizes(loads: Loads, model: Model, particles: Particles) -> DeviceArray:
    """Return a third of the area of each particle's fan at rest, and a third of the length of its rim.

    A pressure times the first is the particle's force. Times the second, it bounds that force's stiffness.
    """
    triangles = loads.indices
    owners = particles.rank[triangles.ravel()]
    opposite_edges = triangles[:, [[1, 2], [2, 0], [0, 1]]].reshape(-1, 2)
    area = np.bincount(owners, np.repeat(areas(model.points, triangles), 3), particles.count)
    rim = np.bincount(owners, distances(model.points, opposite_edges), particles.count)
    return to_device((np.column_stack([area, rim]) / 3).astype(particles.dtype).ravel(), particles.device)


class LoadIntervals:
    """The intervals between evaluations of a model's loads. No step depends on those of the last.

    Attributes:
        schedule: The present interval on the device, which `interval_of` reads.
    """

    def __init__(self, model: Model, particles: Particles, gatherer: Gatherer) -> None:
        self.schedule = to_device(np.zeros(_SCHEDULE_SIZE, np.int64), particles.device)
        self._most = 0
        self.configure(math.inf)
        self._shorten = [
            _shortening(load).over(
                0,
                particles.num_free,
                particles.rows,
                fans,
                _fan_sizes(loads, model, particles),
                self.schedule,
            )
            for loads, (load, fans) in zip(loads_of(model), gatherer.fans, strict=True)
        ]

    def configure(self, substep: float) -> None:
        """Take the length of a substep. One that is longer than "auto" ever takes has its own loads."""
        most = 1
        if substep <= LONGEST_SUBSTEP * (1 + 1e-9):
            most = int(min(_LONGEST_INTERVAL / substep + 1e-9, _MOST_SUBSTEPS_HELD))
        if most != self._most:
            schedule = np.zeros(_SCHEDULE_SIZE, np.int64)
            schedule[_MOST] = most
            assign(self.schedule, schedule)
            self._most = most

    def when_due(self, evaluation: list[Launch], counter: DeviceArray, is_first: bool) -> list[Launch]:
        """Return a substep's launches, which choose an interval and run `evaluation` if the last is over."""
        gated = [launch.up_to(self.schedule, _GATE) for launch in [*self._shorten, *evaluation]]
        return [_open_gate_if_due.over(0, 1, self.schedule, counter, is_first), *gated]
