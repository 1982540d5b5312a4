"""The public face of all solvers. It checks what the user gives, and leaves the work to its `Runner`."""

import os
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import to_device, to_host
from ..arrays.arguments import real_number
from ..arrays.rows import frozen
from ..runtime.kinds import Array
from ..runtime.recording import refuse_while_recording
from .checkpoints.checkpoint import Checkpoint
from .checkpoints.checks import check_values
from .checkpoints.writing import require_npz, write_checkpoint
from .contact.shapes import Collider, lineage_of, set_lineage
from .model.changes import actuator_named, with_pins, with_setting
from .model.model import Model
from .model.results import energies_of, strains_of, stresses_of
from .running.results import contact_force, reactions, tendon_tensions
from .running.runner import PlanType, Runner

Value = TypeVar("Value")


class Setting(Generic[Value]):
    """An attribute of a solver that reads and changes the field of the same name in its `Settings`.

    A subclass may use the name before it calls the solver's constructor. Until then it is a plain attribute.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self.__doc__ = f"The constructor's `{name}`. It may be assigned between steps."

    def __get__(self, sim: Any, owner: type | None = None) -> Value:
        if sim is None:
            return self  # type: ignore[return-value]
        if "_runner" not in vars(sim) and self._name in vars(sim):
            return vars(sim)[self._name]
        return getattr(sim._runner.settings, self._name)

    def __set__(self, sim: Any, value: Any) -> None:
        if "_runner" in vars(sim):
            sim._runner.change_setting(self._name, value)
        else:
            vars(sim)[self._name] = value


class Solver(Generic[PlanType]):
    """The base of the solvers: a model in motion, with what can be read from it and changed in it."""

    method: ClassVar[str]
    """The solver's name: "XPBD", "VBD" or "Implicit"."""
    _plan_type: type[PlanType]
    _format_name: ClassVar[str]
    """The name under which a checkpoint knows the solver. A user's subclass inherits it."""

    def __init__(self, plan: PlanType) -> None:
        self._runner = Runner(plan)

    # Settings.

    gravity = Setting[Any]()
    damping = Setting[float]()
    material_damping = Setting[float]()
    colliders = Setting[tuple[Collider, ...]]()
    self_collision = Setting[float | None]()
    self_friction = Setting[float | None]()
    device = Setting[str]()
    dtype = Setting[np.dtype]()

    @property
    def substeps(self) -> int:
        """How many parts the last step had, or a first one of 1/60 s will have. It can't be assigned."""
        return self._runner.substeps

    # The model.

    @property
    def model(self) -> Model:
        """What is simulated. Assign another, of as many particles, to go on with its material and pins.

        One that differs only in the `parameters` of your own constraints costs no more than an upload.
        """
        return self._runner.model

    @model.setter
    def model(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, not a {type(model).__name__}")
        count = len(self.model.points)
        if len(model.points) != count:
            raise ValueError(
                f"the simulation has {count:,} particles, and this model has {len(model.points):,}"
            )
        self._runner.change_model(model)

    @property
    def pins(self) -> Any:
        """The model's pins. Assigning others holds them where they are, and makes a new `model`."""
        return self.model.pins

    @pins.setter
    def pins(self, pins: Any) -> None:
        self._runner.change_model(with_pins(self.model, pins))

    @property
    def pressure(self) -> Any:
        """The pressure in each of the model's chambers, in pascals."""
        return frozen(actuator_named(self.model, "pressure").setting)

    @pressure.setter
    def pressure(self, pascals: ArrayLike) -> None:
        self._runner.change_model(with_setting(self.model, "pressure", pascals))

    @property
    def wind(self) -> Any:
        """The velocity of the air, in m/s."""
        return frozen(actuator_named(self.model, "wind").setting)

    @wind.setter
    def wind(self, velocity: ArrayLike) -> None:
        self._runner.change_model(with_setting(self.model, "wind", velocity))

    @property
    def tendon_lengths(self) -> Any:
        """The meters at which each tendon is just slack, in the order in which they were added."""
        return frozen(actuator_named(self.model, "tendon").setting)

    @tendon_lengths.setter
    def tendon_lengths(self, lengths: ArrayLike) -> None:
        self._runner.change_model(with_setting(self.model, "tendon", lengths))

    # The state.

    @property
    def time(self) -> float:
        """The seconds simulated so far."""
        return self._runner.clock.time

    @time.setter
    def time(self, time: float) -> None:
        self._runner.clock.time = time

    @property
    def positions(self) -> Array:
        """A copy of the (n, 3) positions, in the mesh's numbering, on the solver's device.

        Assign a whole array to move the particles at once, pins included.
        """
        return self._runner.sound_plan.particles.positions()

    @positions.setter
    def positions(self, positions: ArrayLike) -> None:
        self._runner.set_positions(positions)

    @property
    def velocities(self) -> Array:
        """A copy of the (n, 3) velocities in m/s, which is read and assigned as `positions` is."""
        return self._runner.sound_plan.particles.velocities()

    @velocities.setter
    def velocities(self, velocities: ArrayLike) -> None:
        self._runner.plan.set_velocities(velocities)

    @property
    def forces(self) -> Array:
        """A copy of the (n, 3) external forces in newtons. They act until others are assigned."""
        return self._runner.plan.particles.forces()

    @forces.setter
    def forces(self, forces: ArrayLike) -> None:
        self._runner.plan.particles.set_forces(forces)

    # Stepping.

    def move_pins(self, positions: ArrayLike) -> None:
        """Move `model.pins` to these positions, at an even speed over the next step."""
        self._runner.plan.particles.set_pin_targets(positions)

    def move_collider(
        self,
        collider: Collider,
        position: ArrayLike | None = None,
        *,
        rotation: Any = None,
        points: ArrayLike | None = None,
    ) -> None:
        """Move one of the colliders evenly over the next step, dragging what touches it.

        `position` is where its center or point goes. `rotation`, about there, is a matrix or a SciPy
        Rotation from the collider's own axes. `points` are a MeshCollider's vertices, in those axes. None
        keeps any of them as it is.
        """
        self._runner.colliders.move(collider, position, rotation, points)

    def step(self, dt: float = 1 / 60) -> None:
        """Advance by `dt` seconds.

        Raises:
            SimulationError: If the simulation blew up. On CUDA, XPBD and VBD don't wait for the GPU,
                so it is the next reading of `positions` or `velocities` that raises.
        """
        refuse_while_recording("a step")
        self._runner.step(real_number(dt, "dt"))

    # Results.

    @property
    def error(self) -> float:
        """How far the last step was from converged: its unbalanced force, as a share of the load borne.

        At 0.1, stresses are off by about 10%; at 10, the material is roughly 10 times too soft. XPBD and
        VBD measure it in the last substep.
        """
        refuse_while_recording("reading a simulation")
        return self._runner.sound_plan.error()

    @property
    def frozen(self) -> tuple[int, ...]:
        """The `copies` that blew up, and were put back and stopped. New positions restart one."""
        return self._runner.sound_plan.layout.frozen_copies

    @property
    def strains(self) -> Array:
        """The (m, 3, 3) engineering strains in the world's axes, of each face of cloth or cell of a solid."""
        plan = self._runner.sound_plan
        return to_device(strains_of(plan.model, plan.particles.exact_positions()), self.device)

    @property
    def stresses(self) -> Array:
        """The (m, 3, 3) Cauchy stresses, ordered as `strains` are: in N/m for a face and in Pa for a cell."""
        plan = self._runner.sound_plan
        parts = plan.present_parts(plan.model)
        return to_device(stresses_of(plan.model, parts, plan.particles.exact_positions()), self.device)

    @property
    def reactions(self) -> Array:
        """The (n, 3) forces in newtons that the pins put on the body. They are zero for other particles."""
        return to_device(reactions(self._runner.sound_plan), self.device)

    @property
    def tendon_tensions(self) -> np.ndarray:
        """The pull of each tendon, in newtons. It is zero for one that is slack."""
        actuator_named(self.model, "tendon")
        return tendon_tensions(self._runner.sound_plan)

    @property
    def energies(self) -> dict[str, float]:
        """The "kinetic", "gravity", "elastic" and "pressure" energies in joules, from the model at rest."""
        plan = self._runner.sound_plan
        positions = plan.particles.exact_positions()
        velocities = to_host(plan.particles.velocities()).astype(float)
        parts = plan.present_parts(plan.solved_model)
        return energies_of(plan.solved_model, parts, positions, velocities, self.gravity)

    def contact_force(self, collider: Collider) -> np.ndarray:
        """Return the force in newtons that the model put on a collider, as a mean over the last step."""
        return contact_force(self._runner.sound_plan, collider)

    @property
    def held(self) -> np.ndarray:
        """The vertices whose motion was cut short in the last step, so that no surfaces would cross."""
        contacts = self._runner.sound_plan.contacts
        return contacts.held_vertices() if contacts else np.zeros(0, np.int64)

    def crossings(self) -> int:
        """Count the edges that pass through triangles, in the model or between it and a MeshCollider.

        It measures `positions` on the host, with or without `self_collision`.
        """
        positions = to_host(self.positions)
        self._runner.follow_colliders()
        return self._runner.plan.crossing_counter.count(positions)

    # Checkpoints, copies and pickles.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint as .npz, whole or not at all. `load_simulation` goes on from it."""
        save_with_record(self, path, None)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "snapshot": self._runner.snapshot(),
            # A collider's copy is a new collider, but in a copied simulation it stands for the original.
            "lineages": [lineage_of(collider) for collider in self.colliders],
            "attributes": _users_attributes(self),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        snapshot = state["snapshot"]
        for collider, lineage in zip(snapshot.settings.colliders, state["lineages"], strict=True):
            set_lineage(collider, lineage)
        vars(self).update(state["attributes"])
        self._runner = Runner.from_snapshot(self._plan_type, snapshot)


def _users_attributes(sim: Solver[Any]) -> dict[str, Any]:
    """Return the attributes that the user, or a subclass, has set on a simulation."""
    return {
        name: value
        for name, value in vars(sim).items()
        if name != "_runner" and not isinstance(getattr(type(sim), name, None), Setting)
    }


def save_with_record(sim: Solver[Any], path: str | os.PathLike[str], record: Any) -> None:
    """Write a checkpoint that also holds the caller's `record`, as the command's holds its frames."""
    require_npz(path)
    runner = sim._runner
    _ = runner.sound_plan  # A blow-up must not replace the last good checkpoint.
    runner.follow_colliders()  # As the next step would, so that the state fits the colliders.
    write_checkpoint(Checkpoint(sim._format_name, runner.snapshot(), _users_attributes(sim), record), path)


def resumed(solver: type[Solver[Any]], checkpoint: Checkpoint) -> Any:
    """Return a simulation that goes on from a checkpoint, once its state is known to fit its model."""
    for name in checkpoint.attributes:
        is_solvers_own = hasattr(solver, name) and name != "method"  # Nothing of ours reads that one.
        if name == "_runner" or name.startswith("__") or is_solvers_own:
            raise ValueError(f"it would replace the solver's {name}")
    snapshot = checkpoint.snapshot
    plan = solver._plan_type(snapshot.model, snapshot.settings, snapshot.layout)
    check_values(snapshot.values, plan)
    plan.state.load(snapshot.values)
    sim = object.__new__(solver)
    Solver.__init__(sim, plan)
    vars(sim).update(checkpoint.attributes)
    return sim
