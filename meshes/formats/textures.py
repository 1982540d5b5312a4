"""Texture coordinates as files give them. They are an extra, so broken ones never make a file fail."""

import contextlib
from collections.abc import Iterator

import numpy as np

from .cursor import Numbers
from .source import Source


@contextlib.contextmanager
def optional_uvs(source: Source) -> Iterator[None]:
    """An error ends the block, and becomes a warning."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = str(error).removeprefix(str(source.path)).lstrip(":, ")
        source.warn(f"its texture coordinates are broken, and are left out ({cause})")


def uv_values(numbers: Numbers) -> np.ndarray:
    """Like `reals`, but NaN may stand for none."""
    with np.errstate(invalid="ignore"):  # A signaling NaN.
        values = numbers.values.astype(float)
    if numbers.offsets is not None and (hard := np.isnan(values)).any():
        values[hard] = numbers[hard]._parsed("texture coordinate")
    numbers.refuse(np.isinf(values), "texture coordinate {} is not finite")
    return values


def joined(parts: list[tuple[int, np.ndarray | None]]) -> np.ndarray | None:
    """The UVs of parts of a mesh, each given with its count of rows. Parts with none get NaN."""
    if all(uvs is None for _, uvs in parts):
        return None
    return np.concatenate([np.full((count, 2), np.nan) if uvs is None else uvs for count, uvs in parts])
