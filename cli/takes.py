"""The frames that `simulate` has made so far."""

from typing import Any

import numpy as np

from .fields import READERS


class Take:
    """Arrays by name, with room for `count` frames after the first, or else only for the latest.

    Attributes:
        done: The number of the latest frame. Frame 0 is the start.
    """

    def __init__(self, tracks: dict[str, np.ndarray], done: int, count: int, every_frame: bool) -> None:
        self.done, self.count, self.every_frame = done, count, every_frame
        self._room = {}
        for name, track in tracks.items():
            self._room[name] = np.empty((count + 1 if every_frame else 1, *track.shape[1:]), track.dtype)
            self._room[name][: done + 1] = track if every_frame else track[-1:]

    @property
    def tracks(self) -> dict[str, np.ndarray]:
        return {name: room[: self.done + 1] for name, room in self._room.items()}

    @property
    def positions(self) -> np.ndarray:
        return self._room["positions"][: self.done + 1]

    def add(self, source: Any) -> None:
        """The next frame, from a simulation or an equilibrium."""
        for name, room in self._room.items():
            room[(self.done + 1) * self.every_frame] = READERS[name](source)
        self.done += 1
