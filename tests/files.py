"""Sample files for the readers' tests, and what a mesh holds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from colorsweep.meshes import Mesh, beam, load, save

from .samples import delaunay

INPUTS = Path(__file__).with_name("inputs")
EXPECTED = json.loads((INPUTS / "expected.json").read_text())
GOOD = [name for name, case in EXPECTED.items() if "error" not in case]


def rows_of(table):
    return [[i for i in row if i >= 0] for row in table.tolist()]


def elements(mesh):
    return rows_of(mesh.cells) + rows_of(mesh.faces) + rows_of(mesh.lines)


def contents(mesh):
    return mesh.num_nodes, None if mesh.points is None else mesh.points.tolist(), elements(mesh)


@pytest.fixture
def loads(tmp_path):
    for path in INPUTS.glob("*.ele"):
        shutil.copy(path, tmp_path)

    def load_data(name, data, **options):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return load(tmp_path / name, **options)

    return load_data


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """Files from meshio, trimesh, SciPy and NumPy, each with the mesh that it holds."""
    meshio, trimesh = pytest.importorskip("meshio"), pytest.importorskip("trimesh")
    folder, found, sheet, bar = tmp_path_factory.mktemp("written"), {}, delaunay(12), beam(2, 2, 2)
    sheet = Mesh(sheet.points.astype(np.float32), faces=sheet.faces)

    def path_for(suffix, mesh):
        found[path := folder / f"{len(found)}{suffix}"] = mesh
        return str(path)

    solid = meshio.Mesh(bar.points, [("tetra", bar.cells.copy())], point_data={"heat": bar.points[:, 0]})
    for version, binary in (("2.2", False), ("2.2", True), ("4.1", True)):
        meshio.gmsh.write(path_for(".msh", bar), solid, version, binary=binary)
    for binary in (False, True):
        for version in ("4.2", "5.1"):
            meshio.vtk.write(path_for(".vtk", bar), solid, fmt_version=version, binary=binary)
        meshio.ply.write(
            path_for(".ply", sheet), meshio.Mesh(sheet.points, [("triangle", sheet.faces.copy())]), binary
        )
    for options in (
        {"binary": False},
        {"compression": None},
        {},
        {"compression": "lzma", "header_type": "UInt64"},
    ):
        meshio.vtu.write(path_for(".vtu", bar), solid, **options)
    for suffix in (".mesh", ".meshb"):
        meshio.medit.write(path_for(suffix, bar), solid)
    meshio.medit.write(path_for(".meshb", bar), meshio.Mesh(bar.points, [("tetra", np.int64(bar.cells))]))
    meshio.gmsh.write(path_for(".msh", bar), meshio.Mesh(bar.points, solid.cells), "4.0", binary=True)
    for suffix in (".glb", ".ply", ".off"):
        trimesh.Trimesh(sheet.points, sheet.faces, process=False).export(path_for(suffix, sheet))
    order = list(dict.fromkeys(sheet.faces.reshape(-1).tolist()))
    soup = Mesh(sheet.points[order], faces=np.argsort(order)[sheet.faces])
    for kind in ("stl", "stl_ascii"):
        trimesh.Trimesh(sheet.points, sheet.faces, process=False).export(path_for(".stl", soup), kind)
    graph = Mesh(lines=sheet.edges)
    matrix = scipy.sparse.coo_array((np.ones(len(graph.lines)), graph.lines.T), shape=(12, 12))
    scipy.io.mmwrite(path_for(".mtx", graph), matrix)
    by_column = Mesh(lines=graph.lines[np.lexsort(graph.lines.T)])
    scipy.io.mmwrite(path_for(".mtx", by_column), matrix.toarray())
    scipy.io.mmwrite(path_for(".mtx", Mesh(lines=graph.lines[:, ::-1])), (matrix + matrix.T).toarray())
    scipy.sparse.save_npz(path_for(".npz", graph), matrix.tocsr())
    np.save(path_for(".npy", graph), np.asfortranarray(graph.lines, ">u2"))
    np.savez(path_for(".npz", bar), V=bar.points, T=bar.cells)
    np.savez_compressed(path_for(".npz", graph), edge_index=graph.lines.T)
    for suffix, mesh in ((".ply", sheet), (".vtu", bar)):
        save(mesh, path_for(suffix, mesh))
    return found
