"""No output harms a file that it didn't write, and no failure or signal costs more than it must."""

import errno
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from colorsweep.meshes import grid, load, save, save_frames
from colorsweep.solver import load_simulation
from colorsweep.solver.xpbd.plan import XpbdPlan

from ..samples import sheet

LINE = "simulate sheet.obj --stretch 5 --solver xpbd"
SQUARE = grid(3)


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(command, line):
    """Return the one line of the error. The command must have changed no file."""
    before = snapshot()
    code, _, (message,) = command(line)
    assert (code, snapshot()) == (2, before)
    return message


@pytest.mark.parametrize("name", ["00120.vtu", "0001.vtu", "notes.txt"])
def test_a_series_leaves_other_files_in_its_folder_alone(command, name):
    assert command(f"{LINE} --frames 4 -o run.pvd")[0] == 0
    (other := Path("run_frames", name)).write_bytes(ours := Path("run_frames/00004.vtu").read_bytes())
    assert command(f"{LINE} --frames 1 -o run.pvd")[0] == 0
    assert {path.name for path in other.parent.iterdir()} == {"00000.vtu", "00001.vtu", name}
    assert other.read_bytes() == ours


@pytest.mark.parametrize("has_an_index", [False, True])
def test_a_series_takes_the_place_of_no_one_elses_frame(command, has_an_index):
    Path("run_frames").mkdir()
    if has_an_index:
        save_frames(SQUARE, [SQUARE.points] * 3, "run.pvd")
    save(SQUARE, "run_frames/00002.vtu")
    assert "00002.vtu: a frame of run.pvd would go here" in refused(command, f"{LINE} --frames 2 -o run.pvd")
    with pytest.raises(FileExistsError):
        save_frames(SQUARE, [SQUARE.points] * 3, "run.pvd")
    save_frames(SQUARE, [SQUARE.points] * 2, "run.pvd")
    assert np.array_equal(load("run_frames/00002.vtu").points, SQUARE.points)


def test_a_series_removes_no_coloring_that_took_a_frames_place(command):
    save_frames(SQUARE, [SQUARE.points] * 3, "run.pvd")
    assert command("color sheet.obj -o run_frames/00002.vtu")[0] == 0
    save_frames(SQUARE, [SQUARE.points], "run.pvd")
    assert command("check sheet.obj run_frames/00002.vtu")[0] == 0


def test_no_picture_replaces_a_texture(command):
    Path("o.obj").write_text("mtllib my look.mtl\n" + Path("sheet.obj").read_text())
    Path("my look.mtl").write_text("newmtl a\nmap_Kd -s 1 1 1 o.png\n")
    Path("o.png").write_text("the texture")
    assert "a file that o.obj refers to" in refused(command, "color o.obj --plot o.png")


def test_color_finishes_its_outputs_before_a_signal_stops_it(command, monkeypatch):
    replace = Path.replace

    def disturbed(draft, target):
        signal.raise_signal(signal.SIGTERM)
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", disturbed)
    assert command("color sheet.obj -o a.csv -o a.json")[0] == 128 + signal.SIGTERM
    assert sorted(map(str, Path().iterdir())) == ["a.csv", "a.json", "sheet.obj"]


@pytest.mark.slow
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_not_taken_for_conflicts(command, unbuffered):
    command("color sheet.obj -o a.npz")
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "colorsweep", "check", "sheet.obj", "a.npz"]
    done = subprocess.run(
        line, stdout=writer, stderr=writer, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}
    )
    os.close(writer)
    assert done.returncode == 141


def test_a_series_replaces_no_frame_that_the_run_reads_or_writes(command):
    save_frames(SQUARE, [SQUARE.points] * 5, "run.pvd")
    Path("link.vtu").symlink_to("run_frames/00004.vtu")
    for flags in ("--collider run_frames/00001.vtu", "--collider link.vtu"):
        assert "never overwritten" in refused(command, f"{LINE} --frames 2 {flags} -o run.pvd")
    assert "never overwritten" in refused(command, "simulate run_frames/00004.vtu --frames 2 -o run.pvd")
    for frames, name in ((2, "00004"), (9, "00007")):
        line = f"{LINE} --frames {frames} -o run_frames/{name}.vtu -o run.pvd"
        assert "this is a frame of run.pvd" in refused(command, line)


