"""The double must behave as the driver's manual says. Tests that take `cuda` hold a card to the same."""

import numpy as np
import pytest

from colorsweep.arrays import DeviceError, array_scan, synchronize, to_device, to_host

from ..streams import (
    Foreign,
    address,
    begin_capture,
    call,
    capture_mode,
    in_thread,
    read_on,
    side_stream,
    status,
)

pytestmark = pytest.mark.cuda


def test_a_new_thread_has_no_context(cuda):
    synchronize()
    assert int(in_thread(call, "cuCtxGetCurrent")) == 0
    for name, *args in [("cuMemAlloc", 8), ("cuCtxSynchronize",), ("cuEventCreate", 0), ("cuStreamQuery", 1)]:
        assert in_thread(status, name, *args) == "INVALID_CONTEXT", name
    assert status("cuMemAlloc", 0) == "INVALID_VALUE"


def test_a_pointer_tells_its_gpu_to_any_thread(cuda):
    from colorsweep.runtime.cuda.gpus import gpu_holding

    array, host, managed = to_device(np.ones(4)), np.ones(4), call("cuMemAllocManaged", 64, 1)
    pointers = address(array) + 8, host.ctypes.data, int(managed)
    assert [in_thread(gpu_holding, pointer) for pointer in pointers] == [0, None, None]
    call("cuMemFree", managed)


@pytest.mark.parametrize(
    ("blocking", "wait", "refusal"),
    [
        (False, lambda stream, at: ("cuStreamSynchronize", stream), "STREAM_CAPTURE_UNSUPPORTED"),
        (False, lambda stream, at: ("cuCtxSynchronize",), "STREAM_CAPTURE_UNSUPPORTED"),
        (False, lambda stream, at: ("cuStreamSynchronize", 1), "SUCCESS"),
        (True, lambda stream, at: ("cuMemcpyDtoD", at, at + 8, 8), "STREAM_CAPTURE_IMPLICIT"),
    ],
)
def test_what_breaks_a_capture(cuda, blocking, wait, refusal):
    array, stream = to_device(np.ones(2)), side_stream(blocking)
    assert [begin_capture(1), begin_capture(stream)] == ["STREAM_CAPTURE_UNSUPPORTED", "SUCCESS"]
    got = status(*wait(stream, address(array))), status("cuStreamEndCapture", stream)
    assert got == (refusal, "SUCCESS" if refusal == "SUCCESS" else "STREAM_CAPTURE_INVALIDATED")


@pytest.mark.parametrize(
    ("capture", "thread", "is_same_thread", "is_allowed"),
    [
        ("GLOBAL", "GLOBAL", True, False),
        ("GLOBAL", "GLOBAL", False, False),
        ("GLOBAL", "THREAD_LOCAL", False, True),
        ("GLOBAL", "RELAXED", True, True),
        ("THREAD_LOCAL", "GLOBAL", True, False),
        ("THREAD_LOCAL", "GLOBAL", False, True),
        ("RELAXED", "GLOBAL", True, True),
    ],
)
def test_which_modes_forbid_an_allocation(cuda, capture, thread, is_same_thread, is_allowed):
    """The cases are those under cuThreadExchangeStreamCaptureMode in cuda.h."""
    from colorsweep.runtime.cuda.api import driver

    context, stream = call("cuCtxGetCurrent"), side_stream()

    def allocate():
        call("cuCtxSetCurrent", context)
        before = call("cuThreadExchangeStreamCaptureMode", capture_mode(thread))
        failure, pointer = driver.cuMemAlloc(8)
        call("cuThreadExchangeStreamCaptureMode", before)
        return None if failure else pointer

    assert begin_capture(stream, capture) == "SUCCESS"
    pointer = allocate() if is_same_thread else in_thread(allocate)
    ended = status("cuStreamEndCapture", stream)
    assert (pointer is not None, ended == "SUCCESS") == (is_allowed, is_allowed)
    if is_allowed:
        call("cuMemFree", pointer)


def test_only_blocking_streams_wait_for_the_legacy_one(double):
    values = to_device(np.int32([1, 1, 1]))
    synchronize()
    array_scan(values, values)
    assert status("cuStreamQuery", 1) == "NOT_READY"
    assert read_on(side_stream(), values) == [1, 1, 1]
    assert read_on(side_stream(blocking=True), values) == [1, 2, 3]


def test_a_destroyed_stream_is_refused_but_its_work_runs(double):
    foreign = Foreign([0, 0])
    foreign.write([3, 4])
    call("cuStreamDestroy", foreign.stream)
    assert status("cuStreamQuery", foreign.stream) == "INVALID_HANDLE"
    assert to_host(foreign.array).tolist() == [0, 0]
    synchronize()
    assert to_host(foreign.array).tolist() == [3, 4]


def test_freed_memory_fails_a_kernel_and_all_later_calls(double):
    pointer = int(call("cuMemAlloc", 16))
    interface = {"shape": (4,), "typestr": "<i4", "data": (pointer, False), "version": 3}
    freed = type("Freed", (), {"__cuda_array_interface__": interface})()
    array_scan(freed, freed)
    call("cuMemFree", pointer)  # It need not wait for the scan.
    for _ in range(2):
        with pytest.raises(DeviceError, match="ILLEGAL_ADDRESS"):
            synchronize()
    assert "scan_tiles" in double.take_fault()


def test_calls_are_counted(double):
    host, stream = np.ones(4), side_stream()
    with double.counting() as calls:
        pointer = call("cuMemAlloc", 32)
        call("cuMemcpyHtoD", pointer, host.ctypes.data, 32)
        call("cuMemcpyDtoDAsync", pointer, pointer, 32, stream)
        call("cuCtxSynchronize")
        call("cuMemFree", pointer)
    assert calls == {"allocations": 1, "copies": 2, "waits": 2}
