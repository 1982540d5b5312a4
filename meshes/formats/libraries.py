"""Reading, through meshio or trimesh, the formats that we have no reader for."""

import contextlib
import importlib
import io
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from ..foreign import from_other_library
from ..mesh import Mesh, element_rows
from .source import Source

# A reader that has met the end of a file this many times is in an endless loop.
_MOST_READS_AT_END = 100


class _Reader(NamedTuple):
    """A library, and the function of ours that reads a file through it."""

    library: ModuleType
    read: Callable[[ModuleType, Path], Mesh]


def _import_if_installed(name: str) -> ModuleType | None:
    """Return a library, or None if it can't be imported."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


class _TruncationGuard(io.BufferedReader):
    """A file that raises EOFError once it has been read at its end too often.

    Two of meshio's readers would ask a truncated file for its next line for ever.
    """

    _reads_at_end = 0

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._checked(super().readline(size))

    def read1(self, size: int = -1, /) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, data: bytes) -> bytes:
        """Return what a read gave, and count it if that was nothing."""
        if not data:
            self._reads_at_end += 1
        if self._reads_at_end > _MOST_READS_AT_END:
            raise EOFError("the file is truncated")
        return data


def _read_by_meshio(meshio: ModuleType, path: Path) -> Mesh:
    """Return the mesh that meshio finds in a file."""
    file_format = meshio.extension_to_filetypes[path.suffix.lower()][0]
    if file_format not in ("mdpa", "tecplot"):
        return from_other_library(meshio.read(path))
    with _TruncationGuard(io.FileIO(path)) as file:
        stream = file if file_format == "mdpa" else io.TextIOWrapper(file, "utf-8")
        return from_other_library(meshio.read(stream, file_format))


def _read_by_trimesh(trimesh: ModuleType, path: Path) -> Mesh:
    """Return all the meshes and point clouds of the scene that trimesh finds in a file, as one mesh."""
    parts = trimesh.load_scene(path, process=False).dump()
    if not all(isinstance(part, trimesh.Trimesh | trimesh.PointCloud) for part in parts):
        raise ValueError("it holds curves or voxels, which are no elements")
    points = [np.empty((0, 3))]
    faces = [np.empty((0, 3), int)]
    first_vertex = 0
    for part in parts:
        points.append(part.vertices)
        if isinstance(part, trimesh.Trimesh):
            faces.append(part.faces + first_vertex)
        first_vertex += len(part.vertices)
    return Mesh(np.concatenate(points), faces=np.concatenate(faces))


def _xml_elements(source: Source, xpath: str) -> list[ElementTree.Element]:
    """Return the elements of an XML file that match `xpath`, or none if the file is broken."""
    try:
        return ElementTree.fromstring(source.data).findall(xpath)
    except (ElementTree.ParseError, ValueError, LookupError):  # Reading it as a mesh reports that.
        return []


def _xdmf_data(source: Source) -> list[Path]:
    """Return the HDF and binary files that hold the arrays of an XDMF file."""
    files = []
    for item in _xml_elements(source, ".//DataItem"):
        name = (item.text or "").strip()
        if item.get("Format") == "HDF":
            files.append(source.path.resolve().parent / name.partition(":")[0])
        elif item.get("Format") == "Binary":  # meshio looks for these in the working folder.
            files.append(Path(name))
    return files


def _dolfin_data(source: Source) -> list[Path]:
    """Return every mesh_NAME.xml beside a DOLFIN file mesh.xml. meshio reads cell values from them."""
    pattern = re.compile(rf"{re.escape(source.path.stem)}_[^.]+\.xml")
    return sorted(path for path in source.path.resolve().parent.iterdir() if pattern.match(path.name))


def _collada_images(source: Source) -> list[Path]:
    """Return the images that a COLLADA file names."""
    images = _xml_elements(source, ".//{*}image/{*}init_from")
    return [source.path.parent / (image.text or "").strip() for image in images]


def referenced_files(source: Source) -> list[Path]:
    """Return the side files that meshio or trimesh reads along with this one."""
    finders = {".xdmf": _xdmf_data, ".xmf": _xdmf_data, ".xml": _dolfin_data, ".dae": _collada_images}
    if source.suffix not in finders:
        return []
    return [path for path in dict.fromkeys(finders[source.suffix](source)) if os.path.isfile(path)]


def _reader_for(suffix: str) -> _Reader | None:
    """Return the first of meshio and trimesh that is installed and knows the extension, if either does."""
    meshio = _import_if_installed("meshio")
    if meshio and suffix in meshio.extension_to_filetypes:
        return _Reader(meshio, _read_by_meshio)
    trimesh = _import_if_installed("trimesh")
    if trimesh and suffix.removeprefix(".") in {*trimesh.available_formats(), "3mf", "dae"}:
        return _Reader(trimesh, _read_by_trimesh)
    return None


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _read_quietly(source: Source, reader: _Reader) -> tuple[Mesh, str]:
    """Return the mesh, and all that the library printed. Any failure of its becomes a MeshFileError.

    meshio prints its warnings. At an error it prints the cause and exits.
    """
    name = reader.library.__name__
    printed = io.StringIO()
    with source.unpacked() as path:
        try:
            with (
                contextlib.redirect_stdout(printed),
                contextlib.redirect_stderr(printed),
                warnings.catch_warnings(action="ignore"),
            ):
                mesh = reader.read(reader.library, path)
        except ImportError as error:
            source.fail(
                f"{name} needs {error.name or error} for it; install colorsweep with its formats extra"
            )
        except (Exception, SystemExit) as error:
            cause = _one_line(printed.getvalue() if isinstance(error, SystemExit) else repr(error))
            start = source.start.splitlines()[0][:50]
            source.fail(f"{name} can't read it as {source.suffix} ({cause[:200]}); it starts {start!r}")
    return mesh, _one_line(printed.getvalue())


def read_by_library(source: Source) -> Mesh | None:
    """Return the mesh that meshio or trimesh reads, or None if no installed one knows the extension."""
    reader = _reader_for(source.suffix)
    if reader is None:
        return None
    if not source.start:
        source.fail_as_other()
    mesh, printed = _read_quietly(source, reader)
    source.node_count(mesh.num_nodes)
    if not mesh.num_nodes:
        source.fail_as_other()
    if printed:
        source.warn(f"{reader.library.__name__} says: {printed[:300]}")
    if not any(rows.size for rows in element_rows(mesh).values()):
        source.warn("it has points but no elements; if the file is truncated, they are missing")
    return mesh
