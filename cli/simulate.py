"""`colorsweep simulate`: read a mesh, set up its scene, run a solver, and write the outputs."""

import functools
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from ..meshes import Mesh
from ..runtime.devices import checked_device
from ..solver import SimulationError
from .compiling import compile_beside
from .exports import Files, output_writers
from .fields import start_tracks
from .interrupts import deferred_interrupt, stopping_afterward
from .outputs import Writers, write_all
from .parsing import NONE
from .pins import note_loose_pieces
from .render_mesh import RenderMesh
from .resuming import Checkpoints, SavedRun, Solver, load_run
from .run_summaries import note_failed_dressing, show_summary
from .scene import Scene, SceneFlags, edge_lengths, make_scene
from .schedule import Schedule
from .stepping import Method, find_static_shape, simulate_frames
from .takes import Clip, Take
from .terminal import EXIT_FAILED, announce_compiling, cause_of, note, read_mesh, say_written


def _check_flags(flags: SceneFlags, method: Method, files: Files) -> None:
    """Refuse flags that don't go together."""
    if method.is_static:
        if flags.obstacles.self_collision not in (None, NONE):
            raise ValueError("--self-collision does not go with --static")
        if flags.garment.settle not in (None, NONE):
            raise ValueError("--settle does not go with --static")
        if files.checkpoint or files.resume:
            raise ValueError(f"--{'resume' if files.resume else 'checkpoint'} does not go with --static")
    if flags.garment.stitches and flags.garment.sew == NONE:
        raise ValueError("--stitches does not go with --sew none")
    if files.render_mesh and files.with_fields:
        raise ValueError("--fields does not go with --render-mesh, since they lie on the simulated mesh")
    if files.with_colliders and not flags.obstacles.files:
        raise ValueError("--with-collider needs a --collider")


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
        "--collider-fps": flags.obstacles.fps,
        "--stitches": flags.garment.stitches is not None,  # The file may move, so a digest tells which.
        "--sew": flags.garment.sew,
        "--settle": flags.garment.settle,
        "--pattern": flags.garment.pattern,
    }


def _run_static(
    file: Path, scene: Scene, method: Method, files: Files, render_mesh: RenderMesh | None
) -> int:
    """Find the shape at rest, write it, and return the exit code."""
    take, outcome = find_static_shape(method, scene, files.field_tracks)
    clip = Clip(take.tracks, collider_frames=[0, 0], open_frames=1, preroll=0)
    with stopping_afterward():
        write_all(output_writers(scene, clip, files, render_mesh))
    show_summary(file, scene, take, outcome, method, schedule=None)
    say_written(files.outputs)
    return 0 if outcome.is_converged else EXIT_FAILED


def _start_take(sim: Solver, scene: Scene, num_frames: int, files: Files) -> Take:
    """Return a take that holds frame 0 of a new run."""
    dtype = sim.dtype.name
    tracks = {"positions": scene.model.points[None].astype(dtype)}
    tracks |= start_tracks(sim, files.field_tracks, dtype)
    # A checkpoint keeps every frame for the outputs of a later run.
    every_frame = files.need_every_frame or files.checkpoint is not None
    return Take(tracks, done=0, count=num_frames, every_frame=every_frame)


def _write_frames_before(
    error: Exception, schedule: Schedule, take: Take, files: Files, render_mesh: RenderMesh | None
) -> None:
    """Write the frames that were made before `error`. Then raise one that says so, unless it is our bug."""
    if not (take.done and files.outputs):
        return
    try:
        write_all(output_writers(schedule.scene, schedule.clip(take, files.with_preroll), files, render_mesh))
        result = f"wrote {', '.join(map(str, files.outputs))} up to {schedule.name_of(take.done)}"
    except OSError as failure:
        result = str(failure)
    cause = cause_of(error)
    if cause is not None:
        raise SimulationError(f"{cause}; {result}") from None


def _note_interrupt(schedule: Schedule, take: Take, checkpoint: Path | None) -> None:
    """Tell the user how far the run came, and how to go on if there is a checkpoint."""
    message = f"interrupted after {schedule.describe(take.done)}"
    if checkpoint:
        message += f"; to go on, run the same command with --resume {shlex.quote(str(checkpoint))}"
    note(message)


