"""A closed seam is cloth: it bends as whole cloth does, leaves no crack, and strains nothing beside it."""

import numpy as np
import pytest

from colorsweep.meshes import Mesh, grid
from colorsweep.solver import VBD, XPBD, Implicit, cloth, equilibrium, load_simulation

from ..reference import intersects
from ..samples import stepped
from .panels import LENGTH, WIDTH, normals, pair
from .surfaces import solvers

WEIGHTLESS = {"gravity": (0, 0, 0), "damping": 20}
UNEVEN = (4, 6)  # Most of these vertices are sewn to points on edges.


def cantilever(mesh):
    return cloth(mesh, bend=3e-3, pins=mesh.points[:, 0] < 0.011)


def whole_sag():
    whole = grid(13, 4, size=(2 * LENGTH, WIDTH), plane="xz")
    return equilibrium(cantilever(whole)).positions[:, 1].min()


def strains(mesh, positions):
    now, at_rest = (
        np.linalg.norm(np.diff(points[mesh.edges], axis=1), axis=2) for points in (positions, mesh.points)
    )
    return np.abs(now / at_rest - 1)


@pytest.mark.parametrize("is_flipped", [False, True])
@pytest.mark.parametrize("across", [(4, 4), UNEVEN])
def test_a_sewn_strip_sags_as_a_whole_one(across, is_flipped):
    panels = pair(across, is_flipped=is_flipped)
    sewn = equilibrium(panels.sewn(cantilever(panels.mesh), 0.01))
    assert sewn.positions[:, 1].min() == pytest.approx(whole_sag(), rel=0.1)


@pytest.mark.slow_cases("VBD")
@solvers
def test_every_solver_bends_a_seam_alike(solver):
    panels = pair(UNEVEN)
    sim = solver(panels.sewn(cantilever(panels.mesh), 0.01), damping=20)
    assert stepped(sim, 45)[:, 1].min() == pytest.approx(whole_sag(), rel=0.15)


@pytest.mark.parametrize("angle", [0.8, -2.0])
def test_a_seam_folds_to_its_rest_angle(angle):
    panels = pair(UNEVEN)
    model = panels.sewn(cloth(panels.mesh, bend=3e-3), 0.2, angle=angle)
    positions = stepped(Implicit(model, **WEIGHTLESS), 60)
    triangles = panels.mesh.triangles
    first, second = normals(positions, triangles[[0, -1]])
    assert np.arccos(first @ second) == pytest.approx(abs(angle), abs=0.03)
    # In a valley, the second panel rises on the side that the first one faces.
    assert np.sign(first @ (positions[-1] - positions[0])) == np.sign(angle)


@pytest.mark.slow_cases("VBD", "Implicit")
@solvers
@pytest.mark.parametrize("thickness", [None, 0.001])
def test_a_seam_closes_and_strains_nothing(solver, thickness):
    panels = pair(UNEVEN, apart=0.03)
    sim = solver(panels.sewn(cloth(panels.mesh), 0.2), self_collision=thickness, **WEIGHTLESS)
    positions = stepped(sim, 30)
    assert panels.gaps(positions).max() < 3e-4
    assert strains(panels.mesh, positions).max() < 0.005
    assert not (thickness and intersects(positions, panels.mesh.triangles))


@pytest.mark.parametrize("across", [(4, 4), UNEVEN, (2, 7)])
def test_the_faces_of_a_seam_make_one_disk_of_two_panels(across):
    panels = pair(across, apart=0.001)
    model = panels.sewn(cloth(panels.mesh), 1)
    triangles = np.vstack([panels.mesh.triangles, model.seam_faces()])
    filled = Mesh(panels.mesh.points, faces=triangles)
    assert filled.num_nodes - len(filled.edges) + len(triangles) == 1  # Euler's number for a disk.
    up = normals(filled.points, triangles)[:, 1]
    assert np.allclose(up, up[0])


def test_an_open_seam_is_not_filled():
    panels = pair(apart=0.05)
    model = panels.sewn(cloth(panels.mesh), 0.1)
    assert len(model.seam_faces(model.points)) == 0
    assert len(model.seam_faces(stepped(XPBD(model, **WEIGHTLESS), 20))) == 6


@pytest.mark.slow_cases("VBD")
@solvers
def test_a_late_seam_takes_its_duration_from_then(solver, tmp_path):
    panels = pair(UNEVEN, apart=0.1)
    model = cloth(panels.mesh)
    from_the_start = solver(panels.sewn(model, 0.2), **WEIGHTLESS)
    late = solver(model, **WEIGHTLESS)
    stepped(late, 15)
    late.model = panels.sewn(model, 0.2)
    halfway = panels.gaps(stepped(late, 6))
    assert halfway == pytest.approx(panels.gaps(stepped(from_the_start, 6)), abs=1e-3)
    assert 0.03 < halfway.min() < 0.07

    late.save(tmp_path / "sewing.npz")
    assert np.array_equal(stepped(load_simulation(tmp_path / "sewing.npz"), 3), stepped(late, 3))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[0, 1], [2, 16]], {}, r"stitch 1, \[2, 16\], points outside the mesh"),
        ([[0, 5, -1]], {"along": 0.5}, "stitch 0.*outside the mesh"),
        ([[0, 5, 6]], {}, "need along"),
        ([[0, 5, 6], [1, 5, 6]], {"along": [0, 1.5]}, "stitch 1: along must be from 0 to 1"),
        ([[0, 5]], {"angle": np.nan}, "stitch 0: angle"),
        ([[5, 5, 6]], {"along": 0.5}, "sews it to itself"),
    ],
)
def test_a_bad_stitch_is_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        cloth(grid(4)).with_seams(rows, **options)


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore::colorsweep.solver.ConvergenceWarning")
@pytest.mark.parametrize("solver", [XPBD, VBD])
def test_seams_close_on_cuda_as_on_the_cpu(cuda, solver):
    panels = pair((2, 3), apart=0.01, columns=3)
    model = panels.sewn(cloth(panels.mesh), 0.02, angle=0.5)
    on_cpu, on_cuda = (
        stepped(solver(model, substeps=3, iterations=1, device=device, dtype=np.float64), 1)
        for device in ("cpu", "cuda")
    )
    assert on_cuda == pytest.approx(on_cpu, abs=1e-7)
