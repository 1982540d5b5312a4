"""simulate sews a garment, lets it settle, and only then plays the collider."""

import itertools
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

from colorsweep.meshes import Mesh, load, save
from colorsweep.solver import load_simulation
from colorsweep.solver.base import save_with_record
from colorsweep.solver.loading import load_with_record

from ..samples import G
from .garments import COLUMNS, COUNT, STRIDE, hips, save_walk, skirt, walk
from .test_resume import contents, ctrl_c  # noqa: F401

LINE = "simulate skirt.obj --collider walk --collider-fps 20"
WALK_FRAMES = 18  # Six steps between poses, of three frames each.
SEWING_FRAMES = 28  # Panels 0.34 m apart close with an acceleration of g in sqrt(6 * 0.34 / g) = 0.456 s.


@pytest.fixture(autouse=True)
def garment(command):
    save(skirt(), "skirt.obj")
    save(hips(), "hips.obj")
    save_walk(Path("walk"))


def gaps(points):
    return np.linalg.norm(np.subtract(*points[skirt().lines.T]), axis=1)


def usd_points(path, name):
    from pxr import Usd, UsdGeom

    stage = Usd.Stage.Open(path)
    points = UsdGeom.Mesh.Get(stage, f"/simulation/{name}").GetPointsAttr()
    return np.array([points.Get(time) for time in points.GetTimeSamples()])


def test_one_command_sews_settles_and_plays(command):
    code, out, notes = command(f"{LINE} --with-preroll --with-collider -o a.npz -o a.usda")
    assert (code, notes) == (0, [])
    assert "10 stitches from its lines, the pattern from its UVs" in out
    assert re.search(rf"at 1 mm\nsewed for {SEWING_FRAMES} frames .* until at rest, then played 0.30 s", out)
    assert ", 0 crossings" in out
    saved = np.load("a.npz")
    frames, preroll = saved["positions"], int(saved["preroll"])
    assert len(frames) == preroll + WALK_FRAMES + 1
    assert np.array_equal(frames[0], skirt().points)

    # The panels keep their height until they meet the hips, where gravity would have taken them 7 cm down.
    assert abs(frames[7, :, 1].mean() - frames[0, :, 1].mean()) < 0.02 * G * (7 / 60) ** 2 / 2
    assert gaps(frames[SEWING_FRAMES]).max() < 0.005
    assert frames[preroll, :, 1].mean() < frames[SEWING_FRAMES, :, 1].mean() - 0.01
    assert np.abs(frames[preroll] - frames[preroll - 1]).mean() * 60 < 0.02
    assert (frames[-1] - frames[preroll]).mean(axis=0) == pytest.approx(STRIDE, abs=0.015)

    body = usd_points("a.usda", "collider_0")
    assert np.allclose(body[: preroll + 1], hips().points, atol=1e-6)
    assert np.allclose(body[preroll::3], walk(), atol=1e-6)

    # By default the outputs start where the collider does.
    assert command(f"{LINE} --frames 4 --with-collider -o b.npz -o b.usda")[0] == 0
    assert np.array_equal(np.load("b.npz")["positions"], frames[preroll : preroll + 5])
    assert np.array_equal(usd_points("b.usda", "collider_0"), body[preroll : preroll + 5])


def test_the_gif_shows_the_collider_in_its_poses(command):
    from PIL import Image

    assert command(f"{LINE} --fps 20 --settle 0.1 -o a.gif")[0] == 0
    columns = []
    with Image.open("a.gif") as gif:
        for frame in (0, gif.n_frames - 1):
            gif.seek(frame)
            pixels = np.asarray(gif.convert("RGB"), int)
            is_gray = (np.ptp(pixels, axis=2) == 0) & (pixels[:, :, 0] < 250)
            columns.append(np.nonzero(is_gray)[1].mean())
    assert columns[1] > columns[0] + 30


