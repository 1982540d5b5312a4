"""No assignment, edit, copy, interrupt or odd input leaves a mesh or a coloring wrong in silence."""

import copy
import itertools
import pickle
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import networkx
import numpy as np
import pytest
import scipy.sparse

from colorsweep.arrays import array_scan, to_device
from colorsweep.coloring import (
    Coloring,
    IncrementalColoring,
    IncrementalConstraintColoring,
    balance,
    check,
    color,
    color_constraints,
    merge,
)
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import GaussSeidel

from ..samples import COPIERS
from ..workload import halve


@pytest.mark.parametrize(
    "name", ["order", "offsets", "sizes", "loads", "weights", "clusters", "cluster_starts", "groups"]
)
def test_an_edit_to_a_coloring_is_noticed_wherever_it_is_used(name, tmp_path):
    edges = grid(4).edges
    coloring = color_constraints(edges, cluster=2, weights=np.arange(len(edges)))
    replay = halve.prepare(coloring, values := np.full(len(edges), 2.0))
    array = coloring.groups[0] if name == "groups" else getattr(coloring, name)
    array[0] += 10**9
    for use in (
        lambda: check(edges, coloring, constraints=True),
        lambda: balance(edges, coloring, constraints=True),
        lambda: halve(coloring, values),
        lambda: merge([coloring]),
        lambda: coloring.save(tmp_path / "c.npz"),
        lambda: pickle.dumps(coloring),
    ):
        with pytest.raises(ValueError, match="was edited"):
            use()
    replay()
    assert values.tolist() == [1] * len(edges)


@pytest.mark.cuda
def test_an_edit_on_the_gpu_reaches_no_kernel(cuda, tmp_path):
    coloring = Coloring(to_device(np.int32([0, 1, 0, 1])))
    array_scan(coloring.order, coloring.order)
    halve(coloring, to_device(np.ones(4)), check=False)
    with pytest.raises(ValueError, match="order array was edited"):
        halve(coloring, to_device(np.ones(4)))
    with pytest.raises(ValueError, match="order array was edited"):
        coloring.save(tmp_path / "c.npz")


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_is_guarded_as_the_original_is(copier):
    mesh = Mesh(faces=grid(3).faces, labels=np.arange(9))
    assert len(mesh.edges) == 16
    twin, coloring = copier(mesh), copier(color(mesh))
    for array in (twin.faces, twin.edges, twin.triangles, twin.labels, coloring.colors, coloring.labels):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 10**9
    coloring.order[0] += 1
    with pytest.raises(ValueError, match="was edited"):
        check(twin, coloring)


def test_assigned_elements_are_checked_and_take_effect():
    mesh, quads = grid(4), [[0, 1, 2, 3], [4, 8, 12, 13]]
    mesh.name, before = "sheet", len(mesh.edges)
    with pytest.raises(ValueError, match="out of range"):
        mesh.faces = [[0, 1, 16]]
    assert len(mesh.edges) == before
    mesh.faces, mesh.lines = quads, [[0, 4]]
    assert (mesh.faces.tolist(), len(mesh.edges), len(mesh.triangles), mesh.name) == (quads, 9, 4, "sheet")
    assert check([*quads, [0, 4]], color(mesh), num_nodes=16)
    with pytest.raises(AttributeError):
        mesh.num_nodes = 20


@pytest.mark.parametrize(
    ("name", "rows"), [("triangles", [[0, 2, 8]]), ("edges", [[0, 8], [2, 6]]), ("hinges", [[0, 2, 6, 8]])]
)
def test_assigned_topology_is_kept_and_colored(name, rows):
    mesh = grid(3)
    for bad in ([[9] * len(rows[0])], [[0, 1, 2, 3, 4]]):
        with pytest.raises(ValueError, match=name):
            setattr(mesh, name, bad)
    setattr(mesh, name, rows)
    for each in (mesh, copy.deepcopy(mesh)):
        assert getattr(each, name).tolist() == rows and not getattr(each, name).flags.writeable
        assert check(rows, color(each, bending=True), num_nodes=9)
        assert name == "triangles" or not check(each, np.array([0, 1, 0, 2, 3, 2, 0, 1, 0]), bending=True)
    mesh.faces = grid(3).faces
    assert np.array_equal(getattr(mesh, name), getattr(grid(3), name))


def chords(count, nodes):
    first, step = np.random.default_rng(0).integers([0, 1], nodes, (count, 2)).T
    return np.column_stack([first, (first + step) % nodes])


@pytest.fixture(params=[IncrementalColoring, IncrementalConstraintColoring])
def growing(request):
    """A maker of incremental colorings, the name of their way to add rows, and the options of `check`."""
    is_of_rows = request.param is IncrementalConstraintColoring
    return request.param, "add_constraints" if is_of_rows else "add_elements", {"constraints": is_of_rows}


