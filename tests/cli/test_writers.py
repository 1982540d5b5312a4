"""Saved colorings and simulations, read back by `check` and by other programs."""

import csv
import json
import shutil
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from colorsweep.coloring import Coloring
from colorsweep.meshes import Mesh, beam, load, save, save_frames
from colorsweep.plots.palette import palette

INPUTS = Path(__file__).parent.with_name("inputs")
TYPES = ["npz", "json", "csv", "ply", "vtu"]
ALL = " ".join(f"-o c.{suffix}" for suffix in TYPES)


@pytest.mark.parametrize(
    ("file", "flags", "scope"),
    [
        ("sheet.obj", "--bending", "vertices, with bending"),
        ("sheet.obj", "--of edges", "edges"),
        ("sheet.obj", "--of hinges --cluster 3", "the clusters of"),
        ("obj_quad_tri_ngon.obj", "--of faces", "4 faces"),
        ("obj_coincident_panels.obj", "--weld", "5 vertices"),
        ("vtk_hex_wedge_tet.vtk", "--of cells", "3 cells"),
        ("gmsh41_mixed_sparse_tags.msh", "--of faces", "1 faces"),
        ("gmsh22_tet10.msh", "--seed 1", "10 vertices"),
    ],
)
def test_check_reads_every_format_back(command, file, flags, scope):
    if file != "sheet.obj":
        shutil.copy(INPUTS / file, file)
    assert command(f"color {file} {flags} {ALL}")[0] == 0
    expected = Coloring.load("c.npz")
    for suffix in TYPES:
        code, out, _ = command(f"check {file} c.{suffix}")
        assert (code, scope in out) == (0, True), suffix
        assert np.array_equal(Coloring.load(f"c.{suffix}").order, expected.order)


def test_other_programs_read_the_colors(command):
    meshio, trimesh = pytest.importorskip("meshio"), pytest.importorskip("trimesh")
    command(f"color sheet.obj {ALL}")
    stored, sheet = dict(np.load("c.npz")), load("sheet.obj")
    assert json.loads(Path("c.json").read_text()) == {name: array.tolist() for name, array in stored.items()}
    assert np.array_equal(np.loadtxt("c.csv", int, delimiter=",", skiprows=1)[:, 1], stored["colors"])
    for found in map(meshio.read, ("c.ply", "c.vtu")):
        assert np.array_equal(found.point_data["color"].reshape(-1), stored["colors"])
        assert np.array_equal(found.points[found.cells_dict["triangle"]], sheet.points[sheet.faces])
    shown = trimesh.load("c.ply", process=False).visual.vertex_colors[:, :3]
    assert np.allclose(shown / 255, palette(9)[stored["colors"]], atol=0.003)


@pytest.mark.parametrize("suffix", TYPES[1:])
def test_files_of_format_version_1_open(command, suffix):
    shutil.copy(INPUTS / "vtk_hex_wedge_tet.vtk", "block.vtk")
    shutil.copy(INPUTS.with_name("saved") / f"cells_v1.{suffix}", f"c.{suffix}")
    assert command(f"check block.vtk c.{suffix}")[:2] == (
        0,
        "valid: no conflicts among 3 cells, in 3 colors\n",
    )
    assert sorted(Coloring.load(f"c.{suffix}").colors.tolist()) == [0, 1, 2]


