"""Reading and writing texture coordinates, and writing fields, as USD's primvars."""

import re
from typing import NamedTuple

import numpy as np
from pxr import Sdf, Usd, UsdGeom, Vt

from ..fields import Field, Fields
from .cursor import Cursor
from .parsed_numbers import Numbers
from .textures import uv_values

# Renderers give these a meaning of their own, and USD refuses the last.
_RESERVED = {"st", "normals", "widths", "points", "velocities", "displayColor", "displayOpacity", "indices"}


def _uv_primvar(prim: Usd.Prim) -> UsdGeom.Primvar | None:
    """Return the prim's primvar `st`, or else its first of 2-D texture coordinates, or else None."""
    primvars = UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithAuthoredValues()
    for primvar in primvars:
        if primvar.GetPrimvarName() == "st":
            return primvar
    for primvar in primvars:
        if str(primvar.GetTypeName()).startswith("texCoord2"):
            return primvar
    return None


def _value_of_corner(interpolation: str, lengths: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return the index of each corner's value in a primvar that has this interpolation."""
    if interpolation == "faceVarying":
        return np.arange(len(nodes))
    if interpolation == "uniform":
        return np.repeat(np.arange(len(lengths)), lengths)
    if interpolation == "constant":
        return np.zeros_like(nodes)
    return nodes  # Both "vertex" and "varying" have a value for each point.


def read_uvs(
    prim: Usd.Prim, time: Usd.TimeCode, lengths: np.ndarray, nodes: np.ndarray, cursor: Cursor
) -> np.ndarray | None:
    """Return a (u, v) for each corner of a Mesh prim, or None if it has no texture coordinates.

    Args:
        lengths: The number of corners of each face.
        nodes: The vertex at each corner, face by face.
        cursor: Reports what is wrong with the file.
    """
    primvar = _uv_primvar(prim)
    if primvar is None or not len(nodes):
        return None
    path = primvar.GetAttr().GetPath()
    values = np.asarray(primvar.Get(time))
    if values.ndim != 2 or values.shape[1] not in (2, 3):
        cursor.fail(f"{path} is not an array of pairs")
    values = uv_values(Numbers(values[:, :2], None, cursor))
    if primvar.IsIndexed():
        indices = np.asarray(primvar.GetIndices(time), np.int64)
        if ((indices < 0) | (indices >= len(values))).any():
            cursor.fail(f"an index of {path} is out of range")
        values = values[indices]

    interpolation = primvar.GetInterpolation()
    rows = _value_of_corner(interpolation, lengths, nodes)
    needed = rows.max() + 1
    if len(values) < needed or (interpolation == "faceVarying" and len(values) != needed):
        cursor.fail(f"{path} has {len(values):,} values, and needs {needed:,}")
    return values[rows]


def write_uvs(shape: UsdGeom.Mesh, uvs: np.ndarray) -> None:
    """Write a (u, v) for each corner as the primvar `st`."""
    primvar = UsdGeom.PrimvarsAPI(shape).CreatePrimvar(
        "st", Sdf.ValueTypeNames.TexCoord2fArray, "faceVarying"
    )
    primvar.Set(Vt.Vec2fArray.FromNumpy(uvs.astype(np.float32)))


class Column(NamedTuple):
    """A field, or one row of a field of tensors, that becomes one primvar."""

    identifier: str  # The primvar's name, which USD allows only letters, digits and underscores.
    label: str  # Its name for people.
    field: Field
    is_on_points: bool


def _is_tensor(field: Field) -> bool:
    """Return whether each of the field's values is a 3 x 3 matrix."""
    return field.at(0).shape[1:] == (3, 3)


def _is_integer_scalar(field: Field) -> bool:
    """Return whether each of the field's values is one integer or boolean."""
    return field.at(0).ndim == 1 and field.values.dtype.kind != "f"


def _has_large_integers(field: Field) -> bool:
    """Return whether the field is of integer scalars, some of which don't fit in an int32."""
    if not _is_integer_scalar(field):
        return False
    int32 = np.iinfo(np.int32)
    return int(field.values.min(initial=0)) < int32.min or int(field.values.max(initial=0)) > int32.max


def needs_other_types(field: Field) -> bool:
    """Return whether Blender, which takes no matrices, doubles or 64-bit integers, lacks a type for it."""
    return _is_tensor(field) or _has_large_integers(field)


def _as_identifier(label: str) -> str:
    """Return the label with an underscore for each character that USD refuses, and before a leading digit."""
    return re.sub(r"^(?=\d)|\W", "_", label, flags=re.ASCII)


def _unique_identifiers(labels: list[str]) -> list[str]:
    """Return a different identifier for each label. A label that already is one has first choice."""

    def must_change(index: int) -> bool:
        return _as_identifier(labels[index]) != labels[index] or labels[index] in _RESERVED

    identifiers = [""] * len(labels)
    taken = set(_RESERVED)
    for index in sorted(range(len(labels)), key=must_change):
        stem = _as_identifier(labels[index])
        identifier = stem
        number = 2
        while identifier in taken:
            identifier = f"{stem}_{number}"
            number += 1
        identifiers[index] = identifier
        taken.add(identifier)
    return identifiers


def columns_of(fields: Fields) -> list[Column]:
    """Return a column for each field, but three for a tensor `t`: its rows `t_x`, `t_y` and `t_z`."""
    whole_fields = []
    tensor_rows = []
    for name, field in (fields.points | fields.cells).items():
        column = Column(identifier="", label=name, field=field, is_on_points=name in fields.points)
        if _is_tensor(field):
            for index, axis in enumerate("xyz"):
                row = Field(field.values[..., index, :], field.moves)
                tensor_rows.append(column._replace(label=f"{name}_{axis}", field=row))
        else:
            whole_fields.append(column)

    columns = whole_fields + tensor_rows  # Of two equal labels, the user's own keeps its name.
    identifiers = _unique_identifiers([column.label for column in columns])
    return [column._replace(identifier=name) for column, name in zip(columns, identifiers, strict=True)]


def _type_of(field: Field) -> tuple[Sdf.ValueTypeName, type]:
    """Return the primvar's type in USD and in NumPy. Blender's importer takes all four."""
    names = Sdf.ValueTypeNames
    if _is_integer_scalar(field) and not _has_large_integers(field):
        return names.IntArray, np.int32
    by_shape = {(): names.FloatArray, (2,): names.Float2Array, (3,): names.Float3Array}
    return by_shape[field.at(0).shape[1:]], np.float32


def _set_values(attribute: Usd.Attribute, field: Field, rows: np.ndarray | slice, dtype: type) -> None:
    """Set the attribute to the field's `rows`, with a time sample for each frame if the field moves."""
    array_type = attribute.GetTypeName().type.pythonClass
    samples = enumerate(field.values) if field.moves else [(Usd.TimeCode.Default(), field.values)]
    for time, values in samples:
        attribute.Set(array_type.FromNumpy(np.array(values[rows], dtype, order="C")), time)


def write_column(shape: UsdGeom.Gprim, column: Column, rows: np.ndarray | slice) -> None:
    """Write the column's values at `rows`, which index the mesh's vertices or elements."""
    field = column.field
    usd_type, dtype = _type_of(field)
    interpolation = "vertex" if column.is_on_points else "uniform"
    attribute = UsdGeom.PrimvarsAPI(shape).CreatePrimvar(column.identifier, usd_type, interpolation).GetAttr()
    if column.label != column.identifier:
        attribute.SetDisplayName(column.label)
    _set_values(attribute, field, rows, dtype)

    if _has_large_integers(field):
        # The primvar has rounded them to floats, so an attribute keeps them exactly. Since that is not a
        # primvar, Blender passes over it without complaint.
        is_unsigned = field.values.dtype.kind == "u"
        exact_type = Sdf.ValueTypeNames.UInt64Array if is_unsigned else Sdf.ValueTypeNames.Int64Array
        exact = shape.GetPrim().CreateAttribute(f"exact:{column.identifier}", exact_type)
        _set_values(exact, field, rows, np.uint64 if is_unsigned else np.int64)
