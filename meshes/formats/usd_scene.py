"""Choosing the meshes of a USD stage, and joining them into one."""

import functools
import math
from typing import NamedTuple

import numpy as np
from pxr import Sdf, Usd, UsdGeom

from ...arrays.rows import Rows
from ..mesh import Mesh, Units, set_units, set_uvs
from .elements import Elements, reversed_places
from .off import polygons_and_lines
from .source import Source
from .textures import joined_uvs
from .usd_motion import Space, Timeline, authored_start, changes_after
from .usd_parts import Group, Instancer, Shape
from .usd_skinning import Rigs
from .usd_stage import bytes_on_disk

MAX_NESTED_INSTANCERS = 32


class View(NamedTuple):
    """A rule for which shapes to read."""

    purposes: tuple[str, ...]  # The values of USD's `purpose` that count.
    shows_invisible: bool
    warning: str | None = None  # The user is told this if the view is the one that is read.


# The first of these that finds a mesh is read. A file with nothing but a collision mesh often hides it.
_VIEWS = (
    View(("default", "render"), shows_invisible=False),
    View(("proxy",), shows_invisible=False),
    View(
        ("default", "render"),
        shows_invisible=True,
        warning="no mesh is visible at its start, so the invisible ones are read",
    ),
    View(
        ("proxy",),
        shows_invisible=True,
        warning="no mesh is visible at its start, so the invisible proxies are read",
    ),
    View(
        ("guide",),
        shows_invisible=False,
        warning="all its meshes are guides, which are read for want of others",
    ),
    View(
        ("guide",),
        shows_invisible=True,
        warning="all its meshes are invisible guides, which are read for want of others",
    ),
)


