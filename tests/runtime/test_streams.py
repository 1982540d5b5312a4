"""Our work keeps its order with other libraries' streams, and with other threads and GPUs."""

import sys
from unittest import mock

import numpy as np
import pytest

from colorsweep.arrays import array_scan, array_sum, record, synchronize, to_device, to_host
from colorsweep.arrays.libraries import Library
from colorsweep.coloring import Coloring
from colorsweep.coloring.result import with_library
from colorsweep.meshes import grid
from colorsweep.solver import XPBD, cloth

from ..streams import (
    Foreign,
    OnlyDLPack,
    address,
    call,
    in_thread,
    read_on,
    side_stream,
)
from ..workload import halve

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("cuda")]

ONES, SUMS = np.ones(4, np.int32), [1, 2, 3, 4]


@pytest.fixture
def numba_cuda():
    from colorsweep.runtime.cuda.api import cuda

    yield cuda
    call("cuCtxSetCurrent", cuda.gpus[0].get_primary_context().handle)


@pytest.mark.parametrize("kind", [Foreign, OnlyDLPack])
def test_work_waits_for_an_arrays_stream_and_the_stream_for_it(kind):
    foreign = kind([0] * 4)
    for turn in (1, 2):  # The second call repeats the first one's plan.
        foreign.write(ONES * turn)
        array_scan(foreign, foreign)
        assert foreign.read() == (ONES * turn).cumsum().tolist()
    foreign.write(SUMS)
    assert to_host(foreign).tolist() == SUMS


def test_a_stream_waits_for_a_last_launch_that_has_none_of_its_arrays():
    foreign, total = Foreign(np.ones((200, 3))), to_device(np.zeros((1, 3), np.int32))
    array_sum(foreign, total, axis=0)
    assert read_on(foreign.stream, total) == [[200] * 3]


@pytest.mark.parametrize("kind", [Foreign, OnlyDLPack])
@pytest.mark.parametrize("way", ["recording", "prepared sweep"])
def test_a_replay_keeps_to_the_stream_that_an_array_has_then(kind, way):
    foreign = kind([0] * 4)
    if way == "recording":
        with record() as replay:
            array_scan(foreign, foreign)
    else:
        replay = halve.prepare(Coloring([0, 1, 0, 1]), foreign)
    for _ in range(2):
        foreign.write([4] * 4)
        replay()
        assert foreign.read() == ([4, 8, 12, 16] if way == "recording" else [2] * 4)
        old, foreign.stream = foreign.stream, side_stream()
        call("cuStreamDestroy", old)


def test_a_replay_also_keeps_to_a_stream_that_it_can_hold(numba_cuda):
    foreign = Foreign([0] * 4)
    values = foreign.array.bind(numba_cuda.external_stream(foreign.stream))
    with record() as replay:
        array_scan(values, values)
    values.stream = numba_cuda.stream()
    foreign.write(ONES)
    replay()
    assert foreign.read() == SUMS


@pytest.mark.parametrize(
    "part",
    [
        lambda a: a,
        lambda a: a[:],
        lambda a: a.reshape(2, 2).ravel(),
        lambda a: a.view("u4"),
        lambda a: a.squeeze(),
    ],
)
def test_a_pending_result_names_the_stream_to_wait_for(part):
    result = part(array_scan(to_device(ONES)))
    call("cuStreamSynchronize", result.__cuda_array_interface__["stream"])
    assert read_on(side_stream(), result) == SUMS


def test_memory_that_another_stream_may_still_read_is_not_used_again():
    values, reader = to_device(ONES), Foreign([0] * 4)
    exported = array_scan(values)[:].__cuda_array_interface__["data"][0]
    call("cuStreamSynchronize", 1)
    call("cuMemcpyDtoDAsync", address(reader.array), exported, 16, reader.stream)
    for _ in range(80):
        zeros = to_device(0 * ONES)
        assert zeros.__cuda_array_interface__ and to_host(zeros).sum() == 0
    assert reader.read() == SUMS


