"""simulate --checkpoint and --resume, Ctrl-C, and what a blow-up leaves."""

import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from colorsweep.meshes import load, save
from colorsweep.solver import XPBD, cloth, load_simulation
from colorsweep.solver.checkpoints.checkpoint import FORMAT_VERSION
from colorsweep.solver.xpbd.plan import XpbdPlan

from ..samples import delaunay, sheet, stepped
from .test_colliders import RISING, TABLE

SAVED = Path(__file__).parent.with_name("saved")
LINE = "simulate sheet.obj --solver xpbd --substeps 120 --stretch 5 --frames 6"


def contents(*names):
    return [
        {key: array.tobytes() for key, array in np.load(name).items()}
        if "npz" in name
        else Path(name).read_bytes()
        for name in names
    ]


@pytest.fixture
def ctrl_c(monkeypatch):
    """Presses it in the middle of these steps, counted from 1."""

    def press(*steps):
        advance, taken = XpbdPlan.advance, []

        def interrupted(plan, dt):
            taken.append(dt)
            for _ in range(steps.count(len(taken))):
                signal.raise_signal(signal.SIGINT)
            advance(plan, dt)

        monkeypatch.setattr(XpbdPlan, "advance", interrupted)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    yield press
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.slow_cases("solver vbd", "solver implicit")
@pytest.mark.parametrize("flags", ["--up z --damping 3", "--solver vbd", "--solver implicit"])
def test_a_resumed_run_writes_what_an_unbroken_one_does(command, flags):
    line = f"simulate sheet.obj {flags} --frames"
    ending = command(f"{line} 4 -o a.npz -o a.obj")[1].splitlines()[2]
    assert command(f"{line} 0 --checkpoint c.npz")[0] == 0
    assert command(f"{line} 2 --resume c.npz --checkpoint c.npz")[0] == 0
    for work in ("2 more frames", "0 more frames"):
        code, out, _ = command(f"{line} 4 --resume c.npz --checkpoint c.npz -o b.npz -o b.obj")
        assert (code, work in out, ending in out) == (0, True, True)
        assert contents("b.npz", "b.obj") == contents("a.npz", "a.obj")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_that_any_release_saved_goes_on(command, version):
    """The samples are from this line with `--frames 3 --checkpoint`. The second has `--solver xpbd` too."""
    line = f"simulate {SAVED / 'checkpoint_run.obj'} --substeps 12 --stretch 5 --pin top --sphere"
    sample = SAVED / f"checkpoint_v{version}_run.npz"
    assert command(f"{line} --frames 3 -o saved.npz --resume {sample}")[0] == 0
    code, out, _ = command(f"{line} --frames 6 -o resumed.npz --resume {sample} --checkpoint c.npz")
    assert (code, "XPBD" in out, "3 more frames of 12 substeps" in out) == (0, True, True)
    saved, resumed = (np.load(name)["positions"] for name in ("saved.npz", "resumed.npz"))
    sim = load_simulation(sample)
    before = sim.positions
    motion = stepped(sim, 3) - before
    assert np.abs(motion).max() > 1e-3
    assert np.array_equal(resumed[:4], saved)
    assert resumed[6] - resumed[3] == pytest.approx(motion, abs=1e-6)
    assert np.load("c.npz")["format_version"] == FORMAT_VERSION
    assert vars(sim).keys() == {"_runner"}


def test_an_earlier_releases_run_keeps_that_releases_defaults(command):
    """The sample is from this line with `--frames 3 --checkpoint`, when every mesh was made 1 m across."""
    napkin = load(SAVED / "checkpoint_run.obj")
    napkin.points = napkin.points / 4
    save(napkin, "napkin.obj")
    line = "simulate napkin.obj --pin corners"
    shutil.copy(SAVED / "checkpoint_v1_napkin.npz", "c.npz")
    for frames in (4, 5):  # The second goes on from the checkpoint that the first wrote.
        code, out, _ = command(f"{line} --frames {frames} --resume c.npz --checkpoint c.npz -o a.npz")
        assert code == 0
        assert re.search(r"1 m across \(rescaled from 0.25 units.*\nXPBD.* of 10 substeps", out)
    assert not load_simulation("c.npz").model.parts[0].is_plate
    assert np.load("a.npz")["positions"][-1] == pytest.approx(napkin.points, abs=0.005)
    for flag in ("--substeps auto", "--scale 1.0"):
        assert f"but this run has {flag}" in command(f"{line} {flag} --resume c.npz")[2][0]


def test_a_resumed_run_keeps_what_was_chosen_for_it(command, monkeypatch):
    save(sheet(4, 0.5, 0), "a.obj")
    assert command("simulate a.obj --frames 1 --checkpoint c.npz")[0] == 0
    monkeypatch.setattr("colorsweep.solver.simulation.quickest_method", lambda *_: "Implicit")
    for flags in ("--frames 2", "--frames 2 --solver xpbd --substeps auto --dtype float32 --scale 1"):
        code, out, _ = command(f"simulate a.obj {flags} --resume c.npz")
        assert (code, "0.5 m across" in out, "XPBD" in out) == (0, True, True)


