"""A simulation's contacts between surfaces: their arrays, and the host's part in keeping them."""

from typing import NamedTuple, Self

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.arguments import warn
from ...runtime.devices import assign, empty
from ...runtime.programs import launch
from ..errors import ContactWarning, SimulationError
from ..model.model import Model
from ..particles.particles import Particles
from ..state import Role, State, Values
from . import counts as slots
from . import tangles
from .colliders import Colliders, PlacedCollider
from .coulomb import PARTING_SPEED
from .detector import Detector, fresh_counts
from .faces import ColliderFaces, faces_for
from .first_moves import Found, report, scene_of, tolerate, untangle
from .fixed_point import IMPULSE_SCALE
from .guarded import GuardedSurfaces, SelfCollision, guarded_surfaces
from .intervals import straying_allowed
from .meshes import MeshBody
from .paths import Paths
from .pipeline import Pipeline
from .placement import Placement
from .records import IDS_PER_CONTACT, VALUES_PER_CONTACT, Records
from .response import ROWS_PER_COLLIDER
from .shape_guard import shape_guard_for
from .spans import SPAN_SIZE
from .steering import Sizes

# The counts that outlast a step, in the order in which checkpoints have them.
_TANGLE_COUNTS = [slots.TANGLED, slots.TOLERATED_CROSSINGS, slots.TANGLES_TRAVEL]

# The list of contacts starts with this much room, and a little more for small models.
_CONTACTS_PER_PATCH = 2
_EXTRA_PATCHES = 1000
_FACE_CONTACTS_PER_PARTICLE = 8
_EXTRA_FACE_CONTACTS = 1024

# The lists grow no further than this. A sound scene has tens a point, and far more would only exhaust memory.
_MOST_PAIRS_PER_POINT = 1000
_MOST_CONTACTS_PER_POINT = 300
_MOST_EXTRA = 2 * 10**6


class RoomWanted(NamedTuple):
    """How many pairs of patches and contacts a step found. Each is 0 unless its list overflowed."""

    pairs: int
    contacts: int


