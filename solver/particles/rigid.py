"""Fits a rigid motion to each body's particles, by mass, so that it has their linear and angular momentum.

Pins count as very heavy, so a body can only turn about a single pin or a straight row of them. All sums are
in float64, and are taken in a fixed order.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.rows import stable_order
from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray, i64
from ..model.model import Model
from ..vectors import Vector, add, add_scaled, cross, scale, subtract
from .newton import newton_step
from .particles import Particles
from .rows import INVERSE_MASS, vector_at

# One thread sums over this many particles of a body.
_CHUNK = 128
# The numbers that such a sum takes up.
_MOMENTS = 16
# A pin weighs this many times as much as its body.
_PIN_WEIGHT = 1e9


class _Bodies(NamedTuple):
    """The particles, sorted by body and cut into chunks, of which none spans two bodies.

    Attributes:
        members: The particles' numbers. A body's first member is the point that its moments are taken about.
        weights: The mass that each member counts as having.
        chunk_starts: Where each chunk starts among the members, and where the last one ends.
        chunk_anchors: The first member of each chunk's body.
        first_chunks: Each body's first chunk, and then the number of chunks.
        body_of: Each particle's body.
    """

    members: DeviceArray
    weights: DeviceArray
    chunk_starts: DeviceArray
    chunk_anchors: DeviceArray
    first_chunks: DeviceArray
    body_of: DeviceArray


class RigidMotions(NamedTuple):
    """Each particle's body, and rows with each body's velocity at the origin and its angular velocity."""

    body_of: DeviceArray
    velocities: DeviceArray
    spins: DeviceArray


@inline
def in_float64(rows: DeviceArray, i: int) -> Vector:
    """Return the first three numbers of particle i's row, in float64."""
    x, y, z = vector_at(rows, i64(i))
    return np.float64(x), np.float64(y), np.float64(z)


@kernel(cost=5 * _CHUNK, grain=1)
def _sum_moments(chunk: int, x: DeviceArray, v: DeviceArray, bodies: _Bodies, moments: DeviceArray) -> None:
    """Sum a chunk's mass, both its momenta, and its first and second moments."""
    anchor = in_float64(x, bodies.chunk_anchors[chunk])
    mass = 0.0
    first_moment = momentum = angular_momentum = squares = products = 0.0, 0.0, 0.0
    for member in range(bodies.chunk_starts[chunk], bodies.chunk_starts[chunk + 1]):
        weight = bodies.weights[member]
        velocity = in_float64(v, bodies.members[member])
        arm = subtract(in_float64(x, bodies.members[member]), anchor)
        rx, ry, rz = arm
        mass += weight
        first_moment = add_scaled(first_moment, weight, arm)
        momentum = add_scaled(momentum, weight, velocity)
        angular_momentum = add_scaled(angular_momentum, weight, cross(arm, velocity))
        squares = add_scaled(squares, weight, (rx * rx, ry * ry, rz * rz))
        products = add_scaled(products, weight, (rx * ry, rx * rz, ry * rz))

    xy, xz, yz = products
    first = _MOMENTS * chunk
    store_row(moments, first, (*first_moment, mass))
    store_row(moments, first + 4, (*momentum, xy))
    store_row(moments, first + 8, (*angular_momentum, xz))
    store_row(moments, first + 12, (*squares, yz))


