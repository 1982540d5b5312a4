"""Making a model from `simulate`'s flags of material and load."""

from typing import Any

import numpy as np

from ..meshes import Mesh
from ..solver import Fabric, Model, cloth, soft_body
from .garments import Sewing
from .patterns import Pattern
from .wording import errors_in_flags

_ONLY_FOR_CLOTH = {"stretch", "bend", "fabric", "grain", "strain_limit"}
_ONLY_FOR_SOLIDS = {"young", "poisson", "order"}
# What these flags do depends on the mesh's true size.
PHYSICAL_CONSTANTS = "density", "stretch", "bend", "fabric", "young", "poisson", "pressure", "wind"


def _parse_three_numbers(text: str, flag: str, expected: str) -> np.ndarray:
    """Return the three numbers between a flag's commas. `expected` describes them in the error."""
    try:
        numbers = np.array([float(word) for word in text.split(",")])
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != 3 or np.isnan(numbers).any():
        raise ValueError(f"{flag} takes {expected}, not {text!r}")
    return numbers


def _parse_vector(text: str, flag: str, expected: str, rotation: np.ndarray) -> tuple[float, ...]:
    """Return a vector that is given along the file's axes, along the solver's."""
    vector = _parse_three_numbers(text, flag, expected)
    if not np.isfinite(vector).all():
        raise ValueError(f"{flag} must be finite, not {text!r}")
    return tuple((vector @ rotation).tolist())


def wind_of(material: dict[str, Any], rotation: np.ndarray) -> tuple[float, ...] | None:
    """Return the velocity that `--wind` gives, along the solver's axes, or None if it was not given."""
    return _parse_vector(material["wind"], "--wind", "X,Y,Z", rotation) if "wind" in material else None


def _parse_fabric(text: str) -> Fabric:
    """Return the preset that `--fabric` names, or the weave whose stiffnesses it lists."""
    if text[:1].isalpha() and "," not in text:
        return Fabric.preset(text)
    warp, weft, shear = _parse_three_numbers(text, "--fabric", "WARP,WEFT,SHEAR or a preset's name").tolist()
    return Fabric(warp=warp, weft=weft, shear=shear)


def _check_flags(material: dict[str, Any], is_solid: bool) -> None:
    """Refuse flags that don't apply to this kind of mesh, or that don't go together."""
    misplaced = material.keys() & (_ONLY_FOR_CLOTH if is_solid else _ONLY_FOR_SOLIDS)
    if misplaced:
        flag = min(misplaced).replace("_", "-")
        kind = "a solid" if is_solid else "cloth"
        raise ValueError(f"--{flag} does not apply to {kind}, which this mesh is")
    if "fabric" in material and "stretch" in material:
        raise ValueError("--stretch does not go with --fabric, which has its own stiffnesses")


def _make_cloth(
    mesh: Mesh, pins: np.ndarray, options: dict[str, Any], sewing: Sewing | None, pattern: Pattern | None
) -> Model:
    """Return cloth that is cut from the pattern and has the stitches. `options` are arguments of `cloth`."""
    options = dict(options)
    if pattern:
        options["pattern"] = pattern.meters * mesh.uvs
        if "fabric" in options:
            options.setdefault("grain", pattern.grain)
    if sewing and sewing.sews_lines:
        options["sew"] = sewing.seconds
    model = cloth(mesh, pins=pins, **options)
    if sewing and len(sewing.table.rows):
        model = model.with_seams(sewing.table.rows, sewing.seconds, along=sewing.table.along)
    return model


def make_model(
    mesh: Mesh,
    pins: np.ndarray,
    material: dict[str, Any],
    rotation: np.ndarray,
    sewing: Sewing | None,
    pattern: Pattern | None,
) -> Model:
    """Return a soft body if the mesh has cells, and cloth if not.

    Args:
        mesh: The mesh in the solver's coordinates.
        material: The flags that were given, under names such as "strain_limit".
        rotation: Turns a direction of the file into the solver's, as `direction @ rotation`.
    """
    is_solid = len(mesh.cells) > 0
    _check_flags(material, is_solid)

    # Three flags add to a model. The rest are arguments of its maker.
    options = dict(material)
    pressure = options.pop("pressure", None)
    options.pop("wind", None)
    has_tethers = options.pop("tethers", False)
    wind = wind_of(material, rotation)
    if "grain" in options and options["grain"] != "uv":
        options["grain"] = _parse_vector(options["grain"], "--grain", "X,Y,Z or uv", rotation)
    if "fabric" in options:
        options["fabric"] = _parse_fabric(options["fabric"])

    with errors_in_flags():
        if is_solid:
            model = soft_body(mesh, pins=pins, **options)
        else:
            model = _make_cloth(mesh, pins, options, sewing, pattern)
    if pressure is not None:
        model = model.with_pressure(pressure)
    if wind is not None:
        model = model.with_wind(wind)
    if has_tethers:
        model = model.with_tethers()
    return model
