"""Small jobs whose only purpose is to compile the kernels that real ones use.

`python -m colorsweep.cli.rehearsals NAME` runs one. Most are the commands themselves,
on generated files, so that they compile just what a user's commands will ask for.
"""

import contextlib
import gc
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..meshes import Mesh, beam, grid, save
from ..meshes.volumes import surface_of
from ..runtime.threads import compiles_backward
from .entry import main


def _run(*commands: str) -> None:
    """Run each command as it would be typed."""
    for command in commands:
        if main(command.split()):
            sys.exit(1)  # The command has said why.


def _irregular_sheet(count: int = 12) -> Mesh:
    """Return a sheet whose cells are cut along random diagonals, with UVs."""
    sheet = grid(count)
    a = np.arange(count * count).reshape(count, count)[:-1, :-1].ravel()
    quads = np.column_stack([a, a + 1, a + count + 1, a + count])
    rng = np.random.default_rng(0)
    quads = np.where(rng.random((len(quads), 1)) < 0.5, quads, np.roll(quads, 1, axis=1))
    faces = quads[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
    points = sheet.points + rng.uniform(-0.1, 0.1, sheet.points.shape) / count
    return Mesh(points, faces=faces, uvs=points[faces, :2])


def _write_meshes() -> None:
    save(_irregular_sheet(), "sheet.obj")
    save(grid(8), "grid.obj")
    save(beam(3, 5, 3, size=(0.1, 0.2, 0.1)), "bar.vtu")
    box = surface_of(beam(3, 3, 3, size=(0.4, 0.4, 0.4)))[0]
    save(Mesh(box.points - np.array([-0.3, 0.42, 0.2]), faces=box.faces), "box.obj")


def _poisson(size: int) -> Any:
    """Return the matrix of Poisson's equation on a square grid."""
    import scipy.sparse

    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size))
    return scipy.sparse.kronsum(line, line)


def _save_matrix(path: str, size: int) -> None:
    import scipy.io

    scipy.io.mmwrite(path, _poisson(size))


# These start without reading a file, since a first run that has them beside it is doing just that.


def _vertices() -> None:
    from ..coloring import color

    color(_irregular_sheet(40))


def _constraints() -> None:
    from ..coloring import color_constraints

    color_constraints(_irregular_sheet(40).edges)


def _step_uncolored(mesh: Mesh, **options: Any) -> None:
    """Step cloth with a color for each constraint, which needs no colorer."""
    from ..solver import XPBD, cloth

    model = cloth(mesh, pins=[0], bend=0 if options else None)
    XPBD(model, coloring=np.arange(len(model.rows)), **options).step()


def _cloth() -> None:
    _step_uncolored(_irregular_sheet(6))


def _contact() -> None:
    _step_uncolored(grid(4), self_collision=0.01)


def _multigrid() -> None:
    """Solve a system with the blocks and the rigid modes that Implicit's has."""
    import scipy.sparse

    from ..solver import Multigrid

    matrix = scipy.sparse.kron(_poisson(30), np.eye(3) + 0.1, format="bsr")
    modes = np.random.default_rng(0).random((matrix.shape[0], 6))
    Multigrid(matrix, modes).solve(np.ones(matrix.shape[0]))


# These are whole commands.


def _colorings() -> None:
    _write_meshes()
    for mesh in ("sheet.obj", "grid.obj", "bar.vtu"):
        _run(
            f"color {mesh} --effort best -o colors.npz",
            f"check {mesh} colors.npz",
            f"color {mesh} --distance 2",
        )
    for algorithm in ("mcs", "greedy", "smallest-last", "dsatur", "natural", "parallel"):
        _run(f"color sheet.obj --bending --algorithm {algorithm}")
    _run(
        "color sheet.obj --effort fast",
        "color sheet.obj --max-colors 3",
        "color sheet.obj --max-group-size 9",
    )
    _run("color sheet.obj --pin top", "color sheet.obj -o colors.npz", "color sheet.obj --fixed colors.npz")
    _run("color sheet.obj --renumber -o renumbered.obj")


def _colorings_of_constraints() -> None:
    _write_meshes()
    for items in (
        "sheet.obj --of edges",
        "sheet.obj --of faces",
        "sheet.obj --of hinges",
        "bar.vtu --of cells",
    ):
        for flags in (
            "",
            "--effort fast",
            "--effort best",
            "--pin top",
            "--for cpu",
            "--cluster 8",
            "--max-colors 4",
        ):
            _run(f"color {items} {flags} -o colors.npz", f"check {items.split()[0]} colors.npz")
    save(_irregular_sheet(40), "large.obj")
    _run("color sheet.obj --of edges --algorithm parallel", "color large.obj --of hinges --for gpu")
    _run("color sheet.obj --of edges --of hinges --renumber -o schedule.bin")


