"""`color --renumber`, and how `check` and `color --fixed` match a saved coloring to a mesh."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.cli import color as color_command
from colorsweep.cli.pairing import pair_equal_rows
from colorsweep.coloring import Coloring, check, color
from colorsweep.meshes import Mesh, beam, grid, load, save

from ..samples import delaunay

SAVED = Path(__file__).parent.with_name("saved")
TYPES = ["npz", "json", "csv", "ply", "vtu"]
ALL = " ".join(f"-o c.{suffix}" for suffix in TYPES)


def colors_by_label(name):
    return Coloring.load(name).as_dict()


def edit_csv(name, edit):
    with open(name, newline="") as file:
        rows = list(csv.DictReader(file))
    edit(rows)
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def two_panels():
    """A sheet that is split along a seam, whose vertices come twice."""
    panel = grid(5, 5)
    width = np.ptp(panel.points[:, 0])
    points = np.vstack([panel.points, panel.points + np.array([width, 0, 0])])
    return Mesh(points, faces=np.vstack([panel.faces, panel.faces + panel.num_nodes]))


@given(*[st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=9)] * 2)
def test_equal_rows_are_paired_in_turn(wanted, offered):
    left = dict(enumerate(offered))
    expected = []
    for row in wanted:
        expected.append(next((place for place, other in left.items() if other == row), -1))
        left.pop(expected[-1], None)
    tables = [np.array(rows, int).reshape(-1, 2) for rows in (wanted, offered)]
    assert pair_equal_rows(*tables).tolist() == expected


@pytest.mark.parametrize("flags", ["", " --cluster 4", " --max-colors 4"])
@pytest.mark.parametrize("of", ["edges", "faces", "cells", "hinges"])
def test_saved_rows_are_in_solve_order(command, of, flags):
    mesh = beam(3, 3, 3) if of == "cells" else delaunay(60)
    save(mesh, "old.vtu")
    assert command(f"color old.vtu --of {of}{flags} --effort fast --renumber {ALL}")[0] == 0
    saved = np.load("c.npz")
    rows = saved["elements"]
    expected = saved["vertex_map"][getattr(mesh, of)]
    assert sorted(map(sorted, rows.tolist())) == sorted(map(sorted, expected.tolist()))

    # Within a color, only one thread may write to a vertex.
    threads = np.arange(len(rows))
    if "clusters" in saved:
        threads = np.searchsorted(saved["cluster_starts"], threads, side="right")
    for group in np.split(np.arange(len(rows)), saved["offsets"][1:])[:-1]:
        writes = {(vertex, threads[at]) for at in group for vertex in rows[at]}
        assert len(writes) == len(np.unique(rows[group]))

    table = np.loadtxt("c.csv", int, delimiter=",", skiprows=1)
    assert np.array_equal(table[:, -1 - rows.shape[1] : -1], rows)
    assert json.loads(Path("c.json").read_text())["elements"] == rows.tolist()
    for suffix in TYPES:
        coloring = Coloring.load(f"c.{suffix}")
        assert np.array_equal(np.append(coloring.order, coloring.overflow), np.arange(len(rows)))
        assert command(f"check old.vtu c.{suffix}")[0] == 0


@pytest.mark.filterwarnings("ignore:.*stored twice")  # Hinges at a vertex of three triangles are alike.
@pytest.mark.parametrize("of", ["edges", "hinges"])
def test_pictures_and_colored_meshes_show_each_row_in_its_saved_color(command, monkeypatch, of):
    drawn = []
    monkeypatch.setattr(color_command, "plot_coloring", lambda *given, **_: drawn.append(given))
    assert command(f"color sheet.obj --of {of} --renumber --plot c.png -o c.npz -o c.vtu")[0] == 0
    saved = np.load("c.npz")
    color_of = dict(zip(map(tuple, saved["elements"].tolist()), saved["colors"].tolist(), strict=True))
    mesh, coloring, _ = drawn[0]
    found_anew = getattr(Mesh(mesh.points, faces=mesh.faces), of)
    assert coloring.colors.tolist() == [color_of[tuple(row)] for row in found_anew.tolist()]
    written = load("c.vtu").lines if of == "edges" else load("c.vtu").faces[:, [0, 2, 1, 3]]
    assert np.array_equal(written, saved["elements"])


@pytest.mark.slow_cases("vertices --bending", "faces", "hinges")
@pytest.mark.parametrize("weld", ["", " --weld"])
@pytest.mark.parametrize("of", ["vertices", "vertices --bending", "edges", "faces", "hinges"])
def test_both_meshes_check_and_keep_the_colors_of_a_renumbered_file(command, of, weld):
    save(two_panels(), "old.obj")
    line = f"--of {of} --effort fast"
    assert command(f"color old.obj {line}{weld} -o plain.npz")[0] == 0
    assert command(f"color old.obj {line}{weld} --renumber -o new.obj {ALL}")[0] == 0
    for suffix in TYPES:
        for name in ("old.obj", "new.obj"):
            code, out, _ = command(f"check {name} c.{suffix}")
            assert (code, "read as the original" in out) == (0, name == "old.obj"), (name, suffix)
        assert command(f"color old.obj {line}{weld} --fixed c.{suffix} -o again.npz")[0] == 0
        assert np.array_equal(np.load("again.npz")["colors"], np.load("plain.npz")["colors"])


@pytest.mark.parametrize("of", ["vertices", "edges", "faces", "hinges"])
def test_a_wrong_renumbered_coloring_fails_in_each_meshs_own_numbering(command, of):
    assert command(f"color sheet.obj --of {of} --effort fast --renumber -o new.obj -o c.csv")[0] == 0
    edit_csv("c.csv", lambda rows: rows[0].update(color="1"))
    places = []
    for name in ("sheet.obj", "new.obj"):
        code, out, notes = command(f"check {name} c.csv")
        pairs = np.array(re.findall(r"(\d+) and (\d+) both have color 1", out), int)
        assert (code, notes) == (1, []) and 0 < len(pairs) < 5
        mesh = load(name)
        items = np.arange(mesh.num_nodes)[:, None] if of == "vertices" else getattr(mesh, of)
        centers = mesh.points[items[pairs]].mean(axis=2).round(9)
        places.append(sorted(map(sorted, centers.tolist())))
    assert places[0] == places[1]


@pytest.mark.parametrize("name", ["edges_v1.csv", "hinges_v1.json", "edges_v1.vtu", "vertices_v1.ply"])
def test_renumbered_files_of_format_version_1_check_against_the_original(command, name):
    save(grid(4), "old.obj")
    shutil.copy(SAVED / f"renumbered_{name}", name)
    assert command(f"check old.obj {name}")[0] == 0


def test_hinges_that_only_welding_makes_check_against_the_original(command):
    save(Mesh(grid(3).points[grid(3).faces.ravel()], faces=np.arange(24).reshape(8, 3)), "soup.obj")
    assert command(f"color soup.obj --weld --of hinges --renumber {ALL}")[0] == 0
    for suffix in TYPES:
        assert command(f"check soup.obj c.{suffix}")[1].startswith("valid: no conflicts among 8 hinges")


def test_a_file_that_cannot_show_its_numbering_says_so(command):
    assert "no output holds the new mesh" in command("color sheet.obj --renumber -o c.npy")[2][0]
    code, _, notes = command("check sheet.obj c.npy")
    assert code == 1 and "looks renumbered" in notes[0]
    code, _, notes = command("color sheet.obj --of edges --renumber -o edges.npy")
    assert code == 2 and "save .npz" in notes[0] and not Path("edges.npy").exists()
    np.save("zeros.npy", np.zeros(200, int))
    assert command("check sheet.obj zeros.npy")[::2] == (1, [])


def test_a_few_fixed_colors_follow_the_vertex_map(command):
    command("color sheet.obj --renumber -o new.obj -o c.json")
    saved = json.loads(Path("c.json").read_text())
    colors = np.full(200, -1)
    colors[[0, 199]] = saved["colors"][0], saved["colors"][199]
    few = {"colors": colors.tolist(), "vertex_map": saved["vertex_map"]}
    Path("few.json").write_text(json.dumps(few))
    for name, expected in (("sheet.obj", np.argsort(saved["vertex_map"])[[0, 199]]), ("new.obj", [0, 199])):
        assert command(f"color {name} --fixed few.json -o out.npz")[0] == 0
        assert np.load("out.npz")["fixed"].tolist() == sorted(expected)


@pytest.mark.parametrize("suffix", ["npz", "json", "csv"])
def test_fixed_colors_follow_labels_as_a_graph_gains_and_loses_nodes(command, suffix):
    Path("old.csv").write_text("source,target\na,b\nb,c\nc,a\nc,d\n")
    Path("new.csv").write_text("source,target\ne,c\nc,b\nb,a\nf,a\n")
    command(f"color old.csv -o c.{suffix}")
    code, _, notes = command(f"color new.csv --fixed c.{suffix} -o new.npz")
    assert code == 0 and "no color for 2 vertices" in notes[0] and "lacks 1 vertex" in notes[1]
    old, new = colors_by_label(f"c.{suffix}"), colors_by_label("new.npz")
    assert [new[name] for name in "abc"] == [old[name] for name in "abc"]
    assert command("check new.csv new.npz")[0] == 0
    assert "no color for 'e'" in command(f"check new.csv c.{suffix}")[2][0]
    Path("joined.csv").write_text("source,target\na,d\nb,d\n")
    code, _, notes = command(f"color joined.csv --fixed c.{suffix}")
    assert code == 2 and re.search(r"labelled .*'d'.* both fixed", notes[-1])
    Path("other.csv").write_text("source,target\nw,x\ny,z\n")
    assert "labels are not those" in command(f"color other.csv --fixed c.{suffix}")[2][0]


def test_fixed_edges_follow_the_labels_of_their_ends(command):
    Path("old.csv").write_text("source,target\na,b\nb,c\nc,d\nd,b\n")
    Path("new.csv").write_text("source,target\nd,c\nb,d\ne,a\nc,b\nb,a\n")
    command("color old.csv --of edges -o old.npz")
    assert command("color new.csv --of edges --fixed old.npz -o new.npz")[0] == 0

    def by_ends(saved):
        return dict(zip(map(frozenset, saved["labels"][saved["elements"]]), saved["colors"], strict=True))

    assert by_ends(np.load("old.npz")).items() < by_ends(np.load("new.npz")).items()


def test_fixed_faces_follow_their_vertices_and_not_their_order(command):
    mesh = load("sheet.obj")
    order = np.random.default_rng(0).permutation(len(mesh.faces))[:-3]
    save(Mesh(mesh.points, faces=np.roll(mesh.faces[order], 1, axis=1)), "edited.obj")
    command("color sheet.obj --of faces -o old.npz")
    assert command("color edited.obj --of faces --fixed old.npz -o new.npz")[0] == 0
    assert np.array_equal(np.load("new.npz")["colors"], np.load("old.npz")["colors"][order])
    assert "has only" in command("check edited.obj old.npz")[2][0]
    save(Mesh(mesh.points, faces=mesh.faces[::-1]), "reversed.obj")
    assert "in colorsweep's order" in command("check reversed.obj old.npz")[2][0]
    save(grid(14), "other.obj")
    for line in ("color other.obj --of faces --fixed old.npz", "check other.obj old.npz"):
        code, _, notes = command(line)
        assert code == 2 and " are not " in notes[0]


def test_a_welded_coloring_fixes_both_sides_of_a_seam(command):
    save(mesh := two_panels(), "old.obj")
    command("color old.obj --weld -o welded.npz")
    assert command("color old.obj --fixed welded.npz -o split.npz")[0] == 0
    welded, colors = np.load("welded.npz"), np.load("split.npz")["colors"]
    assert len(welded["colors"]) < mesh.num_nodes and check(mesh, colors)
    assert np.array_equal(colors, welded["colors"][welded["vertex_map"]])


def test_colors_of_other_items_are_refused_even_if_there_are_as_many(command):
    Path("ring.csv").write_text("0,1\n1,2\n2,3\n3,0\n")
    command("color ring.csv --of edges -o edges.npz")
    for line in ("color ring.csv --fixed edges.npz", "check ring.csv edges.npz --of vertices"):
        code, _, notes = command(line)
        assert code == 2 and "it colors edges, not vertices" in notes[0]


@pytest.mark.parametrize("name", ["far.npz", "far.json"])
def test_a_coloring_at_distance_two_is_checked_at_that(command, name):
    path = [[0, 1], [1, 2], [2, 3]]
    color(path, distance=2).save(name)
    np.save("path.npy", path)
    # Its ends share a color. Vertex 1 now neighbors both, though they don't neighbor each other.
    np.save("joined.npy", [*path, [1, 3]])
    code, out, _ = command(f"check path.npy {name}")
    assert code == 0 and "at distance 2" in out
    assert command(f"check joined.npy {name}")[0] == 1
