"""Texture coordinates and fields as USD's primvars."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np
from pxr import Sdf, Usd, UsdGeom, Vt

from ..fields import Field, Fields
from .cursor import Cursor, Numbers
from .textures import uv_values

# Renderers give these a meaning of their own, and USD refuses the last.
_RESERVED = {"st", "normals", "widths", "points", "velocities", "displayColor", "displayOpacity", "indices"}


def read_uvs(
    prim: Usd.Prim, time: Usd.TimeCode, lengths: np.ndarray, nodes: np.ndarray, place: Cursor
) -> Any:
    """A row for each corner, from `st` or else the first primvar of texture coordinates; or None."""
    found = [
        primvar
        for primvar in UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithAuthoredValues()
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


def write_uvs(shape: UsdGeom.Mesh, corners: np.ndarray) -> None:
    primvar = UsdGeom.PrimvarsAPI(shape).CreatePrimvar(
        "st", Sdf.ValueTypeNames.TexCoord2fArray, "faceVarying"
    )
    primvar.Set(Vt.Vec2fArray.FromNumpy(corners.astype(np.float32)))


class Column(NamedTuple):
    """A field, or one row of a field of tensors, that becomes one primvar. `label` is its name for people."""

    identifier: str
    label: str
    field: Field
    is_on_points: bool


def _is_tensor(field: Field) -> bool:
    return field.at(0).shape[1:] == (3, 3)


def _is_integer_scalar(field: Field) -> bool:
    return field.at(0).ndim == 1 and field.values.dtype.kind != "f"


def _has_large_integers(field: Field) -> bool:
    if not _is_integer_scalar(field):
        return False
    return int(field.values.min(initial=0)) < -(2**31) or int(field.values.max(initial=0)) >= 2**31


def needs_other_types(field: Field) -> bool:
    """Return whether Blender, which takes no matrices, doubles or 64-bit integers, lacks a type for it."""
    return _is_tensor(field) or _has_large_integers(field)


def _identifiers(labels: list[str]) -> list[str]:
    """Return a different identifier for each label. A label that already is one has first choice."""
    plain = [re.sub(r"^(?=\d)|\W", "_", label, flags=re.ASCII) for label in labels]
    found = {}
    taken = set(_RESERVED)
    for k in sorted(range(len(labels)), key=lambda k: plain[k] != labels[k] or labels[k] in _RESERVED):
        choices = itertools.chain([plain[k]], (f"{plain[k]}_{number}" for number in itertools.count(2)))
        found[k] = next(choice for choice in choices if choice not in taken)
        taken.add(found[k])
    return [found[k] for k in range(len(labels))]


def columns_of(fields: Fields) -> list[Column]:
    """Return a column for each field, but three for a tensor `t`: its rows `t_x`, `t_y` and `t_z`."""
    whole = []
    rows = []
    for name, field in (fields.points | fields.cells).items():
        is_on_points = name in fields.points
        if _is_tensor(field):
            for k, axis in enumerate("xyz"):
                rows.append((f"{name}_{axis}", Field(field.values[..., k, :], field.moves), is_on_points))
        else:
            whole.append((name, field, is_on_points))
    parts = whole + rows  # Of two equal labels, the user's own keeps its name.
    identifiers = _identifiers([label for label, _, _ in parts])
    return [Column(identifier, *part) for identifier, part in zip(identifiers, parts, strict=True)]


def _type_of(field: Field) -> tuple[Sdf.ValueTypeName, type]:
    """Return the primvar's type in USD and in NumPy. Blender's importer takes all four."""
    names = Sdf.ValueTypeNames
    if _is_integer_scalar(field) and not _has_large_integers(field):
        return names.IntArray, np.int32
    by_shape = {(): names.FloatArray, (2,): names.Float2Array, (3,): names.Float3Array}
    return by_shape[field.at(0).shape[1:]], np.float32


def _set_values(attribute: Usd.Attribute, field: Field, rows: Any, dtype: type) -> None:
    array_type = attribute.GetTypeName().type.pythonClass
    samples = enumerate(field.values) if field.moves else [(Usd.TimeCode.Default(), field.values)]
    for time, values in samples:
        attribute.Set(array_type.FromNumpy(np.array(values[rows], dtype, order="C")), time)


def write_column(shape: UsdGeom.Gprim, column: Column, rows: Any) -> None:
    """Write the column's values at `rows`, which index the mesh's vertices or elements."""
    field = column.field
    kind, dtype = _type_of(field)
    interpolation = "vertex" if column.is_on_points else "uniform"
    attribute = UsdGeom.PrimvarsAPI(shape).CreatePrimvar(column.identifier, kind, interpolation).GetAttr()
    if column.label != column.identifier:
        attribute.SetDisplayName(column.label)
    _set_values(attribute, field, rows, dtype)

    if _has_large_integers(field):
        # The primvar has rounded them. This is no primvar, so Blender passes over it without complaint.
        is_unsigned = field.values.dtype.kind == "u"
        kind = Sdf.ValueTypeNames.UInt64Array if is_unsigned else Sdf.ValueTypeNames.Int64Array
        exact = shape.GetPrim().CreateAttribute(f"exact:{column.identifier}", kind)
        _set_values(exact, field, rows, np.uint64 if is_unsigned else np.int64)
