"""Sums, casts and maps against NumPy, on both devices."""

import math
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

from colorsweep.arrays import array_cast, array_inner, array_sum, map, to_device, to_host
from colorsweep.arrays.layouts import window

GAIN = 2


def on(device, array):
    """A view with the strides that `array` has, negative ones included."""
    array = np.asarray(array)
    if array.base is None or array.size == 0:
        return to_device(array.copy(), device)
    base = np.ravel(array.base, "K")
    return window(
        to_device(base.copy(), device), array.shape, array.strides, array.ctypes.data - base.ctypes.data
    )


def strided(shape, seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    axes = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 2, -1], len(shape))
    whole = rng.integers(-9, 10, [shape[axis] * abs(step) for axis, step in zip(axes, steps, strict=True)])
    return whole.astype(dtype)[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(axes))


@pytest.mark.slow_cases("cuda")
@settings(max_examples=25)
@given(array_shapes(max_dims=3, min_side=0, max_side=6), st.integers(0, 99), st.data())
def test_sums_of_any_view(device, shape, seed, data):
    a, b = strided(shape, seed), strided(shape, seed + 1)
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1))
    count = data.draw(st.none() | st.integers(0, a.size if axis is None else shape[axis]))
    results = (
        array_sum(on(device, a), None, count, axis),
        array_inner(on(device, a), on(device, b), None, count, axis),
    )
    for result, terms in zip(results, (a, a * b), strict=True):
        if axis is None:
            assert (type(result), result) == (float, terms.flatten()[:count].sum())
        else:
            expected = terms.take(np.arange(shape[axis])[:count], axis).sum(axis, keepdims=True)
            assert np.array_equal(to_host(result), expected)


@pytest.mark.parametrize("size", [63, 64, 65, 256, 257, 4097, 8192, 8193])
def test_sums_at_the_edges_of_parts(device, size):
    table = np.random.default_rng(size).integers(-(2**31), 2**31, (size, 3), dtype=np.int32)
    assert array_sum(on(device, table)) == table.sum()
    assert to_host(array_sum(on(device, table), axis=0)).tolist() == [table.sum(axis=0).tolist()]
    out = on(device, np.zeros(3, np.int64))
    assert array_sum(on(device, table.T), out, size - 1, axis=-1) is out
    assert np.array_equal(to_host(out), table[:-1].sum(axis=0))


def test_long_float32_sums_are_accurate(device):
    tenths = np.full(20_000_000 if device == "cpu" else 300_000, 0.1, np.float32)
    assert array_sum(on(device, tenths)) == pytest.approx(len(tenths) * float(tenths[0]), rel=1e-12)
    out = array_inner(*[on(device, tenths)] * 2, on(device, np.zeros(1, np.float32)))
    assert to_host(out)[0] == np.float32(len(tenths) * float(tenths[0]) ** 2)


def test_sums_keep_infinities_and_nan(device):
    assert array_sum(on(device, np.float32([1, np.inf, 2]))) == math.inf
    assert math.isnan(array_sum(on(device, np.float32([-np.inf, np.inf]))))
    assert array_sum(on(device, np.float32([1, np.nan])), value_count=1) == 1
    assert array_sum(on(device, np.array(2.5))) == 2.5


@pytest.mark.parametrize(
    ("source", "target"),
    [("f8", "i4"), ("i8", "f4"), ("f4", "?"), ("?", "u1"), ("i4", "u2"), ("f4", "f2")],
)
def test_casts_equal_numpys(device, source, target):
    values = (np.arange(-30, 30) * 0.75).astype(source)
    assert to_host(array_cast(on(device, values), dtype=target)).tobytes() == values.astype(target).tobytes()


@pytest.mark.parametrize("other", ["?", "i1", "u1", "i4", "u8", "f2", "f4", "f8"])
def test_float16_casts_both_ways_as_numpy_does(device, other):
    halves = np.float16([0, 0.5, 0.75, 1.5, 2.5, 99.9, *([-0.75, -3.5] if "u" not in other else [])])
    there = array_cast(on(device, halves), dtype=other)
    assert to_host(there).tolist() == halves.astype(other).tolist()
    assert to_host(array_cast(there, dtype="f2")).tolist() == halves.astype(other).astype("f2").tolist()


def test_casts_between_layouts(device):
    matrices, out = strided((4, 3, 3), 1), on(device, np.zeros((9, 4), np.float32).T)
    assert array_cast(on(device, matrices), out) is out
    assert np.array_equal(to_host(out), matrices.reshape(4, 9))
    out = on(device, np.full((2, 3), -1))
    array_cast(on(device, np.arange(9.0)), out, count=4)
    assert to_host(out).tolist() == [[0, 1, 2], [3, -1, -1]]


def blend(x, y, share):
    return x * share + y * (1 - share), x < y


@pytest.mark.slow
@settings(max_examples=12)
@given(mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=2, min_side=0, max_side=40))
def test_map_broadcasts(device, shapes):
    x, y = (strided(shape, k, np.float32) for k, shape in enumerate(shapes.input_shapes))
    for result, expected in zip(
        map(blend, on(device, x), on(device, y), 0.25), blend(x, y, 0.25), strict=True
    ):
        assert result.dtype == expected.dtype
        assert np.array_equal(to_host(result), expected)