def _run_dynamic(
    file: Path,
    schedule: Schedule,
    method: Method,
    files: Files,
    saved: SavedRun | None,
    render_mesh: RenderMesh | None,
) -> int:
    """Simulate from the start or from a `saved` run, write the outputs, and return the exit code.

    The frames that were made are written even if an error or a signal ends the run early.
    """
    scene = schedule.scene
    if saved:
        sim = saved.sim
        method = method.resuming(saved.record.flags)
    else:
        sim = method.make_solver(scene)
        method = method.as_chosen(sim)
    motion_flags = _flags_that_decide_motion(scene.flags, method)
    table = scene.sewing.table if scene.sewing and scene.flags.garment.stitches else None
    dressing = None if schedule.is_from_earlier_release else schedule.dressing
    checkpoints = Checkpoints(files.checkpoint, motion_flags, scene.file_mesh, scene.bodies, table, dressing)
    if saved:
        take = checkpoints.resume(
            saved, schedule.last_frame, schedule.preroll, files.need_every_frame, files.field_tracks
        )
    else:
        take = _start_take(sim, scene, schedule.last_frame, files)
    sewn_pairs = table.rows[:, :2] if table else np.empty((0, 2), int)
    note_loose_pieces(scene.file_mesh, sewn_pairs, scene.pins, scene.connected)

    with deferred_interrupt() as interrupt:
        try:
            outcome = simulate_frames(sim, schedule, take, checkpoints, interrupt)
        except Exception as error:
            _write_frames_before(error, schedule, take, files, render_mesh)
            raise
        is_cut_short = take.done < take.count
        checkpoint = files.checkpoint
        if checkpoint is None and is_cut_short:
            checkpoint = files.spare_checkpoint()
        writers: Writers = {}
        if checkpoint:  # It is written first, since the outputs can be made from it.
            writers[checkpoint] = functools.partial(checkpoints.write, sim, take, outcome.error, checkpoint)
        write_all(
            writers | output_writers(scene, schedule.clip(take, files.with_preroll), files, render_mesh)
        )

    if is_cut_short:
        _note_interrupt(schedule, take, checkpoint)
    note_failed_dressing(schedule, take)
    show_summary(file, scene, take, outcome, method, schedule)
    say_written([*files.outputs, checkpoint] if checkpoint else files.outputs)
    return interrupt.exit_code


def _latest_need(flags: SceneFlags, method: Method) -> str:
    """Return the rehearsal that has the kernels which this run will come to last."""
    if method.solver == "implicit":
        return "multigrid"
    has_contact = flags.obstacles.files or flags.obstacles.self_collision not in (None, NONE)
    return "contact" if has_contact else "cloth"


def run(file: Path, num_frames: int | None, flags: SceneFlags, method: Method, files: Files) -> int:
    """Run the command, and return its exit code. With no `num_frames`, the scene decides."""
    _check_flags(flags, method, files)
    inputs = [
        file,
        *flags.obstacles.input_files(),
        *filter(None, [flags.garment.stitches, files.render_mesh]),
    ]
    files.check(inputs, frame_count=2 if method.is_static else (num_frames or 0) + 1)
    checked_device(method.device)
    announce_compiling()
    if method.device == "cpu":
        compile_beside(_latest_need(flags, method))
    mesh = read_mesh(file, weld=flags.weld, max_nodes=flags.max_nodes)
    _check_mesh(file, mesh, files)
    saved = load_run(files.resume, method.device) if files.resume else None
    scene = make_scene(file, mesh, flags, saved, method.is_static)
    render_mesh = RenderMesh(files.render_mesh, scene) if files.render_mesh else None
    if method.is_static:
        return _run_static(file, scene, method, files, render_mesh)
    schedule = Schedule.of(scene, num_frames, method.damping, saved)
    if schedule.last_frame != num_frames:  # Only now is it known how many files a .pvd may take.
        files.check(inputs, frame_count=schedule.last_frame + 1)
    return _run_dynamic(file, schedule, method, files, saved, render_mesh)