class Contacts:
    """The contacts of the model's surfaces with each other, with mesh colliders, and with analytic ones.

    Attributes:
        pipeline: What makes the launches. It is replaced when the lists grow.
        guarded: What self-collision and mesh colliders need. Without those, it is None.
        has_guard: Whether anything is guarded: those surfaces, or faces against spheres, capsules and boxes.
        held: For each point, whether the guard has changed its path, as in `Zones`.
        counts: The numbers and flags that steer the launches.
        records: The list of contacts.
        shortlist: The numbers of those that are closing or active, in no order.
        capacity: How many contacts those have room for.
        can_overflow: Whether a step might find a list too short.
        model_mass: The mass of the free particles. Sums are scaled to integers by it and by `model_size`.
        collider_impulses: The impulses of contacts on colliders in this step, in fixed point.
        host_impulses: More of them, as a row for each collider, which a solver has summed on the host.
    """

    @classmethod
    def if_needed(
        cls, model: Model, particles: Particles, colliders: Colliders, thickness: float, friction: float
    ) -> Self | None:
        """Return None if no surfaces can meet. `thickness` and `friction` are those of self-collision."""
        faces = faces_for(model, particles.rank, colliders.analytic, particles.device)
        if not (thickness or faces or (colliders.meshes and particles.count)):
            return None
        return cls(model, particles, colliders, faces, SelfCollision(thickness, friction))

    def __init__(
        self,
        model: Model,
        particles: Particles,
        colliders: Colliders,
        faces: list[ColliderFaces],
        self_collision: SelfCollision,
    ) -> None:
        self._model = model
        self._particles = particles
        self._colliders = colliders
        self._faces = faces
        self._rest_masses = particles.in_order(model.masses)
        self.model_mass = float(model.masses[model.inverse_masses > 0].sum()) or 1.0
        self.model_size = float(np.ptp(model.points, axis=0).max()) or 1.0
        self._has_warned = False
        self._have_first_pairs_grown = False  # It outlasts a warning that the user has made an error.
        device = particles.device

        self._bodies: list[MeshBody] = []
        self.num_points = particles.count + 1  # The spare particle is a point too.
        for placed in colliders.meshes:
            body = MeshBody(placed, self.num_points, device)
            self._bodies.append(body)
            self.num_points = body.end_point
        rows = [to_device(np.zeros(4 * self.num_points), device) for _ in Paths._fields[:-1]]
        self.paths = Paths._make([*rows, to_device(np.zeros(self.num_points, np.int32), device)])
        self._placement = Placement(particles, self._bodies, self_collision.thickness)

        self.counts = to_device(np.zeros(slots.NUM_SLOTS, np.int64), device)
        impulse_rows = ROWS_PER_COLLIDER * max(len(colliders.placed), 1)
        self.collider_impulses = to_device(np.zeros(4 * impulse_rows, np.int64), device)
        self.host_impulses = np.zeros((len(colliders.placed), 3))
        # `upload_inputs` sets these two.
        self._is_mesh_moving = to_device(np.zeros(1, np.int64), device)
        self._parting = to_device(np.zeros(1), device)
        self._uploaded_inputs = (False, 0.0)

        num_faces = sum(each.faces.corners.shape[0] for each in faces)
        capacity = min(num_faces, _FACE_CONTACTS_PER_PARTICLE * particles.count + _EXTRA_FACE_CONTACTS)
        capacity = max(capacity, 1)
        self.guarded: GuardedSurfaces | None = None
        if self_collision.thickness or self._bodies:
            self.guarded = guarded_surfaces(
                model,
                particles,
                self_collision,
                colliders.meshes,
                parting=self._parting,
                model_mass=self.model_mass,
                model_size=self.model_size,
            )
            capacity += _CONTACTS_PER_PATCH * (self.guarded.detector.num_model_patches + _EXTRA_PATCHES)
            self._allowance = self.guarded.allowance
        else:
            self._allowance = min((each.placed.definition.geometry.sink_depth for each in faces), default=0.0)
        self._detector = self.guarded.detector if self.guarded else None
        self._spans = to_device(np.zeros(SPAN_SIZE * len(faces)), device)
        self.held = (
            self.guarded.zones.held
            if self.guarded
            else to_device(np.zeros(self.num_points, np.int32), device)
        )
        self._shape_guard = shape_guard_for(
            faces,
            particles,
            spans=self._spans,
            held=self.held,
            collider_impulses=self.collider_impulses,
            impulse_scale=IMPULSE_SCALE / (self.model_mass * self.model_size),
        )
        self.has_guard = self.guarded is not None or self._shape_guard is not None
        self.can_overflow = self.guarded is not None or num_faces > capacity
        self._allocate_records(capacity)
        self.pipeline = self._new_pipeline()

    def _allocate_records(self, capacity: int) -> None:
        """Start an empty list of contacts with room for so many."""
        device = self._particles.device
        self.capacity = capacity
        self.records = Records(
            ids=empty(IDS_PER_CONTACT * capacity, np.int32, device),
            values=empty(VALUES_PER_CONTACT * capacity, float, device),
        )
        self.shortlist = empty(capacity, np.int32, device)

    def _new_pipeline(self) -> Pipeline:
        """Return the pipeline for the lists as they are now."""
        detector = self._detector
        sizes = Sizes(
            is_mesh_moving=self._is_mesh_moving,
            num_particles=self._particles.count,
            num_points=self.num_points,
            num_model_patches=detector.num_model_patches if detector else 0,
            num_patches=detector.num_patches if detector else 0,
            pair_capacity=detector.capacity if detector else 0,
            contact_capacity=self.capacity,
        )
        return Pipeline(
            particles=self._particles,
            colliders=self._colliders,
            bodies=self._bodies,
            faces=self._faces,
            spans=self._spans,
            guarded=self.guarded,
            shape_guard=self._shape_guard,
            held=self.held,
            paths=self.paths,
            records=self.records,
            counts=self.counts,
            sizes=sizes,
            parting=self._parting,
            collider_impulses=self.collider_impulses,
            allowance=self._allowance,
        )

    # Where the surfaces start.

    def _masses(self) -> np.ndarray:
        """Return each point's mass as `Paths` has it: infinite for those that are driven."""
        num_particles = self._particles.count
        inverse_masses = to_host(self._particles.position_rows).reshape(-1, 4)[:num_particles, 3]
        masses = np.full(self.num_points, np.inf)
        masses[:num_particles] = np.where(inverse_masses > 0, self._rest_masses, np.inf)
        masses[self._particles.spare] = 0
        return masses

    def _start_points(self) -> np.ndarray:
        return to_host(self.paths.start).reshape(-1, 4)[:, :3]

    def _start_from(self, points: np.ndarray) -> None:
        """Have every path start and end at `points`, with no motion before."""
        assign(self.paths.start, np.column_stack([points, self._masses()]).ravel())
        assign(self.paths.end, np.column_stack([points, np.zeros(self.num_points)]).ravel())
        assign(self.paths.last_move, np.zeros(4 * self.num_points))

    def notice_pins(self) -> None:
        """Take on a change in which particles are pinned."""
        assign(self.paths.start, np.column_stack([self._start_points(), self._masses()]).ravel())

    def notice_positions(self) -> None:
        """Note that the user has put the particles somewhere else, so that `place` must run again."""
        self._placement.is_searched[:] = False

    @property
    def is_placed(self) -> bool:
        """Whether `place` has looked at how all the surfaces start."""
        return bool(self._placement.is_searched.all())

    def place(self) -> bool:
        """Start from where all is now, after untangling what can be. Return whether the lists have grown."""
        least_clearance = self.guarded.rules.least_clearance if self.guarded else 0.0
        self._start_from(self._placement.start(self._start_points(), least_clearance))
        self.forget_pairs()
        if self.guarded:
            self._untangle(self.guarded)
        self._placement.is_searched[:] = True
        has_grown = self._have_first_pairs_grown
        self._have_first_pairs_grown = False
        return has_grown

    def _untangle(self, guarded: GuardedSurfaces) -> None:
        """Move apart what touches or crosses on surfaces just placed, and leave the rest out of contact."""
        detector = guarded.detector
        kept = detector.partners()
        placed = left = self._find_tangles(detector, kept)
        moves = np.zeros(0)
        # Where the model only touches itself, as along a split seam, there is nothing to undo.
        if placed.are_new and (placed.crossings or detector.partners().max() > self._particles.spare):
            scene = scene_of(self._model, self._particles, self._bodies, guarded, self._start_points())
            points, moves = untangle(scene, self._particles)
            if len(moves):
                self._start_from(points)
                self.forget_pairs()
                left = self._find_tangles(detector, kept)

        tolerate(placed, left, detector, self.counts)
        if placed.are_new:
            warn(report(placed, left, moves), ContactWarning)

    def _find_tangles(self, detector: Detector, kept: np.ndarray) -> Found:
        """Add what touches or crosses on the surfaces that have just been placed to the partners `kept`."""
        while True:  # List the pairs of patches, with room for half as many again.
            launch(self._particles.device, *self.pipeline.broad_phase)
            num_pairs = int(to_host(self.counts)[slots.PAIRS])
            if 1.5 * num_pairs <= detector.capacity:
                break
            self.grow_lists(pairs=num_pairs + 1, contacts=0)
            self.forget_pairs()
            self._have_first_pairs_grown = True

        launch(self._particles.device, *self.pipeline.search_tangles(tangles.PLACE, slots.ALWAYS))
        partners, are_new = self._placement.merged(kept, detector.partners())
        detector.set_partners(partners)
        counts = to_host(self.counts)
        return Found(int(counts[slots.TOUCHING_PAIRS]), int(counts[slots.CROSSINGS]), are_new)

    # Before and after a step.

    def upload_inputs(self, substep: float) -> None:
        """Give the device the mesh colliders' motion, and what depends on the substep's length in seconds."""
        for body in self._bodies:
            body.upload_points()
        is_mesh_moving = any(body.placed.is_moving for body in self._bodies)
        if self._uploaded_inputs != (is_mesh_moving, substep):
            self._uploaded_inputs = (is_mesh_moving, substep)
            assign(self._is_mesh_moving, np.array([is_mesh_moving], np.int64))
            assign(self._parting, np.array([float(PARTING_SPEED) * substep]))

    def listed_colliders(self) -> list[PlacedCollider]:
        """Return the colliders whose contacts are in the list."""
        return [*self._colliders.meshes, *(each.placed for each in self._faces)]

    def most_straying(self) -> float:
        """Return how far a particle may leave the path along which contacts were listed, until the next."""
        return straying_allowed(self._faces, self.guarded)

    def check_outcome(self) -> RoomWanted:
        """Wait for the device, and return the room that full lists want. If none do, warn of any pinch."""
        counts = to_host(self.counts)
        wanted = RoomWanted(int(counts[slots.PAIRS_WANTED]), int(counts[slots.CONTACTS_WANTED]))
        if counts[slots.PINCHED] and not (self._has_warned or any(wanted)):
            self._has_warned = True
            warn(
                "the model is pinched: so that nothing crosses, pins, a collider or the whole scene were "
                "held back, or else a face was forced through an analytic collider; `held` lists the "
                "vertices. Leave it more room, or use more substeps",
                ContactWarning,
            )
        return wanted

    def forget_pairs(self) -> None:
        """Forget what is near what, and that any list was full. Tangles are kept."""
        detector = self._detector
        counts = fresh_counts(self.num_points, detector.num_patches if detector else 0)
        kept = [*_TANGLE_COUNTS, slots.TANGLES_LOCKED]
        counts[kept] = to_host(self.counts)[kept]
        counts[slots.LAGGING] = slots.ALL  # So the next step measures the mesh colliders, even if they rest.
        assign(self.counts, counts)
        if detector:
            detector.forget_pairs()
            assign(detector.tangles.found, to_host(detector.tangles.partners))

    def grow_lists(self, pairs: int, contacts: int) -> None:
        """Make room for twice as many as are wanted. A list for which 0 are wanted stays as it is."""
        most_pairs = _MOST_PAIRS_PER_POINT * self.num_points + _MOST_EXTRA
        most_contacts = _MOST_CONTACTS_PER_POINT * self.num_points + _MOST_EXTRA
        if pairs > most_pairs or contacts > most_contacts:
            raise SimulationError(
                f"{max(pairs, contacts):,} pairs of elements are about to touch, so the model has blown up "
                "or collapsed; use more substeps, or a smaller thickness"
            )
        if pairs and self._detector:
            self._detector.allocate_pairs(2 * pairs)
        if contacts:
            self._allocate_records(2 * contacts)
        self.pipeline = self._new_pipeline()

    # Results.

    def held_vertices(self) -> np.ndarray:
        """Return the vertices that the guard held in the last step, in the mesh's numbering."""
        return np.flatnonzero(to_host(self.held)[self._particles.rank])

    def impulse_on(self, placed: PlacedCollider) -> np.ndarray:
        """Return the contacts' impulse on a collider, as mass times distance summed over the last step."""
        rows = to_host(self.collider_impulses).reshape(-1, ROWS_PER_COLLIDER, 4)[placed.number]
        per_mass = rows.sum(axis=0) * (self.model_size / IMPULSE_SCALE)
        if self.guarded and placed.is_mesh:
            zones = self.guarded.zones
            body = self._bodies[self._colliders.meshes.index(placed)]
            rows = to_host(zones.impulses).reshape(-1, 4)[body.rows]
            per_mass += rows.sum(axis=0) * (zones.length / IMPULSE_SCALE)
        return self.model_mass * per_mass[:3] + self.host_impulses[placed.number]

    # State.

    def declare(self, state: State) -> None:
        """Declare the contacts' variables. No result depends on the lists of pairs, so they are left out."""
        placement = self._placement
        placement.declare(state)
        state.declare(
            "contacts.start",
            Role.PHYSICAL,
            lambda: placement.saved_points(self._start_points()),
            array=self.paths.start,
        )
        state.declare(
            "contacts.tangle_counts",
            Role.PHYSICAL,
            lambda: to_host(self.counts)[_TANGLE_COUNTS],
            array=self.counts,
        )
        state.declare_attribute("contacts.has_warned", Role.REPORT, self, "_has_warned")
        detector = self._detector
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
        counts = np.zeros(slots.NUM_SLOTS, np.int64)
        counts[_TANGLE_COUNTS] = values["contacts.tangle_counts"]
        assign(self.counts, counts)
        if self._detector:
            self._detector.set_partners(partners)
        self.forget_pairs()
