"""Loading and saving a mesh, in the format that its file's extension names."""

import importlib
import io
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np

from ..arrays.arguments import real_number, whole_number
from .fields import Fields, NamedArrays, checked_fields
from .foreign import MeshLike, as_mesh
from .formats.signatures import other_kind
from .formats.source import Source
from .mesh import Mesh, element_rows
from .problems import MeshFileError
from .repeats import doubled_faces_warning
from .welding import seam_vertices, weld_vertices
from .writing import atomic_write

# Readers and writers are named as "module.function" in `formats`, so that a module is imported only when its
# format is met.
READERS = {
    ".obj": "obj.read_obj",
    ".ply": "ply.read_ply",
    ".off": "off.read_off",
    ".stl": "stl.read_stl",
    ".gltf": "gltf.read_gltf",
    ".glb": "gltf.read_gltf",
    ".usd": "usd.read_usd",
    ".usda": "usd.read_usd",
    ".usdc": "usd.read_usd",
    ".usdz": "usd.read_usd",
    ".msh": "gmsh.read_gmsh",
    ".vtk": "vtk.read_vtk",
    ".vtu": "vtk.read_vtk",
    ".vtp": "vtk.read_vtk",
    ".vti": "vtk.read_vtk",
    ".vtr": "vtk.read_vtk",
    ".vts": "vtk.read_vtk",
    ".mesh": "medit.read_medit",
    ".meshb": "medit.read_medit",
    ".inp": "abaqus.read_abaqus",
    ".node": "tetgen.read_tetgen",
    ".ele": "tetgen.read_tetgen",
    ".mtx": "matrix_market.read_matrix_market",
    ".mm": "matrix_market.read_matrix_market",
    ".col": "dimacs.read_dimacs",
    ".clq": "dimacs.read_dimacs",
    ".dimacs": "dimacs.read_dimacs",
    ".gr": "dimacs.read_dimacs",
    ".csv": "edge_lists.read_edge_list",
    ".tsv": "edge_lists.read_edge_list",
    ".txt": "edge_lists.read_edge_list",
    ".edges": "edge_lists.read_edge_list",
    ".edgelist": "edge_lists.read_edge_list",
    ".npy": "numpy_files.read_numpy",
    ".npz": "numpy_files.read_numpy",
}
_OTHER_READER = "libraries.read_by_library"
_WRITERS = {".obj": "obj.write_obj", ".ply": "ply_writing.write_ply", ".vtu": "vtu.write_vtu"}
MESH_TYPES = tuple(_WRITERS)


def _import_module(qualified_name: str) -> ModuleType:
    """Return the module of `formats` that holds a "module.function"."""
    module_name, _ = qualified_name.split(".")
    return importlib.import_module(f".formats.{module_name}", __package__)


def _import_function(qualified_name: str) -> Callable[..., Any]:
    """Return a "module.function" of `formats`."""
    _, function_name = qualified_name.split(".")
    return getattr(_import_module(qualified_name), function_name)


def reading_module(suffix: str) -> ModuleType:
    """Return the module of `formats` that reads files with this extension."""
    return _import_module(READERS.get(suffix, _OTHER_READER))


def _write(mesh: Mesh, suffix: str, fields: Fields, file: IO[bytes]) -> None:
    """Write the mesh in the format of `suffix`. Only a .vtu gets the fields."""
    write = _import_function(_WRITERS[suffix])
    if suffix == ".vtu":
        write(mesh, file, fields)
    else:
        write(mesh, file)


def _was_saved_empty(source: Source) -> bool:
    """Return whether the file is exactly what `save` writes for an empty mesh.

    Any other file with no nodes has lost them.
    """
    if source.suffix not in _WRITERS:
        return False
    saved = io.BytesIO()
    _write(Mesh(np.empty((0, 3))), source.suffix, Fields(points={}, cells={}), saved)
    return source.data == saved.getvalue()


def _read(source: Source) -> Mesh:
    """Return the mesh that the reader for the file's extension finds, or raise a MeshFileError."""
    source.refuse_stand_in()  # A missing file, a likelier mistake than a wrong type, raises here.
    if not source.size and source.suffix in READERS:
        source.fail("the file is empty")
    read = _import_function(READERS.get(source.suffix, _OTHER_READER))
    try:
        mesh = read(source)
    except MeshFileError:
        # If the file is really in another format, that is more use to know than what the reader met.
        if other_kind(source.start, source.suffix):
            source.fail_as_other()
        raise
    if mesh is None:
        source.fail(
            f"unknown file type; readable ones are {' '.join(READERS)}, any of them with .gz, "
            "and with the formats extra those of meshio and trimesh"
        )
    if not mesh.num_nodes and not _was_saved_empty(source):
        source.fail("the file is empty but for a header or comments: it has no vertices (is it truncated?)")
    return mesh


