"""What simulate chooses when it is not told: the solver, its substeps, and the size of the mesh."""

import re

import numpy as np
import pytest

from colorsweep.meshes import Mesh, grid, save
from colorsweep.solver import Simulation, cloth, load_simulation
from colorsweep.solver.xpbd.plan import XpbdPlan

from ..samples import G, sheet


@pytest.mark.parametrize(("stretch", "method"), [(1e2, "XPBD"), (1e9, "Implicit")])
def test_the_method_is_the_one_that_simulation_picks(command, stretch, method):
    save(grid(5), "a.obj")
    code, out, notes = command(f"simulate a.obj --stretch {stretch} --frames 1 --checkpoint c.npz")
    ran = load_simulation("c.npz")
    expected = Simulation(cloth(grid(5), stretch=stretch, pins=range(20, 25)), damping=1.5)
    expected.step()
    assert (code, notes) == (0, [])
    assert (ran.method, ran.substeps, ran.dtype) == (method, expected.substeps, expected.dtype)
    assert re.search(rf"^{method}\b.* with --damping 1\.5$", out.splitlines()[1])


@pytest.mark.parametrize(
    ("flags", "method", "settings"),
    [
        ("--substeps 300", "XPBD", {"substeps": 300}),
        ("--substeps 2", "Implicit", {"substeps": 2}),
        ("--substeps 2 --solver xpbd", "XPBD", {"substeps": 2}),
        ("--iterations 2 --substeps 2", "XPBD", {"iterations": 2, "substeps": 2}),
        ("--tolerance 0.1", "Implicit", {"tolerance": 0.1}),
        ("--solver implicit --substeps auto", "Implicit", {}),
        ("--dtype float64", "XPBD", {"dtype": np.float64}),
    ],
)
def test_flags_are_kept_and_imply_a_solver_that_takes_them(command, flags, method, settings):
    save(grid(5), "a.obj")
    assert command(f"simulate a.obj {flags} --frames 0 --checkpoint c.npz")[0] == 0
    sim = load_simulation("c.npz")
    assert (sim.method, {name: getattr(sim, name) for name in settings}) == (method, settings)


def test_a_changing_count_of_substeps_keeps_the_frames_on_time(command, monkeypatch):
    save(sheet(4, 1, 0), "a.obj")
    monkeypatch.setattr(XpbdPlan, "is_review_due", True)
    monkeypatch.setattr(
        XpbdPlan,
        "_foreseen_substep",
        lambda plan, forces=None: 1 / (3000 if plan.clock.time < 0.04 else 6000),
    )
    code, out, _ = command("simulate a.obj --solver xpbd --pin none --damping 0 --frames 6 -o a.npz")
    assert (code, "6 frames of 50 to 100 substeps" in out) == (0, True)
    drops = -np.load("a.npz")["positions"][:, 0, 1]
    assert drops == pytest.approx(G * (np.arange(7) / 60) ** 2 / 2, rel=0.025)


@pytest.mark.parametrize(
    ("size", "flags", "meters", "summary"),
    [
        (0.2, "--density 0.3", 0.2, "0.2 m across (taken to be in meters), y up"),
        (0.01, "--stretch 1 --bend 0", 0.01, "0.01 m across (taken to be in meters), y up"),
        (10, "--up z", 10, "10 m across (taken to be in meters), z up"),
        (11, "--friction 0.5", 1, "1 m across (rescaled from 11 units; see --scale), y up"),
        (0.009, "--tethers --pin 0", 1, "1 m across (rescaled from 0.009 units; see --scale), y up"),
        (20, "--scale 0.01 --density 0.3", 0.2, "0.2 m across, y up"),
    ],
)
def test_the_size_that_is_simulated(command, size, flags, meters, summary):
    save(sheet(3, size, 0), "a.obj")
    code, out, _ = command(f"simulate a.obj {flags} --frames 0 --checkpoint c.npz")
    assert (code, out.splitlines()[0].endswith(summary)) == (0, True), out
    assert np.ptp(load_simulation("c.npz").model.points, axis=0).max() == pytest.approx(meters)


def test_a_napkin_falls_as_one_of_its_size(command):
    napkin = sheet(4, 0.2, 0)
    save(Mesh([*napkin.points, [500, 0, 0]], faces=napkin.faces), "a.obj")  # A stray vertex does not count.
    command("simulate a.obj --pin none --damping 0 --frames 12 -o a.npz")
    assert -np.load("a.npz")["positions"][-1, 0, 1] == pytest.approx(G * 0.2**2 / 2, rel=0.02)


@pytest.mark.parametrize("size", [0.005, 36])
@pytest.mark.parametrize(
    "flag",
    ["density", "stretch", "bend", "fabric", "young", "poisson", "pressure", "wind"],
)
def test_a_physical_constant_needs_a_known_size(command, size, flag):
    save(sheet(3, size, 0), "a.obj")
    code, out, (error,) = command(f"simulate a.obj --{flag} 0.1")
    assert (code, out) == (2, "")
    assert re.search(f"at {size} across .* --{flag} needs its true size, so give --scale", error)
