"""USD, through Pixar's own library."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays.rows import Rows
from ..fields import Fields
from ..mesh import Mesh, corner_uvs, element_rows, polygons, with_uvs
from ..problems import MeshFileError
from ..volumes import surface_of
from . import primvars
from .cursor import Cursor, Numbers
from .elements import Elements, reversed_places
from .off import polygons_and_lines
from .source import Source
from .textures import joined, optional_uvs

USD_TYPES = (".usd", ".usda", ".usdc")


def require_usd(path: Path) -> Any:
    try:
        from pxr import Sdf, Tf, Usd, UsdGeom, UsdSkel, UsdUtils, Vt  # noqa: F401
    except ImportError:
        raise ValueError(f"{path}: USD needs usd-core; install colorsweep with its usd extra") from None
    import pxr

    return pxr


def _stage(source: Source, pxr: Any, path: Path) -> Any:
    with path.open("rb") as file:
        if not file.read(8).startswith((b"#usda", b"#sdf", b"PXR-USDC", b"PK")):
            if not source.start.startswith("#usda"):
                source.fail_as_other()
            source.fail(
                "USD allows nothing before #usda, not even a byte-order mark; save it as plain UTF-8", 1
            )
    stage = pxr.Usd.Stage.Open(str(path))
    # Another part of the program may hold its layers: an older copy, or one with edits that must not be lost.
    for layer in [layer for layer in stage.GetUsedLayers() if not layer.anonymous]:
        if layer.dirty:
            source.warn(
                f"{layer.GetDisplayName()} is open with edits that are not saved, and is read with them"
            )
        else:
            layer.Reload()
    if errors := stage.GetCompositionErrors():  # The geometry that they hide would be lost in silence.
        source.fail(" ".join(str(errors[0]).split()))
    return stage


def _placed(
    source: Source, pxr: Any, prim: Any, time: Any, above: Any, within: tuple[Any, ...] = ()
) -> Iterator[Any]:
    """Each shape at or under `prim`, with its matrix. `within` are the instancers that have led here."""
    matrix = above
    if movable := pxr.UsdGeom.Xformable(prim):
        own = np.array(movable.GetLocalTransformation(time))
        matrix = own if movable.GetResetXformStack() and not within else own @ above
    if prim.GetTypeName() == "PointInstancer":
        if prim.GetPath() in within:
            source.fail(f"{prim.GetPath()} is an instance of itself")
        instancer, within = pxr.UsdGeom.PointInstancer(prim), (*within, prim.GetPath())
        shapes = [prim.GetStage().GetPrimAtPath(path) for path in instancer.GetPrototypesRel().GetTargets()]
        chosen = list(instancer.GetProtoIndicesAttr().Get(time) or [])
        times = (
            pxr.Usd.TimeCode(min(instancer.GetPositionsAttr().GetTimeSamples(), default=0))
            if time.IsEarliestTime()
            else time
        )
        places = instancer.ComputeInstanceTransformsAtTime(
            times, times, instancer.ExcludeProtoXform, instancer.IgnoreMask
        )
        if len(places) != len(chosen) or not all(shapes):
            source.fail(f"the instances of {prim.GetPath()} don't fit its prototypes or positions")
        prototypes = [list(_placed(source, pxr, shape, time, np.eye(4), within)) for shape in shapes]
        for k, place, is_shown in zip(
            chosen, places, instancer.ComputeMaskAtTime(times) or [True] * len(chosen), strict=True
        ):
            yield from ((shape, own @ np.array(place) @ matrix) for shape, own in prototypes[k] if is_shown)
        return
    if prim.IsA(pxr.UsdGeom.Gprim):
        yield prim, matrix
    # A prototype may lie under an `over`, which leaves its children undefined.
    shown = (
        pxr.Usd.PrimIsActive & pxr.Usd.PrimHasDefiningSpecifier if within else pxr.Usd.PrimDefaultPredicate
    )
    for child in prim.GetFilteredChildren(pxr.Usd.TraverseInstanceProxies(shown)):
        yield from _placed(source, pxr, child, time, matrix, within)


def _shape(source: Source, pxr: Any, prim: Any, time: Any, textured: bool) -> tuple[np.ndarray, Rows, Any]:
    """In its own space: its points, its cells or its faces without the holes, and their corners' UVs."""
    place = Cursor(source, is_binary=True)

    def values(name: str) -> Numbers:
        found = prim.GetAttribute(name).Get(time)
        return Numbers(np.empty(0) if found is None else np.asarray(found).reshape(-1), None, place)

    points, uvs = values("points").reals("coordinate").reshape(-1, 3), None
    if prim.GetTypeName() == "TetMesh":
        return points, Rows.uniform(values("tetVertexIndices").indices(len(points)).reshape(-1, 4)), None
    lengths, corners = values("faceVertexCounts").integers("face size"), values("faceVertexIndices")
    if (lengths < 0).any() or lengths.sum() != len(corners):
        source.fail(f"{prim.GetPath()}: faceVertexCounts don't add up to its {len(corners):,} indices")
    nodes = corners.indices(len(points))
    if textured:
        with optional_uvs(source):
            uvs = primvars.read_uvs(pxr, prim, time, lengths, nodes, place)
    is_solid = ~np.isin(np.arange(len(lengths)), values("holeIndices").values)
    kept = np.repeat(is_solid, lengths)
    return points, Rows.from_lengths(nodes[kept], lengths[is_solid]), None if uvs is None else uvs[kept]


