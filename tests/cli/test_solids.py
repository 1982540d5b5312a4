"""`simulate --order` and `--render-mesh`."""

import numpy as np
import pytest

from colorsweep.cli import main
from colorsweep.meshes import Mesh, beam, grid, load, save
from colorsweep.solver import equilibrium, soft_body


def simulate(*words):
    return main(["simulate", *map(str, words)])


@pytest.fixture
def bar(tmp_path):
    mesh = beam(3, 7, 3, size=(0.1, 0.4, 0.1))
    save(mesh, tmp_path / "bar.vtu")
    return mesh


def textured_patch(z):
    patch = grid(5, size=0.1)
    return Mesh(np.add(patch.points, [0, 0, z]), faces=patch.faces, uvs=10 * patch.points[patch.faces, :2])


def test_quadratic_outputs_have_the_files_vertices_and_all_of_the_reactions(bar, tmp_path):
    output = tmp_path / "out.npz"
    assert simulate(tmp_path / "bar.vtu", "--order", 2, "--static", "--fields", "-o", output) == 0
    saved = np.load(output)
    rest = equilibrium(soft_body(bar, pins=saved["pins"], order=2))
    assert np.allclose(saved["positions"][-1], rest.positions[: bar.num_nodes], atol=1e-6)
    assert saved["reaction"][-1].sum(axis=0) == pytest.approx([0, 9.81 * 4, 0], abs=0.1)


def test_a_quadratic_run_resumes(bar, tmp_path):
    flags = tmp_path / "bar.vtu", "--order", 2
    assert simulate(*flags, "--frames", 2, "--checkpoint", tmp_path / "run.npz") == 0
    assert simulate(*flags, "--frames", 4, "--resume", tmp_path / "run.npz", "-o", tmp_path / "a.npz") == 0
    assert simulate(*flags, "--frames", 4, "-o", tmp_path / "b.npz") == 0
    assert np.array_equal(np.load(tmp_path / "a.npz")["positions"], np.load(tmp_path / "b.npz")["positions"])


def test_a_render_mesh_keeps_its_faces_and_uvs_and_moves_along(bar, tmp_path):
    skin = textured_patch(0.102)
    save(skin, tmp_path / "skin.obj")
    outputs = [word for name in ("out.obj", "out.npz", "out.gif") for word in ("-o", tmp_path / name)]
    flags = "--static", "--young", 1e5, "--show", "stress", "--render-mesh", tmp_path / "skin.obj"
    assert simulate(tmp_path / "bar.vtu", *flags, *outputs) == 0
    moved = load(tmp_path / "out.obj")
    assert np.array_equal(moved.faces, skin.faces)
    assert np.allclose(moved.uvs, skin.uvs)
    model = soft_body(bar, young=1e5, pins=bar.points[:, 1] == 0.4)
    assert np.allclose(moved.points, model.embedding(skin.points) @ equilibrium(model).positions, atol=1e-5)
    assert np.allclose(np.load(tmp_path / "out.npz")["positions"][0], skin.points)


def test_a_render_mesh_stays_as_high_above_cloth_that_swings(tmp_path):
    sheet = grid(5, size=0.1, plane="xz")
    save(sheet, tmp_path / "sheet.obj")
    save(Mesh(np.add(sheet.points, [0, 0.004, 0]), faces=sheet.faces), tmp_path / "skin.obj")
    flags = tmp_path / "sheet.obj", "--pin", "0,1,2,3,4", "--frames", 10
    assert simulate(*flags, "-o", tmp_path / "a.obj") == 0
    assert simulate(*flags, "--render-mesh", tmp_path / "skin.obj", "-o", tmp_path / "b.obj") == 0
    heights = load(tmp_path / "b.obj").points - load(tmp_path / "a.obj").points
    assert np.linalg.norm(heights, axis=1) == pytest.approx(np.full(25, 0.004), rel=0.01)
    assert abs(heights[:, 1].mean()) < 0.002


def test_a_misplaced_render_mesh_is_refused_and_never_overwritten(bar, tmp_path, capsys):
    save(textured_patch(3), tmp_path / "skin.obj")
    flags = tmp_path / "bar.vtu", "--render-mesh", tmp_path / "skin.obj"
    assert simulate(*flags, "-o", tmp_path / "out.obj") == 2
    assert "same units and axes" in " ".join(capsys.readouterr().err.split())
    assert simulate(*flags, "-o", tmp_path / "skin.obj") == 2
    assert "never overwritten" in " ".join(capsys.readouterr().err.split())
