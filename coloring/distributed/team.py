"""The ranks of a communicator, which succeed together or fail together.

A rank that raises would leave the others waiting for its next message. So all communication starts
with a roll call, and a rank that has failed answers the next one with its error.
"""

import contextlib
import functools
import pickle
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import MAX_ITEMS
from ...runtime.foreign import is_a


def mpi() -> Any:
    """Return mpi4py's `MPI`. Importing it starts MPI, so that waits until it is needed."""
    from mpi4py import MPI

    return MPI


@functools.cache
def _duplicate_key() -> int:
    """Return the key under which a communicator holds our duplicate of it, and frees it with itself."""
    return int(mpi().Comm.Create_keyval(delete_fn=lambda comm, key, duplicate: duplicate.Free()))


def _private_duplicate(comm: Any) -> Any:
    """Return a duplicate that lives as long as `comm`, so that our messages never meet the user's."""
    duplicate = comm.Get_attr(_duplicate_key())
    if duplicate is None:
        duplicate = comm.Dup()
        comm.Set_attr(_duplicate_key(), duplicate)
    return duplicate


def _picklable(error: Exception) -> Exception:
    """Return a copy of an error that can be sent to other ranks, or a RuntimeError with its text."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:  # Whatever is wrong with it, the other ranks must hear of it.
        return RuntimeError(f"{type(error).__name__}: {error}")
    return copy


def _naming_rank(error: Exception, rank: int) -> Exception:
    """Return an error of the same broad kind, whose message says which rank it came from."""
    if isinstance(error, OSError) and error.strerror:
        return OSError(error.errno, f"{error.strerror} (on rank {rank})", error.filename)
    for kind in (ValueError, TypeError, MemoryError, OSError):
        if isinstance(error, kind):
            return kind(f"{error} (on rank {rank})")
    return RuntimeError(f"{type(error).__name__}: {error} (on rank {rank})")


class Received(NamedTuple):
    """The values that came to a rank, in the order of their senders, and how many came from each."""

    values: np.ndarray
    counts: np.ndarray


class Team:
    """A communicator whose collectives pass on errors. All ranks call them in one order, inside `together`.

    Attributes:
        bytes_sent: The bytes of elements, ids and colors that this rank has sent to others.
        rounds: The number of exchanges between neighbors so far.
    """

    def __init__(self, comm: Any) -> None:
        if not is_a(comm, "mpi4py.MPI", "Intracomm") or not comm:
            raise TypeError(f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, not {comm!r:.60}")
        self.comm = _private_duplicate(comm)
        self.rank: int = self.comm.rank
        self.size: int = self.comm.size
        self.bytes_sent = 0
        self.rounds = 0
        # An error that `together` must let through, since no rank waits to hear of it.
        self._final_error: Exception | None = None

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Run a block so that if it raises on any rank, it raises the same error on all."""
        if not self.comm:
            raise ValueError("the communicator has been freed")
        try:
            yield
        except Exception as error:
            if error is self._final_error:
                raise
            self._answer_roll_call(has_failed=True, fingerprint=0)
            self._raise_on_all(error)
        self.roll_call()

    @contextlib.contextmanager
    def exchanging(self) -> Iterator[None]:
        """Mark a block of messages between neighbors.

        Ranks that wait for a message answer no roll call, so an error here is raised on this rank alone.
        """
        try:
            yield
        except Exception as error:
            self._final_error = error
            raise

    def _answer_roll_call(self, has_failed: bool, fingerprint: int) -> tuple[bool, bool]:
        """Return whether any rank has failed, and whether the ranks' fingerprints differ."""
        # One reduction gives both the highest fingerprint and, negated, the lowest.
        answers = np.array([has_failed, fingerprint, -fingerprint], np.int64)
        self.comm.Allreduce(mpi().IN_PLACE, answers, mpi().MAX)
        any_failed, highest, minus_lowest = answers.tolist()
        return bool(any_failed), highest != -minus_lowest

    def _raise_on_all(self, own_error: Exception | None) -> NoReturn:
        """Raise the error of the lowest rank that failed. It names that rank, unless all had the same."""
        failed_rank = self.comm.allreduce(self.size if own_error is None else self.rank, mpi().MIN)
        error = self.comm.bcast(None if own_error is None else _picklable(own_error), failed_rank)
        has_same_error = own_error is not None and str(own_error) == str(error)
        if self.comm.allreduce(has_same_error, mpi().LAND):
            error = own_error  # It has the traceback.
            cause = None
        else:
            error = _naming_rank(error, failed_rank)
            cause = own_error
        self._final_error = error
        raise error from cause

    def roll_call(self, settings: Mapping[str, Any] | None = None) -> None:
        """Raise on all ranks if any has failed, or if their `settings` differ as text."""
        texts = {name: str(value) for name, value in (settings or {}).items()}
        any_failed, settings_differ = self._answer_roll_call(False, zlib.crc32(str(texts).encode()))
        if any_failed:
            self._raise_on_all(None)
        if settings_differ:
            on_root = self.comm.bcast(texts)
            if on_root.keys() != texts.keys():
                raise ValueError("the ranks must all make the same call")
            for name, text in texts.items():
                if text != on_root[name]:
                    raise ValueError(
                        f"the ranks must agree on {name}; rank 0 has {on_root[name]}, not {text}"
                    )
            self.roll_call()  # This rank agrees with rank 0, and now hears from one that doesn't.

    def all_gather(self, value: Any) -> list[Any]:
        """Return every rank's small value on every rank (MPI_Allgather)."""
        self.roll_call()
        return list(self.comm.allgather(value))

    def broadcast(self, value: Any) -> Any:
        """Return rank 0's small value on every rank (MPI_Bcast)."""
        self.roll_call()
        return self.comm.bcast(value)

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's small value on rank 0, and an empty list on the others."""
        self.roll_call()
        return list(self.comm.gather(value) or [])

    def largest(self, number: Any) -> Any:
        """Return the largest of all ranks' numbers. For booleans, that is whether any is true."""
        self.roll_call()
        return self.comm.allreduce(number, mpi().MAX)

    def max_plus_one(self, indices: np.ndarray) -> int:
        """Return one more than the highest of all ranks' `indices`, or 0 if there are none."""
        return int(self.largest(int(indices.max(initial=-1)))) + 1

    def sum(self, numbers: ArrayLike) -> np.ndarray:
        """Return the sum of all ranks' arrays. One rank adds, so that all see the same rounding."""
        own = np.ascontiguousarray(numbers)
        sums = np.empty_like(own)
        self.roll_call()
        self.comm.Reduce(own, sums)
        self.comm.Bcast(sums)
        return sums

    def sum_of_counts(self, count: int) -> int:
        """Return the sum of one integer from each rank."""
        return int(self.sum([count])[0])

    def all_to_all(self, values: np.ndarray, counts: np.ndarray) -> Received:
        """Send each rank r the next `counts[r]` values, and return what the ranks send here."""
        send_counts = np.ascontiguousarray(counts, np.int64)
        receive_counts = np.empty(self.size, np.int64)
        self.roll_call()
        self.comm.Alltoall(send_counts, receive_counts)
        if max(len(values), receive_counts.sum()) > MAX_ITEMS:
            raise ValueError(
                f"a rank may trade at most {MAX_ITEMS:,} indices with the others; use more ranks"
            )
        received = np.empty(receive_counts.sum(), values.dtype)
        self.roll_call()  # A rank may have had no room.
        self.comm.Alltoallv([values, send_counts], [received, receive_counts])
        self.bytes_sent += int(len(values) - send_counts[self.rank]) * values.itemsize
        return Received(received, receive_counts)