def _mesh(source: Source, pxr: Any, stage: Any, time: Any, textured: bool = False) -> Mesh:
    elements, points, total, parts = Elements(), [], 0, list[tuple[int, Any]]()
    others: dict[Any, str] = {}
    shape_of = functools.cache(lambda prim: _shape(source, pxr, prim, time, textured))
    for prim, matrix in _placed(source, pxr, stage.GetPseudoRoot(), time, np.eye(4)):
        if prim.GetTypeName() not in ("Mesh", "TetMesh"):
            others.setdefault(
                prim.GetPath(), "curves" if prim.IsA(pxr.UsdGeom.Curves) else prim.GetTypeName()
            )
            continue
        (own, rows, uvs), first = shape_of(prim), total
        total = source.node_count(total + len(own))
        points.append(own @ matrix[:3, :3] + matrix[3, :3])
        if prim.GetTypeName() == "TetMesh":
            elements.add("cells", first + rows.table(4))
            continue
        is_left_handed, lengths = prim.GetAttribute("orientation").Get() == "leftHanded", rows.lengths()
        order: Any = (
            reversed_places(lengths) if is_left_handed != (np.linalg.det(matrix[:3, :3]) < 0) else slice(None)
        )
        polygons_and_lines(elements, Rows.from_lengths(first + rows.entries[order], lengths))
        in_face = np.repeat(lengths > 2, lengths)
        parts.append((int(in_face.sum()), None if uvs is None else uvs[order][in_face]))
    if others:
        (path, kind), more = next(iter(others.items())), f" and {len(others) - 1:,} more" * (len(others) > 1)
        source.warn(f"shapes that are not meshes are left out: the {kind} {path}{more}")
    if not points:
        source.fail("there is no Mesh or TetMesh on its stage")
    mesh = with_uvs(elements.mesh(np.concatenate(points)), joined(parts))
    if stage.HasAuthoredMetadata("upAxis"):
        mesh._up = "z" if pxr.UsdGeom.GetStageUpAxis(stage).upper() == "Z" else "y"
    if pxr.UsdGeom.StageHasAuthoredMetersPerUnit(stage):
        mesh._meters = pxr.UsdGeom.GetStageMetersPerUnit(stage)
    return mesh


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[Any]:
    pxr = require_usd(source.path)
    quiet = pxr.UsdUtils.CoalescingDiagnosticDelegate()  # While it lives, USD prints nothing.
    try:
        yield pxr
    except pxr.Tf.ErrorException as error:
        try:
            cause = " ".join(error.args[0].commentary.split())
        except UnicodeDecodeError:  # The message quotes the file.
            source.fail("not readable as USD: it has bytes that aren't UTF-8; save it as plain UTF-8")
        line = re.search(r"(?:on line |\.usd[a]?:)(\d+)", cause, re.IGNORECASE)
        source.fail(f"not readable as USD: {cause[:200]}", int(line[1]) if line else None)
    except MeshFileError:
        raise
    except (ValueError, TypeError) as error:  # Bytes that aren't UTF-8, or an attribute of the wrong type.
        source.fail(f"not readable as USD: {error}")
    finally:
        del quiet


