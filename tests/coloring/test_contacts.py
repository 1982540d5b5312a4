"""Colorings for an engine: contacts, blocks for a cache, hubs, overflows and static vertices."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.arrays import to_device, to_host
from colorsweep.coloring import (
    Coloring,
    IncrementalColoring,
    IncrementalConstraintColoring,
    check,
    color,
    color_constraints,
    renumber,
)
from colorsweep.meshes import Mesh, grid

from ..samples import delaunay, tetrahedra


def first_fit(rows, colors, static):
    """Gives each row whose color is -1 the lowest that no row at one of its particles has."""
    colors, taken = list(colors), {}
    for row in sorted(range(len(rows)), key=lambda row: colors[row] < 0):
        at_particles = [taken.setdefault(particle, set()) for particle in set(rows[row]) - {-1, *static}]
        if colors[row] < 0:
            colors[row] = min(set(range(len(rows) + 1)).difference(*at_particles))
        for each in at_particles:
            each.add(colors[row])
    return colors


@given(st.integers(0, 999), st.integers(0, 60), st.sampled_from([[], [0, 5]]))
def test_an_overlay_and_fixed_colors_are_the_plain_loops(seed, count, static):
    edges, contacts = grid(6).edges, np.random.default_rng(seed).integers(-1, 36, (count, 4))
    standing = color_constraints(edges, static=static)
    live, rows = (
        IncrementalConstraintColoring(edges, standing, static=static),
        [*edges.tolist(), *contacts.tolist()],
    )
    fixed, before = [*standing.colors, *[-1] * count], pickle.dumps(live)
    expected, overlay = first_fit(rows, fixed, static), live.overlay(contacts)
    assert overlay.colors.tolist() == expected[len(edges) :]
    assert [group.tolist() for group in overlay.groups] == [
        np.flatnonzero(overlay.colors == k).tolist() for k in range(max(expected) + 1)
    ]
    assert pickle.dumps(live) == before
    assert (
        color_constraints(rows, static=static, fixed=fixed, effort="fast", balance=None).colors.tolist()
        == expected
    )
    balanced = color_constraints(rows, static=static, fixed=fixed, effort="fast")
    assert check(rows, balanced, constraints=True, static=static)
    assert np.array_equal(balanced.colors[: len(edges)], standing.colors)


@pytest.mark.parametrize("spokes", [3, 100, 300])
@pytest.mark.slow_cases("cuda-3", "cuda-300")
def test_an_overlay_keeps_clear_of_any_number_of_standing_colors(device, spokes):
    random = np.random.default_rng(0)
    edges = np.vstack([grid(20).edges, [[0, 30 + k] for k in range(spokes)]])
    live = IncrementalConstraintColoring(edges, static=[1])
    for count in (0, 5, 400):
        contacts = np.column_stack([random.integers(0, 4, count), random.integers(0, 400, count)])
        overlay = live.overlay(to_device(contacts, device))
        colors, is_present = np.append(live.colors, to_host(overlay.colors)), live.colors >= 0
        rows = np.vstack([edges[is_present], contacts])
        assert check(rows, colors[colors >= 0], constraints=True, static=[1])
        assert overlay.num_colors >= live.num_colors and to_host(overlay.offsets)[-1] == count
        live.remove_constraints(np.flatnonzero(is_present)[:50])
    with pytest.raises(ValueError, match="index 400 in row 0 is out of range"):
        live.overlay(to_device(np.int32([[0, 400]]), device))


def test_an_overlay_follows_the_updates():
    live = IncrementalConstraintColoring([[0, 1]], num_nodes=3)
    assert live.overlay([[1, 2]]).colors.tolist() == [1]
    live.add_constraints([[1, 2]])
    assert live.overlay([[1, 2]]).colors.tolist() == [2]
    assert live.overlay([[*live.add_particles(1), 0]]).colors.tolist() == [1]


@pytest.mark.parametrize("count", [1, 30, 2000])
def test_an_update_recolors_in_proportion_to_its_size(count):
    mesh, random = grid(70), np.random.default_rng(0)
    springs, vertices = IncrementalConstraintColoring(mesh.edges), IncrementalColoring(mesh)
    for _ in range(8):
        rows = random.integers(0, mesh.num_nodes, (count, 4))
        added = springs.add_constraints(rows)
        for update in (added, springs.remove_constraints(added.added)):
            assert len(update.changed) <= 4 * count + 12
        for update in (vertices.add_elements(rows[:, :2]), vertices.remove_elements(rows[:, :2])):
            assert len(update.changed) <= 5 * count + 12


@given(st.integers(0, 999), st.integers(0, 300))
def test_blocks_are_valid_on_any_rows(seed, count):
    rows = np.random.default_rng(seed).integers(-1, 1 + seed % 200, (count, 3))
    coloring = color_constraints(rows, cluster="auto", static=[0], balance=None)
    assert check(rows, coloring, constraints=True, static=[0])
    assert sorted(np.diff(coloring.cluster_starts))[1:] == [16] * (len(coloring.cluster_starts) - 2)


def test_blocks_of_tetrahedra_are_compact_and_need_few_colors():
    cells = tetrahedra(8000).cells
    coloring = color_constraints(cells, cluster="auto")
    new = renumber(cells, coloring)
    blocks = np.split(new.rows, new.coloring.cluster_starts[1:-1])
    assert coloring.num_colors < color_constraints(cells, effort="fast").num_colors / 5
    assert sum(len(np.unique(block)) for block in blocks) < 3 * 8000
    assert check(new.rows, new.coloring, constraints=True)
    with pytest.raises(ValueError, match="auto"):
        color_constraints(cells, cluster="large")


@pytest.mark.parametrize("exponent", [0.5, 0.9, 1.5])
def test_hubs_get_the_fewest_colors_in_even_groups(exponent):
    chances = np.arange(1, 20_001) ** -exponent
    edges = np.random.default_rng(0).choice(20_000, (100_000, 2), p=chances / chances.sum())
    coloring = color_constraints(edges)
    assert check(edges, coloring, constraints=True)
    assert coloring.num_colors == (edges == 0).any(axis=1).sum()
    assert coloring.balanced or np.ptp(coloring.sizes) <= 2


def test_an_overflow_is_near_what_the_busy_vertices_force():
    edges = delaunay(3000).edges
    forced = np.maximum(np.bincount(edges.ravel()) - 6, 0).sum() / 2
    coloring = color_constraints(edges, max_colors=6)
    assert check(edges, coloring, constraints=True) and forced <= len(coloring.overflow) < 1.35 * forced


@pytest.mark.parametrize("options", [{}, {"bending": True}, {"distance": 2}, {"algorithm": "parallel"}])
def test_static_vertices_cause_no_conflict_and_are_no_work(options):
    mesh = delaunay(600)
    is_static = mesh.points[:, 0] < np.quantile(mesh.points[:, 0], 0.3)
    conflicts = {name: value for name, value in options.items() if name != "algorithm"}
    coloring = color(mesh, static=is_static, **options)
    assert check(mesh, coloring, static=is_static, **conflicts)
    assert is_static[check(mesh, coloring, **conflicts).conflicts].any(axis=1).all()
    moving = np.bincount(coloring.colors[~is_static])
    assert moving.max() <= max(1.1 * moving.min(), moving.min() + 2)
    assert not check(mesh, np.zeros(600, int), static=is_static, **conflicts)


def test_a_static_hub_takes_no_color_of_its_own(device):
    wheel = np.int32([[0, 1 + k, 1 + (k + 1) % 40] for k in range(40)])
    coloring = color(to_device(wheel, device), static=[0], algorithm="parallel")
    assert sorted(coloring.sizes) == [20, 21] and check(wheel, to_host(coloring.colors), static=[0])


def test_python_warns_of_a_large_imbalance_only():
    with pytest.warns(UserWarning, match="target of 1.05 was missed; the ratio is 12") as caught:
        color(Mesh(lines=[[0, leaf] for leaf in range(1, 13)]))
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        color([[0, 1], [0, 2], [0, 3]])
        color([[0, leaf] for leaf in range(1, 13)], balance=None)
        color(delaunay(300), balance=1.0)


def test_a_notebook_shows_a_bar_for_each_group():
    page = Coloring([0, 0, 0, 0, 1])._repr_html_()
    assert "&lt;Coloring: 5 items" in page and 'height="80.00"' in page and 'height="20.00"' in page
    assert "<rect" not in color([])._repr_html_()
