"""The stages of contact between surfaces that every solver shares, in the order in which they run.

    begin_step
    for each interval, which for Implicit is one substep:
        begin_substep
        repeat a few times, for as long as the round is open:
            gather_ends, find_contacts
            (the solver pushes the contacts apart)
            gather_ends, check_safety
        hold_impact_zones, if the round is still open
        commit_ends

Nothing here does any work. Each stage returns its launches, and all of them are always started. Those that
have nothing to do are skipped on the device, by the flags in `counts`.
"""

from dataclasses import dataclass

import numpy as np

from ...runtime.kernels import Launch, fill
from ...runtime.kinds import DeviceArray
from ..particles.particles import Particles
from . import counts as slots
from . import guard, narrow, shape_guard, steering, tangles, zones
from .colliders import Colliders
from .faces import ColliderFaces, Shape, face_contacts_kernel
from .giving_way import give_way
from .guarded import GuardedSurfaces
from .meshes import MeshBody
from .paths import Paths, as_listed, commit_end, gather_end, mark_supported, note_listed_end
from .records import ContactOutput, Records
from .shape_guard import ShapeGuard
from .spans import find_span

# A zone may move its points into pairs that were not listed. After so many rounds of listing those, one more
# holds the whole scene.
_ZONE_ROUNDS = 8
_SPARING_ROUNDS = 3  # In the first few, mesh colliders give way in a pinch.


