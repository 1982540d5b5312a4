"""Starting CUDA, in fresh processes: the test session has started it long before any test runs."""

import pickle

import numpy as np
import pytest

from colorsweep.arrays import to_device

from ..conftest import ROOT

pytestmark = pytest.mark.cuda

IMPORTS = """
import pickle
import numpy as np
from colorsweep import arrays, compat, solver
from colorsweep.arrays import DeviceError, to_device, to_host
from colorsweep.cli import main
from colorsweep.coloring import Coloring
from colorsweep.meshes import grid
"""

# Another library has started the driver and has an array on the last GPU, but no GPU is current.
ANOTHER_LIBRARY = """
from cuda.bindings import driver

driver.cuInit(0)
last_gpu = driver.cuDeviceGetCount()[1] - 1
driver.cuCtxPushCurrent(driver.cuDevicePrimaryCtxRetain(last_gpu)[1])
ones, address = np.ones(4, np.int32), driver.cuMemAlloc(16)[1]
driver.cuMemcpyHtoD(address, ones.ctypes.data, 16)
driver.cuCtxPopCurrent()

class Theirs:
    __cuda_array_interface__ = {"shape": (4,), "typestr": "<i4", "data": (int(address), False), "version": 3}

theirs = Theirs()
"""

FALL = "sim.step(0.1); print(round(float(to_host(sim.velocities)[0, 1]), 2))"
MATRIX = "import scipy.sparse; A = 2 * scipy.sparse.eye_array(9, format='csr')"


@pytest.fixture
def fresh(cuda, python):
    """Runs code in a process in which nothing has called the driver, and returns what it prints."""

    def run(code, settings=""):
        double = f"from tests.driver import install\ndouble = install()\n{settings}" * (cuda == "double")
        return python("\n".join([double, IMPORTS, code]), PYTHONPATH=ROOT)

    return run


def slow(*values, name):
    return pytest.param(*values, id=name, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        pytest.param("print(to_host(to_device([7])))", "[7]", id="to_device"),
        pytest.param("main(['info'])", "(compute capability ", id="info"),
        slow(
            "from concurrent.futures import ThreadPoolExecutor\n"
            "print([int(to_host(x)[0]) for x in ThreadPoolExecutor(4).map(to_device, [[1], [2], [3], [4]])])",
            "[1, 2, 3, 4]",
            name="four threads",
        ),
        slow("print(arrays.synchronize())", "None", name="synchronize"),
        slow("arrays.release_scratch(); print(to_device([7]).size)", "1", name="release_scratch"),
        slow(
            "with arrays.record() as replay:\n    arrays.array_scan(x := to_device(np.int32([1, 1])), x)\n"
            "replay(); print(to_host(x))",
            "[1 2]",
            name="record",
        ),
        *(
            slow(
                f"sim = solver.{name}(solver.cloth(grid(3)), substeps=10, device='cuda'); {FALL}",
                "-0.98",
                name=name,
            )
            for name in ("XPBD", "VBD", "Implicit")
        ),
        *(
            slow(
                f"{MATRIX}; sparse = solver.{name}(A, device='cuda')\n"
                "print(to_host(sparse.solve(to_device(np.ones(9))).x)[0])",
                "0.5",
                name=name,
            )
            for name in ("GaussSeidel", "Multigrid")
        ),
        slow(
            "solver.XPBD(solver.cloth(grid(3)), substeps=10).save('run.npz')\n"
            f"sim = solver.load_simulation('run.npz', device='cuda'); {FALL}",
            "-0.98",
            name="checkpoint",
        ),
    ],
)
def test_any_entry_point_may_be_a_processs_first_call(fresh, code, printed):
    assert printed in fresh(code)


@pytest.mark.slow
def test_unpickling_may_be_a_processs_first_call(fresh):
    pickled = pickle.dumps(to_device(np.int32([5, 6])))
    assert fresh(f"print(to_host(pickle.loads({pickled!r})))") == "[5 6]"


@pytest.mark.parametrize(
    ("call", "printed"),
    [
        pytest.param("to_host(arrays.array_scan(theirs))", "[1 2 3 4]", id="array_scan"),
        slow("arrays.array_sum(theirs)", "4", name="array_sum"),
        slow("to_host(theirs), arrays.array_sum(theirs)", "[1 1 1 1] 4", name="to_host"),
        slow("Coloring(theirs).sizes", "[0 4]", name="Coloring"),
        slow("compat.array_sum(theirs)", "4", name="compat"),
    ],
)
def test_a_processs_first_call_takes_the_gpu_of_its_array(fresh, call, printed):
    gpus_in_use = "[n for n in range(last_gpu + 1) if driver.cuDevicePrimaryCtxGetState(n)[2]]"
    code = f"{ANOTHER_LIBRARY}\nprint({call})\nprint({gpus_in_use} == [last_gpu])"
    assert fresh(code).splitlines() == [printed, "True"]


IN_A_CHILD = """
import os, sys

def in_a_child(*calls):
    sys.stdout.flush()
    if os.fork():
        os.wait()
        return
    for call in calls:
        try:
            print(call())
        except DeviceError as error:
            print(error)
    sys.stdout.flush()
    os._exit(0)
"""


def test_a_forked_child_is_told_why_it_has_no_gpu(fresh):
    code = """
in_a_child(lambda: to_host(to_device([3])))  # A child that was forked before the start has one.
values = to_device(np.int32([1, 1]))
arrays.array_scan(values, values)
in_a_child(
    lambda: to_device([1]),
    lambda: to_host(values),
    lambda: arrays.array_scan(values, values),
    arrays.synchronize,
)
print(to_host(values))
"""
    early, *refusals, parent = fresh(IN_A_CHILD + code).splitlines()
    assert (early, parent) == ("[3]", "[1 2]")
    assert ["forked after CUDA had started" in refusal for refusal in refusals] == [True] * 4


@pytest.mark.slow
def test_a_child_is_told_the_same_if_another_library_started_cuda(fresh):
    printed = fresh(f"{IN_A_CHILD}{ANOTHER_LIBRARY}\nin_a_child(lambda: to_device([1]))")
    assert "forked after CUDA had started" in printed


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        pytest.param("capability = 990", "is newer than the compiler of CUDA 1", id="new card"),
        slow("capability = 37", "too old", name="old card"),
        slow("version = 11080", "update the driver", name="old driver"),
    ],
)
def test_a_gpu_that_cant_run_the_kernels_is_refused_at_once(double, fresh, setting, message):
    code = "try:\n    to_device([1])\nexcept DeviceError as error:\n    print(error)"
    assert message in fresh(code, f"double.settings.{setting}")
