"""`colorsweep simulate`: read a mesh, set up its scene, run a solver, and write the outputs."""

import functools
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from ..meshes import Mesh
from ..runtime.devices import checked_device
from ..solver import SimulationError
from .exports import Files, output_writers
from .fields import start_tracks
from .interrupts import deferred_interrupt, stopping_afterward
from .outputs import Writers, write_all
from .pins import note_loose_pieces
from .resuming import Checkpoints, SavedRun, Solver, load_run
from .scene import Scene, SceneFlags, edge_lengths, make_scene
from .stepping import Method, Outcome, find_static_shape, simulate_frames
from .takes import Take
from .terminal import EXIT_FAILED, announce_compiling, cause_of, note, read_mesh, say, say_written


def _check_flags(file: Path, num_frames: int, flags: SceneFlags, method: Method, files: Files) -> None:
    """Refuse flags that don't go together, and outputs that can't be written, before anything is read."""
    if method.is_static:
        if flags.obstacles.self_collision is not None:
            raise ValueError("--self-collision does not go with --static")
        if files.checkpoint or files.resume:
            raise ValueError(f"--{'resume' if files.resume else 'checkpoint'} does not go with --static")
    frames_written = 2 if method.is_static else num_frames + 1
    files.check([file, *flags.obstacles.files], frames_written)


def _check_mesh(file: Path, mesh: Mesh, files: Files) -> None:
    """Refuse a mesh that can't be simulated, or that has no elements for the fields to lie on."""
    if mesh.points is None:
        raise ValueError(f"{file}: a graph has no positions to simulate")
    if not edge_lengths(mesh, mesh.points).any():
        raise ValueError(f"{file}: there are no elements to simulate")
    if files.field_tracks and not (len(mesh.faces) or len(mesh.cells)):
        flag = "--show" if files.show else "--fields"
        raise ValueError(f"{file}: {flag} needs faces or cells, not only lines")


def _flags_that_decide_motion(flags: SceneFlags, method: Method) -> dict[str, Any]:
    """Return all that a resumed run must share with the first, beside its meshes."""
    material = {f"--{name.replace('_', '-')}": value for name, value in flags.material.items()}
    return material | {
        "--weld": flags.weld,
        "--sphere": flags.obstacles.spheres,
        "--solver": method.solver,
        "--tolerance": method.tolerance,
        "--substeps": method.substeps,
        "--iterations": method.iterations,
        "--damping": method.damping,
        "--dtype": method.dtype,
        "--fps": flags.fps,
        "--pin": flags.pin,
        "--scale": flags.scale,
        "--up": flags.up,
        "--ground": flags.obstacles.ground,
        "--self-collision": flags.obstacles.self_collision,
        "--friction": flags.obstacles.friction,
    }


def _largest_strain(scene: Scene, points: np.ndarray) -> float:
    """Return the largest strain of any edge that is long enough for rounding not to decide it."""
    mesh = scene.solver_mesh
    if "sew" in scene.flags.material and len(mesh.faces):  # The lines are seams, and closing is no strain.
        mesh = Mesh(mesh.points, faces=mesh.faces)
    lengths = edge_lengths(mesh, points)
    rest_lengths = edge_lengths(mesh, mesh.points)
    is_long_enough = rest_lengths > 1e-3 * rest_lengths.mean()
    return float(np.abs(lengths[is_long_enough] / rest_lengths[is_long_enough] - 1).max())


def _describe_size(scene: Scene) -> str:
    """Return the size at which the mesh is simulated, and say so if the file did not state it."""
    meters = np.ptp(scene.solver_mesh.points[scene.connected], axis=0).max()
    size = f"{meters:.4g} m across"
    if scene.flags.scale is None:
        return f"{size} (rescaled from {meters / scene.placement.scale:.4g} units; see --scale)"
    if scene.is_without_units:
        return f"{size} (taken to be in meters)"
    return size


def _show_summary(file: Path, scene: Scene, take: Take, outcome: Outcome, method: Method) -> None:
    """Print what was simulated, how, how long it took, and how it ended."""
    counts = f"{scene.file_mesh.num_nodes:,} vertices, {len(scene.pins):,} pinned"
    say(f"{file}: {counts}, {_describe_size(scene)}, {scene.placement.up} up")
    colors = f", {outcome.num_colors} colors" if outcome.num_colors else ""
    damping = "" if method.is_static else f", with --damping {method.damping:g}"
    say(f"{outcome.method}{colors}: {outcome.work} on {method.device} in {outcome.seconds:.2f} s{damping}")
    percent = 100 * _largest_strain(scene, take.positions[-1])
    crossings = "" if outcome.crossings is None else f", {outcome.crossings:,} crossings"
    say(f"at the end: error {outcome.error:.2g}, largest strain {percent:.3g}%{crossings}")


