"""The frames that `simulate` has made so far."""

from typing import NamedTuple

import numpy as np

from .fields import READERS


class Clip(NamedTuple):
    """The frames of a take that go into the outputs.

    Attributes:
        tracks: Those frames of each track, or only the last of them if the take keeps no more.
        collider_frames: The frame of the colliders' own motion that goes with each.
        open_frames: How many of them come before the seams are closed.
        preroll: How many of them come before the one from which a collider moves.
    """

    tracks: dict[str, np.ndarray]
    collider_frames: list[int]
    open_frames: int
    preroll: int


class Take:
    """The tracks of one run, in arrays that have room for all of its frames, or else only for the latest.

    Args:
        tracks: The frames so far, by the names in `READERS`.

    Attributes:
        done: The number of the latest frame. Frame 0 is the start.
        count: The number of the frame at which the run ends. It may be lowered.
        every_frame: Whether all frames are kept.
    """

    def __init__(self, tracks: dict[str, np.ndarray], done: int, count: int, every_frame: bool) -> None:
        self.done = done
        self.count = count
        self.every_frame = every_frame
        capacity = count + 1 if every_frame else 1
        self._buffers = {}
        for name, track in tracks.items():
            buffer = np.empty((capacity, *track.shape[1:]), track.dtype)
            buffer[: done + 1] = track if every_frame else track[-1:]
            self._buffers[name] = buffer

    @property
    def tracks(self) -> dict[str, np.ndarray]:
        """The frames that are kept of each track. The last is the latest."""
        return {name: buffer[: self.done + 1] for name, buffer in self._buffers.items()}

    @property
    def positions(self) -> np.ndarray:
        """The (frames, n, 3) positions that are kept, in the solver's coordinates."""
        return self._buffers["positions"][: self.done + 1]

    def add(self, source: object) -> None:
        """Read the next frame from a simulation or an equilibrium."""
        slot = self.done + 1 if self.every_frame else 0
        for name, buffer in self._buffers.items():
            buffer[slot] = READERS[name](source)
        self.done += 1
