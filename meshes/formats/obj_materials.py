"""Finding the material libraries and the textures that an OBJ file names. Only their names are read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from .source import Source
from .text import decoded

_LIBRARY_STATEMENT = re.compile(r"mtllib[ \t]+([^\r\n]+)")
_TEXTURE_STATEMENT = re.compile(r"(?:map_\w+|bump|disp|decal|norm|refl)[ \t]+([^\r\n]+)", re.IGNORECASE)
# Only a statement's last words are tried, so that a very long line stays cheap.
_MAX_WORDS = 20


def _named_files(statement: re.Pattern[str], data: bytes, folder: Path) -> Iterator[Path]:
    """Yield the existing files that the statements of one kind in `data` name, relative to `folder`.

    A statement may have options or several names, and a name may have spaces. So each word is tried as a
    name, and so is the rest of the line from each word on.
    """
    for arguments in set(statement.findall(decoded(data))):
        words = arguments.replace("\\", "/").split()[-_MAX_WORDS:]
        line_endings = [" ".join(words[first:]) for first in range(len(words))]
        for name in {*words, *line_endings}:
            if os.path.isfile(folder / name):
                yield folder / name


def referenced_files(source: Source) -> list[Path]:
    """Return the material libraries that the file names, and then the textures that those name."""
    libraries = list(_named_files(_LIBRARY_STATEMENT, source.data, source.path.parent))
    textures: list[Path] = []
    for library in libraries:
        textures.extend(_named_files(_TEXTURE_STATEMENT, library.read_bytes(), library.parent))
    return libraries + textures
