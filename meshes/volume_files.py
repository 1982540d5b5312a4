"""Volume meshes, through meshio's readers. `meshio.read` itself prints and exits on an error."""

import contextlib
import importlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.rows import Rows, stacked
from .mesh import Mesh
from .problems import MeshFileError

FORMATS = {".msh": "gmsh", ".vtk": "vtk", ".mesh": "medit", ".node": "tetgen", ".ele": "tetgen"}


def _has_data(path: Path) -> bool:
    with path.open("rb") as file:
        return any(line.partition(b"#")[0].strip() for line in file)


def _read(path: Path) -> Any:
    name = FORMATS[path.suffix.lower()]
    for part in [path.with_suffix(".node"), path.with_suffix(".ele")] if name == "tetgen" else [path]:
        if not _has_data(part):  # The TetGen reader would never return.
            raise MeshFileError(part, "the file is empty")
    with contextlib.redirect_stderr(io.StringIO()) as remarks:
        try:
            found = importlib.import_module(f"meshio.{name}").read(str(path))
        except Exception as error:  # A broken file raises whatever the parser trips over.
            raise MeshFileError(
                path, f"not a readable {name} file ({str(error) or type(error).__name__})"
            ) from error
    # It only warns when it drops cells or meets the end too soon, and a lost cell is a data race.
    if any(sign in remarks.getvalue() for sign in ("cannot handle", "not closed", "kipping")):
        raise MeshFileError(path, " ".join(remarks.getvalue().split()))
    return found


def read_volume(path: Path) -> Mesh:
    found = _read(path)
    by_dimension: dict[int, list[Rows]] = {
        dimension: [Rows.uniform(np.empty((0, 2), np.int32))] for dimension in (1, 2, 3)
    }
    for block in found.cells:
        if block.dim == 0:
            continue
        if block.dim < 3 and block.type not in ("line", "triangle", "quad", "polygon"):
            raise MeshFileError(path, f"{block.type} elements are not supported")
        if block.data.size and not 0 <= block.data.min() <= block.data.max() < len(found.points):
            raise MeshFileError(path, "an element uses a node that the file does not define")
        by_dimension[block.dim].append(Rows.uniform(block.data))
    lines, faces, cells = map(stacked, by_dimension.values())
    try:
        return Mesh(found.points, faces, cells=cells, lines=lines)
    except ValueError as error:
        raise MeshFileError(path, str(error)) from error
