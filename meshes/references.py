"""The other files that a mesh file draws on, such as USD layers and glTF buffers."""

import warnings
from pathlib import Path

from .files import reading_module
from .formats.source import Source


def referenced_files(path: Path) -> list[Path]:
    """Return the files that `path` refers to, directly or not. A file that can't be read refers to none."""
    source = Source(path)
    finder = getattr(reading_module(source.suffix), "referenced_files", None)
    if finder is None:  # Most formats can't refer to another file.
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(finder(source))
    except (OSError, ValueError):  # Loading it will report this, before anything is written for it.
        return []
