"""The stages of a step of XPBD or VBD, in the order in which they run.

Nothing here does any work. Each stage returns its launches, which are prepared once and started at every
step. What differs between substeps is worked out on the device from the substep counter, so all but the
first few are one loop, and the program's size doesn't grow with their number.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.kernels import Launch, Repeat
from ..contact.colliders import Colliders
from ..contact.contacts import Contacts
from ..contact.counts import ALL
from ..contact.projection import Projection, Workspace
from ..particles.counter import Counter, counting
from ..particles.particles import Particles
from ..particles.ramps import Ramps
from ..running.journal import Journal
from .iterates import Residuals
from .loads import ExplicitLoads
from .summed import ExplicitSummed


class Sweeps(NamedTuple):
    """The part of a substep that is XPBD's or VBD's own.

    Attributes:
        before: Launches that improve the first guess.
        iterations: The launches of each sweep of a substep.
        after: Launches that learn, from where the sweeps ended, for the next substep's guess.
    """

    before: list[Launch]
    iterations: list[list[Launch]]
    after: list[Launch]


@dataclass
class Stages:
    """The components that take part in a step. Those that a simulation doesn't have are None."""

    counter: Counter
    particles: Particles
    sweeps: Sweeps
    ramps: Ramps
    colliders: Colliders
    contacts: Contacts | None
    workspace: Workspace | None
    loads: ExplicitLoads | None
    summed: ExplicitSummed | None
    residuals: Residuals | None
    journal: Journal | None

    def __post_init__(self) -> None:
        device = self.particles.device
        self._counter = self.counter.array
        self._projection = None
        if self.contacts and self.workspace:
            self._projection = Projection(
                self.contacts, self.workspace, self.particles, self.colliders, self.counter
            )
        self._no_limit = to_device(np.array([ALL], np.int64), device)
        self._no_mask = to_device(np.array([], np.int64), device)

    def step(self) -> list[Launch | Repeat]:
        """Return the launches of a whole step."""
        launches: list[Launch | Repeat] = [*self._back_up_state(), *self._clear_contact_forces()]
        launches += self.colliders.forget_clear_balls()
        # The loop's turn is a stride: the substeps between two places where an interval of contact may end.
        stride = self._projection.stride if self._projection else 1
        later_strides = (self.counter.total - 1) // stride
        launches += self._stride(self.counter.total - later_strides * stride, starts_step=True)
        launches.append(Repeat(self._stride(stride, starts_step=False), later_strides))
        launches += self._update_velocities()
        return launches

    def _stride(self, substeps: int, starts_step: bool) -> list[Launch]:
        """Return the launches of so many substeps, given whether they are the step's first."""
        launches = []
        for k in range(substeps):
            is_first = starts_step and k == 0
            launches += self._substep(is_first, starts_stride=k == 0, ends_stride=k == substeps - 1)
        return launches

    def _substep(self, is_first: bool, starts_stride: bool, ends_stride: bool) -> list[Launch]:
        """Return the launches of one substep, given whether it is the step's first."""
        launches = self._count_substep(is_first)
        launches += self._move_colliders(is_first)
        launches += self._ramp_parameters()
        launches += self._apply_loads(is_first)
        launches += self._apply_summed()
        launches += self._predict(is_first)
        launches += self._guess()
        for iteration in range(len(self.sweeps.iterations)):
            launches += self._sweep(iteration)
            launches += self._collide_particles(iteration)
            if starts_stride and iteration == 0:
                launches += self._list_contacts(is_first)
            launches += self._push_contacts(iteration, starts_stride)
            if ends_stride and self._is_last(iteration):
                launches += self._guard()
            launches += self._record_residual(iteration)
        launches += self._learn()
        return launches

    def _back_up_state(self) -> list[Launch]:
        """Copy the state, unless an earlier step that the host has not looked at did."""
        return self.journal.back_up if self.journal else []

    def _clear_contact_forces(self) -> list[Launch]:
        """Zero the sums from which `contact_force` and `held` are read."""
        return [
            *self.colliders.clear_total_corrections(),
            *(self._projection.begin_step() if self._projection else []),
        ]

    def _count_substep(self, is_first: bool) -> list[Launch]:
        """Count down the substeps that are left, in the step and in the interval of contact."""
        of_interval = self._projection.begin_substep() if self._projection else []
        return [counting(self._counter, is_first), *of_interval]

    def _move_colliders(self, is_first: bool) -> list[Launch]:
        """Bring the colliders to their poses at the substep's end. The host has set those of the first."""
        return [] if is_first else [self.colliders.move_to_next_poses(self._counter)]

    def _ramp_parameters(self) -> list[Launch]:
        """Set the parameters that change with time, such as the length of a closing seam."""
        return self.ramps.launches(self._counter)

    def _apply_loads(self, is_first: bool) -> list[Launch]:
        """Add pressure and wind to the particles' accelerations, or leave the last ones there."""
        return self.loads.launches(self._counter, is_first) if self.loads else []

    def _apply_summed(self) -> list[Launch]:
        """Add the pull of tendons, and the pressure in rubber, to the particles' accelerations."""
        return self.summed.launches if self.summed else []

    def _predict(self, is_first: bool) -> list[Launch]:
        """Turn the last substep's corrections into velocity, and move on by inertia and external forces."""
        accelerations = self.summed.accelerations if self.summed else self.particles.acceleration_rows
        return self.particles.predicting(self._counter, is_first, accelerations)

    def _guess(self) -> list[Launch]:
        """Move to where the sweeps should start, and note that place if residuals are recorded."""
        return [*self.sweeps.before, *(self.residuals.start() if self.residuals else [])]

    def _is_last(self, iteration: int) -> bool:
        return iteration == len(self.sweeps.iterations) - 1

    def _sweep(self, iteration: int) -> list[Launch]:
        """Solve for the material, one color after another."""
        return self.sweeps.iterations[iteration]

    def _collide_particles(self, iteration: int) -> list[Launch]:
        """Push the particles out of the analytic colliders, with friction."""
        launches = self.colliders.push_particles_out(iteration == 0, self._no_mask)
        # With a limit, these are the same CUDA kernels as those between the passes of contacts.
        return [launch.up_to(self._no_limit, 0) for launch in launches]

    def _list_contacts(self, is_first: bool) -> list[Launch]:
        """If an interval begins, choose its length and list the contacts between surfaces along it."""
        return self._projection.begin_interval(starts_step=is_first) if self._projection else []

    def _push_contacts(self, iteration: int, starts_stride: bool) -> list[Launch]:
        """Push the listed contacts apart, with friction."""
        return self._projection.push(self._is_last(iteration), starts_stride) if self._projection else []

    def _guard(self) -> list[Launch]:
        """If the interval ends, see that no surfaces have crossed in it."""
        return self._projection.end_interval() if self._projection else []

    def _record_residual(self, iteration: int) -> list[Launch]:
        """Measure how far this iteration moved the particles."""
        return [self.residuals.record(self._counter, iteration)] if self.residuals else []

    def _learn(self) -> list[Launch]:
        """Take from where the sweeps ended what the next substep's guess needs."""
        return self.sweeps.after

    def _update_velocities(self) -> list[Launch]:
        """Turn the last substep's corrections into velocity, and look for particles that have blown up."""
        return [self.particles.finishing()]
