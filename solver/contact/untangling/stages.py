"""The stages of untangling. Each proposes a move, which is kept only where it undoes crossings.

1. What is partly inside a closed collider is pushed toward the nearest way out.
2. The contours along which surfaces still cross are shortened.
3. A contour that no small move shortens, such as that of a hem through a sheet, is tried with a few shifts.
4. What has moved is parted from its neighbors by the thickness, so that the first step need not.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .contours import normal_directions, shortening_directions
from .pushes import Fabric, Pushes, padded
from .scene import Arrangement, Scene, dots, nearest, norms
from .shells import Room, Shells

# A region's move is kept if at most this share of its crossings is left, and no link is strained by more.
_MOST_LEFT = 0.75
_MOST_STRAIN = 0.5
_LOCAL_SHARE = 0.12  # A move is local if it is at most this share of the size of its piece.
_OVERSHOOT = 1.5  # Its last push may take it this many times as far.

# A move fades over so many edge lengths, or so many times its own length if that is more.
_WIDTH_IN_EDGES = 1.5
_WIDTH_IN_MOVES = 3.0

_MOST_EXIT_ROUNDS = 16
_EXIT_ITERATIONS = 20

# Each attempt at shortening sums the gradients over so many crossings, since a contour may need either.
_SPANS = math.inf, 6.0, math.inf
_MOST_SHORTENINGS = 60
_PATIENCE = 10  # An attempt ends after so many steps that have made the contours no shorter.
# A point's steps grow for as long as it is in a crossing. These are in edge lengths.
_FIRST_STEP = 0.03
_LONGEST_STEP = 0.5
_STEP_GROWTH = 1.4
_STEP_ITERATIONS = 6

# The shifts that are tried, as shares of the size of the piece. The last is only for closed colliders.
_SHIFTS = 0.04, _LOCAL_SHARE, 0.3
_MOST_SHIFTS = 8

_PARTING_ROUNDS = 4
_WIDEST_PARTING = 0.25  # In edge lengths. The steps part thicker surfaces the rest of the way.
_LEAST_GAP = 8.0  # In touch distances.


def untangled(scene: Scene) -> np.ndarray:
    """Return the scene's points after moves that leave fewer crossings, or as they are if there are none."""
    return _Untangler(scene).run()


