"""How long the command takes from a new process, with an empty cache of compiled code and with a full one."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from colorsweep.meshes import grid, save

from .measure import DATA, describe_cpu, seconds, table

COMMANDS = (
    "color",
    "simulate --frames 2",
    "simulate --frames 2 --self-collision",
    "simulate --frames 2 --solver implicit",
)


def rows(shirt):
    unit = None
    for command in COMMANDS:
        name, *flags = command.split()
        with tempfile.TemporaryDirectory() as cache:

            def run(words=(name, shirt, *flags)):
                environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
                command = [sys.executable, "-m", "colorsweep", *words]
                subprocess.run(command, env=environment, check=True, capture_output=True)

            start = time.perf_counter()
            run()
            first = time.perf_counter() - start
            later = seconds(run, repeats=3)
        unit = unit or later
        yield [f"`{command}`", first, later, first / unit]


def main():
    with tempfile.TemporaryDirectory() as folder:
        shirt = DATA / "surface" / "tshirt1000-tri.obj"
        if not shirt.exists():
            save(grid(38), shirt := Path(folder, "sheet.obj"))
        header = ["Command", "First run, s", "Later runs, s", "First run, over a later `color`"]
        table(f"{shirt.name}; {describe_cpu()}", header, rows(shirt))


if __name__ == "__main__":
    main()
