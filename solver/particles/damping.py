"""Damping that leaves rigid motion alone: velocities decay toward each body's own translation and spin.

Those are fitted by mass, so both momenta are kept. Pins count as very heavy, so a held body comes to rest.
"""

import math

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.rows import stable_order
from ...runtime.compiling import inline
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, i64
from ...runtime.programs import prepare
from ..model.model import Model
from ..vectors import Vector, add, add_scaled, cross, scale, subtract
from .newton import newton_step
from .particles import Particles

_CHUNK = 128
_PIN_WEIGHT = 1e6  # Times the mass of its body.


@inline
def _wide(rows: Array, i: int) -> Vector:
    x, y, z, _ = load_row(rows, 4 * i64(i))
    return np.float64(x), np.float64(y), np.float64(z)


@kernel(cost=5 * _CHUNK, grain=1)
def _sum_moments(
    chunk: int, x: Array, v: Array, members: Array, weights: Array, chunks: Array, sums: Array
) -> None:
    """Mass, both momenta, and first and second moments, about the body's first particle."""
    anchor, mass = _wide(x, chunks[chunk, 2]), 0.0
    moment = momentum = spin = squares = products = 0.0, 0.0, 0.0
    for at in range(chunks[chunk, 0], chunks[chunk, 1]):
        arm, velocity, weight = subtract(_wide(x, members[at]), anchor), _wide(v, members[at]), weights[at]
        mass, moment, momentum = (
            mass + weight,
            add_scaled(moment, weight, arm),
            add_scaled(momentum, weight, velocity),
        )
        spin = add_scaled(spin, weight, cross(arm, velocity))
        squares = add_scaled(squares, weight, (arm[0] * arm[0], arm[1] * arm[1], arm[2] * arm[2]))
        products = add_scaled(products, weight, (arm[0] * arm[1], arm[0] * arm[2], arm[1] * arm[2]))
    store_row(sums, 16 * chunk, (*moment, mass))
    store_row(sums, 16 * chunk + 4, (*momentum, products[0]))
    store_row(sums, 16 * chunk + 8, (*spin, products[1]))
    store_row(sums, 16 * chunk + 12, (*squares, products[2]))


@kernel(cost=60)
def _fit_motion(body: int, x: Array, firsts: Array, chunks: Array, sums: Array, motions: Array) -> None:
    """The velocity at the origin, and the angular velocity."""
    first = 16 * firsts[body]
    for at in range(first + 16, 16 * firsts[body + 1]):
        sums[first + at % 16] += sums[at]
    (mx, my, mz, mass), (px, py, pz, xy) = load_row(sums, first), load_row(sums, first + 4)
    (lx, ly, lz, xz), (xx, yy, zz, yz) = load_row(sums, first + 8), load_row(sums, first + 12)
    x0, y0, z0 = center = scale(1 / mass, (mx, my, mz))
    least = 1e-14 * (xx + yy + zz) + 1e-300  # A rod has no inertia about itself.
    xx, yy, zz, xy, xz, yz = (
        xx - mx * x0,
        yy - my * y0,
        zz - mz * z0,
        xy - mx * y0,
        xz - mx * z0,
        yz - my * z0,
    )
    spin = subtract((lx, ly, lz), cross(center, (px, py, pz)))
    turning = newton_step(1 / least, (0.0, 0.0, 0.0), (*spin, yy + zz, -xy, -xz, xx + zz, -yz, xx + yy), 1.0)
    center = add(center, _wide(x, chunks[firsts[body], 2]))
    store_row(motions, 8 * body, (*add_scaled(cross(center, turning), 1 / mass, (px, py, pz)), 0.0))
    store_row(motions, 8 * body + 4, (*turning, 0.0))


@kernel(cost=4)
def _damp(i: int, x: Array, v: Array, bodies: Array, motions: Array, loss: Array) -> None:
    at, velocity = 8 * i64(bodies[i]), _wide(v, i)
    rigid = add(load_row(motions, at)[:3], cross(load_row(motions, at + 4)[:3], _wide(x, i)))
    store_row(v, 4 * i, (*add_scaled(velocity, loss[0], subtract(rigid, velocity)), 0.0))


class MaterialDamping:
    def __init__(self, model: Model, particles: Particles) -> None:
        bodies, masses = particles.in_order(model.structure.bodies), particles.in_order(model.masses)
        sizes, is_fixed = np.bincount(bodies), to_host(particles.position_rows)[3:-4:4] == 0
        weights = np.where(is_fixed, _PIN_WEIGHT * np.bincount(bodies, masses)[bodies] + 1e-30, masses)
        # A body starts with a pin if it has one, so that the heavy terms are small.
        members = particles.count - 1 - stable_order(bodies[::-1].copy(), len(sizes))
        starts, firsts = np.append(0, np.cumsum(sizes)), np.append(0, np.cumsum(-(-sizes // _CHUNK)))
        owners = np.repeat(np.arange(len(sizes)), np.diff(firsts))
        begins = starts[owners] + _CHUNK * (np.arange(len(owners)) - firsts[owners])
        table = np.column_stack(
            [begins, np.minimum(begins + _CHUNK, starts[owners + 1]), members[starts[owners]]]
        )
        tables = (
            members,
            weights[members],
            table,
            np.zeros(16 * len(table)),
            firsts,
            np.zeros(8 * len(sizes)),
            bodies,
        )
        members, weights, chunks, sums, firsts, motions, bodies = (
            to_device(a, particles.device) for a in tables
        )
        self._loss, self._exponent = to_device(np.zeros(1), particles.device), 0.0
        x, v = particles.position_rows, particles.velocity_rows
        self._run = prepare(
            particles.device,
            _sum_moments.over(0, len(table), x, v, members, weights, chunks, sums),
            _fit_motion.over(0, len(sizes), x, firsts, chunks, sums, motions),
            _damp.over(0, particles.num_free, x, v, bodies, motions, self._loss),
        )

    def apply(self, exponent: float) -> None:
        """Multiply all but rigid motion by exp(-exponent)."""
        if exponent != self._exponent:
            assign(self._loss, np.array([-math.expm1(-exponent)]))
            self._exponent = exponent
        self._run()
