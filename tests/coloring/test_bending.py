"""Bending on polygons, against the hinges of every way to cut them."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.coloring import Coloring, balance, bending, check, color
from colorsweep.meshes import Mesh, grid
from colorsweep.plots.captions import cause_of_bound
from colorsweep.plots.hubs import Hubs

from ..samples import delaunay

NODES = 12
face_lists = st.lists(
    st.lists(st.integers(0, NODES - 1), min_size=3, max_size=6, unique=True), min_size=1, max_size=5
)


def cuts(face):
    """Yield every triangulation of a convex polygon."""
    if len(face) < 3:
        yield []
    for tip in range(1, len(face) - 1):
        for left, right in itertools.product(cuts(face[: tip + 1]), cuts(face[tip:])):
            yield [*left, {face[0], face[tip], face[-1]}, *right]


def conflicts_of_every_cut(faces):
    pairs = {pair for face in faces for pair in itertools.combinations(sorted(face), 2)}
    triangles = [{frozenset(each) for cut in cuts(face) for each in cut} for face in faces]
    for own, others in itertools.combinations(triangles, 2):
        for first, second in itertools.product(own, others):
            if len(first & second) == 2:
                pairs.add(tuple(sorted(first ^ second)))
    return pairs


def quad_grid(side):
    corner = np.arange(side**2).reshape(side, side)[:-1, :-1].ravel()
    return np.column_stack([corner, corner + 1, corner + side + 1, corner + side])


def capped_tube(sides):
    """A polygon, with one ring of quads around it."""
    inner = np.arange(sides)
    following = np.roll(inner, -1)
    ring = np.column_stack([inner, following, following + sides, inner + sides])
    return Mesh(faces=[inner.tolist(), *ring.tolist()])


@given(face_lists)
def test_conflicts_are_exactly_those_of_some_cut(faces):
    mesh = Mesh(faces=faces, num_nodes=NODES)
    expected = conflicts_of_every_cut(faces)
    found = check(mesh, np.zeros(NODES, int), bending=True).conflicts
    assert set(map(tuple, found.tolist())) == expected
    colors = color(mesh, bending=True).colors
    assert all(colors[first] != colors[second] for first, second in expected)


@pytest.mark.parametrize("options", [{}, {"algorithm": "parallel"}, {"max_group_size": 9}, {"distance": 2}])
def test_quads_are_safe_for_random_cuts(options):
    quads = quad_grid(12)
    colors = color(Mesh(grid(12).points, faces=quads), bending=True, **options).colors
    rng = np.random.default_rng(0)
    for _ in range(5):
        turned = np.where(rng.random((len(quads), 1)) < 0.5, quads, np.roll(quads, 1, axis=1))
        triangles = turned[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
        assert check(triangles, colors, bending=True, distance=options.get("distance", 1))


def test_a_grid_of_quads_takes_the_eight_colors_that_it_needs():
    mesh = Mesh(faces=quad_grid(12))
    coloring = color(mesh, bending=True)
    assert coloring.num_colors == coloring.lower_bound == 8
    # An inner vertex conflicts with the 5 x 5 block around it, but for itself and the four corners.
    assert Hubs(mesh, coloring, "vertices").counts.max() == 20


def test_triangles_are_colored_as_their_faces_and_far_vertices_are():
    mesh = delaunay(300)
    rows = [*mesh.faces.tolist(), *mesh.hinges[:, 2:].tolist()]
    assert np.array_equal(color(mesh, bending=True).colors, color(rows).colors)


def test_a_cylinders_cap_takes_few_colors_beyond_its_corners():
    assert color(capped_tube(100), bending=True).num_colors <= 104


def test_a_polygon_too_large_to_list_is_safe_and_is_checked_exactly(monkeypatch):
    sides = 160
    mesh = capped_tube(sides)
    fewest = np.concatenate([np.arange(sides), sides + np.arange(sides) % 4])
    wrong = fewest.copy()
    wrong[sides + 80] = 3
    exact = [check(mesh, colors, bending=True).conflicts for colors in (fewest, wrong)]
    at_two = check(mesh, fewest, bending=True, distance=2).conflicts
    assert [pairs.tolist() for pairs in exact] == [[], [[3, sides + 80]]]

    with monkeypatch.context() as patch:
        patch.setattr(bending, "_PAIR_ALLOWANCE", 0)
        assert bending.bending_cliques(mesh)[1] is not None
        for colors, pairs in zip((fewest, wrong), exact, strict=True):
            assert np.array_equal(check(mesh, colors, bending=True).conflicts, pairs)
        assert np.array_equal(check(mesh, fewest, bending=True, distance=2).conflicts, at_two)
        colorings = [color(mesh, bending=True, algorithm=name) for name in ("mcs", "parallel")]
        colorings += [balance(mesh, fewest, bending=True), Coloring.from_colors(mesh, fewest, bending=True)]
        assert "two neighboring faces" in cause_of_bound(Hubs(mesh, colorings[0], "vertices")).clause
    for coloring in colorings:
        assert check(mesh, coloring, bending=True)
        assert coloring.lower_bound <= sides + 2 < coloring.num_colors <= sides + sides // 16 + 4


def test_a_huge_polygon_and_a_cones_tip_take_linear_room():
    sides = 20_000
    rim = np.arange(sides)
    cone = np.column_stack([rim, np.roll(rim, -1), np.full(sides, sides)])
    for mesh in (capped_tube(sides), Mesh(faces=[rim.tolist(), *cone.tolist()])):
        assert len(bending.bending_cliques(mesh)[0].entries) < 50 * sides


def test_too_many_faces_on_one_edge_are_refused():
    pages = [[0, 1, 2 * page + 2, 2 * page + 3] for page in range(20_001)]
    with pytest.raises(ValueError, match="so many faces share corners"):
        color(Mesh(faces=pages), bending=True)
