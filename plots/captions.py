"""What a coloring means, in words. The command, the plot and the report all take theirs from here.

Those that take `Any` also take a DistributedColoring.
"""

import itertools
import unicodedata
from typing import Any

import numpy as np

from ..arrays import to_host
from ..coloring import Coloring
from ..coloring.loads import is_even, load_ratio
from ..coloring.serial.bounds import hardest_item
from ..coloring.serial.efforts import EFFORTS
from ..meshes.mesh import element_rows
from .hubs import Hubs

# Controls that would reverse the words after a name, and the two code points that XML, and so SVG, forbids.
_UNSHOWN = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff"


def _is_shown(character: str) -> bool:
    return unicodedata.category(character) not in ("Cc", "Cs", "Zl", "Zp") and character not in _UNSHOWN


def printable(text: object) -> str:
    """With a mark for each control character, and each byte of a file name that isn't Unicode."""
    return "".join(character if _is_shown(character) else "\ufffd" for character in str(text))


def counted(count: float, plural: str) -> str:
    return f"{count:,} {plural if count != 1 else 'vertex' if plural == 'vertices' else plural[:-1]}"


def overflow_size(coloring: Any) -> int:
    return 0 if (items := _fact(coloring, "overflow")) is None else len(items)


def _fact(coloring: Any, name: str) -> Any:
    return getattr(coloring, f"_{name}", None)


def heading(coloring: Coloring, of: str, title: str) -> str:
    summary = f"{counted(coloring._colors.size, of)} in {counted(coloring.num_colors, 'colors')}"
    summary += "" if coloring.clusters is None else ", by cluster"
    summary += f", but for a gray overflow of {size:,}" if (size := overflow_size(coloring)) else ""
    return f"{printable(title)}: {summary}" if title else summary


def load_name(coloring: Coloring, of: str) -> str:
    return of if coloring.weights is None else f"weight of {of}"


def scope(coloring: Any) -> str:
    """Other clusters, or other limits, might do with fewer colors than the lower bound."""
    if _fact(coloring, "clusters") is not None:
        return " for these clusters"
    is_limited = any(_fact(coloring, name) is not None for name in ("fixed", "max_group_size"))
    return " within these limits" * is_limited


def verdict(coloring: Any) -> str:
    is_optimal = coloring.num_colors == coloring.lower_bound and not overflow_size(coloring)
    return ("optimal" if is_optimal else f"the lower bound is {coloring.lower_bound:,}") + scope(coloring)


def _vertex(hubs: Hubs, vertex: Any) -> str:
    labels = hubs.mesh.labels
    return f"vertex {vertex}" + ("" if labels is None else f" (labeled {printable(labels[vertex])[:40]})")


def _among_vertices(hubs: Hubs, bound: int) -> str | None:
    for kind, rows in element_rows(hubs.mesh).items():
        if rows.size and (lengths := rows.lengths()).max() >= bound:
            row = int(lengths.argmax())
            if len(set(rows.picked(np.array([row])).entries.tolist())) == bound:
                return f"the {bound:,} vertices of {kind[:-1]} {row} all conflict"
    if hubs.problem.large_faces is not None:  # A search of its cliques would find conflicts that are none.
        is_their_bound = bound == hubs.problem.large_faces.lower_bound
        return f"the {bound:,} corners of two neighboring faces all conflict" if is_their_bound else None
    colors = np.asarray(to_host(hubs.coloring._colors))
    if overflow_size(hubs.coloring):  # Each would need a color of its own.
        colors = np.where(colors < 0, colors.max() + np.cumsum(colors < 0), colors).astype(np.int32)
    vertex = hardest_item(hubs.conflicts, colors, bound, EFFORTS["best"].bounding.on(hubs.conflicts))
    if vertex is None:
        return None
    others = counted(len(hubs.items_at(vertex)), "vertices")
    return f"{_vertex(hubs, vertex)} and the {others} that it conflicts with need that many"


