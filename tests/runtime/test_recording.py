"""A replay equals the calls that were recorded."""

import gc
import threading

import numpy as np
import pytest
import scipy.sparse

from colorsweep import arrays
from colorsweep.arrays import array_scan, record, to_device, to_host
from colorsweep.coloring import Coloring, color
from colorsweep.meshes import grid
from colorsweep.runtime.devices import assign
from colorsweep.solver import XPBD, GaussSeidel, cloth, sweep

SIZE = 300
MATRIX = scipy.sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(SIZE, SIZE))


@sweep
def smooth(i, x):
    if 0 < i < len(x) - 1:
        x[i] = (x[i - 1] + x[i + 1]) / 2


class Pipeline:
    def __init__(self, device):
        self.ints = [to_device(np.zeros(SIZE, np.int32), device) for _ in range(5)]
        self.reals = [to_device(np.zeros(SIZE), device) for _ in range(3)]
        self.offsets = to_device(np.int32([3, 50, 290]), device)
        self.solver = GaussSeidel(MATRIX, device=device)
        self.prepared = smooth.prepare(self.solver.coloring, self.reals[0], iterations=2)

    def __call__(self):
        (keys, values, run_values, run_lengths, counts), (x, b, totals) = self.ints, self.reals
        arrays.map(lambda key: key * key % 17, keys, out=values)
        arrays.radix_sort_pairs(values, keys, end_bit=5)
        arrays.runlength_encode(values, run_values, run_lengths, counts)
        arrays.segmented_sort_pairs(keys, values, SIZE, self.offsets)
        arrays.array_cast(array_scan(keys, keys), b)
        self.solver.sweep(x, b, 2)
        smooth(self.solver.coloring, x)
        self.prepared()
        arrays.array_sum(x, totals[:1])
        arrays.array_inner(x, b, totals[1:2])

    def state(self):
        return [to_host(array).tolist() for array in self.ints + self.reals]


@pytest.mark.slow_cases("cuda")
def test_a_replay_reads_the_arrays_as_they_are_then(device):
    plain, recorded = Pipeline(device), Pipeline(device)
    assign(recorded.ints[0], np.ones(SIZE, np.int32))
    before = recorded.state()
    with record() as replay:
        recorded()
    assert recorded.state() == before
    with record() as twice:
        replay()
        replay()
    arrays.release_scratch()
    gc.collect()
    for times, again in enumerate([replay, twice], 1):
        for pipeline in (plain, recorded):
            assign(pipeline.ints[0], np.random.default_rng(times).integers(0, 99, SIZE, dtype=np.int32))
        for _ in range(times):
            plain()
        thread = threading.Thread(target=again)
        thread.start()
        thread.join()
        assert recorded.state() == plain.state()


def test_a_long_scan_replays():
    x = np.ones(2_000_000, np.int64)
    with record() as replay:
        array_scan(x, x)
    replay()
    replay()
    assert x[-1] == len(x) * (len(x) + 1) // 2


def test_what_is_needed_at_once_is_refused(device):
    x, ints = to_device(np.ones(SIZE), device), [to_device(np.ones(4, np.int32), device) for _ in range(3)]
    solver, sim = GaussSeidel(MATRIX, device=device), XPBD(cloth(grid(3)), substeps=10, device=device)
    calls = [
        lambda: arrays.array_sum(x),
        lambda: arrays.array_inner(x, x, axis=0),
        lambda: array_scan(x),
        lambda: arrays.map(abs, x),
        lambda: arrays.runlength_encode(*ints),
        lambda: to_host(x),
        lambda: Coloring(ints[0]),
        lambda: color([[0, 1]]),
        lambda: solver.solve(x),
        lambda: sim.positions,
        sim.step,
    ]
    for call in calls:
        with pytest.raises(RuntimeError, match="can't be recorded"), record() as replay:
            call()
    with pytest.raises(RuntimeError, match="with no error"):
        replay()
    with record(), pytest.raises(RuntimeError, match="already recording"), record():
        pass
    assert arrays.array_sum(x) == SIZE


def test_segments_that_go_bad_fail_the_replay(device):
    keys, values, offsets = (to_device(np.int32(data), device) for data in ([3, 2, 1], [0, 1, 2], [0, 3]))
    with record() as replay:
        arrays.segmented_sort_pairs(keys, values, 3, offsets)
    assign(offsets, np.int32([0, 4]))
    with pytest.raises(ValueError, match="from 0 to 4"):
        replay()
    assert to_host(keys).tolist() == [3, 2, 1]
    assign(offsets, np.int32([1, 3]))
    replay()
    assert to_host(keys).tolist() == [3, 1, 2]


@pytest.mark.cuda
def test_a_recording_keeps_to_one_device(cuda):
    host, gpu = np.ones(3), to_device(np.ones(3))
    with pytest.raises(ValueError, match="one device"), record():
        array_scan(host, host)
        array_scan(gpu, gpu)
