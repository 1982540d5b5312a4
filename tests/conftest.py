import functools
import gc
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from . import driver

pytest_plugins = ["tests.files"]

ROOT = Path(__file__).resolve().parent.parent

# Test processes share the cores, and idle threads that spin would starve the others.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# JAX would take most of a GPU in each test process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Compiling makes millions of objects, and sweeping them is much of its time.
gc.set_threshold(200_000, 20, 100)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


def files_in(folder, pattern):
    """So that no loop over files can pass for want of any."""
    paths = sorted(folder.glob(pattern))
    assert paths, f"there is no {pattern} in {folder}"
    return paths


def pytest_addoption(parser):
    parser.addoption("--no-cuda", action="store_true", help="start sooner, where no CUDA test will run")
    parser.addoption("--driver-library", metavar="FOLDER", help="the folder of NVIDIA's own libcuda.so.1")
    parser.addoption("--fuzz", type=int, default=60, help="mutations of each sample file")
    parser.addoption(
        "--require-cuda",
        choices=["any", "gpu"],
        help="fail, rather than skip, if CUDA tests can't run at all (any) or on a real card (gpu)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as slow each case whose id has all the dash-separated parts of one of its test's `slow_cases`."""
    for item in items:
        if marker := item.get_closest_marker("slow_cases"):
            parts = set(item.callspec.id.split("-"))
            if any(set(case.split("-")) <= parts for case in marker.args):
                item.add_marker(pytest.mark.slow)


@functools.cache
def cuda_backend():
    """("gpu", None), ("double", None), or (None, why not)."""
    if driver.has_card():
        from colorsweep.arrays import DeviceError, synchronize

        try:
            synchronize("cuda")
        except DeviceError as error:
            return None, str(error)
        return "gpu", None
    if reason := driver.why_unavailable():
        return None, reason
    driver.install()
    return "double", None


def pytest_sessionstart(session):
    """The double must be there before any test looks for a driver, since Numba looks only once."""
    if not session.config.getoption("--no-cuda"):
        cuda_backend()


@pytest.fixture(scope="session")
def cuda(request):
    """Makes device="cuda" work, and says whether on a "gpu" or on the "double"."""
    backend, reason = cuda_backend()
    required = request.config.getoption("--require-cuda")
    if required == "gpu" and backend != "gpu":
        pytest.fail("no GPU was found")
    if backend is None:
        (pytest.fail if required else pytest.skip)(reason)
    from colorsweep.arrays import synchronize

    synchronize()  # Tests that call the driver themselves need a context. See runtime/test_startup.py.
    return backend


@pytest.fixture
def double(cuda):
    if cuda == "gpu":
        pytest.skip("it needs the driver double, to count calls or to survive a kernel's fault")
    return driver.install()


@pytest.fixture
def card(cuda):
    if cuda != "gpu":
        pytest.skip("it needs a real GPU")


@pytest.fixture(autouse=True)
def finished_kernels(request):
    """The double runs only what is waited for. This runs the rest, and fails a test that left a fault."""
    yield
    if request.node.get_closest_marker("cuda") and cuda_backend()[0] == "double":
        from colorsweep.arrays import release_scratch

        assert driver.install().take_fault() == ""
        release_scratch()  # New blocks are poisoned, where old ones might hold the next test's answer.


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public meshes (../shared/data) are not part of the repository")
    return folder


@pytest.fixture
def python(monkeypatch, tmp_path):
    """Runs code in a fresh interpreter, with extra environment variables, and returns what it prints."""

    def run(code, **environment):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, str(value))
            done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs a command line in a folder that holds sheet.obj. Returns the exit code, stdout and stderr."""
    from colorsweep.cli import main
    from colorsweep.meshes import save

    from .samples import delaunay

    monkeypatch.chdir(tmp_path)
    save(delaunay(200), "sheet.obj")

    def run(line):
        code = main(line.split(" "))
        out, err = capsys.readouterr()
        return code, out, [line for line in err.splitlines() if "compiling" not in line]

    return run
