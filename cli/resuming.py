"""`simulate`'s checkpoints: a saved simulation, with the frames so far and what they were made from."""

import hashlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..meshes import Mesh
from ..solver.loading import load_with_record
from ..solver.simulation import save_with_record
from .bodies import Body
from .fields import READERS, flag_of
from .takes import Take
from .terminal import cause_of, note

_SECONDS_APART = 60.0
_MOST_SHARE = 0.05  # Of the time. Each checkpoint holds all the frames so far, so they grow.


def _digest(arrays: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.ascontiguousarray(array, "<f8").tobytes() + str(np.shape(array)).encode())
    return total.hexdigest()


def _motion_of(body: Body, done: int) -> Iterator[Any]:
    """Yield a collider's triangles, the frames up to `done` in which it moves, and its poses in them."""
    poses = map(body.points_in, range(min(done, body.last_moving_frame) + 1))
    steps = enumerate(itertools.pairwise(poses), 1)
    moves = [frame for frame, (before, after) in steps if (before != after).any()]
    yield body.mesh.triangles
    yield moves
    yield from map(body.points_in, [0, *moves])


def _shown(flag: str, value: Any) -> str:
    if value is None:
        return f"no {flag}"
    if value is True:
        return flag
    return " ".join(f"{flag} {each}" for each in (value if isinstance(value, list) else [value]))


class SavedRun(NamedTuple):
    """A checkpoint that `simulate` wrote. `record` has its flags, its inputs' digests and its frames."""

    path: Path
    sim: Any
    record: dict[str, Any]


def load_run(path: Path, device: str) -> SavedRun:
    sim, record = load_with_record(path, device)
    if record is None:
        raise ValueError(f"{path}: simulate did not write this checkpoint; open it with load_simulation")
    if not _is_whole(record, len(sim.model.points)):
        raise ValueError(f"{path}: the checkpoint is damaged: its frames do not fit its model")
    return SavedRun(path, sim, record)


class Checkpoints:
    """`flags` are all that decide the motion, and `path` is where checkpoints go, if anywhere."""

    def __init__(self, path: Path | None, flags: dict[str, Any], mesh: Mesh, bodies: list[Body]) -> None:
        self._path, self._mesh, self._bodies = path, mesh, bodies
        # Those that are unset are left out, so that a flag can be added without refusing older files.
        self._flags = {flag: v for flag, v in flags.items() if not (v is None or v is False or v == [])}
        self._due = time.monotonic() + _SECONDS_APART if path else math.inf
        self.error = 0.0
        """That of the step before the checkpoint, which a loaded solver can't measure."""

    def _inputs(self, done: int) -> dict[str, str]:
        """By content, since files move. Only the poses that have been used count."""
        mesh = self._mesh
        return {
            "mesh": _digest([mesh.points, mesh.faces, mesh.cells, mesh.lines]),
            "set of UVs": _digest([] if mesh.uvs is None else [mesh.uvs]),
            "--collider": _digest(array for body in self._bodies for array in _motion_of(body, done)),
        }

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def write(self, sim: Any, take: Take, error: float, path: Path | None = None) -> None:
        start = time.monotonic()
        record = {
            "flags": self._flags,
            "inputs": self._inputs(take.done),
            "error": error,
            "done": take.done,
            "tracks": take.tracks,
        }
        target = path or self._path
        assert target is not None
        try:
            save_with_record(sim, target, record)
        finally:
            now = time.monotonic()
            self._due = now + max(_SECONDS_APART, (now - start) / _MOST_SHARE)

    def try_to_write(self, sim: Any, take: Take) -> None:
        """Write a checkpoint in mid-run. The run goes on if that fails, and the last one stays as it was."""
        try:
            self.write(sim, take, sim.error)
        except OSError as error:
            note(f"no checkpoint was written after frame {take.done}: {cause_of(error)}")

    def resume(self, saved: SavedRun, count: int, needs_every_frame: bool, fields: list[str]) -> Take:
        """Return the frames so far, or raise ValueError if this run is not the one that was saved."""
        path, _, record = saved
        flags, done, tracks = record["flags"], record["done"], record["tracks"]
        if changed := [flag for flag in flags | self._flags if flags.get(flag) != self._flags.get(flag)]:
            was, now = (", ".join(_shown(f, each.get(f)) for f in changed) for each in (flags, self._flags))
            raise ValueError(f"{path} was made with {was}, but this run has {now}")
        if done > count:
            raise ValueError(f"{path} has {done:,} frames already; --frames counts those too, and is {count}")
        for name, digest in self._inputs(done).items():
            # A checkpoint that doesn't record its UVs can't be held to them.
            if record["inputs"].get(name, digest if name == "set of UVs" else None) != digest:
                message = f"{path} was made with another {name}"
                if "set of UVs" not in record["inputs"]:
                    message += ", or by an earlier release that read the file differently; see the changelog"
                raise ValueError(message)
        has_every_frame = len(tracks["positions"]) == done + 1
        if needs_every_frame and not has_every_frame:
            raise ValueError(f"{path} holds only its last frame, so -o takes only .obj, .ply or .vtu")
        if missing := [name for name in fields if name not in tracks]:
            raise ValueError(f"{path} was made without {flag_of(missing[0])}, so its frames lack that")
        self.error = record["error"]
        # What it has is kept up even if no output needs it now, since it may be written over.
        return Take(
            tracks, done, count, has_every_frame and (done > 0 or needs_every_frame or bool(self._path))
        )


def _is_whole(record: Any, nodes: int) -> bool:
    kinds = {"flags": dict, "inputs": dict, "error": float, "done": int, "tracks": dict}
    if not (isinstance(record, dict) and all(isinstance(record.get(k), kind) for k, kind in kinds.items())):
        return False
    tracks = record["tracks"]
    if "positions" not in tracks or not all(
        isinstance(t, np.ndarray) and t.ndim > 1 for t in tracks.values()
    ):
        return False
    if not tracks.keys() <= READERS.keys():
        return False
    lengths = {len(track) for track in tracks.values()}
    is_even = record["done"] >= 0 and lengths in ({1}, {record["done"] + 1})
    return is_even and tracks["positions"].shape[1:] == (nodes, 3)
