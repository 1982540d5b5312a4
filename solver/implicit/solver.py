"""The Implicit class."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...arrays.arguments import real_number, unsettable, whole_number
from ...runtime.kinds import Device
from ...runtime.programs import prepare
from ..building import Settings
from ..contact.shapes import Collider
from ..errors import SimulationError
from ..model.model import Model
from ..particles.counter import new_counter
from ..particles.particles import Particles
from ..particles.ramps import Ramps
from ..simulation import Simulation
from .stepper import Stepper

_MOST_CUTS = 4
_INTEGRATORS = ("euler", "bdf2")


def checked_tolerance(tolerance: Any) -> float:
    if (number := real_number(tolerance, "tolerance")) >= 1:
        raise ValueError(f"tolerance is a share of the load, and must be below 1, not {tolerance}")
    return number


class Implicit(Simulation):
    """Solves each step to a tolerance, by Newton's method and multigrid, however stiff or fine the model is.

    A step that misses the tolerance is cut in half, down to a sixteenth, with a ConvergenceWarning if even
    that misses. The state, and the arguments not listed here, are as for XPBD.

    Args:
        tolerance: The most that `error` may be.
        integrator: "euler", which damps what a step is too long to follow, or "bdf2", which keeps vibrations
            alive. It and `tolerance` may be changed between steps.
        substeps: Each `step` is cut into this many, to follow fast motion more closely.
        dtype: That of the arrays that you read. The work is always in float64.

    >>> from colorsweep.meshes import beam
    >>> from colorsweep.solver import soft_body
    >>> mesh = beam(6, 2, 2)
    >>> sim = Implicit(soft_body(mesh, young=1e9, pins=mesh.points[:, 0] == 0))
    >>> sim.step(1 / 60)
    >>> sim.error <= sim.tolerance
    True
    """

    _parts = (*Simulation._parts, "_stepper")
    _compiled = (*Simulation._compiled, "_clear", "_ease")

    def __init__(
        self,
        model: Model,
        *,
        tolerance: float = 0.01,
        integrator: str = "euler",
        substeps: int = 1,
        gravity: ArrayLike = (0.0, -9.81, 0.0),
        damping: float = 0.0,
        material_damping: float = 0.0,
        colliders: Iterable[Collider] = (),
        self_collision: float | None = None,
        self_friction: float | None = None,
        device: str = "cpu",
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.tolerance, self.integrator = tolerance, integrator
        self._substeps, self._error = whole_number(substeps, "substeps", 1), 0.0
        super().__init__(
            model,
            Settings(colliders, device, dtype, self_collision, self_friction),
            gravity,
            damping,
            material_damping,
        )

    iterations = unsettable("XPBD and VBD do")

    def _build(self, device: Device) -> None:
        model = self._solved
        self._particles = particles = Particles(model, device, np.dtype(float), model.structure.links)
        particles.dtype_read = self._settings.dtype
        self._build_contacts(1)
        self._stepper = Stepper(model, particles, self._colliders, self._contacts)
        self._clear = prepare(device, *self._colliders.clearing())
        self._loads, self._ramps = (
            self._stepper.objective.loads,
            Ramps(self._stepper.objective.assembly.ramps, particles),
        )
        self._ease = prepare(device, *self._ramps.launches(new_counter(1, device)))
        if self._moored is not None:
            self._hold_pins()

    def _takes_late_pins(self) -> bool:
        """Pairs of surfaces tell a pin by its place in the order."""
        return self._contacts is None

    def _notice_pins(self) -> None:
        self._stepper.forget(False)
        self._stepper.objective.hessian.step = 0.0  # So it is assembled again.

    def _layout_for(self, model: Model) -> dict[str, Any]:
        return {"_moored": None}

    def _become(self, starts_afresh: bool, **attributes: Any) -> None:
        super()._become(starts_afresh or self._moored is not None, **attributes | {"_moored": None})

    def _set_time(self, time: float) -> None:
        self._ramps.set_clock(time, 0.0)
        self._ease()

    @property
    def tolerance(self) -> float:
        return self._tolerance

    @tolerance.setter
    def tolerance(self, tolerance: float) -> None:
        self._tolerance = checked_tolerance(tolerance)

    @property
    def integrator(self) -> str:
        return self._integrator

    @integrator.setter
    def integrator(self, integrator: str) -> None:
        if integrator not in _INTEGRATORS:
            raise ValueError(f"integrator must be 'euler' or 'bdf2', not {integrator!r}")
        self._integrator = integrator

    @property
    def error(self) -> float:
        """How far the last step was from converged: its unbalanced force, as a share of the load borne."""
        return self._error

    def _note_placement(self, is_moved: bool = True) -> None:
        self._stepper.forget(is_moved)

    def _advance(self, dt: float) -> None:
        self._particles.configure(dt, 0.0, self._gravity)
        count, self._error = self._substeps, 0.0
        self._clear()
        if self._stepper.surfaces:
            self._stepper.surfaces.begin_step(dt)
        for substep in range(count):
            self._go(dt, substep / count, (substep + 1) / count, _MOST_CUTS)
        if self._error > self._tolerance:
            self._warn_once(
                f"Implicit missed its tolerance of {self._tolerance:g} at {self.time:.3g} s, with an error "
                f"of {self._error:.2g}, even in steps of {dt / count / 2**_MOST_CUTS:.2g} s; use more "
                "substeps or a larger tolerance"
            )

    def _go(self, dt: float, first: float, last: float, cuts: int) -> None:
        """From one share of the step to another."""
        self._colliders.place(first, last)
        self._set_time(self.time + dt * last)
        duration, share = dt * (last - first), (last - first) / (1 - first)
        error = self._stepper.solve(
            duration, share, self._damping, self._integrator == "bdf2", self._tolerance
        )
        is_unsafe = self._stepper.surfaces and not self._stepper.surfaces.is_safe and cuts > _MOST_CUTS - 2
        if (is_unsafe or not error <= self._tolerance) and cuts:
            self._go(dt, first, (first + last) / 2, cuts - 1)
            self._go(dt, (first + last) / 2, last, cuts - 1)
        elif not error <= self._tolerance and (lost := self._blown_copies(self._stepper.objective.blown)):
            self._freeze(lost)
            self._particles.configure(dt, 0.0, self._gravity)
            if self._stepper.surfaces:
                self._stepper.surfaces.begin_step(dt)
            self._go(dt, first, last, cuts)
        elif math.isfinite(error):
            self._stepper.arrive(dt / self._substeps)
            self._error = max(self._error, error)
        else:
            raise SimulationError(
                f"the energy is not finite at {self.time:.3g} s; check that the units are SI, that no "
                "pressure is more than its walls can bear, and what your own constraints return"
            )

    def _require_sound(self) -> None:
        """A step has raised already."""
