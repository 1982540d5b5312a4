"""A simulation's contacts between surfaces: their arrays, and the launches that every solver shares."""

import functools
from typing import Any, Self

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.arguments import warn
from ...runtime.devices import assign, empty
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, fill, kernel
from ...runtime.kinds import Array
from ...runtime.programs import launch
from ..errors import ContactWarning, SimulationError
from ..linear.matrix import moved
from ..model.model import Model
from ..particles.particles import Particles
from ..state import Role, State, Values
from ..vectors import ZERO, add, dot
from . import counts as c
from . import guard, narrow, steering, tangles
from .broad import Paths
from .colliders import FRICTION, LEAST_EDGE, SLACK, THICKNESS, Colliders, Placed
from .coulomb import PARTING_SPEED
from .detector import Detector, fresh_counts
from .faces import faces_for, meeting
from .meshes import Body, posed
from .placement import Placement
from .records import IDS, VALUES, Records
from .response import PER_IMPULSE, TALLIES
from .shapes import Plane
from .surfaces import Surfaces, surfaces_of

# Pairs are contacts within this many thicknesses, or edge lengths. Points may then stray by a share of that.
_REACH, _LEAST_REACH, _ALLOWANCE = 1.3, 0.06, 0.35
# The least thickness, as a share of the largest coordinate. float32 still shows a tenth of it.
_THINNEST = 1e-5
_ZONE_ROUNDS = 7
# The counts that outlast a step, in the order in which checkpoints have them.
_TANGLE_COUNTS = [c.TANGLED, c.TOLERATED, c.TRAVELS]
_CONTACTS_A_PATCH = 8
# For each point. A sound scene has tens, and far more would only exhaust the memory.
_MOST_PAIRS, _MOST_CONTACTS, _SPARE = 1000, 300, 2 * 10**6


@kernel(cost=2)
def gather(i: int, positions: Array, moves: Array, paths: Paths) -> None:
    high = add(load_row(positions, 4 * i)[:3], (0.0, 0.0, 0.0))  # In float64.
    store_row(paths.end, 4 * i, (*add(high, load_row(moves, 4 * i)[:3]), 0.0))


@kernel(cost=1)
def _keep_end(i: int, paths: Paths) -> None:
    store_row(paths.listed, 4 * i, load_row(paths.end, 4 * i))


@kernel(cost=1)
def _mark_supported(i: int, corrections: Array, paths: Paths) -> None:
    push = load_row(corrections, 4 * i)[:3]
    if dot(push, push) > ZERO:
        paths.end[4 * i + 3] = 1.0


