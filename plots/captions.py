"""What a coloring means, in words. The command, the plot and the report all take theirs from here.

Throughout, `of` names the items that were colored, in the plural. A function that has nothing to say
returns an empty string.
"""

import unicodedata
from typing import NamedTuple

import numpy as np

from ..arrays import to_host
from ..coloring import Coloring
from ..coloring.advice import AnyColoring, is_unweighted, own_array, ratio_text, recorded
from ..coloring.loads import load_ratio
from ..coloring.result import (
    arrays_of,
    provenance_of,
)
from ..coloring.serial.bounds import hardest_item
from ..coloring.serial.efforts import EFFORTS
from ..meshes.mesh import element_rows
from .hubs import Hubs

# Controls that would reverse the words after a name, and the two code points that XML, and so SVG, forbids.
_UNPRINTABLE_CHARACTERS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff"
# Controls, surrogates, and the separators of lines and of paragraphs.
_UNPRINTABLE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_LONGEST_LABEL = 40


def _is_printable(character: str) -> bool:
    category = unicodedata.category(character)
    return category not in _UNPRINTABLE_CATEGORIES and character not in _UNPRINTABLE_CHARACTERS


def printable(text: object) -> str:
    """Return `text` with a mark for each control character, and each byte of a name that isn't Unicode."""
    return "".join(character if _is_printable(character) else "\ufffd" for character in str(text))


def counted(count: float, plural: str) -> str:
    """Return a count with its noun, such as "1 vertex" or "1,200 edges"."""
    singular = "vertex" if plural == "vertices" else plural[:-1]
    return f"{count:,} {singular if count == 1 else plural}"


def overflow_size(coloring: AnyColoring) -> int:
    """Return the number of items that are in no group."""
    overflow = own_array(coloring, "overflow")
    return 0 if overflow is None else len(overflow)


def heading(coloring: Coloring, of: str, title: str) -> str:
    """Return a heading such as "dress.obj: 7,000 vertices in 4 colors"."""
    summary = f"{counted(arrays_of(coloring).num_items, of)} in {counted(coloring.num_colors, 'colors')}"
    if coloring.clusters is not None:
        summary += ", by cluster"
    if overflow_size(coloring):
        summary += f", but for a gray overflow of {overflow_size(coloring):,}"
    return f"{printable(title)}: {summary}" if title else summary


def load_unit(coloring: Coloring, of: str) -> str:
    """Return what a group's load is measured in."""
    return of if coloring.weights is None else f"weight of {of}"


def bound_qualifier(coloring: AnyColoring) -> str:
    """Return the words that follow a lower bound which other clusters, or other limits, might beat."""
    if own_array(coloring, "clusters") is not None:
        return " for these clusters"
    if recorded(coloring, "fixed_items") is not None or recorded(coloring, "max_group_size") is not None:
        return " within these limits"
    return ""


def optimality(coloring: AnyColoring) -> str:
    """Return a phrase that says that the number of colors is optimal, or else gives the lower bound."""
    if overflow_size(coloring):
        return (
            f"the most allowed, which leaves an overflow; "
            f"with none, the lower bound is {coloring.lower_bound:,}{bound_qualifier(coloring)}"
        )
    is_optimal = coloring.num_colors == coloring.lower_bound
    phrase = "optimal" if is_optimal else f"the lower bound is {coloring.lower_bound:,}"
    return phrase + bound_qualifier(coloring)


def _vertex_name(hubs: Hubs, vertex: int) -> str:
    """Return a vertex's number, with its label if the mesh has labels."""
    if hubs.mesh.labels is None:
        return f"vertex {vertex}"
    return f"vertex {vertex} (labeled {printable(hubs.mesh.labels[vertex])[:_LONGEST_LABEL]})"


class Cause(NamedTuple):
    """A clause that explains a lower bound, and the vertex at which it shows, if there is one."""

    clause: str
    vertex: int | None = None


def _cause_among_vertices(hubs: Hubs, bound: int) -> Cause | None:
    """Name an element or a neighborhood whose vertices need `bound` colors, if one can be found."""
    for kind, rows in element_rows(hubs.mesh).items():
        lengths = rows.lengths()
        if rows.size and lengths.max() >= bound:
            longest = int(lengths.argmax())
            vertices = set(rows.picked(np.array([longest])).entries.tolist())
            if len(vertices) == bound:
                return Cause(f"the {bound:,} vertices of {kind[:-1]} {longest} all conflict", min(vertices))

    large_faces = hubs.problem.large_faces
    if large_faces is not None:  # A search of this problem's cliques would find conflicts that are none.
        if bound == large_faces.lower_bound:
            return Cause(f"the {bound:,} corners of two neighboring faces all conflict")
        return None

    colors = np.asarray(to_host(arrays_of(hubs.coloring).colors))
    if overflow_size(hubs.coloring):  # The search needs a valid coloring, so each gets a color of its own.
        colors = np.where(colors < 0, colors.max() + np.cumsum(colors < 0), colors).astype(np.int32)
    budget = EFFORTS["best"].bounding.on(hubs.conflicts)
    vertex = hardest_item(hubs.conflicts, colors, bound, budget)
    if vertex is None:
        return None
    neighbors = counted(len(hubs.items_at(vertex)), "vertices")
    return Cause(
        f"{_vertex_name(hubs, vertex)} and the {neighbors} that it conflicts with need that many", int(vertex)
    )


