"""The shape at rest under a load: implicit steps from standstill, each longer than the last."""

import math
import warnings
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import to_device, to_host
from ...runtime.foreign import on_gpu
from ...runtime.kinds import Array
from ..contact.shapes import Collider
from ..errors import ConvergenceWarning, SimulationError
from ..model.model import Model
from ..model.results import energies_of, strains_of, stresses_of
from ..running.layout import Layout
from ..running.results import external_forces, reactions, tendon_tensions
from ..settings import ImplicitSettings
from .plan import ImplicitPlan

_MOST_STEPS = 200
# A body's loads balance if their sum is at most this share of the sum of their sizes.
_BALANCED = 1e-6
# A body has escaped once it has gone this many times the size of the scene.
_ESCAPE_SIZES = 100

# Steps are measured in fall times. See `_Scales`.
_LONGEST_STEP = 10
# Wind lags a step behind the shape, and in longer steps than this the two would swing about each other.
_LONGEST_STEP_WITH_LAG = 0.6
# With no load, the fall time is this many of the material's periods, and at most this many seconds.
_UNLOADED_FALL_TIME = 1e3

# Seams close in this many steps, which are so short that nothing falls far before the seams hold it.
_SEWING_STEPS = 20
_SEWING_STEPS_PER_FALL_TIME = 100
_SEWING_TOLERANCE = 0.1

# While inertia bears less than this share of the load, no move is the best first guess.
_NEARLY_STILL = 0.01
# Anderson's acceleration starts below this share, and blends up to this many steps.
_ANDERSON_BELOW = 0.2
_ANDERSON_WINDOW = 30


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """The result of `equilibrium`. Arrays are in the mesh's numbering, on the device that was asked for.

    Attributes:
        reactions: The force in newtons that each pin puts on the body. It is zero for other particles.
        error: The unbalanced force as a share of the load borne, as a solver's `error` is.
        tendon_tensions: The pull of each tendon, in newtons.
    """

    positions: Array
    reactions: Array
    converged: bool
    error: float
    tendon_tensions: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)
    _model: Any = field(default=None, repr=False)
    _gravity: Any = field(default=None, repr=False)

    def _beside_positions(self, array: np.ndarray) -> Array:
        return to_device(array, "cuda" if on_gpu(self.positions) else "cpu")

    @cached_property
    def strains(self) -> Array:
        """The elements' strains, as a solver's `strains` gives them."""
        return self._beside_positions(strains_of(self._model, to_host(self.positions)))

    @cached_property
    def stresses(self) -> Array:
        """The elements' stresses, as a solver's `stresses` gives them."""
        return self._beside_positions(stresses_of(self._model, self._model.parts, to_host(self.positions)))

    @property
    def energies(self) -> dict[str, float]:
        """The energies by kind, as a solver's `energies` gives them."""
        model = self._model
        positions = to_host(self.positions)
        parts = [part.at(model.points, math.inf) for part in model.parts]
        return energies_of(model, parts, positions, np.zeros_like(positions), self._gravity)


def equilibrium(
    model: Model,
    *,
    gravity: ArrayLike = (0.0, -9.81, 0.0),
    forces: ArrayLike | None = None,
    colliders: Iterable[Collider] = (),
    tolerance: float = 1e-3,
    device: str = "cpu",
) -> Equilibrium:
    """The shape in which `model` comes to rest, if it is let go slowly.

    `forces` is (n, 3), in newtons. The other arguments are as for `Implicit`. A miss of the tolerance
    gives a ConvergenceWarning, and `converged` is then False.

    Raises:
        ValueError: If nothing holds a body against its load.

    >>> from colorsweep.meshes import grid
    >>> from colorsweep.solver import cloth
    >>> rest = equilibrium(cloth(grid(8), density=0.2, pins=[56, 63]))
    >>> rest.converged, round(float(rest.reactions[:, 1].sum()), 2)
    (True, 1.96)
    """
    settings = ImplicitSettings.from_arguments(
        tolerance=tolerance,
        integrator="euler",
        substeps=1,
        gravity=gravity,
        colliders=colliders,
        device=device,
    )
    plan = ImplicitPlan(model, settings, Layout())
    if forces is not None:
        plan.particles.set_forces(forces)
    loads = external_forces(plan)
    if plan.loads:  # A pressure balances itself, so it says nothing of how far the body may have to go.
        loads += plan.loads.lagged_forces_at_rest()
    if not settings.colliders:
        _require_support(model, loads)
    is_free = model.inverse_masses > 0
    error = _settle(plan, _scales_of(plan, loads[is_free])) if is_free.any() else 0.0
    converged = error <= settings.tolerance
    if error > settings.tolerance:
        message = f"equilibrium missed its tolerance of {settings.tolerance:g}, with an error of {error:.2g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    pin_forces = to_device(reactions(plan), device)
    positions = plan.particles.positions()
    return Equilibrium(
        positions, pin_forces, converged, error, tendon_tensions(plan), model, settings.gravity
    )