def cause(hubs: Hubs) -> str | None:
    """What the lower bound comes from, where one place or one limit shows it."""
    coloring, of = hubs.coloring, hubs.of
    if (bound := coloring.lower_bound) < 2:
        return None
    if coloring._max_group_size and bound == -(-coloring._colors.size // coloring._max_group_size):
        return f"a group may hold only {counted(coloring._max_group_size, of)}"
    if coloring._fixed is not None and bound == coloring._colors[coloring._fixed].max(initial=-1) + 1:
        return f"some {of} are fixed to color {bound - 1}"
    if of == "vertices":
        return _among_vertices(hubs, bound)
    counts, items = (hubs.counts, of) if coloring._clusters is None else (hubs.cluster_counts(), "clusters")
    found = np.flatnonzero((counts == bound) & hubs.is_moved)
    return f"{bound:,} {items} meet at {_vertex(hubs, found[0])}" if len(found) else None


def least(hubs: Hubs) -> str:
    """For beside the verdict."""
    reason = cause(hubs)
    return f"It takes at least {hubs.coloring.lower_bound:,}, since {reason}." if reason else ""


def why(hubs: Hubs) -> str:
    """Why there are this many colors."""
    coloring, reason = hubs.coloring, cause(hubs)
    spare, bound = coloring.num_colors - coloring.lower_bound, coloring.lower_bound
    since = f", since {reason}" if reason else ""
    if overflow_size(coloring):
        outcome = "An overflow can't be avoided" if spare < 0 else "A longer search might leave no overflow"
    elif spare > 0:
        outcome = f"At most {counted(spare, 'colors')} could be saved"
    else:
        return f"Optimal{scope(coloring)}: the lower bound is {bound:,}{since or ', and it is met'}."
    return f"The lower bound is {bound:,}{scope(coloring)}{since}. {outcome}."


def was_balanced(coloring: Coloring) -> bool:
    return coloring.target is not None or not np.array_equal(coloring.loads_before, coloring.loads)


def ratio_text(ratio: float, target: float | None) -> str:
    """With digits enough to show on which side of the target it is."""
    for digits in itertools.count(3):
        if target is None or digits > 12 or (round(ratio, digits) > target) == (ratio > target):
            break
    return f"{ratio:.{digits}f}"


def ratios(coloring: Coloring) -> tuple[str, str]:
    """Before balancing, and after."""
    before, target = coloring.loads_before, coloring.target
    return ratio_text(load_ratio(before[before > 0]), target), ratio_text(coloring.ratio, target)


def evenness(coloring: Coloring) -> str:
    before, after = ratios(coloring)
    both = f"{before} before balancing, {after} after"
    return f"Largest / smallest: {both if was_balanced(coloring) else after}."


def extremes(coloring: Any, of: str = "vertices") -> str:
    """Which groups are lightest and heaviest. Unused colors don't count."""
    used = np.flatnonzero(coloring.sizes)
    if len(loads := coloring.loads[used]) < 2:
        return ""

    def amount(load: Any) -> str:
        return (
            counted(int(load), of)
            if np.array_equal(coloring.loads, coloring.sizes)
            else f"a weight of {load:,.7g}"
        )

    def named(load: Any) -> str:
        first, *others = used[loads == load].tolist()
        return f"color {first}{f' and {len(others):,} more' * bool(others)}, with {amount(load)}"

    unused = coloring.num_colors - len(used)
    empty = f" That leaves out {counted(unused, 'unused colors')}." * bool(unused)
    if loads.min() == loads.max():
        return f"Every group{' in use' * bool(unused)} has {amount(loads[0])}.{empty}"
    return f"Lightest: {named(loads.min())}. Heaviest: {named(loads.max())}.{empty}"


def _is_too_heavy(weight: float, coloring: Any) -> bool:
    others = np.count_nonzero(coloring.sizes) - 1
    return bool(weight * others > coloring.target * (coloring.loads.sum() - weight))


def miss(coloring: Any) -> str:
    """Empty unless the balance target was missed."""
    if coloring.balanced:
        return ""
    if np.array_equal(coloring.loads, coloring.sizes) and is_even(
        coloring.sizes[coloring.sizes > 0], 1, True
    ):
        advice = "Groups differ by one item, which is as even as so few can be, so loosen the target"
    elif (weights := _fact(coloring, "weights")) is not None and _is_too_heavy(weights.max(), coloring):
        advice = f"Item {weights.argmax()} alone is too heavy for it, so loosen the target"
    elif _fact(coloring, "clusters") is not None:
        advice = "Try smaller clusters, or a looser target"
    elif _fact(coloring, "fixed") is not None:
        advice = "Fixed items can't move, so try fixing fewer, or a looser target"
    else:
        effort = "a higher effort, " * (_fact(coloring, "effort") != "best")
        advice = f"Try {effort}another seed or algorithm, or a looser target"
    ratio = ratio_text(coloring.ratio, coloring.target)
    return f"The balance target of {coloring.target:.15g} was missed; the ratio is {ratio}. {advice}."


def limits(coloring: Any, of: str = "vertices") -> str:
    """Of the overflow, and of fixed colors."""
    said = []
    if size := overflow_size(coloring):
        said.append(
            f"An overflow of {counted(size, of)} is in no group: it may conflict, and must run in turn."
        )
    if (fixed := _fact(coloring, "fixed")) is not None:
        said.append(f"Fixed colors: {counted(len(fixed), of)}.")
    return " ".join(said)


def busy(hubs: Hubs, listed: np.ndarray) -> str:
    """What the busiest vertices are ranked by, and who else would rank."""
    ranking = f"By the {hubs.of} that meet at each."
    if hubs.of == "vertices":
        ranking = f"By the vertices that each conflicts with{', bending included' * hubs.coloring._bending}."
    if not len(listed):
        return ranking
    last = hubs.counts[listed[-1]]
    ties = int(np.count_nonzero(hubs.counts == last) - np.count_nonzero(hubs.counts[listed] == last))
    tied = f" The last is tied at {last:,} with {counted(ties, 'vertices')} not listed."
    return ranking + tied if ties else ranking
