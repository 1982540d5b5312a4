"""The command with --mpi."""

import contextlib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from colorsweep.cli import main
from colorsweep.meshes import grid

from .world import RANK, WORLD, clashes, failing_on_rank_2


def command(line, **files):
    """The exit code, and what all ranks printed."""
    for name, array in files.items() if RANK == 0 else ():
        np.save(name, array)
    WORLD.Barrier()
    with mock.patch("builtins.print") as printed:
        code = main([*line.split(), "--mpi"])
    assert WORLD.allgather(code) == [code] * 4
    lines = [call.args[0] for call in printed.call_args_list if "compiling" not in call.args[0]]
    return code, [line for each in WORLD.allgather(lines) for line in each]


@pytest.mark.slow
def test_the_command_reads_any_layout_and_checks():
    faces, results = grid(12).faces, []
    for layout in (
        faces,
        np.asfortranarray(faces, ">u2"),
        np.pad(faces, [(0, 0), (0, 1)], constant_values=-1),
    ):
        assert command("color mesh.npy -o {name}_colors.npy", mesh=layout)[1][1] == "3 colors: optimal"
        results.append(np.load("mesh_colors.npy").tolist())
    assert results == [results[0]] * 3 and clashes(faces, results[0]) == []
    assert command("check mesh.npy mesh_colors.npy") == (
        0,
        ["valid: no conflicts among 144 vertices, in 3 colors"],
    )
    wrong = np.arange(144) % 12
    (code, lines), pairs = command("check mesh.npy wrong.npy", wrong=wrong), clashes(faces, wrong)
    assert (code, lines[0].split()[1], len(lines)) == (1, str(len(pairs)), 12)
    assert lines[10] == "  vertices {} and {} both have color 9".format(*pairs[9])
    assert command("color none.npy -o nothing.npy", none=np.empty((0, 2), int))[0] == 0
    assert np.load("nothing.npy").shape == (0,)


@pytest.mark.slow
def test_the_command_fails_once_and_writes_nothing():
    edges, ok = np.arange(40).reshape(20, 2), contextlib.nullcontext()
    assert command("color good.npy -o kept.npy", good=edges)[0] == 0
    kept, full = Path("kept.npy").read_bytes(), failing_on_rank_2("os.fsync", OSError(28, "No space"))
    for line, bad, message, context in [
        ("color bad.npy", np.where(edges == 37, -5, edges), "index -5 in row 18", ok),
        ("color bad.npy", np.where(edges == 37, -1, edges), "row 18 has fewer than 2", ok),
        ("color bad.npy", np.where(edges == 37, 10**12, edges), "--max-nodes", ok),
        ("color bad.npy", edges / 2, "must be integers", ok),
        ("color bad.npy", edges.T, "transpose", ok),
        ("color bad.npy", edges[0], "2-D", ok),
        ("color missing.npy", edges, "No such file", ok),
        ("color good.npy --bending", edges, "--bending", ok),
        ("color good.npy --effort most", edges, "--effort", ok),
        ("color good.npy -o good.npy", edges, "never overwritten", ok),
        ("color good.npy -o x.npz", edges, "must end in .npy", ok),
        ("color good.npy --seed 1", edges, "kept.npy: No space (on rank 2)", full),
    ]:
        with context:
            code, lines = command(f"{line} -o kept.npy", bad=bad)
        assert (code, len(lines), message in lines[0]) == (2, 1, True), lines
        assert Path("kept.npy").read_bytes() == kept and not list(Path().glob(".*.part"))
        WORLD.Barrier()
    assert "20 colors for 40" in command("check good.npy few.npy", few=edges[:, 0])[1][0]
