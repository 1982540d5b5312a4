"""How full a coloring would keep a GPU's launches and a CPU's threads, in words, and what would fill them."""

import numpy as np

from ..arrays.rows import Rows
from ..coloring import color_constraints
from ..coloring.result import arrays_of, is_limited
from .captions import counted
from .hubs import Hubs

GPU_THREADS = 270_000
"""About how many threads a large GPU holds at once. An H100 has 132 multiprocessors of 2,048."""
_CPU_THREADS = 8

# With fewer colors than this, their launches and barriers cost too little to be worth clusters.
_MANY_COLORS = 16
# Advice that names a count of colors takes another coloring, which a larger mesh would have to wait for.
_MOST_ROWS_TO_TRY = 500_000
# On an H200, a launch over tetrahedra that is far from full takes about this much of one item's time,
# and then the time of a cluster's items in turn.
_LAUNCH_COST = 0.45


def cluster_for_gpu(rows: Rows, static: np.ndarray | None) -> int | None:
    """Return the size of cluster with which a GPU should sweep these constraints soonest, if any."""
    costs: dict[int | None, float] = {}
    for size in (None, 2, 4, 8):
        num_colors = color_constraints(
            rows, static=static, cluster=size, effort="fast", balance=None
        ).num_colors
        if size is None and (num_colors < _MANY_COLORS or rows.size > GPU_THREADS * num_colors):
            return None
        costs[size] = num_colors * (_LAUNCH_COST + (size or 1))
    return min(costs, key=costs.__getitem__)


def threads_by_color(hubs: Hubs) -> np.ndarray:
    """Return how many threads each color can keep busy: one for each item, or for each cluster."""
    arrays = arrays_of(hubs.coloring)
    return arrays.sizes if arrays.cluster_offsets is None else np.diff(arrays.cluster_offsets)


def describe_occupancy(hubs: Hubs) -> str:
    """Return sentences on the work that there is in each launch, or between two barriers."""
    threads = threads_by_color(hubs)
    threads = threads[threads > 0]
    if len(threads) == 0:
        return ""
    mean = float(threads.mean())
    unit = hubs.of
    text = ""
    if arrays_of(hubs.coloring).clusters is not None:
        unit = "clusters"
        text = (
            f"In threads, one for each cluster, the colors have {threads.min():,} to {threads.max():,}, "
            f"a ratio of {threads.max() / threads.min():.3f}. "
        )
    percent = 100 * mean / GPU_THREADS
    share = "all" if percent >= 100 else "under 0.1%" if percent < 0.1 else f"{percent:.1f}%"
    each = max(round(mean / _CPU_THREADS), 1)
    on_cpu = (
        f"gives {_CPU_THREADS} CPU threads {each:,} each"
        if mean >= _CPU_THREADS
        else "leaves CPU threads idle"
    )
    return (
        f"{text}A launch of {counted(round(mean), unit)}, the average, fills {share} of a large GPU, "
        f"and {on_cpu} between barriers."
    )


def advise_on_schedule(hubs: Hubs) -> str:
    """Return sentences on the settings that would suit the hardware better, if there are any."""
    coloring = hubs.coloring
    is_plain = arrays_of(coloring).clusters is None and not is_limited(coloring)
    if hubs.of == "vertices" or not is_plain or coloring.num_colors < _MANY_COLORS:
        return ""
    for_cpu = '--for cpu (cluster="auto") with --renumber suits a CPU\'s cache'
    if hubs.rows.size > _MOST_ROWS_TO_TRY:
        return f"{for_cpu}, and --for gpu picks clusters that take fewer launches."
    clustered = color_constraints(hubs.rows, static=~hubs.is_moved, cluster=8, balance=None)
    if clustered.num_colors >= coloring.num_colors:
        return f"{for_cpu}."
    return (
        f"--cluster 8 gives {counted(clustered.num_colors, 'colors')}, with more work for each thread. "
        f"{for_cpu}, and --for gpu picks a size for a GPU."
    )