class Selection:
    """The parts that one view shows at one time.

    Attributes:
        root: All of them, in world space.
        parts: Each shape and instancer, whether or not it is in a prototype.
        visibility_attributes: The attributes that could hide any of them, or show another mesh.
        other_shapes: The kind of each shape that is not a mesh, by its path.
    """

    def __init__(self, source: Source, stage: Usd.Stage, view: View, time: Usd.TimeCode) -> None:
        self._source = source
        self._stage = stage
        self._view = view
        self._time = time
        self.timeline = Timeline(stage)
        self._rigs = Rigs(source, self.timeline)
        self._prototypes: dict[tuple[Sdf.Path, str], Group] = {}  # By path and inherited purpose.
        self._open_instancers: list[Sdf.Path] = []  # Those whose prototypes are being read.
        self.parts: list[Shape | Instancer] = []
        self.visibility_attributes: list[Usd.Attribute] = []
        self.other_shapes: dict[Sdf.Path, str] = {}
        self.root = self._group(stage.GetPseudoRoot(), inherited_purpose="default")

    def _group(self, top: Usd.Prim, inherited_purpose: str) -> Group:
        """Return the parts at or under `top`. A stack stands in for recursion, as prims may nest deeply."""
        if top.IsPseudoRoot():
            space = Space(top, self.timeline)
            predicate = Usd.PrimDefaultPredicate
        else:
            space = Space(top.GetParent(), self.timeline)
            # A prototype may lie under an `over`, which leaves its children undefined.
            predicate = Usd.PrimIsActive & Usd.PrimHasDefiningSpecifier
        predicate = Usd.TraverseInstanceProxies(predicate)

        parts: list[Shape | Instancer] = []
        pending = [(top, inherited_purpose)]
        while pending:
            prim, purpose = pending.pop()
            imageable = UsdGeom.Imageable(prim)
            if imageable:
                if imageable.GetPurposeAttr().HasAuthoredValue():
                    purpose = imageable.GetPurposeAttr().Get()
                if self._is_hidden(imageable, purpose):
                    continue
            if prim.IsA(UsdGeom.PointInstancer):
                parts.append(self._instancer(prim, purpose, space))
                continue  # What lies under it is drawn only as a prototype.
            if prim.IsA(UsdGeom.Gprim) and purpose in self._view.purposes:
                if prim.GetTypeName() in ("Mesh", "TetMesh"):
                    parts.append(self._shape(prim, space))
                else:
                    self.other_shapes[prim.GetPath()] = (
                        "curves" if prim.IsA(UsdGeom.Curves) else prim.GetTypeName()
                    )
            pending += [(child, purpose) for child in reversed(prim.GetFilteredChildren(predicate))]
        return Group(parts)

    def _is_hidden(self, imageable: UsdGeom.Imageable, purpose: str) -> bool:
        """Return whether the view leaves a prim out as invisible, and note its visibility if that matters.

        An invisible prim hides everything under it, whatever those prims say.
        """
        visibility = imageable.GetVisibilityAttr()
        prim = imageable.GetPrim()
        may_hold_meshes = prim.IsA(UsdGeom.Gprim) or prim.IsInstance() or bool(prim.GetAllChildrenNames())
        if may_hold_meshes and purpose in ("default", *self._view.purposes):
            self.visibility_attributes.append(visibility)
        return not self._view.shows_invisible and visibility.Get(self._time) == "invisible"

    def _shape(self, prim: Usd.Prim, space: Space) -> Shape:
        """Read a Mesh or a TetMesh prim, and add it to `parts`."""
        self.timeline.watch(prim.GetAttribute("points"))
        shape = Shape(self._source, prim, self._time, space, self._rigs.deformers(prim))
        self.parts.append(shape)
        return shape

    def _instancer(self, prim: Usd.Prim, purpose: str, space: Space) -> Instancer:
        """Read a PointInstancer prim and its prototypes, and add it to `parts` if it has points."""
        path = prim.GetPath()
        if path in self._open_instancers:
            self._source.fail(f"{path} is an instance of itself")
        if len(self._open_instancers) == MAX_NESTED_INSTANCERS:
            self._source.fail(f"its PointInstancers nest deeper than the limit of {MAX_NESTED_INSTANCERS}")

        instancer = UsdGeom.PointInstancer(prim)
        targets = [self._stage.GetPrimAtPath(target) for target in instancer.GetPrototypesRel().GetTargets()]
        prototype_indices = np.array(instancer.GetProtoIndicesAttr().Get(self._time) or [], np.int64)
        mask = instancer.ComputeMaskAtTime(self._time)  # It is empty if all are shown.
        is_shown = np.array(mask, bool) if mask else np.ones(len(prototype_indices), bool)
        is_out_of_range = (prototype_indices < 0) | (prototype_indices >= len(targets))
        if len(is_shown) != len(prototype_indices) or not all(targets) or is_out_of_range.any():
            self._source.fail(f"the instances of {path} don't fit its prototypes or ids")

        self._open_instancers.append(path)
        used = np.unique(prototype_indices[is_shown]).tolist()
        prototypes = {index: self._prototype(targets[index], purpose) for index in used}
        self._open_instancers.pop()

        skin = self._rigs.deformers(prim).skin
        if skin and not skin.is_rigid:  # USD skins points only, and an instancer has none.
            skin = None
        part = Instancer(self._source, prim, space, prototypes, prototype_indices, is_shown, skin)
        self.visibility_attributes.append(instancer.GetInvisibleIdsAttr())
        if part.count:
            self.parts.append(part)
            self._watch_instancer(instancer)
        elif not len(prototype_indices):
            self.visibility_attributes.append(instancer.GetProtoIndicesAttr())  # Instances may be born later.
        return part

    def _prototype(self, prim: Usd.Prim, purpose: str) -> Group:
        """Return the parts of a prototype, which are read once for each purpose that they inherit."""
        key = (prim.GetPath(), purpose)
        if key not in self._prototypes:
            self._prototypes[key] = self._group(prim, purpose) if prim.IsActive() else Group([])
        return self._prototypes[key]

    def _watch_instancer(self, instancer: UsdGeom.PointInstancer) -> None:
        """Tell the timeline of the attributes that move an instancer's instances."""
        prim = instancer.GetPrim()
        for name in ("positions", "orientations", "orientationsf", "scales"):
            self.timeline.watch(prim.GetAttribute(name))
        for name in ("velocities", "angularVelocities"):
            samples = prim.GetAttribute(name).GetTimeSamples()
            if samples:  # Velocities carry the instances on past a sample.
                self.timeline.add_endless([samples[0], samples[-1]])


def _add_faces(
    elements: Elements, shape: Shape, first_vertex: int, is_mirrored: bool
) -> tuple[int, np.ndarray | None]:
    """Add the faces of one copy of a shape, so that they run counterclockwise as seen from outside.

    Return the number of their corners, and the UVs of those if there are any. A face of two vertices becomes
    a line, which has no UVs.
    """
    lengths = shape.rows.lengths()
    is_reversed = shape.is_left_handed != is_mirrored
    order = reversed_places(lengths) if is_reversed else slice(None)
    polygons_and_lines(elements, Rows.from_lengths(first_vertex + shape.rows.entries[order], lengths))
    is_face_corner = np.repeat(lengths > 2, lengths)
    uvs = None if shape.uvs is None else shape.uvs[order][is_face_corner]
    return int(is_face_corner.sum()), uvs