def _run_static(file: Path, scene: Scene, method: Method, files: Files) -> int:
    """Find the shape at rest, write it, and return the exit code."""
    take, outcome = find_static_shape(method, scene, files.field_tracks)
    with stopping_afterward():
        write_all(output_writers(scene, take, files))
    _show_summary(file, scene, take, outcome, method)
    say_written(files.outputs)
    return 0 if outcome.is_converged else EXIT_FAILED


def _start_take(sim: Solver, scene: Scene, num_frames: int, files: Files) -> Take:
    """Return a take that holds frame 0 of a new run."""
    dtype = sim.dtype.name
    tracks = {"positions": scene.solver_mesh.points[None].astype(dtype)}
    tracks |= start_tracks(sim, files.field_tracks, dtype)
    # A checkpoint keeps every frame for the outputs of a later run.
    every_frame = files.need_every_frame or files.checkpoint is not None
    return Take(tracks, done=0, count=num_frames, every_frame=every_frame)


def _write_frames_before(error: Exception, scene: Scene, take: Take, files: Files) -> None:
    """Write the frames that were made before `error`. Then raise one that says so, unless it is our bug."""
    if not (take.done and files.outputs):
        return
    try:
        write_all(output_writers(scene, take, files))
        result = f"wrote {', '.join(map(str, files.outputs))} up to frame {take.done}"
    except OSError as failure:
        result = str(failure)
    cause = cause_of(error)
    if cause is not None:
        raise SimulationError(f"{cause}; {result}") from None


def _note_interrupt(take: Take, checkpoint: Path | None) -> None:
    """Tell the user how far the run came, and how to go on if there is a checkpoint."""
    message = f"interrupted after frame {take.done} of {take.count}"
    if checkpoint:
        message += f"; to go on, run the same command with --resume {shlex.quote(str(checkpoint))}"
    note(message)


def _run_dynamic(
    file: Path, scene: Scene, num_frames: int, method: Method, files: Files, saved: SavedRun | None
) -> int:
    """Simulate from the start or from a `saved` run, write the outputs, and return the exit code.

    The frames that were made are written even if an error or a signal ends the run early.
    """
    if saved:
        sim = saved.sim
        method = method.resuming(saved.record.flags)
    else:
        sim = method.make_solver(scene)
        method = method.as_chosen(sim)
    motion_flags = _flags_that_decide_motion(scene.flags, method)
    checkpoints = Checkpoints(files.checkpoint, motion_flags, scene.file_mesh, scene.bodies)
    if saved:
        take = checkpoints.resume(saved, num_frames, files.need_every_frame, files.field_tracks)
    else:
        take = _start_take(sim, scene, num_frames, files)
    note_loose_pieces(scene.file_mesh, scene.pins, scene.connected)

    with deferred_interrupt() as interrupt:
        try:
            outcome = simulate_frames(sim, scene, take, checkpoints, interrupt)
        except Exception as error:
            _write_frames_before(error, scene, take, files)
            raise
        is_cut_short = take.done < take.count
        checkpoint = files.checkpoint
        if checkpoint is None and is_cut_short:
            checkpoint = files.spare_checkpoint()
        writers: Writers = {}
        if checkpoint:  # It is written first, since the outputs can be made from it.
            writers[checkpoint] = functools.partial(checkpoints.write, sim, take, outcome.error, checkpoint)
        write_all(writers | output_writers(scene, take, files))

    if is_cut_short:
        _note_interrupt(take, checkpoint)
    _show_summary(file, scene, take, outcome, method)
    say_written([*files.outputs, checkpoint] if checkpoint else files.outputs)
    return interrupt.exit_code


def run(file: Path, num_frames: int, flags: SceneFlags, method: Method, files: Files) -> int:
    """Run the command, and return its exit code."""
    _check_flags(file, num_frames, flags, method, files)
    announce_compiling(checked_device(method.device))
    mesh = read_mesh(file, weld=flags.weld, max_nodes=flags.max_nodes)
    _check_mesh(file, mesh, files)
    saved = load_run(files.resume, method.device) if files.resume else None
    scene = make_scene(file, mesh, flags, saved)
    if method.is_static:
        return _run_static(file, scene, method, files)
    return _run_dynamic(file, scene, num_frames, method, files, saved)