def test_an_interrupt_leaves_an_update_done_or_undone(growing):
    (make, add, options), edges, extra = growing, grid(5).edges, chords(20, 25)
    start, handler = make(edges), signal.signal(signal.SIGINT, signal.default_int_handler)
    getattr(copy.copy(start), add)(extra)
    try:
        for moment in itertools.count(0, 7):
            live, events = copy.copy(start), itertools.count()
            try:
                try:
                    sys.setprofile(
                        lambda *_, e=events, m=moment: next(e) == m and signal.raise_signal(signal.SIGINT)
                    )
                    getattr(live, add)(extra)
                finally:
                    sys.setprofile(None)  # The moment may be this call's.
                break
            except KeyboardInterrupt:
                pass
            getattr(live, add)(extra)
            copies = (len(live.colors) - len(edges)) // len(extra) if options["constraints"] else 1
            assert check(np.vstack([edges, *[extra] * copies]), live.colors, **options)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert moment > 50 and check(edges, start.colors, **options)


def test_threads_take_turns_with_an_incremental_coloring():
    edges, extra, interval = grid(30).edges, chords(2000, 900), sys.getswitchinterval()
    live = IncrementalColoring(edges)
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(live.add_elements, np.split(extra, 200)))
    finally:
        sys.setswitchinterval(interval)
    assert check(np.vstack([edges, extra]), live.colors)


def test_an_update_that_fails_half_way_refuses_further_use(monkeypatch):
    live = IncrementalColoring([[0, 1], [1, 2]])
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(
            "colorsweep.coloring.incremental.base.place_items",
            lambda *args: (_ for _ in ()).throw(MemoryError),
        )
        live.add_elements([[0, 2]])
    with pytest.raises(RuntimeError, match="half way"):
        live.coloring()


def test_an_incremental_colorings_settings_take_effect_or_raise():
    live = IncrementalColoring([[0, 1]], [0, 1, 0, 0, 0, 0], num_nodes=6, balance=None)
    live.balance = 1.0
    assert (len(pickle.loads(pickle.dumps(live)).tidy().changed), live.sizes.tolist()) == (2, [5, 1])
    with pytest.raises(AttributeError, match="make a new one"):
        live.seed = 3


@pytest.mark.parametrize(
    ("form", "name", "edit"),
    [
        *[(form, "indptr", lambda a: np.r_[a[:3], 10**7, a[4:-1], 0]) for form in ("csr", "csc", "bsr")],
        ("csr", "indptr", lambda a: a[:-1]),
        ("csr", "indices", lambda a: a + 10**7),
        ("csc", "indices", lambda a: a - 1),
        ("csr", "data", lambda a: a[:-2]),
        ("coo", "row", lambda a: a + 10**7),
        ("coo", "data", lambda a: a[:-2]),
        ("dia", "offsets", lambda a: a[:-1]),
        ("lil", "data", lambda a: np.roll(a, 1)),
    ],
)
def test_a_malformed_matrix_is_refused(form, name, edit):
    matrix = scipy.sparse.diags_array([-1.0, 3, -1], offsets=[-1, 0, 1], shape=(9, 9)).asformat(form)
    setattr(matrix, name, edit(getattr(matrix, name)))
    for taker in (color, color_constraints, GaussSeidel, IncrementalColoring):
        with pytest.raises(ValueError, match="malformed"):
            taker(matrix)


def test_an_array_that_reads_two_ways_gets_a_warning_with_both():
    cells, adjacency = beam(5, 4, 4).cells, networkx.to_numpy_array(networkx.cycle_graph(6), dtype=int)
    for taker in (color, color_constraints):
        with pytest.warns(UserWarning, match=r"read as 4 rows of 180 .* 180 elements of 4"):
            taker(cells.T)
        for weight in (1, 3):
            with pytest.warns(UserWarning, match=r"read as 6 rows of 6 .* adjacency"):
                taker(weight * adjacency)
    with warnings.catch_warnings(action="error"):
        for rows in (cells, cells[:4], np.arange(200).reshape(2, 100), np.array([[0, 1], [1, 0]])):
            color(rows)


@pytest.mark.parametrize("nodes", ["abcde", [3, 0, 4, 1, 2]])
def test_from_groups_takes_back_a_graphs_own_groups(nodes):
    coloring = color(graph := networkx.cycle_graph(nodes))
    by_label = [coloring.labels[group] for group in coloring.groups]
    for groups in (coloring.groups, by_label):
        assert Coloring.from_groups(graph, groups).as_dict() == coloring.as_dict()