def test_a_run_resumes_in_every_phase(command, ctrl_c):  # noqa: F811
    line = f"{LINE} --fps 30 --wind 0.5,0,0"
    out = command(f"{line} --with-preroll -o a.npz")[1]
    sewing, settling = (int(re.search(rf"{verb} for (\d+)", out)[1]) for verb in ("sewed", "settled"))
    # It stops while it sews, when it is sewn, just before it is at rest, at rest, and while the hips move.
    stops = [3, sewing, sewing + settling - 1, sewing + settling, sewing + settling + 2]
    ctrl_c(*stops)
    for number, stop in enumerate(stops):
        code, _, notes = command(f"{line} --checkpoint c.npz -o b.npz" + " --resume c.npz" * (number > 0))
        is_in_preroll = stop < sewing + settling
        assert (code, "of the pre-roll" in notes[-1]) == (130, is_in_preroll)
        assert len(np.load("b.npz")["positions"]) == stop + 1 - (0 if is_in_preroll else sewing + settling)
        assert load_simulation("c.npz").wind.any() == (stop == stops[-1])
    assert command(f"{line} --resume c.npz --with-preroll -o b.npz")[0] == 0
    assert contents("b.npz") == contents("a.npz")
    assert "has 2 frames already" in command(f"{line} --resume c.npz --frames 1")[2][0]


def test_a_run_of_an_earlier_release_gets_none_of_this(command):
    """Its lines were springs, it had no self-collision, and it ended after 120 frames."""
    line = "simulate skirt.obj --collider walk --collider-fps 1 --pin top --substeps 60 --stretch 5"
    assert command(f"{line} --sew none --frames 120 -o a.npz")[0] == 0
    assert command(f"{line} --sew none --frames 2 --checkpoint c.npz")[0] == 0
    sim, record = load_with_record(Path("c.npz"), "cpu")
    del record["dressing"], record["flags"]["--sew"]
    save_with_record(sim, "c.npz", record)
    assert command(f"{line} --resume c.npz --checkpoint c.npz --frames 3")[0] == 0
    code, out, _ = command(f"{line} --resume c.npz -o b.npz")
    assert (code, "stitch" in out, contents("b.npz")) == (0, False, contents("a.npz"))


def test_on_a_still_figure_the_frames_show_the_sewing(command):
    assert command("simulate skirt.obj --collider hips.obj --frames 30 -o a.npz")[0] == 0
    frames = np.load("a.npz")["positions"]
    assert (len(frames), np.array_equal(frames[0], skirt().points)) == (31, True)
    assert gaps(frames[-1]).max() < 0.005


def num_border_sides(mesh):
    sides = np.sort(np.column_stack([mesh.triangles.ravel(), np.roll(mesh.triangles, 1, axis=1).ravel()]))
    return np.count_nonzero(np.unique(sides, axis=0, return_counts=True)[1] == 1)


def test_the_outputs_show_no_crack_in_a_closed_seam(command):
    outputs = "-o a.obj -o a.usda -o a.pvd -o a.gif --fields --show strain"
    assert command(f"{LINE} --fps 20 --frames 1 {outputs}")[0] == 0
    for name in ("a.obj", "a.usda", "a_frames/00001.vtu"):
        with warnings.catch_warnings(action="ignore"):  # USD's curves are left out.
            mesh = load(name)
        # Only the waist and the hem are left open. Each has the sides of two panels and of two seams.
        assert num_border_sides(mesh) == 2 * (2 * (COLUMNS - 1) + 2)
        assert np.array_equal(mesh.faces[: len(skirt().faces)], skirt().faces)
        assert np.ptp(mesh.uvs, axis=1).max() < 0.15  # No face spans two islands of the texture.
    assert command("simulate skirt.obj --collider hips.obj --frames 3 -o b.obj -o b.gif")[0] == 0
    assert np.array_equal(load("b.obj").faces, skirt().faces)


def test_a_table_sews_to_points_on_edges_in_place_of_the_lines(command):
    # Each front vertex but the top ones is sewn a quarter of the way up an edge of the back.
    front = skirt().lines[:-2, 0]
    rows = np.column_stack([front, front + COUNT, front + COUNT + COLUMNS])
    Path("s.csv").write_text("vertex,start,end,along\n" + "".join(f"{a},{b},{c},0.25\n" for a, b, c in rows))
    line = "simulate skirt.obj --stitches s.csv --pin none --frames"
    code, out, _ = command(f"{line} 40 -o a.npz --checkpoint c.npz")
    assert (code, "10 stitches from s.csv and its lines" in out) == (0, True)
    vertex, start, end = np.load("a.npz")["positions"][-1][rows.T]
    misses = np.linalg.norm(vertex - (0.75 * start + 0.25 * end), axis=1)
    assert np.median(misses) < 0.1 * np.median(np.linalg.norm(vertex - start, axis=1))
    Path("s.csv").write_text(Path("s.csv").read_text().replace("0.25", "0.3"))
    assert "another --stitches" in command(f"{line} 41 --resume c.npz")[2][0]


