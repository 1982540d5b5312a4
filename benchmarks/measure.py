"""Timing and reporting."""

import importlib
import json
import os
import platform
import statistics
import time
import tracemalloc
from pathlib import Path

import numba

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def optional(name):
    """A peer's module, or None with a note if it isn't installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        print(f"({name} is not installed, so it is left out)")
        return None


def seconds(function, repeats=7, before=lambda: None, wait=lambda: None):
    """The median time of a call, after one to warm up. `before` isn't timed; `wait` is."""
    times = []
    for _ in range(repeats + 1):
        before()
        wait()
        start = time.perf_counter()
        function()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def in_turns(functions, rounds=5, repeats=1):
    """Median times of several functions, taking turns so that a busy machine slows all alike."""
    times = [[seconds(function, repeats) for function in functions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def peak_bytes(function):
    """Kernels allocate nothing, so what tracemalloc sees, with NumPy's arrays, is all the memory there is."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def describe_cpu():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")), platform.processor()
    )
    return f"{name}, {numba.get_num_threads()} threads ({numba.threading_layer()})"


def table(title, header, rows):
    """Print Markdown, a row at a time. Where BENCHMARK_FIGURES names a file, add each row to it as JSON."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        if path := os.environ.get("BENCHMARK_FIGURES"):
            with open(path, "a", encoding="utf-8") as file:
                print(json.dumps({"table": title, **dict(zip(header, row, strict=True))}), file=file)
        cells = (
            "-" if cell is None else _figure(cell) if isinstance(cell, float) else str(cell) for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
