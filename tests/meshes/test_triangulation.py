"""Polygons' triangles against their areas, and repeats against a dictionary."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from colorsweep.arrays.rows import index_rows
from colorsweep.coloring import check, color
from colorsweep.meshes import Mesh, MeshFileWarning, grid
from colorsweep.meshes.repeats import repeated_rows
from colorsweep.meshes.welding import seam_vertices
from colorsweep.solver import Fabric, cloth

DART = [[2, 0], [0.5, 0.5], [0, 2], [0, 0]]
COMB = [
    [0, 0],
    [1, 0],
    [2, 0],
    [5, 0],
    [5, 3],
    [4, 3],
    [4, 1],
    [3, 1],
    [3, 3],
    [2, 3],
    [2, 1],
    [1, 1],
    [1, 3],
    [0, 3],
]
KEYHOLE = [[0, 0], [3, 0], [3, 3], [0, 3], [0, 0], [1, 1], [1, 2], [2, 2], [2, 1], [1, 1]]


def area_of(mesh):
    a, b, c = mesh.points[mesh.triangles.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def polygon(flat, seed):
    placed = Rotation.random(random_state=seed).apply(np.pad(np.float64(flat), [(0, 0), (0, 1)])) + 7
    return Mesh(placed, faces=[np.roll(np.arange(len(flat)), seed)[:: 1 - 2 * (seed % 2)]])


@pytest.mark.parametrize(("flat", "area"), [(DART, 1), (COMB, 11), (KEYHOLE, 8)])
def test_a_concave_polygon_is_covered_once_from_any_corner(flat, area):
    for seed in range(30):
        mesh = polygon(flat, seed)
        assert area_of(mesh) == pytest.approx(area)
        assert len(mesh.triangles) == len(flat) - 2
        moved = Mesh(Rotation.random(random_state=99).apply(mesh.points) * 1e-3, faces=mesh.faces)
        assert np.array_equal(moved.triangles, mesh.triangles)


@given(st.integers(0, 10**6), st.integers(4, 60))
def test_a_star_has_its_shoelace_area(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0.1, 1, count) * np.exp(
        2j * np.pi * (np.arange(count) + rng.random(count) / 2) / count
    )
    area = (corners.conj() * np.roll(corners, -1)).imag.sum() / 2
    assert area_of(polygon(np.column_stack([corners.real, corners.imag]), seed)) == pytest.approx(area)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=4, max_size=12))
def test_any_polygon_gives_two_triangles_fewer_than_its_corners(flat):
    triangles = Mesh(flat, faces=[range(len(flat))]).triangles
    assert len(triangles) == len(flat) - 2 and set(triangles.flat) == set(range(len(flat)))


def test_convex_ones_stay_fans_and_new_points_cut_anew():
    mesh = Mesh([[2, 0], [2, 2], [0, 2], [0, 0]], faces=[[0, 1, 2, 3]])
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3]]
    mesh.points = DART
    assert mesh.hinges.tolist() == [[1, 3, 0, 2]]


def test_cloth_weighs_its_area_with_its_pattern_and_its_coloring():
    mesh = Mesh([*DART, [1, -1]], faces=[[0, 1, 2, 3], [0, 3, 4]])
    woven = {"fabric": Fabric(9, 5, 2), "pattern": mesh.points[mesh.faces][:, :, :2]}
    for material in ({}, woven):
        model = cloth(mesh, density=1, bending="hinges", **material)
        assert model.masses.sum() == pytest.approx(2)
        assert check(model.rows, color(mesh, bending=True).colors)


def test_faces_stored_for_each_side_are_a_warning(loads):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 1 1 0\nf 1 2 3\nf 2 4 3\nf 3 2 1\n"
    with pytest.warns(MeshFileWarning, match="face 2 repeats face 0"):
        mesh = loads("a.obj", text)
    with pytest.warns(UserWarning, match="stored twice"):
        cloth(mesh)


@given(st.lists(st.lists(st.integers(0, 5), min_size=3, max_size=4), max_size=40), st.booleans())
def test_repeated_rows_are_those_that_a_dictionary_finds(rows, is_uniform):
    if is_uniform:
        rows = [row[:3] for row in rows]
    firsts = {}
    expected = {k: firsts.setdefault(tuple(sorted(row)), k) for k, row in enumerate(rows)}
    found = dict(zip(*repeated_rows(index_rows(rows, "rows")), strict=True))
    assert found == {k: first for k, first in expected.items() if first != k}


def test_the_sieve_keeps_the_one_repeat_of_a_large_mesh():
    mesh = grid(300)
    mesh.points[777] = mesh.points[5] * [1, -1, -1]  # With -0.0 for 0.0.
    later, earlier = repeated_rows(index_rows([*mesh.faces.tolist(), mesh.faces[9, ::-1].tolist()], "rows"))
    assert (seam_vertices(mesh).tolist(), later.tolist(), earlier.tolist()) == ([777], [len(mesh.faces)], [9])
