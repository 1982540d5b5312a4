"""The rounds in which a step of Implicit finds its contacts between surfaces.

A round lists the contacts on the way to the base, has the objective minimized with them, and checks that
nothing crosses on the way to the result. If the last round leaves a crossing, the guard holds it back.
"""

import enum
from collections.abc import Iterator

import numpy as np

from ...arrays import to_host
from ...runtime.intrinsics import store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray
from ...runtime.programs import Program, prepare
from ..contact.coulomb import PARTING_SPEED
from ..contact.counts import CONTACTS, OPEN
from ..contact.paths import Paths
from ..contact.zones import JUST_HELD, WAS_HELD
from ..particles.particles import Particles
from ..particles.rows import INVERSE_MASS, vector_at
from ..vectors import subtract
from .contact_lists import ContactList
from .frame import Frame
from .objective import Objective
from .terms.surface_contact import PreparedContacts, SurfaceContact

_MOST_ROUNDS = 12
_MOST_ROUNDS_WITHOUT_GUARD = 3
# From this round on, a list that covers the way to the base is solved in full, however deep its contacts are.
_FIRST_FULL_ROUND = 2
# From this round on, each that starts with a crossing lets the penalties be stiffer, up to a limit.
_FIRST_STIFFER_ROUND = 4
_STIFFENING = 3.0
_MOST_STIFFENING = 81.0
# A contact is deep if it is pressed in by this many times the gap that the guard keeps.
_DEEP = 3.0
# A face's deepest point on a curved shape moves with every round, so it asks for no more rounds than this.
_MOST_ROUNDS_FOR_SHAPES = 3


class _Task(enum.Enum):
    """The programs that the rounds run on the contacts."""

    BEGIN_STEP = enum.auto()
    FIND_FIRST = enum.auto()
    """List the contacts for the first round, and also follow and review the tangles."""
    FIND = enum.auto()
    CHECK = enum.auto()
    """Leave the count OPEN set only if the way to the base is not safe."""
    GUARD = enum.auto()
    """Hold back whatever would cross."""
    COMMIT = enum.auto()
    """Put what the guard has changed in the base, and start the next paths from there."""


@kernel(cost=1)
def _take_guarded_move(i: int, frame: Frame, paths: Paths, held: DeviceArray) -> None:
    """If the guard has just held a particle back, set its move in the base to match."""
    if held[i] == JUST_HELD:
        move = subtract(vector_at(paths.end, i), vector_at(frame.positions, i))
        store_row(frame.base, 4 * i, (*move, 0.0))
        held[i] = WAS_HELD


