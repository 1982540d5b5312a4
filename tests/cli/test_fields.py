"""simulate --show and --fields, and the flags of fabrics and loads."""

from pathlib import Path

import numpy as np
import pytest

from colorsweep import solver
from colorsweep.cli.fields import _largest_principal, _von_mises
from colorsweep.cli.placement import TO_Y_UP
from colorsweep.meshes import Mesh, grid, save

from ..samples import G, stepped

SHEET = grid(5)


def upright(name, up):
    save(Mesh(SHEET.points @ TO_Y_UP[up].T, faces=SHEET.faces), name)


def test_the_scalars_that_are_shown():
    pull, shear = np.diag([0.0, 3, 0]), np.array([[0.0, 2, 0], [2, 0, 0], [0, 0, 0]])
    tensors = np.array([pull, shear, -np.eye(3), np.full((3, 3), np.nan)])
    assert np.allclose(_largest_principal(tensors), [3, 2, -1, np.nan], equal_nan=True)
    assert np.allclose(_von_mises(tensors), [3, 2 * 3**0.5, 0, np.nan], equal_nan=True)


@pytest.mark.parametrize(("up", "axis"), [("y", 1), ("z", 2)])
def test_fields_are_in_the_files_axes(command, up, axis):
    upright("a.obj", up)
    assert command(f"simulate a.obj --up {up} --static --fields -o a.npz -o a.pvd -o a.usda")[0] == 0
    saved = np.load("a.npz")
    assert saved["strain"].shape == saved["stress"].shape == (2, 32, 3, 3) and not saved["strain"][0].any()
    for name in ("strain", "stress"):
        assert np.diag(saved[name][1].mean(axis=0)).argmax() == axis
    assert np.allclose(np.abs(saved["reaction"][1].sum(axis=0)), 0.2 * G * np.eye(3)[axis], atol=0.02)
    for text in (Path("a_frames/00001.vtu").read_bytes(), Path("a.usda").read_bytes()):
        assert all(name in text for name in (b"strain", b"stress", b"reaction"))


def test_fields_and_what_is_shown_survive_a_resume(command):
    upright("a.obj", "y")
    line = "simulate a.obj --fields --show strain --frames"
    assert command(f"{line} 3 -o a.npz -o a.gif")[0] == command(f"{line} 1 --checkpoint c.npz")[0] == 0
    assert command(f"{line} 3 --resume c.npz -o b.npz -o b.gif")[0] == 0
    assert all(np.array_equal(array, np.load("b.npz")[name]) for name, array in np.load("a.npz").items())
    for name, flags in {"c": "--show stress", "d": "--fps 60"}.items():
        assert command(f"simulate a.obj --frames 3 {flags} -o {name}.gif")[0] == 0
    a, b, c, d = (Path(f"{name}.gif").read_bytes() for name in "abcd")
    assert a == b and len({a, c, d}) == 3
    assert "without --show stress" in command("simulate a.obj --show stress --resume c.npz -o a.gif")[2][0]


def test_an_infinite_stiffness_has_no_stress_to_show(command):
    assert "finite stiffness" in command("simulate sheet.obj --stretch inf --show stress -o a.gif")[2][0]


def test_the_flags_of_a_fabric_are_the_librarys_arguments(command):
    upright("a.obj", "z")
    flags = "--fabric 900,300,20 --grain 1,0,2 --strain-limit 0.05 --wind 0,-3,0 --tethers"
    options = "--up z --scale 1 --pin 20,24 --damping 0 --frames 4"
    assert command(f"simulate a.obj {flags} {options} -o a.npz")[0] == 0
    fabric = solver.Fabric(warp=900, weft=300, shear=20)
    model = solver.cloth(SHEET, pins=[20, 24], fabric=fabric, grain=(1, 2, 0), strain_limit=0.05)
    expected = stepped(solver.Simulation(model.with_wind((0, 0, 3)).with_tethers()), 4)
    assert np.allclose(np.load("a.npz")["positions"][-1] @ TO_Y_UP["z"], expected, atol=1e-4)
    assert command("simulate a.obj --fabric nonesuch")[0] == 2


def test_seams_close_and_pressure_inflates(command):
    points = np.vstack([SHEET.points, SHEET.points + np.array([1.2, 0, 0])])
    save(Mesh(points, faces=np.vstack([SHEET.faces, SHEET.faces + 25]), lines=[[4, 25], [24, 45]]), "a.obj")
    assert command("simulate a.obj --pin none --sew 0.05 --frames 10 -o a.npz")[0] == 0
    assert np.linalg.norm(np.subtract(*np.load("a.npz")["positions"][-1, [4, 25]])) < 0.1
    corners = np.vstack([np.zeros(3), np.eye(3)])
    save(Mesh(corners, faces=[[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]), "b.obj")
    assert command("simulate b.obj --pin none --pressure 100 --frames 10 -o b.npz")[0] == 0
    before, after = (np.linalg.det(p[1:] - p[0]) for p in np.load("b.npz")["positions"][[0, -1]])
    assert after > 1.001 * before
