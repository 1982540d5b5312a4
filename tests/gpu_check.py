"""`make gpu-check`: the CUDA tests, timings and compute-sanitizer on a real card, from a bare checkout."""

import argparse
import contextlib
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from xml.etree import ElementTree

from .gpu_wheels import ROOT, install_missing

MOST_SECONDS = 300


class Skipped(Exception):
    """A step needs something that is not installed."""


def require(*modules):
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise Skipped(f"not installed: {', '.join(missing)}; see `make gpu-wheels`")


def python(*args, under=(), deadline, **options):
    """The exit code and, if it was piped, the output. At the deadline, it is killed with all its children."""
    command = [*under, sys.executable, *map(str, args)]
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            output = process.communicate(timeout=deadline - time.monotonic())[0]
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    return process.returncode, output


def tests(record, folder, deadline):
    require("pytest", "hypothesis", "networkx", "matplotlib", "typer", "array_api_compat", "webencodings")
    workers = ["-n", min(os.cpu_count(), 12)] if importlib.util.find_spec("xdist") else []
    options = [
        "-q",
        "-m",
        "cuda",
        "--require-cuda=gpu",
        "--tb=short",
        "--junitxml",
        report := folder / "tests.xml",
    ]
    code, _ = python("-m", "pytest", *options, *workers, deadline=deadline)
    if report.exists():
        suite = ElementTree.parse(report).find("testsuite")
        record["figures"] = [
            {name: int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")}
        ]
    return code == 0


def timings(part):
    def step(record, folder, deadline):
        (rows := folder / "rows.jsonl").write_text("")
        try:
            environment = os.environ | {"BENCHMARK_FIGURES": str(rows)}
            return python("-m", "benchmarks.gpu", part, deadline=deadline, env=environment)[0] == 0
        finally:  # The rows so far are kept even if time runs out.
            record["figures"] = [json.loads(line) for line in rows.read_text(encoding="utf-8").splitlines()]

    return step


def sanitizer(tool):
    def step(record, folder, deadline):
        toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
        if not (
            program := shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
        ):
            raise Skipped("not installed: compute-sanitizer, which comes with the CUDA toolkit")
        under = program, "--tool", tool, "--error-exitcode", "9"
        options = {"under": under, "deadline": deadline, "stdout": subprocess.PIPE}
        code, output = python("-m", "tests.workload", **options)
        print(output[-3000:], end="")
        record["figures"] = [found := {"summary": output.strip().rpartition("\n")[2]}]
        if tool == "memcheck":  # Which proves that it is watching.
            planted = python("-m", "tests.workload", "planted", stderr=subprocess.DEVNULL, **options)[1]
            found["finds a planted bug"] = "Invalid __global__ write" in planted
        return code == 0 and all(found.values())

    return step


# The most telling come first.
STEPS = {
    "tests": tests,
    "primitives": timings("primitives"),
    "solvers": timings("solvers"),
    **{tool: sanitizer(tool) for tool in ("memcheck", "racecheck", "synccheck", "initcheck")},
    "sweeps": timings("sweeps"),
}


def run_step(name, card, folder):
    record, start = {"step": name, "card": card}, time.monotonic()
    try:
        record["result"] = "ok" if STEPS[name](record, folder, start + MOST_SECONDS) else "FAILED"
    except Skipped as reason:
        record |= {"result": "skipped", "reason": str(reason)}
    except subprocess.TimeoutExpired:
        record |= {"result": "FAILED", "reason": f"it took more than {MOST_SECONDS} s"}
    return record | {"seconds": round(time.monotonic() - start, 1)}


def make_importable(wheels, folder):
    """Without touching the environment: the missing wheels, and this checkout as `colorsweep`."""
    for name in install_missing(wheels, folder):
        print(f"using {name}")
    (package := folder / "colorsweep").mkdir()
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
    top, *layers = packages["package-dir"].values()
    for path in [*(ROOT / top).glob("*.py"), *(ROOT / layer for layer in layers)]:
        (package / path.name).symlink_to(path)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    sys.path.insert(0, str(folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"by default all: {' '.join(STEPS)}")
    parser.add_argument("--wheels", type=Path, required=True, help="a folder from `make gpu-wheels`")
    parser.add_argument("--figures", type=Path, required=True, help="a folder for STEP.json")
    options = parser.parse_args()
    if unknown := [name for name in options.steps if name not in STEPS]:
        parser.error(f"there is no step {unknown[0]}; choose from {' '.join(STEPS)}")
    sys.stdout.reconfigure(line_buffering=True)
    records = []
    with tempfile.TemporaryDirectory() as folder:
        make_importable(options.wheels, Path(folder))
        probe = "from colorsweep.runtime.devices import cuda_runtime; print(cuda_runtime().describe())"
        found = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
        if found.returncode:
            sys.exit(f"gpu-check can't use a GPU: {found.stderr.strip().rpartition(chr(10))[2]}")
        print(card := found.stdout.strip())
        options.figures.mkdir(parents=True, exist_ok=True)
        for name in options.steps or STEPS:
            records.append(record := run_step(name, card, Path(folder)))
            (options.figures / f"{name}.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
    for record in records:
        print(
            f"{record['result']:7} {record['seconds']:4.0f} s  {record['step']}  {record.get('reason', '')}"
        )
    sys.exit(any(record["result"] == "FAILED" for record in records))


if __name__ == "__main__":
    main()