def _files_and_pictures() -> None:
    _write_meshes()
    corners = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n"
    numbered = "1 0 0 0\n2 1 0 0\n3 0 1 0\n4 0 0 1\n"
    texts = {
        "quads.obj": "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 2 0 0\nv 2 2 0\nf 1 2 3 4\nf 2 5 6 4 3\n",
        "a.off": f"OFF\n4 2 0\n{corners}3 0 1 2\n3 0 3 1\n",
        "a.stl": "solid a\nfacet normal 0 0 1\nouter loop\n"
        "vertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\nendsolid a\n",
        "a.ply": "ply\nformat ascii 1.0\nelement vertex 4\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face 1\nproperty list uchar int vertex_indices\nend_header\n{corners}3 0 1 2\n",
        "a.msh": f"$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n4\n{numbered}$EndNodes\n"
        "$Elements\n1\n1 4 0 1 2 3 4\n$EndElements\n",
        "a.vtk": "# vtk DataFile Version 2.0\na\nASCII\nDATASET UNSTRUCTURED_GRID\n"
        f"POINTS 4 double\n{corners}CELLS 1 5\n4 0 1 2 3\nCELL_TYPES 1\n10\n",
        "a.col": "p edge 5 5\ne 1 2\ne 2 3\ne 3 4\ne 4 5\ne 5 1\n",
        "a.csv": "0,1\n1,2\n2,3\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text, encoding="ascii")
    save(_irregular_sheet(), "b.ply")
    _save_matrix("a.mtx", 6)
    for name in [*texts, "b.ply", "a.mtx", "sheet.obj", "bar.vtu"]:
        _run(f"color {name}")
    for name in ("sheet.obj", "bar.vtu", "a.col", "quads.obj", "sheet.obj --of edges", "bar.vtu --of cells"):
        _run(f"color {name} --plot a.png --report a.html")
    _run("color sheet.obj --weld -o colors.ply")


def _simulations(*flags: str) -> Callable[[], None]:
    """Return the rehearsal of `simulate` with each of these files and flags."""

    def rehearse() -> None:
        _write_meshes()
        # It is large enough for threads, and for multigrid to have coarse levels.
        save(_irregular_sheet(32), "large.obj")
        _run(*(f"simulate {each} --frames 2" for each in flags))

    return rehearse


def _garments() -> None:
    _write_meshes()
    panel = _irregular_sheet(5)
    points = np.vstack([panel.points * 0.3 + np.array([0.35, -0.3, z]) for z in (-0.23, 0.23)])
    top = np.arange(20, 25)
    faces = np.vstack([panel.faces, panel.faces[:, ::-1] + 25])
    save(Mesh(points, faces=faces, lines=np.column_stack([top, top + 25])), "panels.obj")
    for flags in ("", "--fabric cotton"):
        _run(f"simulate panels.obj --collider box.obj --sew 0.05 --settle 0.05 --frames 1 -o a.gif {flags}")


def _sparse_solves() -> None:
    _save_matrix("a.mtx", 60)
    _run("solve a.mtx", "solve a.mtx --block 3", "solve a.mtx --method gauss-seidel --rtol 0.5")


Rehearsals = dict[str, Callable[[], None]]

BESIDE_A_RUN: Rehearsals = {
    "vertices": _vertices,
    "constraints": _constraints,
    "cloth": _cloth,
    "contact": _contact,
    "multigrid": _multigrid,
}
WHOLE_COMMANDS: Rehearsals = {
    "colorings": _colorings,
    "files and pictures": _files_and_pictures,
    "colorings of constraints": _colorings_of_constraints,
    "XPBD": _simulations(
        "large.obj --solver xpbd -o a.gif --show strain --fields -o a.npz",
        "grid.obj --solver xpbd --fields -o a.npz",
        "sheet.obj --solver xpbd --fabric cotton --strain-limit 0.1 --tethers --wind 1,0,0",
        "box.obj --solver xpbd --pressure 1 --ground --sphere",
        "bar.vtu --solver xpbd --poisson 0.45 --ground --fields -o a.npz",
    ),
    "sparse solves": _sparse_solves,
    "contact in XPBD": _simulations(
        "sheet.obj --solver xpbd --self-collision",
        "sheet.obj --solver xpbd --self-collision --ground --sphere",
        "sheet.obj --solver xpbd --collider box.obj",
    ),
    "Implicit": _simulations(
        "large.obj --solver implicit",
        "grid.obj --static",
        "sheet.obj --static --fabric cotton --strain-limit 0.1 --tethers --wind 1,0,0",
        "box.obj --solver implicit --pressure 1 --ground --sphere",
        "bar.vtu --static --poisson 0.45",
        "bar.vtu --order 2",
    ),
    "VBD": _simulations(*(f"{mesh} --solver vbd" for mesh in ("sheet.obj", "grid.obj --ground", "bar.vtu"))),
    "contact in Implicit": _simulations("grid.obj --solver implicit --self-collision --collider box.obj"),
    "garments": _garments,
}


if __name__ == "__main__":
    gc.set_threshold(200_000)  # Compiling makes many objects and little garbage.
    name = sys.argv[1]
    if name in BESIDE_A_RUN:  # It may be killed at any time, so it makes no folder.
        compiles_backward.set()
        BESIDE_A_RUN[name]()
    else:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            WHOLE_COMMANDS[name]()
