"""`simulate`'s checkpoints: a saved simulation, with the frames so far and what they were made from."""

import dataclasses
import hashlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..meshes import Mesh
from ..meshes.formats.stitches import Stitches
from ..solver import VBD, XPBD, Implicit
from ..solver.base import save_with_record
from ..solver.loading import load_with_record
from .bodies import Body
from .fields import READERS, flag_of
from .takes import Take
from .terminal import cause_of, note

Solver: TypeAlias = XPBD | VBD | Implicit

_SECONDS_BETWEEN_CHECKPOINTS = 60.0
# Each checkpoint holds all the frames so far, so they grow. They are then spaced to take at most this share.
_MOST_SHARE_OF_TIME = 0.05
_UVS = "set of UVs"


@dataclasses.dataclass
class Dressing:
    """Where a run's sewing and settling end. The fields' names are keys in the checkpoint's format.

    Attributes:
        sewn_frame: The last frame of the sewing.
        dressed_frame: The last frame of the settling. Until the cloth is at rest, it is the latest allowed.
        damping: The drag during both, in 1/s.
        rest_speed, quiet_frames_needed: The cloth is at rest once it is slower than this for so many frames.
        speed: Its root mean square speed in the latest frame of the settling, in m/s.
        quiet_frames: For how many frames it has now been slow.
    """

    sewn_frame: int = 0
    dressed_frame: int = 0
    damping: float = 0.0
    rest_speed: float = 0.0
    quiet_frames_needed: int = 1
    speed: float = 0.0
    quiet_frames: int = 0

    @property
    def is_at_rest(self) -> bool:
        """Whether the settling has ended because the cloth came to rest."""
        return self.quiet_frames >= self.quiet_frames_needed

    def collider_frame(self, frame: int) -> int:
        """Return the frame of the colliders' own motion that goes with a frame of the run."""
        return max(frame - self.dressed_frame, 0)


class RunRecord(NamedTuple):
    """What the command stores beside the simulation. The fields' names are keys in the checkpoint's format.

    Attributes:
        flags: The flags that decide the motion, less those that were not set.
        inputs: A digest of each input, by the name that a message gives it.
        error: The error of the step before the checkpoint, which a loaded solver can't measure.
        done: The number of the latest frame.
        tracks: Every frame so far, or only the latest, by the names in `READERS`.
        dressing: The run's phases. It is None if the run was begun by a release that had none.
    """

    flags: dict[str, Any]
    inputs: dict[str, str]
    error: float
    done: int
    tracks: dict[str, np.ndarray]
    dressing: Dressing | None


class SavedRun(NamedTuple):
    """A checkpoint that `simulate` wrote, loaded from `path`."""

    path: Path
    sim: Solver
    record: RunRecord


def _parse_record(stored: object) -> RunRecord | None:
    """Return the record in what a file held, or None if a field is missing or has the wrong type."""
    types = {"flags": dict, "inputs": dict, "error": float, "done": int, "tracks": dict}
    if not isinstance(stored, dict):
        return None
    if not all(isinstance(stored.get(name), expected) for name, expected in types.items()):
        return None
    dressing = stored.get("dressing")
    if dressing is not None:
        expected_types = {name: type(value) for name, value in vars(Dressing()).items()}
        if (
            not isinstance(dressing, dict)
            or {name: type(dressing[name]) for name in dressing} != expected_types
        ):
            return None
        dressing = Dressing(**dressing)
    return RunRecord(**{name: stored[name] for name in types}, dressing=dressing)


def _tracks_fit(record: RunRecord, num_nodes: int) -> bool:
    """Return whether the tracks are known ones, have the right number of frames, and fit the model."""
    tracks = record.tracks
    if record.done < 0 or "positions" not in tracks or not tracks.keys() <= READERS.keys():
        return False
    if not all(isinstance(track, np.ndarray) and track.ndim > 1 for track in tracks.values()):
        return False
    lengths = {len(track) for track in tracks.values()}
    return lengths in ({1}, {record.done + 1}) and tracks["positions"].shape[1:] == (num_nodes, 3)


def load_run(path: Path, device: str) -> SavedRun:
    """Load a checkpoint onto `device`. Refuse one that is damaged, or that the command did not write."""
    sim, stored = load_with_record(path, device)
    if stored is None:
        raise ValueError(f"{path}: simulate did not write this checkpoint; open it with load_simulation")
    record = _parse_record(stored)
    if record is None or not _tracks_fit(record, len(sim.model.points)):
        raise ValueError(f"{path}: the checkpoint is damaged: its frames do not fit its model")
    return SavedRun(path, sim, record)


def _digest(arrays: Iterable[ArrayLike]) -> str:
    """Return a hash of the arrays' values and shapes, which doesn't depend on their types."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array, "<f8").tobytes())
        digest.update(str(np.shape(array)).encode())
    return digest.hexdigest()


def _motion_of(body: Body, last_frame: int) -> Iterator[ArrayLike]:
    """Yield a collider's triangles, the frames up to `last_frame` in which it moves, and its poses."""
    poses = map(body.points_in, range(min(last_frame, body.last_moving_frame) + 1))
    moving_frames = [
        frame
        for frame, (before, after) in enumerate(itertools.pairwise(poses), start=1)
        if (before != after).any()
    ]
    yield body.mesh.triangles
    yield moving_frames
    yield from map(body.points_in, [0, *moving_frames])


def _is_set(value: object) -> bool:
    """Return whether a flag with this value was given. A value of 0 counts as given."""
    return not (value is None or value is False or value == [])