@pytest.mark.parametrize("stem", ["a\tb", "a\x1bb", "a\nb", "a\udce9b", "<a & 'b'>\"", "åß"])
def test_a_series_of_any_name_finds_its_frames_and_replaces_them(tmp_path, stem):
    index = tmp_path / f"{stem}.pvd"
    for count in (3, 2):
        save_frames(SQUARE, [SQUARE.points] * count, index)
    frames = [tmp_path / each.get("file") for each in ElementTree.parse(index).iter("DataSet")]
    assert frames == sorted(tmp_path.glob("*/*.vtu")) and len(frames) == 2


def test_no_output_replaces_a_usd_layer_that_is_read(command):
    pytest.importorskip("pxr")
    save_frames(SQUARE, [SQUARE.points], "shirt.usda")
    Path("look.usda").write_text("#usda 1.0\n(subLayers = [@./shirt.usda@])\n")
    Path("scene.usda").write_text('#usda 1.0\ndef "World" (references = @./look.usda@</simulation>) {}\n')
    for line in ("simulate scene.usda", f"{LINE} --collider scene.usda"):
        for layer in ("shirt.usda", "look.usda"):
            assert "a file that scene.usda refers to" in refused(command, f"{line} -o {layer}")


def test_no_output_replaces_a_file_that_another_input_includes(command):
    Path("nodes.csv").write_text("1,0,0\n2,1,0\n3,0,1\n")
    Path("job.inp").write_text("*Node,input=nodes.csv\n*Element,type=S3\n1,1,2,3\n")
    Path("nodes.obj").write_bytes(Path("sheet.obj").read_bytes())
    assert "a file that job.inp refers to" in refused(command, "color nodes.obj job.inp -o {name}.csv")


@pytest.mark.parametrize("name", ["a.usda", "a.usdc", "a.pvd"])
def test_replaced_frames_keep_their_permissions(tmp_path, name):
    if "usd" in name:
        pytest.importorskip("pxr")
    save_frames(SQUARE, [SQUARE.points], tmp_path / name)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    for file in files:
        file.chmod(0o640)
    save_frames(SQUARE, [SQUARE.points], tmp_path / name)
    assert {file.stat().st_mode & 0o777 for file in files} == {0o640}


@pytest.fixture
def full_disk(monkeypatch):
    """No file with "full" in its name can be written."""
    replace = Path.replace

    def failing(draft, target):
        if "full" in Path(target).name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", failing)


@pytest.mark.parametrize(
    "line",
    [
        f"{LINE} --frames 2 -o full.npz -o kept.obj",
        f"{LINE} --frames 2 --checkpoint full.npz -o kept.obj",
        "color sheet.obj -o full.npz -o kept.json",
        "color sheet.obj --plot full.png -o kept.json",
        "solve a.mtx -o full.npy --plot kept.png",
    ],
)
def test_an_output_that_fails_costs_no_other(command, full_disk, line):
    Path("a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2\n")
    code, _, err = command(line)
    (kept,) = Path().glob("kept.*")
    assert code == 2 and err[-1].endswith(f"No space left on device; wrote {kept}")
    assert not list(Path().glob("*full*"))


def test_a_run_goes_on_past_a_checkpoint_that_fails(command, full_disk, monkeypatch):
    monkeypatch.setattr("colorsweep.cli.resuming._SECONDS_BETWEEN_CHECKPOINTS", 0)
    code, _, err = command(f"{LINE} --frames 4 --checkpoint full.npz -o a.npz")
    assert any("no checkpoint was written after frame 1" in line for line in err)
    assert (code, len(np.load("a.npz")["positions"])) == (2, 5)


