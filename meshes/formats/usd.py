"""USD, through Pixar's own library."""

import contextlib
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
from .elements import Elements
from .off import polygons_and_lines
from .source import Cursor, Numbers, Source
from .textures import joined, optional_uvs

USD_TYPES = (".usd", ".usda", ".usdc")


def require_usd(path: Path) -> Any:
    try:
        from pxr import Sdf, Tf, Usd, UsdGeom, UsdSkel, UsdUtils, Vt  # noqa: F401
    except ImportError:
        raise ValueError(f"{path}: USD needs usd-core; install colorsweep with its usd extra") from None
    import pxr

    return pxr


def _stage(source: Source, pxr: Any) -> Any:
    cursor = source.open()
    if cursor.data.startswith(b"#usda") and not source.path.read_bytes().startswith(b"#usda"):
        source.fail("USD allows no byte-order mark; save it as plain UTF-8", 1)
    stage = pxr.Usd.Stage.Open(str(source.path))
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


def _mesh(source: Source, pxr: Any, stage: Any, time: Any, textured: bool = False) -> Mesh:
    elements, points, total, transforms = Elements(), [], 0, pxr.UsdGeom.XformCache(time)
    place = Cursor(source, b"")
    place.is_binary = True
    parts: list[tuple[int, Any]] = []
    for prim in stage.Traverse(pxr.Usd.TraverseInstanceProxies()):
        if (kind := prim.GetTypeName()) not in ("Mesh", "TetMesh"):
            if kind == "BasisCurves":
                source.warn(f"the curves {prim.GetPath()} have points of their own, and are left out")
            continue

        def values(name: str, prim: Any = prim) -> Numbers:
            found = prim.GetAttribute(name).Get(time)
            return Numbers(np.empty(0) if found is None else np.asarray(found).reshape(-1), None, place)

        own, first = values("points").reals("coordinate").reshape(-1, 3), total
        total = source.node_count(total + len(own))
        matrix = np.array(transforms.GetLocalToWorldTransform(prim))
        points.append(own @ matrix[:3, :3] + matrix[3, :3])
        if kind == "TetMesh":
            elements.add("cells", first + values("tetVertexIndices").indices(len(own)).reshape(-1, 4))
            continue
        lengths, corners = values("faceVertexCounts").integers("face size"), values("faceVertexIndices")
        if (lengths < 0).any() or lengths.sum() != len(corners):
            source.fail(f"{prim.GetPath()}: faceVertexCounts don't add up to its {len(corners):,} indices")
        nodes, uvs = corners.indices(len(own)), None
        polygons_and_lines(elements, Rows.from_lengths(first + nodes, lengths))
        if textured:
            with optional_uvs(source):
                uvs = primvars.read_uvs(pxr, prim, time, lengths, nodes, place)
            in_face = np.repeat(lengths > 2, lengths)
            parts.append((int(in_face.sum()), None if uvs is None else uvs[in_face]))
    if not points:
        source.fail("there is no Mesh or TetMesh on its stage")
    return with_uvs(elements.mesh(np.concatenate(points)), joined(parts))


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[Any]:
    pxr = require_usd(source.path)
    quiet = pxr.UsdUtils.CoalescingDiagnosticDelegate()  # While it lives, USD prints nothing.
    try:
        yield pxr
    except pxr.Tf.ErrorException as error:
        cause = " ".join(error.args[0].commentary.split())
        line = re.search(r"(?:on line |\.usd[a]?:)(\d+)", cause, re.IGNORECASE)
        source.fail(f"not readable as USD: {cause[:200]}", int(line[1]) if line else None)
    except MeshFileError:
        raise
    except (ValueError, TypeError) as error:  # Bytes that aren't UTF-8, or an attribute of the wrong type.
        source.fail(f"not readable as USD: {error}")
    finally:
        del quiet


def read_usd(source: Source) -> Mesh:
    with _reading(source) as pxr:
        return _mesh(source, pxr, _stage(source, pxr), pxr.Usd.TimeCode.EarliestTime(), textured=True)


def read_frames(source: Source, times: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """At `times` in seconds from the stage's start, with skeletons applied."""
    with _reading(source) as pxr:
        stage = _stage(source, pxr)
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
    pxr = require_usd(path)
    mesh, owners = surface_of(mesh) if element_rows(mesh)["cells"].size else (mesh, slice(None))
    stage, geometry = pxr.Usd.Stage.CreateInMemory(), pxr.UsdGeom
    stage.SetDefaultPrim(geometry.Xform.Define(stage, "/simulation").GetPrim())
    stage.GetRootLayer().customLayerData = {"colorsweep": {"format_version": version}}
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(len(frames) - 1)
    stage.SetTimeCodesPerSecond(fps)
    stage.SetFramesPerSecond(fps)
    geometry.SetStageUpAxis(stage, up.upper())
    geometry.SetStageMetersPerUnit(stage, 1)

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
