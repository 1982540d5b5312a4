"""Texture coordinates, against trimesh, VTK and Pixar's library."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from colorsweep.meshes import Mesh, MeshFileWarning, grid, load, save
from colorsweep.meshes.mesh import with_points

SHEET = grid(3)
BY_VERTEX = np.random.default_rng(0).random((9, 2))
BY_CORNER = np.random.default_rng(1).random((8, 3, 2))
NONE = [np.nan, np.nan]
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"


def sheet(uvs):
    return Mesh(SHEET.points, faces=SHEET.faces, uvs=uvs)


def mixed():
    uvs = np.random.default_rng(2).random((3, 4, 2))
    uvs[2, 1, 0] = np.nan
    return Mesh(SHEET.points, faces=[[0, 1, 4, 3], [1, 2, 5], [4, 5, 8]], lines=[[6, 7]], uvs=uvs)


def test_a_mesh_keeps_them_until_its_faces_change():
    assert SHEET.uvs is None
    assert_array_equal(sheet(BY_VERTEX).uvs, BY_VERTEX[SHEET.faces])
    mesh = mixed()
    assert np.isnan(mesh.uvs).all(axis=2).tolist() == [[0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, 1]]
    mesh.lines = [[7, 8]]
    turned = with_points(mesh, mesh.points[::-1], np.arange(9)[::-1])
    for other in (copy.copy(mesh), copy.deepcopy(mesh), pickle.loads(pickle.dumps(mesh)), turned):
        assert_array_equal(other.uvs, mixed().uvs)
        assert not other.uvs.flags.writeable
    mesh.faces = mesh.faces
    assert mesh.uvs is None


@pytest.mark.parametrize("uvs", [np.zeros((8, 2)), np.zeros((8, 4, 2)), np.full((9, 2), np.inf)])
def test_wrong_ones_are_refused(uvs):
    with pytest.raises(ValueError, match="uvs must"):
        sheet(uvs)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".vtu"])
def test_saved_ones_come_back_exactly(suffix, tmp_path):
    for mesh in (sheet(BY_VERTEX), sheet(BY_CORNER), mixed()):
        path = tmp_path / f"a{suffix}"
        save(mesh, path)
        for name in ("points", "faces", "lines", "uvs"):
            assert_array_equal(getattr(load(path), name), getattr(mesh, name))
        assert_array_equal(load(path, weld=True).uvs, mesh.uvs)


@pytest.mark.parametrize("suffix", [".obj", ".ply"])
@pytest.mark.parametrize("uvs", [BY_VERTEX, BY_CORNER])
def test_trimesh_reads_ours(suffix, uvs, tmp_path):
    trimesh = pytest.importorskip("trimesh")
    mesh = sheet(uvs)
    path = tmp_path / f"a{suffix}"
    save(mesh, path)
    theirs = trimesh.load_mesh(path, process=False)
    assert_allclose(theirs.triangles, mesh.points[mesh.faces])
    assert_allclose(theirs.visual.uv[theirs.faces], mesh.uvs)


@pytest.mark.parametrize("name", ["a.obj", "a.ply", "ascii.ply", "a.glb", "object.vtu"])
def test_we_read_those_of_trimesh(name, tmp_path):
    trimesh = pytest.importorskip("trimesh")
    visual = trimesh.visual.TextureVisuals(uv=BY_VERTEX)
    theirs = trimesh.Trimesh(SHEET.points, SHEET.faces, visual=visual, process=False)
    if name == "object.vtu":
        save(theirs, tmp_path / name)
    else:
        theirs.export(tmp_path / name, **({"encoding": "ascii"} if name == "ascii.ply" else {}))
    assert_allclose(load(tmp_path / name).uvs, BY_VERTEX[SHEET.faces], atol=1e-6)


def test_obj_indices_count_back_from_where_they_stand(loads):
    text = (
        SQUARE
        + "vt .25\nVT 1 0.12345678901234567890 0\nf 1/-2 2/-1/1 3/3\nvt 1 1\nf 1//1 3//1 4//1\nl 1/1 2/2\n"
    )
    expected = [[[0.25, 0], [1, 0.12345678901234567890], [1, 1]], [NONE] * 3]
    assert_array_equal(loads("a.obj", text).uvs, expected)


@pytest.mark.parametrize(
    "rest", ["vt 0 0\nf 1/1 2/1 3/" + bad for bad in ("2", "0", "-2", "x")] + ["vt a b\nf 1/1 2/1 3/1"]
)
def test_broken_obj_ones_are_left_out(rest, loads):
    with pytest.warns(MeshFileWarning, match=r"texture coordinates are broken.*line [56]"):
        mesh = loads("a.obj", f"{SQUARE}{rest}\n")
    assert (mesh.faces.tolist(), mesh.uvs) == ([[0, 1, 2]], None)


def test_ply_lists_may_be_empty_but_not_short(loads):
    text = "ply\nformat ascii 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
    text += "element face 3\nproperty list uchar int vertex_indices\nproperty list uchar float texcoord\n"
    text += "end_header\n" + SQUARE.replace("v ", "") + "2 1 3 4 9 9 9 9\n3 0 1 2 0\n3 0 2 3 "
    assert_array_equal(loads("a.ply", text + "6 1 2 3 4 5 6\n").uvs, [[NONE] * 3, [[1, 2], [3, 4], [5, 6]]])
    with pytest.warns(MeshFileWarning, match="two numbers for each vertex"):
        assert loads("a.ply", text + "2 1 2\n").uvs is None


@pytest.mark.parametrize(
    ("interpolation", "indices", "rows"),
    [
        ("vertex", None, [0, 2, 1]),
        ("faceVarying", None, [0, 1, 2]),
        ("faceVarying", [2, 2, 0], [2, 2, 0]),
        ("vertex", [1, 2, 0], [1, 0, 2]),
        ("vertex", [1, 2, 3], None),
    ],
)
def test_usd_primvars(interpolation, indices, rows, loads):
    pytest.importorskip("pxr")
    shape = "int[] faceVertexCounts = [3]\nint[] faceVertexIndices = [0, 2, 1]\n"
    text = f'#usda 1.0\ndef Mesh "bare" {{\n{shape}point3f[] points = [(0,0,1), (1,0,1), (0,1,1)]\n}}\n'
    text += f'def Mesh "textured" {{\n{shape}point3f[] points = [(0,0,0), (1,0,0), (0,1,0)]\n'
    text += f'texCoord2f[] primvars:st = [(1,2), (3,4), (5,6)] (interpolation = "{interpolation}")\n'
    text += f"int[] primvars:st:indices = {indices}\n}}\n" if indices else "}\n"
    if rows is None:
        with pytest.warns(MeshFileWarning, match="out of range"):
            assert loads("a.usda", text).uvs is None
    else:
        assert_array_equal(loads("a.usda", text).uvs, [[NONE] * 3, np.arange(1, 7).reshape(3, 2)[rows]])


def test_vtk_reads_ours_and_we_read_its(tmp_path):
    xml, legacy = (pytest.importorskip(f"vtkmodules.vtkIO{name}") for name in ("XML", "Legacy"))
    save(sheet(BY_VERTEX), tmp_path / "a.vtu")
    reader = xml.vtkXMLUnstructuredGridReader(file_name=str(tmp_path / "a.vtu"))
    reader.Update()
    assert_array_equal(memoryview(reader.GetOutput().GetPointData().GetTCoords()), BY_VERTEX)
    writers = {"b.vtu": xml.vtkXMLUnstructuredGridWriter()}
    writers |= {f"{kind}.vtk": legacy.vtkUnstructuredGridWriter(file_type=kind) for kind in (1, 2)}
    for name, writer in writers.items():
        writer.SetFileName(str(tmp_path / name))
        writer.SetInputData(reader.GetOutput())
        writer.Write()
        assert_allclose(load(tmp_path / name).uvs, BY_VERTEX[SHEET.faces], atol=1e-6)
