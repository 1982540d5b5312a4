"""Writing a moving mesh and its fields as USD."""

import errno
import os
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Tf, Usd, UsdGeom, UsdUtils, Vt

from ..fields import Fields
from ..mesh import Mesh, corner_uvs, element_rows, polygons
from ..volumes import surface_of
from . import primvars

# Version 1 held tensors as matrix3d[] and large integers as double[]. Files without either are as they were.
_VERSION_WITH_NEW_TYPES = 2


def _integers(array: np.ndarray) -> Vt.IntArray:
    return Vt.IntArray.FromNumpy(np.array(array, np.int32))


def _empty_stage(count: int, fps: float, up: str, meters: float, version: int) -> Usd.Stage:
    stage = Usd.Stage.CreateInMemory()
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/simulation").GetPrim())
    stage.GetRootLayer().customLayerData = {"colorsweep": {"format_version": version}}
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(count - 1)
    stage.SetTimeCodesPerSecond(fps)
    stage.SetFramesPerSecond(fps)
    UsdGeom.SetStageUpAxis(stage, up.upper())
    UsdGeom.SetStageMetersPerUnit(stage, meters)
    return stage


def _define_surface(stage: Usd.Stage, mesh: Mesh) -> UsdGeom.Mesh:
    surface = UsdGeom.Mesh.Define(stage, "/simulation/surface")
    faces = polygons(mesh)
    surface.CreateFaceVertexCountsAttr(_integers(faces.lengths()))
    surface.CreateFaceVertexIndicesAttr(_integers(faces.entries))
    surface.CreateSubdivisionSchemeAttr("none")
    surface.CreateDoubleSidedAttr(True)
    if (uvs := corner_uvs(mesh)) is not None:
        primvars.write_uvs(surface, uvs)
    return surface


def _define_lines(stage: Usd.Stage, count: int, width: float) -> UsdGeom.BasisCurves:
    lines = UsdGeom.BasisCurves.Define(stage, "/simulation/lines")
    lines.CreateTypeAttr("linear")
    lines.CreateCurveVertexCountsAttr(_integers(np.full(count, 2)))
    lines.CreateWidthsAttr([width])
    lines.SetWidthsInterpolation("constant")
    return lines


def stage_of_frames(
    mesh: Mesh, frames: np.ndarray, fields: Fields, fps: float, up: str, version: int
) -> Usd.Stage:
    """Return a stage in memory with a time code for each frame. A mesh with no unit is in meters."""
    if any(map(primvars.needs_other_types, [*fields.points.values(), *fields.cells.values()])):
        version = max(version, _VERSION_WITH_NEW_TYPES)
    stage = _empty_stage(len(frames), fps, up, mesh._meters or 1, version)
    cell_of_face: Any = slice(None)
    if element_rows(mesh)["cells"].size:
        mesh, cell_of_face = surface_of(mesh)

    surface = _define_surface(stage, mesh)
    nodes_of_shapes: list[tuple[Any, Any]] = [(surface, slice(None))]
    if len(mesh.lines):
        width = float(np.ptp(frames[0], axis=0).max()) / 300
        nodes_of_shapes.append((_define_lines(stage, len(mesh.lines), width), mesh.lines[:, :2].reshape(-1)))
    for time, frame in enumerate(frames):
        for shape, nodes in nodes_of_shapes:
            points = Vt.Vec3fArray.FromNumpy(frame[nodes].astype(np.float32))
            shape.GetPointsAttr().Set(points, time)
            shape.GetExtentAttr().Set(UsdGeom.PointBased.ComputeExtent(points), time)

    for column in primvars.columns_of(fields):
        if column.is_on_points:
            for shape, nodes in nodes_of_shapes:
                primvars.write_column(shape, column, nodes)
        else:
            primvars.write_column(surface, column, cell_of_face)
    return stage


def _os_error(message: str, path: Path) -> OSError:
    """USD gives no error number, but its message ends with the system's words for one."""
    message = " ".join(message.split())
    for number in errno.errorcode:
        if message.endswith(f": {os.strerror(number)}"):
            return OSError(number, os.strerror(number), str(path))
    return OSError(errno.EIO, f"USD could not write it ({message})", str(path))


def export(stage: Usd.Stage, path: Path) -> None:
    """Write the stage, or raise an OSError and leave no file. USD itself would leave a truncated one."""
    listener = UsdUtils.CoalescingDiagnosticDelegate()  # While it lives, USD prints nothing.
    try:
        if stage.GetRootLayer().Export(str(path)):
            return
        cause = "it gave no reason"
    except Tf.ErrorException as error:
        cause = error.args[0].commentary
    finally:
        del listener
    path.unlink(missing_ok=True)
    raise _os_error(cause, path)
