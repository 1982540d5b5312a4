"""Holds the product and the double to NVIDIA's own driver library, which loads on a machine with no card.

It is the `libcuda.so.1` in the folder that `--driver-library` names, or else the system's own.
"""

import ctypes
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ..conftest import ROOT, files_in
from . import FOLDER, why_unavailable

pytestmark = pytest.mark.cuda

NOT_INITIALIZED = 3
LOAD = "import ctypes; ctypes.CDLL('libcuda.so.1')"


@pytest.fixture
def on_nvidias_library(request, python):
    """Runs code in a fresh process that has NVIDIA's library, and sees no card."""
    environment = {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": ROOT}
    if reason := why_unavailable():
        pytest.skip(reason)
    if folder := request.config.getoption("--driver-library"):
        environment["LD_LIBRARY_PATH"] = Path(folder).resolve()
    elif subprocess.run([sys.executable, "-c", LOAD], capture_output=True).returncode:
        pytest.skip("NVIDIA's libcuda.so.1 is not installed; docs/gpu.md says how to get it with no card")
    return lambda code: python(code, **environment)


def functions_that_we_call():
    sources = files_in(ROOT / "runtime" / "cuda", "*.py")
    names = {name for path in sources for name in re.findall(r"\bdriver\.(cu[A-Z]\w+)", path.read_text())}
    assert {"cuLaunchKernel", "cuGraphLaunch"} < names
    return sorted(names)


def test_with_no_card_the_command_names_the_drivers_own_reason(on_nvidias_library):
    code = """
from colorsweep.arrays import DeviceError, to_device
from colorsweep.cli import main

main(["info"])
try:
    to_device([1])
except DeviceError as error:
    print(error)
"""
    *_, info, second_try = on_nvidias_library(code).splitlines()
    sentence = "CUDA found no usable NVIDIA GPU: no CUDA-capable device is detected (CUDA_ERROR_NO_DEVICE)"
    assert (info, second_try) == (f"cuda        unavailable: {sentence}", sentence)


def test_every_function_that_we_call_is_in_the_library(on_nvidias_library):
    code = f"""
from cuda.bindings import driver

version = driver.cuDriverGetVersion()[1]
for name in {[*functions_that_we_call(), "cuNoSuchFunction"]}:
    status, address, _ = driver.cuGetProcAddress(name.encode(), version, 0)
    if status or not address:
        print(name)
"""
    assert on_nvidias_library(code) == "cuNoSuchFunction"


def statuses_before_the_start(names):
    """Call each function of the loaded library with pointers to zeros, and print what all returned."""
    library, statuses = ctypes.CDLL("libcuda.so.1"), {}
    for name in names:
        function, zeros = ctypes.c_void_p(), ctypes.create_string_buffer(4096)
        library.cuGetProcAddress_v2(name.encode(), ctypes.byref(function), 12000, ctypes.c_uint64(0), None)
        call = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 12)(function.value)
        statuses[name] = call(*[ctypes.addressof(zeros)] * 12)
    print(json.dumps(statuses))


def test_before_the_start_the_double_answers_as_the_library_does(on_nvidias_library, python):
    in_the_double = set(re.findall(r"ENTRY\((cu\w+)\)", (FOLDER / "lookup.c").read_text()))
    # These start the driver, or answer without it, and so would take the zeros for real arguments.
    needing_no_start = {"cuInit", "cuGetProcAddress", "cuGetErrorName", "cuGetErrorString", "cuEventDestroy"}
    code = f"""
from {__name__} import statuses_before_the_start
statuses_before_the_start({sorted(in_the_double - needing_no_start)})
"""
    load_the_double = "import ctypes; from tests.driver import built_library; ctypes.CDLL(built_library())"
    real = json.loads(on_nvidias_library(code))
    double = json.loads(python(load_the_double + code, PYTHONPATH=ROOT))
    assert real["cuCtxGetCurrent"] == NOT_INITIALIZED
    # Where the library objects to the made-up arguments first, the double need only refuse too.
    assert {name for name in real if real[name]} == {name for name in double if double[name]}
    assert {double[name] for name in real if real[name] == NOT_INITIALIZED} == {NOT_INITIALIZED}