def _cause_among_constraints(hubs: Hubs, bound: int) -> Cause | None:
    """Name a vertex at which `bound` constraints, or clusters of them, meet, if there is one."""
    has_clusters = arrays_of(hubs.coloring).clusters is not None
    counts = hubs.cluster_counts() if has_clusters else hubs.counts
    vertices = np.flatnonzero((counts == bound) & hubs.is_moved)
    if len(vertices) == 0:
        return None
    clause = f"{bound:,} {'clusters' if has_clusters else hubs.of} meet at {_vertex_name(hubs, vertices[0])}"
    return Cause(clause, int(vertices[0]))


def cause_of_bound(hubs: Hubs) -> Cause | None:
    """Return what explains the lower bound, or None if no one place or limit shows it."""
    coloring = hubs.coloring
    bound = coloring.lower_bound
    if bound < 2:
        return None
    group_limit = provenance_of(coloring).max_group_size
    if group_limit and bound == (arrays_of(coloring).num_items + group_limit - 1) // group_limit:
        return Cause(f"a group may hold only {counted(group_limit, hubs.of)}")
    fixed = provenance_of(coloring).fixed_items
    if fixed is not None and bound == to_host(arrays_of(coloring).colors)[fixed].max(initial=-1) + 1:
        return Cause(f"some {hubs.of} are fixed to color {bound - 1}")
    if hubs.of == "vertices":
        return _cause_among_vertices(hubs, bound)
    return _cause_among_constraints(hubs, bound)


def explain_bound(hubs: Hubs) -> str:
    """Return a sentence on the cause of the lower bound, to follow the phrase from `optimality`."""
    cause = cause_of_bound(hubs)
    return f"It takes at least {hubs.coloring.lower_bound:,}, since {cause.clause}." if cause else ""


def explain_color_count(hubs: Hubs) -> str:
    """Return sentences on why there are this many colors, and whether fewer might do."""
    coloring = hubs.coloring
    bound = coloring.lower_bound
    qualifier = bound_qualifier(coloring)
    cause = cause_of_bound(hubs)
    since = f", since {cause.clause}" if cause else ""
    excess = coloring.num_colors - bound
    if overflow_size(coloring):
        outlook = "An overflow can't be avoided" if excess < 0 else "A longer search might leave no overflow"
    elif excess > 0:
        outlook = f"At most {counted(excess, 'colors')} could be saved"
    else:
        return f"Optimal{qualifier}: the lower bound is {bound:,}{since or ', and it is met'}."
    return f"The lower bound is {bound:,}{qualifier}{since}. {outlook}."


def was_balanced(coloring: Coloring) -> bool:
    """Return whether there is a before and an after to show."""
    return coloring.target is not None or not np.array_equal(coloring.loads_before, coloring.loads)


def ratio_texts(coloring: Coloring) -> tuple[str, str]:
    """Return the ratio of the largest load to the smallest, before balancing and after."""
    loads_before = coloring.loads_before
    ratio_before = load_ratio(loads_before[loads_before > 0])
    return ratio_text(ratio_before, coloring.target), ratio_text(coloring.ratio, coloring.target)


def describe_balance(coloring: Coloring) -> str:
    """Return a sentence on how even the groups are."""
    before, after = ratio_texts(coloring)
    if was_balanced(coloring):
        return f"Largest / smallest: {before} before balancing, {after} after."
    return f"Largest / smallest: {after}."


def describe_extremes(coloring: AnyColoring, of: str = "vertices") -> str:
    """Return sentences on which groups are lightest and heaviest. Unused colors don't count."""
    used = np.flatnonzero(coloring.sizes)
    loads = coloring.loads[used]
    if len(loads) < 2:
        return ""

    def amount(load: float) -> str:
        return counted(int(load), of) if is_unweighted(coloring) else f"a weight of {load:,.7g}"

    def groups_with(load: float) -> str:
        first, *others = used[loads == load].tolist()
        more = f" and {len(others):,} more" if others else ""
        return f"color {first}{more}, with {amount(load)}"

    num_unused = coloring.num_colors - len(used)
    if loads.min() == loads.max():
        text = f"Every group{' in use' if num_unused else ''} has {amount(loads[0])}."
    else:
        text = f"Lightest: {groups_with(loads.min())}. Heaviest: {groups_with(loads.max())}."
    if num_unused:
        text += f" That leaves out {counted(num_unused, 'unused colors')}."
    return text


def describe_limits(coloring: AnyColoring, of: str = "vertices") -> str:
    """Return sentences on the overflow and on fixed colors."""
    sentences = []
    if overflow_size(coloring):
        items = counted(overflow_size(coloring), of)
        sentences.append(
            f"An overflow of {items} is in no group. Solve these one at a time, never in parallel."
        )
    fixed = recorded(coloring, "fixed_items")
    if fixed is not None:
        sentences.append(f"Fixed colors: {counted(len(fixed), of)}.")
    return " ".join(sentences)


def describe_ranking(hubs: Hubs, listed: np.ndarray) -> str:
    """Return sentences on what the `listed` busiest vertices are ranked by, and who ties with the last."""
    if hubs.of != "vertices":
        text = f"By the {hubs.of} that meet at each."
    elif provenance_of(hubs.coloring).bending:
        text = "By the vertices that each conflicts with, bending included."
    else:
        text = "By the vertices that each conflicts with."
    if len(listed) == 0:
        return text
    last_count = hubs.counts[listed[-1]]
    is_tied = hubs.counts == last_count
    unlisted = int(np.count_nonzero(is_tied) - np.count_nonzero(is_tied[listed]))
    if unlisted:
        text += f" The last is tied at {last_count:,} with {counted(unlisted, 'vertices')} not listed."
    return text
