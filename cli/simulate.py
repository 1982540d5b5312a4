"""colorsweep simulate"""

import dataclasses
import functools
import shlex
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.arguments import real_number
from ..meshes import Mesh
from ..meshes.mesh import rebuilt
from ..runtime.devices import checked_device
from ..solver import SimulationError
from .bodies import TO_Y_UP, Body, into_scene, load_collider
from .exports import Files, Scene
from .fields import first_frame
from .interrupts import deferred_interrupt, stopping_afterward
from .materials import model_of
from .obstacles import Obstacles
from .outputs import write_all
from .resuming import Checkpoints, load_run
from .stepping import Method, Outcome, edge_lengths, largest_strain
from .takes import Take
from .terminal import announce_compiling, cause_of, note, read_mesh, say, warnings_as_notes


@dataclass(frozen=True)
class Staging:
    frames: int
    fps: float
    pin: str
    scale: float | None
    up: str | None
    obstacles: Obstacles


def _pins(choice: str, points: np.ndarray, joined: np.ndarray) -> np.ndarray:
    if choice == "none":
        return joined[:0]
    if choice not in ("top", "corners"):
        try:
            return np.array([int(word) for word in choice.replace(",", " ").split()], np.int64)
        except (ValueError, OverflowError):
            raise ValueError(
                f"--pin takes top, corners, none or indices such as 0,31, not {choice!r}"
            ) from None
    points = points[joined]
    extent = np.ptp(points, axis=0)
    # A level sheet has no top, so its far edge serves.
    height = points[:, 1] if extent[1] > 0.02 * extent.max() else -points[:, 2 if extent[2] else 0]
    top = np.flatnonzero(height >= height.max() - 0.03 * np.ptp(height))
    if choice == "corners":
        across = points[top, np.ptp(points[top], axis=0).argmax()]
        top = np.unique(top[[(height[top] - across).argmax(), (height[top] + across).argmax()]])
    return joined[top]


def _note_loose_pieces(mesh: Mesh, pins: np.ndarray, joined: np.ndarray) -> None:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(mesh.edges), bool), mesh.edges.T), shape=(mesh.num_nodes,) * 2)
    piece = connected_components(links, directed=False)[1]
    if len(pins) and (loose := np.setdiff1d(piece[joined], piece[pins]).size):
        note(f"no pin holds {loose:,} of the mesh's {np.unique(piece[joined]).size:,} pieces, which fall")


def _flags(staging: Staging, material: dict[str, Any], method: Method, weld: bool) -> dict[str, Any]:
    """All that a resumed run must share with the first, beside its meshes."""
    obstacles = staging.obstacles
    values = material | {"weld": weld, "sphere": obstacles.spheres}
    for source, names in (
        (method, "solver tolerance substeps iterations damping dtype"),
        (staging, "fps pin scale up"),
        (obstacles, "ground self_collision friction"),
    ):
        values |= {name: getattr(source, name) for name in names.split()}
    return {f"--{name.replace('_', '-')}": value for name, value in values.items()}


def _rescue(error: Exception, scene: Scene, take: Take, files: Files) -> None:
    """Write the frames that were made before `error`, and raise an error that says so if it can."""
    if not (take.done and files.outputs):
        return
    try:
        write_all(scene.writers(take, files))
        outcome = f"wrote {', '.join(map(str, files.outputs))} up to frame {take.done}"
    except OSError as failure:
        outcome = str(failure)
    if (cause := cause_of(error)) is not None:
        raise SimulationError(f"{cause}; {outcome}") from None


def _summarize(
    file: Path, scene: Scene, take: Take, outcome: Outcome, device: str, written: list[Path]
) -> None:
    colors = f", {outcome.colors} colors" * bool(outcome.colors)
    say(f"{file}: {scene.mesh.num_nodes:,} vertices, {len(scene.pins):,} pinned{colors}")
    say(f"{outcome.work} on {device} in {outcome.seconds:.2f} s")
    crossings = "" if outcome.crossings is None else f", {outcome.crossings:,} crossings"
    staged = scene.staged
    if scene.is_sewn and len(staged.faces):  # A closed seam is no strain.
        staged = Mesh(staged.points, faces=staged.faces)
    strain = 100 * largest_strain(staged, take.positions[-1])
    say(f"at the end: error {outcome.error:.2g}, largest strain {strain:.3g}%{crossings}")
    say(f"wrote {', '.join(map(str, written))}" if written else "nothing was saved; use -o")


