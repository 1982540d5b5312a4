"""The input's own order, and `renumber`."""

import ctypes
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.coloring import Coloring, check, color, color_constraints, renumber
from colorsweep.meshes import Mesh, beam, grid, load, save

from ..conftest import ROOT
from ..samples import delaunay, fan
from .test_coloring import NODES, constraint_pairs, row_lists, vertex_pairs

BARE = {"algorithm": "natural", "effort": "fast", "balance": None}


def first_fit(count, pairs):
    lower, colors = [[] for _ in range(count)], []
    for i, j in pairs:
        lower[j].append(i)
    for others in lower:
        colors.append(min(set(range(len(others) + 1)) - {colors[i] for i in others}))
    return colors


@given(row_lists, st.sets(st.integers(0, NODES - 1), max_size=2))
def test_natural_is_first_fit_in_the_inputs_order(rows, static):
    expected = first_fit(len(rows), constraint_pairs(rows, static))
    assert color_constraints(rows, static=static, **BARE).colors.tolist() == expected
    assert color(rows, num_nodes=NODES, **BARE).colors.tolist() == first_fit(NODES, vertex_pairs(rows))


@pytest.mark.parametrize("count", [63, 64, 65, 130, 256, 257, 400])
def test_natural_has_no_cap_on_colors(count):
    rows = np.vstack([fan(count), grid(20).faces + 1])
    natural, even = color_constraints(rows, **BARE), color_constraints(rows, effort="fast", balance=1.3)
    assert natural.colors.tolist() == first_fit(len(rows), constraint_pairs(rows.tolist()))
    assert natural.lower_bound == np.bincount(rows.ravel()).max()
    assert check(rows, even, constraints=True) and np.ptp(even.sizes) <= max(0.3 * even.sizes.min(), 1)
    assert color(np.argwhere(np.tri(count, k=-1)), **BARE).colors.tolist() == list(range(count))


@pytest.mark.parametrize("width", [2, 4])
def test_a_graph_with_many_hubs_is_balanced_at_its_bound(width):
    rng = np.random.default_rng(width)
    rows = (6000 * rng.random((20_000, width)) ** ([3] + [1.5] * (width - 1))).astype(int) - 1
    coloring = color_constraints(rows)
    assert check(rows, coloring, constraints=True) and np.ptp(coloring.sizes) <= 2
    assert coloring.num_colors == max((rows == hub).any(axis=1).sum() for hub in range(9)) > 256


@pytest.mark.parametrize("rows", [grid(60).edges, delaunay(3000).hinges, delaunay(900, 3).cells], ids=len)
def test_fast_balances_in_no_more_colors_than_the_plain_loop(rows):
    even = color_constraints(rows, effort="fast")
    assert check(rows, even, constraints=True) and even.ratio <= 1.05
    assert even.num_colors <= color_constraints(rows, **BARE).num_colors


@given(row_lists, st.booleans(), st.sampled_from([{}, {"max_colors": 2}, {"cluster": 3}]))
def test_renumbering_keeps_the_rows_and_puts_each_group_together(rows, constraints, options):
    rows = np.array([row + [-1] * (4 - len(row)) for row in rows], int).reshape(-1, 4)
    call = color_constraints if constraints or "cluster" in options else color
    coloring = call(rows, num_nodes=NODES, **options)
    new = renumber(rows, coloring, num_nodes=NODES)
    assert np.array_equal(np.append(new.nodes, -1)[new.rows], rows[new.items])
    assert np.array_equal(new.items[new.item_ranks], np.arange(len(rows)))
    assert np.array_equal(new.nodes[new.node_ranks], np.arange(NODES))
    *groups, overflow = np.split(new.nodes if call is color else new.items, coloring.offsets[1:])
    assert [sorted(group) for group in groups] == [sorted(group) for group in coloring.groups]
    assert np.array_equal(overflow, coloring.overflow)
    assert coloring.clusters is None or np.array_equal(new.items, coloring.order)


def test_a_renumbered_sweep_moves_through_memory_in_small_steps():
    mesh, rng = beam(14, 14, 14), np.random.default_rng(0)
    rows = rng.permutation(rng.permutation(mesh.num_nodes)[mesh.cells])
    new = renumber(rows, coloring := color_constraints(rows, effort="fast"))
    assert np.ptp(new.rows, axis=1).mean() < np.ptp(rows, axis=1).mean() / 5
    assert all((np.diff(group.min(axis=1)) > 0).all() for group in np.split(new.rows, coloring.offsets[1:-1]))


def test_renumber_asks_only_when_it_cant_tell_what_was_colored():
    ring, colors = [[0, 1], [1, 2], [2, 3], [3, 0]], Coloring([0, 1, 0, 1])
    with pytest.raises(ValueError, match="pass constraints=True or False"):
        renumber(ring, colors)
    assert sorted(renumber(ring, colors, constraints=False).nodes[:2]) == [0, 2]
    assert sorted(renumber(ring, color_constraints(ring)).items[:2]) == [0, 2]
    with pytest.raises(ValueError, match="3 colors, for 4 rows on 4 nodes"):
        renumber(ring, Coloring([0, 1, 0]))


@pytest.mark.parametrize("of", ["vertices", "edges", "faces", "hinges"])
def test_the_command_writes_a_mesh_in_solve_order(command, of):
    old = load("sheet.obj")
    save(old := Mesh(old.points, faces=old.faces, lines=[[0, 9]]), "old.obj")
    assert command(f"color old.obj --of {of} --max-colors 9 --renumber -o new.obj -o new.npz")[0] == 0
    new, saved = load("new.obj"), np.load("new.npz")
    assert np.array_equal(new.points[ranks := saved["vertex_map"]], old.points)
    assert sorted(ranks[old.faces].tolist()) == sorted(new.faces.tolist())
    assert command("check new.obj new.npz")[0] == 0
    assert np.array_equal(saved["order"], np.arange(len(saved["order"])))


def test_the_manuals_c_loop_equals_a_serial_sweep(tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    (code,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / "embedding.md").read_text("utf-8"), re.DOTALL)
    flags = ["-O2", "-Wall", "-Werror", "-fopenmp", "-shared", "-fPIC", "-x", "c", "-", "-lm", "-o"]
    subprocess.run(["gcc", *flags, tmp_path / "loop.so"], input=code, text=True, check=True)
    mesh = delaunay(300)
    new = renumber(mesh.edges, coloring := color_constraints(mesh.edges, max_colors=5))
    x, rest = mesh.points[new.nodes], np.full(len(new.rows), 0.05)
    expected = x.copy()
    for i, j in new.rows:
        span = expected[i] - expected[j]
        expected[[i, j]] += np.outer([-0.5, 0.5], span) * (1 - 0.05 / np.linalg.norm(span))
    arrays = (array.ctypes for array in (x, new.rows, rest, coloring.offsets))
    ctypes.CDLL(tmp_path / "loop.so").solve(*arrays, coloring.num_colors, len(rest))
    assert len(coloring.overflow) and np.allclose(x, expected, atol=1e-13, rtol=0)