class Contacts:
    """With no `detector`, there are only faces on analytic colliders, and no guard.

    Attributes:
        taken: The impulses on colliders in this step, as integers.
        counted: More of them, which a solver has summed on the host.
    """

    @classmethod
    def if_needed(
        cls, model: Model, particles: Particles, colliders: Colliders, *surface: float
    ) -> Self | None:
        """`surface` is the model's thickness, or 0 if it doesn't meet itself, and its friction."""
        solid = [placed for placed in colliders.analytic if not isinstance(placed.shape, Plane)]
        tables = faces_for(model, particles.rank, [placed.numbers[LEAST_EDGE] for placed in solid])
        faces = [
            (placed, moved(table, particles.device))
            for placed, table in zip(solid, tables, strict=False)
            if len(table.corners)
        ]
        if not (surface[0] or faces or (colliders.meshes and particles.count)):
            return None
        return cls(model, particles, colliders, faces, surface)

    def __init__(
        self, model: Model, particles: Particles, colliders: Colliders, faces: Any, surface: Any
    ) -> None:
        self._particles, self._colliders, self._faces, device = particles, colliders, faces, particles.device
        self.bodies, self.count = list[Body](), particles.count + 1
        for placed in colliders.meshes:
            self.bodies.append(Body(placed, self.count, device))
            self.count = self.bodies[-1].last
        is_free = model.inverse_masses > 0
        self._rest_masses = particles.in_order(model.masses)
        self.mass, self.length = (
            float(model.masses[is_free].sum()) or 1.0,
            float(np.ptp(model.points, axis=0).max()) or 1.0,
        )
        self.paths = Paths._make(self._zeros(4 * self.count) for _ in Paths._fields)
        self.counts, self._moving, self._parting = (
            self._zeros(c.COUNTS, np.int64),
            self._zeros(1, np.int64),
            self._zeros(1),
        )
        self.taken = self._zeros(4 * TALLIES * max(len(colliders.placed), 1), np.int64)
        self.counted = np.zeros((len(colliders.placed), 3))
        self.detector: Detector | None = None
        self.allowance = min((float(placed.numbers[SLACK]) for placed, _ in faces), default=0.0)
        self._setting, self._has_warned = (False, 0.0), False
        most = sum(rows.corners.shape[0] for _, rows in faces)
        self._make_records(min(most, 8 * particles.count + 1024))
        if surface[0] or self.bodies:
            meshes = [(posed(body.placed.pose), body.placed.shape._triangles) for body in self.bodies]
            self._watch(surfaces_of(model, particles.rank, meshes), surface)
        self.can_fill = self.detector is not None or most > self.room
        self._placement = Placement(particles, colliders, self.bodies, surface[0])

    def _zeros(self, size: int, dtype: Any = float) -> Array:
        return to_device(np.zeros(size, dtype), self._particles.device)

    def _make_records(self, room: int) -> None:
        self.room, device = max(room, 1), self._particles.device
        self.records = Records(
            empty(IDS * self.room, np.int32, device), empty(VALUES * self.room, float, device)
        )

    def _watch(self, surfaces: Surfaces, surface: Any) -> None:
        particles, placed = self._particles, [body.placed for body in self.bodies]
        if surface[0] and not surfaces.edge:
            raise ValueError("self_collision needs triangles, cells or springs with some size")
        edge = surfaces.edge or float(np.median(surfaces.rest[surfaces.rest[:, 3] > 0, 3]))
        least = _THINNEST * max(
            float(np.abs(surfaces.rest[: particles.count, :3] - to_host(particles.origin)).max()), edge
        )
        thickness, friction = np.array([surface, *(p.numbers[[THICKNESS, FRICTION]] for p in placed)]).T
        thickness = np.maximum(thickness, least)
        reach = np.maximum(_REACH * thickness, _LEAST_REACH * edge)
        reach[0] *= bool(surface[0])
        self.allowance = _ALLOWANCE * float(reach[reach > 0].min())
        padding = np.maximum(reach - reach[0] / 2, 0) + self.allowance
        self.detector = detector = Detector(surfaces, padding, edge, bool(surface[0]), particles.device)
        colliders = np.array([-1, *map(self._colliders.placed.index, placed)])
        tables = thickness, reach, friction.copy(), colliders, surfaces.rest.ravel(), surfaces.pieces
        on_device = (to_device(table, particles.device) for table in tables)
        self._rules = narrow.Rules._make(
            [*on_device, detector.tangles.partners, self._parting, least, surfaces.has_ropes]
        )
        self._motions, count = self._zeros(narrow.MOTION * detector.count), self.count
        widths = (guard.LINKS, np.int32), (guard.SUMS, np.int64), (4, float), (1, np.int32), (4, np.int64)
        arrays = (self._zeros(width * count, dtype) for width, dtype in widths)
        self.zones = guard.Zones._make([*arrays, self.mass, 8 * self.length, self.allowance])
        self._make_records(self.room + _CONTACTS_A_PATCH * (detector.own + 100))

    # What follows makes launches, which serve until `make_room` is called.

    @functools.cached_property
    def _shared(self) -> dict[str, Any]:
        detector, counts, paths = self.detector, self.counts, self.paths
        patches, most = ((detector.own, detector.count), detector.room) if detector else ((0, 0), 0)
        sizes = steering.Sizes(self._moving, (self._particles.count, self.count), patches, most, self.room)
        out = narrow.Outputs(self.records, counts, self._particles.count)
        shared: dict[str, Any] = {"sizes": sizes, "out": out, "pairing": [], "narrowing": []}
        if not detector:
            shared["pairing"] = [_keep_end.over(0, self.count, paths)]
        else:
            motion = narrow.measure_motion.over(0, detector.count, detector.patches, paths, self._motions)
            args = detector.patches, detector.pairs, paths, self._motions, self._rules, out
            finding = narrow.find_contacts.over(0, detector.room, *args).up_to(counts, c.OPEN, c.PAIRS)
            shared["pairing"] = detector.pairing(paths, counts)
            shared["narrowing"] = [motion.up_to(counts, c.OPEN, c.PATCHES), finding]
        return shared

    def steer(self, event: int) -> Launch:
        return steering.steer.over(event, event + 1, self.counts, self._shared["sizes"])

    def gathering(self, moves: Array) -> Launch:
        particles = self._particles
        return gather.over(0, particles.count, particles.position_rows, moves, self.paths).up_to(
            self.counts, c.OPEN
        )

    def begin_step(self) -> list[Launch]:
        launches = [self.steer(steering.STEP), fill.over(0, self.taken.size, self.taken, 0)]
        if self.detector:
            held, taken = self.zones.held, self.zones.taken
            launches += [fill.over(0, held.size, held, np.int32(0)), fill.over(0, taken.size, taken, 0)]
        return launches

    def begin_substep(self) -> list[Launch]:
        posing = (body.posing(self.paths, self.allowance, self.counts) for body in self.bodies)
        return [self.steer(steering.SUBSTEP), *posing]

    def _searching(self, task: int, gate: int) -> list[Launch]:
        if not self.detector:
            return []
        gaps, end = (
            (self._rules.thickness, self._rules.least),
            steering.REVIEWED if task else steering.FOLLOWED,
        )
        *search, adopt = self.detector.searching(task, self.paths, gaps, self.counts, gate)
        # If a crossing has grown too much, that closes the gate before what was found is adopted.
        judged = [self.steer(end), adopt] if task == tangles.FOLLOW else [adopt, self.steer(end)]
        return [self.steer(steering.SEARCH), *search, *judged]

    def finding(
        self, *, with_faces: bool = True, starts_substep: bool = False, starts_step: bool = False
    ) -> list[Launch]:
        """Return the launches that list the contacts on the way from start to end.

        Tangles are followed once a substep, and reviewed once a step. The faces are the model's, where they
        meet analytic colliders.
        """
        launches = [*self._shared["pairing"], self.steer(steering.PAIRED)]
        if starts_substep:
            launches += self._searching(tangles.FOLLOW, c.TRAVELS)
        if starts_step:
            launches += self._searching(tangles.REVIEW, c.TANGLED)
        launches += self._shared["narrowing"]
        for placed, rows in self._faces if with_faces else []:
            args = (
                rows,
                placed.tables,
                self.paths,
                self._colliders.placed.index(placed),
                self._parting,
            )
            launches += [
                meeting(placed.distance)
                .over(0, rows.sizes.size, *args, self._shared["out"])
                .up_to(self.counts, c.OPEN)
            ]
        return [*launches, self.steer(steering.LISTED)]

    def checking(self, with_contacts: bool = True) -> list[Launch]:
        """They leave the next round open only if the end is not safe."""
        counts, paths = self.counts, self.paths
        points = guard.check_point.over(0, self.count, paths, self.allowance, counts).up_to(
            counts, c.OPEN, c.POINTS
        )
        contacts = guard.check_contact.over(0, self.room * with_contacts, self.records, paths, counts)
        return [points, contacts.up_to(counts, c.OPEN, c.CONTACTS), self.steer(steering.CHECKED)]

    def holding(self) -> list[Launch]:
        """If the round is open, they make the end safe. A zone may reach new pairs, so there are several."""
        counts, paths, free = self.counts, self.paths, self._particles.num_free
        launches = [
            _mark_supported.over(0, free, placed.tables.corrections, paths).up_to(counts, c.OPEN)
            for placed in self._colliders.analytic
        ]
        for is_last in [False] * _ZONE_ROUNDS + [True]:
            zones = guard.hold.over(0, 1, self.records, paths, self.zones, counts, is_last).up_to(
                counts, c.OPEN
            )
            launches += [*self.finding(with_faces=False), zones, *([] if is_last else self.checking(False))]
        return launches

    def committing(self) -> list[Launch]:
        return [
            guard.commit.over(0, self.count, self.paths).up_to(self.counts, c.POINTS),
            self.steer(steering.DONE),
        ]

    # The host's part.

    def configure(self, step: float) -> None:
        is_moving = sum(body.upload() for body in self.bodies) > 0
        if self._setting != (is_moving, step):
            self._setting = is_moving, step
            assign(self._moving, np.array([is_moving], np.int64))
            assign(self._parting, np.array([float(PARTING_SPEED) * step]))

    def _masses(self) -> np.ndarray:
        """Infinite for the points that are driven."""
        own = np.where(to_host(self._particles.position_rows)[3:-4:4] > 0, self._rest_masses, np.inf)
        return np.concatenate([own, [0], np.full(self.count - len(own) - 1, np.inf)])

    def _start(self) -> np.ndarray:
        return to_host(self.paths.start).reshape(-1, 4)[:, :3]

    def notice_pins(self) -> None:
        assign(self.paths.start, np.column_stack([self._start(), self._masses()]).ravel())

    def notice_positions(self) -> None:
        self._placement.is_searched[:] = False

    @property
    def is_placed(self) -> bool:
        """Whether `place` has looked at how all the surfaces start."""
        return bool(self._placement.is_searched.all())

    def _start_from(self, start: np.ndarray) -> None:
        assign(self.paths.start, np.column_stack([start, self._masses()]).ravel())
        assign(self.paths.end, np.column_stack([start, np.zeros(self.count)]).ravel())
        assign(self.paths.moved, np.zeros(4 * self.count))

    def forget_pairs(self) -> None:
        """Nothing is known of what is near, and no list is full."""
        counts = fresh_counts(self.count, self.detector.count if self.detector else 0)
        counts[_TANGLE_COUNTS] = to_host(self.counts)[_TANGLE_COUNTS]
        counts[c.LAGGING] = c.ALL
        assign(self.counts, counts)
        if self.detector:
            self.detector.forget_pairs()
            found, partners = self.detector.tangles.found, self.detector.tangles.partners
            assign(found, to_host(partners))

    def place(self) -> bool:
        """Start from where all is now. Returns whether lists have grown."""
        has_grown = False
        self._start_from(self._placement.start(self._start(), self._rules.least if self.detector else 0.0))
        self.forget_pairs()
        while self.detector:
            launch(self._particles.device, *self._shared["pairing"])
            if 2 * (pairs := int(to_host(self.counts)[c.PAIRS])) <= self.detector.room:
                self._find_tangles(self.detector)
                break
            self.make_room(pairs + 1, 0)
            self.forget_pairs()
            has_grown = True
        self._placement.is_searched[:] = True
        return has_grown

    def _find_tangles(self, detector: Detector) -> None:
        kept = detector.partners()
        launch(self._particles.device, *self._searching(tangles.PLACE, c.ALWAYS))
        partners, has_new = self._placement.merged(kept, detector.partners())
        detector.set_partners(partners)
        counts = to_host(self.counts).copy()
        crossed, touching = int(counts[c.CROSSED]), int(counts[c.TOUCHING])
        tolerated = crossed + crossed // 4
        counts[c.TOLERATED] = tolerated if has_new else min(tolerated, counts[c.TOLERATED])
        counts[c.TANGLED] = c.ALL if (partners >= 0).any() else 0
        counts[c.TRAVELS] = c.ALL if 0 < crossed <= counts[c.TOLERATED] else 0
        assign(self.counts, counts)
        if has_new:
            warn(
                f"as placed, {touching:,} pairs of elements touch and {crossed:,} edges pass through "
                "triangles; they are left out of contact until they have parted",
                ContactWarning,
            )

    def report(self) -> tuple[int, int]:
        """Waits for the device. Returns how many pairs and contacts there were, if a list was full."""
        counts = to_host(self.counts)
        wanted = int(counts[c.PAIRS_WANTED]), int(counts[c.CONTACTS_WANTED])
        if counts[c.PINCHED] and not (self._has_warned or any(wanted)):
            self._has_warned = True
            warn(
                "the model is pinched: so that nothing crosses, pins, a collider or the whole scene were "
                "held back; `held` lists the vertices. Leave it more room, or use more substeps",
                ContactWarning,
            )
        return wanted

    def make_room(self, pairs: int, contacts: int) -> None:
        if pairs > _MOST_PAIRS * self.count + _SPARE or contacts > _MOST_CONTACTS * self.count + _SPARE:
            raise SimulationError(
                f"{max(pairs, contacts):,} pairs of elements are about to touch, so the model has blown up "
                "or collapsed; use more substeps, or a smaller thickness"
            )
        vars(self).pop("_shared", None)
        if pairs and self.detector:
            self.detector.make_room(2 * pairs)
        if contacts:
            self._make_records(2 * contacts)

    def held(self) -> np.ndarray:
        return np.flatnonzero(to_host(self.zones.held)[self._particles.rank] if self.detector else [])

    def impulse_on(self, placed: Placed) -> np.ndarray:
        """As mass times distance, summed over the last step's substeps."""
        number = self._colliders.placed.index(placed)
        rows = to_host(self.taken).reshape(-1, TALLIES, 4)[number]
        total = rows.sum(axis=0) * (self.length / PER_IMPULSE)
        for body in self.bodies:
            if body.placed is placed:
                held = to_host(self.zones.taken).reshape(-1, 4)[body.first : body.last]
                total += held.sum(axis=0) * (self.zones.length / PER_IMPULSE)
        return self.mass * total[:3] + self.counted[number]

    def declare(self, state: State) -> None:
        """Declare the contacts' variables. No result depends on the lists of pairs, so they are left out."""
        placement = self._placement
        placement.declare(state)
        state.declare(
            "contacts.start",
            Role.PHYSICAL,
            lambda: placement.saved_points(self._start()),
            array=self.paths.start,
        )
        state.declare(
            "contacts.tangle_counts",
            Role.PHYSICAL,
            lambda: to_host(self.counts)[_TANGLE_COUNTS],
            array=self.counts,
        )
        state.declare_attribute("contacts.has_warned", Role.REPORT, self, "_has_warned")
        detector = self.detector
        if detector:
            state.declare(
                "contacts.partners",
                Role.PHYSICAL,
                lambda: placement.saved_partners(detector.partners()),
                array=detector.tangles.partners,
            )
        state.declare_loader("contacts", self._load)

    def _load(self, values: Values) -> None:
        """Go on from saved values, perhaps of other pins or surfaces. New surfaces are left for `place`."""
        if not values["contacts.start"].any():  # Nothing was ever placed.
            return
        start, partners = self._placement.load(values)
        self._start_from(start)
        counts = np.zeros(c.COUNTS, np.int64)
        counts[_TANGLE_COUNTS] = values["contacts.tangle_counts"]
        assign(self.counts, counts)
        if self.detector:
            self.detector.set_partners(partners)
        self.forget_pairs()
