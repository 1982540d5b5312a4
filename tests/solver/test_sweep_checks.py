"""The check of users' sweeps for races and bounds, against the checker of colorings and small cases."""

import inspect
import pickle
from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.arrays import record, to_device, to_host
from colorsweep.coloring import Coloring, Verdict, check, color, color_constraints, renumber
from colorsweep.meshes import grid
from colorsweep.solver import sweep
from colorsweep.solver.vectors import dot

from ..samples import delaunay


@sweep
def count_ends(i, x, rows):
    for end in rows[i]:
        x[end] += 1


@sweep
def average(i, x, neighbors):
    total = 0.0
    for k in range(neighbors.shape[1]):
        if neighbors[i, k] >= 0:
            total += x[neighbors[i, k]]
    x[i] = total / 7 + 1


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(place for place, line in enumerate(lines) if text in line)


def neighbor_table(pairs, count):
    table, filled = np.full((count, 24), -1, np.int32), np.zeros(count, int)
    for a, b in [*pairs.tolist(), *pairs[:, ::-1].tolist()]:
        table[a, filled[a]] = b
        filled[a] += 1
    return table


def test_a_race_is_named_in_full_and_nothing_is_changed(device):
    x, rows = to_device(np.zeros(4), device), to_device(np.int32([[0, 1], [2, 3], [3, 1]]), device)
    verdict = count_ends.check(Coloring([0, 1, 1]), x, rows)
    line = line_of(count_ends, "+= 1")
    assert isinstance(verdict, Verdict)
    assert (bool(verdict), verdict.conflicts.tolist()) == (False, [[1, 2]])
    assert (verdict.color, verdict.array, verdict.index, verdict.line) == (1, "x", (3,), line)
    for words in ("items 1 and 2 of color 1", "x[3]", f"line {line}: x[end] += 1", "color_constraints(rows)"):
        assert words in str(verdict)
    for call in (count_ends, count_ends.prepare):
        with pytest.raises(ValueError, match=r"race on x\[3\]"):
            call(Coloring([0, 1, 1]), x, rows)
    assert count_ends.check(Coloring([0, 0, 1]), x, rows)
    assert not to_host(x).any()


@given(st.integers(0, 10**6), st.sampled_from([None, 1, 3]))
def test_it_agrees_with_the_checker_of_colorings(seed, cluster_size):
    random = np.random.default_rng(seed)
    rows = random.integers(0, 30, (9, 2))
    clusters = None if cluster_size is None else random.permutation(9) // cluster_size
    colors = random.integers(0, 5, 9)
    coloring = Coloring(colors if clusters is None else colors[clusters], clusters=clusters)
    verdict, expected = (
        count_ends.check(coloring, np.zeros(30), rows),
        check(rows, coloring, constraints=True),
    )
    assert bool(verdict) == bool(expected)
    if clusters is None:
        assert set(map(tuple, verdict.conflicts.tolist())) <= set(map(tuple, expected.conflicts.tolist()))


def test_an_overflow_runs_in_turn():
    edges = delaunay(200).edges
    coloring = color_constraints(edges, max_colors=3)
    assert len(coloring.overflow) > 100
    assert count_ends.check(coloring, np.zeros(200), edges)


def test_edge_colors_on_a_vertex_sweep_are_stopped_at_the_arrays_end():
    mesh = grid(3)
    x = np.zeros(9)
    with pytest.raises(ValueError, match=r"out of bounds in neighbors(?s:.*)16 items.*has 9.*color\(mesh\)"):
        average(color_constraints(mesh.edges), x, neighbor_table(mesh.edges, 9))
    assert not x.any()


@pytest.mark.parametrize(
    ("row", "column", "axis"), [(0, 3, 1), (0, -4, 1), (2, 0, 0), (-3, 0, 0), (-2, -3, None)]
)
def test_each_axis_is_checked_even_inside_the_arrays_memory(row, column, axis):
    verdict = poke.check(Coloring([0]), np.zeros((2, 3)), row, column)
    assert bool(verdict) == (axis is None)
    assert axis is None or (verdict.array == "x" and f"on axis {axis}" in str(verdict))


@sweep
def poke(i, x, row, column):
    x[row][column] = 1


@pytest.mark.parametrize("of_rows", [True, False])
@pytest.mark.parametrize("options", [{}, {"max_colors": 3}])
def test_renumbered_rows_need_the_new_coloring(of_rows, options):
    edges = delaunay(300).edges
    old = (color_constraints if of_rows else color)(edges, **options)
    new = renumber(edges, old)
    function, table = (count_ends, new.rows) if of_rows else (average, neighbor_table(new.rows, 300))
    assert "new.coloring" in str(function.check(old, np.zeros(300), table))
    assert function.check(new.coloring, np.zeros(300), table)
    assert np.array_equal(new.coloring.order, np.arange(old.sizes.sum()))
    assert np.array_equal(new.coloring.offsets, old.offsets)


def test_the_suggested_colorings_do():
    @sweep
    def spread(i, x, neighbors):
        for other in neighbors[i]:
            if other >= 0:
                x[other] += 1

    mesh, x = delaunay(200), np.zeros(200)
    near = neighbor_table(mesh.edges, 200)
    across_hinges = neighbor_table(np.concatenate([mesh.edges, mesh.hinges[:, 2:]]), 200)
    assert "bending=True" in str(average.check(color(mesh), x, across_hinges))
    assert average.check(color(mesh, bending=True), x, across_hinges)
    assert str(spread.check(color(mesh), x, near)).endswith("color with distance=2.")
    assert spread.check(color(mesh, distance=2), x, near)


