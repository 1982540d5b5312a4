"""Writing a moving mesh and its fields as USD."""

import errno
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pxr import Tf, Usd, UsdGeom, UsdUtils, Vt

from ..fields import Fields
from ..mesh import Mesh, corner_uvs, element_rows, polygons, units_of
from ..volumes import surface_of
from . import primvars

# Version 1 has tensors as matrix3d[] and large integers as double[]. A file with neither is the same in both
# versions, and so is marked as version 1.
_VERSION_WITH_NEW_TYPES = 2
# The mesh's longest extent is this many times the width that its lines are drawn with.
_LINE_WIDTHS_PER_EXTENT = 300


class _Output(NamedTuple):
    """A prim that is being written, and the mesh's vertex for each of its points."""

    shape: UsdGeom.PointBased
    nodes: np.ndarray | slice


def _int_array(array: np.ndarray) -> Vt.IntArray:
    return Vt.IntArray.FromNumpy(np.array(array, np.int32))


def _empty_stage(frame_count: int, fps: float, up: str, meters: float, version: int) -> Usd.Stage:
    """Return a stage in memory that has its metadata and its root prim, /simulation."""
    stage = Usd.Stage.CreateInMemory()
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/simulation").GetPrim())
    stage.GetRootLayer().customLayerData = {"colorsweep": {"format_version": version}}
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(frame_count - 1)
    stage.SetTimeCodesPerSecond(fps)
    stage.SetFramesPerSecond(fps)
    UsdGeom.SetStageUpAxis(stage, up.upper())
    UsdGeom.SetStageMetersPerUnit(stage, meters)
    return stage


def _define_surface(stage: Usd.Stage, mesh: Mesh, name: str) -> UsdGeom.Mesh:
    """Add a Mesh prim with the mesh's faces and UVs, and as yet no points."""
    surface = UsdGeom.Mesh.Define(stage, f"/simulation/{name}")
    faces = polygons(mesh)
    surface.CreateFaceVertexCountsAttr(_int_array(faces.lengths()))
    surface.CreateFaceVertexIndicesAttr(_int_array(faces.entries))
    surface.CreateSubdivisionSchemeAttr("none")
    surface.CreateDoubleSidedAttr(True)
    uvs = corner_uvs(mesh)
    if uvs is not None:
        primvars.write_uvs(surface, uvs)
    return surface


def _define_lines(stage: Usd.Stage, count: int, width: float) -> UsdGeom.BasisCurves:
    """Add a BasisCurves prim of `count` straight segments, with as yet no points."""
    lines = UsdGeom.BasisCurves.Define(stage, "/simulation/lines")
    lines.CreateTypeAttr("linear")
    lines.CreateCurveVertexCountsAttr(_int_array(np.full(count, 2)))
    lines.CreateWidthsAttr([width])
    lines.SetWidthsInterpolation("constant")
    return lines


def _write_points(outputs: list[_Output], frames: np.ndarray) -> None:
    """Give each output a time sample of its points and its extent for each frame."""
    for time, frame in enumerate(frames):
        for output in outputs:
            points = Vt.Vec3fArray.FromNumpy(frame[output.nodes].astype(np.float32))
            output.shape.GetPointsAttr().Set(points, time)
            output.shape.GetExtentAttr().Set(UsdGeom.PointBased.ComputeExtent(points), time)


def stage_of_frames(
    mesh: Mesh, frames: np.ndarray, fields: Fields, fps: float, up: str, version: int
) -> Usd.Stage:
    """Return a stage in memory with a time code for each frame. A mesh with no unit is in meters."""
    if any(map(primvars.needs_other_types, [*fields.points.values(), *fields.cells.values()])):
        version = max(version, _VERSION_WITH_NEW_TYPES)
    stage = _empty_stage(len(frames), fps, up, meters=units_of(mesh).meters or 1, version=version)
    cell_of_face: np.ndarray | slice = slice(None)
    if element_rows(mesh)["cells"].size:
        mesh, cell_of_face = surface_of(mesh)

    surface = _define_surface(stage, mesh, "surface")
    outputs = [_Output(surface, nodes=slice(None))]
    if len(mesh.lines):
        width = float(np.ptp(frames[0], axis=0).max()) / _LINE_WIDTHS_PER_EXTENT
        lines = _define_lines(stage, len(mesh.lines), width)
        outputs.append(_Output(lines, nodes=mesh.lines[:, :2].reshape(-1)))
    _write_points(outputs, frames)

    for column in primvars.columns_of(fields):
        if column.is_on_points:
            for output in outputs:
                primvars.write_column(output.shape, column, output.nodes)
        else:
            primvars.write_column(surface, column, cell_of_face)
    return stage


def add_collider(stage: Usd.Stage, number: int, mesh: Mesh, poses: np.ndarray) -> None:
    """Add the surface of a collider to a stage, with its (frames, n, 3) points."""
    if element_rows(mesh)["cells"].size:
        mesh, _ = surface_of(mesh)
    surface = _define_surface(stage, mesh, f"collider_{number}")
    _write_points([_Output(surface, nodes=slice(None))], poses)


def _os_error(message: str, path: Path) -> OSError:
    """Return an OSError for one of USD's messages.

    USD gives no error number, but its message ends with the system's words for one.
    """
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
