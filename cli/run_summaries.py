"""What `simulate` prints when it is done."""

from pathlib import Path

import numpy as np

from ..meshes import Mesh
from ..plots.captions import counted
from .garments import stitch_lengths
from .patterns import triangle_uvs
from .scene import Scene, edge_lengths
from .schedule import Schedule
from .stepping import Method, Outcome
from .takes import Take
from .terminal import note, say

# A seam is open if a stitch is longer than the cloth's thickness by this share of the median edge.
_OPEN_SHARE = 0.5


def _side_lengths(corners: np.ndarray) -> np.ndarray:
    """Return the lengths of the sides of triangles with these (m, 3, 2 or 3) corners."""
    return np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).ravel()


def _strains(scene: Scene, points: np.ndarray) -> np.ndarray:
    """Return the size of the strain of each edge that is long enough for rounding not to decide it."""
    mesh = scene.solver_mesh
    if scene.pattern:
        lengths = _side_lengths(points[mesh.triangles])
        rest_lengths = scene.pattern.meters * _side_lengths(triangle_uvs(mesh))
    else:
        if scene.sewing and scene.sewing.sews_lines and len(mesh.faces):  # A stitch's closing is no strain.
            mesh = Mesh(mesh.points, faces=mesh.faces)
        lengths = edge_lengths(mesh, points)
        rest_lengths = edge_lengths(mesh, mesh.points)
    is_long_enough = rest_lengths > 1e-3 * rest_lengths.mean()
    return np.abs(lengths[is_long_enough] / rest_lengths[is_long_enough] - 1)


def _describe_size(scene: Scene) -> str:
    """Return the size at which the mesh is simulated, and say so if the file did not state it."""
    meters = np.ptp(scene.solver_mesh.points[scene.connected], axis=0).max()
    size = f"{meters:.4g} m across"
    if scene.flags.scale is None:
        return f"{size} (rescaled from {meters / scene.placement.scale:.4g} units; see --scale)"
    if scene.is_without_units:
        return f"{size} (taken to be in meters)"
    return size


def _describe_garment(scene: Scene) -> str:
    """Return what was chosen for a garment: its stitches, its rest shape and its thickness."""
    facts = []
    if scene.sewing:
        count = len(scene.sewing.stitches.rows)
        sources = [str(scene.flags.garment.stitches)] if len(scene.sewing.table.rows) else []
        if scene.sewing.sews_lines:
            sources.append("its lines")
        facts.append(f"{count:,} {'stitch' if count == 1 else 'stitches'} from {' and '.join(sources)}")
    if scene.pattern:
        fit = f"at {scene.pattern.meters:.4g} m a unit, within {scene.pattern.misfit:.1%} of the mesh"
        facts.append(f"the pattern from its UVs ({fit})")
    if facts and scene.thickness:
        facts.append(f"self-collision at {1000 * scene.thickness:.3g} mm")
    return ", ".join(facts)


def _describe_phases(schedule: Schedule, done: int) -> str:
    """Return what a run did in its first `done` frames, if it did more than let the mesh move."""
    dressing = schedule.dressing
    fps = schedule.scene.flags.fps
    sewing = min(done, dressing.sewn_frame)
    settling = min(done, dressing.dressed_frame) - sewing
    played = min(dressing.collider_frame(done), schedule.motion_frames)
    phases = []
    if sewing:
        phases.append(f"sewed for {counted(sewing, 'frames')} ({sewing / fps:.2f} s) with no gravity")
    if settling:
        ending = "until at rest" if dressing.is_at_rest else f"to {100 * dressing.speed:.3g} cm/s"
        phases.append(f"settled for {counted(settling, 'frames')} ({settling / fps:.2f} s) {ending}")
    if phases and played:
        whole = schedule.motion_frames / fps
        phases.append(f"played {played / fps:.2f} s of the collider's {whole:.2f} s")
    return ", then ".join(phases)


def show_summary(
    file: Path, scene: Scene, take: Take, outcome: Outcome, method: Method, schedule: Schedule | None
) -> None:
    """Print what was simulated, how, how long it took, and how it ended. A static run has no `schedule`."""
    counts = f"{scene.file_mesh.num_nodes:,} vertices, {len(scene.pins):,} pinned"
    say(f"{file}: {counts}, {_describe_size(scene)}, {scene.placement.up} up")
    for line in (_describe_garment(scene), _describe_phases(schedule, take.done) if schedule else ""):
        if line:
            say(line)
    colors = f", {outcome.num_colors} colors" if outcome.num_colors else ""
    damping = "" if method.is_static else f", with --damping {method.damping:g}"
    say(f"{outcome.method}{colors}: {outcome.work} on {method.device} in {outcome.seconds:.2f} s{damping}")

    percents = 100 * _strains(scene, take.positions[-1])
    ending = f"error {outcome.error:.2g}, largest strain {percents.max():.3g}%"
    if scene.sewing:
        longest = stitch_lengths(scene.sewing.stitches, take.positions[-1]).max()
        ending += f" (median {np.median(percents):.2g}%), longest stitch {1000 * longest:.1f} mm"
    if outcome.crossings is not None:
        ending += f", {outcome.crossings:,} crossings"
    say(f"at the end: {ending}")


def note_failed_dressing(schedule: Schedule, take: Take) -> None:
    """Tell the user if a garment that should be dressed by now has open seams, or never came to rest."""
    scene = schedule.scene
    dressing = schedule.dressing
    if not 0 < dressing.dressed_frame <= take.done:
        return
    if dressing.rest_speed and not dressing.is_at_rest:
        note(
            f"the cloth still moved at {100 * dressing.speed:.3g} cm/s when its time to settle ran out; "
            "check that something holds it up, or give it longer with --settle SECONDS"
        )
    if scene.sewing and scene.bodies:
        stitches = scene.sewing.stitches
        lengths = stitch_lengths(stitches, take.positions[-1])
        num_open = np.count_nonzero(lengths > scene.thickness + _OPEN_SHARE * scene.edge_length)
        if num_open:
            note(
                f"{num_open:,} of the stitches did not close, the longest at vertex "
                f"{stitches.rows[lengths.argmax(), 0]}; "
                "they may be inside a pleat, or the garment may be too small or sewn through a limb"
            )
