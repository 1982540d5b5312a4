"""What each pair of surfaces in contact remembers, from round to round and from step to step.

Contact between surfaces is an augmented Lagrangian. A contact's normal force is its multiplier plus its
penalty times its depth. A stiff penalty slows both Newton's method and conjugate gradients, so each contact
starts soft, and is made only as stiff as the force that it has had to bear calls for.

A multiplier that followed its force exactly would lag it by a step, which feeds vibrations. So multipliers
and penalties both change only when they leave a band, and within it a contact is a plain spring.
"""

from typing import NamedTuple

import numpy as np

from ..contact.records import COLLIDER
from ..state import Role, State, Values

_IDS_PER_PAIR = COLLIDER + 1
_NUMBERS_PER_PAIR = 9

# A penalty is chosen to bear its contact's force at this depth, in guarded gaps.
_WORKING_DEPTH = 2.0
# It is kept until it is this many times stiffer than that.
_MOST_SPARE_STIFFNESS = 4.0


class ContactForces(NamedTuple):
    """The state of each of some contacts. A new one has zeros throughout.

    Attributes:
        penalties: Its stiffness, in N/m.
        multipliers: The normal force that it has at no depth.
        normal_forces, frictions: Its forces at the end of the last round.
        start_frictions: Its friction at the end of the last step, which it keeps until it moves.
    """

    penalties: np.ndarray
    multipliers: np.ndarray
    normal_forces: np.ndarray
    frictions: np.ndarray
    start_frictions: np.ndarray

    @staticmethod
    def from_rows(rows: np.ndarray) -> "ContactForces":
        """Return views of a table that has a row for each contact."""
        return ContactForces(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3:6], rows[:, 6:9])

    def adapted(
        self, softest: np.ndarray, stiffest: np.ndarray, guarded_gaps: np.ndarray, parting: float
    ) -> "ContactForces":
        """Return the contacts with penalties and multipliers that suit their last forces.

        Args:
            softest, stiffest: The bounds on each penalty.
            parting: How far an overlap may be undone in this step.
        """
        working_depths = _WORKING_DEPTH * guarded_gaps
        needed = self.normal_forces / working_depths
        penalties = np.clip(self.penalties, needed, _MOST_SPARE_STIFFNESS * needed)
        penalties = np.clip(penalties, softest, stiffest)
        band = penalties * np.minimum(guarded_gaps, parting / 2)
        multipliers = np.clip(self.multipliers, self.normal_forces - band, self.normal_forces)
        # Where no motion can open a contact, its multiplier would otherwise grow for ever.
        multipliers = np.minimum(multipliers, penalties * working_depths)
        return self._replace(penalties=penalties, multipliers=multipliers)


class _Pairs(NamedTuple):
    """Rows of the ids that name each pair, and of its `ContactForces`. They are sorted by `pair_keys`."""

    ids: np.ndarray
    rows: np.ndarray


_NO_PAIRS = _Pairs(np.zeros((0, _IDS_PER_PAIR), np.int32), np.zeros((0, _NUMBERS_PER_PAIR)))


def pair_keys(ids: np.ndarray) -> np.ndarray:
    """Return a string of bytes for each contact, which sorts as its ids do. No id is less than -1."""
    return (ids[:, :_IDS_PER_PAIR] + 1).astype(">u4", order="C").view(f"S{4 * _IDS_PER_PAIR}").ravel()


class PairMemory:
    """The forces of the pairs that pushed in the last round, and of those that did in the last step."""

    def __init__(self) -> None:
        self._of_step = _NO_PAIRS
        self._of_round = _NO_PAIRS

    @property
    def has_pairs(self) -> bool:
        """Whether any pair pushed at the end of the last step."""
        return len(self._of_step.ids) > 0

    def begin(self) -> None:
        """Go back to the end of the last step, since a step may be tried several times."""
        self._of_round = self._of_step

    def recall(self, ids: np.ndarray) -> ContactForces:
        """Return the forces of the contacts with these ids."""
        known = self._of_round
        rows = np.zeros((len(ids), _NUMBERS_PER_PAIR))
        if len(known.ids):
            keys = pair_keys(ids)
            known_keys = pair_keys(known.ids)
            places = np.minimum(np.searchsorted(known_keys, keys), len(known_keys) - 1)
            is_known = known_keys[places] == keys
            rows[is_known] = known.rows[places[is_known]]
        return ContactForces.from_rows(rows)

    def note(self, ids: np.ndarray, forces: ContactForces) -> None:
        """Take a round's contacts, which are sorted by `pair_keys`, in place of the last round's."""
        self._of_round = _Pairs(ids[:, :_IDS_PER_PAIR], np.column_stack(forces))

    def commit(self) -> None:
        """Keep the pairs that push at the end of the last round, for the next step."""
        ids, rows = self._of_round
        is_pushing = ContactForces.from_rows(rows).normal_forces > 0
        self._of_step = _Pairs(ids[is_pushing], rows[is_pushing])
        forces = ContactForces.from_rows(self._of_step.rows)
        forces.start_frictions[:] = forces.frictions

    def forget(self) -> None:
        """Drop every pair."""
        self._of_step = _NO_PAIRS

    def declare(self, state: State) -> None:
        """Declare the last step's pairs. Their points are in this plan's own numbering."""
        state.declare("pairs.ids", Role.WARM_START, lambda: self._of_step.ids, has_any_length=True)
        state.declare("pairs.forces", Role.WARM_START, lambda: self._of_step.rows, has_any_length=True)
        state.declare_loader("pairs", self._load)

    def _load(self, values: Values) -> None:
        ids = values["pairs.ids"]
        rows = values["pairs.forces"]
        if len(ids) != len(rows):
            raise ValueError("pairs.forces does not fit pairs.ids")
        self._of_step = _Pairs(ids, rows)
