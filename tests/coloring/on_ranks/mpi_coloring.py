"""Coloring and checking across ranks."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from colorsweep import coloring as serial
from colorsweep.coloring.distributed import check, color, color_constraints
from colorsweep.coloring.distributed.halo import Halo
from colorsweep.coloring.distributed.rounds import _Border
from colorsweep.coloring.distributed.routing import route_elements
from colorsweep.coloring.distributed.shares import checked_share
from colorsweep.coloring.distributed.team import Team
from colorsweep.coloring.serial.conflicts import conflicts_of
from colorsweep.meshes import grid, load

from ...conftest import files_in
from ...samples import bricks, delaunay, fan
from .world import COMMS, RANK, SPLITS, WORLD, clashes, whole


def colored(comm, rows, count, **options):
    """A sound coloring of rows that are dealt out like cards, and all its colors."""
    found = color(comm, rows[comm.rank :: comm.size], num_nodes=count, **options)
    colors = whole(comm, found.colors)
    assert (len(colors), colors.dtype, found.num_nodes) == (count, np.int32, count)
    assert comm.allgather(found.start) == [0, *comm.allgather(found.stop)[:-1]]
    assert found.sizes.tolist() == np.bincount(colors).tolist() and found.sizes.all()
    wanted = [np.flatnonzero(found.colors == k).tolist() for k in range(found.num_colors)]
    assert [group.tolist() for group in found.groups] == wanted
    assert found.lower_bound <= found.num_colors
    assert serial.check(rows, colors, num_nodes=count)
    return found, colors


def any_graph(count, rows, cuts, guess, options):
    ends = [0, *sorted(cut % (count + 1) for cut in cuts), count]
    rows = [[node % count for node in row] for row in rows] if count else []
    found, colors = colored(WORLD, rows, count, ownership=ends, **options)
    assert (found.start, found.stop) == (ends[RANK], ends[RANK + 1])
    assert clashes(rows, colors) == []
    verdict = check(WORLD, rows[::-1][RANK::4], np.array(guess[found.start : found.stop], int) * 10**12)
    assert whole(WORLD, verdict.conflicts).tolist() == [list(pair) for pair in clashes(rows, guess)]
    assert str(verdict) == str(serial.check(rows, guess[:count], num_nodes=count))
    assert bool(verdict) == (clashes(rows, guess) == [])


def test_any_graph_on_any_ranges():
    node = st.integers(0, 1000)
    options = {
        "algorithm": st.sampled_from(["mcs", "greedy", "smallest-last", "dsatur"]),
        "effort": st.sampled_from(["fast", "default"]),
        "balance": st.sampled_from([None, 1, 1.05]),
        "seed": st.integers(0, 2**64 - 1),
    }
    cases = st.tuples(
        st.integers(0, 24),
        st.lists(st.lists(node, max_size=4), max_size=40),
        st.tuples(node, node, node),
        st.lists(st.integers(0, 5), min_size=24, max_size=24),
        st.fixed_dictionaries(options),
    )
    examples = []
    if RANK == 0:
        draw = given(cases)(lambda case: examples.append(case))
        settings(max_examples=40, phases=[Phase.generate])(draw)()
    for example in WORLD.bcast(examples):
        any_graph(*example)


@pytest.mark.slow
def test_a_scattered_mesh_is_reduced_and_balanced_and_repeats():
    faces = delaunay(1500).faces
    for comm in COMMS:
        found, colors = colored(comm, faces, 1500, seed=3)
        assert found.lower_bound == 4 and found.num_colors <= 5 and found.ratio <= 1.05
    assert found.num_colors < colored(WORLD, faces, 1500, effort="fast")[0].num_colors
    assert np.array_equal(colors, colored(WORLD, faces.astype(np.int64), 1500, seed=3)[1])
    assert not np.array_equal(colors, colored(WORLD, faces, 1500, seed=4, effort="fast")[1])


@pytest.mark.slow
def test_regular_meshes_keep_their_patterns():
    nodes = np.arange(31 * 29).reshape(31, 29)
    sides = [(nodes[1:], nodes[:-1]), (nodes[:, 1:], nodes[:, :-1])]
    stencil = np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in sides])
    for comm in COMMS:
        assert colored(comm, stencil, nodes.size, effort="fast")[0].num_colors == 2
        assert colored(comm, grid(31, 29).faces, nodes.size, effort="fast")[0].num_colors == 3
    assert colored(WORLD, bricks(24), 24**3)[0].num_colors == 8


@pytest.mark.slow
def test_long_runs_of_a_ranks_own_elements_are_kept():
    faces = grid(40).faces
    mixed = [row[: 2 + k % 2] for k, row in enumerate(faces.tolist())]
    for rows in (faces, mixed):
        own = rows[len(rows) * RANK // 4 : len(rows) * (RANK + 1) // 4]
        team = Team(WORLD)
        with team.together():
            part, problem = route_elements(team, *checked_share(team, own, 1600, None))
        found = np.split(part.global_ids(problem.cliques.entries), np.cumsum(problem.cliques.lengths())[:-1])
        assert sorted(map(list, found)) == sorted(
            list(row) for row in rows if any(i // 400 == RANK for i in row)
        )


def test_every_edge_crosses_ranks():
    edges = np.random.default_rng(0).integers(0, 400, (1500, 2))
    found, _ = colored(WORLD, edges[edges[:, 0] // 100 != edges[:, 1] // 100], 400)
    assert found.num_colors <= 6 and found.ratio <= 1.05
    clique = np.array(list(itertools.combinations(range(4), 2)))
    assert colored(WORLD, clique, 4)[0].num_colors == 4


@pytest.mark.slow
def test_a_search_that_gives_up_evicts_no_one():
    """Two ranks have nodes with no color, side by side. Each would be listed once for each such neighbor."""
    team, edges = Team(WORLD), np.array(list(itertools.combinations(range(8), 2)))
    with team.together():
        part, problem = route_elements(team, *checked_share(team, edges[RANK::4], 8, None))
        colors = np.full(problem.num_items, 3, np.int32)
        border = _Border(Halo(team, part), conflicts_of(problem), colors, 2, 0)
        colors[: part.num_owned] = 2
        assert border.exchange()[0].size == 0


def test_empty_ranks_and_mixed_shares():
    assert colored(WORLD, [], 0)[0].num_colors == 0
    assert colored(WORLD, [], 9)[0].sizes.tolist() == [9]
    found, _ = colored(WORLD, grid(9).faces, 81, ownership=[(0, 0), range(50), (50, 50), (50, 81)][RANK])
    assert len(found.groups) == 3
    shares = [np.array([[0, 5, 9]], np.uint8), [], np.array([[1, 9, 5, 0], [2, 3, -1, -1]]), [[8, 2], [7]]]
    found = color(WORLD, shares[RANK])
    assert found.num_colors == 4
    assert clashes([row for share in shares for row in share], whole(WORLD, found.colors)) == []


@pytest.mark.slow
def test_hubs_and_wide_elements():
    assert colored(WORLD, fan(3001), 3002, balance=None)[0].num_colors == 4
    assert colored(WORLD, [list(range(0, 3200, 2)), [1, 2]], 3200, effort="fast")[0].num_colors == 1600


@pytest.mark.slow
def test_weights():
    weights = np.random.default_rng(0).random(800) ** 4
    found, colors = colored(
        WORLD, delaunay(800).faces, 800, weights=weights[200 * RANK :][:200], balance=1.02
    )
    assert np.allclose(found.loads, np.bincount(colors, weights)) and found.ratio <= 1.02


@pytest.mark.slow
def test_public_meshes(shared_data):
    for file in files_in(shared_data, "surface/*.obj"):
        with warnings.catch_warnings(action="ignore"):
            mesh = load(file)
        for comm in filter(None, SPLITS[1::2]):
            found, _ = colored(comm, mesh.faces, mesh.num_nodes)
            assert found.num_colors <= 6 and found.ratio <= 1.1


@pytest.mark.slow
def test_ids_beyond_32_bits_are_routed():
    """Coloring so many nodes takes 100 GB, but routing allocates nothing by node."""
    each, team = 2**31 - 10, Team(WORLD)
    ring = np.array(
        [[k * each + each - 1, (k + 1) % 4 * each + 5] for k in range(4)] + [[3 * each, 3 * each + 1]]
    )
    with team.together():
        part, problem = route_elements(team, *checked_share(team, ring[RANK::4], 4 * each, None))
        exports = Halo(team, part).exports
    touching = [row for row in ring.tolist() if RANK in (row[0] // each, row[1] // each)]
    assert sorted(part.global_ids(problem.cliques.entries).reshape(-1, 2).tolist()) == sorted(touching)
    assert sorted(exports.tolist()) == [5, each - 1]


def test_the_users_messages_are_left_alone():
    room = np.zeros(1, np.int32)
    pending = WORLD.Irecv(room)
    colored(WORLD, grid(9).faces, 81)
    assert not pending.Test()
    WORLD.Barrier()
    WORLD.Send(np.array([7], np.int32), (RANK + 1) % 4)
    pending.Wait()
    assert room[0] == 7


@pytest.mark.slow
def test_constraints_are_colored_where_they_lie():
    mesh, rng = delaunay(300), np.random.default_rng(0)
    rows = [*mesh.edges.tolist(), *mesh.hinges.tolist(), *([7, i, -1, i] for i in range(40)), []]
    rows = [
        [node and node + 2**40 * (node % 2 * (node > 0)) for node in rows[i]]
        for i in rng.permutation(len(rows))
    ]
    small = [[node % 2**40 if node > 0 else node for node in row] for row in rows]
    alone = serial.color_constraints(small, static=[7])
    for comm in COMMS:
        ends = np.linspace(0, len(rows), max(comm.size, 2)).astype(int).tolist()  # The last rank has none.
        own = rows[slice(*[*ends, len(rows)][comm.rank : comm.rank + 2])]
        c = color_constraints(comm, own, static=[7 + 2**40] * (comm.rank == 0))
        assert serial.check(small, whole(comm, c.colors), constraints=True, static=[7])
        assert c.num_colors <= alone.num_colors + 1 and c.ratio < 1.1
        assert check(comm, own, c, constraints=True, static=[7 + 2**40])
        assert not check(comm, own, c, constraints=True)