def test_labels_stay_text_in_csv(tmp_path):
    coloring = Coloring([0, 1, 0, 1, 0])
    coloring.labels = np.array(["=1+1", "@x", "-a", 'b,"c"\nd', "'e"])
    coloring.save(tmp_path / "c.csv")
    with open(tmp_path / "c.csv", newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["'=1+1", "'@x", "'-a", 'b,"c"\nd', "''e"]
    assert Coloring.load(tmp_path / "c.csv").as_dict() == coloring.as_dict()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "\ufeffMy colors;;\r\nNode;Weight;Colour\r\n2;0,5;0\r\n0;1,5;0\r\n1;2;1\r\n;;\r\n"),
        ("c.csv", "0\n1\n0\n"),
        ("c.csv", "1,1\n0,0\n2,0\n"),
        ("c.csv", ",color\n0,0\n1,1\n2,0\n"),
        ("c.csv", "particle,color\n0,0\n2,0\n1,1\n"),
        ("c.csv", "0,\n1,\n0,\n"),
        ("c.tsv", "id\tcolor\n0\t0\n1\t1\n2\t0\n"),
        ("c.txt", "2 0\n0 0\n1 1\n"),
        ("c.txt", "0 1 0"),
        ("c.json", '{"colors": [0.0, 1.0, 0.0], "order": [2.0, 0.0, 1.0], "offsets": [0.0, 2.0, 3.0]}'),
        ("c.json", "[0.0, 1.0, 0]"),
        ("c.json", '{"colors": [0, 1, 0], "groups": [[0, 2], [1]]}'),
    ],
)
def test_other_peoples_colors(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert Coloring.load(tmp_path / name).colors.tolist() == [0, 1, 0]


def test_a_csv_that_skips_or_repeats_an_item_is_refused(tmp_path):
    for text, cause in [
        ("node,color\n1,0\n2,1\n", "line 2: items count from 0"),
        ("color\n0\nred\n", "line 3: 'red'"),
        ("knot,color\n0,0\n2,1\n1,0\n", "'knot' may number the items"),
        ("vertex,degree\n0,1\n1,2\n", "no column called color"),
        ("NaN\n1\n0\n", "'NaN' is no color"),
    ]:
        (tmp_path / "c.csv").write_text(text)
        with pytest.raises(ValueError, match=cause):
            Coloring.load(tmp_path / "c.csv")


def test_many_files_go_on_past_a_bad_one(command):
    for name in ("obj_truncated.obj", "mtx_unsymmetric.mtx"):
        shutil.copy(INPUTS / name, name)
    line = "color sheet.obj obj_truncated.obj gone.off mtx_unsymmetric.mtx -o {name}.npz"
    code, out, err = command(line)
    rows = [row.split()[:2] for row in out.splitlines()[1:]]
    assert (code, [row[1] for row in rows]) == (2, ["200", "failed", "failed", "5"])
    assert [any(cause in note for note in err) for cause in ("line 6", "gone.off: No such")] == [True, True]
    assert sorted(path.stem for path in Path().glob("*.npz")) == ["mtx_unsymmetric", "sheet"]
    assert [row.get("items") for row in json.loads(command(f"{line} --json")[1])] == [200, None, None, 5]


def test_a_seam_is_a_note_and_welding_saves_its_map(command):
    shutil.copy(INPUTS / "glb_split_seam.glb", "a.glb")
    assert "split seam" in command("color a.glb --json")[2][0]
    assert not any("seam" in note for note in command("color a.glb --weld -o c.npz")[2])
    stored, points = np.load("c.npz"), load("a.glb", weld=True).points
    with pytest.warns(UserWarning, match="seam"):
        assert np.array_equal(points[stored["vertex_map"]], load("a.glb").points)


@pytest.mark.parametrize("solid", [False, True])
def test_simulations_as_usd_and_as_a_series(command, solid):
    meshio, _ = pytest.importorskip("meshio"), pytest.importorskip("pxr")
    from pxr import Usd, UsdGeom

    sheet = load("sheet.obj")
    save(beam(4, 2, 2) if solid else Mesh(sheet.points, faces=sheet.faces, lines=[[0, 9]]), "in.vtu")
    assert (
        command("simulate in.vtu --frames 3 --fps 30 -o s.npz -o s.usdc -o a&b.pvd -o s.vtu -o s.ply")[0] == 0
    )
    positions, stage = np.load("s.npz")["positions"], Usd.Stage.Open("s.usdc")
    points = UsdGeom.Mesh.Get(stage, "/simulation/surface").GetPointsAttr()
    assert (stage.GetTimeCodesPerSecond(), stage.GetEndTimeCode()) == (30, 3)
    assert np.allclose([points.Get(time) for time in range(4)], positions, atol=1e-6)
    series = list(ElementTree.parse("a&b.pvd").iter("DataSet"))
    assert [float(frame.get("timestep")) for frame in series] == [k / 30 for k in range(4)]
    assert np.array_equal([meshio.read(frame.get("file")).points for frame in series], positions)
    assert all(np.array_equal(load(name).points, positions[-1]) for name in ("s.vtu", "s.ply"))
    with warnings.catch_warnings(action="ignore"):  # Of the curves.
        assert load("s.usdc").num_nodes == positions.shape[1]
    assert stage.GetRootLayer().customLayerData["colorsweep"]["format_version"] == 1
    assert meshio.read(series[0].get("file")).field_data["format_version"].reshape(-1).tolist() == [1]
    assert not list(Path().glob(".*"))


def test_check_refuses_groups_and_rows_that_belie_the_colors(command):
    Path("path.csv").write_text("0,1\n1,2\n2,3\n")
    Path("c.csv").write_text("edge,color,v0,v1\n0,0,0,1\n1,1,2,3\n2,0,1,2\n")
    Path("c.json").write_text('{"colors": [0, 1, 0, 1], "order": [0, 2, 1, 3], "offsets": [0, 4]}')
    for name, cause in (("c.csv", "its elements are not"), ("c.json", "order and offsets")):
        code, _, err = command(f"check path.csv {name}")
        assert (code, cause in err[0]) == (2, True)


def test_check_refuses_a_schedule_that_splits_a_cluster(command):
    command("color sheet.obj --of edges --cluster 4 -o c.npz")
    stored = dict(np.load("c.npz"))
    singly = {"cluster_starts": np.arange(len(stored["order"]) + 1), "cluster_offsets": stored["offsets"]}
    np.savez("c.npz", **stored | singly)
    code, _, err = command("check sheet.obj c.npz")
    assert (code, "don't list its clusters" in err[0]) == (2, True)
    assert command("color sheet.obj --of edges --cluster 4 -o c.npy")[0] == 2


def test_check_matches_named_nodes_by_label(command):
    for name, edges in {"a": "ann,bob\nbob,cy", "b": "bob,cy\nann,bob", "c": "ann,cy\ncy,bob"}.items():
        Path(f"{name}.csv").write_text(f"source,target\n{edges}\n")
    command("color a.csv -o saved.npz -o saved.csv")
    for saved in ("saved.npz", "saved.csv"):
        assert [command(f"check {name}.csv {saved}")[0] for name in "abc"] == [0, 0, 1]


def test_constraints_keep_their_nodes_labels(command):
    shutil.copy(INPUTS / "gmsh41_mixed_sparse_tags.msh", "a.msh")
    command("color a.msh --of edges -o c.npz -o c.npy")
    assert np.array_equal(np.load("c.npz")["labels"], load("a.msh").labels)
    assert np.array_equal(Coloring.load("c.npz").colors, np.load("c.npy"))


@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        ("runs_v1.npz", "obj_coincident_panels.obj"),
        ("runs_v1.json", "obj_coincident_panels.obj"),
        ("runs_v1.csv", "obj_coincident_panels.obj"),
        ("tagged_v1.csv", "gmsh41_mixed_sparse_tags.msh"),
        ("tagged_v1.npy", "gmsh41_mixed_sparse_tags.msh"),
    ],
)
def test_welded_clustered_and_tagged_files_of_version_1_open(command, name, mesh):
    saved = Path(shutil.copy(INPUTS.with_name("saved") / name, name))
    shutil.copy(INPUTS / mesh, mesh)
    assert command(f"check {mesh} {name}")[0] == 0
    found, first = Coloring.load(saved), Coloring.load(INPUTS.with_name("saved") / f"{saved.stem}.csv")
    assert np.array_equal(found.order, first.order)
    assert (found.clusters is not None) == name.startswith("runs")
    assert (found.labels is not None) == (name == "tagged_v1.csv")


def test_a_simulation_has_the_keys_and_types_of_version_1(command):
    shutil.copy(INPUTS / "obj_coincident_panels.obj", "a.obj")
    # The sample was 1 m across, and of springs, which on three triangles are twice as stiff as a membrane.
    command("simulate a.obj --weld --scale 0.5 --stretch 2000 --frames 2 -o s.npz")
    now, sample = np.load("s.npz"), np.load(INPUTS.with_name("saved") / "simulation_v1.npz")
    for name in sample:
        assert now[name].dtype == sample[name].dtype and np.allclose(now[name], sample[name], atol=1e-3), name


def test_a_shorter_series_replaces_a_longer_one(tmp_path):
    mesh = beam(2, 2, 2)
    for count in (3, 2):
        save_frames(mesh, [mesh.points] * count, tmp_path / "a.pvd")
    assert sorted(path.stem for path in (tmp_path / "a_frames").iterdir()) == ["00000", "00001"]
    with pytest.raises(TypeError, match="Mesh"):
        save_frames(mesh.points, [mesh.points], tmp_path / "a.pvd")
