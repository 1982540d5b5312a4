"""The material libraries and textures that an OBJ file names. Only their names are read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from .source import Source
from .text import decoded

_LIBRARY = re.compile(r"mtllib[ \t]+([^\r\n]+)")
_TEXTURE = re.compile(r"(?:map_\w+|bump|disp|decal|norm|refl)[ \t]+([^\r\n]+)", re.IGNORECASE)


def _named_files(statement: re.Pattern[str], data: bytes, folder: Path) -> Iterator[Path]:
    """A statement may have options or several names, and a name may have spaces, so each reading is tried."""
    for arguments in set(statement.findall(decoded(data))):
        words = arguments.replace("\\", "/").split()[-20:]
        names = {*words, *(" ".join(words[first:]) for first in range(len(words)))}
        yield from (folder / name for name in names if os.path.isfile(folder / name))


def referenced_files(source: Source) -> list[Path]:
    libraries = list(_named_files(_LIBRARY, source.data, source.path.parent))
    textures = [_named_files(_TEXTURE, library.read_bytes(), library.parent) for library in libraries]
    return libraries + [texture for found in textures for texture in found]
