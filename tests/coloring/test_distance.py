"""Distance-2 coloring, against the squared graph."""

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.arrays import to_device, to_host
from colorsweep.coloring import Coloring, balance, check, color
from colorsweep.meshes import grid

from ..samples import delaunay, fan

ROWS = st.lists(st.lists(st.integers(0, 11), min_size=1, max_size=4), max_size=10)


def clashes(rows, count, colors):
    graph = networkx.empty_graph(count)
    graph.add_edges_from((a, b) for row in rows for a in row for b in row if a != b)
    return sorted(
        sorted(pair) for pair in networkx.power(graph, 2).edges if colors[pair[0]] == colors[pair[1]]
    )


@given(
    ROWS,
    st.sampled_from(["mcs", "dsatur", "parallel"]),
    st.lists(st.integers(0, 5), min_size=12, max_size=12),
)
def test_colors_and_checks_agree_with_the_squared_graph(rows, algorithm, anyones):
    coloring = color(rows, num_nodes=12, distance=2, algorithm=algorithm)
    assert clashes(rows, 12, coloring.colors) == []
    assert check(rows, anyones, num_nodes=12, distance=2).conflicts.tolist() == clashes(rows, 12, anyones)
    assert clashes(rows, 12, balance(rows, coloring, 1, num_nodes=12, distance=2).colors) == []


@pytest.mark.slow
def test_every_source_is_taken(device):
    graph = networkx.Graph((mesh := grid(5)).edges.tolist())
    on_device = color(to_device(mesh.faces, device), distance=2, algorithm="parallel")
    assert clashes(mesh.faces, 25, to_host(on_device.colors)) == []
    by_label = color(graph, distance=2).as_dict()
    assert clashes(mesh.faces, 25, by_label) == []
    matrix = networkx.to_scipy_sparse_array(graph, range(25))
    assert clashes(mesh.faces, 25, color(matrix, distance=2).colors) == []
    assert clashes(mesh.hinges, 25, color(mesh, bending=True, distance=2).colors) == []


@pytest.mark.parametrize("mesh", [grid(40), delaunay(3000), fan(20_000)])
def test_meshes_take_at_most_two_more_than_the_busiest_vertex_forces(mesh):
    edges = getattr(mesh, "edges", None)
    forced = np.bincount((mesh if edges is None else edges).ravel()).max() + 1
    assert color(mesh, distance=2).num_colors <= forced + 2


def test_other_distances_are_refused():
    for call in (
        lambda: color([[0, 1]], distance=3),
        lambda: check([[0, 1]], [0], constraints=True, distance=2),
        lambda: Coloring.from_groups([[0, 1], [1, 2]], [[0, 2], [1]], distance=2),
    ):
        with pytest.raises(ValueError, match=r"distance|conflict"):
            call()
