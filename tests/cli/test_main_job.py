"""The mission, end to end: color a garment, group it on the GPU, and step it through the real launcher."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

from colorsweep.meshes import save

from ..conftest import ROOT

# VBD's own choice of work would take the emulator twenty minutes, so it gets little work and a limp cloth.
FLAGS = {"xpbd": "--solver xpbd", "vbd": "--solver vbd --substeps 4 --iterations 2 --stretch 0.2 --bend 1e-8"}


@pytest.mark.slow_cases("vbd")
@pytest.mark.cuda
@pytest.mark.parametrize("solver", ["xpbd", "vbd"])
def test_a_garment_moves_on_cuda_as_on_the_cpu(cuda, command, solver, monkeypatch, tmp_path):
    from colorsweep.arrays.cuda import counting

    save(
        runpy.run_path(str(ROOT / "examples" / "demo.py"))["skirt"](rings=5), skirt := tmp_path / "skirt.obj"
    )
    line, place, grouped = f"simulate {skirt} --pin top --frames 2 {FLAGS[solver]}", counting.place, []
    monkeypatch.setattr(
        counting, "place", lambda keys, order: grouped.append(keys.size) or place(keys, order)
    )
    assert command(f"{line} -o cpu.npz")[0] == 0 and not grouped
    assert command(f"{line} --device cuda -o cuda.npz")[0] == 0 and grouped
    expected, found = (np.load(f"{device}.npz")["positions"] for device in ("cpu", "cuda"))
    motion = np.abs(expected - expected[0]).max()
    assert motion > 0.004  # Free fall would be 0.0054.
    assert np.abs(found - expected).max() < 0.005 * motion

    # A second process compiles nothing, and gets the same bits.
    module, again = "tests.driver" if cuda == "double" else "colorsweep.cli", tmp_path / "again.npz"
    arguments = [sys.executable, "-m", module, *f"{line} --device cuda -o {again}".split()]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "compiling" in done.stderr) == (0, False), done.stderr
    assert np.array_equal(np.load(again)["positions"], found)
    if cuda == "double":  # A frame replays a graph of seven substeps, between its first graph and its last.
        substeps = int(re.search(r"(\d+) substeps", done.stdout)[1])
        graph_launches = int(re.search(r"(\d+) graph launches", done.stderr)[1])
        assert 2 <= graph_launches <= 2 * (substeps // 7 + 2)


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize("solver", ["xpbd", "vbd"])
def test_a_real_shirt_moves_as_on_the_cpu_in_a_fresh_process(cuda, command, shared_data, solver, tmp_path):
    shirt = shared_data / "surface" / "tshirt1000-tri.obj"
    line = f"simulate {shirt} --scale 0.088 --pin top --frames 2 {FLAGS[solver]}"
    assert command(f"{line} -o cpu.npz")[0] == 0
    module = "tests.driver" if cuda == "double" else "colorsweep"
    arguments = f"-m {module} {line} --device cuda -o {tmp_path / 'cuda.npz'}".split()
    subprocess.run([sys.executable, *arguments], cwd=ROOT, check=True)
    expected, found = (np.load(f"{device}.npz")["positions"] for device in ("cpu", "cuda"))
    assert np.abs(found - expected).max() < 0.005 * np.abs(expected - expected[0]).max()


@pytest.mark.cuda
def test_compiling_for_cuda_is_announced(cuda, capsys, monkeypatch):
    from numba.core import event

    from colorsweep.arrays import to_device
    from colorsweep.cli.terminal import announce_compiling
    from colorsweep.runtime.cuda.compiling import cuda_kernel
    from colorsweep.runtime.cuda.launching import prepared

    monkeypatch.setitem(event._registered, "numba:run_pass", [])  # Only CUDA's compiler is heard.
    announce_compiling()
    prepared(cuda_kernel(lambda values: None, cached=False), 1, 1, (to_device([1]),))
    assert capsys.readouterr().err.count("compiling") == 1
