"""Contact in XPBD and VBD: passes of pushes after each sweep, and the guard after the last."""

import numpy as np

from ...arrays import to_device
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, fill, kernel
from ...runtime.kinds import DeviceArray
from ..particles.particles import Particles
from ..particles.rows import ParticleRows, vector_at
from ..vectors import subtract
from . import response
from .colliders import Colliders
from .contacts import Contacts
from .coulomb import displace
from .counts import CONTACTS, HAS_CONTACTS, HAS_HELD, OPEN
from .paths import Paths
from .zones import JUST_HELD, WAS_HELD

_PASSES_AFTER_LAST_SWEEP = 5
# While a substep is unsafe, it gets these many more passes on a new list, before impact zones hold it.
_PASSES_OF_RETRIES = 6, 12


@kernel(cost=1)
def _move_held_particle(i: int, state: ParticleRows, paths: Paths, held: DeviceArray) -> None:
    """Put a particle at the end of its path, if an impact zone has just changed that."""
    if held[i] != JUST_HELD:
        return
    held[i] = WAS_HELD
    x, y, z, inverse_mass = load_row(state.positions, 4 * i)
    position = subtract(vector_at(paths.end, i), vector_at(state.remainders, i))
    if inverse_mass:
        displace(i, subtract(position, (x, y, z)), state)
    else:
        store_row(state.positions, 4 * i, (*position, inverse_mass))


class Projection:
    """The launches that solve contacts between the sweeps. They serve until the contacts' lists grow."""

    def __init__(self, contacts: Contacts, particles: Particles, colliders: Colliders) -> None:
        self._contacts = contacts
        self._pipeline = contacts.pipeline
        self._particles = particles
        counts = contacts.counts
        state = particles.rows
        sums = response.PushSums(
            splits=to_device(np.zeros(particles.count, np.int64), particles.device),
            moves=to_device(np.zeros(4 * particles.count, np.int64), particles.device),
            collider_impulses=contacts.collider_impulses,
            model_mass=contacts.model_mass,
            model_size=contacts.model_size,
        )
        activate = response.activate.over(0, contacts.capacity, contacts.records, state, sums)
        push = response.push.over(0, contacts.capacity, contacts.records, state, sums)
        apply_moves = response.apply_moves.over(0, particles.num_free, state, sums)
        # A contact may have pushed its particles into an analytic collider.
        push_out = colliders.push_particles_out(is_first=False, only=sums.splits)
        self._one_pass = [
            activate.up_to(counts, OPEN, CONTACTS),
            push.up_to(counts, OPEN, CONTACTS),
            apply_moves.up_to(counts, OPEN, HAS_CONTACTS),
            *(launch.up_to(counts, OPEN, HAS_CONTACTS) for launch in push_out),
        ]
        self._clear_splits = fill.over(0, particles.count, sums.splits, 0).up_to(counts, OPEN, HAS_CONTACTS)
        add_impulses = response.add_collider_impulse.over(0, contacts.capacity, contacts.records, sums)
        self._add_collider_impulses = add_impulses.up_to(counts, OPEN, CONTACTS)
        self._gather_ends = self._pipeline.gather_ends(particles.remainder_rows)

    def begin_step(self) -> list[Launch]:
        """Return the launches that come before a step's first substep."""
        return self._pipeline.begin_step()

    def after_sweep(self, is_first_substep: bool, is_first_sweep: bool, is_last_sweep: bool) -> list[Launch]:
        """Return the launches that follow a sweep."""
        pipeline = self._pipeline
        launches = []
        if is_first_sweep:
            launches += pipeline.begin_substep()
            launches.append(self._gather_ends)
            launches += pipeline.find_contacts(starts_substep=True, starts_step=is_first_substep)
            launches.append(self._clear_splits)
        if not is_last_sweep:
            return launches + self._one_pass
        launches += self._last_passes(_PASSES_AFTER_LAST_SWEEP)
        launches += self._make_safe()
        return launches + pipeline.commit_ends()

    def _last_passes(self, num_passes: int) -> list[Launch]:
        """Push for the last time on this list of contacts, and note the impulses and where the paths end."""
        return [*self._one_pass * num_passes, self._add_collider_impulses, self._gather_ends]

    def _make_safe(self) -> list[Launch]:
        """Retry an unsafe substep, and then hold it. Once a check finds it safe, the rest are skipped."""
        guarded = self._contacts.guarded
        if not guarded:
            return []
        pipeline = self._pipeline
        check_safety = pipeline.check_safety()
        launches = []
        for num_passes in _PASSES_OF_RETRIES:
            launches += check_safety
            launches += pipeline.find_contacts()
            launches.append(self._clear_splits)
            launches += self._last_passes(num_passes)
        launches += check_safety
        launches += pipeline.hold_impact_zones()
        move_held = _move_held_particle.over(
            0, self._particles.count, self._particles.rows, self._contacts.paths, guarded.zones.held
        )
        return [*launches, move_held.up_to(self._contacts.counts, HAS_HELD)]
