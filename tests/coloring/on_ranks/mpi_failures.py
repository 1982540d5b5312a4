"""What goes wrong on one rank raises on all."""

import numpy as np
import pytest

from colorsweep.coloring.distributed import HaloExchange, check, color, partitioning
from colorsweep.meshes import grid
from colorsweep.solver.distributed import GaussSeidel

from ...samples import delaunay
from .world import RANK, WORLD, failing_on_rank_2, unsymmetric


def on_rank_2(bad, good):
    return bad if RANK == 2 else good


@pytest.mark.slow
def test_bad_input_on_one_rank_raises_on_all():
    edges, own = np.array([[0, 7]]), slice(2 * RANK, 2 * RANK + 2)
    rows, x = unsymmetric(8)[own], np.zeros(2)
    solver, other = GaussSeidel(WORLD, rows), GaussSeidel(WORLD, rows, 0.5)
    for error, message, call in [
        (ValueError, r"index 8 in row 0.*rank 2", lambda: color(WORLD, edges + on_rank_2(1, 0), num_nodes=8)),
        (TypeError, "integer.*rank 2", lambda: color(WORLD, edges * on_rank_2(1.0, 1))),
        (ValueError, "agree on num_nodes", lambda: color(WORLD, edges, num_nodes=on_rank_2(9, 8))),
        (ValueError, "agree on seed", lambda: color(WORLD, edges, seed=RANK)),
        (ValueError, "agree on whether the source", lambda: color(WORLD, on_rank_2(rows, edges))),
        (
            ValueError,
            "agree on whether to give weights",
            lambda: color(WORLD, edges, weights=on_rank_2(x, None)),
        ),
        (ValueError, "one value an item", lambda: color(WORLD, edges, weights=on_rank_2([1], x))),
        (ValueError, r"^effort must.*'x'$", lambda: color(WORLD, edges, effort="x")),
        (ValueError, "algorithm must", lambda: color(WORLD, edges, algorithm="parallel")),
        (
            ValueError,
            "rank 2 has 5 to 6",
            lambda: color(WORLD, edges, ownership=(own.start + (RANK == 2), own.stop)),
        ),
        (ValueError, "need more ranks", lambda: color(WORLD, edges * on_rank_2(2**40, 1))),
        (TypeError, "Mesh", lambda: color(WORLD, grid(2))),
        (TypeError, "communicator", lambda: color(edges, WORLD)),
        (ValueError, "same call", lambda: check(WORLD, edges, [0, 1]) if RANK == 2 else color(WORLD, edges)),
        (ValueError, r"colors\[1\] is -1", lambda: check(WORLD, edges, [0, on_rank_2(-1, 1)])),
        (ValueError, "only its own rows", lambda: GaussSeidel(WORLD, unsymmetric(8))),
        (ValueError, "diagonal, in row 4", lambda: GaussSeidel(WORLD, rows * on_rank_2(0, 1))),
        (ValueError, "agree on A's type", lambda: GaussSeidel(WORLD, rows.astype(on_rank_2("f", "d")))),
        (ValueError, "conflict", lambda: GaussSeidel(WORLD, rows, coloring=[0, 0])),
        (ValueError, "3 values.*rank 2", lambda: solver.sweep(np.zeros(on_rank_2(3, 2)), x)),
        (ValueError, "agree on iterations", lambda: solver.sweep(x, x + 1, on_rank_2(2, 1))),
        (ValueError, "agree on which solver", lambda: on_rank_2(other, solver).sweep(x, x + 1)),
        (ValueError, "b must be finite", lambda: solver.solve(x + on_rank_2(np.nan, 1))),
        (ValueError, "x0 has 1 values", lambda: solver.solve(x + 1, on_rank_2([0], x))),
    ]:
        with pytest.raises(error, match=message) as raised:
            call()
        assert len(set(WORLD.allgather(str(raised.value)))) == 1
    assert solver.solve(x + 1).converged


@pytest.mark.slow
def test_a_failure_in_any_stage_raises_on_all():
    for stage in ("api.conflicts_of", "rounds.Eviction", "balancing.even_out", "result.transposed"):
        failing = failing_on_rank_2(f"colorsweep.coloring.distributed.{stage}", MemoryError("no room"))
        with failing, pytest.raises(MemoryError, match=r"no room \(on rank 2\)"):
            color(WORLD, delaunay(200).faces[RANK::4])


@pytest.mark.slow
def test_bad_partitions_and_exchanges_fail_on_all_ranks(monkeypatch):
    edges = np.array([[RANK, RANK + 1]])
    halo = HaloExchange(WORLD, edges, color(WORLD, edges))
    monkeypatch.setattr(partitioning, "MAX_GATHERED", 7)
    for message, call in (
        ("node 3 has the owner 4", lambda: color(WORLD, edges, owners=[0, 0, 1, 4, 2])),
        ("for all 5 nodes", lambda: color(WORLD, edges, owners=[0, 1])),
        ("only one of", lambda: color(WORLD, edges, owners=[0] * 5, partition=True)),
        ("pass the nodes' coordinates", lambda: color(WORLD, edges, partition=True)),
        ("agree on color", lambda: halo.update(np.zeros(len(halo.nodes)), RANK % 2)),
        ("holds . nodes", lambda: halo.update(np.zeros(len(halo.nodes) + (RANK == 2)))),
    ):
        with pytest.raises(ValueError, match=message):
            call()
