"""Extended position-based dynamics, with substeps (Macklin et al. 2019)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..arrays.arguments import real_number, whole_number
from ..arrays.devices import Array, checked_device, host_view
from ..arrays.kernels import program
from ..arrays.rows import stable_order
from ..coloring import Coloring, color_constraints
from .batches import Batch
from .model import Constraints, Model
from .particles import Particles, SimulationError


def _colored(part: Constraints, particles: Particles) -> tuple[Batch, Coloring]:
    indices = np.append(particles.rank, particles.spare)[part.indices]
    nearby = stable_order(indices.min(axis=1), particles.spare + 1)
    fixed = np.arange(particles.num_free, particles.spare + 1)
    coloring = color_constraints(indices[nearby], static=fixed, balance=None)
    in_model_order = np.empty_like(coloring.colors)
    in_model_order[nearby] = coloring.colors
    return Batch(part.kind, indices[nearby], part.values[nearby], coloring, particles), Coloring(
        in_model_order
    )


class XPBD:
    """Simulates a model. Colors run in turn, and the constraints of a color in parallel.

    Args:
        model: From `cloth`.
        substeps: Each `step` is cut into this many. They stiffen more than iterations do.
        iterations: Sweeps over all constraints in each substep.
        gravity: In m/s^2. It may be changed between steps, as may `damping`.
        damping: In 1/s: velocities decay as exp(-damping * t).
        device: "cpu" or "cuda". With no usable GPU, "cuda" raises DeviceError.
        dtype: float32 or float64.
        graph: On CUDA, replay each step as one CUDA graph. The result is the same without.

    >>> from colorsweep.meshes import grid
    >>> from colorsweep.solver import cloth
    >>> sim = XPBD(cloth(grid(8, 8, plane="xz"), pins=[0, 7]))
    >>> sim.step(1 / 60)
    >>> bool(sim.positions[-1, 1] < 0)
    True
    """

    def __init__(
        self,
        model: Model,
        *,
        substeps: int = 10,
        iterations: int = 1,
        gravity: ArrayLike = (0.0, -9.81, 0.0),
        damping: float = 0.0,
        device: str = "cpu",
        dtype: DTypeLike = np.float32,
        graph: bool = True,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"the solver takes a model from cloth(mesh), not a {type(model).__name__}")
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
        self._model = model
        self._substeps = whole_number(substeps, "substeps", 1)
        self._iterations = whole_number(iterations, "iterations", 1)
        self.gravity, self.damping, self.time = gravity, damping, 0.0
        self._particles = particles = Particles(model, checked_device(device), np.dtype(dtype))

        colored = [_colored(part, particles) for part in model.constraints]
        self.colorings = tuple(coloring for _, coloring in colored)
        sweeps = [
            launch
            for iteration in range(iterations)
            for batch, _ in colored
            for launch in batch.sweep(iteration == 0, iteration == iterations - 1)
        ]
        launches = [
            launch for left in range(substeps, 0, -1) for launch in (particles.advance(left), *sweeps)
        ]
        self._step = program([*launches, particles.finish()], particles.device, graph=graph)

    @property
    def model(self) -> Model:
        return self._model

    @property
    def gravity(self) -> Any:
        return self._gravity

    @gravity.setter
    def gravity(self, gravity: ArrayLike) -> None:
        array = host_view(gravity, "gravity")
        if array.shape != (3,) or not np.isfinite(array).all():
            raise ValueError(f"gravity must be three finite numbers, such as (0, -9.81, 0), not {array}")
        self._gravity = tuple(array.astype(float).tolist())

    @property
    def damping(self) -> float:
        return self._damping

    @damping.setter
    def damping(self, damping: float) -> None:
        self._damping = real_number(damping, "damping", zero=True)

    @property
    def positions(self) -> Array:
        """A copy of the (n, 3) positions, in the mesh's numbering, on the solver's device.

        Assign a whole array to move the particles at once, pins included.
        """
        self._require_sound()
        return self._particles.positions()

    @positions.setter
    def positions(self, positions: ArrayLike) -> None:
        self._particles.set_positions(positions)

    @property
    def velocities(self) -> Array:
        """A copy of the (n, 3) velocities, like `positions`."""
        self._require_sound()
        return self._particles.velocities()

    @velocities.setter
    def velocities(self, velocities: ArrayLike) -> None:
        self._particles.set_velocities(velocities)

    def move_pins(self, positions: ArrayLike) -> None:
        """Move `model.pins` to these positions, at an even speed over the next step."""
        self._particles.set_pin_targets(positions)

    def step(self, dt: float = 1 / 60) -> None:
        """Advance by `dt` seconds.

        Raises:
            SimulationError: If the simulation blew up. On CUDA a step doesn't wait for the GPU,
                so it is the next reading of `positions` or `velocities` that raises.
        """
        self._particles.configure(real_number(dt, "dt") / self._substeps, self._damping, self._gravity)
        self._step()
        self.time += dt
        if self._particles.device == "cpu":
            self._require_sound()

    def _require_sound(self) -> None:
        if self._particles.has_blown_up():
            raise SimulationError(
                f"the simulation blew up within {self.time:.3g} s; use more substeps (now {self._substeps}), "
                "a smaller time step, softer bending or more damping, and check that the units are SI"
            )
