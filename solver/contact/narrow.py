"""The narrow phase, which turns pairs of patches into contacts between their elements.

Each pair of patches stores its slack: how far out of reach its elements are, apart from the few near ones
that it watches. Every listing takes the patches' relative motion off the slack, and only when none is left
are all their elements measured again. That depends on no shape or neighborhood, so elements next to each
other in a mesh are as safe as any.
"""

import math
from typing import NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row, store_row, unrolled
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64
from ..particles.rows import vector_at
from ..vectors import Vector, add, dot, scale, subtract
from .broad import PatchPairs, place_of_pair
from .closest import FAR, HIT, FourPoints, PointIds, Trace, box_gap, closest, points_of, trace, weighted_sum
from .counts import COMMITTED, EXTENDING, TANGLED, TANGLES_LOCKED, interval_length
from .paths import Paths, move_of
from .records import GUARD_ONLY, IDLE, TWO_EDGES, VERTEX_AND_TRIANGLE, Contact, ContactOutput, append_contact
from .surfaces import (
    BODY,
    EDGES,
    LONGEST_EDGE,
    VERTEX,
    Patches,
    count_element_pairs,
    count_rows,
    element_pair,
    rows_of,
)
from .tangles import is_left_out

# A patch's motion is three rows of four. The first two are its vertex's move, followed by the spread: the
# most by which its other points' moves differ from that.
_THIS_MOVE = 0
_LAST_MOVE = 4
_CENTER = 8
_IS_SUSPECT = 11  # It is 1 if any of its points is.
MOTION_SIZE = 12
_SPREAD = 3

_GUARDED_SHARE = 0.1  # The guard keeps this share of a pair's clearance.
# Elements are watched if their slack is less than so many substeps' approach plus this share of the reach.
_WATCHED_SUBSTEPS = 2.0
_WATCHED_SHARE = 1 / 8
_COINCIDENT = 1e-6  # Elements nearer than this share of the least clearance have no normal.
_GONE_AROUND_COSINE = 0.05


class Rules(NamedTuple):
    """What decides whether two elements make a contact, and which. The first four are indexed by body.

    Attributes:
        thickness: How far from that body the model's surfaces stay.
        reach: The distance within which a pair of elements is a contact.
        collider: The body's place in the simulation's colliders, or NO_COLLIDER for the model.
        rest: As in `Surfaces`.
        pieces: As in `Surfaces`.
        seam_clearances: For each point, its side's part of the clearance across the nearest seam.
        partners: As in `Tangles`.
        parting: Its one entry is the distance by which an old overlap is undone in a substep.
        least_clearance: No clearance is smaller, or rounding would decide which side an element is on.
    """

    thickness: DeviceArray
    reach: DeviceArray
    friction: DeviceArray
    collider: DeviceArray
    rest: DeviceArray
    pieces: DeviceArray
    seam_clearances: DeviceArray
    partners: DeviceArray
    parting: DeviceArray
    least_clearance: float
    has_ropes: bool


@kernel(cost=15)
def measure_motion(patch: int, patches: Patches, paths: Paths, motions: DeviceArray) -> None:
    """Store how a patch moves in this substep, how it moved in the last, and its center at the start."""
    vertex = i64(patches.table[patch, VERTEX])
    move = move_of(paths, vertex)
    last_move = vector_at(paths.last_move, vertex)
    sum_of_points = vector_at(paths.start, vertex)
    is_suspect = paths.is_suspect[vertex]
    spread_square = 0.0
    last_spread_square = 0.0
    for edge in rows_of(patch, EDGES, patches.table):
        neighbor = i64(patches.edges[edge, 1])
        difference = subtract(move_of(paths, neighbor), move)
        spread_square = max(spread_square, dot(difference, difference))
        last_difference = subtract(vector_at(paths.last_move, neighbor), last_move)
        last_spread_square = max(last_spread_square, dot(last_difference, last_difference))
        sum_of_points = add(sum_of_points, vector_at(paths.start, neighbor))
        is_suspect |= paths.is_suspect[neighbor]
    center = scale(1 / (1 + count_rows(patch, EDGES, patches.table)), sum_of_points)
    store_row(motions, MOTION_SIZE * patch + _THIS_MOVE, (*move, math.sqrt(spread_square)))
    store_row(motions, MOTION_SIZE * patch + _LAST_MOVE, (*last_move, math.sqrt(last_spread_square)))
    store_row(motions, MOTION_SIZE * patch + _CENTER, (*center, float(is_suspect)))


