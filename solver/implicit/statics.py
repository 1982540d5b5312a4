"""The shape at rest under a load: implicit steps from standstill, each longer than the last."""

import math
import warnings
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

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
from ..running.results import external_forces, reactions
from ..settings import ImplicitSettings
from .plan import ImplicitPlan

_MOST_STEPS = 200
_SEWING_STEPS = 20


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """What `equilibrium` found. Arrays are in the mesh's numbering, on the device that was asked for.

    Attributes:
        reactions: The force in newtons that each pin puts on the body. It is zero for other particles.
        error: As a solver's.
    """

    positions: Array
    reactions: Array
    converged: bool
    error: float
    _model: Any = field(default=None, repr=False)
    _gravity: Any = field(default=None, repr=False)

    def _beside_positions(self, array: np.ndarray) -> Array:
        return to_device(array, "cuda" if on_gpu(self.positions) else "cpu")

    @cached_property
    def strains(self) -> Array:
        """As a solver's."""
        return self._beside_positions(strains_of(self._model, to_host(self.positions)))

    @cached_property
    def stresses(self) -> Array:
        """As a solver's."""
        return self._beside_positions(stresses_of(self._model, self._model.parts, to_host(self.positions)))

    @property
    def energies(self) -> dict[str, float]:
        """As a solver's."""
        model, positions = self._model, to_host(self.positions)
        parts = [part.at(model.points, math.inf) for part in model.parts]
        return energies_of(model, parts, positions, np.zeros_like(positions), self._gravity)


def _unheld(model: Model, bodies: np.ndarray, why: str) -> ValueError:
    members = np.flatnonzero(model.structure.bodies == bodies[0])
    others = f", nor {len(bodies) - 1:,} other bodies" * (len(bodies) > 1)
    return ValueError(
        f"there is no equilibrium: nothing holds the body of {len(members):,} particles that has particle "
        f"{members[0]}{others}; {why}"
    )


def _sums_by_body(model: Model, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(model.structure.bodies, column) for column in rows.T])


def _require_held(model: Model, loads: np.ndarray) -> None:
    """By a pin, or by a user's constraint, which may tie it to a place."""
    anchors = [np.flatnonzero(model.inverse_masses == 0), *(part.anchors() for part in model.parts)]
    net, gross = np.abs(_sums_by_body(model, loads)), _sums_by_body(model, np.abs(loads))
    loose = np.flatnonzero(net.sum(axis=1) > 1e-6 * gross.sum(axis=1))
    if len(loose := np.setdiff1d(loose, model.structure.bodies[np.concatenate(anchors)])):
        raise _unheld(model, loose, "give it pins or a collider")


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
        tolerance=tolerance, gravity=gravity, colliders=colliders, device=device
    )
    plan = ImplicitPlan(model, settings, Layout())
    if forces is not None:
        plan.particles.set_forces(forces)
    loads = external_forces(plan)
    if plan.loads:  # A pressure balances itself, so it says nothing of how far the body may have to go.
        loads += plan.loads.lagging_at_rest()
    if not settings.colliders:
        _require_held(model, loads)
    is_free = model.inverse_masses > 0
    error = _settle(plan, loads[is_free]) if is_free.any() else 0.0
    converged = error <= settings.tolerance
    if error > settings.tolerance:
        message = f"equilibrium missed its tolerance of {settings.tolerance:g}, with an error of {error:.2g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    pin_forces = to_device(reactions(plan), device)
    return Equilibrium(plan.particles.positions(), pin_forces, converged, error, model, settings.gravity)


def _sew(plan: ImplicitPlan, step: float) -> None:
    """In steps so short that nothing falls far before the seams hold it."""
    duration = plan.ramps.duration()
    for time in np.linspace(0, duration, _SEWING_STEPS + 1)[1:] if duration else ():
        plan.clock.time = time
        plan.ramp_to(time)
        if not math.isnan(plan.stepper.solve(step, 1, math.inf, False, 0.1, stays=True)):
            plan.stepper.arrive()


class _Mixing:
    """Anderson's acceleration. It finds the shape at rest even where a flag would flutter about it."""

    def __init__(self) -> None:
        self._history, self._step = deque[tuple[np.ndarray, np.ndarray]](maxlen=30), 0.0

    def mixed(self, end: np.ndarray, move: np.ndarray, step: float, most: float) -> np.ndarray:
        """The blend of the last steps' ends whose moves cancel best, within `most` of this one."""
        if step != self._step:
            self._history.clear()
        self._history.append((end.ravel(), move.ravel()))
        self._step, (ends, moves) = step, np.diff(self._history, axis=0).transpose(1, 2, 0)
        change = (ends @ np.linalg.lstsq(moves, move.ravel(), rcond=1e-6)[0]).reshape(-1, 3)
        return end - change * most / max(np.abs(change).max(), most)


def _settle(plan: ImplicitPlan, loads: np.ndarray) -> float:
    """Returns the error. Inertia keeps a slack or unsupported body from leaping, and fades as steps grow."""
    model, stepper, masses = plan.model, plan.stepper, plan.model.masses[plan.model.inverse_masses > 0]
    size, pull = stepper.objective.extent or 1.0, np.linalg.norm(loads, axis=1).sum() / masses.sum()
    reach = 100 * (
        size
        + max((np.linalg.norm(s._position - model.points[0]) for s in plan.settings.colliders), default=0)
    )
    period = (
        math.sqrt(masses.sum() / model.structure.stiffness.sum())
        if model.structure.stiffness.any()
        else math.inf
    )
    # In a step of `fall`, the load would carry a free body its own length.
    fall = math.sqrt(size / pull) if pull else min(1e3 * period, 1e3)
    step, inertial, before = (
        (fall / 4, 1.0, model.points) if plan.settings.colliders else (fall, 0.0, model.points)
    )
    plan.particles.configure(step, 0.0, plan.settings.gravity)
    _sew(plan, fall / 100)
    # Wind lags a step behind the shape, and in long steps the two would swing about each other.
    lags, mixing = bool(plan.loads and plan.loads.lags), _Mixing()
    step = min(step, longest := fall * (0.6 if lags else 10))
    for _ in range(_MOST_STEPS):
        tolerance = max(inertial / 10, plan.settings.tolerance / 3)
        if math.isnan(
            missed := stepper.solve(
                step, 1, math.inf, False, tolerance, stays=inertial < 0.01 or not plan.settings.colliders
            )
        ):
            raise SimulationError(
                "the energy is not finite; check the units, and what your own constraints return"
            )
        stepper.arrive()
        now = to_host(plan.particles.positions())
        move = now - before
        moved, total, before = (
            np.linalg.norm(now - before, axis=1),
            np.linalg.norm(now - model.points, axis=1),
            now,
        )
        if total.max() > reach:
            raise _unheld(
                model,
                np.unique(model.structure.bodies[total > reach]),
                "it slides or falls past all that might",
            )
        # The share of the load that inertia still bears. With no load, the share of the way that was left.
        inertial = min(moved.max() / (size * (step / fall) ** 2 if pull else total.max() + 1e-6 * size), 1)
        if (error := float(max(missed, inertial))) <= plan.settings.tolerance:
            break
        if lags and inertial < 0.2 and not plan.settings.colliders:
            before = mixing.mixed(now, move, step, size / 20)
            plan.set_positions(before)
        if missed > tolerance:
            step /= 3
        elif not plan.settings.colliders:
            step = min(10 * step, longest)
        elif moved.max() < max(size, total.max()) / 4:  # Or it might leap past what would catch it.
            step = min(2 * step, longest)
    return error
