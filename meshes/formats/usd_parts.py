"""The parts of a USD scene: shapes, instancers, and groups of both.

Each part reads its topology once, and then gives its points at any time. All three kinds have:

- `count`, the number of its points, with those of all instances;
- `points(time)`, those points in the space of the group that holds it;
- `copies(time)`, each shape in the order of the points, with whether that copy is mirrored.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pxr import Usd, UsdGeom, Vt

from ...arrays.rows import Rows, starts_of
from . import primvars
from .cursor import Cursor
from .parsed_numbers import Numbers
from .source import Source
from .textures import optional_uvs
from .usd_motion import Space, changes_after, mirrors, samples_after, transformed
from .usd_skinning import Deformers, Skin


class Copy(NamedTuple):
    """One appearance of a shape in the scene."""

    shape: "Shape"
    is_mirrored: bool


def _refuse_changes(source: Source, prim: Usd.Prim, names: tuple[str, ...], time: Usd.TimeCode) -> None:
    """Fail if any of the prim's attributes of these names changes after `time`."""
    for name in names:
        attribute = prim.GetAttribute(name)
        code = changes_after(attribute, time) if attribute else None
        if code is not None:
            source.fail(
                f"the {name} of {prim.GetPath()} change at time code {code:g}; "
                "a moving mesh must keep its vertices and faces"
            )


class Shape:
    """A Mesh or a TetMesh prim, with the topology that it has at the given `time`.

    Attributes:
        count: The number of its points.
        is_solid: Whether it is a TetMesh.
        is_left_handed: Whether its faces run clockwise, as seen from outside.
        rows: Its cells, or its faces without the holes.
        uvs: A row for each corner of those faces, or None.
    """

    def __init__(
        self,
        source: Source,
        prim: Usd.Prim,
        time: Usd.TimeCode,
        space: Space,
        deformers: Deformers,
    ) -> None:
        self._source = source
        self._prim = prim
        self._space = space
        self._blend_shapes = deformers.blend_shapes
        self._skin = deformers.skin
        self._cursor = Cursor(source, is_binary=True)  # `Numbers` report their errors through it.
        # A skinned mesh goes with its skeleton, and its own transform counts for nothing.
        self._anchor = self._skin.skeleton if self._skin else prim
        space.watch(self._anchor)

        self.count: int = len(self._values("points", time).values.reshape(-1, 3))
        self.is_solid = prim.GetTypeName() == "TetMesh"
        self.is_left_handed = prim.GetAttribute("orientation").Get() == "leftHanded"
        self.uvs: np.ndarray | None = None
        if self.is_solid:
            nodes = self._values("tetVertexIndices", time).indices(self.count)
            self.rows = Rows.uniform(nodes.reshape(-1, 4))
        else:
            self._read_faces(time)

    def _values(self, name: str, time: Usd.TimeCode) -> Numbers:
        """Return the numbers of an attribute in one flat array, which is empty if it has no value."""
        value = self._prim.GetAttribute(name).Get(time)
        flat = np.empty(0) if value is None else np.asarray(value).reshape(-1)
        return Numbers(flat, None, self._cursor)

    def _read_faces(self, time: Usd.TimeCode) -> None:
        """Set `rows` and `uvs` from a Mesh prim, without the faces that it marks as holes."""
        lengths = self._values("faceVertexCounts", time).integers("face size")
        corners = self._values("faceVertexIndices", time)
        if (lengths < 0).any() or lengths.sum() != len(corners):
            path = self._prim.GetPath()
            self._source.fail(f"{path}: faceVertexCounts don't add up to its {len(corners):,} indices")
        nodes = corners.indices(self.count)
        keeps_face = ~np.isin(np.arange(len(lengths)), self._values("holeIndices", time).values)
        keeps_corner = np.repeat(keeps_face, lengths)
        self.rows = Rows.from_lengths(nodes[keeps_corner], lengths[keeps_face])
        with optional_uvs(self._source):
            uvs = primvars.read_uvs(self._prim, time, lengths, nodes, self._cursor)
            if uvs is not None:
                self.uvs = uvs[keeps_corner]

    def _undeformed_points(self, time: Usd.TimeCode) -> np.ndarray:
        """Return the prim's `points` attribute at a time, and fail if their number has changed."""
        points = self._values("points", time).reals("coordinate").reshape(-1, 3)
        if len(points) != self.count:
            self._source.fail(
                f"{self._prim.GetPath()} goes from {self.count:,} to {len(points):,} points at time code "
                f"{time.GetValue():g}; a moving mesh must keep its vertices and faces"
            )
        return points

    def points(self, time: Usd.TimeCode) -> np.ndarray:
        """Return the (count, 3) points after blend shapes and skinning, in the space of the shape's group."""
        points = self._undeformed_points(time)
        if self.count and (self._blend_shapes or self._skin):
            deformed = Vt.Vec3fArray.FromNumpy(points.astype(np.float32))
            if self._blend_shapes:
                self._blend_shapes.apply(deformed, time)
            if self._skin:
                self._skin.apply(deformed, time)
            points = np.array(deformed, float)
        return transformed(points, self._space.matrix(self._anchor, time))

    def copies(self, time: Usd.TimeCode) -> Iterator[Copy]:
        """Yield the one copy, which its transform and its skin may each mirror."""
        is_mirrored = bool(mirrors(self._space.matrix(self._anchor, time)))
        if self.count and self._skin and self._skin.mirrors(time):
            is_mirrored = not is_mirrored
        yield Copy(self, is_mirrored)

    def check_samples_after(self, time: Usd.TimeCode) -> None:
        """Fail if a later sample has other elements or another number of points."""
        names = ("faceVertexCounts", "faceVertexIndices", "holeIndices", "tetVertexIndices")
        _refuse_changes(self._source, self._prim, names, time)
        for code in samples_after(self._prim.GetAttribute("points"), time):
            self._undeformed_points(Usd.TimeCode(code))  # Only its check is wanted.


