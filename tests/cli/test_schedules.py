"""`color` for an engine: several kinds in one file, pins, distances, hardware, and comparisons."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from colorsweep.coloring import Coloring, check, color, color_constraints
from colorsweep.meshes import grid, load, save

from ..conftest import ROOT
from ..samples import tetrahedra

ENGINE = r"""
#include <stdio.h>
#include "cloth.h"

static cloth_schedule s;
static char is_pinned[CLOTH_NUM_VERTICES];

/* It pulls the vertices of a row halfway to their mean, so the order of the rows shows in the result. */
static void solve(const int32_t *row, int width) {
    for (int axis = 0; axis < 3; axis++) {
        double mean = 0;
        for (int k = 0; k < width; k++) mean += s.points[row[k]][axis] / width;
        for (int k = 0; k < width; k++)
            if (!is_pinned[row[k]]) s.points[row[k]][axis] = (s.points[row[k]][axis] + mean) / 2;
    }
}

#ifdef CLUSTERS
#define SWEEP(kind, KIND) for (int k = 0; k < CLOTH_##KIND##_COLORS; k++) \
    for (int j = s.kind##_cluster_offsets[k + 1] - 1; j >= s.kind##_cluster_offsets[k]; j--) \
        for (int at = s.kind##_cluster_starts[j]; at < s.kind##_cluster_starts[j + 1]; at++) \
            solve(s.kind##_elements[at], CLOTH_##KIND##_WIDTH);
#else /* Each color runs backward, which changes nothing if its rows are independent. */
#define SWEEP(kind, KIND) for (int k = 0; k < CLOTH_##KIND##_COLORS; k++) \
    for (int at = s.kind##_offsets[k + 1] - 1; at >= s.kind##_offsets[k]; at--) \
        solve(s.kind##_elements[at], CLOTH_##KIND##_WIDTH);
#endif

int main(void) {
    FILE *file = fopen("cloth.bin", "rb");
    if (fread(&s, sizeof s, 1, file) != 1 || fgetc(file) != EOF || s.layout != CLOTH_LAYOUT) return 1;
    for (int k = 0; k < CLOTH_NUM_PINS; k++) is_pinned[s.pins[k]] = 1;
    SWEEP(edges, EDGES)
    SWEEP(hinges, HINGES)
    for (int i = 0; i < CLOTH_NUM_VERTICES; i++)
        for (int axis = 0; axis < 3; axis++) printf("%.17g\n", s.points[s.vertex_map[i]][axis]);
    return 0;
}
"""


@pytest.mark.parametrize("cluster", [None, "auto"])
def test_a_c_program_gets_our_result_from_the_binary_file(command, cluster):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    flags = "--of edges --of hinges --pin 3,7,50 --renumber" + " --for cpu" * bool(cluster)
    assert command(f"color sheet.obj {flags} -o cloth.bin")[0] == 0
    options = [
        "-std=c99",
        "-pedantic",
        "-Wall",
        "-Wpadded",
        "-Werror",
        "-I.",
        *["-DCLUSTERS"] * bool(cluster),
    ]
    subprocess.run(["gcc", *options, "-x", "c", "-", "-o", "engine"], input=ENGINE, text=True, check=True)
    theirs = np.array(subprocess.run("./engine", capture_output=True, check=True).stdout.split(), float)

    mesh, pins = load("sheet.obj"), [3, 7, 50]
    x = mesh.points.copy()
    for rows in (mesh.edges, mesh.hinges):
        for row in rows[color_constraints(rows, static=pins, cluster=cluster).order]:
            moving = np.setdiff1d(row, pins)
            x[moving] = (x[moving] + x[row].mean(axis=0)) / 2
    assert np.allclose(theirs.reshape(-1, 3), x, atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    "flags", ["", " --renumber -o new.obj", " --cluster 4 --renumber", " --max-colors 5"]
)
def test_every_kind_checks_in_both_formats(command, flags):
    kinds = "--of vertices --of edges --of faces --bending --pin top"
    code, out, _ = command(f"color sheet.obj {kinds} -o all.npz -o all.json --json{flags}")
    assert (code, [row["of"] for row in json.loads(out)]) == (0, ["vertices", "edges", "faces"])
    arrays, mesh = np.load("all.npz"), load("sheet.obj")
    assert {name: arrays[name].tolist() for name in arrays} == json.loads(Path("all.json").read_text())
    assert np.array_equal(
        arrays["points"][arrays["faces_elements"]], mesh.points[mesh.faces[arrays["faces_items"]]]
    )
    assert np.array_equal(arrays["points"][arrays["vertex_map"]], mesh.points)
    for name in ["sheet.obj all.npz", "sheet.obj all.json", *["new.obj all.npz"] * ("new.obj" in flags)]:
        code, out, _ = command(f"check {name}")
        assert (code, out.count("valid: no conflicts")) == (0, 3)
    edges = Coloring.load("all.json", of="edges")
    assert check(arrays["edges_elements"], edges, constraints=True, static=arrays["pins"])
    with pytest.raises(ValueError, match="choose one"):
        Coloring.load("all.npz")
    np.savez("bad.npz", **{**arrays, "edges_elements": arrays["edges_elements"][::-1]})
    assert "cluster" not in flags or command("check sheet.obj bad.npz --of edges")[0] == 1


def test_the_saved_schedule_still_opens(command):
    save(grid(3), "grid.obj")
    for name in ("schedule_v1.json", "schedule_v1.npz"):
        assert command(f"check grid.obj {ROOT / 'tests' / 'saved' / name}")[0] == 0
        assert Coloring.load(ROOT / "tests" / "saved" / name, of="hinges").sizes.sum() == 8
    assert command("color grid.obj --of edges --of hinges --pin 0 --renumber -o again.bin")[0] == 0
    assert Path("again.bin").read_bytes()[:12] == b"colorswp\1\0\0\0"


@pytest.mark.parametrize(
    "flags", ["--of edges", "--of edges --renumber", "--bending --renumber", "--distance 2"]
)
def test_pins_and_distance_are_saved_for_check(command, flags):
    hub = np.bincount(load("sheet.obj").edges.ravel()).argmax()
    assert command(f"color sheet.obj {flags} --pin {hub} -o pinned.json")[0] == 0
    code, out, _ = command("check sheet.obj pinned.json")
    assert (code, "1 pin" in out, "distance 2" in out) == (0, True, "distance" in flags)


def test_check_takes_what_a_bare_file_cant_hold(command):
    np.save("plain.npy", color(load("sheet.obj")).colors)
    assert command("check sheet.obj plain.npy --distance 2")[0] == 1
    assert command("color sheet.obj --of edges --pin top -o pinned.npy")[0] == 0
    assert command("check sheet.obj pinned.npy --of edges")[0] == 1
    assert command("check sheet.obj pinned.npy --of edges --pin top")[0] == 0


def test_the_summary_says_how_full_a_launch_is_and_what_to_change(command):
    save(solid := tetrahedra(400), "solid.vtu")
    plain, clustered = (color_constraints(solid.cells, cluster=size, balance=None) for size in (None, 8))
    out = command("color solid.vtu --of cells")[1]
    assert f"--cluster 8 gives {clustered.num_colors} colors" in out
    assert f"A launch of {round(len(solid.cells) / plain.num_colors)} cells" in out
    for hardware in ("cpu", "gpu"):
        out = command(f"color solid.vtu --of cells --for {hardware} -o {hardware}.npz")[1]
        assert Coloring.load(f"{hardware}.npz").num_colors < 0.7 * plain.num_colors
        assert "In threads" in out and ("Add --renumber" in out) == (hardware == "cpu")
    assert (
        "20 colors: the most allowed, which leaves an overflow"
        in command("color solid.vtu --of cells --max-colors 20")[1]
    )


def test_algorithms_are_compared_side_by_side(command):
    line = "color sheet.obj --effort fast --algorithm natural --algorithm dsatur"
    rows = json.loads(command(f"{line} --json --plot both.png")[1])
    expected = {
        name: color(load("sheet.obj"), algorithm=name, effort="fast") for name in ("natural", "dsatur")
    }
    assert {row["algorithm"]: row["sizes"] for row in rows} == {
        k: c.sizes.tolist() for k, c in expected.items()
    }
    assert [row.split()[1] for row in command(line)[1].splitlines()[1:]] == list(expected)
    assert Image.open("both.png").width > 1000


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--of edges --of hinges -o x.csv", ".csv can't go with several"),
        ("--of edges --of hinges --plot x.png", "show one --of"),
        ("--of edges --of cells -o x.npz", "has no cells"),
        ("--algorithm mcs --algorithm greedy -o x.npz", "only compared"),
        ("--of edges --distance 2", "--distance goes with"),
        ("--of edges --cluster many", "or auto"),
        ("--pin 900", "out of range"),
        ("-o mine.bin", "not colorsweep's"),
        ("-o x.h", "add -o with a .bin"),
    ],
)
def test_flags_that_dont_fit_are_refused_and_nothing_is_written(command, flags, cause):
    Path("mine.h").write_text("int mine;\n")
    code, _, errors = command(f"color sheet.obj {flags}")
    assert code == 2 and cause in errors[-1]
    assert sorted(path.name for path in Path().iterdir()) == ["mine.h", "sheet.obj"]
