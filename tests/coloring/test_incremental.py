import collections
import pickle
import time

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.coloring import (
    Coloring,
    IncrementalColoring,
    IncrementalConstraintColoring,
    Recoloring,
    check,
    color,
    color_constraints,
)
from colorsweep.meshes import grid

from ..samples import delaunay


def assert_sound(live, before, update, present, cliques):
    """Compare with sets kept in plain Python: the items that are `present`, and `cliques` of them."""
    colors = live.colors.tolist()
    assert {item for item, value in enumerate(colors) if value >= 0} == set(present)
    assert all(len({colors[item] for item in clique}) == len(clique) for clique in cliques)
    sizes = collections.Counter(colors[item] for item in present)
    assert live.sizes.tolist() == [sizes[k] for k in range(len(sizes))] and live.num_colors == len(sizes)
    moved = [item for item, old in enumerate(before) if old >= 0 and colors[item] not in (old, -1)]
    assert update.changed.tolist() == moved
    assert sorted(update.added) == [i for i in sorted(present) if i >= len(before) or before[i] < 0]
    compact = live.coloring(compact=True)
    assert compact.as_dict() == {item: colors[item] for item in present}
    assert compact.lower_bound == max([min(len(present), 1), *map(len, cliques)])


def some(random, population, most):
    population = list(population)
    return [population[i] for i in random.permutation(len(population))[: random.integers(most + 1)]]


def steps(*names):
    return st.lists(st.sampled_from([*names, "tidy"]), min_size=10, max_size=40)


