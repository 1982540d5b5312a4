"""Reading a million triangles or tetrahedra, beside trimesh, meshio, SciPy and NumPy."""

import contextlib
import io
import tempfile
import tracemalloc
from pathlib import Path

import meshio
import numpy as np
import scipy.io
import scipy.sparse
import trimesh

from colorsweep.meshes import beam, grid, load, save

from .measure import in_turns, seconds, table


def sheet(side):
    mesh = grid(side)
    mesh.points = mesh.points.round(6)
    return mesh


def files(folder):
    """Each file's description, its path, and a peer's name and reader."""
    mesh, solid = sheet(708), beam(60, 60, 60)
    by_trimesh = "trimesh", lambda path: trimesh.load(path, process=False)
    save(mesh, folder / "a.obj")
    yield "OBJ", folder / "a.obj", *by_trimesh
    surface = trimesh.Trimesh(mesh.points, mesh.faces, process=False)
    for name, suffix, options in [("PLY, binary", "ply", {}), ("PLY, ASCII", "ply", {"encoding": "ascii"})]:
        surface.export(folder / f"a.{suffix}", **options)
        yield name, folder / f"a.{suffix}", *by_trimesh
    surface.export(folder / "a.stl")
    yield "STL, binary, welded", folder / "a.stl", "trimesh", trimesh.load
    volume = meshio.Mesh(solid.points, [("tetra", solid.cells)])
    with contextlib.redirect_stderr(io.StringIO()):
        meshio.gmsh.write(folder / "a.msh", volume, "2.2", binary=False)
        meshio.gmsh.write(folder / "b.msh", volume)
        meshio.gmsh.write(folder / "c.msh", volume, "2.2")
        meshio.vtu.write(folder / "a.vtu", volume)
    yield "Gmsh 2.2, ASCII", folder / "a.msh", "meshio", meshio.gmsh.read
    yield "Gmsh 2.2, binary", folder / "c.msh", "meshio", meshio.gmsh.read
    yield "Gmsh 4.1, binary", folder / "b.msh", "meshio", meshio.gmsh.read
    yield "VTU, compressed", folder / "a.vtu", "meshio", meshio.vtu.read
    edges = mesh.edges[: 10**6]
    scipy.io.mmwrite(
        folder / "a.mtx", scipy.sparse.coo_array((np.ones(len(edges)), edges.T), (mesh.num_nodes,) * 2)
    )
    yield "Matrix Market", folder / "a.mtx", "SciPy", scipy.io.mmread
    np.savetxt(folder / "a.csv", edges, "%d", ",")
    yield "CSV", folder / "a.csv", "NumPy", lambda path: np.loadtxt(path, int, delimiter=",")


def comparisons(folder):
    for name, path, peer, read in files(folder):
        turns = [lambda p=path: load(p), lambda p=path, read=read: read(str(p))]
        ours, theirs = in_turns(turns, rounds=1)
        if theirs < 1:
            ours, theirs = in_turns(turns, rounds=15)
        yield name, ours, peer, theirs, theirs / ours


def growth(folder):
    for side in (224, 708, 2237):
        save(mesh := sheet(side), path := folder / "a.obj")
        time = seconds(lambda path=path: load(path), 3)
        tracemalloc.start()
        load(path)
        peak, count = tracemalloc.get_traced_memory()[1], len(mesh.faces)
        tracemalloc.stop()
        yield f"{count:,}", time * 1e9 / count, peak / count


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        table(
            "A million elements",
            ["File", "Seconds", "Peer", "Its seconds", "Speed-up"],
            comparisons(Path(name)),
        )
        table("OBJ by size", ["Triangles", "ns a triangle", "Peak bytes a triangle"], growth(Path(name)))
