"""Animations colored by a field, read back against Matplotlib's map."""

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

from colorsweep.meshes import Mesh, beam, grid
from colorsweep.plots import save_animation
from colorsweep.plots.scale import scale_of

VIRIDIS = 255 * colormaps["viridis"](np.linspace(0, 1, 101))[:, :3]
EVEN = np.linspace(0, 1, 200)


def drawn(mesh, field, path):
    save_animation(mesh, [mesh.points] * len(field), path, field=field, label="strain", size=160)
    with Image.open(path) as gif:
        assert gif.size == (160, 160)
        return [gif.seek(k) or np.array(gif.convert("RGB"), float) for k in range(gif.n_frames)]


def value_of(pixel):
    return np.linalg.norm(VIRIDIS - pixel, axis=1).argmin() / 100


@pytest.mark.parametrize(
    ("mesh", "kind"), [(grid(4), "faces"), (grid(4), "points"), (beam(3, 3, 3), "cells")]
)
def test_all_frames_share_the_bars_scale(mesh, kind, tmp_path):
    levels = [0, 0.3, 0.7, 1, np.nan]
    *pictures, unknown = drawn(mesh, np.outer(levels, np.ones(len(getattr(mesh, kind)))), tmp_path / "a.gif")
    assert [value_of(picture[60, 80]) for picture in pictures] == pytest.approx(levels[:4], abs=0.06)
    assert np.ptp(unknown[60, 80]) == 0 < unknown[60, 80, 0] < 200
    assert [value_of(pixel) for pixel in unknown[135, [16, 80, 143]]] == pytest.approx([0, 0.5, 1], abs=0.03)


def test_values_lie_on_their_own_elements(tmp_path):
    quads = Mesh(grid(3, 2).points, faces=[[0, 1, 4, 3], [1, 2, 5, 4]], lines=[[0, 3]])
    solid = beam(9, 5, 2, size=(1, 1, 0.01))
    by_cell = solid.points[solid.cells, 0].mean(axis=1) > 0.5
    for mesh, field in ((quads, [0, 1]), (quads, [0, 0.5, 1] * 2), (solid, by_cell)):
        row = drawn(mesh, [field], tmp_path / "a.gif")[0][60]
        assert value_of(row[35]) < 0.2 < 0.8 < value_of(row[125])


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        (EVEN, ["0", "1"]),
        ([*EVEN, 1e6, 50, np.nan], ["0", "≥ 1"]),
        ([*EVEN - 1e-9, -np.inf], ["≤ 0", "1"]),
        ([0] * 999 + [5, 5], ["0", "5"]),
        (1e6 + EVEN, ["1000000", "1000001"]),
        ([0, 0], ["0", "1"]),
        ([np.nan], ["0", "1"]),
    ],
)
def test_the_scale_leaves_out_outliers_and_says_so(values, ends):
    texts = scale_of(np.array(values)).texts
    assert [texts[0], texts[-1]] == ends


def test_a_wrong_shape_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\(1, 8\) by face or \(1, 9\) by vertex, not \(1, 7\)"):
        drawn(grid(3), np.zeros((1, 7)), tmp_path / "a.gif")