@inline
def _most_approach(motions: DeviceArray, a: int, b: int, which_move: int) -> float:
    """Return a bound on how far any point of patch a moves relative to any point of patch b."""
    of_a = load_row(motions, MOTION_SIZE * a + which_move)
    of_b = load_row(motions, MOTION_SIZE * b + which_move)
    relative = subtract(of_a[:3], of_b[:3])
    return math.sqrt(dot(relative, relative)) + of_a[_SPREAD] + of_b[_SPREAD]


@inline
def _support(patch: int, direction: Vector, patches: Patches, paths: Paths) -> tuple[float, float]:
    """Return how far a patch reaches in a direction, at the start and at the end."""
    vertex = i64(patches.table[patch, VERTEX])
    at_start = dot(direction, vector_at(paths.start, vertex))
    at_end = dot(direction, vector_at(paths.end, vertex))
    for edge in rows_of(patch, EDGES, patches.table):
        neighbor = i64(patches.edges[edge, 1])
        at_start = max(at_start, dot(direction, vector_at(paths.start, neighbor)))
        at_end = max(at_end, dot(direction, vector_at(paths.end, neighbor)))
    return at_start, at_end


@inline
def _separation(a: int, b: int, patches: Patches, paths: Paths, motions: DeviceArray) -> tuple[float, float]:
    """Return the gap between two patches along the line through their centers, at the start and the end."""
    center_of_a = load_row(motions, MOTION_SIZE * a + _CENTER)[:3]
    center_of_b = load_row(motions, MOTION_SIZE * b + _CENTER)[:3]
    between = subtract(center_of_b, center_of_a)
    axis = scale(1 / math.sqrt(dot(between, between)), between)
    a_at_start, a_at_end = _support(a, axis, patches, paths)
    b_at_start, b_at_end = _support(b, scale(-1.0, axis), patches, paths)
    return -a_at_start - b_at_start, -a_at_end - b_at_end


@inline
def _clearance_across_seams(ids: PointIds, are_edges: bool, rules: Rules) -> float:
    """Return half the least distance that two elements could have by way of a closed seam."""
    p, q, r, s = ids
    of_point = rules.seam_clearances
    if are_edges:
        return min(of_point[p], of_point[q]) + min(of_point[r], of_point[s])
    return of_point[p] + min(of_point[q], min(of_point[r], of_point[s]))


@inline
def _clearance(ids: PointIds, are_edges: bool, thickness: float, rules: Rules) -> float:
    """Return how far apart two elements are kept.

    That is the thickness, but at most half their distance at rest if they are in one piece. Otherwise a mesh
    that is finer than the thickness would push itself apart, and so would the two sides of a seam.
    """
    if rules.pieces[ids[0]] != rules.pieces[ids[3]]:
        return thickness
    clearance = min(thickness, _clearance_across_seams(ids, are_edges, rules))
    of_first = load_row(rules.rest, 4 * i64(ids[0]))
    of_second = load_row(rules.rest, 4 * i64(ids[3]))
    between = subtract(of_first[:3], of_second[:3])
    surely_far = 2 * thickness + of_first[LONGEST_EDGE] + of_second[LONGEST_EDGE]
    if dot(between, between) <= surely_far * surely_far:
        clearance = min(clearance, closest(points_of(rules.rest, ids), are_edges).distance / 2)
    return max(clearance, rules.least_clearance)


@inline
def _kth_collider_move(k: int, ids: PointIds, num_particles: int, paths: Paths) -> Vector:
    """Return a point's move if it is a collider's, and zero if it is a particle."""
    return scale(1.0 if ids[k] >= num_particles else 0.0, move_of(paths, ids[k]))


