import runpy

import numpy as np
import pytest

from colorsweep.meshes import load
from colorsweep.meshes.volumes import surface_of

from .conftest import ROOT
from .reference import crossings, intersects


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Runs an example in an empty folder, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])
    monkeypatch.syspath_prepend(ROOT / "examples")
    return lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


def mean_strain(mesh, positions):
    now, rest = (
        np.linalg.norm(x[mesh.edges[:, 0]] - x[mesh.edges[:, 1]], axis=1) for x in (positions, mesh.points)
    )
    return np.abs(now / rest - 1).mean()


def test_the_demo_makes_a_skirt_that_holds_together(example, tmp_path):
    example("demo")
    mesh, last = load("out/skirt.obj"), np.load("out/skirt.npz")["positions"][-1]
    assert mean_strain(mesh, last) < 0.02
    assert last[:, 1].min() < mesh.points[:, 1].min() - 0.1
    assert {path.name for path in (tmp_path / "out").iterdir()} >= {"skirt.png", "skirt.gif"}


@pytest.mark.slow
def test_the_skirt_follows_the_figure_and_never_crosses(example):
    found = example("skirt")
    count = found["skirt"].num_nodes
    faces = np.vstack([found["triangles"], found["faces"] + count])
    for frame, pose in zip(found["frames"], found["poses"], strict=True):
        assert not intersects(np.vstack([frame, pose]), faces, count)
    assert mean_strain(found["skirt"], found["frames"][-1]) < 0.03


@pytest.mark.slow
def test_the_garment_is_sewn_shut_and_stays_on(example):
    found = example("garment")
    dress, last = found["dress"], found["frames"][-1]
    faces = np.vstack([dress.faces, found["faces"] + dress.num_nodes])
    assert not intersects(np.vstack([last, found["poses"][-1]]), faces, dress.num_nodes)
    assert found["gaps"].max() < 0.006 and last[:, 1].max() > 1.4


@pytest.mark.slow
@pytest.mark.parametrize("pressure", ["45e3", "60e3"])
def test_the_finger_curls_and_then_keeps_still(example, pressure):
    found, source = {}, (ROOT / "examples" / "finger.py").read_text()
    exec(source.replace("60e3", pressure), found)
    angle = found["bend"](found["rest"].positions)
    assert angle > 50
    assert list(map(found["bend"], found["frames"][31:40])) == pytest.approx([angle] * 9, abs=1)
    assert found["bend"](found["frames"][-1]) < -30


@pytest.mark.slow
def test_the_flag_flies_and_flutters(example):
    found = example("flag")
    tips = np.array(found["frames"])[75:, -1]
    assert tips[:, 0].mean() > 1.1
    assert tips[:, 2].std() > 0.03
    assert mean_strain(found["mesh"], found["frames"][-1]) < 0.03


@pytest.mark.slow
def test_the_beam_sags_as_theory_says(example):
    found = example("soft_beam")
    assert list(found["sags"].values()) == pytest.approx([found["theory"]] * 4, rel=0.15)


@pytest.mark.slow
def test_the_custom_constraint_keeps_the_area(example):
    areas = example("custom_constraint")["areas"]
    assert (areas["plain"] > 1.1, areas["constrained"]) == (True, pytest.approx(1, abs=0.002))
    assert len((ROOT / "examples" / "custom_constraint.py").read_text().splitlines()) < 40


def test_one_multigrid_serves_every_step_of_the_heat(example):
    found = example("multigrid")
    assert all(solution.converged and len(solution.residuals) < 35 for solution in found["solutions"])
    assert 0 < found["temperature"].min() < found["temperature"].max() < 0.3


def test_the_cantilever_sags_as_pyamg_and_theory_say(example, tmp_path):
    sags = (found := example("elasticity"))["sags"]
    assert sags["colorsweep"] == pytest.approx(sags["PyAMG"], rel=1e-6)
    assert sags["colorsweep"] == pytest.approx(found["theory"], rel=0.1)
    assert (tmp_path / "elasticity.png").stat().st_size > 10_000


def test_balancing_evens_the_groups_of_every_algorithm(example, tmp_path):
    found = example("group_balance")
    edges = found["mesh"].edges
    assert len(found["colorings"]) == 12
    for (_, effort), coloring in found["colorings"].items():
        sizes = np.bincount(coloring.colors)
        assert (coloring.colors[edges[:, 0]] != coloring.colors[edges[:, 1]]).all()
        assert sizes.max() / sizes.min() <= 1.05
        assert coloring.loads_before.max() / coloring.loads_before.min() > 2 or effort != "fast"
    assert (tmp_path / "group_balance.png").stat().st_size > 10_000


@pytest.mark.slow
def test_the_sheet_tears_open_and_needs_fewer_colors(example, tmp_path):
    found = example("tearing")
    counts, torn = found["num_colors"], found["springs"][~found["intact"]]
    assert counts[0] == 16 and counts[-1] <= found["fresh_colors"][-1] <= 8
    assert found["ratios"].max() < 1.4
    assert 0.02 < len(torn) / len(found["springs"]) < 0.2
    assert np.linalg.norm(found["x"][torn[:, 0]] - found["x"][torn[:, 1]], axis=1).max() > 0.25
    assert (tmp_path / "tearing.png").stat().st_size > 10_000


@pytest.mark.slow
def test_a_users_own_cloth_lies_in_folds_that_keep_apart(example):
    found = example("own_cloth")
    x, pairs = found["x"], found["pairs"]
    assert found["touching"] > 10 and 0.02 < x[:, 1].max() < 0.2
    assert np.linalg.norm(x[pairs[:, 0]] - x[pairs[:, 1]], axis=1).min() > 0.9 * found["THICKNESS"]
    assert mean_strain(found["mesh"], x) < 0.01
    assert found["push"].check(found["contacts"], 0.8 * x, pairs)


def test_our_groups_drive_a_warp_kernel(example):
    pytest.importorskip("warp")
    assert np.allclose(example("drive_warp")["heat"].numpy(), 0.5, atol=1e-3)


@pytest.mark.slow
def test_our_groups_drive_newton(example):
    pytest.importorskip("newton")
    found = example("drive_newton")
    assert len(found["model"].particle_color_groups) == 4
    assert found["positions"][:, 1].min() < -0.8
    assert mean_strain(found["mesh"], found["positions"]) < 0.02


@pytest.mark.slow
def test_the_draped_cloth_stays_on_the_ball_and_clear_of_itself(example):
    found = example("drape")
    last = found["frames"][-1]
    assert last[:, 1].max() > 0.5
    assert last[:, 1].min() == pytest.approx(found["thickness"], abs=1e-5)
    assert crossings(last, found["mesh"]) == 0


@pytest.mark.slow
def test_the_bars_come_to_rest_on_each_other(example):
    found = example("pile")
    last, earlier = found["frames"][-1], found["frames"][-5]
    assert last.reshape(found["count"], -1, 3)[:, :, 1].mean(axis=1).max() > 0.14
    assert np.abs(last - earlier).max() < 0.05
    assert crossings(last, surface_of(found["mesh"])[0]) == 0
