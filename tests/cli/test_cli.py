import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from colorsweep.meshes import Mesh, beam, grid, load, save
from colorsweep.plots.palette import palette

from ..samples import crumpled

INPUTS = Path(__file__).parent.with_name("inputs")


def test_help_loads_no_numba(python):
    code = "import sys; from colorsweep.cli import main; main(['--help']); print('numba' in sys.modules)"
    assert python(code).endswith("False")


@pytest.mark.slow
def test_only_the_first_run_says_that_it_compiles(python, tmp_path):
    code = f"""
import sys
from colorsweep.cli import main
sys.stderr = sys.stdout
main(["color", {str(INPUTS / "obj_uv_seam.obj")!r}])
"""
    first, second = (python(code, NUMBA_CACHE_DIR=tmp_path / "cache") for _ in range(2))
    assert first.count("compiling") == 1
    assert "compiling" not in second
    assert "3 colors: optimal" in second


def test_a_command_says_once_that_it_compiles_whatever_ran_before(capsys):
    import numba

    from colorsweep.cli import main
    from colorsweep.cli.terminal import announce_compiling

    def notes_on_compiling():
        capsys.readouterr()
        numba.njit(lambda: 0)()
        return capsys.readouterr().err.count("compiling")

    for _ in range(3):
        main(["color", "missing.obj"])
    announce_compiling()
    assert [notes_on_compiling(), notes_on_compiling()] == [1, 0]
    main(["color", "missing.obj"])
    assert notes_on_compiling() == 0


def test_cuda_with_no_gpu_is_an_error(python):
    code = """
import sys
from colorsweep.cli import main
sys.stderr = sys.stdout
print(main(["simulate", "any.obj", "--device", "cuda"]), main(["info"]))
"""
    lines = python(code, CUDA_VISIBLE_DEVICES="").splitlines()
    assert lines[0].startswith("colorsweep: CUDA")
    assert "unavailable" in lines[-2]
    assert lines[-1] == "2 0"


@pytest.mark.parametrize(
    "flags", ["", " --bending", " --of edges", " --of faces", " --of hinges", " --cluster 4 --of faces"]
)
def test_color_saves_draws_and_checks(command, flags):
    code, out, _ = command(f"color sheet.obj -o c.npz --plot c.png --json{flags}")
    report, stored = json.loads(out), dict(np.load("c.npz"))
    assert code == 0
    assert list(report) == ["items", "colors", "lower_bound", "ratio", "sizes", "seconds"]
    assert np.bincount(stored["colors"]).tolist() == report["sizes"] == np.diff(stored["offsets"]).tolist()
    assert stored["format_version"] == 1
    if "--of" in flags:
        assert np.array_equal(stored["elements"], getattr(load("sheet.obj"), flags.split()[-1]))
    assert command("check sheet.obj c.npz")[0] == 0

    # Each group's hue must cover a fair part of the mesh, on the picture's left half.
    picture = np.array(Image.open("c.png").convert("RGB"), float)[::4, :700:4].reshape(-1, 3) + 1
    for shade in palette(min(report["colors"], 7)) * 255 + 1:
        cosines = picture @ shade / np.linalg.norm(picture, axis=1) / np.linalg.norm(shade)
        assert (cosines > 0.999).mean() > 0.005


def test_check_names_conflicts_in_anyones_coloring(command):
    shutil.copy(INPUTS / "obj_uv_seam.obj", "square.obj")
    np.savetxt("theirs.txt", [10, 20, 30, 20])
    assert command("check square.obj theirs.txt")[0] == 0
    code, out, _ = command("check square.obj theirs.txt --bending")
    assert code == 1
    assert "vertices 1 and 3 both have color 20" in out


def test_simulate_writes_each_kind_of_file(command):
    assert (
        command("simulate sheet.obj --frames 12 --pin 3,5 --stretch 100 -o a.npz -o a.obj -o a.gif")[0] == 0
    )
    positions, rest = np.load("a.npz")["positions"], load("sheet.obj").points
    assert positions.shape == (13, 200, 3)
    assert np.array_equal(positions[0], rest)
    assert np.array_equal(positions[-1, [3, 5]], rest[[3, 5]])
    assert positions[-1, :, 1].mean() < rest[:, 1].mean() - 0.001
    assert np.array_equal(load("a.obj").points, positions[-1])
    assert Image.open("a.gif").n_frames == 13