class Scene:
    """The meshes that a stage shows at its start, whose points can be had at any later time."""

    def __init__(self, source: Source, stage: Usd.Stage) -> None:
        self._source = source
        self._stage = stage
        start = authored_start(stage)
        # With no start given, the start depends on which meshes are chosen, so the first samples choose.
        self._chosen_at = Usd.TimeCode.EarliestTime() if start is None else Usd.TimeCode(start)
        self._selection = self._select()
        source.declared_count(self._selection.root.count, size=max(source.size, bytes_on_disk(stage)))
        if start is None:
            start, _ = self._span
        self._start = start

    @functools.cached_property
    def _span(self) -> tuple[float, float]:
        """The first and the last time code of the motion.

        Finding them opens every value clip, so it is done only where they are needed.
        """
        start, end = self._selection.timeline.span()
        if start < end and self._chosen_at.IsEarliestTime():
            # The meshes were chosen by the first samples of visibility, so the stage starts no later.
            for attribute in self._selection.visibility_attributes:
                if changes_after(attribute, self._chosen_at) is not None:
                    start = min(start, attribute.GetTimeSamples()[0])
        return start, end

    def _select(self) -> Selection:
        """Return what the first view that finds a mesh shows, and warn of shapes that are not meshes."""
        other_shapes: dict[Sdf.Path, str] = {}
        for view in _VIEWS:
            selection = Selection(self._source, self._stage, view, self._chosen_at)
            other_shapes = other_shapes or selection.other_shapes
            if selection.root.count:
                break
        if other_shapes:
            path, kind = next(iter(other_shapes.items()))
            more = f" and {len(other_shapes) - 1:,} more" if len(other_shapes) > 1 else ""
            self._source.warn(f"shapes that are not meshes are left out: the {kind} {path}{more}")
        if not selection.root.count:
            self._source.fail("there is no Mesh or TetMesh with points on its stage")
        if view.warning:
            self._source.warn(view.warning)
        return selection

    def _points(self, code: float) -> np.ndarray:
        """Return the (n, 3) points in world space at a time code, and fail unless they are finite."""
        with np.errstate(invalid="ignore", over="ignore"):
            points = self._selection.root.points(Usd.TimeCode(code))
        if not np.isfinite(points).all():
            self._source.fail(f"a transform or a weight is not finite at time code {code:g}")
        return points

    def first_mesh(self) -> Mesh:
        """Return the mesh at the start, with the stage's axis and unit, which default to y and 1 cm."""
        points = self._points(self._start)
        elements = Elements()
        uv_parts = []
        first_vertex = 0
        for shape, is_mirrored in self._selection.root.copies(Usd.TimeCode(self._start)):
            if shape.is_solid:
                elements.add("cells", first_vertex + shape.rows.table(least_width=4))
            else:
                uv_parts.append(_add_faces(elements, shape, first_vertex, is_mirrored))
            first_vertex += shape.count
        mesh = elements.mesh(points)
        set_uvs(mesh, joined_uvs(uv_parts))
        up = "z" if UsdGeom.GetStageUpAxis(self._stage).upper() == "Z" else "y"
        set_units(mesh, Units(up=up, meters=UsdGeom.GetStageMetersPerUnit(self._stage)))
        return mesh

    def check_later_samples(self) -> None:
        """Fail if the topology changes after the start, and warn if visibility does."""
        for part in self._selection.parts:
            part.check_samples_after(self._chosen_at)
        for attribute in self._selection.visibility_attributes:
            code = changes_after(attribute, self._chosen_at)
            if code is not None:
                self._source.warn(
                    f"{attribute.GetPath()} changes at time code {code:g}, which is ignored: "
                    "the meshes that are read at the start stay, and no others join them"
                )
                break

    def seconds(self) -> float:
        """Return how long the points move."""
        start, end = self._span
        if start == end:
            return 0.0
        rate = self._stage.GetTimeCodesPerSecond()
        if not 0 < rate < math.inf:
            self._source.fail(f"timeCodesPerSecond must be positive, not {rate:g}")
        if not math.isfinite(end - start):
            self._source.fail("its time codes are not finite")
        return (end - start) / rate

    def points_after(self, seconds: float) -> np.ndarray:
        """Return the points at this time after the start."""
        return self._points(self._start + seconds * self._stage.GetTimeCodesPerSecond())