def _unsupported_error(model: Model, bodies: np.ndarray, reason: str) -> ValueError:
    """Return the error for some bodies that nothing holds against their loads."""
    members = np.flatnonzero(model.structure.bodies == bodies[0])
    others = f", nor {len(bodies) - 1:,} other bodies" if len(bodies) > 1 else ""
    return ValueError(
        f"there is no equilibrium: nothing holds the body of {len(members):,} particles that has particle "
        f"{members[0]}{others}; {reason}"
    )


def _sums_by_body(model: Model, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(model.structure.bodies, column) for column in rows.T])


def _require_support(model: Model, loads: np.ndarray) -> None:
    """Raise ValueError if a body has a net load, and neither a pin nor a constraint that may anchor it."""
    net_loads = np.abs(_sums_by_body(model, loads)).sum(axis=1)
    gross_loads = _sums_by_body(model, np.abs(loads)).sum(axis=1)
    loaded_bodies = np.flatnonzero(net_loads > _BALANCED * gross_loads)
    anchors = [np.flatnonzero(model.inverse_masses == 0), *(part.anchors() for part in model.parts)]
    unsupported = np.setdiff1d(loaded_bodies, model.structure.bodies[np.concatenate(anchors)])
    if len(unsupported):
        raise _unsupported_error(model, unsupported, "give it pins or a collider")


class _Scales(NamedTuple):
    """The lengths and the time by which the steps toward an equilibrium are chosen.

    Attributes:
        size: The longest side of the model's box.
        escape_distance: A body that has gone this far has passed all that might hold it.
        fall_time: The length of step in which the load would carry a free body by `size`.
    """

    size: float
    escape_distance: float
    fall_time: float
    is_loaded: bool


def _scales_of(plan: ImplicitPlan, loads: np.ndarray) -> _Scales:
    """Return the scales of a plan's model, given the loads on its free particles."""
    model = plan.model
    size = plan.stepper.objective.extent or 1.0
    to_colliders = [
        np.linalg.norm(placed.pose.position - model.points[0]) for placed in plan.colliders.placed
    ]
    escape_distance = _ESCAPE_SIZES * (size + float(max(to_colliders, default=0)))

    mass = model.masses[model.inverse_masses > 0].sum()
    acceleration = np.linalg.norm(loads, axis=1).sum() / mass
    if acceleration:
        return _Scales(size, escape_distance, math.sqrt(size / acceleration), is_loaded=True)
    stiffness = model.structure.stiffness
    period = math.sqrt(mass / stiffness.sum()) if stiffness.any() else math.inf
    return _Scales(size, escape_distance, _UNLOADED_FALL_TIME * min(period, 1.0), is_loaded=False)


def _sew(plan: ImplicitPlan, step: float) -> None:
    """Close the model's seams, if it has any, in steps from standstill of `step` seconds."""
    duration = plan.ramps.duration()
    if not duration:
        return
    for time in np.linspace(0, duration, _SEWING_STEPS + 1)[1:]:
        plan.clock.time = time
        plan.ramp_to(time)
        error = plan.stepper.solve(step, _SEWING_TOLERANCE, damping=math.inf, guesses_no_move=True)
        if not math.isnan(error):
            plan.stepper.arrive()


