"""From `simulate`'s flags of material and load to a model."""

from typing import Any

import numpy as np

from ..meshes import Mesh
from ..solver import Fabric, Model, cloth, soft_body

_OF_CLOTH = {"stretch", "bend", "fabric", "grain", "strain_limit", "sew"}
_OF_SOLIDS = {"young", "poisson"}


def _three_numbers(text: str, flag: str, wanted: str) -> np.ndarray:
    try:
        numbers = np.array([float(word) for word in text.split(",")])
        if len(numbers) == 3 and not np.isnan(numbers).any():
            return numbers
    except ValueError:
        pass
    raise ValueError(f"{flag} takes {wanted}, not {text!r}")


def _fabric(text: str) -> Fabric:
    if text[:1].isalpha() and "," not in text:
        return Fabric.preset(text)
    warp, weft, shear = _three_numbers(text, "--fabric", "WARP,WEFT,SHEAR or a preset's name").tolist()
    return Fabric(warp=warp, weft=weft, shear=shear)


def model_of(mesh: Mesh, pins: np.ndarray, material: dict[str, Any], rotation: np.ndarray) -> Model:
    """`material` has the flags that were given. A direction of the file is staged as `vector @ rotation`."""
    is_solid, options = len(mesh.cells) > 0, dict(material)
    if misplaced := options.keys() & (_OF_CLOTH if is_solid else _OF_SOLIDS):
        flag, kind = min(misplaced).replace("_", "-"), "a solid" if is_solid else "cloth"
        raise ValueError(f"--{flag} does not apply to {kind}, which this mesh is")
    if options.keys() >= {"fabric", "stretch"}:
        raise ValueError("--stretch does not go with --fabric, which has its own stiffnesses")

    def direction(text: str, flag: str, wanted: str) -> tuple[float, ...]:
        if not np.isfinite(vector := _three_numbers(text, flag, wanted)).all():
            raise ValueError(f"{flag} must be finite, not {text!r}")
        return tuple((vector @ rotation).tolist())

    pressure, wind, has_tethers = (options.pop(name, None) for name in ("pressure", "wind", "tethers"))
    wind = None if wind is None else direction(wind, "--wind", "X,Y,Z")
    if options.get("grain", "uv") != "uv":
        options["grain"] = direction(options["grain"], "--grain", "X,Y,Z or uv")
    if "fabric" in options:
        options["fabric"] = _fabric(options["fabric"])
    model = soft_body(mesh, pins=pins, **options) if is_solid else cloth(mesh, pins=pins, **options)
    if pressure is not None:
        model = model.with_pressure(pressure)
    if wind is not None:
        model = model.with_wind(wind)
    return model.with_tethers() if has_tethers else model
