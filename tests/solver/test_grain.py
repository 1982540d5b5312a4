"""The default grain, on panels, skirts and closed surfaces."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from colorsweep.meshes import Mesh, grid, load
from colorsweep.solver import Fabric, cloth
from colorsweep.solver.model.fabric import grain_of

DENIM = Fabric.preset("denim")
UP = 0, 1, 0


def warps(mesh, grain=None):
    """Return the unit direction of each triangle's warp."""
    weights = grain_of(mesh, grain, None, np.arange(len(mesh.faces)))
    corners = mesh.points[mesh.triangles]
    directions = np.einsum("te,tex->tx", weights, corners[:, 1:] - corners[:, :1])
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def panel(degrees, wrinkles, side=17):
    """A sheet 1 m across that rises along z at this angle, with wrinkles of about this slope."""
    mesh = grid(side, plane="xz")
    mesh.points[:, 1] += wrinkles / side * np.random.default_rng(0).normal(size=side**2)
    mesh.points = Rotation.from_euler("x", -degrees, degrees=True).apply(mesh.points)
    return mesh


def skirt(degrees, turns=1.0, flutes=0.0, length=1.0):
    """A cone, or a part of one, that falls away from its waist at this angle."""
    mesh = grid(65, 9)
    around = 2 * np.pi * turns * mesh.points[:, 0]
    down = length * mesh.points[:, 1]
    radius = 0.3 + down * np.cos(np.radians(degrees))
    height = down * (flutes * np.sin(8 * around) - np.sin(np.radians(degrees)))
    return Mesh(np.column_stack([radius * np.cos(around), height, radius * np.sin(around)]), faces=mesh.faces)


def ball(height):
    points = np.random.default_rng(0).normal(size=(400, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Mesh(points * [1, height, 1], faces=ConvexHull(points).simplices)  # They are wound either way.


def joined(first, second):
    faces = np.vstack([first.faces, second.faces + first.num_nodes])
    return Mesh(np.vstack([first.points, second.points + 3]), faces=faces)


def waves(heights):
    mesh = grid(33, plane="xz")
    mesh.points[:, 1] = heights(2 * np.pi * mesh.points[:, 0], 2 * np.pi * mesh.points[:, 2])
    return mesh


@pytest.mark.parametrize("degrees", [5, 20, 45, 70])
@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_a_sloping_panel_has_one_grain_whatever_its_wrinkles(degrees, size):
    mesh = panel(degrees, wrinkles=0.15)
    mesh.points = size * (mesh.points + 100)
    uphill = 0, np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    assert warps(mesh) == pytest.approx(warps(mesh, uphill), abs=0.04)
    assert warps(mesh) != pytest.approx(warps(mesh, UP), abs=0.1)


@pytest.mark.parametrize(
    "mesh",
    [
        panel(90, 0),
        panel(88, 0.5),
        *(skirt(degrees) for degrees in (90, 50, 20)),
        *(skirt(degrees, turns=0.5) for degrees in (90, 60, 30)),
        *(skirt(degrees, length=0.03) for degrees in (90, 30)),
        skirt(35, flutes=0.1),
    ],
)
def test_hanging_panels_and_skirts_keep_y(mesh):
    assert np.array_equal(warps(mesh), warps(mesh, UP))


def test_a_ball_keeps_y_except_at_its_poles():
    mesh = ball(1)
    differs = (warps(mesh) != warps(mesh, UP)).any(axis=1)
    assert 0 < differs.mean() < 0.05
    assert (np.abs(warps(mesh)[differs, 0]) > 0.98).all()


def test_the_level_top_of_a_tablecloth_has_one_grain():
    mesh = panel(0, wrinkles=0.02)
    drop = np.maximum(np.abs(mesh.points - 0.5)[:, ::2].max(axis=1) - 0.25, 0)
    mesh.points[:, 1] -= 3 * drop
    is_on_top = (drop[mesh.faces] == 0).all(axis=1)
    assert np.abs(warps(mesh)[is_on_top, 0]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "mesh",
    [
        *(panel(0, wrinkles) for wrinkles in (0, 1e-4, 0.05, 1)),
        panel(3, wrinkles=0.5),
        waves(lambda x, z: 0.05 * np.sin(x)),
        waves(lambda x, z: 0.05 * np.sin(2 * x) * np.cos(2 * z)),
        waves(lambda x, z: -0.05 * np.sin(x / 2) * np.sin(z / 2)),
        skirt(0),
        ball(0.2),
    ],
)
def test_what_lies_level_has_no_default(mesh):
    with pytest.raises(ValueError, match=r"face 0, whose panel lies level; .* grain=\(1, 0, 0\)"):
        cloth(mesh, fabric=DENIM)
    cloth(mesh, fabric=DENIM, grain=(1, 0, 0))
    cloth(mesh, fabric=DENIM, pattern=mesh.points[:, ::2])


def test_each_panel_of_a_mesh_has_its_own_grain():
    first = skirt(30)
    second = panel(20, wrinkles=0.1)
    assert warps(joined(first, second)) == pytest.approx(np.vstack([warps(first), warps(second)]))
    level = panel(0, wrinkles=0.05)
    with pytest.raises(ValueError, match=f"face {len(first.faces)}, whose panel lies level"):
        warps(joined(first, level))
    level.points = 0.02 * level.points  # A button does not decide for the garment.
    assert np.abs(warps(joined(first, level))[len(first.faces) :, 0]) == pytest.approx(1, abs=0.05)


def test_panels_with_no_area_and_meshes_with_no_faces_need_no_grain():
    sheet = grid(3)
    cloth(joined(sheet, Mesh(np.zeros((3, 3)), faces=[[0, 1, 2]])), fabric=DENIM)
    cloth(Mesh(sheet.points, lines=sheet.edges), fabric=DENIM)


@pytest.mark.parametrize("name", ["skirt4K", "tshirt1000-tri", "dress-v7k-f14k"])
def test_real_garments_keep_y(shared_data, name):
    mesh = load(shared_data / "surface" / f"{name}.obj", weld=True)
    assert (warps(mesh) == warps(mesh, UP)).all(axis=1).mean() > 0.95