class ContactRounds:
    """Gives the term for contact between surfaces its contacts, round by round.

    Attributes:
        is_safe: Whether the last rounds ended with nothing left for the guard to do.
    """

    def __init__(self, term: SurfaceContact, objective: Objective, particles: Particles) -> None:
        self._term = term
        self._contacts = term.contacts
        self._frame = objective.frame
        self._hessian = objective.hessian
        self._objective = objective
        self._particles = particles
        self._programs: dict[_Task, Program] = {}
        self.is_safe = True

    def begin_step(self, dt: float) -> None:
        """Get ready for one of the user's steps, which may be solved in several parts."""
        self.begin(dt)
        self._hessian.drop_kept_levels()
        self._contacts.host_impulses[:] = 0
        self._run(_Task.BEGIN_STEP)

    def begin(self, duration: float) -> None:
        """Get ready to solve `duration` seconds, starting with no contacts."""
        if not self._contacts.is_placed:
            have_lists_grown = self._contacts.place()
            if have_lists_grown:
                self._programs.clear()
        self._contacts.upload_inputs(duration)
        self._set_contacts(None)

    def each_round(self) -> Iterator[bool]:
        """Give the objective the contacts on the way to its base, and yield so that it can be minimized.

        What is yielded is whether a rough answer will do, since the list is likely to change.
        """
        has_guard = self._contacts.has_guard
        most_rounds = _MOST_ROUNDS if has_guard else _MOST_ROUNDS_WITHOUT_GUARD
        memory = self._term.memory
        memory.begin()
        stiffening = 1.0
        needs_solving = True
        listed = None
        for number in range(most_rounds + 1):  # The last turn only judges the round before it.
            listed = self._find_contacts(listed)
            self.is_safe = not has_guard or self._check()
            is_unsettled = not self.is_safe or self._is_any_deep(listed, number < _MOST_ROUNDS_FOR_SHAPES)
            if not needs_solving and (number == most_rounds or not is_unsettled):
                return

            if number >= _FIRST_STIFFER_ROUND and not self.is_safe:
                stiffening = min(_STIFFENING * stiffening, _MOST_STIFFENING)
            contacts = self._prepared(listed, stiffening)
            self._set_contacts(contacts)
            may_be_rough = number < _FIRST_FULL_ROUND or not self.is_safe
            is_rough = is_unsettled and may_be_rough and number < most_rounds - 1
            yield is_rough
            memory.note(listed.ids, contacts.forces() if contacts else memory.recall(listed.ids))
            needs_solving = is_rough
            if not is_rough and self._check():
                self.is_safe = True
                return

    def commit(self) -> None:
        """End the step at the base, once the guard has made that safe."""
        if not self.is_safe:
            self._run(_Task.GUARD)
        self._run(_Task.COMMIT)
        self._term.memory.commit()
        self._set_contacts(None)

    # The list of contacts.

    def _find_contacts(self, last: ContactList | None) -> ContactList:
        """Return the contacts on the way to the base. `last` is the list of the round before, if any."""
        count = int(self._run(_Task.FIND_FIRST if last is None else _Task.FIND)[CONTACTS])
        listed = ContactList.that_can_push(self._contacts.records, count, self._particles.num_free)
        if last is None:
            return listed
        # A face that a shape has just pushed clear is not found again, and would fall back with no contact.
        is_pushing = self._term.memory.recall(last.ids).normal_forces > 0
        return listed.with_those_of(last, is_pushing & last.is_on_shape)

    def _moves(self) -> np.ndarray:
        """Return the particles' moves in the base, and the spare particle's."""
        return to_host(self._frame.base)[: 4 * (self._particles.spare + 1)].reshape(-1, 4)[:, :3]

    def _is_any_deep(self, listed: ContactList, counts_shapes: bool) -> bool:
        """Return whether the base presses any of these contacts far in."""
        is_deep = listed.depths(self._moves()) > _DEEP * listed.guarded_gaps
        return bool((is_deep & (counts_shapes | ~listed.is_on_shape)).any())

    def _prepared(self, listed: ContactList, stiffening: float) -> PreparedContacts | None:
        """Return the listed contacts on the device with their last forces, or None if there are none."""
        if not len(listed.ids):
            return None
        frame = self._frame
        step = self._objective.step
        inverse_masses = to_host(frame.positions)[INVERSE_MASS::4][: self._particles.num_free]
        forces = self._term.memory.recall(listed.ids)
        inertia = 1 / (inverse_masses * step.h**2)
        penalties = listed.penalties(to_host(frame.stiffness), inertia, forces.normal_forces)
        forces = forces.adapted(
            penalties.softest,
            stiffening * penalties.stiffest,
            listed.guarded_gaps,
            parting=float(PARTING_SPEED) * step.duration,
        )
        device = self._particles.device
        system = self._hessian.system
        return PreparedContacts(listed, forces, penalties.inertial, self._moves(), frame, system, device)

    def _set_contacts(self, contacts: PreparedContacts | None) -> None:
        """Put other contacts in the objective."""
        if contacts or self._term.current:
            self._term.current = contacts
            self._hessian.invalidate()
            self._hessian.has_pairs = contacts is not None

    # Work on the device.

    def _check(self) -> bool:
        """Return whether the way to the base is safe: nothing crosses, and the list of contacts covers it."""
        return not self._run(_Task.CHECK)[OPEN]

    def _run(self, task: _Task) -> np.ndarray:
        """Run a task, again and again until its lists have room. Return the contacts' counts."""
        while True:
            if task not in self._programs:
                self._programs[task] = prepare(self._particles.device, *self._launches(task), graph=True)
            self._programs[task]()
            room_wanted = self._contacts.check_outcome()
            if not any(room_wanted):
                return to_host(self._contacts.counts)
            self._contacts.forget_pairs()
            self._contacts.grow_lists(*room_wanted)
            self._programs.clear()  # They name the arrays that were replaced.
            if task is _Task.GUARD:
                self._run(_Task.FIND)

    def _launches(self, task: _Task) -> list[Launch]:
        """Return a task's launches."""
        contacts = self._contacts
        pipeline = contacts.pipeline
        if task is _Task.BEGIN_STEP:
            return pipeline.begin_step()
        if task is _Task.COMMIT:
            if not contacts.has_guard:
                return pipeline.commit_ends()
            count = self._particles.count
            take_moves = _take_guarded_move.over(0, count, self._frame, contacts.paths, contacts.held)
            return [take_moves, *pipeline.commit_ends()]

        set_paths = [*pipeline.begin_substep(), pipeline.gather_ends(self._frame.base)]
        if task is _Task.FIND_FIRST:
            return [*set_paths, *pipeline.find_contacts(starts_substep=True, starts_step=True)]
        if task is _Task.FIND:
            return [*set_paths, *pipeline.find_contacts()]
        if task is _Task.CHECK:
            return [*set_paths, *pipeline.check_safety()]
        return [*set_paths, *pipeline.check_safety(), *pipeline.hold_impact_zones()]
