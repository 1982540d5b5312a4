"""`colorsweep.compat`, by itself and under the tests that Warp installs."""

import importlib
import inspect
import re
import sys
import types
import unittest
import weakref

import numpy as np
import pytest

from colorsweep import compat
from colorsweep.coloring import check
from colorsweep.meshes import grid

OURS = re.compile("array_scan|sort_pairs|array_sum|array_inner|array_cast|array_reduc|runlength|coloring")
# Warp's tests that are not about results, or that pin what we do better. docs/warp.md lists the latter.
LEFT_OUT = re.compile(
    "native|capture|graph_replay|device_failure|temp_storage_(size|errors)"
    "|sort_pairs_error_(non_contiguous|insufficient_storage)|(sum|inner)_error_(unsupported|out)_dtype"
    "|segmented_sort_pairs_error_unsupported_dtype|restores_best_coloring"
    "|zero_iterations|rejects_invalid_(edge_indices|node_colors)|inner_error_shapes"  # They compare messages.
)


def each_test(suite):
    for test in suite:
        yield from each_test(test) if isinstance(test, unittest.TestSuite) else [test]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"), [("utils", 40), ("array_reduce", 10), ("runlength_encode", 7), ("coloring", 7)]
)
def test_warps_own_tests_pass(name, least, monkeypatch):
    wp = pytest.importorskip("warp")
    module = importlib.import_module(f"warp.tests.test_{name}")
    for function in compat.__all__:
        for namespace in (wp.utils, module):
            if hasattr(namespace, function):
                monkeypatch.setattr(namespace, function, getattr(compat, function))
    # The types of exceptions are Warp's; the words are ours.
    monkeypatch.setattr(
        unittest.TestCase, "assertRaisesRegex", lambda case, error, _: case.assertRaises(error)
    )
    names = {t: t._testMethodName for t in each_test(unittest.defaultTestLoader.loadTestsFromModule(module))}
    chosen = [
        t
        for t, name in names.items()
        if OURS.search(name) and not LEFT_OUT.search(name) and "cuda" not in name
    ]
    result = unittest.TestSuite(chosen).run(unittest.TestResult())
    assert not result.errors + result.failures, "\n".join(
        f"{t}\n{why}" for t, why in result.errors + result.failures
    )
    assert result.testsRun - len(result.skipped) >= least


