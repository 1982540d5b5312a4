"""`colorsweep color --mpi` and `colorsweep check --mpi`. Each rank reads and writes its own slice."""

import contextlib
import json
import os
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ..coloring.distributed import DistributedColoring
from ..coloring.distributed.api import color_on
from ..coloring.distributed.checking import colors_in_use, first_conflicts, owned_colors, verdict_on
from ..coloring.distributed.ownership import even_ranges
from ..coloring.distributed.team import Team, mpi
from ..meshes.formats.numpy_files import require_elements, stored_rows, stored_shape
from ..meshes.formats.source import Source
from ..meshes.writing import atomic_write
from ..plots.captions import counted
from ..runtime.watching import timed
from .color_flags import Job, Outputs
from .outputs import Inputs, check_output
from .summaries import json_summary, note_missed_balance, show_conflicts, show_groups, show_valid
from .terminal import EXIT_FAILED, announce_compiling, note, say


class _Slice(NamedTuple):
    """One rank's rows of an array in a file, the index of the first, and the shape of the whole array."""

    rows: np.ndarray
    start: int
    whole_shape: tuple[int, ...]


def _join_world() -> Team:
    """Start MPI, and return the team of all ranks."""
    try:
        team = Team(mpi().COMM_WORLD)
    except (ImportError, RuntimeError) as error:
        reason, _, _ = str(error).partition("\n")
        raise ValueError(
            f"--mpi needs the extra [mpi] and an MPI library, such as the package mpich ({reason})"
        ) from None
    if team.rank == 0:
        announce_compiling()
    return team


def _refuse_flags(is_given_by_flag: dict[str, bool]) -> None:
    """Raise for the first of these flags that was given."""
    for flag, is_given in is_given_by_flag.items():
        if is_given:
            raise ValueError(f"--mpi is for the vertices of one .npy file, and doesn't take {flag}")


def _read_slice(team: Team, source: Source, ndim: int, what: str) -> _Slice:
    """Read this rank's even share of an array of integers. `what` names the array in errors."""
    if source.path.suffix.lower() != ".npy":
        source.fail(f"--mpi reads {what} from .npy files, of which each rank can read a slice")
    shape = stored_shape(source)
    team.roll_call({f"the shape of {source.path}": shape})
    if len(shape) != ndim and shape != (0,):
        source.fail(f"{what} must be a {ndim}-D array, not of shape {shape}")
    start, stop = even_ranges(shape[0], team.size)[team.rank : team.rank + 2].tolist()
    rows = stored_rows(source, start, stop)
    if rows.size and rows.dtype.kind not in "iu":
        source.fail(f"{what} must be integers, not {rows.dtype}")
    return _Slice(rows, start, shape)


def _read_elements(team: Team, file: Path, max_nodes: int | None) -> tuple[np.ndarray, int]:
    """Return this rank's share of the elements, and the number of nodes. Refuse whatever `load` would."""
    most_nodes_per_rank = Source(file, max_nodes).most_declared_nodes()
    source = Source(file, most_nodes_per_rank * team.size)
    rows, start, shape = _read_slice(team, source, ndim=2, what="elements")
    lowest = int(rows.min(initial=0))
    if lowest < -1:
        source.fail(f"index {lowest} in row {start + rows.min(axis=1).argmin()} is out of range")
    if len(rows) and (lowest < 0 or shape[1] < 2):
        is_short = (rows >= 0).sum(axis=1) < 2
        if is_short.any():
            source.fail(f"row {start + is_short.argmax()} has fewer than 2 vertices (-1 is padding)")
    highest = team.largest(int(rows.max()) if rows.size else -1)
    require_elements(source, shape, highest)
    return rows, source.node_count(highest + 1)


def _read_colors(team: Team, colors_file: Path, num_nodes: int) -> np.ndarray:
    """Return the colors of this rank's share of the nodes."""
    source = Source(colors_file, num_nodes)
    colors, start, shape = _read_slice(team, source, ndim=1, what="colors")
    if shape != (num_nodes,):
        source.fail(f"there are {shape[0]} colors for {num_nodes} items")
    if colors.min(initial=0) < 0:
        source.fail(f"item {start + colors.argmin()} has no color: its value is {colors.min()}")
    return owned_colors(colors)


