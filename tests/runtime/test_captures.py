"""Our work must not break a graph that another library is capturing, in any mode of capture."""

import contextlib
import gc
import sys
from unittest import mock

import numpy as np
import pytest

from colorsweep.arrays import array_scan, record, release_scratch, synchronize, to_device, to_host
from colorsweep.meshes import grid
from colorsweep.solver import XPBD, cloth

from ..streams import Foreign, OnlyDLPack, begin_capture, in_thread, side_stream, status

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("cuda")]

ONES = np.ones(5000, np.int32)  # A scan of so many needs working memory.

# PyTorch captures in the first mode, Warp in the second, and CuPy in the third.
in_any_mode = pytest.mark.parametrize("mode", ["GLOBAL", "THREAD_LOCAL", "RELAXED"])


@contextlib.contextmanager
def surviving_capture(stream, mode):
    """The pool is cold and no call has a plan, so the work inside must allocate."""
    gc.collect()
    release_scratch()
    assert begin_capture(stream, mode) == "SUCCESS"
    try:
        yield
    finally:
        assert status("cuStreamEndCapture", stream) == "SUCCESS"


@in_any_mode
def test_an_array_whose_stream_is_captured_is_refused(mode):
    captured = Foreign(ONES)
    with surviving_capture(captured.stream, mode):
        for call in (lambda: array_scan(captured, captured), lambda: array_scan(captured)):
            with pytest.raises(RuntimeError, match="capturing a CUDA graph"):
                call()
        with pytest.raises(RuntimeError, match="capturing a CUDA graph"):
            to_host(captured)
    assert to_host(captured).sum() == len(ONES)


@pytest.mark.slow_cases("RELAXED", "THREAD_LOCAL")
@in_any_mode
@pytest.mark.parametrize("run", [lambda work: work(), in_thread], ids=["same thread", "another thread"])
def test_work_on_other_arrays_goes_on_beside_a_capture(mode, run):
    other = OnlyDLPack(ONES)

    def work():
        array_scan(other, other)
        with record() as replay:
            array_scan(values := to_device(ONES), values)
        replay()
        sim = XPBD(cloth(grid(3)), substeps=10, device="cuda")
        sim.step(0.1)
        results = to_host(other)[-1], to_host(values)[-1], round(float(to_host(sim.velocities)[0, 1]), 2)
        del replay, sim
        gc.collect()
        release_scratch()
        return results

    with surviving_capture(side_stream(), mode):
        assert run(work) == (len(ONES), len(ONES), -0.98)


@in_any_mode
def test_all_work_is_refused_while_a_blocking_stream_is_captured(mode):
    """The default stream waits for blocking streams, so any use of it would break their capture."""
    values, sim = to_device(ONES), XPBD(cloth(grid(3)), substeps=10, device="cuda")
    calls = [lambda: array_scan(values, values), lambda: to_host(values), lambda: to_device(ONES)]
    with surviving_capture(side_stream(blocking=True), mode):
        for call in [*calls, sim.step, synchronize]:
            with pytest.raises(RuntimeError, match="capturing a CUDA graph"):
                call()
        release_scratch()
    assert (to_host(values).sum(), sim.time) == (len(ONES), 0)


def test_exported_blocks_are_not_waited_for_during_pytorchs_capture():
    values, stream, torch = to_device(ONES), side_stream(), mock.Mock()
    torch.cuda.current_stream().cuda_stream = stream
    torch.Tensor = type("Tensor", (), {})
    with mock.patch.dict(sys.modules, {"torch": torch}), surviving_capture(stream, "GLOBAL"):
        for _ in range(80):
            assert array_scan(values).__cuda_array_interface__
        with pytest.raises(RuntimeError, match="capturing a CUDA graph"):
            synchronize()
