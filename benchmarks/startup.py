"""How long the command takes from a new process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from colorsweep.meshes import grid, save

from .measure import DATA, describe_cpu, seconds, table


def main():
    with tempfile.TemporaryDirectory() as folder:
        shirt = DATA / "surface" / "tshirt1000-tri.obj"
        if not shirt.exists():
            save(grid(38), shirt := Path(folder, "sheet.obj"))

        def python(*args):
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
            subprocess.run([sys.executable, *args], env=environment, check=True, capture_output=True)

        start = time.perf_counter()
        python("-m", "colorsweep.cli", "color", shirt)
        rows = [
            ["`color`, first run", time.perf_counter() - start],
            ["`color`, later runs", seconds(lambda: python("-m", "colorsweep.cli", "color", shirt))],
            ["`--help`", seconds(lambda: python("-m", "colorsweep.cli", "--help"))],
            ["`import numba` alone", seconds(lambda: python("-c", "import numba"))],
        ]
        table(f"{shirt.name}; {describe_cpu()}", ["Command", "Seconds"], rows)


if __name__ == "__main__":
    main()
