"""Colliders as energy: a stiff penalty about the last step's force, which is an augmented Lagrangian.

Each iterate has a record for each collider and particle. It holds the tangent plane there, and Coulomb
friction under the normal force that the last linear solve predicted.
"""

import functools
import math
from typing import Any, NamedTuple

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Kernel, kernel
from ...runtime.kinds import Array
from ..contact.colliders import FRICTION, SAME_FACE, THICKNESS, Tables
from ..contact.coulomb import PARTING_SPEED
from ..contact.poses import carried, in_own_axes, in_world_axes, offset_in
from ..elements.potential import Block, block_sum, isotropic, outer
from ..particles.rows import nudge
from ..vectors import Vector, add_scaled, dot, quotient, scale, subtract
from .frame import DURATION, FIRMNESS, INVERSE_H2, IS_FIRST, PROJECTS, Frame

# Rows of four. The normal force is penalty * (level - normal . move), and a sticking contact's friction
# is penalty * (anchor - move). Friction's stiffness is across * I - along * force force^T, in the plane.
PLANE, ANCHOR, FORCE, SLOPES, RECORD = 0, 4, 8, 12, 16
OPEN, STUCK, SLIDING = 0.0, 1.0, 2.0
_LEAST_STRIDE = 1 / 16


class Response(NamedTuple):
    """A contact's force, energies and mode. `former` is the friction's energy under its last bound."""

    force: Vector
    stored: Any
    friction: Any
    former: Any
    mode: Any


@inline
def penalty_of(i: int, frame: Frame) -> Any:
    inertia, firmness = frame.settings[INVERSE_H2] / frame.positions[4 * i + 3], frame.settings[FIRMNESS]
    return firmness * (frame.stiffness[i] + inertia) + 30 * inertia


@inline
def record_of(collider: int, i: int, frame: Frame) -> int:
    return len(frame.positions) + RECORD * (collider * len(frame.stiffness) + i)


@inline
def _in_plane(vector: Vector, normal: Vector) -> Vector:
    return add_scaled(vector, -dot(vector, normal), normal)


@functools.cache
def locating(shape: Function) -> Kernel:
    @inline
    @named(f"meet{shape.__name__}_{source_hash(shape)}")
    def meet(end: Vector, motion: Vector, size: Any, thickness: Any) -> Any:
        """The gap at the start; and the gap and normal at the end, on the side by which the path came in."""
        (distance, outward), length = shape(end, size), math.sqrt(dot(motion, motion))
        gap, left = distance - thickness, 1.0
        distance, entry = shape(subtract(end, motion), size)
        first = clear = distance - thickness
        while left > 0 and clear < left * length:  # Sphere tracing, since a step may pass right through.
            ahead = max(left - max(quotient(clear, length), _LEAST_STRIDE), 0.0)
            distance, found = shape(add_scaled(end, -ahead, motion), size)
            if distance < thickness or (dot(found, entry) < -SAME_FACE and clear < _LEAST_STRIDE * length):
                if dot(entry, outward) < SAME_FACE * dot(entry, entry):
                    gap, outward = clear + left * dot(entry, motion), entry
                break
            left, clear, entry = ahead, distance - thickness, found
        return first, gap, outward

    @inline
    @named(f"locate{shape.__name__}_{source_hash(shape)}")
    def locate(i: int, frame: Frame, tables: Tables, collider: int) -> None:
        if not frame.positions[4 * i + 3]:
            return
        (numbers, pose, multipliers, _), at = tables, record_of(collider, i, frame)
        move, offset = load_row(frame.trial, 4 * i)[:3], offset_in(pose, i, frame.positions, frame.trial)
        drag, last, penalty = carried(pose, offset), load_row(multipliers, 4 * i), penalty_of(i, frame)
        motion = subtract(move, drag)
        first, gap, outward = meet(
            in_own_axes(pose, offset),
            in_own_axes(pose, motion),
            load_row(numbers, 0),
            numbers[THICKNESS],
        )
        # An old overlap is undone gently.
        normal, gap = (
            in_world_axes(pose, outward),
            gap - min(first + PARTING_SPEED * frame.settings[DURATION], 0.0),
        )
        depth = last[3] / penalty - gap
        plane, was_open = load_row(frame.base, at + PLANE), frame.base[at + SLOPES + 3] == OPEN
        wanted = 0.0 if was_open or dot(plane[:3], normal) < SAME_FACE else plane[3] - dot(plane[:3], move)
        if frame.settings[IS_FIRST]:
            wanted = last[3] / penalty if gap * gap < dot(motion, motion) else 0.0
        elif was_open and frame.settings[PROJECTS]:
            wanted = 1e-6 * depth
        if wanted > 0:  # Or a slide along a curved surface would lift it off, far beyond the penalty's reach.
            move, depth = add_scaled(move, depth - wanted, normal), wanted
            store_row(frame.trial, 4 * i, (*move, 0.0))
        store_row(frame.trial, at + PLANE, (*normal, depth + dot(normal, move)))
        store_row(frame.trial, at + ANCHOR, (*add_scaled(drag, 1 / penalty, last[:3]), numbers[FRICTION]))
        if frame.settings[IS_FIRST]:
            store_row(frame.base, at + PLANE, (*normal, last[3] / penalty + dot(normal, move)))
            store_row(frame.base, at + FORCE, (*last[:3], numbers[FRICTION] * last[3]))
            store_row(frame.base, at + SLOPES, (0.0, 0.0, last[3], STUCK if last[3] > 0 else OPEN))

    return Kernel(locate, 15 if shape.__closure__ is None else 60, cached=shape.__closure__ is None)


