"""The exchange between neighboring ranks that keeps ghosts up to date."""

import itertools

import numpy as np

from .routing import Part
from .team import Team, mpi

_UNCHANGED = -1


def span_length(span: slice) -> int:
    return int(span.stop - span.start)


def _spans_by_rank(counts: np.ndarray) -> dict[int, slice]:
    """Return each rank's slice of an array that has `counts[rank]` values for each. None is empty."""
    bounds = itertools.pairwise([0, *np.cumsum(counts).tolist()])
    return {rank: slice(start, stop) for rank, (start, stop) in enumerate(bounds) if stop > start}


def _encode_changes(new_colors: np.ndarray) -> np.ndarray:
    """Return the message for some colors, of which many may be `_UNCHANGED`.

    It is the places of the changes and then their colors. If that would be no shorter, it is all the colors.
    """
    places = np.flatnonzero(new_colors >= 0).astype(np.int32)
    if 2 * len(places) < len(new_colors):
        return np.concatenate([places, new_colors[places]])
    return new_colors


def _decode_changes(message: np.ndarray, num_ghosts: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the places and the colors of the changes in a message about so many ghosts."""
    if len(message) < num_ghosts:
        places, colors = np.split(message, 2)
        return places, colors
    places = np.flatnonzero(message >= 0)
    return places, message[places]


class Halo:
    """A rank's links to its neighbors: who has ghosts of its nodes, and who owns its own ghosts.

    Attributes:
        exports: The owned nodes that others have as ghosts.
        readers: Rank r has ghosts of `exports[readers[r]]`.
        owners: Rank r owns `part.ghosts[owners[r]]`.
    """

    def __init__(self, team: Team, part: Part) -> None:
        self.team = team
        self.part = part
        ghosts_per_owner = np.diff(np.searchsorted(part.ghosts, part.ranges))
        self.owners = _spans_by_rank(ghosts_per_owner)
        numbers_on_owners = (part.ghosts - np.repeat(part.ranges[:-1], ghosts_per_owner)).astype(np.int32)
        requests = team.all_to_all(numbers_on_owners, ghosts_per_owner)
        self.exports = requests.values
        self.readers = _spans_by_rank(requests.counts)

    def _exchange(self, outgoing: dict[int, np.ndarray], buffer: np.ndarray) -> dict[int, np.ndarray]:
        """Send each reader its message, and return each owner's, which starts its span of `buffer`."""
        team = self.team
        statuses = [mpi().Status() for _ in self.owners]
        team.roll_call()
        with team.exchanging():
            receives = [team.comm.Irecv(buffer[span], rank) for rank, span in self.owners.items()]
            sends = [team.comm.Isend(message, rank) for rank, message in outgoing.items()]
            mpi().Request.Waitall(receives, statuses)
            mpi().Request.Waitall(sends)
        team.rounds += 1
        team.bytes_sent += sum(message.nbytes for message in outgoing.values())
        datatype = mpi().Datatype.fromcode(buffer.dtype.char)
        return {
            rank: buffer[span][: status.Get_count(datatype)]
            for (rank, span), status in zip(self.owners.items(), statuses, strict=True)
        }

    def ghost_values(self, owned: np.ndarray) -> np.ndarray:
        """Return each ghost's value on its owner, given the values of this rank's own nodes."""
        exported = owned[self.exports]
        values = np.empty(len(self.part.ghosts), owned.dtype)
        self._exchange({rank: exported[span] for rank, span in self.readers.items()}, values)
        return values

    def send_changes(self, colors: np.ndarray, changed: np.ndarray) -> np.ndarray:
        """Update the ghosts' `colors` where their owners mark them as `changed`, and return those ghosts."""
        exported = np.where(changed[self.exports], colors[self.exports], np.int32(_UNCHANGED))
        outgoing = {rank: _encode_changes(exported[span]) for rank, span in self.readers.items()}
        incoming = self._exchange(outgoing, np.empty(len(self.part.ghosts), np.int32))
        changed_ghosts = [np.empty(0, np.int64)]
        for rank, message in incoming.items():
            span = self.owners[rank]
            places, new_colors = _decode_changes(message, span_length(span))
            ghosts = places.astype(np.int64) + self.part.num_owned + span.start
            colors[ghosts] = new_colors
            changed_ghosts.append(ghosts)
        return np.concatenate(changed_ghosts)
