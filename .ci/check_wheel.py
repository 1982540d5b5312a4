"""Fail unless a wheel holds every source file, and nothing else."""

import sys
import zipfile
from pathlib import Path

NOT_SHIPPED = {"tests", "examples", "benchmarks"}

root = Path(__file__).resolve().parent.parent
folders = [path.parent for path in root.glob("*/__init__.py") if path.parent.name not in NOT_SHIPPED]
sources = [
    path
    for folder in folders
    for path in [*folder.rglob("*.py"), *folder.glob("page/*"), folder / "py.typed"]
]
expected = {f"colorsweep/{path.relative_to(root).as_posix().removeprefix('package/')}" for path in sources}
shipped = {name for name in zipfile.ZipFile(sys.argv[1]).namelist() if ".dist-info/" not in name}
if expected != shipped:
    sys.exit(f"missing: {sorted(expected - shipped)}; unexpected: {sorted(shipped - expected)}")
print(f"the wheel holds all {len(expected)} files")