class _Untangler:
    """Takes one scene through the stages."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._anchors = scene.placed  # Local moves are measured from here, which follows the first stage.
        self._gaps = np.maximum(scene.thickness, _LEAST_GAP * scene.touch_distance)

    @cached_property
    def _fabric(self) -> Fabric:
        return Fabric(self._scene, joins_layers=False)

    @cached_property
    def _layered_fabric(self) -> Fabric:
        return Fabric(self._scene, joins_layers=True) if self._scene.meets_itself else self._fabric

    @cached_property
    def _shells(self) -> Shells:
        return Shells(self._scene)

    def run(self) -> np.ndarray:
        best = self._scene.as_placed()
        brought_out = best
        for vertices, room in self._rooms():
            brought_out = self._brought_into(room, vertices, brought_out)
        if brought_out is not best:
            best = self._better_of(best, self._shortened(brought_out, math.inf), _MOST_LEFT, math.inf)
        self._anchors = best.points
        for span in _SPANS:
            best = self._better_of(best, self._shortened(best, span), _MOST_LEFT, _LOCAL_SHARE)
        for share in _SHIFTS:
            best = self._shifted(best, share)
        return self._parted(best).points

    def _width_for(self, move: float) -> float:
        return max(_WIDTH_IN_EDGES * self._scene.edge_length, _WIDTH_IN_MOVES * move)

    def _better_of(self, old: Arrangement, new: Arrangement, most_left: float, share: float) -> Arrangement:
        """Return `old`, with the points of `new` in each region where those are an improvement.

        Args:
            most_left: The share of a region's crossings that may be left.
            share: The share of their pieces' sizes that the points were meant to move at most.
        """
        scene = self._scene
        is_moved = (new.points != old.points).any(axis=1)
        if not is_moved.any():
            return old
        old_points = scene.points_of(old.crossings)
        new_points = scene.points_of(new.crossings)
        region_of = self._fabric.regions(is_moved, np.vstack([old_points, new_points]))

        def counts_by_region(crossing_points: np.ndarray) -> np.ndarray:
            regions = np.where(is_moved, region_of, -1)[crossing_points].max(axis=1)
            return np.bincount(regions[regions >= 0], minlength=len(is_moved))

        is_better = counts_by_region(new_points) <= most_left * counts_by_region(old_points)
        is_better[region_of[~(self._fabric.strains(new.points) <= _MOST_STRAIN)]] = False
        is_far = norms(new.points - self._anchors) > _OVERSHOOT * share * scene.piece_sizes
        is_better[region_of[is_far & is_moved]] = False
        mixed = scene.moved(old, np.where(is_better[region_of, None], new.points, old.points))
        # A region that has moved may now cross one that has not.
        return mixed if len(mixed.crossings) <= len(old.crossings) else old

    # Closed colliders.

    def _rooms(self) -> Iterator[tuple[np.ndarray, Room]]:
        """Yield the vertices of the pieces that are not wholly where they belong, and that place."""
        scene = self._scene
        if not len(scene.wound_triangles) or not self._shells.count:
            return
        shells = self._shells
        vertices = scene.vertices[scene.bodies[scene.vertices] == 0]
        _, piece_of, sizes = np.unique(scene.pieces[vertices], return_inverse=True, return_counts=True)
        touching = shells.touched_by(scene.placed[vertices])
        inside = shells.containing(scene.placed[vertices])
        inside = inside[~np.isin(inside @ [shells.count, 1], touching @ [shells.count, 1])]

        def counts_by_piece(rows: np.ndarray) -> np.ndarray:
            counts = np.zeros((len(sizes), shells.count), int)
            np.add.at(counts, (piece_of[rows[:, 0]], rows[:, 1]), 1)
            return counts

        num_inside = counts_by_piece(inside)
        num_outside = sizes[:, None] - num_inside - counts_by_piece(touching)
        is_enclosed = (num_inside > 0) & (num_outside == 0)
        is_mostly_inside = num_inside > num_outside
        if shells.count > 1 and (is_mostly_inside & ~is_enclosed).any():
            # What pokes from the hollow of a vessel into its wall belongs in the hollow.
            is_enclosed |= is_mostly_inside & shells.are_cavities()

        is_astray = np.where(is_enclosed, num_inside, num_outside) < sizes[:, None]
        crossed_points = scene.points_of(self._with_colliders(scene.as_placed().crossings))
        is_wanted = np.count_nonzero(is_astray, axis=1) > 0
        is_wanted[piece_of[np.isin(vertices, crossed_points)]] = True
        for enclosing in np.unique(is_enclosed[is_wanted], axis=0):
            room = Room(scene, shells, np.flatnonzero(enclosing), self._gaps)
            if not room.is_empty:
                yield vertices[(is_wanted & (is_enclosed == enclosing).all(axis=1))[piece_of]], room

    def _with_colliders(self, crossings: np.ndarray) -> np.ndarray:
        """Return those of the crossings that are with a closed shell."""
        return crossings[self._is_with_shell(crossings)]

    def _is_with_shell(self, crossings: np.ndarray) -> np.ndarray:
        is_on_shell = np.isin(self._scene.points_of(crossings), self._shells.triangles)
        return np.count_nonzero(is_on_shell, axis=1) > 0

    def _brought_into(self, room: Room, vertices: np.ndarray, arrangement: Arrangement) -> Arrangement:
        """Return the arrangement after moves that bring some vertices and their elements into a room.

        A probe is a weighted sum of points, which has been out of the room and is kept in it from then on.
        """
        scene = self._scene
        is_chosen = np.isin(np.arange(len(scene.placed)), vertices)
        is_probed = np.zeros(len(vertices), bool)
        is_probed[self._shells.touched_by(arrangement.points[vertices])[:, 0]] = True
        crossed_points = padded(np.zeros((0, 1), int), "edge")
        crossed_weights = padded(np.zeros((0, 1)), "constant")
        width = 0.0
        for _ in range(_MOST_EXIT_ROUNDS):
            points = arrangement.points
            is_astray = np.zeros(len(points), bool)
            is_astray[vertices] = ~room.contains(points[vertices])
            is_probed |= is_astray[vertices]

            # A collider's corner or ridge may come through between vertices that are all in the room.
            crossings = self._with_colliders(arrangement.crossings)
            crossing_points = scene.points_of(crossings)
            is_between = is_chosen[crossing_points].any(axis=1) & ~is_astray[crossing_points].any(axis=1)
            weights = np.abs(scene.weights_of(points, crossings)) * is_chosen[crossing_points]
            crossed_points = np.vstack([crossed_points, crossing_points[is_between]])
            crossed_weights = np.vstack([crossed_weights, weights[is_between]])

            probed = vertices[is_probed, None]
            probe_points = np.vstack([padded(probed, "edge"), crossed_points])
            probe_weights = np.vstack([padded(np.ones(probed.shape), "constant"), crossed_weights])
            can_move = (probe_weights * scene.is_free[probe_points]).sum(axis=1) > 0.5
            probe_points = probe_points[can_move]
            probe_weights = probe_weights[can_move]
            if not len(probe_points):
                break
            probes = np.einsum("pk,pkx->px", probe_weights, points[probe_points])
            exits, normals = room.exits(probes)
            depths = dots(exits - probes, normals)
            deepest = depths.max()
            if deepest < 0.1 * self._gaps[1:].min():
                break
            # The deepest go first and draw the others along, whose own nearest exits may be on other sides.
            if deepest > 0.5 * scene.edge_length:
                depths -= deepest / 2
            width = max(width, self._width_for(deepest))
            pushes = Pushes(probe_points, probe_weights, normals, depths)
            arrangement = scene.moved(
                arrangement, self._layered_fabric.pushed(points, pushes, width, _EXIT_ITERATIONS)
            )
        return arrangement

    # Contours.

    def _pushed_at_crossings(
        self, arrangement: Arrangement, directions: np.ndarray, distances: np.ndarray, width: float
    ) -> Arrangement:
        """Return the arrangement after each crossing's edge has moved from its triangle, if it has a way."""
        scene = self._scene
        points, crossings = arrangement
        crossing_points = scene.points_of(crossings)
        weights = scene.weights_of(points, crossings)
        can_move = (np.abs(weights) * scene.is_free[crossing_points]).sum(axis=1) > 0.25
        is_pushed = can_move & directions.any(axis=1) & (distances > 0)
        pushes = Pushes._make(each[is_pushed] for each in (crossing_points, weights, directions, distances))
        return scene.moved(arrangement, self._fabric.pushed(points, pushes, width, _STEP_ITERATIONS))

    def _shortened(self, arrangement: Arrangement, span: float) -> Arrangement:
        """Return the arrangement with the fewest crossings on a way that shortens the contours."""
        scene = self._scene
        start = best = arrangement
        steps = np.full(len(scene.placed), _FIRST_STEP * scene.edge_length)
        steps_since_best = 0
        for _ in range(_MOST_SHORTENINGS):
            if not len(best.crossings) or steps_since_best == _PATIENCE:
                break
            crossing_points = scene.points_of(arrangement.crossings)
            is_own = scene.bodies[crossing_points] == 0
            travels = self._travels(start, arrangement)
            is_local = travels <= self._limits(arrangement, _LOCAL_SHARE)
            directions = shortening_directions(scene, arrangement, span) * is_local[:, None]
            if not directions.any():
                break
            distances = (steps[crossing_points] * is_own).max(axis=1)
            steps[crossing_points] = np.minimum(_STEP_GROWTH * distances, _LONGEST_STEP * scene.edge_length)[
                :, None
            ]
            width = self._width_for(float(np.median(travels)))
            arrangement = self._pushed_at_crossings(arrangement, directions, distances, width)
            steps_since_best += 1
            if len(arrangement.crossings) < len(best.crossings):
                best = arrangement
                steps_since_best = 0
        return best

    def _shifted(self, best: Arrangement, share: float) -> Arrangement:
        """Drive the contours along their surfaces' normals, for a share of the pieces' sizes at most.

        Each of the four ways is tried in turn, and is kept in the regions where it leaves no crossing.
        """
        scene = self._scene
        for way in range(4):
            shifted = best
            for _ in range(_MOST_SHIFTS):
                limits = self._limits(shifted, share)
                is_driven = self._travels(best, shifted) < 0.9 * limits
                if share > _LOCAL_SHARE:
                    is_driven &= self._is_with_shell(shifted.crossings)
                if not is_driven.any():
                    break
                directions = normal_directions(scene, shifted)[way] * is_driven[:, None]
                width = self._width_for(limits[is_driven].max())
                shifted = self._pushed_at_crossings(shifted, directions, limits / 3, width)
            best = self._better_of(best, shifted, most_left=0, share=max(share, _LOCAL_SHARE))
        return best

    def _limits(self, arrangement: Arrangement, share: float) -> np.ndarray:
        """Return for each crossing a share of the size of the smaller of its pieces."""
        return share * self._scene.piece_sizes[self._scene.points_of(arrangement.crossings)].min(axis=1)

    def _travels(self, start: Arrangement, now: Arrangement) -> np.ndarray:
        """Return for each present crossing how far its edge and its triangle have come from the start."""
        crossing_points = self._scene.points_of(now.crossings)
        travels = norms(now.points[crossing_points] - start.points[crossing_points])
        return travels[:, :2].max(axis=1) + travels[:, 2:].max(axis=1)

    # Clearance.

    def _parted(self, best: Arrangement) -> Arrangement:
        """Return the arrangement with room between the moved elements and others, if that crosses none."""
        for _ in range(_PARTING_ROUNDS):
            is_moved = (best.points != self._scene.placed).any(axis=1)
            both_kinds = [self._parting_pushes(best, is_moved, are_edges) for are_edges in (False, True)]
            pushes = Pushes._make(np.concatenate(each) for each in zip(*both_kinds, strict=True))
            if not (pushes.distances > 0).any():
                break
            points = self._fabric.pushed(best.points, pushes, self._width_for(0), _EXIT_ITERATIONS)
            parted = self._better_of(best, self._scene.moved(best, points), most_left=1, share=math.inf)
            if np.array_equal(parted.points, best.points):
                break
            best = parted
        return best

    def _parting_pushes(self, arrangement: Arrangement, is_moved: np.ndarray, are_edges: bool) -> Pushes:
        """Return pushes for the pairs of one kind that are too near, or that must not become so."""
        scene = self._scene
        gaps = np.minimum(self._gaps, max(_WIDEST_PARTING * scene.edge_length, self._gaps.min()))
        ids = scene.near_pairs(arrangement.points, is_moved, are_edges, 2 * gaps.max())
        weights, normals, distances = nearest(arrangement.points, ids, are_edges)
        wanted = gaps[scene.bodies[ids].max(axis=1)]
        is_near = distances < 2 * wanted
        ids, weights, normals, distances, wanted = (
            each[is_near] for each in (ids, weights, normals, distances, wanted)
        )

        # As in the steps, the parts of one piece keep no more than half their distance at rest.
        at_rest = np.maximum(
            nearest(scene.rest, ids, are_edges).distances / 2, _LEAST_GAP * scene.touch_distance
        )
        is_one_piece = scene.pieces[ids[:, 0]] == scene.pieces[ids[:, 3]]
        wanted = np.where(is_one_piece, np.minimum(wanted, at_rest), wanted)

        # Split seams and the crossings that are left have no direction in which to part.
        as_placed = nearest(scene.placed, ids, are_edges).distances
        is_seam = np.maximum(as_placed, distances) < scene.touch_distance
        is_crossed = np.isin(ids, scene.points_of(arrangement.crossings)).any(axis=1)
        can_move = (np.abs(weights) * scene.is_free[ids]).sum(axis=1) > 0.25
        shortfalls = np.where(distances < 0.9 * wanted, wanted - distances, np.minimum(wanted - distances, 0))
        is_used = can_move & ~is_seam & ~is_crossed & (distances < 2 * wanted)
        pushes = padded(ids, "edge"), padded(weights, "constant"), normals, shortfalls
        return Pushes._make(each[is_used] for each in pushes)
