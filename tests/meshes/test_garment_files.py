"""Tables of stitches, numbered sequences of meshes, and welding within a tolerance."""

from pathlib import Path

import numpy as np
import pytest

from colorsweep.meshes import Mesh, MeshFileError, MeshFileWarning, grid, load, save
from colorsweep.meshes.animated import load_animation
from colorsweep.meshes.formats.source import Source
from colorsweep.meshes.formats.stitches import read_stitches

SHEET = grid(4)


@pytest.fixture(autouse=True)
def in_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def stitches_in(text, mesh=SHEET):
    Path("s.csv").write_text(text, encoding="utf-8")
    rows, along = read_stitches(Source(Path("s.csv")), mesh)
    return rows.tolist(), along.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "vertex,start,end,along\n0,3,7,0.25\n4,11,11,0\n",
        "0 3 7 .25\n4 11\n",
        "\ufeffSide seam;;;\n\nVertex;Start;End;Along\n0;3;7;0,25\n;;;\n4;11;;\n",
        "seam,along,end,start,vertex\nleft,2.5e-1,7,3,0.0\n# A pair.\nleft,,,11,4\n",
        "2024 summer dress\nv,a,b,t\n0,3,7,0.25\n4,11\n",
    ],
)
def test_a_table_of_stitches_is_read_as_people_write_it(text):
    assert stitches_in(text) == ([[0, 3, 7], [4, 11, 11]], [0.25, 0])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("16,3,7,0", "vertex 16 is outside the mesh"),
        ("0,-1,7,0", "vertex -1 is outside the mesh"),
        ("0,3,7.5,0", "'7.5' is not a plain whole number"),
        ("1,4,10,0.5", "no edge joins 4 and 10"),
        ("0,3,7,1.5", "along must be a number from 0 to 1"),
        ("0,3,7,nan", "along must be a number from 0 to 1"),
        ("0,3,7", "this row has 3"),
        ("0,3,7,0,25", "this row has 5 cells"),
        ("3,3,7,0.5", "sewn to itself"),
    ],
)
def test_a_bad_stitch_is_named_by_its_line(row, message):
    with pytest.raises(MeshFileError, match=rf"^s\.csv, line 3: .*{message}"):
        stitches_in(f"vertex,start,end,along\n0,3,7,0\n{row}\n")


def test_a_bad_first_stitch_is_not_taken_for_a_header():
    with pytest.raises(MeshFileError, match="line 1: vertex index '#REF!'"):
        stitches_in("#REF!,3,7,0\n0,3,7,0\n")


def test_stitches_keep_the_files_numbers_through_welding():
    points = np.vstack([SHEET.points, SHEET.points + np.array([1.0001, 0, 0])])
    save(Mesh(points, faces=np.vstack([SHEET.faces, SHEET.faces + 16])), "a.obj")
    welded = load("a.obj", weld=0.001)
    assert welded.num_nodes == 28
    assert np.abs(welded.points[welded.vertex_map] - points).max() == pytest.approx(0.0001)
    rows, _ = stitches_in("3,16\n0,19,23,0.5\n", welded)
    assert np.array_equal(welded.points[rows], points[[[0, 19, 23]]])


def test_welding_that_collapses_edges_is_noted():
    mesh = grid(4)
    mesh.points[1] = mesh.points[0] + [0.01, 0, 0]
    save(mesh, "a.obj")
    with pytest.warns(MeshFileWarning, match="collapses 1 of its edges"):
        assert load("a.obj", weld=0.02).num_nodes == 15


def save_poses(names):
    Path("poses").mkdir()
    for height, name in enumerate(names):
        save(Mesh(SHEET.points + np.array([0, 0, height]), faces=SHEET.faces), f"poses/{name}")


@pytest.mark.parametrize("name", ["poses", "poses/b2_####_v1.obj", "poses/b2_%d_v1.obj", "poses/b*"])
def test_a_sequence_plays_in_the_order_of_its_numbers(name):
    save_poses([f"b2_{number}_v1.obj" for number in (8, 9, 10, 11)])
    Path("poses/b2_8_v1.mtl").write_text("newmtl skin\n")
    animation = load_animation(Path(name), 10, None)
    assert animation.seconds == pytest.approx(0.3)
    assert [animation.points_at(time)[0, 2] for time in (0, 0.15, 0.3, 9)] == pytest.approx([0, 1.5, 3, 3])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["b008.obj", "b009.obj", "b011.obj"], r"poses.b010\.obj is missing"),
        (["b1.obj", "b01.obj"], "have the same number"),
        (["b1.obj", "b2.obj", "hat1.obj"], "b1.obj and hat1.obj are not of one sequence"),
        (["body.obj"], "no numbered mesh files"),
    ],
)
def test_a_broken_sequence_is_named(names, message):
    save_poses(names)
    with pytest.raises(MeshFileError, match=message):
        load_animation(Path("poses"), 10, None)


def test_every_pose_needs_the_same_vertices():
    save_poses(["1.obj", "2.obj"])
    save(Mesh(SHEET.points), "poses/3.obj")
    assert load_animation(Path("poses"), 1, None).seconds == 2
    save(grid(3), "poses/3.obj")
    with pytest.raises(MeshFileError, match=r"3\.obj: it has 9 vertices, but 1\.obj has 16"):
        load_animation(Path("poses"), 1, None)
    order = np.arange(16) * 7 % 16
    save(Mesh(SHEET.points[np.argsort(order)], faces=order[SHEET.faces]), "poses/3.obj")
    with pytest.raises(MeshFileError, match=r"3\.obj: its vertices are numbered differently"):
        load_animation(Path("poses"), 1, None)