def test_signatures_are_warps():
    wp = pytest.importorskip("warp")

    def parameters(function):
        return [(p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()]

    for name in set(compat.__all__) - {"map", "color_builder", "GraphColoringAlgorithm"}:
        assert parameters(getattr(compat, name)) == parameters(getattr(wp.utils, name))
    assert {a.name: a.value for a in compat.GraphColoringAlgorithm} == {"MCS": 0, "GREEDY": 1}


def test_the_three_stages_need_no_warp():
    edges, colors = grid(30).edges, np.empty(1000, np.int32)
    count = compat.graph_coloring_assign(edges, colors, compat.GraphColoringAlgorithm.GREEDY)
    assert compat.graph_coloring_balance(edges, colors, count + 1, 1.1) <= 1.1
    groups = compat.graph_coloring_get_groups(colors, count + 2, return_wp_array=False)
    assert check(edges, colors, num_nodes=1000)
    assert [group.tolist() for group in groups] == [
        np.flatnonzero(colors == k).tolist() for k in range(count + 2)
    ]


@pytest.mark.parametrize("limit", [0, 1, 20])
def test_max_iterations_limits_the_changes_and_warns(limit):
    before = np.int32([0] * 90 + [1] * 10)
    colors = before.copy()
    with pytest.warns(UserWarning, match=f"{limit}-iteration limit"):
        ratio = compat.graph_coloring_balance(np.int32([[0, 99]]), colors, 2, 1.1, max_iterations=limit)
    assert (np.count_nonzero(colors != before), ratio, colors[0]) == (limit, (90 - limit) / (10 + limit), 0)


def test_bad_graphs_raise_as_in_warp_and_change_nothing():
    for edges, colors in [
        ([[0, 2]], [0, 1]),
        ([[-1, 0]], [0, 1]),
        ([[0, 1]], [0, 2]),
        ([[0, 1]], [1, 1]),
        ([0], [0]),
    ]:
        given = np.int32(colors)
        with pytest.raises(RuntimeError):
            compat.graph_coloring_balance(np.int32(edges), given, 2, 1.1)
        assert given.tolist() == colors
    with pytest.raises(RuntimeError, match="empty"):
        compat.graph_coloring_assign(np.empty((0, 2), np.int32), np.empty(0, np.int32))
    with pytest.raises(ValueError, match="shape"):
        compat.array_inner(np.ones(2), np.ones(3))


def test_tables_scan_as_one_sequence():
    wp = pytest.importorskip("warp")
    table = wp.ones((2, 2), wp.int32, device="cpu")
    assert compat.array_scan(table, table) is None
    assert compat.map(lambda x: x * 2, table).numpy().tolist() == [[2, 4], [6, 8]]


def test_repeated_calls_see_new_values_layouts_and_numbers():
    wp, rng = pytest.importorskip("warp"), np.random.default_rng(0)
    a, b, c, values = (wp.zeros(40, dtype=wp.int32, device="cpu") for _ in range(4))
    ends, vectors = wp.array([0, 3, 9], dtype=int, device="cpu"), wp.zeros(5, dtype=wp.vec3, device="cpu")
    for turn in range(12):
        a.assign(given := rng.integers(0, 3, 40, dtype=np.int32))
        vectors.fill_(turn)
        step, inclusive = 1 + turn % 2, turn % 3 > 0
        compat.array_scan(a[::step], b[::step], inclusive=inclusive)
        assert np.array_equal(b.numpy()[::step], given[::step].cumsum() - given[::step] * (not inclusive))
        assert (compat.array_sum(a), compat.array_inner(a, a)) == (given.sum(), given @ given)
        assert compat.array_sum(vectors).tolist() == [5 * turn] * 3
        assert compat.runlength_encode(a, b, c) == 1 + np.count_nonzero(np.diff(given))
        compat.segmented_sort_pairs(a, values, 9, ends)
        assert a.numpy()[:9].tolist() == [*sorted(given[:3]), *sorted(given[3:9])]
    ends.assign(np.int32([0, 3, 99]))
    with pytest.raises((IndexError, ValueError)):
        compat.segmented_sort_pairs(a, values, 9, ends)
    gone, a = weakref.ref(a), None
    assert gone() is None


def test_map_takes_what_create_warp_function_gives():
    pair = compat.create_warp_function(lambda x: 2 * x)
    assert [compat.map(func, np.arange(3)).tolist() for func in (pair, pair[0])] == [[0, 2, 4]] * 2


@pytest.mark.parametrize("name", ["array_scan", "array_sum", "array_inner", "array_cast", "map"])
def test_a_tape_never_gets_zero_gradients_in_silence(name):
    wp = pytest.importorskip("warp")
    x, y, total = (wp.ones(n, device="cpu", requires_grad=True) for n in (4, 4, 1))
    args = {"array_sum": (x, total), "array_inner": (x, x, total), "map": (lambda v: v * v, x)}.get(
        name, (x, y)
    )
    for _ in range(3):
        getattr(compat, name)(*args)
    with wp.Tape() as tape, pytest.warns(UserWarning, match=f"{name} has no gradient"):
        out = getattr(compat, name)(*args)
    tape.backward()  # Nothing depends on it yet.
    out = y if out is None else out
    with pytest.raises(NotImplementedError, match=name):
        tape.backward(grads={out: wp.ones_like(out)})


def test_the_rmm_allocator_holds_each_buffer_until_it_is_freed(monkeypatch):
    wp, live = pytest.importorskip("warp"), weakref.WeakSet()

    class Buffer:
        def __init__(self, size, stream):
            self.ptr, self.size, self.stream = id(self), size, stream
            live.add(self)

    monkeypatch.setitem(sys.modules, "rmm", None)
    with pytest.raises(ImportError, match="install rmm"):
        compat.AllocatorRmm()
    monkeypatch.setitem(sys.modules, "rmm", types.SimpleNamespace(DeviceBuffer=Buffer))
    monkeypatch.setitem(sys.modules, "rmm.pylibrmm.stream", types.SimpleNamespace(Stream=lambda obj: obj))
    monkeypatch.setattr(wp, "get_stream", lambda device: f"the stream of {device}")
    allocator = compat.AllocatorRmm()
    assert isinstance(allocator, wp.Allocator) and allocator.allocate(0) == 0
    address = allocator.allocate(64)
    assert [(b.ptr, b.size, b.stream) for b in live] == [(address, 64, "the stream of cuda")]
    allocator.deallocate(address, 64)
    assert not live
    with pytest.raises(RuntimeError, match="no 64 bytes"):
        allocator.deallocate(address, 64)
