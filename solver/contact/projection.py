"""Contact in XPBD and VBD: passes of pushes after each sweep, and the guard after the last."""

import numpy as np

from ...arrays import to_device
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, fill, kernel
from ...runtime.kinds import Array
from ..particles.particles import Particles
from ..particles.rows import ParticleRows
from ..vectors import ONE, subtract
from . import counts as c
from . import response
from .broad import Paths
from .colliders import Colliders
from .contacts import Contacts
from .coulomb import displace
from .guard import JUST_HELD, WAS_HELD

_LAST_PASSES = 5
# While a substep is unsafe, it gets these many more passes on a new list, before the guard holds it.
_MORE_PASSES = 6, 12


@kernel(cost=1)
def _scatter(i: int, state: ParticleRows, paths: Paths, held: Array) -> None:
    if held[i] == JUST_HELD:
        held[i], row = WAS_HELD, load_row(state.positions, 4 * i)
        place = subtract(load_row(paths.end, 4 * i)[:3], load_row(state.remainders, 4 * i)[:3])
        if row[3]:
            displace(4 * i, ONE, subtract(place, row[:3]), state)
        else:
            store_row(state.positions, 4 * i, (*place, row[3]))


class Projection:
    def __init__(self, contacts: Contacts, particles: Particles, colliders: Colliders) -> None:
        self._contacts, self._colliders, self.begin_step = contacts, colliders, contacts.begin_step
        counts, count, state, room = contacts.counts, particles.count, particles.rows, contacts.room
        loads, moves = (to_device(np.zeros(k * count, np.int64), particles.device) for k in (1, 4))
        pushes = response.Pushes(loads, moves, contacts.taken, contacts.mass, contacts.length)
        self._pass = [
            response.activate.over(0, room, contacts.records, state, pushes).up_to(
                counts, c.OPEN, c.CONTACTS
            ),
            response.push.over(0, room, contacts.records, state, pushes).up_to(counts, c.OPEN, c.CONTACTS),
            response.apply.over(0, particles.num_free, state, pushes).up_to(counts, c.OPEN, c.TOUCHED),
        ]
        self._loads, self._unload = loads, fill.over(0, count, loads, 0).up_to(counts, c.OPEN, c.TOUCHED)
        self._tally = response.tally.over(0, room, contacts.records, pushes).up_to(counts, c.OPEN, c.CONTACTS)
        self._gather, self._commit = contacts.gathering(particles.remainder_rows), contacts.committing()
        if contacts.detector:
            scatter = _scatter.over(0, count, state, contacts.paths, contacts.zones.held).up_to(
                counts, c.HELD
            )
            self._check, self._hold = contacts.checking(), [*contacts.holding(), scatter]

    def after_sweep(self, starts_step: bool, is_first: bool, is_last: bool) -> list[Launch]:
        """`starts_step` says whether the substep is the first, and the others say that of the sweep."""
        contacts, launches = self._contacts, []
        colliding = self._colliders.launches(False, self._loads)
        one_pass = [*self._pass, *(each.up_to(contacts.counts, c.OPEN, c.TOUCHED) for each in colliding)]
        if is_first:
            launches += [
                *contacts.begin_substep(),
                self._gather,
                *contacts.finding(starts_substep=True, starts_step=starts_step),
                self._unload,
            ]
        if not is_last:
            return launches + one_pass
        launches += [*one_pass * _LAST_PASSES, self._tally, self._gather]
        if contacts.detector:
            for passes in _MORE_PASSES:
                launches += [*self._check, *contacts.finding(), self._unload]
                launches += [*one_pass * passes, self._tally, self._gather]
            launches += [*self._check, *self._hold]
        return launches + self._commit
