"""Contact in XPBD and VBD: a list for each interval, passes of pushes after each sweep, and the guard."""

import math

import numpy as np

from ...arrays import to_device
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, fill, kernel
from ...runtime.kinds import DeviceArray
from ..particles.counter import Counter
from ..particles.particles import Particles
from ..particles.rows import STEP, ParticleRows, corrected, vector_at
from ..vectors import ZERO, scale, subtract
from . import intervals, response
from .colliders import Colliders
from .contacts import Contacts
from .coulomb import displace
from .counts import (
    CONTACTS,
    EXTENDING,
    HAS_CONTACTS,
    HAS_HELD,
    IS_CUT,
    IS_MENDED,
    MOVING_POINTS,
    OPEN,
    PASSES,
    SHORTLISTED,
    SUBSTEPS_DONE,
)
from .paths import Paths, move_of
from .zones import JUST_HELD, WAS_HELD

# While an interval is unsafe, it gets these many more passes on a new list, before impact zones hold it.
_PASSES_OF_RETRIES = 6, 12


@kernel(cost=1)
def _move_held_particle(
    i: int, state: ParticleRows, paths: Paths, held: DeviceArray, counts: DeviceArray
) -> None:
    """Put a particle at the end of its path, if an impact zone has just changed that."""
    if held[i] != JUST_HELD:
        return
    held[i] = WAS_HELD
    x, y, z, inverse_mass = load_row(state.positions, 4 * i)
    position = subtract(vector_at(paths.end, i), vector_at(state.remainders, i))
    if inverse_mass:
        displace(i, subtract(position, (x, y, z)), state)
        # Its velocity is to be the zone's, whatever the last substep made of it.
        duration = counts[SUBSTEPS_DONE] * state.settings[STEP]
        store_row(state.velocities, 4 * i, (*scale(1 / duration, move_of(paths, i)), ZERO))
        store_row(state.predicted, 4 * i, load_row(corrected(state), 4 * i))
    else:
        store_row(state.positions, 4 * i, (*position, inverse_mass))


class Workspace:
    """The arrays that the projections of one plan share, whatever their counts of substeps.

    Attributes:
        limits: As in `Pacing`.
        unmended: Where the substeps left each particle, before the guard moved it.
    """

    def __init__(self, contacts: Contacts, particles: Particles) -> None:
        device = particles.device
        self.sums = response.PushSums(
            travels=to_device(np.zeros(4 * (particles.count + 1)), device),
            splits=to_device(np.zeros(particles.count, np.int64), device),
            moves=to_device(np.zeros(4 * particles.count, np.int64), device),
            collider_impulses=contacts.collider_impulses,
            model_mass=contacts.model_mass,
            model_size=contacts.model_size,
        )
        self.unmended = particles.new_rows()
        self.limits = to_device(np.ones(intervals.NUM_LIMITS), device)
        self._contacts = contacts
        self._uploaded_limits = (0.0, 0.0)

    def upload_limits(self, dt: float, substeps: int) -> None:
        """Tell the device how long the intervals of a step of `dt` seconds may be."""
        contacts = self._contacts
        limits = intervals.limits_for(
            dt, substeps, contacts.most_straying(), contacts.listed_colliders(), contacts.model_size
        )
        if limits != self._uploaded_limits:
            assign(self.limits, np.array(limits, float))
            self._uploaded_limits = limits


