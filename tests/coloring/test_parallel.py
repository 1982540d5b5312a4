"""`algorithm="parallel"`, and the colors of contacts."""

import itertools
import warnings

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from colorsweep.arrays import to_device, to_host
from colorsweep.arrays.layouts import permuted
from colorsweep.arrays.rows import Rows
from colorsweep.coloring import check, color, color_constraints
from colorsweep.coloring.parallel import rounds as parallel_rounds
from colorsweep.coloring.parallel.incidence import problem_of_memberships, uniform_gpu_rows
from colorsweep.coloring.parallel.order import random_order
from colorsweep.coloring.parallel.rounds import fit_in_rounds
from colorsweep.meshes import grid, load
from colorsweep.runtime.foreign import on_gpu

from ..conftest import files_in
from ..samples import delaunay, fan

EFFORTS = ["fast", "default", "best"]
tables = arrays(np.int32, st.tuples(st.integers(0, 60), st.integers(0, 5)), elements=st.integers(-1, 24))
options = st.fixed_dictionaries(
    {
        "effort": st.sampled_from(EFFORTS),
        "balance": st.sampled_from([None, 1, 1.1]),
        "seed": st.sampled_from([0, 1, 2**64 - 1]),
    }
)


def vertices(source, **options):
    return color(source, algorithm="parallel", **options)


def constraints(rows, **options):
    return color_constraints(rows, algorithm="parallel", **options)


def random_rows(count, particles):
    return np.random.default_rng(0).integers(-1, particles, (count, 4), dtype=np.int32)


def first_fit(rows, order):
    held, colors = {}, np.empty(len(rows), int)
    for row in order:
        sets = [held.setdefault(particle, set()) for particle in rows[row] if particle >= 0]
        colors[row] = next(itertools.filterfalse(set().union(*sets).__contains__, itertools.count()))
        for each in sets:
            each.add(colors[row])
    return colors


def assert_same(found, expected, device):
    for name in ("colors", "order", "offsets"):
        assert on_gpu(getattr(found, name)) == (device == "cuda")
        np.testing.assert_array_equal(to_host(getattr(found, name)), getattr(expected, name))
    assert (found.lower_bound, found.ratio) == (expected.lower_bound, expected.ratio)


@pytest.mark.parametrize(("count", "particles"), [(1, 1), (500, 300), (900, 20), (1500, 6)])
def test_rows_get_the_colors_of_serial_first_fit(device, count, particles):
    rows, order = random_rows(count, particles), random_order(count, 7, "cpu")
    assert sorted(order) == list(range(count))
    table = Rows.uniform(rows) if device == "cpu" else uniform_gpu_rows(to_device(rows.ravel()), *rows.shape)
    problem = problem_of_memberships(table, particles)
    colors = fit_in_rounds(problem, random_order(count, 7, device)).colors
    assert colors.dtype == np.int32
    np.testing.assert_array_equal(to_host(colors), first_fit(rows, order))


@pytest.mark.slow_cases("cuda")
@given(tables, options)
@settings(max_examples=30)
def test_any_elements_get_valid_colors(device, table, options):
    found = vertices(table, num_nodes=27, **options)
    for row in table:
        nodes = list(set(row) - {-1})
        assert len(set(found.colors[nodes])) == len(nodes) <= found.lower_bound
    assert found.lower_bound <= found.num_colors
    assert found.sizes.all()
    assert found.ratio <= found.loads_before.max() / found.loads_before.min()
    assert_same(vertices(to_device(table, device), num_nodes=27, **options), found, device)


@pytest.mark.slow_cases("cuda")
@given(tables, st.lists(st.integers(0, 30), max_size=5), st.booleans(), options)
@settings(max_examples=30)
def test_any_constraints_get_valid_colors(device, table, static, weighted, options):
    options = options | {"static": static, "weights": np.arange(len(table)) % 4 / 3 if weighted else None}
    found, moved = constraints(table, **options), [set(row) - {-1, *static} for row in table]
    for group in found.groups:
        assert sum(len(moved[row]) for row in group) == len(set().union(*(moved[row] for row in group)))
    assert found.lower_bound <= found.num_colors
    assert found.sizes.all()
    assert_same(constraints(to_device(table, device), **options), found, device)


@pytest.mark.slow
@pytest.mark.parametrize("effort", EFFORTS[:2])
@pytest.mark.usefixtures("cuda")
@pytest.mark.cuda
def test_both_devices_balance_alike_in_many_lanes(effort):
    mesh = delaunay(1200)
    # The second has sparse ids, and the last two have colors that take several words.
    hub = np.concatenate([fan(300), mesh.faces[:900] + 400])
    cases = [(vertices, mesh.faces), (constraints, mesh.edges * 1_000_000)]
    for solve, rows in [*cases, (constraints, random_rows(2000, 90)), (constraints, hub)]:
        assert_same(solve(to_device(rows), effort=effort), solve(rows, effort=effort), "cuda")