class Group:
    """The parts of the whole stage, or of one prototype, in stage order."""

    def __init__(self, parts: "list[Shape | Instancer]") -> None:
        self._parts = [part for part in parts if part.count]
        self.count: int = sum(part.count for part in parts)

    def points(self, time: Usd.TimeCode) -> np.ndarray:
        """Return the (count, 3) points of each part in turn."""
        return np.concatenate([part.points(time) for part in self._parts])

    def copies(self, time: Usd.TimeCode) -> Iterator[Copy]:
        """Yield the copies of each part in turn."""
        for part in self._parts:
            yield from part.copies(time)


class Instancer:
    """A PointInstancer prim.

    Args:
        prototypes: The group for each prototype index that is used.
        prototype_indices: The prototype index of every instance.
        is_shown: Which instances are not hidden or inactive.
        skin: A rigid binding that carries all the instances along with a joint, or None.
    """

    def __init__(
        self,
        source: Source,
        prim: Usd.Prim,
        space: Space,
        prototypes: dict[int, Group],
        prototype_indices: np.ndarray,
        is_shown: np.ndarray,
        skin: Skin | None,
    ) -> None:
        self._source = source
        self._prim = prim
        self._space = space
        self._skin = skin
        self._anchor = skin.skeleton if skin else prim
        space.watch(self._anchor)

        self._prototypes = {index: group for index, group in prototypes.items() if group.count}
        self._is_kept = is_shown & np.isin(prototype_indices, list(self._prototypes))
        self._prototype_indices = prototype_indices[self._is_kept]
        # Python's integers can't overflow, however deep instancers are nested.
        self.count: int = sum(
            group.count * int((self._prototype_indices == index).sum())
            for index, group in self._prototypes.items()
        )

    def _matrices(self, time: Usd.TimeCode) -> np.ndarray:
        """Return the (instances, 4, 4) matrices of the instances that are shown and have points."""
        instancer = UsdGeom.PointInstancer(self._prim)
        # A prototype's own transform is already in its group's points.
        transforms = instancer.ComputeInstanceTransformsAtTime(
            time, time, instancer.ExcludeProtoXform, instancer.IgnoreMask
        )
        if len(transforms) != len(self._is_kept):
            self._source.fail(
                f"the instances of {self._prim.GetPath()} don't fit its prototypes or positions "
                f"at time code {time.GetValue():g}"
            )
        matrix = self._space.matrix(self._anchor, time)
        if self._skin:
            matrix = self._skin.matrix(time) @ matrix
        return np.asarray(transforms)[self._is_kept] @ matrix

    def points(self, time: Usd.TimeCode) -> np.ndarray:
        """Return the (count, 3) points of each instance in turn."""
        matrices = self._matrices(time)
        sizes = np.zeros(len(self._prototype_indices), np.int64)
        for index, group in self._prototypes.items():
            sizes[self._prototype_indices == index] = group.count
        starts = starts_of(sizes)
        points = np.empty((self.count, 3))
        for index, group in self._prototypes.items():
            is_instance = self._prototype_indices == index
            rows = starts[is_instance, None] + np.arange(group.count)
            points[rows] = transformed(group.points(time), matrices[is_instance])
        return points

    def copies(self, time: Usd.TimeCode) -> Iterator[Copy]:
        """Yield the copies in each instance in turn. Two mirrorings cancel."""
        copies_by_prototype = {index: list(group.copies(time)) for index, group in self._prototypes.items()}
        are_mirrored = mirrors(self._matrices(time))
        for index, is_mirrored in zip(self._prototype_indices.tolist(), are_mirrored.tolist(), strict=True):
            for copy in copies_by_prototype[index]:
                yield Copy(copy.shape, is_mirrored=copy.is_mirrored != is_mirrored)

    def check_samples_after(self, time: Usd.TimeCode) -> None:
        """Fail if a later sample has other instances."""
        _refuse_changes(self._source, self._prim, ("protoIndices", "ids"), time)
        for code in samples_after(self._prim.GetAttribute("positions"), time):
            self._matrices(Usd.TimeCode(code))  # Only its check is wanted.
