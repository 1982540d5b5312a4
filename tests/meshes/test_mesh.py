import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.meshes import Mesh, beam, grid
from colorsweep.meshes.volumes import surface_of, tetrahedra_of

from ..samples import fan

polygons = st.lists(st.lists(st.integers(0, 7), min_size=3, max_size=5), max_size=12)


@given(polygons)
def test_edges_and_hinges_match_their_definitions(faces):
    mesh = Mesh(np.zeros((8, 3)), faces=faces)
    sides = {tuple(sorted(side)) for face in faces for side in zip(face, face[1:] + face[:1], strict=True)}
    assert mesh.edges.tolist() == sorted([a, b] for a, b in sides if a != b)

    triangles = [[face[0], *pair] for face in faces for pair in itertools.pairwise(face[1:])]
    assert mesh.triangles.tolist() == triangles
    proper = {frozenset(triangle) for triangle in triangles if len(set(triangle)) == 3}
    pairs = [(a, b) for a, b in itertools.combinations(proper, 2) if len(a & b) == 2]
    assert sorted(mesh.hinges.tolist()) == sorted(sorted(a & b) + sorted(a ^ b) for a, b in pairs)


def test_a_hub_has_its_edges_and_hinges():
    mesh = Mesh(faces=np.random.default_rng(0).permutation(fan(300)))
    assert (len(mesh.edges), mesh.hinges[:, :2].tolist()) == (600, [[0, rim] for rim in range(1, 301)])


def test_a_grid_obeys_eulers_formula():
    mesh = grid(5, 4, size=(2, 3), plane="xz")
    assert mesh.num_nodes - len(mesh.edges) + len(mesh.faces) == 1
    assert len(mesh.edges) - len(mesh.hinges) == 2 * (4 + 3)
    assert mesh.points[[4, -1]].tolist() == [[2, 0, 0], [2, 0, 3]]


@pytest.mark.parametrize(("nodes", "edges"), [(4, 6), (5, 8), (6, 9), (8, 12), (10, 6), (27, 12)])
def test_cells_have_their_edges(nodes, edges):
    assert len(Mesh(cells=[range(nodes)]).edges) == edges


def test_checked_indices_cannot_change_afterwards():
    faces = np.array([[0, 1, 2, -1], [0, 2, 3, 4]], np.int32)
    mesh = Mesh(np.zeros((5, 2)), faces=faces)
    faces[:] = 99
    assert mesh.faces.tolist() == [[0, 1, 2, -1], [0, 2, 3, 4]]
    with pytest.raises(ValueError, match="read-only"):
        mesh.edges[0] = 99


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (ValueError, "index 3 in row 1 is out of range", {"faces": [[0, 1, 2], [1, 2, 3]]}),
        (ValueError, "index -2", {"faces": np.array([[0, 1, -2]])}),
        (ValueError, "index 4294967296", {"faces": np.array([[2**32, 1, 2]], np.uint64)}),
        (TypeError, "integer indices", {"faces": np.array([[0.0, 1, 2]])}),
        (ValueError, "at least 3 vertices, but row 0 has 2", {"faces": [[0, 1, -1]]}),
        (ValueError, r"\(m, k\)", {"faces": [0, 1, 2]}),
        (ValueError, "lines need 2", {"lines": [[0, 1, 2]]}),
        (ValueError, "row 1 is", {"points": [[0, 0], [np.nan, 0]]}),
        (ValueError, "labels", {"labels": [1]}),
    ],
)
def test_bad_meshes_are_refused(error, message, arguments):
    with pytest.raises(error, match=message):
        Mesh(**{"points": np.zeros((3, 3)), **arguments})


def test_a_beam_is_filled_by_matching_tetrahedra():
    mesh = beam(4, 3, 5, size=(1, 2, 3))
    volumes = np.linalg.det(mesh.points[mesh.cells[:, 1:]] - mesh.points[mesh.cells[:, :1]]) / 6
    assert (volumes.min() > 0, volumes.sum()) == (True, pytest.approx(6))
    assert len(surface_of(mesh)[0].faces) == 4 * (3 * 2 + 2 * 4 + 3 * 4)


@pytest.mark.parametrize(
    ("corners", "volume"),
    [([0, 1, 2, 3, 4, 5, 6, 7], 1), ([0, 1, 3, 4, 5, 7], 1 / 2), ([0, 1, 2, 3, 4], 1 / 3)],
)
def test_tetrahedra_and_outer_faces_enclose_a_cells_volume(corners, volume):
    cube = [[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
    mesh = Mesh(np.add(cube, 2), cells=[corners])
    rows, _, shares = tetrahedra_of(mesh)
    tets = mesh.points[rows]
    assert shares @ np.abs(np.linalg.det(tets[:, 1:] - tets[:, :1])) / 6 == pytest.approx(volume)
    assert np.linalg.det(mesh.points[surface_of(mesh)[0].triangles]).sum() / 6 == pytest.approx(volume)


def test_second_order_faces_and_lines_have_the_sides_of_their_corners():
    mesh = Mesh(faces=[range(6), range(6, 12)], lines=[[0, 12, 13]], quadratic=[True, False])
    assert mesh.triangles.tolist() == [[0, 1, 2], [6, 7, 8], [6, 8, 9], [6, 9, 10], [6, 10, 11]]
    assert mesh.edges[:5].tolist() == [[0, 1], [0, 2], [0, 12], [1, 2], [6, 7]]
