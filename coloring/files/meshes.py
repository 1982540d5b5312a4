"""Read the colors in a PLY or VTU file, as `plots.save_colored_mesh` or another program wrote them."""

from typing import Any

import numpy as np

from ...meshes.formats.ply import ply_contents
from ...meshes.formats.source import Source
from ...meshes.formats.vtu import Document, named
from ...meshes.mesh import ITEM_KINDS
from .text import ITEM_KINDS_BY_NAME

# Our name for each array with a value an item, and its name in a mesh file.
_ATTRIBUTES = {"colors": "color", "clusters": "cluster"}
# The whole numbers that hold for a whole file.
_SETTINGS = ("format_version", "bending", "weld")


def read_ply_colors(source: Source) -> dict[str, np.ndarray]:
    """Return the arrays of a PLY file's first kind of item that has colors, and the file's settings."""
    elements, comments = ply_contents(source)
    colored = [each for each in elements if each.name in ITEM_KINDS_BY_NAME and "color" in each.values]
    if not colored:
        source.fail("no element has an integer property called color")
    element = colored[0]
    arrays = {}
    for our_name, name in _ATTRIBUTES.items():
        if name in element.values:
            arrays[our_name] = element.values[name].integers(name)
    for comment in comments:
        match comment.split():
            case ["colorsweep", setting, value] if setting in _SETTINGS and value.isdecimal():
                arrays[setting] = np.array(int(value))
    arrays["of"] = np.array(ITEM_KINDS_BY_NAME[element.name])
    return arrays


def _read_vtu_settings(source: Source, document: Document) -> dict[str, Any]:
    """Return the settings in a VTU file's field data. It stores `of` as an index into ITEM_KINDS."""
    settings: dict[str, Any] = {}
    for name in (*_SETTINGS, "of"):
        path = named("*/FieldData", name)
        if document.root.find(path) is not None:
            settings[name] = document.numbers(document.root, path, 1).integers(name)[0]
    if "of" in settings:
        if not 0 <= settings["of"] < len(ITEM_KINDS):
            source.fail(f"its field 'of' must be from 0 to {len(ITEM_KINDS) - 1}")
        settings["of"] = np.array(ITEM_KINDS[settings["of"]])
    return settings


def read_vtu_colors(source: Source) -> dict[str, np.ndarray]:
    """Return the colors of a VTU file's points, or else those of its cells, and the file's settings."""
    document = Document(source)
    arrays = _read_vtu_settings(source, document)
    pieces = document.pieces
    for section, count_name in (("PointData", "NumberOfPoints"), ("CellData", "NumberOfCells")):
        for our_name, name in _ATTRIBUTES.items():
            path = named(section, name)
            if pieces and pieces[0].find(path) is not None:
                parts = [document.numbers(piece, path, document.count(piece, count_name)) for piece in pieces]
                arrays[our_name] = np.concatenate([part.integers(name) for part in parts])
        if "colors" in arrays:
            return arrays
    source.fail("it has no point or cell array called color")
