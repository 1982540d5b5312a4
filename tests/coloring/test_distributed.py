"""Coloring and sweeps under a real mpiexec. Most of the tests are in `on_ranks/`, to share one start."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from colorsweep.coloring import check

from ..samples import delaunay

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def mpiexec(tmp_path):
    if not (MPIEXEC and importlib.util.find_spec("mpi4py")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs mpi4py and mpiexec")
    environment = os.environ | {"MPIEXEC_TIMEOUT": "400"}

    def run(*args):
        line = [MPIEXEC, "-n", "4", sys.executable, "-m", *args]
        return subprocess.run(
            line, capture_output=True, text=True, cwd=tmp_path, env=environment, timeout=420
        )

    return run


@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_on_four_ranks(mpiexec, marks):
    """Under mpi4py, the first rank to fail aborts the others, which would wait for it."""
    tests = sorted(Path(__file__).with_name("on_ranks").glob("mpi_*.py"))
    done = mpiexec(
        "mpi4py",
        "-m",
        "pytest",
        "-xq",
        "-m",
        marks,
        "--no-cuda",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:xdist",
        *tests,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"\d+ passed", done.stdout)) == 4


@pytest.mark.slow
def test_the_command_as_a_user_runs_it(mpiexec, tmp_path):
    line, edges = (
        ("colorsweep.cli", "color", "edges.npy", "--mpi", "-o", "colors.npy"),
        delaunay(300).edges.copy(),
    )
    np.save(tmp_path / "edges.npy", np.vstack([edges, [[3, -9]]]))
    done = mpiexec(*line)
    assert (done.returncode, done.stdout, (tmp_path / "colors.npy").exists()) == (2, "", False)
    assert done.stderr == f"colorsweep: edges.npy: index -9 in row {len(edges)} is out of range (on rank 3)\n"

    np.save(tmp_path / "edges.npy", edges)
    done, colors = mpiexec(*line, "--json"), np.load(tmp_path / "colors.npy")
    assert check(edges, colors)
    assert json.loads(done.stdout)["sizes"] == np.bincount(colors).tolist()


def test_a_missing_mpi_is_explained(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    code, _, (message,) = command("color edges.npy --mpi")
    assert (code, "the extra [mpi]" in message) == (2, True)
