from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from PIL import Image

from ..matrices import poisson

MATRIX, B = poisson(18, 18), np.arange(324) / 4 - 7


@pytest.fixture
def solve(command, monkeypatch):
    # A first run compiles for longer than the time between notes.
    monkeypatch.setattr("colorsweep.cli.solve._SECONDS_BETWEEN_NOTES", np.inf)
    scipy.io.mmwrite("A.mtx", MATRIX, symmetry="symmetric")
    return lambda line: command(f"solve {line}")


def test_it_solves_saves_and_plots(solve):
    code, out, err = solve("A.mtx -o x.npy --plot residuals.png")
    assert (code, err) == (0, []) and "converged in" in out and "colors" in out
    assert np.allclose(MATRIX @ np.load("x.npy"), 1) and Image.open("residuals.png").width > 500


def test_right_hand_sides_are_read_as_people_save_them(solve):
    np.save("b.npy", B)
    scipy.io.mmwrite("dense.mtx", B[:, None])
    scipy.io.mmwrite("listed.mtx", sp.coo_array(B[:, None]))
    np.savetxt("b.txt", B, header="the load")
    Path("b.csv").write_text("load;\r\n" + "".join(f"{value};\r\n" for value in B) + ";\r\n", "utf-8-sig")
    Path("row.csv").write_text(",".join(map(str, B)))
    for name in ("b.npy", "dense.mtx", "listed.mtx", "b.txt", "b.csv", "row.csv"):
        assert solve(f"A.mtx {name} -o x.npy")[0] == 0
        assert np.allclose(MATRIX @ np.load("x.npy"), B, atol=1e-5), name


def test_an_unsymmetric_matrix_goes_to_gauss_seidel(solve):
    scipy.io.mmwrite("U.mtx", dense := np.array([[4.0, 1], [2, 5]]))
    scipy.io.mmwrite("b.mtx", b := np.arange(6.0).reshape(2, 3))
    code, _, (message,) = solve("U.mtx")
    assert code == 2 and "not symmetric" in message and "--method gauss-seidel" in message
    assert solve("U.mtx b.mtx --method gauss-seidel -o x.npy")[0] == 0
    assert np.allclose(dense @ np.load("x.npy"), b)


def test_a_solve_that_does_not_converge_says_so_and_shows_progress(solve, monkeypatch):
    monkeypatch.setattr("colorsweep.cli.solve._SECONDS_BETWEEN_NOTES", -1)
    code, out, err = solve("A.mtx --maxiter 2")
    assert code == 1 and "did not converge in 2 iterations" in out
    assert "iteration 1: residual" in err[0] and "--maxiter" in err[-1]


@pytest.mark.filterwarnings("error")
def test_a_failure_is_explained_once(solve):
    code, _, (message,) = solve("A.mtx --method gauss-seidel --maxiter 2")
    assert code == 1 and message.startswith("colorsweep: the solve did not converge: --maxiter is too low")


def test_penalty_rows_do_not_pass_for_convergence(solve):
    penalties = 1e30 * (np.arange(324) < 18)
    scipy.io.mmwrite("P.mtx", MATRIX + sp.diags_array(penalties))
    np.save("b.npy", 1 + penalties)
    code, out, _ = solve("P.mtx b.npy --maxiter 3")
    assert code == 1 and "with each row divided by its diagonal" in out
    assert solve("P.mtx b.npy -o x.npy")[0] == 0
    assert np.allclose((MATRIX @ np.load("x.npy"))[18:], 1, atol=1e-6)


def test_dollars_in_a_files_name_are_plotted_as_text(solve):
    Path("A.mtx").rename("cost_$5_to_$6.mtx")
    assert solve("cost_$5_to_$6.mtx --plot residuals.svg")[0] == 0
    assert "cost_$5_to_$6.mtx, multigrid" in Path("residuals.svg").read_text()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.txt", "1\n2\n", "the matrix has 324 rows"),
        ("b.txt", "1\nx\n", "line 2: 'x' is not a finite number"),
        ("b.csv", "0,5\n" * 324, "decimal commas"),
        ("M.mtx", "%%MatrixMarket matrix coordinate pattern general\n1 1 1\n1 1\n", "real values"),
        ("M.mtx", "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 nan\n", "line 3"),
        ("M.mtx", "%%MatrixMarket matrix coordinate real general\n2 1 1\n1 2 3\n", "out of range"),
        ("M.mtx", "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 2 3\n2 1 3\n", "in both"),
    ],
)
def test_bad_files_are_named(solve, name, text, message):
    Path(name).write_text(text)
    code, _, (said,) = solve(name if name == "M.mtx" else f"A.mtx {name}")
    assert code == 2 and name in said and message in said
