"""Polygons of many corners, against their shoelace areas. Work is counted in steps, not timed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from colorsweep.meshes import Mesh, large_polygons


def circle(count):
    return np.exp(2j * np.pi * np.arange(count) / count)


def star(count):
    return np.where(np.arange(count) % 2, 1, 0.5) * circle(count)


def ragged_star(count):
    return np.random.default_rng(0).uniform(0.1, 1, count) * circle(count)


def spiral(count):
    turns = np.arange(count // 2) / 50.3
    directions = np.exp(2j * np.pi * turns)
    return np.concatenate([(2.4 + turns) * directions, ((2 + turns) * directions)[::-1]])


def comb(count):
    left = 2.0 * np.arange(count // 4) + 1j
    heights = 1j * np.random.default_rng(0).integers(1, count, len(left))
    teeth = np.column_stack([left, left + heights, left + 1 + heights, left + 1])
    return np.append(teeth, [left[-1].real + 1, 0])


def holes_with_bridges(count):
    hole = np.array([1, 1 + 1j, 1 + 2j, 2 + 2j, 2 + 1j, 1 + 1j, 1])
    holes = count // len(hole)
    return np.append(3 * np.arange(holes)[:, None] + hole, [3 * holes, 3 * holes + 3j, 3j, 0])


def doubled_corners(count):
    return np.repeat(ragged_star(count // 2), 2)


SHAPES = [star, ragged_star, spiral, comb, holes_with_bridges, doubled_corners]


def placed(corners, seed=0):
    flat = np.column_stack([corners.real, corners.imag, np.zeros(len(corners))])
    return Rotation.random(random_state=seed).apply(flat) + 7


def assert_covered_once(corners, triangles):
    """Assert that the triangles tile the polygon, whose corners are complex numbers, and none is flipped."""
    a, b, c = corners[triangles.T]
    area = (corners.conj() * np.roll(corners, -1)).imag.sum() / 2
    shares = ((b - a).conj() * (c - a)).imag / 2 / area
    assert len(triangles) == len(corners) - 2
    assert shares.min() > -1e-12
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_work_for_each_corner_is_small(shape, monkeypatch):
    monkeypatch.setattr(large_polygons, "_STEPS_ALWAYS_TAKEN", 0)
    monkeypatch.setattr(large_polygons, "_STEPS_PER_CORNER", 300)
    corners = shape(20_000)
    assert_covered_once(corners, Mesh(placed(corners), faces=[range(len(corners))]).triangles)


@settings(max_examples=30)
@given(st.sampled_from(SHAPES), st.integers(250, 700), st.integers(0, 10**6))
def test_a_polygon_is_covered_once_from_any_corner_and_either_way_round(shape, count, seed):
    corners = np.roll(shape(count), seed)[:: 1 if seed % 2 else -1]
    assert_covered_once(corners, Mesh(placed(corners, seed), faces=[range(len(corners))]).triangles)


def test_large_and_small_faces_keep_their_order():
    polygons = [star(10), spiral(400), circle(300), comb(20), comb(400), star(8)]
    starts = np.cumsum([0, *map(len, polygons)])
    faces = [range(start, start + len(each)) for start, each in zip(starts, polygons, strict=False)]
    triangles = Mesh(placed(np.concatenate(polygons)), faces=faces).triangles
    for face, corners in enumerate(polygons):
        own = triangles[starts[face] - 2 * face : starts[face + 1] - 2 * (face + 1)]
        assert_covered_once(corners, own - starts[face])


def test_a_polygon_that_crosses_itself_still_uses_every_corner():
    points = np.random.default_rng(0).integers(0, 9, (500, 2))
    triangles = Mesh(points, faces=[range(500)]).triangles
    assert len(triangles) == 498
    assert set(triangles.flat) == set(range(500))


def test_too_much_work_is_refused(monkeypatch):
    monkeypatch.setattr(large_polygons, "_STEPS_ALWAYS_TAKEN", 0)
    monkeypatch.setattr(large_polygons, "_STEPS_PER_CORNER", 2)
    with pytest.raises(ValueError, match="1,000 corners takes more than the limit of 2,000 steps"):
        len(Mesh(placed(star(1000)), faces=[range(1000)]).triangles)