@inline
def _dissipation(pull: Any, bound: Any, penalty: Any) -> Any:
    held = min(pull, bound)
    return held * (pull - held / 2) / penalty


@inline
def respond(at: int, penalty: Any, base: Array, trial: Array, move: Vector, base_move: Vector) -> Response:
    """Also completes the trial's record, which is `at` there."""
    plane, anchor = load_row(trial, at + PLANE), load_row(trial, at + ANCHOR)
    normal, push = plane[:3], max(penalty * (plane[3] - dot(plane[:3], move)), 0.0)
    old_plane, old, (across, along, _, old_mode) = (
        load_row(base, at + PLANE),
        load_row(base, at + FORCE),
        load_row(base, at + SLOPES),
    )
    if push == 0 and old_mode == OPEN and old[3] == 0:
        store_row(trial, at + FORCE, (0.0, 0.0, 0.0, 0.0))
        store_row(trial, at + SLOPES, (0.0, 0.0, 0.0, OPEN))
        return Response((0.0, 0.0, 0.0), 0.0, 0.0, 0.0, OPEN)

    predicted = 0.0 if old_mode == OPEN else penalty * (old_plane[3] - dot(old_plane[:3], move))
    bound = anchor[3] * max(min(predicted, push), 0.0)
    stick = scale(penalty, _in_plane(subtract(anchor[:3], move), normal))
    pull = math.sqrt(dot(stick, stick))
    force, mode, slopes = stick, STUCK, (penalty, 0.0)
    if pull >= bound:
        # Newton's method on |slip| alone jumps over zero for ever. It lands there if the force that the
        # last solve predicted is kept as a second unknown.
        slip = _in_plane(subtract(move, base_move), normal)
        dual = add_scaled(add_scaled(old[:3], -across, slip), along * dot(old[:3], slip), old[:3])
        agreement = quotient(dot(dual, stick), pull * max(old[3], math.sqrt(dot(dual, dual))))
        share = quotient(bound, pull)
        force, mode = scale(share, stick), SLIDING if push > 0 else OPEN
        slopes = penalty * share, quotient(penalty * share * agreement, bound * bound)
    store_row(trial, at + FORCE, (*force, bound))
    store_row(trial, at + SLOPES, (*slopes, push, mode))
    energies = _dissipation(pull, bound, penalty), _dissipation(pull, old[3], penalty)
    return Response(add_scaled(force, push, normal), push * push / (2 * penalty), *energies, mode)


@inline
def stiffness_block(at: int, penalty: Any, trial: Array) -> Block:
    normal, force = load_row(trial, at + PLANE)[:3], load_row(trial, at + FORCE)[:3]
    across, along, _, mode = load_row(trial, at + SLOPES)
    pressing = outer(0.0 if mode == OPEN else penalty - across, normal, normal)
    return block_sum(block_sum(isotropic(across, (0.0, 0.0, 0.0)), pressing), outer(-along, force, force))


@kernel(cost=3)
def keep_forces(i: int, frame: Frame, tables: Tables, collider: int, weight: Array) -> None:
    """Force times `weight` is mass times distance, as the other solvers count it."""
    at = record_of(collider, i, frame)
    friction, push = load_row(frame.base, at + FORCE)[:3], frame.base[at + SLOPES + 2]
    store_row(tables.corrections, 4 * i, (*friction, push))
    force = add_scaled(friction, push, load_row(frame.base, at + PLANE)[:3])
    nudge(tables.totals, 4 * i, weight[0] * frame.positions[4 * i + 3], force)


@inline
def intrusion(collider: int, i: int, frame: Frame) -> Any:
    """How deep the trial is in a collider that the base doesn't touch."""
    at = record_of(collider, i, frame)
    plane = load_row(frame.trial, at + PLANE)
    is_new = frame.base[at + SLOPES + 3] == OPEN
    return plane[3] - dot(plane[:3], load_row(frame.trial, 4 * i)[:3]) if is_new else 0.0


@inline
def mode_of(collider: int, i: int, frame: Frame) -> Any:
    return frame.trial[record_of(collider, i, frame) + SLOPES + 3]