@pytest.mark.parametrize(
    ("flags", "is_sewn", "thickness"),
    [
        ("--collider hips.obj", True, 0.001),
        ("--collider hips.obj --self-collision none", True, None),
        ("--collider hips.obj --self-collision 0.003", True, 0.003),
        ("--collider hips.obj --sew none", False, None),
        ("--sew", True, None),
        ("--sphere", False, None),
    ],
)
def test_what_is_sewn_and_collides_with_itself(command, flags, is_sewn, thickness):
    code, out, _ = command(f"simulate skirt.obj {flags} --frames 0 --checkpoint c.npz")
    assert (code, "stitches" in out, load_simulation("c.npz").self_collision) == (0, is_sewn, thickness)


def test_ropes_are_not_taken_for_stitches(command):
    mesh = skirt()
    save(Mesh([*mesh.points, [0, 1.5, 0]], faces=mesh.faces, lines=[[0, 2 * COUNT], [0, COUNT]]), "a.obj")
    assert "stitch" not in command("simulate a.obj --collider hips.obj --frames 0")[1]


def mass_with_uvs(command, uvs, flags=""):
    """Returns the skirt's mass over that of its own shape, and the command's notes."""
    mesh = skirt()
    mesh.uvs = uvs(mesh.uvs.copy())
    save(mesh, "a.obj")
    code, _, notes = command(f"simulate a.obj --collider hips.obj{flags} --frames 0 --checkpoint c.npz")
    area = 2 * 0.25 * (0.29 + 0.18)  # Of two trapezoids.
    return (load_simulation("c.npz").model.masses.sum() / (0.2 * area) if code == 0 else None), notes


