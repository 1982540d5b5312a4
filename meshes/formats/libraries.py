"""Every further format that meshio or trimesh knows."""

import contextlib
import importlib
import io
import os
import re
import warnings
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..foreign import from_other_library
from ..mesh import Mesh, element_rows
from .source import Source


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


class _Finite(io.BufferedReader):
    """Two of meshio's readers would ask a truncated file for its next line for ever."""

    _ends = 0

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._counted(super().readline(size))

    def read1(self, size: int = -1, /) -> bytes:
        return self._counted(super().read1(size))

    def _counted(self, data: bytes) -> bytes:
        self._ends += not data
        if self._ends > 100:
            raise EOFError("the file is truncated")
        return data


def _by_meshio(library: Any, path: Path) -> Mesh:
    if (name := library.extension_to_filetypes[path.suffix.lower()][0]) not in ("mdpa", "tecplot"):
        return from_other_library(library.read(path))
    with _Finite(io.FileIO(path)) as file:
        return from_other_library(
            library.read(file if name == "mdpa" else io.TextIOWrapper(file, "utf-8"), name)
        )


def _by_trimesh(library: Any, path: Path) -> Mesh:
    parts = library.load_scene(path, process=False).dump()
    if not all(isinstance(part, library.Trimesh | library.PointCloud) for part in parts):
        raise ValueError("it holds curves or voxels, which are no elements")
    firsts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [part.faces + first for part, first in zip(parts, firsts, strict=False) if hasattr(part, "faces")]
    points = np.concatenate([np.empty((0, 3)), *(part.vertices for part in parts)])
    return Mesh(points, faces=np.concatenate([np.empty((0, 3), int), *faces]))


def _xml_elements(source: Source, path: str) -> list[ElementTree.Element]:
    try:
        return ElementTree.fromstring(source.data).findall(path)
    except (ElementTree.ParseError, ValueError, LookupError):  # Reading it as a mesh reports that.
        return []


def _xdmf_data(source: Source) -> list[Path]:
    files = []
    for item in _xml_elements(source, ".//DataItem"):
        name = (item.text or "").strip()
        if item.get("Format") == "HDF":
            files.append(source.path.resolve().parent / name.partition(":")[0])
        elif item.get("Format") == "Binary":  # meshio looks for these in the working folder.
            files.append(Path(name))
    return files


def _dolfin_data(source: Source) -> list[Path]:
    """meshio reads the values on the cells of mesh.xml from every mesh_NAME.xml."""
    pattern = re.compile(rf"{re.escape(source.path.stem)}_[^.]+\.xml")
    return sorted(path for path in source.path.resolve().parent.iterdir() if pattern.match(path.name))


def _collada_images(source: Source) -> list[Path]:
    images = _xml_elements(source, ".//{*}image/{*}init_from")
    return [source.path.parent / (image.text or "").strip() for image in images]


def referenced_files(source: Source) -> list[Path]:
    """Return the side files that meshio or trimesh reads along with this one."""
    finders = {".xdmf": _xdmf_data, ".xmf": _xdmf_data, ".xml": _dolfin_data, ".dae": _collada_images}
    if source.suffix not in finders:
        return []
    return [path for path in dict.fromkeys(finders[source.suffix](source)) if os.path.isfile(path)]


def read_by_library(source: Source) -> Mesh | None:
    """None if neither is installed and knows the extension."""
    suffix = source.suffix
    if (library := _library("meshio")) and suffix in library.extension_to_filetypes:
        read = _by_meshio
    elif (library := _library("trimesh")) and suffix[1:] in {*library.available_formats(), "3mf", "dae"}:
        read = _by_trimesh
    else:
        return None
    if not source.start:
        source.fail_as_other()
    # meshio prints its doubts, and exits at an error.
    said, name = io.StringIO(), library.__name__
    with source.unpacked() as path:
        try:
            with (
                contextlib.redirect_stdout(said),
                contextlib.redirect_stderr(said),
                warnings.catch_warnings(action="ignore"),
            ):
                mesh = read(library, path)
        except ImportError as error:
            source.fail(
                f"{name} needs {error.name or error} for it; install colorsweep with its formats extra"
            )
        except (Exception, SystemExit) as error:
            cause = " ".join((said.getvalue() if isinstance(error, SystemExit) else repr(error)).split())
            start = source.start.splitlines()[0][:50]
            source.fail(f"{name} can't read it as {suffix} ({cause[:200]}); it starts {start!r}")
    source.node_count(mesh.num_nodes)
    if not mesh.num_nodes:
        source.fail_as_other()
    if doubt := " ".join(said.getvalue().split()):
        source.warn(f"{name} says: {doubt[:300]}")
    if not any(rows.size for rows in element_rows(mesh).values()):
        source.warn("it has points but no elements; if the file is truncated, they are missing")
    return mesh
