"""`simulate`'s outputs, in the input's own units and axes."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..coloring.files.storage import write_arrays
from ..meshes import Mesh, save, save_frames
from ..meshes.files import MESH_TYPES
from ..meshes.formats.usd import USD_TYPES, require_usd
from ..meshes.frames import FRAME_TYPES, SIMULATION_VERSION
from ..meshes.mesh import rebuilt
from ..meshes.series import Series
from ..meshes.volumes import surface_of
from ..plots import save_animation
from .bodies import TO_Y_UP, Body
from .color import vertex_map
from .fields import EXPORTED, in_file_axes, label_of
from .outputs import Inputs, check_output
from .takes import Take


@dataclass(frozen=True)
class Files:
    outputs: list[Path]
    checkpoint: Path | None
    resume: Path | None
    show: str | None
    with_fields: bool

    @property
    def fields(self) -> list[str]:
        """What must be read at each frame, beside the positions."""
        return [*EXPORTED] * self.with_fields + [f"shown {self.show}"] * bool(self.show)

    @property
    def need_every_frame(self) -> bool:
        return any(output.suffix.lower() not in MESH_TYPES for output in self.outputs)

    def check(self, meshes: list[Path], frame_count: int) -> None:
        """Raise if an output would harm an input, another output, or someone else's frame."""
        inputs = Inputs([*meshes, self.resume])
        for output in self.outputs:
            check_output(output, inputs, (".npz", ".gif", *FRAME_TYPES, *MESH_TYPES))
            if output.suffix.lower() in USD_TYPES:
                require_usd(output)
            if output.suffix.lower() == ".pvd":
                self._check_series(output, frame_count, inputs)
            if self.checkpoint and output.resolve() == self.checkpoint.resolve():
                raise ValueError(f"{output}: -o and --checkpoint need a file each")
        if self.checkpoint:
            check_output(self.checkpoint, Inputs(meshes), [".npz"])
            return  # It keeps the fields for the outputs of a later run.
        suffixes = {output.suffix.lower() for output in self.outputs}
        if self.show and ".gif" not in suffixes:
            raise ValueError("--show colors an animation; add -o with a .gif")
        if self.with_fields and not suffixes & {".npz", *FRAME_TYPES}:
            raise ValueError("--fields needs -o with a .pvd, .usd or .npz")

    def _check_series(self, index: Path, frame_count: int, inputs: Inputs) -> None:
        series = Series(index, frame_count)
        earlier_frames = series.earlier_frames()
        for frame in earlier_frames:
            if role := inputs.role_of(frame):
                raise ValueError(f"{index}: it would replace {frame}, {role}, which is never overwritten")
        replaced = {frame.resolve() for frame in earlier_frames}
        for output in self.outputs:
            if series.has_frame_at(output.resolve()) or output.resolve() in replaced:
                raise ValueError(f"{output}: this is a frame of {index}, so it needs another name")
        series.require_room()

    def spare_checkpoint(self) -> Path | None:
        """Return where a checkpoint goes after an interrupt, if none was asked for.

        It takes the place of no file but the checkpoint that the run went on from.
        """
        if not self.outputs:
            return None
        outputs = {output.resolve() for output in self.outputs}
        path = self.outputs[0].with_suffix(".checkpoint.npz")
        for number in itertools.count(2):
            is_ours = self.resume is not None and path.resolve() == self.resume.resolve()
            if is_ours or not (path.exists() or path.resolve() in outputs):
                break
            path = self.outputs[0].with_suffix(f".checkpoint-{number}.npz")
        return path


@dataclass(frozen=True)
class Scene:
    """`staged` is `mesh` as the solver saw it."""

    mesh: Mesh
    staged: Mesh
    scale: float
    up: str
    fps: float
    pins: np.ndarray
    bodies: list[Body]
    shapes: list[Any]
    is_sewn: bool

    def _draw(self, take: Take, output: Path, show: str | None) -> None:
        colliders = [*((body.collider, body.poses_until(take.done)) for body in self.bodies), *self.shapes]
        options: dict[str, Any] = {"fps": self.fps, "pins": self.pins, "colliders": colliders}
        if show:
            options |= {
                "field": take.tracks[f"shown {show}"],
                "label": label_of(show, len(self.mesh.cells) > 0),
            }
        save_animation(self.staged, take.positions, output, **options)

    def writers(self, take: Take, files: Files) -> dict[Path, Callable[[], object]]:
        """Return a function that writes each output. Drawing comes last, as a batch queue won't wait long."""
        outputs = sorted(files.outputs, key=lambda output: output.suffix.lower() == ".gif")
        return {output: functools.partial(self._write, take, output, files) for output in outputs}

    def _write(self, take: Take, output: Path, files: Files) -> None:
        if (suffix := output.suffix.lower()) == ".gif":
            self._draw(take, output, files.show)
            return
        mesh, frames = self.mesh, take.positions[-1:] if suffix in MESH_TYPES else take.positions
        # Adding displacements returns pins, and the first frame, exactly.
        moves = frames - self.staged.points.astype(frames.dtype)
        positions = mesh.points + moves @ TO_Y_UP[self.up].T / self.scale
        if suffix in MESH_TYPES:
            last = rebuilt(mesh, positions[-1])
            save(surface_of(last)[0] if len(mesh.cells) and suffix != ".vtu" else last, output)
            return
        on_points, on_cells = in_file_axes(take.tracks, TO_Y_UP[self.up]) if files.with_fields else ({}, {})
        if suffix in FRAME_TYPES:
            data: dict[str, Any] = {"point_data": on_points, "cell_data": on_cells} if on_points else {}
            save_frames(mesh, positions, output, fps=self.fps, up=self.up, **data)
        else:
            arrays = {"positions": positions, "fps": self.fps, "pins": self.pins} | on_points | on_cells
            write_arrays(output, {"format_version": SIMULATION_VERSION} | arrays | vertex_map(mesh))
