"""The particles' arrays on the solver's device, and the conversions from and to the mesh's numbering."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import to_device, to_host
from ...arrays.convert import convert
from ...arrays.rows import Rows, frozen
from ...coloring.numbering import local_order
from ...meshes.mesh import checked_points
from ...runtime.devices import assign, empty, view
from ...runtime.foreign import on_gpu
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array, Device, DeviceArray
from ...runtime.programs import launch, prepare
from ...runtime.recording import refuse_while_recording
from ..model.model import Model
from ..state import Role, State, Values
from ..vectors import ZERO
from .integration import accelerate, finish, move_late_pin, predict
from .rows import FARTHEST, HAS_BLOWN_UP, INVERSE_MASS, NUM_SETTINGS, ParticleRows

_FLOAT32_ROUNDING = 2.0**-24
# Rounding a coordinate matters unless it is this small a share of a substep's fall under gravity.
_NEGLIGIBLE_SHARE = 0.005
# A model that is this many times its own size from the origin gets an origin of its own.
_FAR_SIZES = 16


def narrowed(values: np.ndarray, dtype: np.dtype, what: str) -> np.ndarray:
    """Return the values as `dtype`, or raise ValueError, naming `what`, if they overflow it."""
    with np.errstate(over="ignore"):
        result = values.astype(dtype)
    if not np.isfinite(result).all():
        raise ValueError(f"{what} is out of range for {dtype}; use SI units, or dtype=np.float64")
    return result


def numbering_of(model: Model, neighbors: np.ndarray) -> np.ndarray:
    """Return each particle's number in the solver. Free ones come first, and `neighbors` stay close."""
    count = len(model.points)
    order = local_order(Rows.uniform(neighbors), count)
    order = order[np.argsort(model.inverse_masses[order] == 0, kind="stable")]
    rank = np.empty(count, np.int32)
    rank[order] = np.arange(count)
    return rank


def _origin_for(model: Model, dtype: np.dtype) -> np.ndarray:
    """Return the point from which to measure positions.

    Far from the world's origin, float32 has too few digits left for the mesh itself. But a constraint that
    depends on where its points are must see the world's coordinates.
    """
    points = model.points
    is_far = len(points) > 0 and np.abs(points).max() > _FAR_SIZES * np.ptp(points, axis=0).max()
    if is_far and all(part.kind.is_translation_invariant for part in model.structure.constraints):
        return narrowed(points.mean(axis=0), dtype, "a position")
    return np.zeros(3, dtype)


@kernel(cost=3)
def _export(i: int, rows: DeviceArray, rank: DeviceArray, origin: DeviceArray, out: DeviceArray) -> None:
    for axis in range(3):
        out[i, axis] = rows[4 * rank[i] + axis] + origin[axis]


@kernel(cost=3)
def _import(i: int, source: DeviceArray, rank: DeviceArray, origin: DeviceArray, rows: DeviceArray) -> None:
    for axis in range(3):
        # Adding zero turns -0.0 into 0.0, so that a pin's bits survive adding a zero correction.
        rows[4 * rank[i] + axis] = (source[i, axis] - origin[axis]) + ZERO


class _Configuration(NamedTuple):
    """What the kernels' settings are worked out from."""

    substep: float
    damping: float
    gravity: tuple[float, ...]
    largest_coordinate: float


