"""Texture coordinates and fields as USD's primvars."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..fields import Field
from .cursor import Cursor, Numbers
from .textures import uv_values

# Renderers give these a meaning of their own, and USD refuses the last.
_RESERVED = {"st", "normals", "widths", "points", "velocities", "displayColor", "displayOpacity", "indices"}


def read_uvs(pxr: Any, prim: Any, time: Any, lengths: np.ndarray, nodes: np.ndarray, place: Cursor) -> Any:
    """A row for each corner, from `st` or else the first primvar of texture coordinates; or None."""
    found = [
        primvar
        for primvar in pxr.UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithAuthoredValues()
        if primvar.GetPrimvarName() == "st" or str(primvar.GetTypeName()).startswith("texCoord2")
    ]
    if not found or not len(nodes):
        return None
    primvar = min(found, key=lambda primvar: primvar.GetPrimvarName() != "st")
    values, name = np.asarray(primvar.Get(time)), primvar.GetAttr().GetPath()
    if values.ndim != 2 or values.shape[1] not in (2, 3):
        place.fail(f"{name} is not an array of pairs")
    values = uv_values(Numbers(values[:, :2], None, place))
    if primvar.IsIndexed():
        indices = np.asarray(primvar.GetIndices(time), np.int64)
        if ((indices < 0) | (indices >= len(values))).any():
            place.fail(f"an index of {name} is out of range")
        values = values[indices]
    rows = {
        "faceVarying": np.arange(len(nodes)),
        "uniform": np.repeat(np.arange(len(lengths)), lengths),
        "constant": np.zeros_like(nodes),
    }.get(primvar.GetInterpolation(), nodes)
    if rows.max() >= len(values) or (
        primvar.GetInterpolation() == "faceVarying" and len(values) != len(rows)
    ):
        place.fail(f"{name} has {len(values):,} values, and needs {rows.max() + 1:,}")
    return values[rows]


def write_uvs(pxr: Any, shape: Any, corners: np.ndarray) -> None:
    kind = pxr.Sdf.ValueTypeNames.TexCoord2fArray
    primvar = pxr.UsdGeom.PrimvarsAPI(shape).CreatePrimvar("st", kind, "faceVarying")
    primvar.Set(pxr.Vt.Vec2fArray.FromNumpy(corners.astype(np.float32)))


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A different identifier for each name. Those that already are one come first, so that they stay."""
    plain = {name: re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII) for name in names}
    found, taken = {}, set(_RESERVED)
    for name in sorted(plain, key=lambda name: plain[name] != name or name in _RESERVED):
        choices = itertools.chain([plain[name]], (f"{plain[name]}_{k}" for k in itertools.count(2)))
        found[name] = next(choice for choice in choices if choice not in taken)
        taken.add(found[name])
    return found


def _type_of(pxr: Any, field: Field) -> tuple[Any, Any, Any]:
    """In Sdf, in Vt and in NumPy."""
    values, names = field.values, pxr.Sdf.ValueTypeNames
    shape = values.shape[1 + field.moves :]
    if not shape and values.dtype.kind != "f":
        if int(values.min(initial=0)) >= -(2**31) and int(values.max(initial=0)) < 2**31:
            return names.IntArray, pxr.Vt.IntArray, np.int32
        return names.DoubleArray, pxr.Vt.DoubleArray, np.float64
    return {
        (): (names.FloatArray, pxr.Vt.FloatArray, np.float32),
        (2,): (names.Float2Array, pxr.Vt.Vec2fArray, np.float32),
        (3,): (names.Float3Array, pxr.Vt.Vec3fArray, np.float32),
        (3, 3): (names.Matrix3dArray, pxr.Vt.Matrix3dArray, np.float64),
    }[shape]


def write_field(pxr: Any, shape: Any, names: tuple[str, str], field: Field, rows: Any, where: str) -> None:
    """`names` are the user's and the identifier, and `where` is the interpolation."""
    kind, array, dtype = _type_of(pxr, field)
    primvar = pxr.UsdGeom.PrimvarsAPI(shape).CreatePrimvar(names[1], kind, where)
    if names[0] != names[1]:
        primvar.GetAttr().SetDisplayName(names[0])
    for time, values in (
        enumerate(field.values) if field.moves else [(pxr.Usd.TimeCode.Default(), field.values)]
    ):
        primvar.Set(array.FromNumpy(np.array(values[rows], dtype, order="C")), time)
