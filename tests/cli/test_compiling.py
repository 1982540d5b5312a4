"""`colorsweep compile`, and the notice that Python gives while it compiles."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from colorsweep.cli.compiling import FOR_COLORING, FOR_SOLVERS
from colorsweep.cli.rehearsals import BESIDE_A_RUN, WHOLE_COMMANDS
from colorsweep.runtime import watching

INPUTS = Path(__file__).parent.with_name("inputs")


@pytest.mark.slow
def test_no_coloring_command_compiles_after_compile(python, tmp_path):
    mesh, colors = INPUTS / "obj_uv_seam.obj", tmp_path / "colors.npz"
    commands = [
        ["compile", "coloring"],
        ["color", mesh, "--bending", "--plot", tmp_path / "a.png", "-o", colors],
        ["check", mesh, colors],
        ["color", mesh, "--of", "edges", "--report", tmp_path / "a.html"],
    ]
    code = f"""
import sys
from colorsweep.cli import main
sys.stderr = sys.stdout
print([main(words) for words in {[list(map(str, words)) for words in commands]}])
"""
    output = python(code, NUMBA_CACHE_DIR=tmp_path / "cache")
    assert output.endswith("[0, 0, 0, 0]")
    assert "compiling kernels" not in output


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FOR_SOLVERS, *BESIDE_A_RUN])
def test_a_rehearsal_runs_to_its_end(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (WHOLE_COMMANDS | BESIDE_A_RUN)[name]()  # A command that fails ends it with SystemExit.
    assert any(tmp_path.iterdir()) == (name in WHOLE_COMMANDS)  # One that may be killed leaves no file.


def test_compile_runs_every_rehearsal_of_the_commands():
    assert {*FOR_COLORING, *FOR_SOLVERS} == set(WHOLE_COMMANDS)


@pytest.mark.parametrize(
    ("module", "times", "is_terminal", "notices"),
    [
        ("colorsweep.solver", [0, 1, 1.5, 2.5, 3, 9], True, 1),
        ("colorsweep.solver", [0, 1, 60, 61], True, 0),
        ("colorsweep.solver", [0, 3], False, 0),
        ("users_module", [0, 3], True, 0),
    ],
)
def test_only_a_long_compile_of_ours_is_announced_and_only_to_a_person(
    module, times, is_terminal, notices, monkeypatch, capsys
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    notice = watching.SlowCompileNotice()
    for number, now in enumerate(times):
        monkeypatch.setattr(watching, "time", SimpleNamespace(monotonic=lambda now=now: now))
        notice.hear(SimpleNamespace(data={"module": module}, is_start=number % 2 == 0))
    assert capsys.readouterr().err.count("compiling kernels") == notices
