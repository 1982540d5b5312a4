"""Reading and writing by file extension."""

import os
from pathlib import Path

from .mesh import Mesh
from .obj import read_obj, write_obj
from .problems import MeshFileError
from .volume_files import FORMATS, read_volume
from .writing import whole_file

_READERS = {".obj": read_obj, **dict.fromkeys(FORMATS, read_volume)}
_WRITERS = {".obj": write_obj}


def load(path: str | os.PathLike[str]) -> Mesh:
    """Read a mesh. No vertex is merged, split, dropped or moved, and polygons stay whole.

    Raises:
        MeshFileError: With the file, the line and the cause.
    """
    path = Path(path)
    if path.suffix.lower() not in _READERS:
        path.open("rb").close()  # A missing file is the likelier mistake.
        raise MeshFileError(path, f"unknown file type; readable ones are {', '.join(_READERS)}")
    return _READERS[path.suffix.lower()](path)


def save(mesh: Mesh, path: str | os.PathLike[str]) -> None:
    """Write a mesh, whole or not at all. `load` gives the same numbers back."""
    if not isinstance(mesh, Mesh):
        raise TypeError(f"save takes a Mesh and then a path, not a {type(mesh).__name__}")
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise ValueError(f"{path}: unknown file type; writable ones are {', '.join(_WRITERS)}")
    with whole_file(path) as file:
        _WRITERS[suffix](mesh, file)
