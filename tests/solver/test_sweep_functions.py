"""What a user's function may hold, against the same function run by Python."""

import math
import re
from typing import NamedTuple

import numba
import numpy as np
import pytest

from colorsweep.arrays import record, to_device, to_host
from colorsweep.coloring import Coloring, color_constraints
from colorsweep.solver import sweep

from ..samples import delaunay

BLOCK = (3, 3)


def project(i, x, rows):
    a, b = rows[i]
    span = x[a] - x[b]
    length = np.linalg.norm(span)
    move = 0.5 * (length - 0.1) * span / math.sqrt(np.dot(span, span))
    x[a] -= move
    x[b] = np.sqrt(np.maximum(x[b] - -move, 0.01) ** 2)


def swap(i, x, rows):
    a, b = rows[i, 0], rows[i, 1]
    old = x[a].copy()
    x[a] = x[b]
    x[b, :] = old
    x[b] = x[b][::-1]


def local_arrays(i, x, rows):
    block, ones = np.zeros(BLOCK), np.ones(x.shape[1], dtype=np.float32)
    signs, scratch = np.array([1, -1.0, i % 3]), np.empty_like(x[0])
    table = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]], float)
    for end in rows[i]:
        for k in range(3):
            block[k] += x[end] * signs[k]
    block = block.T * table + ones + np.full(3, 0.25)
    for k in range(3):
        scratch[k] = math.sin(block[k, (k + 1) % 3])
    x[rows[i, 0]] = scratch


def carried_through_loops(i, x, rows):
    total, highest = np.zeros(3), np.copy(x[rows[i, 0]])
    for end in rows[i]:
        total = total[::-1] + x[end]
        if x[end, 0] > highest[0]:
            highest = x[end].copy()
    x[rows[i, 1]] = (total + highest) / 3


@pytest.mark.parametrize("function", [project, swap, local_arrays, carried_through_loops])
@pytest.mark.slow_cases("local_arrays", "carried_through_loops", "cuda-swap")
def test_small_arrays_give_what_numpy_gives(device, function):
    edges = delaunay(60).edges
    coloring, expected = color_constraints(edges), np.random.default_rng(0).random((60, 3))
    x = to_device(expected.copy(), device)
    sweep(function)(coloring, x, to_device(edges, device))
    for i in coloring.order.tolist():
        function(i, expected, edges)
    assert np.allclose(to_host(x), expected, atol=1e-12, rtol=0)


class Material(NamedTuple):
    stiffness: float
    is_on: bool


class Scene(NamedTuple):
    x: np.ndarray
    material: Material


def test_named_tuples_and_keywords(device):
    @sweep
    def push(i, scene, gravity, gain=2, *, dt, check=1):
        softer = Material(scene.material.stiffness / 2, scene.material.is_on)
        if softer.is_on:
            scene.x[i] += softer.stiffness * gravity[1] * gain * dt * check

    x = to_device(np.zeros(3), device)
    push(Coloring([0, 0, 1]), Scene(x, Material(8.0, True)), dt=0.5, gravity=(0.0, -10.0, 0.0), check=3)
    assert to_host(x).tolist() == [-120] * 3
    with pytest.raises(TypeError, match=r"scene\.material must be an array, a number or a tuple"):
        push(Coloring([0, 0, 1]), Scene(x, "silk"), (0.0, 0.0), dt=1.0)


@sweep
def halve(i, x):
    if x[i] < 0:
        return None
    x[i] /= 2
    return x[i] ** 2


@pytest.mark.parametrize("options", [{}, {"cluster": 4}, {"max_colors": 3}])
def test_the_results_of_the_last_sweep_are_summed(device, options):
    edges = delaunay(100).edges
    coloring, start = color_constraints(edges, **options), np.random.default_rng(0).normal(size=len(edges))
    x, expected = to_device(start.copy(), device), math.fsum(np.maximum(start, 0) ** 2)
    assert halve(coloring, x, iterations=2) == pytest.approx(expected / 4**2, rel=1e-14)
    again = halve.prepare(coloring, x, direction="symmetric")
    assert [again(), again()] == pytest.approx([expected / 4**4, expected / 4**6], rel=1e-14)
    with record():
        assert halve(coloring, x) is None


def test_the_sum_is_the_same_for_any_threads_and_colors():
    start, sums, most = np.random.default_rng(0).normal(size=200_000) ** 5, set(), numba.get_num_threads()
    try:
        for threads, num_colors in [(1, 1), (most, 1), (most, 3)]:
            numba.set_num_threads(threads)
            sums.add(halve(Coloring(np.arange(200_000) % num_colors), start.copy()))
    finally:
        numba.set_num_threads(most)
    assert len(sums) == 1


def makes_list(i, x):
    values = [x[0, 0], 1.0]  # Here.
    x[i, 0] = values[i]


def sorts(i, x):
    x[i, 0] = np.sort(x[i])[0]  # Here.


def crosses(i, x):
    x[i] = np.cross(x[0], x[1])  # Here.


def converts(i, x):
    x[i] = x[i].astype(np.int32)  # Here.


def picks(i, x):
    x[i, 0] = x[x[:, 0] > 0][0, 0]  # Here.


def too_large(i, x):
    x[i, 0] = np.zeros((40, 40))[i, i]  # Here.


def doubled(row):
    return 2 * row


def returns_array(i, x):
    x[i] = doubled(x[i])  # Here.


def keeps_the_last(i, x):
    previous = np.zeros(3)
    for row in x:
        current = row + 1  # Here.
        x[i, 0] += previous[0]
        previous = current


@pytest.mark.parametrize(
    ("function", "construct"),
    [
        (makes_list, "a list"),
        (sorts, "sort"),
        (crosses, "cross"),
        (converts, "astype"),
        (picks, "index"),
        (too_large, "at most 1024 entries"),
        (returns_array, "doubled makes or returns an array"),
        (keeps_the_last, "still in use"),
    ],
)
@pytest.mark.slow_cases("cuda", "sort", "cross")
def test_what_cant_be_compiled_is_named_with_its_line(device, function, construct):
    with pytest.raises(TypeError) as caught:
        sweep(function)(Coloring([0, 1]), to_device(np.ones((2, 3)), device))
    message = str(caught.value)
    assert construct in message.splitlines()[1]
    assert re.search(r"test_sweep_functions.py\W+line \d+:.*# Here", message)
    assert "NRT" not in message


def test_a_long_row_and_a_tuple_of_results_are_refused(device):
    with pytest.raises(RuntimeError, match=r"at most 32 entries(?s:.*)old = x\[a\].copy"):
        sweep(swap)(Coloring([0]), to_device(np.ones((2, 33)), device), to_device(np.int32([[0, 1]]), device))
    with pytest.raises(TypeError, match="may return a number"):
        sweep(lambda i: (i, i))(Coloring([0]))