@pytest.mark.parametrize("scale", [1e-7, 1e6])
def test_a_mesh_that_is_unlikely_to_be_in_meters_is_shown_at_one_meter(command, scale):
    mesh = crumpled(8)
    mesh.points = mesh.points / np.ptp(mesh.points, axis=0).max()
    save(mesh, "unit.obj")
    save(Mesh((mesh.points + 3) * scale, faces=mesh.faces), "scaled.obj")
    for name in ("unit", "scaled"):
        command(f"simulate {name}.obj --frames 10 --pin corners -o {name}.npz")
    assert np.allclose(
        np.load("scaled.npz")["positions"] / scale - 3, np.load("unit.npz")["positions"], atol=1e-3
    )


@pytest.mark.slow_cases("vbd")
@pytest.mark.parametrize("solver", ["xpbd", "vbd"])
def test_a_volume_mesh_is_colored_drawn_and_simulated(command, solver):
    import meshio

    bar = beam(3, 9, 3)
    meshio.Mesh(bar.points, [("tetra", bar.cells)]).write("bar.vtk")
    assert command("color bar.vtk --of cells --plot bar.png")[0] == 0
    flags = f"--solver {solver} --young 2e5 --poisson 0 --damping 30 --substeps 60 --frames 40"
    assert command(f"simulate bar.vtk {flags} -o a.npz -o a.obj -o a.gif")[0] == 0
    assert -np.load("a.npz")["positions"][-1, :, 1].min() == pytest.approx(9810 / 4e5, rel=0.1)
    assert len(load("a.obj").faces) == 2 * 2 * (4 + 16 + 16)
    assert "does not apply to a solid" in command("simulate bar.vtk --bend 1")[2][0]


def test_simulate_says_when_a_piece_has_no_pin(command):
    shutil.copy(INPUTS / "obj_coincident_panels.obj", "panels.obj")
    assert "no pin holds 1 of the mesh's 2" in command("simulate panels.obj --pin 0 --frames 1")[2][1]
    assert command("simulate panels.obj --pin 0,4 --frames 1")[2][1:] == []


def test_simulate_says_how_true_its_material_is(command, notes_of_softness):
    """Hung from its top, a sheet stretches most there: by its weight over its modulus, 2 / 3**0.5 stretch."""
    save(grid(16), "a.obj")
    line, strains = "simulate a.obj --stretch 200 --damping 40 --frames 30", {}
    for flags in (
        "--solver xpbd --substeps 4",
        "--solver xpbd",
        "--solver implicit",
        "--tolerance 1e-4",
        "--static",
    ):
        code, out, notes = command(f"{line} {flags} -o a.npz")
        error, strains[flags] = map(float, re.search(r"error (\S+), largest strain (\S+)%", out).groups())
        is_soft = "--substeps" in flags
        assert (code, error > 1, len(notes)) == (0, is_soft, is_soft)
        assert not is_soft or re.search("times too soft; use --substeps auto.* --solver implicit", notes[0])
    assert notes_of_softness.pop()
    assert len(np.load("a.npz")["positions"]) == 2
    assert strains.pop("--solver xpbd --substeps 4") > 3
    assert list(strains.values()) == pytest.approx([100 * 0.2 * 9.81 / (400 / 3**0.5)] * 4, rel=0.35)


def test_simulate_lands_on_obstacles_given_in_the_files_units(command):
    sheet = load("sheet.obj")
    points = 10 * sheet.points + [0, 0, 5]
    save(Mesh(points, faces=sheet.faces), "big.obj")
    middle = points.mean(axis=0) - [0, 0, 4]
    ball = " ".join(map(str, middle))
    line = f"simulate big.obj --up z --scale 0.1 --sphere {ball} 2 --ground -1 --frames 50"
    assert command(f"{line} -o a.npz")[0] == 0
    last = np.load("a.npz")["positions"][-1]
    assert -1 < last[:, 2].min() < -0.8
    assert 2 < np.linalg.norm(last - middle, axis=1).min() < 2.2
    line = "simulate --ground --sphere --self-collision big.obj --up z --scale 0.1 --frames 30"
    assert command(f"{line} -o a.gif -o a.npz")[0] == 0
    radius = np.ptp(points, axis=0).max() / 4
    center = (points.min(axis=0) + points.max(axis=0)) / 2 - [0, 0, 1.2 * radius]
    last = np.load("a.npz")["positions"][-1]
    assert radius < np.linalg.norm(last - center, axis=1).min() < radius + 0.1
    assert last[:, 2].max() > center[2] + radius > 4.3 > last[:, 2].mean()