@inline
def _add_contact(
    ids: PointIds,
    are_edges: bool,
    start: FourPoints,
    traced: Trace,
    body: int,
    paths: Paths,
    rules: Rules,
    output: ContactOutput,
) -> None:
    """List the contact of two elements that come within reach."""
    weights = traced.weights
    clearance = _clearance(ids, are_edges, rules.thickness[body], rules)
    parting = interval_length(output.counts) * rules.parting[0]
    wanted_distance = min(clearance, traced.first_distance + parting)
    # Where an edge's end meets an edge, a vertex meets a triangle too, and only that contact should push.
    is_at_an_end = weights[0] * weights[1] * weights[2] * weights[3] == 0
    is_duplicate = are_edges and not rules.has_ropes and is_at_an_end
    # If one element went around the other, this plane would bar its way back.
    has_gone_around = traced.verdict != HIT and traced.turn_cosine < _GONE_AROUND_COSINE
    collider_moves = unrolled(4, _kth_collider_move, (ids, output.num_particles, paths))
    contact = Contact(
        points=ids,
        kind=TWO_EDGES if are_edges else VERTEX_AND_TRIANGLE,
        collider=rules.collider[body],
        status=GUARD_ONLY if is_duplicate or has_gone_around else IDLE,
        weights=weights,
        normal=traced.normal,
        gap=dot(traced.normal, weighted_sum(weights, start)) - wanted_distance,
        drag=weighted_sum(weights, collider_moves),
        friction=rules.friction[body],
        guarded_gap=_GUARDED_SHARE * clearance,
    )
    append_contact(output, contact)


@kernel(cost=12)
def find_contacts(
    pair: int,
    patches: Patches,
    pairs: PatchPairs,
    paths: Paths,
    motions: DeviceArray,
    rules: Rules,
    output: ContactOutput,
) -> None:
    """List the contacts between two patches, and bring their slack and their watched elements up to date."""
    place = place_of_pair(pair, pairs, output.counts)
    a = i64(pairs.patches[place, 0])
    b = i64(pairs.patches[place, 1])
    if output.counts[EXTENDING]:
        suspects = motions[MOTION_SIZE * a + _IS_SUSPECT] + motions[MOTION_SIZE * b + _IS_SUSPECT]
        if not suspects:
            return
    slack = pairs.slack[place]
    watched = pairs.watched[place]

    # Take the last interval's motion off the slack, and see whether what is left covers this one's.
    if output.counts[COMMITTED]:
        slack -= _most_approach(motions, a, b, _LAST_MOVE)
    pairs.slack[place] = slack
    approach = _most_approach(motions, a, b, _THIS_MOVE)
    measures_all = not slack > approach
    if not (measures_all or watched):
        return

    body = patches.table[b, BODY]
    reach = rules.reach[body]
    if measures_all:
        # One plane between the patches often settles it, without a look at their elements.
        gap_at_start, gap_at_end = _separation(a, b, patches, paths, motions)
        if min(gap_at_start, gap_at_end) > reach:
            pairs.slack[place] = gap_at_start - reach
            pairs.watched[place] = 0
            return
        slack = math.inf
        watched = 0

    watched_within = _WATCHED_SUBSTEPS * approach + _WATCHED_SHARE * reach
    for k in range(count_element_pairs(a, b, patches.table)):
        bit = 1 << (k & 63)
        if not (measures_all or watched & bit):
            continue
        ids, are_edges, are_disjoint = element_pair(k, a, b, patches)
        if not are_disjoint:
            continue

        start = points_of(paths.start, ids)
        box_slack = box_gap(start, are_edges) - reach
        if box_slack > (watched_within if measures_all else approach):
            if measures_all:
                slack = min(slack, box_slack)
            continue

        traced = trace(start, points_of(paths.end, ids), are_edges, reach, rules.thickness[body])
        if measures_all and traced.first_distance - reach > watched_within:
            slack = min(slack, traced.first_distance - reach)
        else:
            watched |= bit

        if traced.verdict == FAR or traced.first_distance < _COINCIDENT * rules.least_clearance:
            continue
        may_be_left_out = output.counts[TANGLED] != 0 and output.counts[TANGLES_LOCKED] == 0
        if may_be_left_out and is_left_out(ids, are_edges, rules.partners):
            continue
        _add_contact(ids, are_edges, start, traced, body, paths, rules, output)
    pairs.slack[place] = slack
    pairs.watched[place] = watched
