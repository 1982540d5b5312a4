"""Texture coordinates as files give them. They are an extra, so broken ones never make a file fail."""

import contextlib
from collections.abc import Iterator

import numpy as np

from .parsed_numbers import Numbers
from .source import Source


@contextlib.contextmanager
def optional_uvs(source: Source) -> Iterator[None]:
    """Guard a block that reads texture coordinates: an error ends the block, and becomes a warning."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = str(error).removeprefix(str(source.path)).lstrip(":, ")
        source.warn(f"its texture coordinates are broken, and are left out ({cause})")


def uv_values(numbers: Numbers) -> np.ndarray:
    """Return texture coordinates as float64. Infinities are refused, but NaN may stand for none."""
    values = numbers.floats("texture coordinate")
    numbers.refuse(np.isinf(values), "texture coordinate {} is not finite")
    return values


def joined_uvs(parts: list[tuple[int, np.ndarray | None]]) -> np.ndarray | None:
    """Concatenate the UVs of the parts of a mesh, or return None if no part has any.

    Each part is its count of rows, and its (count, 2) UVs or None. A part with none gets rows of NaN.
    """
    if all(uvs is None for _, uvs in parts):
        return None
    return np.concatenate([np.full((count, 2), np.nan) if uvs is None else uvs for count, uvs in parts])