def test_simulate_with_z_up_falls_along_z(command):
    command("simulate sheet.obj --frames 6 --pin none --up z --scale 1 --damping 0 -o a.npz")
    positions = np.load("a.npz")["positions"]
    assert np.allclose(positions[-1] - positions[0], [0, 0, -9.81 * 0.1**2 / 2], atol=2e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("color missing.obj", "missing.obj: No such file"),
        ("color cut.obj -o a.npz", "cut.obj, line 6: face with fewer than 3"),
        ("color \x1b[31m.obj", r"\x1b[31m.obj"),
        ("color sheet.obj -o nowhere/a.npz", "nowhere/a.npz: No such file"),
        ("color sheet.obj -o a.npz --plot a.exe", "must end in .png"),
        ("color sheet.obj --balance 0.5", "at least 1"),
        ("color sheet.obj --of cells", "has no cells"),
        ("color sheet.obj --of edges --bending", "--of hinges"),
        ("color sheet.obj --algorithm magic", "'magic' is not one of"),
        ("color sheet.obj cut.obj -o a.npz", "put {name} in"),
        ("color sheet.obj cut.obj --seed -1", "--seed must be at least 0"),
        ("color sheet.obj --max-nodes 199", "limit of 199"),
        ("color edges.csv -o edges.csv", "never overwritten"),
        ("color edges.csv -o a.npz -o a.ply", "no positions"),
        ("simulate sheet.obj --sphere 1,2", "X,Y,Z,RADIUS"),
        ("simulate sheet.obj --self-collision 0", "must be positive"),
        ("simulate sheet.obj --static --pin none -o a.obj", "nothing holds"),
        ("simulate sheet.obj --static --solver vbd", "--static needs --solver implicit"),
        ("simulate sheet.obj --static --self-collision", "does not go with --static"),
        ("simulate sheet.obj --tolerance 2", "must be below 1"),
        ("simulate sheet.obj --solver implicit --iterations 3", "--iterations is for xpbd and vbd"),
        ("simulate sheet.obj --iterations 3 --tolerance 0.1", "--iterations is for xpbd and vbd"),
        ("simulate sheet.obj --solver xpbd --stretch 1e12", "use --solver implicit, check --scale"),
        ("simulate sheet.obj --up z --fabric denim", "such as --grain 1,0,0"),
        ("simulate sheet.obj --substeps many", "whole number or auto"),
        ("simulate edges.csv", "no positions"),
        ("check sheet.obj short.npy", "short.npy: there are 3 colors for 200 items"),
        ("check sheet.obj broken.npz", "broken.npz: not a NumPy file"),
        ("simulate sheet.obj -o ./sheet.obj", "never overwritten"),
        ("simulate sheet.obj --pin 200 -o a.npz", "index 200 is out of range"),
        ("simulate sheet.obj --stretch 1e-9 --frames 900", "blew up"),
        ("simulate sheet.obj --show strain -o a.npz", "add -o with a .gif"),
        ("simulate sheet.obj --fields -o a.gif", "--fields needs -o"),
        ("simulate sheet.obj --wind 1,2", "--wind takes X,Y,Z"),
        ("simulate sheet.obj --wind inf,0,0", "must be finite"),
        ("simulate sheet.obj --grain up", "X,Y,Z or uv"),
        ("simulate sheet.obj --fabric 1,2,3 --stretch 4", "does not go with --fabric"),
        ("simulate sheet.obj --checkpoint c.obj", "must end in .npz"),
        ("simulate sheet.obj --checkpoint a.npz -o ./a.npz", "a file each"),
        ("simulate sheet.obj --checkpoint c.npz --static", "--checkpoint does not go with --static"),
        ("simulate sheet.obj --resume broken.npz -o broken.npz", "never overwritten"),
        ("simulate sheet.obj --resume broken.npz -o a.npz", "broken.npz: not a NumPy file"),
        ("simulate sheet.obj --resume gone.npz", "gone.npz: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(command, line, message):
    shutil.copy(INPUTS / "obj_truncated.obj", "cut.obj")
    Path("edges.csv").write_text("0,1\n")
    np.save("short.npy", [0, 1, 2])
    Path("broken.npz").write_bytes(b"PK\3\4 and no more")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, out, err = command(line)
    assert (code, out, len(err)) == (2, "", 1)
    assert message in err[0]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