@dataclass
class Pipeline:
    """Makes launches on the arrays of `Contacts`, which describes them. They serve until the lists grow."""

    particles: Particles
    colliders: Colliders
    bodies: list[MeshBody]
    faces: list[ColliderFaces]
    spans: DeviceArray
    guarded: GuardedSurfaces | None
    shape_guard: ShapeGuard | None
    held: DeviceArray
    paths: Paths
    records: Records
    counts: DeviceArray
    sizes: steering.Sizes
    parting: DeviceArray
    collider_impulses: DeviceArray
    allowance: float

    def __post_init__(self) -> None:
        # These occur many times in a step, and launches that share their arguments are prepared only once.
        self._output = ContactOutput(self.records, self.counts, self.particles.count)
        self._find_spans = self._new_spans()
        self.broad_phase = self._new_broad_phase()
        self._narrow_phase = self._new_narrow_phase()

    def begin_step(self) -> list[Launch]:
        """Decide whether the mesh colliders take part as moving, and zero what a step adds up."""
        launches = [
            self._steer(steering.STEP_BEGINS),
            fill.over(0, self.collider_impulses.size, self.collider_impulses, 0),
            fill.over(0, self.held.size, self.held, np.int32(0)),
        ]
        if self.guarded:
            impulses = self.guarded.zones.impulses
            launches.append(fill.over(0, impulses.size, impulses, 0))
        return launches

    def begin_substep(self) -> list[Launch]:
        """Open the first round, and set where the mesh colliders' vertices are bound."""
        return [self.count_substep(), *self.aim_meshes()]

    def count_substep(self) -> Launch:
        """Open the first round if the substep begins an interval."""
        return self._steer(steering.SUBSTEP_BEGINS)

    def aim_meshes(self) -> list[Launch]:
        """Let the paths of the mesh colliders' vertices end where those are when the interval does."""
        return [
            body.aim_vertices(self.paths, self.allowance, self.parting, self.counts) for body in self.bodies
        ]

    def gather_ends(self, moves: DeviceArray) -> Launch:
        """Let the particles' paths end at their positions plus `moves`."""
        gather = gather_end.over(0, self.particles.count, self.particles.position_rows, moves, self.paths)
        return gather.up_to(self.counts, slots.OPEN)

    def find_contacts(
        self, *, with_faces: bool = True, starts_substep: bool = False, starts_step: bool = False
    ) -> list[Launch]:
        """List the contacts on the way from the paths' starts to their ends.

        Tangles are followed once an interval, and reviewed once a step. The faces are the model's, where they
        meet analytic colliders.
        """
        launches = [*self.broad_phase, self._steer(steering.PAIRS_LISTED)]
        if starts_substep:
            launches += self.search_tangles(tangles.FOLLOW, slots.FOLLOWING)
        if starts_step:
            launches += self.search_tangles(tangles.REVIEW, slots.TANGLED)
        launches += self._narrow_phase
        if with_faces:
            launches += self._find_spans
            launches += [self._find_face_contacts(span) for span in range(len(self.faces))]
        return [*launches, self._steer(steering.CONTACTS_LISTED)]

    def check_points(self) -> Launch:
        """Flag the paths as unsafe if any point has strayed from that along which contacts were listed."""
        check = guard.check_point.over(0, self.sizes.num_points, self.paths, self.allowance, self.counts)
        return check.up_to(self.counts, slots.OPEN, slots.MOVING_POINTS)

    def check_contacts(self) -> list[Launch]:
        """Leave the next round open only if a contact is unsafe, or if the paths have been flagged so."""
        check = guard.check_contact.over(
            0, self.sizes.contact_capacity, self.records, self.paths, self.counts
        )
        launches = [check.up_to(self.counts, slots.OPEN, slots.CONTACTS)] if self.guarded else []
        return [*launches, *self._end_check()]

    def check_safety(self) -> list[Launch]:
        """Leave the next round open only if the paths are not safe."""
        return [self.check_points(), *self.check_contacts()]

    def hold_impact_zones(self) -> list[Launch]:
        """If the round is open, change the paths' ends so that they are safe."""
        if not self.guarded:
            return self._carry_on_shapes()
        launches = []
        for placed in self.colliders.analytic:
            mark = mark_supported.over(0, self.particles.num_free, placed.arrays.corrections, self.paths)
            launches.append(mark.up_to(self.counts, slots.OPEN))
        sparing_rounds = _SPARING_ROUNDS if self.bodies else 0
        for _ in range(sparing_rounds):
            launches += self._round_of_zones(self.guarded, zones.SPARING)
            launches += [self._give_way(self.guarded), *self.check_safety()]
        for _ in range(_ZONE_ROUNDS - sparing_rounds):
            launches += self._round_of_zones(self.guarded, zones.PLAIN)
            # No listed contact is unsafe after such a round, but points may have strayed.
            launches += [self.check_points(), *self._end_check()]
        return launches + self._round_of_zones(self.guarded, zones.JOINING_ALL)

    def commit_ends(self) -> list[Launch]:
        """Make the paths' ends the starts of the next interval's."""
        commit = commit_end.over(0, self.sizes.num_points, self.paths)
        return [
            commit.up_to(self.counts, slots.INTERVAL_ENDS, slots.MOVING_POINTS),
            self._steer(steering.ENDS_COMMITTED),
        ]

    # The parts of those stages.

    def _steer(self, event: int) -> Launch:
        return steering.steer.over(event, event + 1, self.counts, self.sizes)

    def _end_check(self) -> list[Launch]:
        """Check faces against shapes and tangles for growth, and decide whether the paths are safe."""
        launches = self._check_shapes()
        if self.guarded:
            launches.append(
                self.guarded.detector.count_end_crossings(self.paths, self._touching, self.counts)
            )
        return [*launches, self._steer(steering.SAFETY_CHECKED)]

    def _new_broad_phase(self) -> list[Launch]:
        """Note the ends for which contacts are being listed, and bring the pairs of patches up to date."""
        if not self.guarded:
            return [note_listed_end.over(0, self.sizes.num_points, self.paths).up_to(self.counts, slots.OPEN)]
        return self.guarded.detector.update_pairs(self.paths, self.counts)

    @property
    def _touching(self) -> tangles.TouchDistances:
        assert self.guarded is not None
        rules = self.guarded.rules
        return tangles.TouchDistances(when_placed=rules.least_clearance, until_parted=rules.thickness)

    def search_tangles(self, search: int, flag: int) -> list[Launch]:
        """Bring the partners up to date by a kind of search, if the slot `flag` of the counts is set."""
        if not self.guarded:
            return []
        detector = self.guarded.detector
        launches = [self._steer(steering.SEARCH_BEGINS)]
        launches += detector.search_tangles(search, self.paths, self._touching, self.counts, flag)
        adopt = detector.adopt_found_partners(self.counts, flag)
        if search == tangles.FOLLOW:
            # If a crossing has grown too much, that clears the flag before what was found is adopted.
            return [*launches, self._steer(steering.TANGLES_FOLLOWED), *adopt]
        return [*launches, *adopt, self._steer(steering.TANGLES_REVIEWED)]

    def _new_narrow_phase(self) -> list[Launch]:
        """Turn the pairs of patches into contacts."""
        if not self.guarded:
            return []
        detector = self.guarded.detector
        motions = self.guarded.motions
        paths = as_listed(self.paths)
        measure = narrow.measure_motion.over(0, detector.num_patches, detector.patches, paths, motions)
        args = detector.patches, detector.pairs, paths, motions, self.guarded.rules, self._output
        find = narrow.find_contacts.over(0, detector.capacity, *args)
        return [
            measure.up_to(self.counts, slots.OPEN, slots.MOVING_PATCHES),
            find.up_to(self.counts, slots.OPEN, slots.PAIRS),
        ]

    def _new_spans(self) -> list[Launch]:
        """Work out the poses at the interval's two ends, of the analytic colliders that faces can meet."""
        launches = [
            find_span.over(span, span + 1, self.spans, placed.arrays, placed.number, self.counts)
            for span, (placed, _) in enumerate(self.faces)
        ]
        return [launch.up_to(self.counts, slots.OPEN) for launch in launches]

    def _check_shapes(self) -> list[Launch]:
        """Flag the paths as unsafe if a face would pass through an analytic collider."""
        if not self.shape_guard:
            return []
        num_groups = self.shape_guard.faces.longest_edges.size
        check = shape_guard.check_group.over(0, num_groups, self.shape_guard, self.paths, self.counts)
        return [*self._find_spans, check.up_to(self.counts, slots.OPEN)]

    def _carry_on_shapes(self) -> list[Launch]:
        """Let analytic colliders carry the faces that would pass through them."""
        if not self.shape_guard:
            return []
        carry = shape_guard.carry.over(0, 1, self.shape_guard, self.paths, self.counts)
        return [carry.up_to(self.counts, slots.OPEN)]

    def _find_face_contacts(self, span: int) -> Launch:
        """Add the contacts of the model's faces with one analytic collider."""
        placed, faces = self.faces[span]
        shape = Shape(placed.arrays.parameters, self.spans, span)
        args = faces, shape, self.paths, self.parting, self._output
        num_groups = faces.longest_edges.size
        find = face_contacts_kernel(placed.signed_distance).over(0, num_groups, *args)
        return find.up_to(self.counts, slots.OPEN)

    def _give_way(self, guarded: GuardedSurfaces) -> Launch:
        """Dent the mesh colliders where they are already held back, and the listed contacts are unsafe."""
        arguments = self.records, self.paths, guarded.zones, self.counts, self.particles.count
        return give_way.over(0, 1, *arguments).up_to(self.counts, slots.OPEN)

    def _round_of_zones(self, guarded: GuardedSurfaces, kind: int) -> list[Launch]:
        """List the contacts along the present paths, and grow zones until none of them is unsafe."""
        hold = zones.hold.over(0, 1, self.records, self.paths, guarded.zones, self.counts, kind)
        return [
            *self._carry_on_shapes(),
            *self.find_contacts(with_faces=False),
            hold.up_to(self.counts, slots.OPEN),
        ]
