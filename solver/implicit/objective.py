"""The energy that a step minimizes: inertia, elements and colliders. And its gradient, on the device."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.convert import convert
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, u64
from ...runtime.programs import prepare
from ..contact.colliders import Colliders
from ..model.model import Model
from ..particles.assembly import FORCES, Assembly
from ..particles.loads import loads_of
from ..particles.particles import Particles
from ..vectors import add, add_scaled, dot, scale, subtract
from .contacts import RECORD, SLIDING, intrusion, locating, penalty_of, record_of, respond
from .frame import DURATION, FIRMNESS, INVERSE_H2, IS_FIRST, PROJECTS, SETTINGS, STRIDE, Frame
from .hessian import Hessian, Linearization, has_turned
from .loads import Loads

_FIRM = 3000.0


class Totals(NamedTuple):
    """Sums over the particles.

    Attributes:
        energy: Less a constant.
        former: The same, with friction bounded as it was in the base, so that the two can be compared.
        stored: In the elements.
        pressed: In the colliders' penalties.
        inertia, lag: Of the distances from the inertial targets: their energy, and their squares.
        stride: The squares of Newton's whole step.
        turned, switched: The particles whose stiffness has turned, or whose contacts have changed, since the
            matrix was assembled.
        intruding: The new contacts that are deep, beside the size of their elements.
    """

    energy: float
    former: float
    stored: float
    pressed: float
    inertia: float
    lag: float
    stride: float
    turned: float
    switched: float
    intruding: float


TOTALS = len(Totals._fields)


class _Outputs(NamedTuple):
    """`residual` and `direction` have rows of three. `terms` has a row of Totals for each particle.

    `loads` is empty, or has each particle's force and its work.
    """

    gradients: Array
    residual: Array
    direction: Array
    terms: Array
    loads: Array


@kernel(cost=2)
def _try_move(i: int, frame: Frame, out: _Outputs) -> None:
    move, stride = load_row(frame.base, 4 * i)[:3], frame.settings[STRIDE]
    if stride and frame.positions[4 * i + 3]:
        move = add_scaled(
            move, stride, (out.direction[3 * i], out.direction[3 * i + 1], out.direction[3 * i + 2])
        )
    store_row(frame.trial, 4 * i, (*move, 0.0))
    store_row(out.gradients, 4 * i, (0.0, 0.0, 0.0, 0.0))


@kernel(cost=15)
def _balance(
    i: int, frame: Frame, out: _Outputs, then: Linearization, spacing: Array, colliders: int
) -> None:
    gradient, terms = load_row(out.gradients, 4 * i), out.terms
    load = load_row(out.loads, 4 * i) if len(out.loads) else (0.0, 0.0, 0.0, 0.0)
    terms[i, 0], terms[i, 1], terms[i, 2] = gradient[3] - load[3], gradient[3] - load[3], gradient[3]
    if not frame.positions[4 * i + 3]:
        for column in range(3, TOTALS):
            terms[i, column] = 0
        if i < len(frame.stiffness):
            out.residual[3 * i] = out.residual[3 * i + 1] = out.residual[3 * i + 2] = 0
        return
    move, target = load_row(frame.trial, 4 * i)[:3], load_row(frame.targets, 4 * i)[:3]
    inertia = frame.settings[INVERSE_H2] / frame.positions[4 * i + 3]
    lag = add_scaled(subtract(target, move), 1 / inertia, load[:3])
    force, modes = subtract(scale(inertia, lag), gradient[:3]), 0.0
    pressed = friction = former = depth = 0.0
    is_turned = has_turned(i, frame, then)
    for collider in range(colliders):
        depth = max(depth, intrusion(collider, i, frame))
        at, base_move = record_of(collider, i, frame), load_row(frame.base, 4 * i)[:3]
        contact = respond(at, penalty_of(i, frame), frame.base, frame.trial, move, base_move)
        force, modes, is_turned = (
            add(force, contact.force),
            3 * modes + contact.mode,
            is_turned | (contact.mode == SLIDING),
        )
        pressed, friction, former = (
            pressed + contact.stored,
            friction + contact.friction,
            former + contact.former,
        )
    out.residual[3 * i], out.residual[3 * i + 1], out.residual[3 * i + 2] = force
    step = out.direction[3 * i], out.direction[3 * i + 1], out.direction[3 * i + 2]
    # In a long step the target is far, and its own square would swamp the rest.
    energy = gradient[3] - load[3] + pressed + inertia * (dot(move, move) / 2 - dot(move, target))
    terms[i, 0], terms[i, 1], terms[i, 3] = energy + friction, energy + former, pressed
    terms[i, 4], terms[i, 5], terms[i, 6] = inertia * dot(lag, lag) / 2, dot(lag, lag), dot(step, step)
    terms[i, 7], terms[i, 8], terms[i, 9] = (
        is_turned,
        modes != then.points[4 * i + 3],
        depth > spacing[i] / 10,
    )


@kernel(cost=1000, grain=1)
def add_up(part: int, terms: Array, sums: Array) -> None:
    for column in range(TOTALS):
        total = 0.0
        for i in range(u64(len(terms) * part // len(sums)), u64(len(terms) * (part + 1) // len(sums))):
            total += terms[i, column]
        sums[part, column] = total


class Objective:
    """Call `begin`, with the guess in `frame.base`, and then `evaluate` and `accept` in turn.

    Attributes:
        noise: The energy's rounding error.
        floor: Newton's decrement where positions are as right as they can be.
        blown: The particles, in the mesh's numbering, at which this step's energy was first not finite.
    """

    def __init__(self, model: Model, particles: Particles, colliders: Colliders) -> None:
        device, free, rows, count = (
            particles.device,
            particles.num_free,
            particles.position_rows.size,
            particles.count,
        )

        def zeros(*shape: int) -> Array:
            return to_device(np.zeros(shape), device)

        size, self._settings = rows + RECORD * free * len(colliders.analytic), np.zeros(SETTINGS)
        stiffness, spacing = (
            particles.in_order(values)[:free]
            for values in (model.structure.stiffness, model.structure.spacing)
        )
        self.frame = frame = Frame(
            particles.position_rows,
            zeros(rows),
            to_device(stiffness, device),
            zeros(size),
            zeros(size),
            zeros(SETTINGS),
        )
        self.assembly = Assembly(model, particles, frame.trial)
        applied = loads_of(model)
        self.loads = loads = Loads(model, particles, frame) if applied else None
        # A one-sided element is stiff until it has let go, and a pressure cancels most of its own tension.
        # Either way one iterate's Hessian may hide how far there is to go, so two in turn must agree.
        self.is_fickle = self.assembly.switches or any(each.load.couple for each in applied)
        room = zeros(3 * free), zeros(3 * free), zeros(count, TOTALS), loads.forces if loads else zeros(0)
        self.out = out = _Outputs(self.assembly.sums.gradients, *room)
        self.hessian = Hessian(model, particles, self.assembly, frame, len(colliders.analytic), loads)
        self._rank = particles.rank
        self.noise = 1e-15 * float(np.sum(model.structure.stiffness * model.structure.spacing**2))
        self.extent = float(np.ptp(model.points, axis=0).max()) if count else 0.0
        self._stiffness, self._mass = (
            float(stiffness.sum()),
            float(model.masses[model.inverse_masses > 0].sum()),
        )
        self._sums, best = zeros(max(count // (256 if device == "cpu" else 64), 1), TOTALS), zeros(size)
        forces = [
            _try_move.over(0, count, frame, out),
            *(
                locating(p.distance).over(0, free, frame, p.tables, n)
                for n, p in enumerate(colliders.analytic)
            ),
            *self.assembly.launches(FORCES),
            *(loads.evaluating() if loads else []),
        ]
        balance = [
            _balance.over(
                0,
                count,
                frame,
                out,
                self.hessian.then,
                to_device(np.where(spacing > 0, spacing, np.inf), device),
                len(colliders.analytic),
            ),
            add_up.over(0, self._sums.shape[0], out.terms, self._sums),
        ]
        self._forces, self._balance = (prepare(device, *part, graph=True) for part in (forces, balance))
        self._accept, self._remember, self._recall = (
            prepare(device, convert.over(0, size, *pair))
            for pair in ((frame.trial, frame.base), (frame.trial, best), (best, frame.base))
        )

    def accept(self) -> None:
        """The trial becomes the base."""
        self._accept()
        if self.hessian.pairs:
            self.hessian.pairs.accept()

    def remember(self) -> None:
        self._remember()
        if self.hessian.pairs:
            self.hessian.pairs.remember()

    def recall(self) -> None:
        """The trial that was remembered becomes the base."""
        self._recall()
        if self.hessian.pairs:
            self.hessian.pairs.recall()

    def begin(self, step: float, duration: float) -> None:
        """`step` is the h of implicit Euler, which in BDF2 is less than the duration."""
        self.step, self.blown = step, np.zeros(0, int)
        self._settings[[INVERSE_H2, DURATION]] = step**-2, duration
        self.floor = (1e-12 * (self.extent or 1)) ** 2 * (self._stiffness + self._mass / step**2)
        self.make_colliders(firm=True)

    def make_colliders(self, firm: bool) -> None:
        self._settings[FIRMNESS] = _FIRM * firm

    def evaluate(self, stride: float, *, is_first: bool = False, projects: bool = False) -> Totals:
        """At the base, plus that share of Newton's step."""
        self._settings[[STRIDE, IS_FIRST, PROJECTS]] = stride, is_first, projects
        assign(self.frame.settings, self._settings)
        self._forces()
        pairs = self.hessian.pairs.evaluate() if self.hessian.pairs else 0
        self._balance()
        with np.errstate(all="ignore"):
            totals: Any = (to_host(self._sums).sum(axis=0) + pairs).tolist()
        if not (math.isfinite(totals[0]) or len(self.blown)):
            self.blown = np.flatnonzero(~np.isfinite(to_host(self.out.terms)[self._rank, 0]))
        return Totals(*totals)
