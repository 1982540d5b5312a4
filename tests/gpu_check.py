"""`make gpu-check`: the CUDA tests, compute-sanitizer and timings on a real card, from a bare checkout."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = sys.executable


def sanitizer_steps():
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if sanitizer is None:
        return {"compute-sanitizer (not found; it comes with the CUDA toolkit)": lambda: False}

    def sanitize(tool, *args):
        command = [sanitizer, "--tool", tool, "--error-exitcode", "9", PYTHON, "-m", "tests.workload", *args]
        return subprocess.run(command, capture_output=True, text=True)

    def is_clean(tool):
        done = sanitize(tool)
        print(done.stdout[-3000:], done.stderr[-3000:], sep="", end="")
        return done.returncode == 0

    steps = {
        tool: lambda tool=tool: is_clean(tool) for tool in ("memcheck", "racecheck", "synccheck", "initcheck")
    }
    steps["memcheck finds a planted bug"] = lambda: (
        "Invalid __global__ write" in sanitize("memcheck", "planted").stdout
    )
    return steps


def succeeds(*args):
    return subprocess.run([PYTHON, *args]).returncode == 0


def main():
    os.chdir(ROOT)
    with tempfile.TemporaryDirectory() as folder:
        if importlib.util.find_spec("colorsweep") is None:  # Installing might need a network.
            Path(folder, "colorsweep").symlink_to(ROOT, target_is_directory=True)
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        probe = "from colorsweep.arrays.devices import cuda_runtime; print(cuda_runtime().describe())"
        found = subprocess.run([PYTHON, "-c", probe], capture_output=True, text=True)
        if found.returncode:
            sys.exit(f"gpu-check needs a GPU: {found.stderr.splitlines()[-1]}")
        print(found.stdout, end="", flush=True)

        workers = ["-n", str(min(os.cpu_count(), 8))] if importlib.util.find_spec("xdist") else []
        steps = {
            "tests": lambda: succeeds("-m", "pytest", "-q", "-m", "cuda", "--require-cuda=gpu", *workers),
            **sanitizer_steps(),
            "timings": lambda: succeeds("-m", "benchmarks.gpu"),
        }
        summary = []
        for name, step in steps.items():
            start = time.perf_counter()
            summary.append((name, step(), time.perf_counter() - start))
            sys.stdout.flush()
    for name, passed, seconds in summary:
        print(f"{'ok' if passed else 'FAILED':6} {seconds:4.0f} s  {name}")
    sys.exit(not all(passed for _, passed, _ in summary))


if __name__ == "__main__":
    main()
