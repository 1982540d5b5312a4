"""Particle state on the solver's device, in the solver's own numbering."""

import math
from typing import Any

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
from ...runtime.kinds import Array, Device
from ...runtime.programs import launch, prepare
from ...runtime.recording import refuse_while_recording
from ..model.model import Model
from ..vectors import ZERO
from .rows import BLOWN, GRAVITY, ParticleRows, accelerate, advance, drive, finish

# Rounding a coordinate matters unless it is this small a share of a substep's fall under gravity.
_ROUNDING, _NEGLIGIBLE = 2.0**-24, 0.005


def narrowed(values: np.ndarray, dtype: np.dtype, what: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        result = values.astype(dtype)
    if not np.isfinite(result).all():
        raise ValueError(f"{what} is out of range for {dtype}; use SI units, or dtype=np.float64")
    return result


@kernel(cost=3)
def _export(i: int, rows: Array, places: Array, origin: Array, out: Array) -> None:
    for axis in range(3):
        out[i, axis] = rows[4 * places[i] + axis] + origin[axis]


@kernel(cost=3)
def _import(i: int, source: Array, places: Array, origin: Array, rows: Array) -> None:
    for axis in range(3):
        # Adding zero turns -0.0 into 0.0, so that a pin's bits survive adding a zero correction.
        rows[4 * places[i] + axis] = (source[i, axis] - origin[axis]) + ZERO


class Particles:
    """Positions and velocities, renumbered so that neighbors are close in memory.

    `state` is flat, with rows of four: x, y, z and inverse mass. Free particles come first, then those that
    don't move, then one spare row for padding to point at. `applied` is how far the material moved each in
    the last substep. `status` is all that the host reads after a step.

    A *late* pin is one among the free rows. Its inverse mass is zero, and it can be let go at once.
    """

    def __init__(self, model: Model, device: Device, dtype: np.dtype, links: np.ndarray) -> None:
        """`links` are rows of neighbors."""
        self.device, self.dtype, self.count = device, dtype, len(model.points)
        self.spare, self.dtype_read = self.count, dtype
        order = local_order(Rows.uniform(links), self.count)
        order = order[np.argsort(model.inverse_masses[order] == 0, kind="stable")]
        self.rank = np.empty(self.count, np.int32)
        self.rank[order] = np.arange(self.count)
        origin = np.zeros(3, dtype)
        is_far = self.count and np.abs(model.points).max() > 16 * np.ptp(model.points, axis=0).max()
        # Far from the origin, float32 has too few digits left for the mesh itself. But a user's
        # constraint may depend on where its points are, so it must see them unmoved.
        if is_far and all(part.kind.is_translation_invariant for part in model.structure.constraints):
            origin = narrowed(model.points.mean(axis=0), dtype, "a position")
        self.origin, self._zero = to_device(origin, device), to_device(np.zeros(3, dtype), device)

        rows = np.zeros((self.count + 1, 4), dtype)
        rows[:-1, 3] = narrowed(model.inverse_masses[order], dtype, "a mass")
        self.state = to_device(rows.flatten(), device)
        self.moves, self.predicted, self.applied, self.velocity_rows, self._forces, self.accelerations = (
            to_device(np.zeros(rows.size, dtype), device) for _ in range(6)
        )
        self.inertial_targets = self.predicted
        # Particles that don't move freely go to their targets. `targets` are those of the last rows.
        self.num_free = int(np.count_nonzero(model.inverse_masses))
        self.all_targets = to_device(np.zeros(rows.size, dtype), device)
        self.targets = self.all_targets[4 * self.num_free :]
        self._places, self._pins = to_device(self.rank, device), to_device(self.rank[model.pins], device)
        self._driving: tuple[Array, ...] = ()
        self.late = np.zeros(0, np.int64)
        self.settings = to_device(np.zeros(GRAVITY + 3, dtype), device)
        self._settings: tuple[float, ...] = ()
        self.status = to_device(np.zeros(2, np.int32), device)
        self.set_positions(model.points)

    def hold(self, inverse_masses: np.ndarray, pins: np.ndarray) -> None:
        """Take other pins, which include all in the last rows. New ones stay where they are."""
        rows, targets, moves = (
            to_host(a).reshape(-1, 4).copy() for a in (self.state, self.all_targets, self.moves)
        )
        weights = self.in_order(inverse_masses)
        new = np.flatnonzero((weights == 0) & (rows[:-1, 3] != 0))
        rows[:-1, 3], targets[new, :3], moves[new] = weights, rows[new, :3], 0
        for array, values in ((self.state, rows), (self.all_targets, targets), (self.moves, moves)):
            assign(array, values.reshape(-1))
        self.late, self._pins = (
            np.flatnonzero(weights[: self.num_free] == 0),
            to_device(self.rank[pins], self.device),
        )
        speeds = np.zeros(4 * len(self.late), self.dtype)
        self._driving = to_device(self.late, self.device), self.all_targets, to_device(speeds, self.device)
        self._update_accelerations()

    def compile_late_pins(self) -> None:
        """So that pinning in mid-flight never waits for the compiler."""
        some_integers = to_device(np.zeros(2, np.int64), self.device)
        arrays = self.arrays, some_integers, self.moves, self.moves, some_integers
        prepare(self.device, drive.over(0, 1, *arrays, False))

    def separate_inertial_targets(self) -> None:
        """Keep inertial targets apart from the predictions, so that contacts can add to them."""
        self.inertial_targets = to_device(np.zeros(self.state.size, self.dtype), self.device)

    @property
    def arrays(self) -> ParticleRows:
        separate = self.inertial_targets is not self.predicted
        rows = self.state, self.moves, self.predicted, self.velocity_rows, self.inertial_targets
        return ParticleRows(*rows, self.settings, separate)

    def configure(self, step: float, damping: float, gravity: tuple[float, ...]) -> None:
        if self._settings != (step, damping, self._reach, *gravity):
            with np.errstate(over="ignore"):
                fall, inverse_h2 = math.hypot(*gravity) * np.float64(step) ** 2, np.float64(step) ** -2
            is_split = self.dtype == np.float32 and self._reach * _ROUNDING > _NEGLIGIBLE * fall
            values = np.array([step, 1 / step, inverse_h2, -math.expm1(-damping * step), is_split, *gravity])
            assign(self.settings, narrowed(values, self.dtype, "the time step or gravity"))
            if self._settings[3:] != gravity:
                self._update_accelerations()
            self._settings = (step, damping, self._reach, *gravity)

    def accelerating(self) -> Launch:
        """Sets the accelerations to those of gravity and the user's forces."""
        return accelerate.over(0, self.num_free, self.state, self._forces, self.settings, self.accelerations)

    def _update_accelerations(self) -> None:
        launch(self.device, self.accelerating())

    def advance(self, counter: Array, is_first: bool) -> list[Launch]:
        state = self.arrays
        return [
            drive.over(0, len(self.late), state, *self._driving, counter, False),
            advance.over(0, 4 * self.count, state, self.accelerations, self.targets, counter, is_first),
            drive.over(0, len(self.late), state, *self._driving, counter, True),
            convert.over(0, self.state.size * state.has_own_targets, self.predicted, self.inertial_targets),
        ]

    def finish(self) -> Launch:
        return finish.over(0, 4 * self.count, self.arrays, self.applied, self.num_free, self.status)

    def in_order(self, values: np.ndarray) -> np.ndarray:
        """One value for each particle of the mesh, in the solver's numbering."""
        ordered = np.empty_like(values)
        ordered[self.rank] = values
        return ordered

    def saved_rows(self, rows: Array) -> np.ndarray:
        """In the mesh's numbering, on the host."""
        return to_host(rows).reshape(-1, 4)[self.rank]

    def restore_rows(self, rows: Array, saved: np.ndarray, width: int = 4) -> None:
        table = to_host(rows).reshape(-1, 4).copy()
        table[self.rank, :width] = saved[:, :width]
        assign(rows, table.reshape(-1))

    def saved(self) -> dict[str, Any]:
        """All that a step depends on, bit for bit."""
        state = to_host(self.state)
        targets = np.where(np.repeat(state[3::4] > 0, 4), state, to_host(self.all_targets))
        rows = {
            "positions": self.state,
            "moves": self.moves,
            "applied": self.applied,
            "targets": targets,
            "velocities": self.velocity_rows,
            "forces": self._forces,
        }
        others = {
            "origin": to_host(self.origin).copy(),
            "status": to_host(self.status).copy(),
            "reach": self._reach,
        }
        return {name: self.saved_rows(array) for name, array in rows.items()} | others

    def restore(self, saved: dict[str, Any]) -> None:
        """Also from particles with other pins, or of another type."""
        shift = saved["origin"].astype(float) - to_host(self.origin)
        for rows, name in ((self.state, "positions"), (self.all_targets, "targets")):
            self.restore_rows(rows, saved[name][:, :3] + shift, 3)
        for rows, name in ((self.moves, "moves"), (self.applied, "applied")):
            self.restore_rows(rows, saved[name])
        self.restore_rows(self.velocity_rows, saved["velocities"])
        self.restore_rows(self._forces, saved["forces"])
        assign(self.status, saved["status"])
        self._reach = saved["reach"]

    def has_blown_up(self) -> bool:
        return bool(to_host(self.status)[BLOWN])

    def read(self, rows: Array, origin: Array | None = None) -> Array:
        refuse_while_recording("reading a simulation")
        rows = view(rows, "the simulation")  # A new thread takes its GPU.
        origin = self._zero if origin is None else origin
        out = empty((self.count, 3), self.dtype_read, self.device)
        launch(self.device, _export.over(0, self.count, rows, self._places, origin, out))
        # It is a copy, so an edit to it would be lost in silence.
        return frozen(out) if self.device == "cpu" else out

    def _write(self, values: ArrayLike, name: str, origin: Array, *into: tuple[Array, Array]) -> None:
        refuse_while_recording("changing a simulation")
        count, source = view(into[0][0], "the simulation").size, view(values, name)
        if source.shape != (count, 3):
            raise ValueError(f"{name} must have shape {(count, 3)}, not {source.shape}")
        if not on_gpu(source):
            source = to_device(
                narrowed(checked_points(source, name) - to_host(origin), self.dtype, name), self.device
            )
            origin = self._zero
        elif self.device == "cpu":
            raise ValueError(f"{name} is on the GPU but the solver is on the CPU; move it with to_host")
        launch(self.device, *(_import.over(0, count, source, places, origin, rows) for places, rows in into))

    def positions(self) -> Array:
        return self.read(self.state, self.origin)

    def velocities(self) -> Array:
        return self.read(self.velocity_rows)

    def set_positions(self, values: ArrayLike) -> None:
        self._write(
            values, "positions", self.origin, (self._places, self.state), (self._places, self.all_targets)
        )
        rests = np.zeros((self.count + 1, 4), self.dtype)
        if not on_gpu(values):
            exact = checked_points(values) - to_host(self.origin)
            self._reach = float(np.abs(exact).max(initial=0))
            rests[self.rank, :3] = (exact - exact.astype(self.dtype)) + 0.0
        assign(self.moves, rests.reshape(-1))
        if self.has_blown_up():
            self.set_velocities(np.zeros((self.count, 3)))
            assign(self.predicted, np.zeros(self.predicted.size, self.dtype))
            assign(self.state[-4:], np.zeros(4, self.dtype))
            assign(self.status, np.zeros(2, np.int32))

    def set_velocities(self, values: ArrayLike) -> None:
        self._write(values, "velocities", self._zero, (self._places, self.velocity_rows))

    def forces(self) -> Array:
        return self.read(self._forces)

    def set_forces(self, values: ArrayLike) -> None:
        self._write(values, "forces", self._zero, (self._places, self._forces))
        self._update_accelerations()

    def set_pin_targets(self, values: ArrayLike) -> None:
        self._write(values, "pin positions", self.origin, (self._pins, self.all_targets))