def read_usd(source: Source) -> Mesh:
    with source.unpacked() as path, _reading(source) as pxr:
        return _mesh(source, pxr, _stage(source, pxr, path), pxr.Usd.TimeCode.EarliestTime(), textured=True)


def read_frames(source: Source, times: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """At `times` in seconds from the stage's start, with skeletons applied."""
    with source.unpacked() as path, _reading(source) as pxr:
        stage = _stage(source, pxr, path)
        if any(prim.IsA(pxr.UsdSkel.Root) for prim in stage.Traverse()):
            stage = pxr.Usd.Stage.Open(stage.Flatten())  # Baking saves the layer that it writes to.
            pxr.UsdSkel.BakeSkinning(stage.Traverse())
        codes = stage.GetStartTimeCode() + times * stage.GetTimeCodesPerSecond()
        first = _mesh(source, pxr, stage, pxr.Usd.TimeCode(codes[0]))
        frames = np.empty((len(codes), first.num_nodes, 3))
        for frame, code in zip(frames, codes, strict=True):
            mesh = _mesh(source, pxr, stage, pxr.Usd.TimeCode(code))
            if mesh.num_nodes != first.num_nodes or not np.array_equal(mesh.faces, first.faces):
                source.fail(f"its vertices or faces are other ones at time code {code:g}")
            frame[:] = mesh.points
        return first, frames


def write_frames(
    mesh: Mesh, frames: np.ndarray, fields: Fields, fps: float, up: str, version: int, path: Path
) -> None:
    """Write a solid's surface, or else the faces and the lines, with moving points, to a new file."""
    pxr, meters = require_usd(path), mesh._meters or 1
    mesh, owners = surface_of(mesh) if element_rows(mesh)["cells"].size else (mesh, slice(None))
    stage, geometry = pxr.Usd.Stage.CreateInMemory(), pxr.UsdGeom
    stage.SetDefaultPrim(geometry.Xform.Define(stage, "/simulation").GetPrim())
    stage.GetRootLayer().customLayerData = {"colorsweep": {"format_version": version}}
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(len(frames) - 1)
    stage.SetTimeCodesPerSecond(fps)
    stage.SetFramesPerSecond(fps)
    geometry.SetStageUpAxis(stage, up.upper())
    geometry.SetStageMetersPerUnit(stage, meters)

    def integers(array: np.ndarray) -> Any:
        return pxr.Vt.IntArray.FromNumpy(np.array(array, np.int32))

    surface, faces = geometry.Mesh.Define(stage, "/simulation/surface"), polygons(mesh)
    surface.CreateFaceVertexCountsAttr(integers(faces.lengths()))
    surface.CreateFaceVertexIndicesAttr(integers(faces.entries))
    surface.CreateSubdivisionSchemeAttr("none")
    surface.CreateDoubleSidedAttr(True)
    moving: list[tuple[Any, Any]] = [(surface, slice(None))]
    if len(mesh.lines):
        lines = geometry.BasisCurves.Define(stage, "/simulation/lines")
        lines.CreateTypeAttr("linear")
        lines.CreateCurveVertexCountsAttr(integers(np.full(len(mesh.lines), 2)))
        lines.CreateWidthsAttr([float(np.ptp(frames[0], axis=0).max()) / 300])
        lines.SetWidthsInterpolation("constant")
        moving.append((lines, mesh.lines[:, :2].reshape(-1)))
    for time, frame in enumerate(frames):
        for shape, nodes in moving:
            points = pxr.Vt.Vec3fArray.FromNumpy(frame[nodes].astype(np.float32))
            shape.GetPointsAttr().Set(points, time)
            shape.GetExtentAttr().Set(geometry.PointBased.ComputeExtent(points), time)
    if (uvs := corner_uvs(mesh)) is not None:
        primvars.write_uvs(pxr, surface, uvs)
    names = primvars.identifiers([*fields.points, *fields.cells])
    for name, field in fields.points.items():
        for shape, nodes in moving:
            primvars.write_field(pxr, shape, (name, names[name]), field, nodes, "vertex")
    for name, field in fields.cells.items():
        primvars.write_field(pxr, surface, (name, names[name]), field, owners, "uniform")
    if not stage.GetRootLayer().Export(str(path)):
        raise OSError(f"{path}: USD could not write it")
