"""`simulate`'s outputs, in the input's own units and axes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..coloring.files.storage import write_arrays
from ..meshes import Mesh, save, save_frames
from ..meshes.files import MESH_TYPES
from ..meshes.formats.usd import USD_TYPES, require_usd
from ..meshes.frames import FRAME_TYPES, SIMULATION_VERSION, frames_folder
from ..meshes.mesh import rebuilt
from ..meshes.volumes import surface_of
from ..plots import save_animation
from .bodies import TO_Y_UP, Body
from .color import vertex_map
from .fields import EXPORTED, in_file_axes, label_of
from .takes import Take
from .terminal import check_output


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

    def check(self, file: Path, colliders: list[Path]) -> None:
        for output in self.outputs:
            inputs = [file, *colliders, *filter(None, [self.resume])]
            check_output(output, inputs, (".npz", ".gif", *FRAME_TYPES, *MESH_TYPES))
            if output.suffix.lower() in USD_TYPES:
                require_usd(output)
            if output.suffix.lower() == ".pvd" and file.resolve().parent == frames_folder(output).resolve():
                raise ValueError(
                    f"{output}: its frames would go where the input is, which is never overwritten"
                )
            if self.checkpoint and output.resolve() == self.checkpoint.resolve():
                raise ValueError(f"{output}: -o and --checkpoint need a file each")
        if self.checkpoint:
            check_output(self.checkpoint, [file, *colliders], [".npz"])
            return  # It keeps the fields for the outputs of a later run.
        suffixes = {output.suffix.lower() for output in self.outputs}
        if self.show and ".gif" not in suffixes:
            raise ValueError("--show colors an animation; add -o with a .gif")
        if self.with_fields and not suffixes & {".npz", *FRAME_TYPES}:
            raise ValueError("--fields needs -o with a .pvd, .usd or .npz")

    def spare_checkpoint(self, inputs: list[Path]) -> Path | None:
        """Where one goes after Ctrl-C, if none was asked for."""
        taken = {path.resolve() for path in (*inputs, *self.outputs)}
        paths = (output.with_suffix(".checkpoint.npz") for output in self.outputs)
        return next((path for path in paths if path.resolve() not in taken), None)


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

    def write(self, take: Take, output: Path, files: Files) -> None:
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