# The larger sizes pass 64 colors, and 64 items in a clique.
@pytest.mark.slow
@given(steps("add", "add", "remove", "grow", "shrink"), st.sampled_from([0, 6, 25, 160]), st.integers(0, 999))
def test_vertices_stay_valid_through_any_updates(names, count, seed):
    random, live = np.random.default_rng(seed), IncrementalColoring([], num_nodes=count, seed=seed)
    present, elements = set(range(count)), []
    for name in names:
        before = live.colors.tolist()
        if name == "add":
            widths = random.choice([1, 2, 2, 2, 3, 4, 4 + count // 4 * (count // 40)], random.integers(12))
            rows = [random.choice([-1, *present], width).tolist() for width in widths]
            update = live.add_elements(rows)
            elements += [set(row) - {-1} for row in rows]
        elif name == "remove":
            doomed = some(random, elements, 12)
            update = live.remove_elements([random.permutation(list(row)).tolist() for row in doomed])
            for row in doomed:
                elements.remove(row)
        elif name == "grow":
            update = Recoloring(live.add_vertices(int(random.integers(5))), np.empty(0))
            present |= set(update.added.tolist())
        elif name == "shrink":
            doomed = set(some(random, present, 3))
            update = live.remove_vertices(doomed)
            present, elements = present - doomed, [row for row in elements if not row & doomed]
        else:
            update = live.tidy()
        assert_sound(live, before, update, present, elements)
        assert check(
            [list(row) for row in elements], live.coloring(compact=False), num_nodes=len(live.colors)
        )


@pytest.mark.slow
@given(steps("add", "add", "remove", "grow"), st.sampled_from([3, 30, 150]), st.integers(0, 999))
def test_constraints_stay_valid_through_any_updates(names, batch, seed):
    random, rows, static, count = np.random.default_rng(seed), {}, {0}, 8
    live = IncrementalConstraintColoring([], static=static, num_nodes=count, seed=seed)
    for name in names:
        before = live.colors.tolist()
        if name == "grow":
            pinned = bool(random.integers(2))
            assert live.add_particles(2, static=pinned).tolist() == [count, count + 1]
            static, count = static | ({count, count + 1} if pinned else set()), count + 2
            continue
        if name == "add":
            new = random.integers(-1, count, (random.integers(batch), random.integers(1, 4)))
            update = live.add_constraints(new)
            rows |= dict(zip(update.added.tolist(), new.tolist(), strict=True))
        elif name == "remove":
            doomed = some(random, rows, 2 * batch)
            update = live.remove_constraints(doomed)
            rows = {number: row for number, row in rows.items() if number not in doomed}
        else:
            update = live.tidy()
        cliques = [[i for i, row in rows.items() if p in row] for p in range(count) if p not in static]
        assert_sound(live, before, update, rows, cliques)
    table = [rows.get(number, []) for number in range(len(live.colors))]
    assert check(table, live.coloring(compact=False), constraints=True, static=static)


def test_it_starts_from_what_color_takes_and_gives():
    mesh, graph = grid(6), nx.petersen_graph()
    for source in (mesh, mesh.faces, graph, nx.to_scipy_sparse_array(graph), [[0, 1, 2], [2, 3]], []):
        assert np.array_equal(IncrementalColoring(source).colors, color(source).colors)
    graph = nx.relabel_nodes(graph, lambda node: 7 * node % 10)
    theirs = nx.greedy_color(graph)
    assert IncrementalColoring(graph, theirs).coloring().as_dict() == theirs
    jacobian = scipy.sparse.random_array((30, 20), density=0.1, rng=0)
    for rows, static in ((mesh.edges, np.arange(40) < 6), (mesh.hinges, [0, 50]), (jacobian, {1})):
        live = IncrementalConstraintColoring(rows, static=static)
        assert np.array_equal(live.colors, color_constraints(rows, static=static).colors)
    assert len(live.add_constraints(jacobian).added) == 30
    assert IncrementalConstraintColoring([[0, 1]], static=[False] * 5).add_particles(1).tolist() == [5]


def test_a_shared_edge_conflicts_until_both_its_elements_are_gone():
    live = IncrementalColoring([[0, 1, 2], [1, 2, 3]])
    live.remove_elements([[2, 0, 1]])
    live.tidy()
    assert len(set(live.colors[1:])) == 3
    live.remove_elements([[1, 2, 3]])
    assert live.num_colors == 1


def test_numbers_stay_and_free_ones_are_used_again(tmp_path):
    live = IncrementalConstraintColoring([[0, 1], [1, 2], [2, 3], [3, 0]])
    earlier = live.coloring()
    live.remove_constraints(np.array([False, True, False, False]))
    assert live.colors[1] == -1 and earlier.sizes.tolist() == [2, 2]
    with pytest.raises(ValueError, match="compact"):
        live.coloring()
    live.coloring(compact=False).save(tmp_path / "c.npz")
    assert Coloring.load(tmp_path / "c.npz").weights.tolist() == [1, 0, 1, 1]
    assert live.coloring(compact=True).labels.tolist() == [0, 2, 3]
    assert live.add_constraints([[1, 3], [0, 2]]).added.tolist() == [1, 4]


def test_only_the_neighborhood_of_a_change_is_recolored():
    mesh, random = delaunay(5000), np.random.default_rng(0)
    live = IncrementalColoring(mesh, color(mesh, effort="fast"))
    graph, total = nx.Graph(mesh.edges.tolist()), 0
    for edge in random.integers(0, 5000, (100, 2)).tolist():
        graph.add_edge(*edge)
        changed = set(live.add_elements([edge]).changed.tolist())
        assert changed <= set(nx.multi_source_dijkstra_path_length(graph, set(edge), cutoff=4))
        total += len(changed)
    assert 0 < total < 100


def test_a_color_that_one_edge_forced_goes_with_it():
    live = IncrementalColoring(grid(100))
    start = live.colors.copy()
    edge = [[5050, 5053]]
    assert len(live.add_elements(edge).changed) <= 2 and live.num_colors == 4
    live.remove_elements(edge)
    assert np.array_equal(live.colors, start)


def churned(seed, rounds=300):
    random, edges = np.random.default_rng(0), grid(60).edges.copy()
    live = IncrementalColoring(edges, seed=seed)
    for _ in range(rounds):
        places, batch = random.choice(len(edges), 30, replace=False), random.integers(0, 3600, (30, 2))
        live.add_elements(batch)
        live.remove_elements(edges[places])
        edges[places] = batch
    return live, edges


def test_long_churn_keeps_few_and_even_groups_and_a_seed_gives_one_result():
    live, edges = churned(0)
    assert check(edges, live.coloring(), num_nodes=3600)
    assert live.num_colors <= color(edges).num_colors + 1 and live.ratio < 1.1
    assert np.array_equal(live.colors, churned(0)[0].colors)
    assert not np.array_equal(live.colors, churned(1)[0].colors)
    twin = pickle.loads(pickle.dumps(live))
    assert np.array_equal(twin.remove_elements(edges[::2]).changed, live.remove_elements(edges[::2]).changed)


def test_the_count_falls_as_constraints_go():
    edges = delaunay(1000).edges
    live, order = IncrementalConstraintColoring(edges), np.random.default_rng(0).permutation(len(edges))
    for batch in np.array_split(order, 30):
        live.remove_constraints(batch)
        left = edges[live.colors >= 0]
        assert live.num_colors <= color_constraints(left).num_colors + 1
        assert live.ratio < 1.15 or len(left) < 300
    assert live.num_colors == 0


def test_tidying_finishes_what_local_updates_leave():
    live = IncrementalColoring(grid(60))
    live.add_elements([[1830, 1833]])
    assert live.ratio > 100 and not live.coloring().balanced
    live.tidy()
    assert live.num_colors == 4 and live.coloring().balanced
    wasteful = IncrementalColoring(grid(30), np.arange(900))
    wasteful.tidy()
    assert wasteful.num_colors <= 5 and wasteful.ratio <= 1.05


def hub_seconds(count):
    spokes = np.column_stack([np.arange(count) % 2, np.arange(count) + 2])
    order, start = np.random.default_rng(0).permutation(count), time.process_time()
    vertices = IncrementalColoring([], num_nodes=count + 2)
    constraints = IncrementalConstraintColoring([], num_nodes=count + 2)
    for part in np.array_split(spokes, 20):
        vertices.add_elements(part)
        constraints.add_constraints(part)
    assert vertices.num_colors <= 3 and constraints.num_colors == count // 2
    assert check(spokes, constraints.colors, constraints=True)
    vertices.add_elements([np.arange(count)])
    assert vertices.num_colors == count
    vertices.remove_elements([np.arange(count)])
    for part in np.array_split(order, 20):
        vertices.remove_elements(spokes[part])
        constraints.remove_constraints(part)
    vertices.tidy()
    assert (vertices.num_colors, constraints.num_colors) == (1, 0)
    return time.process_time() - start


@pytest.mark.slow
def test_hubs_are_not_quadratic():
    hub_seconds(400)  # Compiles.
    assert hub_seconds(160_000) < 80 * hub_seconds(10_000)


@pytest.mark.parametrize(
    ("method", "argument", "error", "cause"),
    [
        ("add_elements", [[0, 1], [0, 9]], ValueError, "out of range"),
        ("add_elements", [[0, 2], [0, 4]], ValueError, "4 has been removed"),
        ("add_elements", [[0.5, 1]], TypeError, "integer"),
        ("remove_elements", [[2, 3], [0, 1]], ValueError, "row 1 is not an element"),
        ("remove_elements", [[2, 3], [3, 2]], ValueError, "row 1 .* more often"),
        ("add_vertices", -1, ValueError, "at least 0"),
        ("remove_vertices", [0, 5], ValueError, "out of range"),
        ("remove_vertices", [0, 4], ValueError, "4 has been removed"),
        ("remove_vertices", [1, 1], ValueError, "twice"),
        ("add_constraints", [[0, 1], [0, 5]], ValueError, "out of range"),
        ("add_constraints", scipy.sparse.eye_array(9), ValueError, "out of range"),
        ("remove_constraints", [0, 2], ValueError, "2 has been removed"),
        ("remove_constraints", [-1], ValueError, "out of range"),
        ("add_particles", 1.5, TypeError, "integer"),
    ],
)
def test_bad_updates_change_nothing(method, argument, error, cause):
    rows = [[0, 1, 2], [2, 3], [3, 4]]
    if hasattr(IncrementalColoring, method):
        (live := IncrementalColoring(rows)).remove_vertices([4])
    else:
        (live := IncrementalConstraintColoring(rows)).remove_constraints([2])
    before = pickle.dumps(live)
    with pytest.raises(error, match=cause):
        getattr(live, method)(argument)
    assert pickle.dumps(live) == before


def test_bad_starts_are_refused():
    edges = grid(4).edges
    with pytest.raises(ValueError, match="conflict"):
        IncrementalColoring(edges, np.zeros(16, int))
    with pytest.raises(ValueError, match="clusters"):
        IncrementalConstraintColoring(edges, color_constraints(edges, cluster=4))
    with pytest.raises(ValueError, match="at least 1"):
        IncrementalColoring(edges, color(edges), balance=0.5)
    with pytest.raises(TypeError, match="rows of particles"):
        IncrementalConstraintColoring(grid(4))
