"""Scan, sort and run-length encoding against NumPy, on both devices."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from colorsweep.arrays import (
    array_scan,
    array_sum,
    radix_sort_pairs,
    release_scratch,
    runlength_encode,
    segmented_sort_pairs,
    to_device,
    to_host,
)
from colorsweep.coloring import Coloring

# Around the edges of a warp, a block and a tile.
SIZES = [0, 1, 31, 32, 33, 256, 257, 2047, 2048, 2049, 4095, 4096, 4097, 9000]


def on(device, array):
    return to_device(np.array(array), device)


def sorted_by(device, keys, **options):
    keys, values = on(device, keys), on(device, np.arange(len(keys), dtype=np.int32))
    radix_sort_pairs(keys, values, **options)
    return to_host(keys), to_host(values)


def runs_of(values):
    runs = [(value, len(list(run))) for value, run in itertools.groupby(values.tolist())]
    return [[value for value, _ in runs], [length for _, length in runs]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
def test_scan_equals_cumsum(device, dtype):
    for size in SIZES:
        values = np.random.default_rng(size).integers(-99, 100, size).astype(dtype)
        sums = np.cumsum(values, dtype=dtype)
        assert np.array_equal(to_host(array_scan(on(device, values))), sums)
        in_place = on(device, values)
        assert array_scan(in_place, in_place, inclusive=False) is in_place
        assert np.array_equal(to_host(in_place), sums - values)


def test_scan_wraps_integers_and_keeps_infinities(device):
    big = np.full(70, 2**30, np.int32)
    assert np.array_equal(to_host(array_scan(on(device, big))), np.cumsum(big, dtype=np.int32))
    exclusive = array_scan(on(device, np.float32([1, np.inf, 2])), inclusive=False)
    assert to_host(exclusive).tolist() == [0, 1, np.inf]


@pytest.mark.slow_cases("cuda-int64", "cuda-uint64", "cuda-float64", "cuda-uint32")
@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64])
def test_sort_is_numpys_stable_sort(device, dtype):
    rng = np.random.default_rng(0)
    keys = np.frombuffer(rng.bytes(1100 * np.dtype(dtype).itemsize), dtype)
    if keys.dtype.kind == "f":
        keys = np.concatenate(
            [keys, np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 0.0, -0.0], dtype)]
        )
    keys = rng.choice(keys, 4200)
    order = np.argsort(keys, kind="stable")
    sorted_keys, values = sorted_by(device, keys)
    assert np.array_equal(values, order)
    assert sorted_keys.tobytes() == keys[order].tobytes()


@pytest.mark.parametrize("size", SIZES)
def test_sort_and_encode_at_every_edge(device, size):
    keys = np.random.default_rng(size).integers(0, 300, size, dtype=np.int32)
    sorted_keys, values = sorted_by(device, keys, end_bit=9)
    assert np.array_equal(values, np.argsort(keys, kind="stable"))
    for runs in (sorted_keys, keys // 150):
        assert [to_host(part).tolist() for part in runlength_encode(on(device, runs))] == runs_of(runs)


@settings(max_examples=20)
@given(arrays(np.uint32, st.integers(0, 100)), st.integers(0, 32), st.integers(0, 32))
def test_sort_reads_only_the_bits_asked_for(device, keys, first, second):
    begin, end = sorted((first, second))
    field = (keys.astype(np.int64) & (2**end - 1)) >> begin
    assert np.array_equal(
        sorted_by(device, keys, begin_bit=begin, end_bit=end)[1], np.argsort(field, kind="stable")
    )


@pytest.mark.parametrize("shape", [(4100, 3), (40, 2, 2), (5, 70), (3, 4, 5), (0, 40), (2, 0)])
def test_scan_goes_by_component(device, shape):
    values = np.random.default_rng(0).integers(-99, 100, shape).astype(np.float32)
    assert np.array_equal(to_host(array_scan(on(device, values))), values.cumsum(axis=0))
    in_place = on(device, values)
    array_scan(in_place, in_place, inclusive=False)
    assert np.array_equal(to_host(in_place), values.cumsum(axis=0) - values)


def test_scan_writes_only_through_its_view(device):
    table = on(device, np.arange(12).reshape(4, 3))
    array_scan(table[:, 0], table[:, 2])
    assert to_host(table).T.tolist() == [[0, 3, 6, 9], [1, 4, 7, 10], [0, 3, 9, 18]]


def test_long_scans_on_threads():
    values = np.random.default_rng(0).integers(-(2**31), 2**31, 1_200_001, dtype=np.int32)
    sums = np.cumsum(values, dtype=np.int32)
    assert np.array_equal(array_scan(values), sums)
    assert np.array_equal(array_scan(values, values, inclusive=False)[1:], sums[:-1])
    tenths = np.full(2_000_000, 0.1, np.float32)
    assert np.allclose(array_scan(tenths), np.cumsum(tenths, dtype=float), rtol=1e-7, atol=0)


@pytest.mark.slow_cases("<lambda>1", "<lambda>2")
@pytest.mark.parametrize(
    "make",
    [
        lambda rng, n: rng.integers(-(2**31), 2**31, n, dtype=np.int32),
        lambda rng, n: rng.integers(0, 2**64, n, dtype=np.uint64),
        lambda rng, n: rng.integers(-3, 4, n),
        lambda rng, n: rng.choice([-0.0, 0.0, np.nan, -np.inf, 1e-310, *rng.normal(size=3)], n),
        lambda rng, n: rng.lognormal(size=n).astype(np.float32),
        lambda rng, n: np.where(rng.random(n) < 0.9, 1, 2**40) * rng.integers(0, 2**18, n) << 3,
        lambda rng, n: np.full(n, 7, np.uint32),
    ],
)
def test_sorts_that_outgrow_the_cache(make):
    keys = make(np.random.default_rng(0), 500_000)
    sorted_keys, values = sorted_by("cpu", keys)
    assert np.array_equal(values, np.argsort(keys, kind="stable"))
    assert sorted_keys.tobytes() == keys[values].tobytes()
    if keys.dtype.kind == "u":
        field = keys >> 5 & 2**14 - 1
        assert np.array_equal(
            sorted_by("cpu", keys, begin_bit=5, end_bit=19)[1], np.argsort(field, kind="stable")
        )


def assert_sorts_segments(device, keys, starts, ends):
    order = np.arange(len(keys))
    for start, end in zip(starts, ends, strict=True):
        order[start:end] = start + np.argsort(keys[start:end], kind="stable")
    pairs = on(device, keys), on(device, np.arange(len(keys), dtype=np.int32))
    segmented_sort_pairs(*pairs, len(keys), on(device, np.int32(starts)), on(device, np.int32(ends)))
    assert np.array_equal(to_host(pairs[1]), order)
    assert to_host(pairs[0]).tobytes() == keys[order].tobytes()


@settings(max_examples=30)
@given(arrays(np.float32, st.integers(0, 90), elements=st.floats(width=32)), st.data())
def test_segments_are_sorted_and_the_rest_is_untouched(device, keys, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(keys)), max_size=8)))
    chosen = data.draw(st.permutations(list(itertools.pairwise(cuts))))[1:]
    assert_sorts_segments(device, keys, [start for start, _ in chosen], [end for _, end in chosen])


@pytest.mark.slow_cases("float64")
@pytest.mark.parametrize("dtype", [np.uint32, np.float64])
def test_short_segments_around_the_edges_of_a_warp(device, dtype):
    ends = np.cumsum([1, 31, 32, 33, 0, 64, 100, 255, 256, 2])
    keys = np.random.default_rng(0).choice(np.array([0, 1, 7, 2**32 - 1], dtype), ends[-1])
    assert_sorts_segments(device, keys, [0, *ends[:-1]], ends)


def test_long_segments(device):
    size = 400_000 if device == "cpu" else 4500
    keys = np.random.default_rng(0).integers(-900, 900, size).astype(np.float32)
    assert_sorts_segments(device, keys, [600, 3, 40, 300, 700], [size - 9, 28, 297, 556, 700])


@pytest.mark.parametrize(
    ("starts", "ends", "message"),
    [
        ([0, -1], [2, 0], "segment 1 runs from -1"),
        ([2], [7], "to 7, but there are 6"),
        ([3], [2], "from 3 to 2"),
        ([3, 0], [6, 4], "segments 0 and 1 overlap"),
        ([0, 1, 1], [1, 3, 3], "segments 1 and 2 overlap"),
        ([0, 4, 2], None, "from 4 to 2"),
        ([0, 2], [1], "2 segment starts but 1 ends"),
    ],
)
def test_bad_segments_are_refused_before_any_is_sorted(device, starts, ends, message):
    keys, values = (on(device, np.arange(8, dtype=np.int32)[::-1]) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        segmented_sort_pairs(
            keys, values, 6, on(device, np.int32(starts)), ends and on(device, np.int32(ends))
        )
    assert to_host(keys).tolist() == [7, 6, 5, 4, 3, 2, 1, 0]


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(1, 70)), max_size=12))
def test_runs_of_any_length(device, runs):
    values = np.repeat(np.int32([value for value, _ in runs]), np.intp([length for _, length in runs]))
    assert [to_host(part).tolist() for part in runlength_encode(on(device, values))] == runs_of(values)


def test_bits_outside_the_field_of_a_float_dont_count(device):
    assert sorted_by(device, np.float32([-1.0, -1.9, -2.5]), begin_bit=23)[1].tolist() == [2, 0, 1]


@pytest.mark.parametrize("dtype", [np.uint32, np.int64, np.uint64])
def test_runs_of_every_type(device, dtype):
    values = np.array([np.iinfo(dtype).max] * 70 + [0, 1, 1], dtype)
    assert [to_host(part).tolist() for part in runlength_encode(on(device, values))] == runs_of(values)


def test_counts_leave_the_rest_untouched(device):
    assert sorted_by(device, np.int32([3, 1, 2, 0, -1]), count=3)[0].tolist() == [1, 2, 3, 0, -1]
    outputs = [on(device, np.full(5, -7, np.int32)) for _ in range(3)]
    values = on(device, np.int32([4, 4, 9, 9, 1]))
    assert runlength_encode(values, *outputs[:2], value_count=3) == 2
    assert runlength_encode(values, *outputs, value_count=3) is outputs[2]
    assert [to_host(out)[:3].tolist() for out in outputs] == [[4, 9, -7], [2, 1, -7], [2, -7, -7]]
    release_scratch()
    assert runlength_encode(values, *outputs[:2], value_count=0) == 0


def test_columns_of_one_table_can_be_sorted(device):
    table = on(device, np.int32([[5, 0], [2, 1], [5, 2], [1, 3]]))
    radix_sort_pairs(table[:, 0], table[:, 1])
    assert to_host(table[:, 1]).tolist() == [3, 1, 0, 2]


@pytest.mark.parametrize("num_colors", [1, 7, 256, 257, 5000])
def test_groups_stay_on_the_device_of_the_colors(device, num_colors):
    colors = np.random.default_rng(1).integers(0, num_colors, 5000)
    coloring = Coloring(on(device, colors))
    for array in (coloring.colors, coloring.order, coloring.offsets, coloring.groups[0]):
        assert isinstance(array, np.ndarray) == (device == "cpu")
        assert array.dtype == np.int32
    assert np.array_equal(to_host(coloring.colors), colors)
    assert np.array_equal(to_host(coloring.order), np.argsort(colors, kind="stable"))
    assert to_host(coloring.offsets).tolist() == [0, *np.cumsum(np.bincount(colors))]


@settings(max_examples=15)
@given(arrays(np.int64, st.integers(1, 80), elements=st.sampled_from([0, 1, 5, 254, 255, 256])))
def test_any_colors_are_grouped_stably(device, colors):
    coloring = Coloring(on(device, colors))
    assert np.array_equal(to_host(coloring.order), np.argsort(colors, kind="stable"))
    assert np.array_equal(coloring.sizes, np.bincount(colors))
    assert np.array_equal(np.diff(to_host(coloring.offsets)), coloring.sizes)


@pytest.mark.parametrize("colors", [[0, -1, 2], [1, 2**32 + 1], [2**31 - 1], [0, 10**6]])
def test_impossible_colors_are_refused(device, colors):
    with pytest.raises(ValueError, match="count up from 0"):
        Coloring(on(device, colors))


def test_bad_arguments_are_refused(device):
    ints, short = on(device, np.arange(6, dtype=np.int32)), on(device, np.arange(2, dtype=np.int32))
    cases = [
        (ValueError, "has shape .6,. but", lambda: array_scan(ints, short)),
        (TypeError, "must be int32", lambda: array_scan(ints, on(device, np.zeros(6)))),
        (ValueError, "1-D", lambda: runlength_encode(on(device, np.zeros((2, 2), int)))),
        (ValueError, "share memory", lambda: array_scan(ints[:4], ints[1:5])),
        (ValueError, "share memory", lambda: radix_sort_pairs(ints, ints)),
        (ValueError, "at least 3 items", lambda: radix_sort_pairs(ints, short, 3)),
        (ValueError, "at most 32", lambda: radix_sort_pairs(ints[:2], short, end_bit=33)),
        (ValueError, "at least 6 items", lambda: runlength_encode(ints, short, short)),
        (TypeError, "both", lambda: runlength_encode(ints, ints)),
    ]
    for error, message, call in cases:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.cuda
def test_tile_sums_that_get_a_scan_of_their_own(cuda, monkeypatch):
    """As they do beyond 16 million items."""
    monkeypatch.setattr("colorsweep.arrays.cuda.scan.MOST_UNSCANNED", 2)
    release_scratch()
    values = np.random.default_rng(0).integers(0, 2, 13_000, dtype=np.int32)
    assert np.array_equal(to_host(array_scan(on("cuda", values))), values.cumsum())
    assert [to_host(part).tolist() for part in runlength_encode(on("cuda", values))] == runs_of(values)


@pytest.mark.cuda
def test_mixed_devices_are_refused(cuda):
    with pytest.raises(ValueError, match="to_device or to_host"):
        array_scan(on("cuda", [1, 2]), np.array([0, 0]))


@pytest.mark.cuda
def test_more_tiles_than_fit_in_a_tile(card):
    keys = np.random.default_rng(0).integers(-(2**31), 2**31, 20_000_003, dtype=np.int32)
    assert np.array_equal(to_host(array_scan(on("cuda", keys))), np.cumsum(keys, dtype=np.int32))
    sorted_keys, values = sorted_by("cuda", keys)
    assert np.array_equal(values, np.argsort(keys, kind="stable"))
    found = runlength_encode(on("cuda", sorted_keys))
    assert all(map(np.array_equal, map(to_host, found), np.unique(keys, return_counts=True)))
    assert np.array_equal(to_host(Coloring(on("cuda", keys & 7)).order), np.argsort(keys & 7, kind="stable"))
    assert array_sum(on("cuda", keys)) == keys.sum(dtype=np.int64)
