"""The other files that a mesh file draws on, such as USD layers and glTF buffers."""

import importlib
import warnings
from pathlib import Path

from .formats.source import Source

_MODULES = {
    suffix: module
    for module, suffixes in {
        "usd": ".usd .usda .usdc .usdz",
        "gltf": ".gltf .glb",
        "obj_materials": ".obj",
        "abaqus": ".inp",
        "tetgen": ".node .ele",
        "libraries": ".xdmf .xmf .xml .dae",
    }.items()
    for suffix in suffixes.split()
}


def referenced_files(path: Path) -> list[Path]:
    """Return the files that `path` refers to, directly or not. A file that can't be read refers to none."""
    source = Source(path)
    if source.suffix not in _MODULES:
        return []
    reader = importlib.import_module(f".formats.{_MODULES[source.suffix]}", __package__)
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(reader.referenced_files(source))
    except (OSError, ValueError):  # Loading it will report this, before anything is written for it.
        return []