def _warn_of_seams(source: Source, mesh: Mesh) -> None:
    """Warn if some vertices of the mesh's faces or cells lie exactly on others."""
    seam = seam_vertices(mesh)
    if seam.size:
        source.warn(
            f"coincident vertices suggest a split seam ({seam.size:,}, the first at index {seam[0]}); "
            "they are kept apart, and --weld or weld=True merges them"
        )


def _warn_of_repeats(source: Source, mesh: Mesh, *, is_welded: bool) -> None:
    """Warn of coincident vertices, unless the mesh is welded, and of doubled faces, unless it has cells."""
    faces = element_rows(mesh)["faces"]
    face_search = None
    # The two searches take as long as reading a binary file does, so they run side by side.
    with ThreadPoolExecutor(1) as pool:
        if faces.size and not len(mesh.cells):
            face_search = pool.submit(doubled_faces_warning, faces)
        if not is_welded:
            _warn_of_seams(source, mesh)
    warning = None if face_search is None else face_search.result()
    if warning:
        source.warn(warning)


def _weld_within(source: Source, mesh: Mesh, tolerance: float) -> Mesh:
    """Weld a mesh within a tolerance, unless that is so large that it would shrivel the mesh."""
    lengths = np.linalg.norm(mesh.points[mesh.edges[:, 0]] - mesh.points[mesh.edges[:, 1]], axis=1)
    lengths = lengths[lengths > 0]
    if len(lengths) and tolerance > np.median(lengths) / 2:
        source.fail(
            f"welding within {tolerance:g} would collapse it, since its median edge is only "
            f"{np.median(lengths):.3g} long; the tolerance is in the file's units"
        )
    welded = weld_vertices(mesh, tolerance)
    assert welded.vertex_map is not None
    sides = Mesh(mesh.points, faces=mesh.triangles, cells=mesh.cells).edges
    is_merged = welded.vertex_map[sides[:, 0]] == welded.vertex_map[sides[:, 1]]
    had_length = (mesh.points[sides[:, 0]] != mesh.points[sides[:, 1]]).any(axis=1)
    num_collapsed = np.count_nonzero(is_merged & had_length)
    if num_collapsed:
        source.warn(f"welding within {tolerance:g} collapses {num_collapsed:,} of its edges")
    return welded


def load(path: str | os.PathLike[str], *, weld: bool | float = False, max_nodes: int | None = None) -> Mesh:
    """Read a mesh or a graph. No vertex is merged, split, dropped or reordered, and polygons stay whole.

    It may be gzipped. Formats that we have no reader for go to meshio or trimesh, which may renumber.

    Args:
        weld: Merge vertices at exactly one position, and number them by first appearance.
            `Mesh.vertex_map` then leads from the file's numbers. STL is always welded. A positive number
            also merges those within that distance, in the file's units.
        max_nodes: A file with more is refused. By default that is 100 million. Where nodes are only declared,
            as by a grid's or a matrix's size, the default is 3 million plus 4 for each byte of the file.

    Raises:
        MeshFileError: With the file, the line and the cause.

    Warns:
        MeshFileWarning: Of coincident vertices, and of other signs that it is not the mesh that you mean.
    """
    source = Source(Path(path), None if max_nodes is None else whole_number(max_nodes, "max_nodes"))
    tolerance = real_number(weld, "weld") if weld and not isinstance(weld, bool | np.bool_) else 0.0
    mesh = _read(source)
    if mesh.points is None:
        if weld:
            source.fail("it has no positions to weld by")
        return mesh
    is_welded = source.suffix == ".stl"  # Its reader welds it.
    if tolerance:
        mesh = _weld_within(source, mesh, tolerance)
        is_welded = True
    elif weld and not is_welded:
        mesh = weld_vertices(mesh)
        is_welded = True
    _warn_of_repeats(source, mesh, is_welded=is_welded)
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
    mesh = as_mesh(mesh, "save")
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise ValueError(f"{path}: unknown file type; writable ones are {', '.join(_WRITERS)}")
    fields = checked_fields(mesh, point_data, cell_data, frame_count=None)
    if (fields.points or fields.cells) and suffix != ".vtu":
        raise ValueError(f"{path}: only .vtu holds point_data and cell_data")
    with atomic_write(path) as file:
        _write(mesh, suffix, fields, file)