@pytest.fixture
def in_third_step(monkeypatch):
    """Calls a function in the middle of the third step."""

    def arrange(function):
        advance, steps = XpbdPlan.advance, []

        def disturbed(plan, dt):
            steps.append(dt)
            if len(steps) == 3:
                function()
            advance(plan, dt)

        monkeypatch.setattr(XpbdPlan, "advance", disturbed)

    return arrange


def test_any_error_in_a_step_keeps_the_frames_before_it(command, in_third_step):
    in_third_step(lambda: np.empty(1 << 60, np.uint8))
    code, _, err = command(f"{LINE} -o a.npz")
    assert code == 2 and "not enough memory" in err[-1] and err[-1].endswith("wrote a.npz up to frame 2")
    assert len(np.load("a.npz")["positions"]) == 3


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGXCPU"])
def test_a_signal_that_repeats_keeps_the_frames_and_a_checkpoint(command, in_third_step, name):
    number = getattr(signal, name)
    before = signal.signal(number, signal.SIG_DFL)
    in_third_step(lambda: [signal.raise_signal(number) for _ in range(2)])
    Path("a.checkpoint.npz").write_text("from another run")
    code, _, err = command(f"{LINE} -o a.npz")
    assert signal.signal(number, before) == signal.SIG_DFL
    assert (code, len(np.load("a.npz")["positions"])) == (128 + number, 4)
    assert err[-1].endswith("--resume a.checkpoint-2.npz")
    assert load_simulation("a.checkpoint-2.npz").time == pytest.approx(3 / 60)
    assert Path("a.checkpoint.npz").read_text() == "from another run"


def test_under_nohup_a_hang_up_stops_nothing(command, in_third_step):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    in_third_step(lambda: signal.raise_signal(signal.SIGHUP))
    code = command(f"{LINE} --frames 5 -o a.npz")[0]
    signal.signal(signal.SIGHUP, before)
    assert (code, len(np.load("a.npz")["positions"])) == (0, 6)


@pytest.mark.slow
def test_closing_the_terminal_keeps_the_frames_and_a_checkpoint(command):
    import fcntl
    import termios

    def take_the_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY)

    window, terminal = os.openpty()
    line = f"-m colorsweep {LINE} --frames 100000000 -o last.obj".split()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    options = {
        "start_new_session": True,
        "preexec_fn": take_the_terminal,
        "env": os.environ | {"TERM": "xterm"},
    }
    with subprocess.Popen([sys.executable, *line], **streams, **options) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"simulating" not in shown:
                shown += os.read(window, 4096)
            time.sleep(0.5)
            os.close(window)
            assert process.wait(timeout=300) == 128 + signal.SIGHUP
        finally:
            process.kill()
    assert load_simulation("last.checkpoint.npz").time > 0 and load("last.obj").num_nodes == 200


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("color sheet.obj --effort fast --effort best", "--effort"),
        ("color sheet.obj --plot a.png --plot=b.png", "--plot"),
        ("check sheet.obj a.npz --of edges --of faces", "--of"),
        ("simulate sheet.obj --pin 0 --pin 5", "--pin"),
        ("simulate sheet.obj --ground --ground -2", "--ground"),
        ("solve a.mtx -o a.npy --output b.npy", "-o"),
    ],
)
def test_a_flag_that_takes_one_value_is_not_given_two(command, line, flag):
    assert refused(command, line) == f"colorsweep: {flag} is given 2 times, but takes one value"


def test_a_moving_collider_takes_no_memory_for_each_frame(command):
    table = sheet(60, 2, -50)
    np.savez("table.npz", faces=table.faces, positions=[table.points, table.points + 0.01], fps=0.1)

    def peak_bytes(frames):
        tracemalloc.start()
        try:
            assert command(f"{LINE} --pin top --collider table.npz -o a.obj --frames {frames}")[0] == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    command(f"{LINE} --collider table.npz --frames 1")  # Compiling takes memory too.
    assert peak_bytes(40) < peak_bytes(2) + 10 * table.points.nbytes