def test_a_thread_may_wait_while_another_builds_a_graph():
    from colorsweep.runtime.cuda.api import driver

    values, add_node, waits = to_device(ONES), driver.cuGraphAddKernelNode, []

    def interrupted(*args):
        waits.append(in_thread(synchronize))
        return add_node(*args)

    with mock.patch.object(driver, "cuGraphAddKernelNode", interrupted), record() as replay:
        array_scan(values, values)
    replay()
    assert (waits, to_host(values).tolist()) == ([None], SUMS)


def test_any_call_may_be_a_threads_first():
    values, sim = to_device(ONES), XPBD(cloth(grid(3)), substeps=10, device="cuda")
    assert in_thread(to_host, values).tolist() == ONES.tolist()
    assert in_thread(to_host, in_thread(array_scan, values)).tolist() == SUMS
    assert in_thread(array_sum, in_thread(to_device, ONES)) == 4
    assert in_thread(Coloring, values).sizes.tolist() == [0, 4]
    for _ in range(2):
        in_thread(sim.step)
    assert to_host(in_thread(lambda: sim.velocities))[:, 1] == pytest.approx(-9.81 / 30, rel=1e-3)


def test_a_new_thread_takes_the_gpu_of_its_arrays(double, numba_cuda):
    with numba_cuda.gpus[1]:
        values, plain, sim = (
            to_device(ONES),
            numba_cuda.to_device(ONES),
            XPBD(cloth(grid(3)), substeps=10, device="cuda"),
        )
        with record() as replay:
            array_scan(plain, plain)
    assert to_host(in_thread(array_scan, values)).tolist() == SUMS
    assert in_thread(array_sum, values) == 4
    assert in_thread(Coloring, values).sizes.tolist() == [0, 4]
    in_thread(replay)
    assert to_host(plain).tolist() == SUMS
    in_thread(sim.step)
    assert to_host(in_thread(lambda: sim.velocities))[:, 1] == pytest.approx(-9.81 / 60, rel=1e-3)


def test_work_for_a_gpu_that_is_not_current_is_refused(double, numba_cuda):
    here, coloring = to_device(ONES), Coloring([0, 1, 0, 1])
    halve(coloring, to_device(ONES))
    with numba_cuda.gpus[1]:
        others = [to_device(ONES), numba_cuda.to_device(ONES), Foreign(ONES), OnlyDLPack(ONES)]
        sim = XPBD(cloth(grid(3)), substeps=10, device="cuda")
        sim.step()
        halve(coloring, halved := to_device(2 * ONES))
        for other in others:
            array_scan(other, other)  # The plan is of no use on the first GPU.
        with record() as replay:
            array_scan(others[0], others[0])
    numba_cuda.select_device(0)  # The first use of `gpus[1]` leaves a thread with no GPU.
    calls = [lambda other=other: array_scan(other, other) for other in others]
    for refused in [*calls, lambda: array_scan(here, others[1]), replay, sim.step, lambda: sim.positions]:
        with pytest.raises(ValueError, match="on GPU 1, but GPU 0 is current"):
            refused()
    assert [to_host(other).tolist() for other in [*others, halved]] == [SUMS] * 4 + [[1] * 4]


def test_a_gpu_can_be_closed_and_used_again(double, numba_cuda):
    def use_and_close():
        numba_cuda.select_device(1)
        sums = to_host(array_scan(to_device(np.ones(5000, np.int32))))
        numba_cuda.current_context().device.reset()
        return sums[-1]

    assert [in_thread(use_and_close) for _ in range(2)] == [5000] * 2


def test_gpu_memory_given_to_jax_is_aligned_and_written():
    """XLA needs its buffers to start at multiples of 16 bytes."""
    jax, given = mock.MagicMock(Array=type("Array", (), {})), []
    jax.dtypes.canonicalize_dtype = np.dtype

    def copied(array, copy):
        given.append((address(array) % 16, read_on(side_stream(), array)))
        return mock.Mock()

    jax.numpy.array = copied
    coloring = with_library(Coloring(to_device(np.int32([0, 1, 1, 2]))), Library("jax.numpy"))
    with mock.patch.dict(sys.modules, {"jax": jax, "jax.numpy": jax.numpy}):
        assert len(coloring.groups) == 3
    assert given == [(0, [0]), (0, [1, 2]), (0, [3])]