class Particles:
    """The particles, renumbered so that neighbors are close in memory.

    Each array of rows is flat, with four numbers for each particle. The free particles come first, then the
    fixed ones, and then one spare row for padding to point at. A late pin is a pin among the free rows: its
    inverse mass is zero, and it can be let go without a new numbering.

    Attributes:
        rank: For each particle of the mesh, its number here.
        spare: The number of the spare row.
        origin: The point of the world that positions are measured from.
        position_rows: x, y, z and the inverse mass.
        remainder_rows: What rounding has left out of the positions. See `ParticleRows`.
        correction_rows: How far the material moved each particle in the last substep.
        acceleration_rows: The accelerations due to gravity, the user's forces and the loads.
        pin_target_rows: Where each particle that is not free is to be at the end of the step.
        settings: The substep's length, damping and gravity, as the kernels read them.
        status: All that the host reads after a step: whether it blew up, and how soft it was.
        result_dtype: The type of the arrays that the user reads.
    """

    def __init__(self, model: Model, device: Device, dtype: np.dtype, neighbors: np.ndarray) -> None:
        self.device = device
        self.dtype = dtype
        self.result_dtype = dtype
        self.count = len(model.points)
        self.spare = self.count
        self.num_free = int(np.count_nonzero(model.inverse_masses))
        self.rank = numbering_of(model, neighbors)
        self._rank_on_device = to_device(self.rank, device)
        self.origin = to_device(_origin_for(model, dtype), device)
        self._no_origin = to_device(np.zeros(3, dtype), device)
        self._largest_coordinate = 0.0

        positions = np.zeros((self.count + 1, 4), dtype)
        positions[self.rank, INVERSE_MASS] = narrowed(model.inverse_masses, dtype, "a mass")
        self.position_rows: DeviceArray = to_device(positions.flatten(), device)
        self.remainder_rows = self.new_rows()
        self.velocity_rows = self.new_rows()
        self.correction_rows = self.new_rows()
        self.acceleration_rows = self.new_rows()
        self.pin_target_rows = self.new_rows()
        self._force_rows = self.new_rows()
        self._predicted_rows = self.new_rows()
        self._inertial_target_rows = self._predicted_rows

        self._pins = to_device(self.rank[model.pins], device)
        self._set_late_pins(np.zeros(0, np.int64))
        self.settings = to_device(np.zeros(NUM_SETTINGS, dtype), device)
        self._configuration: _Configuration | None = None
        self.status = to_device(np.zeros(2, np.int32), device)
        self.set_positions(model.points)

    # Rows, and the two numberings.

    def new_rows(self) -> DeviceArray:
        """Return an array of zeros on the device, with a row of four for each particle."""
        return to_device(np.zeros(4 * (self.count + 1), self.dtype), self.device)

    def clear_rows(self, rows: DeviceArray) -> None:
        """Fill an array on the device with zeros."""
        assign(rows, np.zeros(rows.size, rows.dtype))

    def host_rows(self, rows: DeviceArray) -> np.ndarray:
        """Return a copy of some rows on the host, as (n, 4) in the mesh's numbering."""
        return to_host(rows).reshape(-1, 4)[self.rank]

    def set_rows(self, rows: DeviceArray, values: np.ndarray) -> None:
        """Overwrite the leading columns of some rows with `values`, which are in the mesh's numbering."""
        table = to_host(rows).reshape(-1, 4).copy()
        table[self.rank, : values.shape[1]] = values
        assign(rows, table.reshape(-1))

    def in_order(self, values: np.ndarray) -> np.ndarray:
        """Return one value for each particle of the mesh, put into the solver's numbering."""
        ordered = np.empty_like(values)
        ordered[self.rank] = values
        return ordered

    def renumbered(self, indices: np.ndarray) -> np.ndarray:
        """Return indices into the mesh in the solver's numbering. Padding of -1 becomes the spare row."""
        return np.append(self.rank, self.spare)[indices]

    # The declared state.

    def declare_rows(self, state: State, name: str, role: Role, rows: DeviceArray, width: int = 3) -> None:
        """Declare rows that are saved as (n, width) in the mesh's numbering, and so fit any other plan."""
        state.declare(
            name,
            role,
            read=lambda: self.host_rows(rows)[:, :width],
            write=lambda values: self.set_rows(rows, values),
            array=rows,
        )

    def declare(self, state: State) -> None:
        """Declare the particles' variables."""
        state.declare("particles.origin", Role.INPUT, lambda: to_host(self.origin).copy())
        state.declare("particles.positions", Role.PHYSICAL, self._local_positions, array=self.position_rows)
        state.declare("particles.pin_targets", Role.INPUT, self._local_pin_targets)
        state.declare_loader("particles", self._load_positions)
        self.declare_rows(state, "particles.position_remainders", Role.PHYSICAL, self.remainder_rows)
        self.declare_rows(state, "particles.velocities", Role.PHYSICAL, self.velocity_rows)
        self.declare_rows(state, "particles.forces", Role.INPUT, self._force_rows)
        self.declare_rows(state, "particles.last_corrections", Role.REPORT, self.correction_rows)
        state.declare_attribute("particles.largest_coordinate", Role.INPUT, self, "_largest_coordinate")
        state.declare_array("particles.status", Role.PHYSICAL, self.status)

    def _local_positions(self) -> np.ndarray:
        return self.host_rows(self.position_rows)[:, :3]

    def _local_pin_targets(self) -> np.ndarray:
        """Return the pins' targets. A free particle's is where it is, in case the next plan pins it."""
        targets = self.host_rows(self.pin_target_rows)[:, :3]
        return np.where(self.is_fixed()[:, None], targets, self._local_positions())

    def shift_from(self, values: Values) -> np.ndarray:
        """Return what to add to the positions among some saved values, to measure them from this origin."""
        return values["particles.origin"].astype(float) - to_host(self.origin)

    def _load_positions(self, values: Values) -> None:
        shift = self.shift_from(values)
        self.set_rows(self.position_rows, values["particles.positions"] + shift)
        self.set_rows(self.pin_target_rows, values["particles.pin_targets"] + shift)

    # Pins.

    def is_fixed(self) -> np.ndarray:
        """Return whether each particle of the mesh has no inverse mass here, as late pins don't either."""
        return self.host_rows(self.position_rows)[:, INVERSE_MASS] == 0

    def _set_late_pins(self, numbers: np.ndarray) -> None:
        self._late_pins = to_device(numbers, self.device)
        self._late_pin_velocities = to_device(np.zeros(4 * len(numbers), self.dtype), self.device)

    def set_pins(self, inverse_masses: np.ndarray, pins: np.ndarray) -> None:
        """Take other pins, which include all of the fixed rows. A new pin stays where it is."""
        positions = to_host(self.position_rows).reshape(-1, 4).copy()
        targets = to_host(self.pin_target_rows).reshape(-1, 4).copy()
        remainders = to_host(self.remainder_rows).reshape(-1, 4).copy()
        inverse_masses = self.in_order(inverse_masses)
        new_pins = np.flatnonzero((inverse_masses == 0) & (positions[:-1, INVERSE_MASS] != 0))
        positions[:-1, INVERSE_MASS] = inverse_masses
        targets[new_pins, :3] = positions[new_pins, :3]
        remainders[new_pins] = 0
        assign(self.position_rows, positions.reshape(-1))
        assign(self.pin_target_rows, targets.reshape(-1))
        assign(self.remainder_rows, remainders.reshape(-1))

        self._pins = to_device(self.rank[pins], self.device)
        self._set_late_pins(np.flatnonzero(inverse_masses[: self.num_free] == 0))
        self._update_accelerations()

    def compile_late_pins(self) -> None:
        """Compile the kernel that moves late pins, so that pinning in mid-flight never waits for that."""
        integers = to_device(np.zeros(2, np.int64), self.device)
        reals = self.remainder_rows
        prepare(self.device, move_late_pin.over(0, 1, self.rows, integers, reals, reals, integers, False))

    # Stepping.

    def separate_inertial_targets(self) -> None:
        """Keep the inertial targets apart from the predictions, so that contacts can add to them."""
        self._inertial_target_rows = self.new_rows()

    @property
    def rows(self) -> ParticleRows:
        """The arrays as kernels take them."""
        return ParticleRows(
            positions=self.position_rows,
            remainders=self.remainder_rows,
            predicted=self._predicted_rows,
            velocities=self.velocity_rows,
            inertial_targets=self._inertial_target_rows,
            settings=self.settings,
            has_own_targets=self._inertial_target_rows is not self._predicted_rows,
        )

    def configure(self, substep: float, damping: float, gravity: tuple[float, ...]) -> None:
        """Give the kernels the substep's length, the damping and gravity, unless they have those already."""
        previous = self._configuration
        if previous == (substep, damping, gravity, self._largest_coordinate):
            return
        with np.errstate(over="ignore"):
            fall = math.hypot(*gravity) * np.float64(substep) ** 2
            inverse_h2 = np.float64(substep) ** -2
        rounding = self._largest_coordinate * _FLOAT32_ROUNDING
        is_split = self.dtype == np.float32 and rounding > _NEGLIGIBLE_SHARE * fall
        velocity_loss = -math.expm1(-damping * substep)
        settings = np.array([substep, 1 / substep, inverse_h2, velocity_loss, is_split, *gravity])
        assign(self.settings, narrowed(settings, self.dtype, "the time step or gravity"))
        if previous is None or previous.gravity != gravity:
            self._update_accelerations()
        self._configuration = _Configuration(substep, damping, gravity, self._largest_coordinate)

    def accelerating(self) -> Launch:
        """Return the launch that sets the accelerations to those of gravity and the user's forces."""
        return accelerate.over(
            0, self.num_free, self.position_rows, self._force_rows, self.settings, self.acceleration_rows
        )

    def _update_accelerations(self) -> None:
        launch(self.device, self.accelerating())

    def predicting(self, counter: DeviceArray, is_first: bool, accelerations: DeviceArray) -> list[Launch]:
        """Return the launches that end one substep, and move the particles to the next one's prediction."""
        rows = self.rows
        fixed_targets = self.pin_target_rows[4 * self.num_free :]
        launches = [predict.over(0, 4 * self.count, rows, accelerations, fixed_targets, counter, is_first)]
        if self._late_pins.size:
            launches = [
                self._moving_late_pins(counter, is_after=False),
                *launches,
                self._moving_late_pins(counter, is_after=True),
            ]
        if rows.has_own_targets:
            launches.append(convert.over(0, rows.predicted.size, rows.predicted, rows.inertial_targets))
        return launches

    def _moving_late_pins(self, counter: DeviceArray, is_after: bool) -> Launch:
        """Return the launch that moves the late pins, before or after the free particles are predicted."""
        pins = self._late_pins
        return move_late_pin.over(
            0, pins.size, self.rows, pins, self.pin_target_rows, self._late_pin_velocities, counter, is_after
        )

    def finishing(self) -> Launch:
        """Return the launch that ends a step's last substep."""
        return finish.over(0, 4 * self.count, self.rows, self.correction_rows, self.num_free, self.status)

    def has_blown_up(self) -> bool:
        """Return whether any step has left a position out of range. This waits for the device."""
        return bool(to_host(self.status)[HAS_BLOWN_UP])

    def is_lost(self) -> np.ndarray:
        """Return whether each particle of the mesh is out of range, or is not a number."""
        return ~(np.abs(self._local_positions()) < FARTHEST).all(axis=1)

    # What the user reads and assigns: (n, 3) arrays in the mesh's numbering, on either device.

    def _read(self, rows: DeviceArray, origin: DeviceArray) -> Array:
        """Return a copy of some rows' vectors, with `origin` added."""
        refuse_while_recording("reading a simulation")
        rows = view(rows, "the simulation")  # A new thread takes its GPU.
        out = empty((self.count, 3), self.result_dtype, self.device)
        launch(self.device, _export.over(0, self.count, rows, self._rank_on_device, origin, out))
        # It is a copy, so an edit to it would be lost in silence.
        return frozen(out) if self.device == "cpu" else out

    def _write(
        self, values: ArrayLike, name: str, origin: DeviceArray, numbers: DeviceArray, *targets: DeviceArray
    ) -> None:
        """Check the user's vectors, and write them less `origin` to the rows `numbers` of each target."""
        refuse_while_recording("changing a simulation")
        count = view(numbers, "the simulation").size
        source = view(values, name)
        if source.shape != (count, 3):
            raise ValueError(f"{name} must have shape {(count, 3)}, not {source.shape}")
        if not on_gpu(source):
            # The host subtracts the origin in float64, before any digit is lost.
            local = checked_points(source, name) - to_host(origin)
            source = to_device(narrowed(local, self.dtype, name), self.device)
            origin = self._no_origin
        elif self.device == "cpu":
            raise ValueError(f"{name} is on the GPU but the solver is on the CPU; move it with to_host")
        launch(self.device, *(_import.over(0, count, source, numbers, origin, rows) for rows in targets))

    def positions(self) -> Array:
        return self._read(self.position_rows, self.origin)

    def exact_positions(self) -> np.ndarray:
        """Return the positions in float64 with their remainders, which may hold a stiff body's strain."""
        remainders = self.host_rows(self.remainder_rows)[:, :3]
        return self._local_positions().astype(float) + remainders + to_host(self.origin)

    def velocities(self) -> Array:
        return self._read(self.velocity_rows, self._no_origin)

    def forces(self) -> Array:
        return self._read(self._force_rows, self._no_origin)

    def set_positions(self, values: ArrayLike) -> None:
        """Put the particles somewhere else. After a blow-up, they start again from rest."""
        self._write(
            values, "positions", self.origin, self._rank_on_device, self.position_rows, self.pin_target_rows
        )
        remainders = np.zeros((self.count + 1, 4), self.dtype)
        if not on_gpu(values):
            exact = checked_points(values) - to_host(self.origin)
            self._largest_coordinate = float(np.abs(exact).max(initial=0))
            remainders[self.rank, :3] = (exact - exact.astype(self.dtype)) + 0.0
        assign(self.remainder_rows, remainders.reshape(-1))
        if self.has_blown_up():
            self.set_velocities(np.zeros((self.count, 3)))
            self.clear_rows(self._predicted_rows)
            self.clear_rows(self.position_rows[4 * self.spare :])
            self.clear_rows(self.status)

    def set_velocities(self, values: ArrayLike) -> None:
        self._write(values, "velocities", self._no_origin, self._rank_on_device, self.velocity_rows)

    def set_forces(self, values: ArrayLike) -> None:
        self._write(values, "forces", self._no_origin, self._rank_on_device, self._force_rows)
        self._update_accelerations()

    def set_pin_targets(self, values: ArrayLike) -> None:
        self._write(values, "pin positions", self.origin, self._pins, self.pin_target_rows)