class Projection:
    """The launches that solve contacts between the sweeps. They serve until the contacts' lists grow.

    Attributes:
        stride: An interval can begin and end only once in so many substeps.
    """

    def __init__(
        self,
        contacts: Contacts,
        workspace: Workspace,
        particles: Particles,
        colliders: Colliders,
        counter: Counter,
    ) -> None:
        self.stride = intervals.stride_for(counter.total)
        self._contacts = contacts
        self._pipeline = contacts.pipeline
        self._counts = contacts.counts
        self._workspace = workspace
        self._particles = particles
        most_strays = particles.count // intervals.PARTICLES_PER_STRAY
        self._pacing = intervals.Pacing(workspace.limits, counter.array, self.stride, most_strays)
        splits = workspace.sums.splits
        # A contact may have pushed its particles into an analytic collider.
        self._push_out = colliders.push_particles_out(is_first=False, only=splits)
        self._clear_splits = fill.over(0, particles.count, splits, 0).up_to(self._counts, OPEN, HAS_CONTACTS)
        self._gather_ends = self._pipeline.gather_ends(particles.remainder_rows)

    def begin_step(self) -> list[Launch]:
        """Return the launches that come before a step's first substep."""
        return self._pipeline.begin_step()

    def begin_substep(self) -> list[Launch]:
        """Return the launches that count a substep, and see whether it begins an interval."""
        return [self._pipeline.count_substep()]

    def begin_interval(self, starts_step: bool) -> list[Launch]:
        """Return the launches that choose an interval's length and list its contacts, if one begins."""
        counts = self._counts
        count = self._particles.count
        state = self._particles.rows
        num_chunks = math.ceil(count / intervals.PARTICLES_PER_CHUNK)
        measure_pace = intervals.measure_pace.over(0, num_chunks, state, self._workspace.limits, counts)
        foresee_ends = intervals.foresee_end.over(0, count, state, self._contacts.paths, counts)
        return [
            measure_pace.up_to(counts, OPEN),
            self._schedule(intervals.SPEED_MEASURED),
            *self._pipeline.aim_meshes(),
            foresee_ends.up_to(counts, OPEN),
            *self._pipeline.find_contacts(starts_substep=True, starts_step=starts_step),
            self._clear_splits,
            self._schedule(intervals.CONTACTS_LISTED),
        ]

    def push(self, is_last_sweep: bool, starts_stride: bool) -> list[Launch]:
        """Return the passes that follow a sweep. The last sweep has more of them in a short interval."""
        launches = []
        if is_last_sweep:
            for k in range(1, intervals.passes_for(self.stride)):
                launches += self._one_pass(PASSES + k, is_last=False, screens=starts_stride)
        return launches + self._one_pass(PASSES, is_last=is_last_sweep, screens=starts_stride)

    def end_interval(self) -> list[Launch]:
        """Return the launches that see whether the interval ends, and if so that nothing has crossed."""
        particles = self._particles
        arguments = particles.rows, self._contacts.paths, self._workspace.limits, self._counts
        cut_paths = intervals.cut_listed_path.over(
            0, self._contacts.num_points, self._contacts.paths, self._counts
        )
        return [
            intervals.check_straying.over(0, particles.count, *arguments),
            self._schedule(intervals.PASSES_DONE),
            cut_paths.up_to(self._counts, IS_CUT, MOVING_POINTS),
            *self._pipeline.aim_meshes(),
            self._gather_ends,
            *self._make_safe(),
            *self._pipeline.commit_ends(),
        ]

    def _schedule(self, event: int) -> Launch:
        return intervals.schedule.over(event, event + 1, self._counts, self._pacing)

    def _one_pass(self, flag: int, is_last: bool, screens: bool = True) -> list[Launch]:
        """Push the contacts once, if the slot `flag` is set. Only the guard's passes are flagged by OPEN."""
        contacts = self._contacts
        counts = self._counts
        particles = self._particles
        state = particles.rows
        sums = self._workspace.sums
        is_mending = flag == OPEN
        of_contacts = 0, contacts.capacity, contacts.records, contacts.shortlist, state, sums, counts
        measure = response.measure_travel.over(0, particles.count, state, contacts.paths, sums)
        screen = response.screen.over(*of_contacts, 0 if is_mending else self.stride - 1)
        apply_moves = response.apply_moves.over(0, particles.num_free, state, sums)
        return [
            measure.up_to(counts, flag, HAS_CONTACTS),
            *([screen.up_to(counts, flag, CONTACTS)] if screens else []),
            response.activate.over(*of_contacts).up_to(counts, flag, SHORTLISTED),
            response.push.over(*of_contacts, is_last, is_mending).up_to(counts, flag, SHORTLISTED),
            apply_moves.up_to(counts, flag, HAS_CONTACTS),
            *(launch.up_to(counts, flag, HAS_CONTACTS) for launch in self._push_out),
        ]

    def _check_safety(self) -> list[Launch]:
        """Leave the next round open only if the paths are unsafe. Strays extend the list first."""
        pipeline = self._pipeline
        if not self._contacts.guarded:  # All faces are checked against shapes, and a retry lists all again.
            return [fill.over(EXTENDING, EXTENDING + 1, self._counts, 0), *pipeline.check_contacts()]
        return [
            pipeline.check_points(),
            self._schedule(intervals.POINTS_CHECKED),
            *pipeline.find_contacts(with_faces=False),
            self._schedule(intervals.LIST_EXTENDED),
            pipeline.check_points(),  # The strays that the list now covers are suspect no longer.
            *pipeline.check_contacts(),
        ]

    def _make_safe(self) -> list[Launch]:
        """Retry an unsafe interval, and then hold it. Once a check finds it safe, the rest are skipped."""
        if not self._contacts.has_guard:
            return []
        pipeline = self._pipeline
        counts = self._counts
        particles = self._particles
        state = particles.rows
        unmended = self._workspace.unmended
        check_safety = self._check_safety()
        retire = intervals.retire_contact.over(0, self._contacts.capacity, self._contacts.records)

        launches = [*check_safety, self._schedule(intervals.PATHS_CHECKED)]
        note = intervals.note_unmended.over(0, particles.num_free, state, unmended)
        launches.append(note.up_to(counts, IS_MENDED))
        for num_passes in _PASSES_OF_RETRIES:
            launches += [retire.up_to(counts, OPEN, CONTACTS), *pipeline.find_contacts(), self._clear_splits]
            launches += self._one_pass(OPEN, is_last=False) * (num_passes - 1)
            launches += self._one_pass(OPEN, is_last=True)
            launches += [self._gather_ends, *check_safety]
        launches += pipeline.hold_impact_zones()

        held = self._contacts.held
        move_held = _move_held_particle.over(0, particles.count, state, self._contacts.paths, held, counts)
        spread = intervals.spread_mending.over(0, particles.num_free, state, unmended, counts)
        return [*launches, spread.up_to(counts, IS_MENDED), move_held.up_to(counts, HAS_HELD)]
