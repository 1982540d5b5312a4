"""The stages of `algorithm="parallel"`: first-fit in rounds, recoloring by color, and balance."""

from dataclasses import dataclass

import numpy as np

from ...runtime.devices import to_host
from ...runtime.kinds import Device
from ...runtime.programs import launch
from ..loads import is_even
from ..palette import Palette, clearing_launches
from ..problem import Problem
from ..record import ColorArrays, Solution, build_arrays
from ..serial.efforts import WARP_SIZE
from .balancing import even_out_in_lanes
from .incidence import largest_clique, with_memberships
from .order import busiest_first, random_order
from .rounds import fit_in_rounds, fit_item

# Recoloring costs a launch a color, and so many colors come from hubs, which it can't help.
_MAX_RECOLORED_COLORS = 1024
# Beyond the cache, a shuffled pass and the balancing that it needs take several times as long on a CPU.
_MAX_SHUFFLED_ITEMS = 1 << 16
# One recoloring in so many takes the colors in a random order, and the others take them in reverse.
_RECOLORINGS_PER_SHUFFLE = 4


@dataclass(frozen=True)
class _Effort:
    """The work that the parallel colorer may do.

    Attributes:
        shuffles: For each first pass, whether it shuffles ties or leaves them in the input's order. The
            input's order keeps the pattern of a regular mesh, which saves colors, but takes more rounds.
        recolorings: How often each first pass may be recolored.
        balancing_passes: How many passes may even out one coloring.
    """

    shuffles: tuple[bool, ...]
    recolorings: int
    balancing_passes: int


_EFFORTS = {
    "fast": _Effort(shuffles=(True,), recolorings=0, balancing_passes=8),
    "default": _Effort(shuffles=(False,), recolorings=2, balancing_passes=24),
    "best": _Effort(shuffles=(False, True), recolorings=48, balancing_passes=96),
}


def _recolor(palette: Palette, arrays: ColorArrays, attempt: int, seed: int, device: Device) -> ColorArrays:
    """Run first-fit again, a whole color at a time, which never needs more colors (Culberson 1992)."""
    if (attempt + 1) % _RECOLORINGS_PER_SHUFFLE == 0:
        color_order = to_host(random_order(arrays.num_colors, seed + attempt, "cpu"))
    else:
        color_order = np.arange(arrays.num_colors)[::-1]
    offsets = [0, *np.cumsum(arrays.sizes).tolist()]
    launches = [
        fit_item.over(offsets[k], offsets[k + 1], arrays.order, palette) for k in color_order.tolist()
    ]
    launch(device, *clearing_launches(palette), *launches)
    return build_arrays(palette.colors, arrays.weights)


def _fewest_that_balance(
    palette: Palette,
    candidates: list[ColorArrays],
    target: float,
    max_passes: int,
    bound: int,
    device: Device,
) -> Solution:
    """Balance the candidates in turn. Return the first that reaches the target, or else the very first."""
    attempts: list[Solution] = []
    for candidate in candidates:
        if attempts and candidate.num_colors > candidate.num_items // WARP_SIZE:
            break
        balanced = even_out_in_lanes(palette, candidate, target, max_passes, device)
        attempts.append(Solution(balanced, bound, loads_before=candidate.loads))
        if is_even(balanced.loads, target, by_count=balanced.weights is None):
            return attempts[-1]
    return attempts[0]


def color_in_parallel(
    problem: Problem, effort_name: str, target: float | None, weights: np.ndarray | None, seed: int
) -> Solution:
    """Color a problem on the device where it is. The result is the same on both, and for any thread count."""
    problem = with_memberships(problem)
    effort = _EFFORTS[effort_name]
    device = problem.device
    bound = largest_clique(problem)
    shuffles = effort.shuffles
    if effort_name == "fast" and problem.num_items > _MAX_SHUFFLED_ITEMS:
        shuffles = (False,)

    # The first coloring with each number of colors is kept, since one with more may balance better.
    by_num_colors: dict[int, ColorArrays] = {}
    for shuffle in shuffles:
        palette = fit_in_rounds(problem, busiest_first(problem, seed if shuffle else None))
        arrays = build_arrays(palette.colors, weights)
        by_num_colors.setdefault(arrays.num_colors, arrays)
        for attempt in range(effort.recolorings):
            if min(by_num_colors) <= bound or arrays.num_colors > _MAX_RECOLORED_COLORS:
                break
            arrays = _recolor(palette, arrays, attempt, int(seed), device)
            by_num_colors.setdefault(arrays.num_colors, arrays)

    colors_of_first_pass = next(iter(by_num_colors))
    candidates = [by_num_colors[count] for count in sorted(by_num_colors) if count <= colors_of_first_pass]
    if target is None:
        return Solution(candidates[0], bound)
    return _fewest_that_balance(palette, candidates, target, effort.balancing_passes, bound, device)
