"""XPBD and VBD know how soft they leave a material, say so, and can choose substeps that mend it."""

import re
import warnings

import numpy as np
import pytest

from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import VBD, XPBD, ConvergenceWarning, Implicit, Plane, cloth, equilibrium, soft_body

from ..samples import G, stepped

pytestmark = pytest.mark.filterwarnings("error::colorsweep.solver.ConvergenceWarning")
both = pytest.mark.parametrize("solver", [XPBD, VBD])


def sheet(side=24, **material):
    """A net of springs, which is the quickest to compile."""
    mesh = grid(side)
    net = Mesh(mesh.points, lines=mesh.edges)
    return cloth(net, masses=cloth(mesh).masses, pins=mesh.points[:, 1] == 1, **material)


def cantilever():
    mesh = beam(17, 4, 4, size=(0.5, 1 / 8, 1 / 8))
    return soft_body(mesh, young=1e8, poisson=0.45, pins=mesh.points[:, 0] == 0)


def softnesses(sim):
    """Its sag at each frame, over the exact one."""
    model = sim.model
    shapes = [equilibrium(model).positions, *(stepped(sim, 1) for _ in range(40))]
    sags = (model.points - shapes)[:, :, 1] @ model.masses
    return sags[1:] / sags[0]


@pytest.mark.parametrize(("solver", "make"), [(XPBD, sheet), (XPBD, cantilever), (VBD, cantilever)])
def test_a_soft_run_warns_once_with_about_the_right_factor_and_a_cure(solver, make):
    sim = solver(make(), substeps=10, damping=20)
    with pytest.warns(ConvergenceWarning) as caught:
        softness = softnesses(sim).max()
    (warning,) = caught
    said, cure = re.search(r"about (\S+) times too soft.* which is (\d+) ", str(warning.message)).groups()
    assert softness > 1.5 and softness / 4 < float(said) < 3 * softness
    assert int(cure) == solver(sim.model, substeps="auto").substeps
    assert warning.filename.endswith("samples.py")


def test_xpbds_error_is_the_excess_sag_within_a_factor_of_two():
    with warnings.catch_warnings(action="ignore"):
        for substeps in (5, 10, 20):
            sim = XPBD(sheet(), substeps=substeps, damping=20)
            assert 0.5 < (softnesses(sim)[-1] - 1) / sim.error < 2


def test_auto_follows_the_length_of_the_step():
    sim = XPBD(sheet(8), substeps="auto")
    count, before = sim.substeps, stepped(sim, 2)
    assert sim.substeps == count
    assert np.abs(stepped(sim, 1, 1 / 15) - before).max() < 0.01
    assert sim.substeps == pytest.approx(4 * count, rel=0.07)


@pytest.mark.slow_cases("float64")
@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_converged_run_never_warns(solver, dtype):
    """Free fall, rest and an impact strain nothing that the sweeps can't follow."""
    jelly = soft_body(beam(4, 4, 4), young=1e5)
    for sim in (
        solver(cloth(grid(24)), substeps=10, dtype=dtype),
        solver(soft_body(beam(9, 9, 9), young=1e9), substeps=10, dtype=dtype),
        solver(sheet(), gravity=(0, 0, 0), substeps=10, dtype=dtype),
        solver(jelly, colliders=[Plane((0, -0.3, 0))], substeps=10, dtype=dtype),
        solver(sheet(6, stretch=20), substeps=10, dtype=dtype),
    ):
        stepped(sim, 70)
        assert sim.error < 0.3


@pytest.mark.slow_cases("VBD")
@both
@pytest.mark.cuda
def test_cuda_measures_as_the_cpu_does_and_warns_only_when_read(cuda, solver):
    sims = [solver(sheet(5, stretch=1e5), substeps=1, iterations=1, device=name) for name in ("cpu", "cuda")]
    for _ in range(2):
        sims[1].step()
    with pytest.warns(ConvergenceWarning):
        found = sims[1].error
    with pytest.warns(ConvergenceWarning):
        stepped(sims[0], 2)
    assert found == pytest.approx(sims[0].error, rel=0.01)


@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_material_damping_stills_a_wobble_and_leaves_fall_and_spin(solver):
    pair = soft_body(beam(4, 4, 4), young=2e4).copies([[0, 0, 0], [3, 0, 0]])
    arms, side = pair.points - np.repeat([[0.5] * 3, [3.5, 0.5, 0.5]], 64, axis=0), np.repeat([1, -1], 64)
    spin = np.cross([0, 0.2, 0], arms) * side[:, None]
    wobbles = []
    for rate in (0, 10):
        sim = solver(pair, material_damping=rate, substeps=10)
        sim.velocities = spin + 0.3 * arms
        now, velocities = stepped(sim, 60), sim.velocities
        for masses, x, v, sign in zip(
            *(np.split(a, 2) for a in (pair.masses, now, velocities, side)), strict=True
        ):
            assert masses @ v / 1000 == pytest.approx([0, -G, 0], abs=0.01)
            x, v = x - masses @ x / 1000, v - masses @ v / 1000
            expected = pair.masses[:64] @ np.cross(arms, spin)[:64, 1]
            assert sign[0] * masses @ np.cross(x, v)[:, 1] == pytest.approx(expected, rel=0.03)
        wobbles.append(np.abs(np.sum(x * v, axis=1)).max())
    assert wobbles[1] < wobbles[0] / 20