@pytest.mark.parametrize("wait", [0, 3])
def test_a_collider_goes_on_from_its_pose(command, ctrl_c, wait):
    """With a wait, it is still for all of the first run."""
    save(sheet(5, 1, 0.052), "cloth.obj")
    poses = np.concatenate([RISING[[0] * wait], RISING])
    np.savez("table.npz", positions=poses, faces=TABLE.faces)
    line = "simulate cloth.obj --collider table.npz --frames"
    command(f"{line} 7 -o a.npz")
    command(f"{line} 2 --checkpoint c.npz")
    ctrl_c(2)
    assert command(f"{line} 7 --resume c.npz --checkpoint c.npz -o b.gif")[0] == 130
    assert command(f"{line} 7 --resume c.npz -o b.npz")[0] == 0
    assert contents("a.npz") == contents("b.npz")
    np.savez("table.npz", positions=poses + 0.1, faces=TABLE.faces)
    assert "another --collider" in command(f"{line} 7 --resume c.npz")[2][0]


def test_ctrl_c_keeps_the_frames_and_says_how_to_go_on(command, ctrl_c):
    command(f"{LINE} -o whole.npz")
    ctrl_c(3)
    code, out, err = command(f"{LINE} -o a.npz -o a.pvd")
    assert code == 130 and "wrote a.npz, a.pvd, a.checkpoint.npz" in out
    assert re.search("after frame 3 of 6.*--resume a.checkpoint.npz$", err[-1])
    assert np.array_equal(np.load("a.npz")["positions"], np.load("whole.npz")["positions"][:4])
    assert len(list(Path("a_frames").iterdir())) == 4
    assert command(f"{LINE} -o a.npz --resume a.checkpoint.npz")[0] == 0
    assert contents("a.npz") == contents("whole.npz")


def test_a_run_that_kept_only_its_last_frame_resumes_to_that(command, ctrl_c):
    command(f"{LINE} -o whole.obj")
    ctrl_c(2)
    assert command(f"{LINE} -o a.obj")[0] == 130
    assert "only its last frame" in command(f"{LINE} -o a.gif --resume a.checkpoint.npz")[2][0]
    command(f"{LINE} -o a.obj --resume a.checkpoint.npz")
    assert contents("a.obj") == contents("whole.obj")


def test_a_second_ctrl_c_leaves_only_the_last_checkpoint(command, ctrl_c, monkeypatch):
    monkeypatch.setattr("colorsweep.cli.resuming._SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr("colorsweep.cli.resuming._MOST_SHARE_OF_TIME", np.inf)
    ctrl_c(4, 4)
    assert command(f"{LINE} -o a.npz --checkpoint c.npz")[0] == 130
    assert sorted(map(str, Path().iterdir())) == ["c.npz", "sheet.obj"]
    assert load_simulation("c.npz").time == pytest.approx(3 / 60)


def test_a_blow_up_keeps_the_frames_and_the_last_checkpoint(command):
    line = "simulate sheet.obj --stretch 1e-9 --checkpoint c.npz --frames"
    command(f"{line} 2")
    before = contents("c.npz")
    code, _, err = command(f"{line} 900 --resume c.npz -o a.npz")
    last = int(re.search(r"blew up.*wrote a\.npz up to frame (\d+)", err[-1])[1])
    assert (code, len(np.load("a.npz")["positions"]), contents("c.npz")) == (2, last + 1, before)


def test_other_uvs_are_refused(command):
    mesh = sheet(4, 1, 0)
    mesh.uvs = mesh.points[mesh.faces][:, :, ::2]
    save(mesh, "uv.obj")
    assert command("simulate uv.obj --frames 1 --checkpoint c.npz")[0] == 0
    mesh.uvs = mesh.uvs[:, :, ::-1]
    save(mesh, "uv.obj")
    assert command("simulate uv.obj --resume c.npz")[2] == [
        "colorsweep: c.npz was made with another set of UVs"
    ]


def test_what_does_not_match_the_checkpoint_is_refused(command):
    command(f"{LINE} --checkpoint c.npz")
    save(delaunay(200, seed=1), "other.obj")
    XPBD(cloth(sheet(3, 1, 0))).save("mine.npz")
    for line, message in {
        f"{LINE} --damping 2": "c.npz was made with --damping 1.5, but this run has --damping 2.0",
        f"{LINE} --bend 0 --weld": "no --bend, no --weld, but this run has --bend 0.0, --weld",
        f"{LINE} --pin top --sphere": "this run has --sphere auto",
        "simulate sheet.obj --substeps 120": "made with --stretch 5.0, but this run has no --stretch",
        LINE.replace("xpbd", "vbd"): "made with --solver xpbd, but this run has --solver vbd",
        LINE.replace("120", "auto"): "made with --substeps 120, but this run has --substeps auto",
        LINE.replace("--frames 6", "--frames 5"): "has 6 frames already",
        LINE.replace("sheet", "other"): "another mesh",
    }.items():
        code, _, (err,) = command(f"{line} --resume c.npz -o a.npz")
        assert (code, message in err, Path("a.npz").exists()) == (2, True, False), err
    assert "simulate did not write" in command(f"{LINE} --resume mine.npz")[2][0]