@pytest.mark.slow
def test_map_gives_numpys_types():
    small, real = np.int32([1, 4]), np.float32([1, 4])
    cases = [
        (lambda x: 2 * x + 1, [small], np.int32),
        (lambda x: np.int64(x) << 40, [small], np.int64),
        (lambda x: x / 2, [small], np.float64),
        (lambda x: math.sqrt(x) * 0.5, [real], np.float32),
        (lambda x: 1 / (float(x) - 1) if x > 1 else 0.5, [real], np.float32),
        (lambda x: np.float64(x) / 3, [real], np.float64),
        (lambda x: int(x), [real], np.int64),
        (max, [real, np.float64([0.1, 4.1])], np.float64),
        (max, [real, np.int64([0, 2**24 + 1])], np.float64),
        (np.sqrt, [real], np.float32),
        (lambda x: x if x < 50 else 1000, [np.int8([1, 100])], np.int64),
        (lambda x, y: float(x), [np.int64([1, 2**24 + 1]), real], np.float64),
    ]
    for function, inputs, dtype in cases:
        result = map(function, *inputs)
        assert result.dtype == dtype
        assert np.array_equal(result, np.array([function(*row) for row in zip(*inputs, strict=True)], dtype))


@pytest.mark.slow
def test_map_keeps_extreme_numbers():
    assert map(lambda x, y: x + y, np.int32([1]), 2**40).tolist() == [2**40 + 1]
    assert map(min, np.uint8([1]), -1).tolist() == [-1]
    same = np.random.default_rng(0).random(20)
    assert not map(lambda x, y: math.sqrt(x * x - y * y), same, same.copy()).any()
    large = np.uint64([2**63 + 5])
    assert map(lambda x, y: x % y, large, 10).tolist() == [3]
    with pytest.raises(TypeError, match="uint64"):
        map(lambda x: x // 2, large)
    assert map(lambda x, y: x * y, np.float32([2**100]), 2.0**-200, out=np.empty(1)) == 2.0**-100


def test_map_sees_a_changed_setting_in_a_module():
    settings = types.ModuleType("settings")
    for settings.gain in (2, 3):
        assert map(lambda x: x * settings.gain, np.ones(1)) == settings.gain


@pytest.mark.cuda
def test_map_names_what_cuda_lacks(cuda):
    with pytest.raises(TypeError, match="use math"):
        map(lambda x: np.sqrt(x), to_device(np.ones(2)))


def scaled(x):
    return GAIN * x


def test_map_sees_changed_globals_and_closures(device, monkeypatch):
    x = on(device, np.arange(3))
    for gain, shift in [(2, 1), (3, 1), (3, 5)]:
        monkeypatch.setitem(globals(), "GAIN", gain)
        assert to_host(map(lambda v: scaled(v) + shift, x)).tolist() == [shift + gain * k for k in range(3)]


def test_map_in_place_on_threads():
    x = np.arange(300_000.0).reshape(-1, 3)
    expected = x * [1, 2, 3]
    assert map(lambda a, b: a * b, x, [1, 2, 3], out=x) is x
    assert np.array_equal(x, expected)


def test_bad_arguments_are_refused(device):
    row, table = on(device, np.arange(6.0)), on(device, np.ones((2, 3)))
    cases = [
        (IndexError, "axis -3", lambda: array_sum(table, axis=-3)),
        (ValueError, "at most 3", lambda: array_sum(table, value_count=4, axis=1)),
        (ValueError, "out must have shape", lambda: array_sum(table, row)),
        (ValueError, "share memory", lambda: array_sum(row, row[:1])),
        (ValueError, "b has shape", lambda: array_inner(row, table)),
        (TypeError, "b must be float64", lambda: array_inner(row, on(device, np.arange(6)))),
        (ValueError, "1-D", lambda: array_cast(table, row, count=2)),
        (ValueError, "doesn't fit", lambda: array_cast(table, on(device, np.ones((3, 2))))),
        (ValueError, "doesn't fit", lambda: array_cast(row, table[:1])),
        (ValueError, "share memory", lambda: array_cast(row[1:], row[:5])),
        (TypeError, "either", lambda: array_cast(row)),
        (ValueError, "broadcast", lambda: map(max, row, table)),
        (ValueError, "share memory", lambda: map(max, row, row[:1], out=row)),
        (TypeError, "would lose", lambda: map(abs, row, out=on(device, np.arange(6)))),
        (TypeError, "returns 2 values", lambda: map(blend, row, row, 0.5, out=row)),
        (TypeError, "argument", lambda: map(blend, row)),
        (TypeError, "must return a real number", lambda: map(lambda x: None, row)),
        (TypeError, "can't be compiled", lambda: map(lambda x: x.missing, row)),
        (ValueError, "at least one array", lambda: map(abs, 1.0)),
    ]
    for error, message, call in cases:
        with pytest.raises(error, match=message):
            call()


def test_a_module_read_by_an_inner_function_is_read_again():
    config = types.ModuleType("config")

    def outer(x):
        def inner(y):
            return y * config.gain

        return inner(x)

    for config.gain in (2, 3):
        assert map(outer, np.ones(1)) == config.gain


@pytest.mark.cuda
def test_a_raise_is_refused_on_the_gpu(cuda):
    def guarded(x):
        if x < 0:
            raise ValueError
        return x

    with pytest.raises(TypeError, match="a GPU would ignore"):
        map(guarded, to_device(np.ones(2)))