@pytest.mark.slow
def test_threads_and_rounds_change_nothing(monkeypatch):
    rows, threads = delaunay(8000).hinges, numba.get_num_threads()
    try:
        numba.set_num_threads(1)
        serial = constraints(rows, effort="fast"), constraints(rows)
    finally:
        numba.set_num_threads(threads)
    monkeypatch.setattr(parallel_rounds, "MIN_THREADS", 1)
    monkeypatch.setattr(parallel_rounds, "MIN_ITEMS", 1)
    assert_same(constraints(rows, effort="fast"), serial[0], "cpu")
    assert_same(constraints(rows), serial[1], "cpu")
    assert (constraints(rows, effort="fast", seed=1).colors != serial[0].colors).any()


@pytest.mark.slow
def test_public_meshes_take_at_most_one_color_more_than_greedy(shared_data):
    surfaces, volumes = files_in(shared_data, "surface/*"), files_in(shared_data, "volume/*")
    for path in [*surfaces, *volumes, shared_data / "formats" / "quadknot.obj"]:
        if path.suffix == ".ele":
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            mesh = load(path)
        cases = [(color, mesh, {"bending": bending}) for bending in {False, len(mesh.hinges) > 0}]
        cases += [(color_constraints, getattr(mesh, of), {}) for of in ("edges", "faces", "hinges", "cells")]
        for solve, source, more in cases:
            greedy = solve(source, algorithm="greedy", effort="fast", **more)
            for effort in ["default"] + ["fast"] * (path in surfaces + volumes):
                found = solve(source, algorithm="parallel", effort=effort, **more)
                assert check(source, found, constraints=solve is color_constraints, **more)
                assert found.num_colors <= greedy.num_colors + 1, (path.name, effort, more)
                assert found.ratio <= 1.1, (path.name, effort, more)


def test_hubs_and_cliques_have_no_cap():
    triangles = fan(100_000)
    assert check(triangles, vertices(triangles))
    assert constraints(triangles).num_colors == vertices(np.arange(100_000)[None]).num_colors == 100_000
    assert vertices(np.column_stack(np.triu_indices(200))).num_colors == 200
    mixed = np.concatenate([triangles[:20_000], grid(200).faces + 100_001])
    found = constraints(mixed)
    assert check(mixed, found, constraints=True)
    assert np.ptp(found.sizes) <= 1


def test_weights_clusters_and_labels_are_honored():
    mesh = delaunay(3000)
    weights = np.linspace(1, 20, len(mesh.edges)) ** 2
    found = constraints(mesh.edges, weights=weights)
    loads = np.bincount(found.colors, weights)
    assert loads.max() <= 1.05 * loads.min()
    clustered = constraints(mesh.hinges, cluster=8)
    assert check(mesh.hinges, clustered, constraints=True)
    assert clustered.num_colors < constraints(mesh.hinges).num_colors
    assert set(vertices(pytest.importorskip("networkx").path_graph("abc")).as_dict()) == set("abc")


@pytest.mark.usefixtures("cuda")
@pytest.mark.cuda
class TestGpuInput:
    def test_it_may_be_strided_and_of_any_integers(self):
        edges, pinned = grid(6).edges, np.arange(36) < 6
        columns = permuted(to_device(np.ascontiguousarray(edges.T, np.uint64)), (1, 0))
        assert_same(constraints(columns, static=to_device(pinned)), constraints(edges, static=pinned), "cuda")

    def test_the_graph_stays_there(self, monkeypatch):
        from colorsweep.runtime.cuda import backend as runtime

        sizes, download = [], runtime.download
        monkeypatch.setattr(runtime, "download", lambda array: sizes.append(array.size) or download(array))
        vertices(to_device(delaunay(500).faces))
        assert 0 < max(set(sizes) - {256 + 2}) < 16  # Those are the offsets of up to 256 groups.

    @pytest.mark.parametrize(
        ("rows", "num_nodes"),
        [
            (np.int32([[0, 1], [-2, -3]]), None),
            (np.int32([[0, 1], [2, 5]]), 5),
            (np.int64([[0, 2**32]]), None),
            (np.uint64([[0, 2**64 - 1]]), None),
            (np.int32([0, 1]), None),
            (np.float32([[0, 1]]), None),
        ],
    )
    @pytest.mark.parametrize("solve", [vertices, constraints])
    def test_it_is_refused_as_on_the_host(self, solve, rows, num_nodes):
        with pytest.raises((ValueError, TypeError)) as on_host:
            solve(rows, num_nodes=num_nodes)
        with pytest.raises(on_host.type) as there:
            solve(to_device(rows), num_nodes=num_nodes)
        assert str(there.value) == str(on_host.value)

    def test_what_only_the_host_does_is_refused(self):
        faces = to_device(grid(3).faces)
        for solve in (color, color_constraints):
            with pytest.raises(TypeError, match='algorithm="parallel"'):
                solve(faces)
        with pytest.raises(ValueError, match="add the hinges as rows"):
            vertices(faces, bending=True)
        with pytest.raises(ValueError, match="grown on the host"):
            constraints(faces, cluster=2)
