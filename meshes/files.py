"""Reading and writing by file extension."""

import importlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..arrays.arguments import whole_number
from .fields import NamedArrays, checked_fields
from .foreign import MeshLike, as_mesh
from .formats.signatures import other_kind
from .formats.source import Source
from .mesh import Mesh, element_rows
from .problems import MeshFileError
from .repeats import doubled_faces
from .welding import seam_vertices, welded
from .writing import whole_file

MAX_NODES = 100_000_000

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
_WRITERS = {".obj": "obj.write_obj", ".ply": "ply_writing.write_ply", ".vtu": "vtu.write_vtu"}
MESH_TYPES = tuple(_WRITERS)


def _function(name: str) -> Any:
    module, _, function = name.partition(".")
    return getattr(importlib.import_module(f".formats.{module}", __package__), function)


def _read(source: Source) -> Mesh:
    source.refuse_stand_in()  # A missing file, a likelier mistake than a wrong type, raises here.
    try:
        mesh = _function(_READERS.get(source.suffix, "libraries.read_by_library"))(source)
    except MeshFileError:
        if other_kind(source.start, source.suffix):
            source.fail_as_other()
        raise
    return mesh or source.fail(
        f"unknown file type; readable ones are {' '.join(_READERS)}, any of them with .gz, "
        "and with the formats extra those of meshio and trimesh"
    )


def load(path: str | os.PathLike[str], *, weld: bool = False, max_nodes: int = MAX_NODES) -> Mesh:
    """Read a mesh or a graph. No vertex is merged, split, dropped or reordered, and polygons stay whole.

    It may be gzipped. Formats that we have no reader for go to meshio or trimesh, which may renumber.

    Args:
        weld: Merge vertices at exactly one position, and number them by first appearance.
            `Mesh.vertex_map` then leads from the file's numbers. STL is always welded.
        max_nodes: A file that declares more is refused.

    Raises:
        MeshFileError: With the file, the line and the cause.

    Warns:
        MeshFileWarning: Of coincident vertices, and of other signs that it is not the mesh that you mean.
    """
    source = Source(Path(path), whole_number(max_nodes, "max_nodes"))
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
        _function(_WRITERS[suffix])(mesh, file, *([fields] if suffix == ".vtu" else []))
