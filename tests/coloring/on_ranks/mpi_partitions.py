"""Meshes in any numbering: owners, partitions and halos, and the manual's use of them."""

import runpy

import numpy as np
import pytest

from colorsweep.coloring.distributed import HaloExchange, check, color
from colorsweep.solver.distributed import GaussSeidel

from ...conftest import ROOT, code_of
from ...samples import delaunay
from .world import COMMS, RANK, WORLD, clashes, unsymmetric, whole


@pytest.mark.slow
def test_the_manuals_code_runs():
    code = code_of(ROOT / "docs" / "mpi.md")
    assert "COMM_WORLD" in code
    exec(compile(code, "mpi.md", "exec"), {"__name__": "manual"})


def scrambled(mesh):
    order = np.random.default_rng(0).permutation(mesh.num_nodes)
    return mesh.points[order], np.argsort(order)[mesh.cells if len(mesh.cells) else mesh.faces]


def by_node(comm, coloring, values):
    nodes = whole(comm, coloring.nodes)
    assert np.array_equal(np.sort(nodes), np.arange(coloring.num_nodes))
    return whole(comm, values)[np.argsort(nodes)]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["plain", "owners", "sliced owners", "graph", "coordinates"])
def test_a_mesh_in_any_numbering_is_colored_and_swept_as_in_one_process(way):
    points, faces = scrambled(delaunay(400))
    for comm in COMMS:
        owners, own = (points[:, 0] ** 2 * comm.size).astype(int), faces[comm.rank :: comm.size]
        options = {
            "plain": {},
            "owners": {"owners": owners, "weights": 1 + points[:, 1]},
            "sliced owners": {"owners": np.array_split(owners, comm.size)[comm.rank]},
            "graph": {"partition": True},
            "coordinates": {"partition": np.array_split(points.round(1), comm.size)[comm.rank]},
        }[way]
        c = color(comm, own, **options)
        colors, halo = by_node(comm, c, c.colors), HaloExchange(comm, own, c)
        assert clashes(faces.tolist(), colors) == [] and check(comm, own, c) and c.num_colors <= 5
        assert np.allclose(c.loads, np.bincount(colors, options.get("weights")))
        if "owners" in way:
            assert np.array_equal(c.nodes, np.flatnonzero(owners == comm.rank))
        elif way != "plain":
            assert len(c.nodes) == pytest.approx(400 / comm.size, rel=0.05)
            assert len(halo.nodes) - len(c.nodes) < 70

        def smooth(x, rows, group):
            for node in group:
                x[node] = x[np.unique(rows[(rows == node).any(axis=1)])].max(axis=0) / 2 - x[node]

        x, expected = np.zeros((len(halo.nodes), 3)), points.copy()
        x[: len(c.nodes)] = points[c.nodes]
        halo.update(x)
        for k, group in enumerate(c.groups):
            smooth(x, halo.rows, group)
            halo.update(x, k)
            smooth(expected, faces, np.flatnonzero(colors == k))
        assert np.array_equal(x, expected[halo.nodes])


@pytest.mark.slow
def test_a_partitioned_coloring_serves_a_sparse_solver():
    matrix, (start, stop) = unsymmetric(40), (10 * RANK, 10 * RANK + 10)
    c = color(WORLD, matrix[start:stop], partition=True)
    used = GaussSeidel(WORLD, matrix[start:stop], coloring=c).coloring
    assert np.array_equal(whole(WORLD, used.colors), by_node(WORLD, c, c.colors))


@pytest.mark.slow
def test_the_cloth_example_gets_the_result_of_one_process():
    found = runpy.run_path(str(ROOT / "examples" / "mpi_cloth.py"))
    assert found["difference"] == 0 and found["alone"][:, 1].min() < -0.1
