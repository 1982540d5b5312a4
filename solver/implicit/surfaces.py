"""Contact between surfaces in a step of Implicit: list, minimize and check, in rounds; then the guard."""

from collections.abc import Callable, Iterator

import numpy as np

from ...arrays import to_host
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array
from ...runtime.programs import prepare
from ..contact import counts as c
from ..contact.broad import Paths
from ..contact.contacts import Contacts
from ..contact.guard import JUST_HELD, WAS_HELD
from ..contact.records import COLLIDER, DRAG, IDLE, IDS, IMPULSE, PLANE, STATUS, VALUES
from ..particles.particles import Particles
from ..vectors import subtract
from .frame import Frame
from .objective import Objective
from .pairs import Pairs

_MOST_ROUNDS, _STIFFER = 6, 3.0
_DEEP = 3.0  # Times the gap that the guard keeps.


@kernel(cost=1)
def _scatter(i: int, frame: Frame, paths: Paths, held: Array) -> None:
    if held[i] == JUST_HELD:
        move = subtract(load_row(paths.end, 4 * i)[:3], load_row(frame.positions, 4 * i)[:3])
        store_row(frame.base, 4 * i, (*move, 0.0))
        held[i] = WAS_HELD


class Surfaces:
    """`is_safe` says whether the last rounds ended with nothing left for the guard to do."""

    def __init__(self, contacts: Contacts, particles: Particles, objective: Objective) -> None:
        self._contacts, self._particles, self._objective = contacts, particles, objective
        self._programs: dict[str, Callable[[], None]] = {}
        self.is_safe = True

    def _launches(self, name: str) -> list[Launch]:
        contacts, frame = self._contacts, self._objective.frame
        if name == "step":
            return contacts.begin_step()
        if name == "commit":
            held = contacts.zones.held if contacts.detector else None
            count = self._particles.count * (held is not None)
            return [_scatter.over(0, count, frame, contacts.paths, held), *contacts.committing()]
        launches = [*contacts.begin_substep(), contacts.gathering(frame.base)]
        if name in ("first", "find"):
            return launches + contacts.finding(starts_substep=name == "first", starts_step=name == "first")
        return launches + contacts.checking() + (contacts.holding() if name == "hold" else [])

    def _run(self, name: str) -> np.ndarray:
        """Until its lists have room. Returns the counts."""
        while True:
            if name not in self._programs:
                self._programs[name] = prepare(self._particles.device, *self._launches(name), graph=True)
            self._programs[name]()
            if not any(wanted := self._contacts.report()):
                return to_host(self._contacts.counts)
            self._contacts.forget_pairs()
            self._contacts.make_room(*wanted)
            self._programs.clear()
            if name == "hold":
                self._run("find")

    def begin_step(self, dt: float) -> None:
        self.begin(dt)
        self._contacts.counted[:] = 0
        self._run("step")

    def begin(self, duration: float) -> None:
        if not self._contacts.is_placed and self._contacts.place():
            self._programs.clear()
        self._contacts.configure(duration)
        self._use(None)

    def _use(self, pairs: Pairs | None) -> None:
        hessian = self._objective.hessian
        if pairs or hessian.pairs:
            hessian.pairs, hessian.step = pairs, 0.0  # So it is assembled again.

    def _listed(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The records that can push, in an order that doesn't depend on the threads that found them."""
        ids, values = (
            to_host(array[: width * max(count, 1)]).reshape(-1, width)[:count]
            for array, width in zip(self._contacts.records, (IDS, VALUES), strict=True)
        )
        can_move = ((ids[:, :4] < self._particles.num_free) & (values[:, :4] != 0)).any(axis=1)
        order = np.lexsort(ids[:, : COLLIDER + 1].T[::-1])
        order = order[(can_move & (ids[:, STATUS] == IDLE))[order]]
        return ids[order], values[order]

    def _is_deep(self, ids: np.ndarray, values: np.ndarray) -> bool:
        """Whether the base presses any of them by much of its clearance."""
        spare = self._particles.spare
        moves = to_host(self._objective.frame.base)[: 4 * spare + 4].reshape(-1, 4)[:, :3]
        motion = np.einsum("ck,ckx->cx", values[:, :4], moves[np.minimum(ids[:, :4], spare)])
        motion += values[:, DRAG : DRAG + 3]
        gaps = values[:, PLANE + 3] + np.einsum("cx,cx->c", values[:, PLANE : PLANE + 3], motion)
        return bool((gaps < -_DEEP * values[:, IMPULSE + 3]).any())

    def rounds(self) -> Iterator[bool]:
        """Each time it yields, the objective has the contacts on the way to its base, to be minimized.

        It yields whether a rough answer will do, since the list is likely to change.
        """
        has_guard, stiffening, is_rough = self._contacts.detector is not None, 1.0, True
        rounds = _MOST_ROUNDS if has_guard else _MOST_ROUNDS // 2
        for turn in range(rounds + 1):
            count = int(self._run("find" if turn else "first")[c.CONTACTS])
            self.is_safe = not (has_guard and count and self._run("check")[c.OPEN])
            is_deep = self._is_deep(*(listed := self._listed(count))) or not self.is_safe
            if not is_rough and (turn == rounds or not is_deep):
                return
            if turn > 1 and not self.is_safe:
                stiffening *= _STIFFER
            device = self._particles.device
            self._use(Pairs(*listed, stiffening, self._objective, device) if len(listed[0]) else None)
            yield (is_rough := is_deep and turn < rounds - 1)
            if not (is_rough or self._run("check")[c.OPEN]):
                self.is_safe = True
                return

    def arrive(self, weight: float) -> None:
        if pairs := self._objective.hessian.pairs:
            pairs.add_forces(weight, self._contacts.counted)
        if not self.is_safe:
            self._run("hold")
        self._run("commit")
        self._use(None)