@sweep
def pull(i, x, weights, rows):
    a, b = rows[i]
    gap = x[a] - x[b]
    x[a] -= weights[a] * gap
    x[b] += weights[b] * gap


@pytest.mark.parametrize("pinned_at", [1.0, -0.0, np.nan])
def test_a_write_to_a_pinned_particle_is_no_race(pinned_at):
    rows = np.int32([[0, 1], [0, 2], [3, 0]])
    coloring, x = color_constraints(rows, static=[0]), np.array([pinned_at, 2, -3, 4])
    assert pull.check(coloring, x, np.array([0, 1, 1, 1.0]), rows)
    assert np.isnan(pinned_at) or "static" in str(pull.check(coloring, x, np.ones(4), rows))


def test_a_flag_may_be_set_by_all_but_not_summed_or_set_to_two_values():
    @sweep
    def store(i, flag, values, adds):
        flag[0] = flag[0] + 1 if adds else values[i]

    both = Coloring([0, 0])
    assert store.check(both, np.zeros(1), np.array([1, 1]), False)
    for values in ([1, 2], [0, 1], [1, 0]):
        assert not store.check(both, np.zeros(1), np.array(values), False)
    assert "Return the number" in str(store.check(both, np.zeros(1), np.array([1, 1]), True))


def test_arguments_that_overlap_still_do(device):
    @sweep
    def shift(i, source, target):
        target[i] = source[i] + 1

    x = to_device(np.arange(8.0) ** 2, device)
    assert shift.check(Coloring([0] * 4), x[::2], x[1::2])
    assert shift.check(Coloring([0] * 4), x[:4], x[:4])
    assert shift.check(Coloring([0] * 4), x[:4], x[1:5]).index == (2,)  # The first write changes nothing.


class Cloth(NamedTuple):
    x: np.ndarray
    y: np.ndarray


@numba.njit
def bump(row):
    row[1] += np.linalg.det(np.eye(2))


def by_njit_helper(i, cloth):
    bump(cloth.x[0])


def by_row_arithmetic(i, cloth):
    cloth.x[0] += cloth.y[i]


def by_our_helper(i, cloth):
    cloth.x[i, 0] = dot(cloth.x[0], cloth.y[0]) + 1


def by_copy(i, cloth):
    cloth.x[i] = cloth.x[0].copy() + 1


def by_slice(i, cloth):
    cloth.x[0, 1:] = i + 5


def by_fill(i, cloth):
    cloth.x[0].fill(i + 5)


def by_sum(i, cloth):
    cloth.x[i, 0] = cloth.x.sum()


def by_flat_view(i, cloth):
    cloth.x.reshape(-1)[2] = i + 5


@pytest.mark.parametrize(
    "function",
    [by_njit_helper, by_row_arithmetic, by_our_helper, by_copy, by_slice, by_fill, by_sum, by_flat_view],
)
@pytest.mark.slow_cases("by_njit_helper", "by_sum", "by_fill", "by_copy")
def test_every_way_to_touch_an_array_is_seen(function):
    cloth = Cloth(np.ones((2, 3)), np.ones((2, 3)))
    verdict = sweep(function).check(Coloring([0, 0]), cloth)
    culprit = bump.py_func if function is by_njit_helper else function
    assert (verdict.array, verdict.index[0]) == ("cloth.x", 0)
    assert verdict.line == line_of(culprit, "def ") + 1
    assert sweep(function).check(Coloring([0, 1]), cloth)


def test_only_the_first_call_with_a_coloring_is_checked():
    coloring, x = Coloring([0, 0]), np.zeros(4)
    apart, touching = np.int32([[0, 1], [2, 3]]), np.int32([[0, 1], [1, 2]])
    count_ends(coloring, x, apart)
    count_ends(coloring, x, touching)
    count_ends(Coloring([0, 0]), x, touching, check=False)
    unchecked = pickle.loads(pickle.dumps(sweep(check=False)(add_one)))
    unchecked(Coloring([0, 0]), x)
    recorded = Coloring([0, 0])
    with record() as replay:  # Its arrays may be filled by earlier steps of the recording.
        count_ends(recorded, x, touching)
    replay()
    assert x.tolist() == [6, 7, 4, 1]
    with pytest.raises(ValueError, match="race"):
        unchecked(Coloring([0, 0]), x, check=True)


def add_one(i, x):
    x[0] += 1


def test_a_function_with_no_source_file_is_checked():
    scope = {}
    exec("def f(i, x):\n    x[0] += 1", scope)
    assert sweep(scope["f"]).check(Coloring([0, 0]), np.zeros(2)).line == 2


def test_an_exception_is_named_with_its_item_before_anything_changes():
    @sweep
    def fussy(i, x):
        x[i] = 1
        if i == 2:
            raise KeyError("two")

    x, line = np.zeros(3), line_of(fussy, "raise")
    with pytest.raises(RuntimeError, match=rf"at item 2: KeyError\('two'\)\n.*line {line}"):
        fussy(Coloring([0, 0, 0]), x)
    assert not x.any()
