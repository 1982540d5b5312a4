"""Wherever a mesh is taken, so are those of trimesh, meshio and scikit-fem."""

import numpy as np
import pytest

from colorsweep.coloring import check, color, color_constraints
from colorsweep.meshes import Mesh, MeshFileWarning, beam, grid, load, save, save_frames
from colorsweep.meshes.foreign import as_mesh
from colorsweep.plots import save_colored_mesh
from colorsweep.solver import cloth, soft_body

meshio, skfem, trimesh = (pytest.importorskip(name) for name in ("meshio", "skfem", "trimesh"))
SHEET = grid(4)
BAR = beam(3, 2, 2)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SHEET, trimesh.Trimesh(SHEET.points, SHEET.faces, process=False)),
        (
            SHEET,
            meshio.Mesh(
                SHEET.points,
                [("triangle", SHEET.faces[:5]), ("vertex", [[0]]), ("triangle", SHEET.faces[5:])],
            ),
        ),
        (SHEET, skfem.MeshTri(SHEET.points[:, :2].T.copy(), SHEET.faces.T.copy())),
        (BAR, meshio.Mesh(BAR.points, [("tetra", BAR.cells)])),
        (BAR, skfem.MeshTet(BAR.points.T.copy(), BAR.cells.T.copy())),
    ],
)
def test_they_are_colored_simulated_and_saved_in_their_own_numbering(ours, theirs, tmp_path):
    make = soft_body if ours is BAR else cloth
    coloring = color(theirs, bending=ours is SHEET)
    assert check(ours, coloring, bending=ours is SHEET) and check(theirs, color(ours))
    assert np.allclose(make(theirs).masses, make(ours).masses)
    save(theirs, tmp_path / "plain.vtu")
    save_colored_mesh(theirs, coloring, tmp_path / "colored.vtu")
    save_frames(theirs, ours.points[None], tmp_path / "frames.pvd")
    for name in ("plain.vtu", "colored.vtu"):
        assert np.array_equal(load(tmp_path / name).edges, ours.edges)
    with pytest.raises(TypeError, match="rows of particles"):
        color_constraints(theirs)


@pytest.mark.parametrize("kind", ["Quad", "Hex", "Tri2", "Quad2", "Tet2", "Hex2", "Wedge1", "Line"])
def test_scikit_fems_elements_keep_their_edges(kind):
    theirs = getattr(skfem, f"Mesh{kind}")()
    edges = {1: theirs.t, 2: theirs.facets}.get(theirs.dim()) if theirs.dim() < 3 else theirs.edges
    mesh = as_mesh(theirs, "test")
    assert mesh.edges.tolist() == sorted(np.sort(edges.T).tolist())
    assert mesh.num_nodes == theirs.p.shape[1] and check(theirs.dofs.element_dofs.T, color(theirs))


@pytest.mark.parametrize(
    ("name", "nodes", "edges"), [("triangle10", 10, 3), ("tetra20", 20, 6), ("quad16", 16, 4)]
)
def test_all_nodes_of_a_higher_order_conflict_and_only_corners_make_edges(name, nodes, edges):
    theirs = meshio.Mesh(np.zeros((nodes, 3)), [(name, np.arange(nodes)[None])])
    assert (color(theirs).num_colors, len(as_mesh(theirs, "test").edges)) == (nodes, edges)


def test_a_tail_of_nuls_gets_a_warning(tmp_path):
    path = tmp_path / "crashed.obj"
    save(SHEET, path)
    path.write_bytes(path.read_bytes().rpartition(b"f ")[0] + bytes(11))
    edges = tmp_path / "crashed.edges"
    edges.write_bytes(b"0 1\n1 2\n" + bytes(11))
    for file in (path, edges):
        with pytest.warns(MeshFileWarning, match="11 NUL bytes"):
            load(file)


def test_loading_leaves_an_open_usd_stage_as_it_was(tmp_path):
    usd = pytest.importorskip("pxr.Usd")
    path = str(tmp_path / "scene.usda")
    save_frames(Mesh(np.eye(3), faces=[[0, 1, 2]]), np.eye(3)[None], path)
    stage = usd.Stage.Open(path)
    stage.DefinePrim("/unsaved")
    with pytest.warns(MeshFileWarning, match="not saved"):
        assert load(path).num_nodes == 3
    assert stage.GetPrimAtPath("/unsaved")
