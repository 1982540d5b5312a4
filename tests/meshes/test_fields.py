"""Exported fields, as VTK, meshio and Pixar's library read them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from colorsweep.meshes import Mesh, beam, grid, load, save, save_frames

RNG = np.random.default_rng(0)
CLOTH = Mesh(grid(3).points, faces=grid(3).faces, lines=[[0, 8]], uvs=RNG.random((8, 3, 2)))
FRAMES = np.array([CLOTH.points, 2 * CLOTH.points])
ODD = 'σ <"a" & b>'  # noqa: RUF001
POINTS = {ODD: RNG.random((2, 9, 3)), "pinned": np.arange(9) < 2, "st": RNG.random((9, 2)).astype(">f4")}
CELLS = {"stress": RNG.random((2, 8, 3, 3)), "a b": np.full((2, 8), np.nan), "a_b": np.arange(8)}


def test_a_series_holds_them(tmp_path):
    xml = pytest.importorskip("vtkmodules.vtkIOXML")
    meshio = pytest.importorskip("meshio")
    save_frames(CLOTH, FRAMES, tmp_path / "a.pvd", point_data=POINTS, cell_data=CELLS)
    path = tmp_path / "a_frames/00001.vtu"
    reader = xml.vtkXMLUnstructuredGridReader(file_name=str(path))
    reader.Update()
    on_points = reader.GetOutput().GetPointData()
    on_cells = reader.GetOutput().GetCellData()
    for name, values in (POINTS | {ODD: POINTS[ODD][1], "displacement": CLOTH.points}).items():
        assert_array_equal(memoryview(on_points.GetArray(name)), values)
    cells = {
        "stress": CELLS["stress"][1].reshape(8, 9),
        "a_b": CELLS["a_b"],
        "corner_uv": CLOTH.uvs.reshape(8, 6),
    }
    for name, values in cells.items():
        found = np.asarray(memoryview(on_cells.GetArray(name)))
        assert_array_equal(found[:8], values)
        assert np.isnan(found[8]).all()
    assert_array_equal(meshio.read(path).point_data[ODD], POINTS[ODD][1])


def usd_primvars(path):
    usd = pytest.importorskip("pxr.Usd")
    geometry = pytest.importorskip("pxr.UsdGeom")
    stage = usd.Stage.Open(str(path))
    found = geometry.PrimvarsAPI(stage.GetPrimAtPath("/simulation/surface")).GetPrimvarsWithAuthoredValues()
    return {p.GetPrimvarName(): (p.GetInterpolation(), np.array(p.Get(1))) for p in found}


def test_usd_holds_them(tmp_path):
    pytest.importorskip("pxr")
    save_frames(CLOTH, FRAMES, tmp_path / "a.usda", point_data=POINTS, cell_data=CELLS)
    expected = {
        "st": ("faceVarying", CLOTH.uvs.reshape(-1, 2)),
        "____a____b_": ("vertex", POINTS[ODD][1]),
        "pinned": ("vertex", POINTS["pinned"]),
        "st_2": ("vertex", POINTS["st"]),
        **{f"stress_{axis}": ("uniform", CELLS["stress"][1, :, k]) for k, axis in enumerate("xyz")},
        "a_b_2": ("uniform", CELLS["a b"][1]),
        "a_b": ("uniform", CELLS["a_b"]),
    }
    found = usd_primvars(tmp_path / "a.usda")
    assert found.keys() == expected.keys()
    for name, (interpolation, values) in expected.items():
        assert found[name][0] == interpolation
        assert_allclose(found[name][1], values, atol=1e-6)


def test_a_solids_surface_takes_its_cells_values_and_its_faces_uvs(tmp_path):
    pytest.importorskip("pxr")
    solid = beam(2, 2, 2)
    mesh = Mesh(solid.points, cells=solid.cells, faces=[[2, 4, 0], [1, 0, 4]], uvs=solid.points[:, :2] + 1)
    for name in ("a.usdc", "a.pvd"):
        save_frames(mesh, [mesh.points] * 2, tmp_path / name, cell_data={"cell": np.arange(5)})
    surface = load(tmp_path / "a.usdc")
    owners = usd_primvars(tmp_path / "a.usdc")["cell"][1]
    assert all(set(face) < set(cell) for face, cell in zip(surface.faces, mesh.cells[owners], strict=True))
    known = ~np.isnan(surface.uvs[:, 0, 0])
    assert known.sum() == 2
    assert_array_equal(surface.uvs[known], solid.points[surface.faces[known], :2] + 1)
    assert_array_equal(load(tmp_path / "a_frames/00000.vtu").uvs, mesh.uvs)


def test_a_shape_that_fits_both_is_by_frame(tmp_path):
    meshio = pytest.importorskip("meshio")
    mesh = Mesh(np.eye(3), faces=[[0, 1, 2]])
    values = RNG.random((3, 3))
    save_frames(mesh, [mesh.points] * 3, tmp_path / "a.pvd", point_data={"x": values})
    assert_array_equal(meshio.read(tmp_path / "a_frames/00002.vtu").point_data["x"].ravel(), values[2])
    save(mesh, tmp_path / "a.vtu", point_data={"x": values})
    assert_array_equal(meshio.read(tmp_path / "a.vtu").point_data["x"], values)
    with pytest.raises(ValueError, match=r"only \.vtu holds"):
        save(mesh, tmp_path / "a.obj", point_data={"x": values})


@pytest.mark.parametrize(
    ("points", "cells", "message"),
    [
        ({"x": np.zeros((3, 9))}, None, r"point_data\['x'\] must have shape \(2, 9, ...\) or \(9, ...\)"),
        (None, {"x": np.zeros((8, 4))}, "each of the 8 faces"),
        ({"x": np.zeros(9)}, {"x": np.zeros(8)}, "in both"),
        ({"displacement": np.zeros(9)}, None, "is taken"),
        (None, {"corner_uv": np.zeros(8)}, "is taken"),
        ({"a\n": np.zeros(9)}, None, "printable"),
        ({1: np.zeros(9)}, None, "must be text"),
        ({"x": np.zeros(9, complex)}, None, "real numbers"),
        (np.zeros(9), None, "must be a dict"),
    ],
)
def test_wrong_ones_are_refused_and_nothing_is_written(points, cells, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        save_frames(CLOTH, FRAMES, tmp_path / "a.pvd", point_data=points, cell_data=cells)
    assert not list(tmp_path.iterdir())