@kernel(cost=60)
def _fit_rigid_motion(
    body: int, x: DeviceArray, bodies: _Bodies, moments: DeviceArray, motions: RigidMotions
) -> None:
    """Find the rigid motion that has a body's linear and angular momentum."""
    first_chunk = bodies.first_chunks[body]
    first = _MOMENTS * first_chunk
    for at in range(first + _MOMENTS, _MOMENTS * bodies.first_chunks[body + 1]):
        moments[first + at % _MOMENTS] += moments[at]
    mx, my, mz, mass = load_row(moments, first)
    px, py, pz, xy = load_row(moments, first + 4)
    lx, ly, lz, xz = load_row(moments, first + 8)
    xx, yy, zz, yz = load_row(moments, first + 12)
    momentum = px, py, pz
    least_inertia = 1e-14 * (xx + yy + zz) + 1e-300  # A rod has no inertia about itself.

    # Take the moments about the center of mass instead.
    center = scale(1 / mass, (mx, my, mz))
    cx, cy, cz = center
    xx -= mx * cx
    yy -= my * cy
    zz -= mz * cz
    xy -= mx * cy
    xz -= mx * cz
    yz -= my * cz
    angular_momentum = subtract((lx, ly, lz), cross(center, momentum))

    # A vertex's Newton step solves the same kind of system: (inertia + least_inertia) spin = L.
    system = (*angular_momentum, yy + zz, -xy, -xz, xx + zz, -yz, xx + yy)
    spin = newton_step(1 / least_inertia, (0.0, 0.0, 0.0), system, 1.0)
    center = add(center, in_float64(x, bodies.chunk_anchors[first_chunk]))
    velocity_at_origin = add_scaled(cross(center, spin), 1 / mass, momentum)
    store_row(motions.velocities, 4 * body, (*velocity_at_origin, 0.0))
    store_row(motions.spins, 4 * body, (*spin, 0.0))


@inline
def rigid_part(motions: RigidMotions, points: DeviceArray, i: int) -> Vector:
    """Return the vector that the fitted motion of its body has at particle i."""
    body = i64(motions.body_of[i])
    return add(
        vector_at(motions.velocities, body), cross(vector_at(motions.spins, body), in_float64(points, i))
    )


def _bodies_of(model: Model, particles: Particles) -> _Bodies:
    """Return the tables of the model's bodies, on the particles' device."""
    body_of = particles.in_order(model.structure.bodies)
    masses = particles.in_order(model.masses)
    is_fixed = to_host(particles.position_rows).reshape(-1, 4)[: particles.count, INVERSE_MASS] == 0
    pin_weights = _PIN_WEIGHT * np.bincount(body_of, masses) + 1e-30
    weights = np.where(is_fixed, pin_weights[body_of], masses)

    # Fixed particles come last in the numbering. In reverse, a body starts with a pin if it has one, so that
    # the heavy terms have short arms.
    sizes = np.bincount(body_of)
    members = particles.count - 1 - stable_order(body_of[::-1].copy(), len(sizes))
    body_starts = np.append(0, np.cumsum(sizes))

    chunks_in_body = -(-sizes // _CHUNK)
    first_chunks = np.append(0, np.cumsum(chunks_in_body))
    chunk_bodies = np.repeat(np.arange(len(sizes)), chunks_in_body)
    number_in_body = np.arange(len(chunk_bodies)) - first_chunks[chunk_bodies]
    chunk_starts = np.append(body_starts[chunk_bodies] + _CHUNK * number_in_body, particles.count)
    chunk_anchors = members[body_starts[chunk_bodies]]

    tables = members, weights[members], chunk_starts, chunk_anchors, first_chunks, body_of
    return _Bodies._make(to_device(table, particles.device) for table in tables)


class RigidFit:
    """The launches that fit the bodies' rigid motions to some vectors at some points, both in rows.

    Attributes:
        motions: What they leave, for `rigid_part` to read.
    """

    def __init__(self, model: Model, particles: Particles, points: DeviceArray, vectors: DeviceArray) -> None:
        device = particles.device
        bodies = _bodies_of(model, particles)
        num_bodies = bodies.first_chunks.size - 1
        num_chunks = bodies.chunk_anchors.size
        moments = to_device(np.zeros(_MOMENTS * num_chunks), device)
        self.motions = RigidMotions(
            body_of=bodies.body_of,
            velocities=to_device(np.zeros(4 * num_bodies), device),
            spins=to_device(np.zeros(4 * num_bodies), device),
        )
        self.launches: list[Launch] = [
            _sum_moments.over(0, num_chunks, points, vectors, bodies, moments),
            _fit_rigid_motion.over(0, num_bodies, points, bodies, moments, self.motions),
        ]