def with_larger_back(uvs):
    uvs[len(uvs) // 2 :] *= 1.1
    return uvs


@pytest.mark.parametrize(
    ("uvs", "flags", "mass", "note"),
    [
        (lambda uvs: uvs * [1.02, 1], "", 1.02, ""),
        (lambda uvs: uvs * 1000, "", 1, ""),
        (lambda uvs: uvs * 0.97, "", 1, ""),
        (lambda uvs: uvs * [-0.37, 0.37], "", 1, ""),
        (lambda uvs: uvs * [1.3, 1], "", 1, "they distort it by 14%"),
        (with_larger_back, "", 1, "they change the size of a panel by 5%"),
        (lambda uvs: uvs * [1, 0], "", 1, "some faces have no area"),
        (lambda uvs: uvs * [1.3, 1], " --pattern uv", 1.3, ""),
        (lambda uvs: uvs * [1.02, 1], " --pattern none", 1, ""),
        (lambda uvs: uvs * 900, " --pattern 0.001", 0.81, ""),
        (lambda uvs: uvs * 1000, " --pattern uv", None, "such as --pattern 0.001"),
        (lambda uvs: None, " --pattern uv", None, "needs UVs"),
    ],
)
def test_only_a_true_pattern_is_the_rest_shape(command, uvs, flags, mass, note):
    found, notes = mass_with_uvs(command, uvs, flags)
    assert found == (mass and pytest.approx(mass, rel=2e-3))
    assert [note in each for each in notes] == [True] * bool(note)


def test_the_warp_runs_up_a_pattern_that_lies_either_way(command):
    results = []
    for order in ([0, 1], [1, 0]):
        mesh = skirt()
        mesh.uvs = mesh.uvs[:, :, order]
        save(mesh, "a.obj")
        flags = "--pattern uv --fabric 200,10,10 --pin top --frames 5"
        assert command(f"simulate a.obj {flags} -o a.npz")[0] == 0
        results.append(np.load("a.npz")["positions"][-1])
    assert command(f"simulate a.obj {flags} --grain 0,1,0 -o a.npz")[0] == 0
    assert np.allclose(results, np.load("a.npz")["positions"][-1], atol=1e-5)


def test_a_garment_that_nothing_holds_up_is_noted(command):
    save(Mesh(hips().points + np.array([5, 0, 0]), faces=hips().faces), "far.obj")
    code, out, notes = command("simulate skirt.obj --collider far.obj --fps 10 --frames 32")
    assert (code, "until at rest" in out) == (0, False)
    assert "check that something holds it up" in notes[0]


def test_a_long_run_logs_its_time_left(command, monkeypatch):
    clock = itertools.count(step=6)  # Each frame takes 6 s.
    monkeypatch.setattr("colorsweep.cli.progress.time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    assert command("simulate skirt.obj --sew 0.1 --frames 21")[2] == [
        "colorsweep: sewing, frame 3 of 21: about 2 min left",
        "colorsweep: simulating, frame 7 of 21: about 84 s left",
        "colorsweep: simulating, frame 14 of 21: about 42 s left",
    ]


def test_a_plain_run_plays_a_long_animation_to_its_end(command):
    line = "simulate skirt.obj --sew none --pin top --solver xpbd --substeps 40 --stretch 5 --collider walk"
    assert "130 frames of" in command(f"{line} --fps 65 --collider-fps 3")[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stitches s.csv", "s.csv, line 3: vertex 70 is outside the mesh, whose vertices are 0 to 69"),
        ("--stitches s.csv --sew none", "--stitches does not go with --sew none"),
        ("--stitches s.npz -o s.npz", "s.npz: this is the input"),
        ("--collider walk -o walk/hips_9.obj", "hips_9.obj: this is the input"),
        ("--collider walk/hips_8.obj walk/hips_9.obj", "--collider takes one name"),
        ("--collider hips.obj --collider-fps 24", "--collider-fps needs"),
        ("--collider walk --collider-fps 0", "--collider-fps must be positive"),
        ("--collider walk --with-collider -o a.npz", "--with-collider needs -o with a .usd"),
        ("--with-collider -o a.usda", "--with-collider needs a --collider"),
        ("--sew -1", "--sew takes a positive number"),
        ("--settle --static", "--settle does not go with --static"),
        ("--pattern flat", "--pattern takes auto, uv"),
    ],
)
def test_bad_input_is_named_before_a_solver_is_made(command, monkeypatch, flags, message):
    monkeypatch.delattr("colorsweep.cli.stepping.Method.make_solver")
    for name in ("s.csv", "s.npz"):
        Path(name).write_text("vertex,start,end,along\n0,35,42,0.5\n7,42,70,0.5\n")
    code, out, (error,) = command(f"simulate skirt.obj {flags}")
    assert (code, out, message in error) == (2, "", True), error


def test_saved_frames_are_a_collider(command):
    from colorsweep.meshes.animated import load_animation

    assert command("simulate skirt.obj --sew --frames 3 --fps 30 -o a.npz -o a.pvd")[0] == 0
    frames = np.load("a.npz")["positions"]
    for name, fps in (("a.npz", 1), ("a_frames", 30)):
        animation = load_animation(Path(name), fps, None)
        assert animation.seconds == pytest.approx(0.1)
        assert np.allclose(animation.points_at(2 / 30), frames[2], atol=1e-3)
        assert np.array_equal(animation.mesh.triangles, skirt().triangles)


def test_welding_takes_a_tolerance_and_check_remembers_it(command):
    mesh = skirt(with_lines=False)
    mesh.points[:, 2] = np.where(np.isin(np.arange(2 * COUNT), skirt().lines), 1e-3, 1) * mesh.points[:, 2]
    save(mesh, "a.obj")
    assert "70 vertices" in command("color --weld a.obj")[1]
    assert "60 vertices" in command("simulate --weld 0.001 a.obj --frames 0 -o b.obj")[1]
    assert load("b.obj").num_nodes == 60
    assert command("color a.obj --weld 1e-3 -o c.npz -o c.json -o c.csv")[0] == 0
    for arguments in ("c.npz", "c.json", "c.csv --weld 0.001"):
        assert "among 60 vertices" in command(f"check a.obj {arguments}")[1]
    assert "would collapse it" in command("color a.obj --weld 1")[2][0]
    assert "--weld takes a distance" in command("color a.obj --weld -1")[2][0]
