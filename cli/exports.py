"""The files that `simulate` writes. All but the GIF are in the input's own units and axes."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..coloring.files.storage import write_arrays
from ..meshes import Mesh, save, save_frames
from ..meshes.files import MESH_TYPES
from ..meshes.formats.usd import USD_TYPES, require_usd
from ..meshes.frames import FRAME_TYPES, SIMULATION_VERSION
from ..meshes.mesh import with_points
from ..meshes.series import Series
from ..meshes.volumes import surface_of
from ..plots import save_animation
from .fields import EXPORTED_TRACKS, color_bar_label, fields_in_file_axes, shown_track
from .outputs import Inputs, Writers, check_output
from .render_mesh import RenderMesh
from .saved import welding_record
from .scene import Scene
from .seam_faces import SeamFaces
from .takes import Clip


@dataclass(frozen=True)
class Files:
    """The flags that name the outputs and the checkpoints, and that say what the outputs hold."""

    outputs: list[Path]
    checkpoint: Path | None
    resume: Path | None
    show: str | None
    with_fields: bool
    with_colliders: bool
    with_preroll: bool
    render_mesh: Path | None = None

    @property
    def field_tracks(self) -> list[str]:
        """The names of the tracks that must be read at each frame, beside the positions."""
        names = list(EXPORTED_TRACKS) if self.with_fields else []
        if self.show:
            names.append(shown_track(self.show))
        return names

    @property
    def need_every_frame(self) -> bool:
        """Whether some output holds more than the last frame."""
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
        if self.with_colliders and not any(output.suffix.lower() in USD_TYPES for output in self.outputs):
            raise ValueError("--with-collider needs -o with a .usd")
        if self.checkpoint:
            # It may replace the checkpoint that the run goes on from. It also keeps the fields for the
            # outputs of a later run, so this run needs none for them.
            check_output(self.checkpoint, Inputs(meshes), [".npz"])
        else:
            self._require_outputs_for_fields()

    def _require_outputs_for_fields(self) -> None:
        """Raise if `--show` or `--fields` asks for something that no output can hold."""
        suffixes = {output.suffix.lower() for output in self.outputs}
        if self.show and ".gif" not in suffixes:
            raise ValueError("--show colors an animation; add -o with a .gif")
        if self.with_fields and suffixes.isdisjoint({".npz", *FRAME_TYPES}):
            raise ValueError("--fields needs -o with a .pvd, .usd or .npz")

    def _check_series(self, index: Path, frame_count: int, inputs: Inputs) -> None:
        """Check the files, one for each frame, that are written or removed along with a .pvd `index`."""
        series = Series(index, frame_count)
        earlier_frames = series.earlier_frames()
        for frame in earlier_frames:
            role = inputs.role_of(frame)
            if role:
                raise ValueError(f"{index}: it would replace {frame}, {role}, which is never overwritten")
        replaced = {frame.resolve() for frame in earlier_frames}
        for output in self.outputs:
            if series.has_frame_at(output.resolve()) or output.resolve() in replaced:
                raise ValueError(f"{output}: this is a frame of {index}, so it needs another name")
        series.require_room()

    def spare_checkpoint(self) -> Path | None:
        """Return where a checkpoint goes after an interrupt, if none was asked for: beside the first output.

        It takes the place of no file but the checkpoint that the run went on from.
        """
        if not self.outputs:
            return None
        outputs = {output.resolve() for output in self.outputs}

        def is_available(path: Path) -> bool:
            if self.resume is not None and path.resolve() == self.resume.resolve():
                return True
            return not path.exists() and path.resolve() not in outputs

        path = self.outputs[0].with_suffix(".checkpoint.npz")
        number = 1
        while not is_available(path):
            number += 1
            path = self.outputs[0].with_suffix(f".checkpoint-{number}.npz")
        return path


def _positions_in_file(scene: Scene, frames: np.ndarray) -> np.ndarray:
    """Convert frames of the solver's positions to the file's coordinates."""
    # Adding displacements returns the pins, and the first frame, exactly.
    displacements = frames - scene.solver_mesh.points.astype(frames.dtype)
    return scene.file_mesh.points + scene.placement.displacements_to_file(displacements)


def _write_gif(scene: Scene, clip: Clip, files: Files, output: Path) -> None:
    """Draw all the frames, as the solver saw them."""
    bodies = [(body.collider, body.poses_in(clip.collider_frames)) for body in scene.bodies]
    seam_faces = SeamFaces(scene, clip)
    field = None
    label = ""
    if files.show:
        field = seam_faces.extended(clip.tracks[shown_track(files.show)])
        label = color_bar_label(files.show, is_solid=scene.is_solid)
    mesh = scene.solver_mesh
    if scene.sewing and scene.sewing.sews_lines and len(mesh.faces):  # Closed stitches would show as dots.
        mesh = Mesh(mesh.points, faces=mesh.faces)
    save_animation(
        *seam_faces.added_when_closed(mesh, clip.tracks["positions"]),
        output,
        fps=scene.flags.fps,
        pins=scene.pins,
        colliders=[*bodies, *scene.shapes],
        field=field,
        label=label,
    )


def _write_last_frame(scene: Scene, clip: Clip, output: Path) -> None:
    """Write the last frame as a mesh. Only a .vtu holds cells, so the others get a solid's surface."""
    (points,) = _positions_in_file(scene, clip.tracks["positions"][-1:])
    mesh = with_points(scene.file_mesh, points)
    if len(mesh.cells) and output.suffix.lower() != ".vtu":
        mesh, _ = surface_of(mesh)
    save(SeamFaces(scene, clip).added_to(mesh), output)


