"""colorsweep color --mpi, and colorsweep check --mpi. Each rank reads and writes its own slice."""

import contextlib
import json
import os
from pathlib import Path

import numpy as np

from ..coloring.distributed import DistributedColoring
from ..coloring.distributed.api import color_on
from ..coloring.distributed.checking import colors_in_use, owned_colors, verdict_on
from ..coloring.distributed.ownership import even_ranges
from ..coloring.distributed.team import Team, mpi
from ..meshes.formats.numpy_files import require_elements, stored_rows, stored_shape
from ..meshes.formats.source import Source
from ..meshes.writing import whole_file
from ..runtime.watching import timed
from .color import Job, Outputs, checked_options
from .outputs import Inputs, check_output
from .summaries import figures, note_missed_balance, show_conflicts, show_groups, show_valid
from .terminal import announce_compiling, note, say


def _world() -> Team:
    try:
        team = Team(mpi().COMM_WORLD)
    except (ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"--mpi needs the extra [mpi] and an MPI library, such as the package mpich ({reason})"
        ) from None
    if team.rank == 0:
        announce_compiling()
    return team


def _refuse(flags: dict[str, object]) -> None:
    if used := [flag for flag, given in flags.items() if given]:
        raise ValueError(f"--mpi is for the vertices of one .npy file, and doesn't take {used[0]}")


def _own_rows(team: Team, source: Source, axes: int, what: str) -> tuple[np.ndarray, int, tuple[int, ...]]:
    """This rank's even share of an array of integers, its first row's number, and the whole shape."""
    if source.path.suffix.lower() != ".npy":
        source.fail(f"--mpi reads {what} from .npy files, of which each rank can read a slice")
    shape = stored_shape(source)
    team.roll_call({f"the shape of {source.path}": shape})
    if len(shape) != axes and shape != (0,):
        source.fail(f"{what} must be a {axes}-D array, not of shape {shape}")
    start, stop = even_ranges(shape[0], team.size)[team.rank : team.rank + 2].tolist()
    rows = stored_rows(source, start, stop)
    if rows.size and rows.dtype.kind not in "iu":
        source.fail(f"{what} must be integers, not {rows.dtype}")
    return rows, start, shape


def _elements(team: Team, file: Path, max_nodes: int | None) -> tuple[np.ndarray, int]:
    """This rank's share, and the node count. It refuses what `load` does."""
    source = Source(file, Source(file, max_nodes).most_declared_nodes() * team.size)
    rows, first, shape = _own_rows(team, source, 2, "elements")
    lowest = int(rows.min(initial=0))
    if lowest < -1:
        source.fail(f"index {lowest} in row {first + rows.min(axis=1).argmin()} is out of range")
    if len(rows) and (lowest < 0 or shape[1] < 2) and (short := (rows >= 0).sum(axis=1) < 2).any():
        source.fail(f"row {first + short.argmax()} has fewer than 2 vertices (-1 is padding)")
    highest = team.largest(int(rows.max()) if rows.size else -1)
    require_elements(source, shape, highest)
    return rows, source.node_count(highest + 1)


def _save(team: Team, coloring: DistributedColoring, path: Path) -> None:
    """Rank 0 starts a draft, all fill it, and it takes the name only if all succeed."""
    with contextlib.ExitStack() as on_first_rank:
        place = None
        if team.rank == 0:
            file = on_first_rank.enter_context(whole_file(path))
            header = {
                "descr": coloring.colors.dtype.str,
                "fortran_order": False,
                "shape": (coloring.num_nodes,),
            }
            np.lib.format.write_array_header_1_0(file, header)
            file.flush()
            place = os.path.abspath(file.name), file.tell()
        draft, first = team.first_of(place)
        try:
            with open(draft, "r+b") as own:
                own.seek(first + coloring.start * coloring.colors.itemsize)
                own.write(coloring.colors.data)
                own.flush()
                os.fsync(own.fileno())  # On a network, a full disk may show only now.
        except FileNotFoundError:
            raise ValueError(f"{path}: its folder must be one that all ranks share") from None
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        team.roll_call()


def run_color(files: list[Path], job: Job, outputs: Outputs, as_json: bool) -> int:
    team, file = _world(), files[0]
    with team.together():
        unsuited = {
            "several files": len(files) > 1,
            f"--of {job.of}": job.of != "vertices",
            "--bending": job.bending,
        }
        unsuited |= {
            **{f"--{name.replace('_', '-')}": True for name in job.limits},
            "--renumber": outputs.renumber,
            "--cluster": job.cluster is not None,
            "--algorithm parallel": job.options["algorithm"] == "parallel",
        }
        _refuse(
            {**unsuited, "--plot": outputs.plot, "--report": outputs.report, "--weld": job.reading["weld"]}
        )
        options, saved = checked_options(job), outputs.of(file).saved
        for path in saved:
            check_output(path, Inputs(files), [".npy"])
        rows, count = _elements(team, file, job.reading["max_nodes"])
        coloring, seconds = timed(lambda: color_on(team, rows, options, count))
        for path in saved:
            _save(team, coloring, path)
    if team.rank == 0:
        if count == 0:
            note(f"{file} is empty: it has no vertices")
        note_missed_balance(file, coloring)
        if as_json:
            print(json.dumps(figures(coloring, seconds)))
        else:
            show_groups(file, coloring, seconds)
            ranks = f"{team.size:,} rank{'s' * (team.size > 1)}"
            say(f"On {ranks}: {coloring.rounds:,} rounds, and {coloring.bytes_sent:,} bytes sent.")
    return 0


def run_check(
    file: Path, colors_file: Path, of: str | None, bending: bool, weld: bool, max_nodes: int | None
) -> int:
    team = _world()
    with team.together():
        _refuse({f"--of {of}": of not in (None, "vertices"), "--bending": bending, "--weld": weld})
        rows, count = _elements(team, file, max_nodes)
        colors, first, shape = _own_rows(team, source := Source(colors_file, count), 1, "colors")
        if shape != (count,):
            source.fail(f"there are {shape[0]} colors for {count} items")
        if colors.min(initial=0) < 0:
            source.fail(f"item {first + colors.argmin()} has no color: its value is {colors.min()}")
        colors = owned_colors(colors)
        verdict, num_colors = verdict_on(team, rows, colors), len(colors_in_use(team, colors))
    if team.rank == 0 and verdict:
        show_valid(f"{count:,} vertices", num_colors)
    elif team.rank == 0:
        named = [(f"vertices {a} and {b}", color) for a, b, color in verdict._first.tolist()]
        show_conflicts(f"{count:,} vertices", verdict.num_conflicts, named)
    return int(not verdict)