def _write_npy_header(file: IO[bytes], coloring: DistributedColoring) -> None:
    header = {"descr": coloring.colors.dtype.str, "fortran_order": False, "shape": (coloring.num_nodes,)}
    np.lib.format.write_array_header_1_0(file, header)
    file.flush()


def _save_colors(team: Team, coloring: DistributedColoring, path: Path) -> None:
    """Write one .npy. Rank 0 starts a draft, all fill it, and it takes its name only if all succeed."""
    with contextlib.ExitStack() as on_first_rank:
        draft_and_header_size = None
        if team.rank == 0:
            draft = on_first_rank.enter_context(atomic_write(path))
            _write_npy_header(draft, coloring)
            draft_and_header_size = os.path.abspath(draft.name), draft.tell()
        draft_path, header_size = team.broadcast(draft_and_header_size)
        try:
            with open(draft_path, "r+b") as file:
                file.seek(header_size + coloring.start * coloring.colors.itemsize)
                file.write(coloring.colors.data)
                file.flush()
                os.fsync(file.fileno())  # On a network, a full disk may show only here.
        except FileNotFoundError:
            raise ValueError(f"{path}: its folder must be one that all ranks share") from None
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        team.roll_call()


def run_color(files: list[Path], job: Job, outputs: Outputs, as_json: bool) -> int:
    """Run `color --mpi` on this rank, and return its exit code. Only rank 0 prints."""
    team = _join_world()
    file = files[0]
    with team.together():
        _refuse_flags(
            {
                "several files": len(files) > 1,
                **{f"--of {kind}": kind != "vertices" for kind in job.kinds},
                "several --algorithm": len(job.algorithms) > 1,
                "--distance": job.distance > 1,
                "--pin": job.pin is not None,
                "--for": job.hardware is not None,
                "--bending": job.bending,
                "--max-colors": job.max_colors is not None,
                "--max-group-size": job.max_group_size is not None,
                "--fixed": job.fixed is not None,
                "--renumber": outputs.renumber,
                "--cluster": job.cluster is not None,
                "--algorithm parallel": job.algorithm == "parallel",
                "--plot": outputs.plot is not None,
                "--report": outputs.report is not None,
                "--weld": bool(job.weld),
            }
        )
        options = job.checked_options()
        paths = outputs.for_input(file).saved
        for path in paths:
            check_output(path, Inputs(files), [".npy"])
        rows, num_nodes = _read_elements(team, file, job.max_nodes)
        coloring, seconds = timed(lambda: color_on(team, rows, options, num_nodes))
        for path in paths:
            _save_colors(team, coloring, path)

    if team.rank == 0:
        if num_nodes == 0:
            note(f"{file} is empty: it has no vertices")
        note_missed_balance(file, coloring)
        if as_json:
            print(json.dumps(json_summary(coloring, seconds)))
        else:
            show_groups(file, coloring, seconds)
            ranks = counted(team.size, "ranks")
            say(f"On {ranks}: {coloring.rounds:,} rounds, and {coloring.bytes_sent:,} bytes sent.")
    return 0


def run_check(
    file: Path, colors_file: Path, of: str | None, bending: bool, weld: bool | float, max_nodes: int | None
) -> int:
    """Run `check --mpi` on this rank, and return its exit code. Only rank 0 prints."""
    team = _join_world()
    with team.together():
        _refuse_flags(
            {f"--of {of}": of not in (None, "vertices"), "--bending": bending, "--weld": bool(weld)}
        )
        rows, num_nodes = _read_elements(team, file, max_nodes)
        colors = _read_colors(team, colors_file, num_nodes)
        verdict = verdict_on(team, rows, colors)
        num_colors = len(colors_in_use(team, colors))

    if team.rank == 0:
        scope = f"{num_nodes:,} vertices"
        if verdict:
            show_valid(scope, num_colors)
        else:
            examples = [(f"vertices {a} and {b}", color) for a, b, color in first_conflicts(verdict).tolist()]
            show_conflicts(scope, verdict.num_conflicts, examples)
    return 0 if verdict else EXIT_FAILED