def _write_all_frames(scene: Scene, clip: Clip, files: Files, output: Path) -> None:
    """Write every frame, with the fields if they were asked for, as .npz or as an animated mesh."""
    mesh = scene.file_mesh
    fps = scene.flags.fps
    positions = _positions_in_file(scene, clip.tracks["positions"])
    point_data: dict[str, np.ndarray] = {}
    cell_data: dict[str, np.ndarray] = {}
    if files.with_fields:
        point_data, cell_data = fields_in_file_axes(clip.tracks, scene.placement.rotation)
    if output.suffix.lower() in FRAME_TYPES:
        up = scene.placement.up
        if not clip.open_frames:  # The faces are the same in every frame, and would span an open seam.
            seam_faces = SeamFaces(scene, clip)
            mesh = seam_faces.added_to(mesh)
            cell_data = {name: seam_faces.extended(track) for name, track in cell_data.items()}
        bodies = scene.bodies if files.with_colliders and output.suffix.lower() in USD_TYPES else []
        colliders = [
            (body.mesh, scene.placement.to_file(body.poses_in(clip.collider_frames))) for body in bodies
        ]
        save_frames(
            mesh,
            positions,
            output,
            fps=fps,
            up=up,
            point_data=point_data,
            cell_data=cell_data,
            colliders=colliders,
        )
    else:
        arrays = {
            "format_version": SIMULATION_VERSION,
            "positions": positions,
            "fps": fps,
            "pins": scene.pins,
        }
        surface = surface_of(mesh)[0] if len(mesh.cells) else mesh
        if len(surface.faces):  # With them, the file can be the collider of another run.
            arrays["faces"] = surface.triangles
        if clip.preroll:
            arrays["preroll"] = clip.preroll
        write_arrays(output, arrays | point_data | cell_data | welding_record(mesh))


def _at_own_vertices(scene: Scene, clip: Clip) -> Clip:
    """Return the clip without the nodes that `--order 2` added. Their reactions go to the nearest pins."""
    count = scene.file_mesh.num_nodes
    points = scene.model.points
    if count == len(points):
        return clip
    tracks = clip.tracks | {"positions": clip.tracks["positions"][:, :count]}
    if "reaction" in tracks:
        from scipy.spatial import KDTree

        reactions = tracks["reaction"][:, :count].copy()
        added_pins = scene.model.pins[scene.model.pins >= count]
        if len(added_pins):
            halves = tracks["reaction"][:, added_pins].swapaxes(0, 1) / 2
            for nearest in KDTree(points[scene.pins]).query(points[added_pins], k=2)[1].T:
                np.add.at(reactions.swapaxes(0, 1), scene.pins[nearest], halves)
        tracks["reaction"] = reactions
    return clip._replace(tracks=tracks)


def output_writers(scene: Scene, clip: Clip, files: Files, render_mesh: RenderMesh | None) -> Writers:
    """Return a function that writes each output. Drawing comes last, as a batch queue won't wait long."""
    if render_mesh and files.outputs:
        scene, clip = render_mesh.in_place_of(clip)
    else:
        clip = _at_own_vertices(scene, clip)
    writers: Writers = {}
    gif_writers: Writers = {}
    for output in files.outputs:
        suffix = output.suffix.lower()
        if suffix == ".gif":
            gif_writers[output] = functools.partial(_write_gif, scene, clip, files, output)
        elif suffix in MESH_TYPES:
            writers[output] = functools.partial(_write_last_frame, scene, clip, output)
        else:
            writers[output] = functools.partial(_write_all_frames, scene, clip, files, output)
    return writers | gif_writers
