"""Reading and writing by file extension."""

import importlib
import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np

from ..arrays.arguments import whole_number
from .fields import Fields, NamedArrays, checked_fields
from .foreign import MeshLike, as_mesh
from .formats.signatures import other_kind
from .formats.source import Source
from .mesh import Mesh, element_rows
from .problems import MeshFileError
from .repeats import doubled_faces
from .welding import seam_vertices, welded
from .writing import whole_file

# Each module is imported only when its format is met.
_READERS = {
    suffix: reader
    for reader, suffixes in {
        "obj.read_obj": ".obj",
        "ply.read_ply": ".ply",
        "off.read_off": ".off",
        "stl.read_stl": ".stl",
        "gltf.read_gltf": ".gltf .glb",
        "usd.read_usd": ".usd .usda .usdc .usdz",
        "gmsh.read_gmsh": ".msh",
        "vtk.read_vtk": ".vtk .vtu .vtp .vti .vtr .vts",
        "medit.read_medit": ".mesh .meshb",
        "abaqus.read_abaqus": ".inp",
        "tetgen.read_tetgen": ".node .ele",
        "matrix_market.read_matrix_market": ".mtx .mm",
        "dimacs.read_dimacs": ".col .clq .dimacs .gr",
        "edge_lists.read_edge_list": ".csv .tsv .txt .edges .edgelist",
        "numpy_files.read_numpy": ".npy .npz",
    }.items()
    for suffix in suffixes.split()
}
_OTHER_READER = "libraries.read_by_library"
_WRITERS = {".obj": "obj.write_obj", ".ply": "ply_writing.write_ply", ".vtu": "vtu.write_vtu"}
MESH_TYPES = tuple(_WRITERS)


def _module_of(name: str) -> ModuleType:
    return importlib.import_module(f".formats.{name.partition('.')[0]}", __package__)


def _function(name: str) -> Any:
    return getattr(_module_of(name), name.partition(".")[2])


def reading_module(suffix: str) -> ModuleType:
    """Return the module of `formats` that reads files with this extension."""
    return _module_of(_READERS.get(suffix, _OTHER_READER))


def _write(mesh: Mesh, suffix: str, fields: Fields, file: IO[bytes]) -> None:
    _function(_WRITERS[suffix])(mesh, file, *([fields] if suffix == ".vtu" else []))


def _was_saved_empty(source: Source) -> bool:
    """Whether it is just what `save` writes for an empty mesh. Any other file with no nodes has lost them."""
    if source.suffix not in _WRITERS:
        return False
    empty = Mesh(np.empty((0, 3)))
    saved = io.BytesIO()
    _write(empty, source.suffix, checked_fields(empty, None, None, None), saved)
    return source.data == saved.getvalue()


def _read(source: Source) -> Mesh:
    source.refuse_stand_in()  # A missing file, a likelier mistake than a wrong type, raises here.
    if not source.size and source.suffix in _READERS:
        source.fail("the file is empty")
    try:
        mesh = _function(_READERS.get(source.suffix, _OTHER_READER))(source)
    except MeshFileError:
        if other_kind(source.start, source.suffix):
            source.fail_as_other()
        raise
    if mesh is None:
        source.fail(
            f"unknown file type; readable ones are {' '.join(_READERS)}, any of them with .gz, "
            "and with the formats extra those of meshio and trimesh"
        )
    if not mesh.num_nodes and not _was_saved_empty(source):
        source.fail("the file is empty but for a header or comments: it has no vertices (is it truncated?)")
    return mesh


def load(path: str | os.PathLike[str], *, weld: bool = False, max_nodes: int | None = None) -> Mesh:
    """Read a mesh or a graph. No vertex is merged, split, dropped or reordered, and polygons stay whole.

    It may be gzipped. Formats that we have no reader for go to meshio or trimesh, which may renumber.

    Args:
        weld: Merge vertices at exactly one position, and number them by first appearance.
            `Mesh.vertex_map` then leads from the file's numbers. STL is always welded.
        max_nodes: A file with more is refused. By default that is 100 million. Where nodes are only declared,
            as by a grid's or a matrix's size, the default is 3 million plus 4 for each byte of the file.

    Raises:
        MeshFileError: With the file, the line and the cause.

    Warns:
        MeshFileWarning: Of coincident vertices, and of other signs that it is not the mesh that you mean.
    """
    source = Source(Path(path), None if max_nodes is None else whole_number(max_nodes, "max_nodes"))
    mesh = _read(source)
    if mesh.points is None:
        return source.fail("it has no positions to weld by") if weld else mesh
    if weld and source.suffix != ".stl":
        mesh = welded(mesh)
    faces = element_rows(mesh)["faces"]
    with ThreadPoolExecutor(1) as pool:  # The two searches take as long as reading a binary file does.
        doubled = pool.submit(doubled_faces, faces) if faces.size and not len(mesh.cells) else None
        if not weld and source.suffix != ".stl" and (seam := seam_vertices(mesh)).size:
            source.warn(
                f"coincident vertices suggest a split seam ({seam.size:,}, the first at index {seam[0]}); "
                "they are kept apart, and --weld or weld=True merges them"
            )
    if doubled and (doubt := doubled.result()):
        source.warn(doubt)
    return mesh


def save(
    mesh: MeshLike,
    path: str | os.PathLike[str],
    *,
    point_data: NamedArrays = None,
    cell_data: NamedArrays = None,
) -> None:
    """Write a mesh as .obj, .ply or .vtu, whole or not at all. `load` gives the same numbers and UVs back.

    Only .vtu holds `point_data` and `cell_data`, which are as the constant ones of `save_frames`.
    """
    mesh, suffix = as_mesh(mesh, "save"), Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise ValueError(f"{path}: unknown file type; writable ones are {', '.join(_WRITERS)}")
    fields = checked_fields(mesh, point_data, cell_data, None)
    if any(fields) and suffix != ".vtu":
        raise ValueError(f"{path}: only .vtu holds point_data and cell_data")
    with whole_file(path) as file:
        _write(mesh, suffix, fields, file)