def run(
    file: Path,
    files: Files,
    staging: Staging,
    material: dict[str, Any],
    method: Method,
    reading: dict[str, Any],
) -> int:
    if method.is_static and staging.obstacles.self_collision is not None:
        raise ValueError("--self-collision does not go with --static")
    if method.is_static and (files.checkpoint or files.resume):
        raise ValueError(f"--{'resume' if files.resume else 'checkpoint'} does not go with --static")
    files.check([file, *staging.obstacles.files], 2 if method.is_static else staging.frames + 1)
    announce_compiling(checked_device(method.device))
    mesh = read_mesh(file, **reading)
    if mesh.points is None:
        raise ValueError(f"{file}: a graph has no positions to simulate")
    joined = np.flatnonzero(np.bincount(mesh.edges.reshape(-1)))
    if len(joined) == 0 or not (lengths := edge_lengths(mesh, mesh.points)).any():
        raise ValueError(f"{file}: there are no elements to simulate")
    if files.fields and not (len(mesh.faces) or len(mesh.cells)):
        raise ValueError(
            f"{file}: {'--show' if files.show else '--fields'} needs faces or cells, not only lines"
        )

    # The solver sees the mesh centered, upright and in meters; outputs go back to the file's frame.
    center, extent = mesh.points[joined].mean(axis=0), np.ptp(mesh.points[joined], axis=0).max()
    up, name = (
        staging.up or mesh._up or "y",
        "--scale" if staging.scale is not None else f"{file}: metersPerUnit",
    )
    saved = load_run(files.resume, method.device) if files.resume else None
    # A run that was saved at 1 m across goes on at that size.
    uses_file_units = staging.scale is None and (saved is None or "--scale" in saved.record["flags"])
    staging = dataclasses.replace(staging, up=up, scale=mesh._meters if uses_file_units else staging.scale)
    scale, rotation = 1 / extent if staging.scale is None else real_number(staging.scale, name), TO_Y_UP[up]

    def stage(points: Any) -> np.ndarray:
        return (points - center) @ rotation * scale

    staged, edge = rebuilt(mesh, stage(mesh.points)), float(np.median(lengths[lengths > 0]) * scale)
    with warnings_as_notes():
        animations = [
            load_collider(path, staging.fps, reading["max_nodes"]) for path in staging.obstacles.files
        ]
    surface = {"friction": staging.obstacles.friction, "thickness": 0.2 * edge}
    bodies = [
        Body(path, animation, staging.fps, into_scene(path, animation.mesh, mesh, up, stage), surface)
        for path, animation in zip(staging.obstacles.files, animations, strict=True)
    ]
    obstacles = staging.obstacles.options(staged.points[joined], edge, stage, scale, bodies)
    with warnings.catch_warnings():  # Reading has said so.
        warnings.filterwarnings("ignore", "some faces are stored twice")
        model = model_of(staged, pins := _pins(staging.pin, staged.points, joined), material, rotation)
    mesh._meters = staging.scale or mesh._meters  # For USD outputs.
    shapes = obstacles["colliders"][len(bodies) :]
    scene = Scene(mesh, staged, scale, up, staging.fps, pins, bodies, shapes, "sew" in material)
    if method.is_static:
        take, outcome = method.settle(model, obstacles, files.fields)
        with stopping_afterward():
            write_all(scene.writers(take, files))
        _summarize(file, scene, take, outcome, method.device, files.outputs)
        return int(not outcome.is_converged)

    flags = _flags(staging, material, method, reading["weld"])
    checkpoints = Checkpoints(files.checkpoint, flags, mesh, bodies)
    if saved:
        sim = saved.sim
        take = checkpoints.resume(saved, staging.frames, files.need_every_frame, files.fields)
    else:
        sim = method.simulation(model, obstacles, staged, edge, staging.fps)
        first = {"positions": staged.points[None].astype(method.dtype)}
        first |= first_frame(sim, files.fields, method.dtype)
        take = Take(first, 0, staging.frames, files.need_every_frame or bool(files.checkpoint))
    _note_loose_pieces(mesh, pins, joined)
    with deferred_interrupt() as interrupt:
        try:
            outcome = method.run(sim, take, staged, staging.fps, bodies, checkpoints, interrupt)
        except Exception as error:
            _rescue(error, scene, take, files)
            raise
        is_cut_short = take.done < take.count
        checkpoint = files.checkpoint or (files.spare_checkpoint() if is_cut_short else None)
        writers = scene.writers(take, files)
        if checkpoint:  # It is written first, since the outputs can be made from it.
            save_checkpoint = functools.partial(checkpoints.write, sim, take, outcome.error, checkpoint)
            writers = {checkpoint: save_checkpoint, **writers}
        write_all(writers)
    if is_cut_short:
        advice = f"; to go on, run the same command with --resume {shlex.quote(str(checkpoint))}"
        note(f"interrupted after frame {take.done} of {take.count}{advice if checkpoint else ''}")
    written = [*files.outputs, checkpoint] if checkpoint else files.outputs
    _summarize(file, scene, take, outcome, method.device, written)
    return interrupt.exit_code