def _describe_flag(flag: str, value: object) -> str:
    """Return a flag as it is typed, such as "--bend 0.0", or "no --bend" if it has no value."""
    if value is None:
        return f"no {flag}"
    if value is True:
        return flag
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {each}" for each in values)


class Checkpoints:
    """Writes the checkpoints of one run, and checks that a saved run is the same run.

    Args:
        path: Where checkpoints go in mid-run. With None, none falls due.
        flags: All the flags that decide the motion.
        table: The stitches from `--stitches`, if there are any.
        dressing: The run's phases, as `RunRecord` has them. Each checkpoint holds their present state.

    Attributes:
        saved_error: The error that a resumed run had when it was saved.
    """

    def __init__(
        self,
        path: Path | None,
        flags: dict[str, Any],
        mesh: Mesh,
        bodies: list[Body],
        table: Stitches | None,
        dressing: Dressing | None,
    ) -> None:
        self._path = path
        self._mesh = mesh
        self._bodies = bodies
        self._table = table
        self._dressing = dressing
        # Those that are unset are left out, so that a flag can be added without refusing older files.
        self._flags = {flag: value for flag, value in flags.items() if _is_set(value)}
        self._due_time = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS if path else math.inf
        self.saved_error = 0.0

    def _input_digests(self, last_frame: int) -> dict[str, str]:
        """Identify the inputs by content, since files move. Only the poses up to `last_frame` count."""
        mesh = self._mesh
        if self._dressing:
            last_frame = self._dressing.collider_frame(last_frame)
        digests = {
            "mesh": _digest([mesh.points, mesh.faces, mesh.cells, mesh.lines]),
            _UVS: _digest([] if mesh.uvs is None else [mesh.uvs]),
            "--collider": _digest(array for body in self._bodies for array in _motion_of(body, last_frame)),
        }
        if self._table:
            digests["--stitches"] = _digest(self._table)
        return digests

    @property
    def is_due(self) -> bool:
        """Whether it is time for a checkpoint in mid-run."""
        return time.monotonic() >= self._due_time

    def write(self, sim: Solver, take: Take, error: float, path: Path) -> None:
        """Write a checkpoint. Whether or not that succeeds, set the time of the next."""
        start_time = time.monotonic()
        record = RunRecord(
            self._flags, self._input_digests(take.done), error, take.done, take.tracks, self._dressing
        )
        dressing = dataclasses.asdict(self._dressing) if self._dressing else None
        try:
            save_with_record(sim, path, record._asdict() | {"dressing": dressing})
        finally:
            now = time.monotonic()
            write_seconds = now - start_time
            self._due_time = now + max(_SECONDS_BETWEEN_CHECKPOINTS, write_seconds / _MOST_SHARE_OF_TIME)

    def try_to_write(self, sim: Solver, take: Take) -> None:
        """Write the checkpoint that is due. The run goes on if that fails, and the last one stays intact."""
        assert self._path is not None
        try:
            self.write(sim, take, sim.error, self._path)
        except OSError as error:
            note(f"no checkpoint was written after frame {take.done}: {cause_of(error)}")

    def _require_same_flags(self, saved: SavedRun) -> None:
        """Raise ValueError, naming each flag that differs between the saved run and this one."""
        saved_flags = saved.record.flags
        changed = [
            flag for flag in saved_flags | self._flags if saved_flags.get(flag) != self._flags.get(flag)
        ]
        if changed:
            before = ", ".join(_describe_flag(flag, saved_flags.get(flag)) for flag in changed)
            now = ", ".join(_describe_flag(flag, self._flags.get(flag)) for flag in changed)
            raise ValueError(f"{saved.path} was made with {before}, but this run has {now}")

    def _require_same_inputs(self, saved: SavedRun) -> None:
        """Raise ValueError, naming the first input that differs between the saved run and this one."""
        saved_digests = saved.record.inputs
        records_uvs = _UVS in saved_digests  # The earliest checkpoints don't.
        for name, digest in self._input_digests(saved.record.done).items():
            if name == _UVS and not records_uvs:
                continue
            if saved_digests.get(name) != digest:
                message = f"{saved.path} was made with another {name}"
                if not records_uvs:
                    message += ", or by an earlier release that read the file differently; see the changelog"
                raise ValueError(message)

    def resume(
        self, saved: SavedRun, count: int, preroll: int, needs_every_frame: bool, fields: list[str]
    ) -> Take:
        """Return the frames so far, or raise ValueError if this run can't go on from the saved one.

        Args:
            count: The number of the frame at which this run ends.
            preroll: How many of those frames `--frames` leaves out.
            needs_every_frame, fields: What this run's outputs need of the saved frames.
        """
        path = saved.path
        done = saved.record.done
        tracks = saved.record.tracks
        self._require_same_flags(saved)
        if done > count:
            raise ValueError(
                f"{path} has {done - preroll:,} frames already; "
                f"--frames counts those too, and is {count - preroll}"
            )
        self._require_same_inputs(saved)
        has_every_frame = len(tracks["positions"]) == done + 1
        if needs_every_frame and not has_every_frame:
            raise ValueError(f"{path} holds only its last frame, so -o takes only .obj, .ply or .vtu")
        for name in fields:
            if name not in tracks:
                raise ValueError(f"{path} was made without {flag_of(name)}, so its frames lack that")

        self.saved_error = saved.record.error
        # A full history is kept up even if no output needs it, since its checkpoint may be written over.
        wants_every_frame = done > 0 or needs_every_frame or self._path is not None
        return Take(tracks, done, count, every_frame=has_every_frame and wants_every_frame)