class _AndersonAcceleration:
    """Blends the last steps' results, to find the shape at rest even where a flag would flutter about it."""

    def __init__(self, most_change: float) -> None:
        self._most_change = most_change
        self._ends = deque[np.ndarray](maxlen=_ANDERSON_WINDOW)
        self._moves = deque[np.ndarray](maxlen=_ANDERSON_WINDOW)
        self._step = 0.0

    def blend(self, end: np.ndarray, move: np.ndarray, step: float) -> np.ndarray:
        """Return the blend of the last steps' ends whose moves cancel best, but not far from this `end`."""
        if step != self._step:  # Steps of another length are another map.
            self._ends.clear()
            self._moves.clear()
            self._step = step
        self._ends.append(end.ravel())
        self._moves.append(move.ravel())
        end_differences = np.diff(self._ends, axis=0).T
        move_differences = np.diff(self._moves, axis=0).T
        weights, *_ = np.linalg.lstsq(move_differences, move.ravel(), rcond=1e-6)
        change = (end_differences @ weights).reshape(-1, 3)
        return end - change * self._most_change / max(np.abs(change).max(), self._most_change)


def _step_from_standstill(plan: ImplicitPlan, step: float, tolerance: float, guesses_no_move: bool) -> float:
    """Take one step with no starting velocity, and return its error."""
    error = plan.stepper.solve(step, tolerance, damping=math.inf, guesses_no_move=guesses_no_move)
    if math.isnan(error):
        raise SimulationError(
            "the energy is not finite; check the units, and what your own constraints return"
        )
    plan.stepper.arrive()
    return error


def _farthest_travel(model: Model, positions: np.ndarray, scales: _Scales) -> float:
    """Return how far any particle is from its place at rest, or raise ValueError if a body has escaped."""
    distances = np.linalg.norm(positions - model.points, axis=1)
    if distances.max() > scales.escape_distance:
        escaped = np.unique(model.structure.bodies[distances > scales.escape_distance])
        raise _unsupported_error(model, escaped, "it slides or falls past all that might")
    return distances.max()


def _inertial_share(longest_move: float, travel: float, step: float, scales: _Scales) -> float:
    """Return the share of the load that inertia bore in a step. With no load, it is the share of the way."""
    if scales.is_loaded:
        free_fall = scales.size * (step / scales.fall_time) ** 2
        return min(longest_move / free_fall, 1)
    return min(longest_move / (travel + 1e-6 * scales.size), 1)


def _settle(plan: ImplicitPlan, scales: _Scales) -> float:
    """Step the plan until it is at rest, and return the error.

    Inertia keeps a slack or unsupported body from leaping, and it fades as the steps grow.
    """
    tolerance = plan.settings.tolerance
    has_colliders = bool(plan.settings.colliders)
    has_lag = plan.loads is not None and plan.loads.has_lagged_loads
    longest_step = scales.fall_time * (_LONGEST_STEP_WITH_LAG if has_lag else _LONGEST_STEP)
    anderson = _AndersonAcceleration(most_change=scales.size / 20)

    # A body may have to fall onto its colliders, so it starts in shorter and rougher steps.
    step = scales.fall_time / 4 if has_colliders else scales.fall_time
    inertial_share = 1.0 if has_colliders else 0.0
    plan.particles.configure(step, 0.0, plan.settings.gravity)
    _sew(plan, scales.fall_time / _SEWING_STEPS_PER_FALL_TIME)
    step = min(step, longest_step)
    start = plan.model.points
    for _ in range(_MOST_STEPS):
        # A step need be only somewhat more exact than its inertia, or the tolerance, lets the answer be.
        step_tolerance = max(inertial_share / 10, tolerance / 3)
        guesses_no_move = inertial_share < _NEARLY_STILL or not has_colliders
        step_error = _step_from_standstill(plan, step, step_tolerance, guesses_no_move)

        end = to_host(plan.particles.positions())
        move = end - start
        longest_move = np.linalg.norm(move, axis=1).max()
        travel = _farthest_travel(plan.model, end, scales)
        inertial_share = _inertial_share(longest_move, travel, step, scales)
        error = float(max(step_error, inertial_share))
        if error <= tolerance:
            break

        start = end
        if has_lag and inertial_share < _ANDERSON_BELOW and not has_colliders:
            start = anderson.blend(end, move, step)
            plan.set_positions(start)
        if step_error > step_tolerance:
            step /= 3
        elif not has_colliders:
            step = min(10 * step, longest_step)
        elif longest_move < max(scales.size, travel) / 4:  # Or it might leap past what would catch it.
            step = min(2 * step, longest_step)
    return error
