"""Incremental recoloring beside coloring from scratch: the time of an update, and the drift of the count."""

import argparse
import statistics
import time

import numpy as np

from colorsweep.coloring import IncrementalColoring, check, color
from colorsweep.meshes import grid

from .measure import describe_cpu, seconds, table

SHARE = 0.001


def local_edges(random, side, count):
    """Between vertices two or three rows apart, all over the sheet: none is an edge of the grid."""
    first = random.integers(3, side * (side - 4), count)
    return np.column_stack(
        [first, first + side * random.integers(2, 4, count) + random.integers(-2, 3, count)]
    )


def random_edges(random, side, count):
    return random.integers(0, side * side, (count, 2))


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def additions(side, new_edges):
    """The first 20 updates of the grid, taking turns with a coloring of the same graph from scratch."""
    random, edges = np.random.default_rng(0), grid(side).edges
    count, live = round(SHARE * len(edges)), IncrementalColoring(edges)
    updates, scratch, changed = [], [], []
    for _ in range(20):
        batch = new_edges(random, side, count)
        # Sorted and without repeats, as the grid's are: the input that `color` reads fastest.
        keys = np.sort(np.concatenate([edges, np.sort(batch)]) @ [side * side, 1], kind="stable")
        keys = keys[(np.diff(keys, prepend=-1) > 0) & (keys % (side * side + 1) > 0)]
        edges = np.column_stack(np.divmod(keys, side * side)).astype(np.int32)
        update, took = timed(live.add_elements, batch)
        updates.append(took)
        changed.append(len(update.changed))
        scratch.append(timed(lambda edges=edges: color(edges, effort="fast"))[1])
    assert check(edges, live.colors)
    ours, theirs = statistics.median(updates), statistics.median(scratch)
    return [count, ours * 1e3, max(updates) * 1e3, theirs * 1e3, theirs / ours, round(np.median(changed))]


def churn(side, new_edges, rounds, oldest):
    """Each round adds a batch, and removes as many: the batch before it, or any of the graph's edges."""
    random, edges = np.random.default_rng(0), grid(side).edges.copy()
    count, live = round(SHARE * len(edges)), IncrementalColoring(edges)
    adding, removing, most, previous = [], [], 0, edges[:0]
    for _ in range(rounds):
        batch = new_edges(random, side, count)
        adding.append(timed(live.add_elements, batch)[1])
        most = max(most, live.num_colors)
        if oldest:
            doomed, previous = previous, batch
        else:
            places = random.choice(len(edges), count, replace=False)
            doomed, edges[places] = edges[places], batch
        removing.append(timed(live.remove_elements, doomed)[1])
    edges = np.concatenate([edges, previous])
    assert check(edges, live.colors, num_nodes=side * side)
    fresh = [color(edges, num_nodes=side * side, effort=effort).num_colors for effort in ("fast", "default")]
    times = [statistics.mean(adding), statistics.mean(removing), max(adding + removing)]
    return [live.num_colors, most, *fresh, live.ratio, *(took * 1e3 for took in times)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1000, help="vertices along the grid's side")
    parser.add_argument("--rounds", type=int, default=1000, help="additions, each followed by a removal")
    options, kinds = parser.parse_args(), {"local": local_edges, "random": random_edges}
    side, edges = options.side, grid(options.side).edges
    churn(50, random_edges, 5, False)  # Compiles, so that no timing does.

    first = color(edges, effort="fast")
    live = IncrementalColoring(edges, first)
    calls = lambda: color(edges, effort="fast"), lambda: IncrementalColoring(edges, first), live.coloring
    table(
        f"{side} x {side} grid; {describe_cpu()}",
        ["color, fast, ms", "Setting up, ms", "coloring(), ms"],
        [[seconds(call, 3) * 1e3 for call in calls]],
    )
    table(
        "Adding 0.1% new edges",
        ["Edges", "Added", "Update, ms", "Slowest, ms", "fast, ms", "Speed-up", "Recolored"],
        ([name, *additions(side, kind)] for name, kind in kinds.items()),
    )
    table(
        f"After {options.rounds} such additions, and as many removals",
        [
            "Edges",
            "Removed",
            "Colors",
            "Most",
            "fast",
            "default",
            "Ratio",
            "Add, ms",
            "Remove, ms",
            "Slowest, ms",
        ],
        (
            [name, "the last batch" if oldest else "any", *churn(side, kind, options.rounds, oldest)]
            for name, kind in kinds.items()
            for oldest in (True, False)
        ),
    )


if __name__ == "__main__":
    main()
