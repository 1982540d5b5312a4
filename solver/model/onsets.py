"""When each of a running simulation's seams starts to close.

That depends on the run and not on the model, which another simulation may take from time 0. So the *onsets*
are a table of their own, with a row for each stitch and each seam hinge of the model's parts in turn. A row
has the `start` and the `opening` of `Seams`.
"""

import dataclasses
from collections.abc import Hashable, Iterable

import numpy as np

from ..elements.kind import Elements
from ..elements.seam import Seams
from ..elements.seam_hinge import SeamHinges
from .model import Model

_FROM_THE_BEGINNING = 0.0, np.nan


def _closing(parts: Iterable[Elements]) -> list[Seams | SeamHinges]:
    return [part for part in parts if isinstance(part, Seams | SeamHinges)]


def _identities(model: Model) -> list[Hashable]:
    """Return what each row of the model's onsets is known by in another model: the points that it joins."""
    tables = [
        np.column_stack([part.indices, part.along]) if isinstance(part, Seams) else part.indices
        for part in _closing(model.parts)
    ]
    return [tuple(row) for table in tables for row in table.tolist()]


def carried_onsets(
    old: Model, old_onsets: np.ndarray | None, new: Model, time: float, positions: np.ndarray
) -> np.ndarray | None:
    """Return the onsets of a model that takes another's place at `time`, or None if none is late.

    What both models have goes on as it was. What is new starts at that time, from those `positions`.
    """
    old_identities = _identities(old)
    old_rows = [_FROM_THE_BEGINNING] * len(old_identities) if old_onsets is None else old_onsets.tolist()
    known = dict(zip(old_identities, old_rows, strict=True))
    openings = [
        opening
        for part in _closing(new.parts)
        for opening in (
            part.lengths(positions) if isinstance(part, Seams) else np.full(len(part.start), np.nan)
        )
    ]
    rows = [
        known.get(each, (time, opening)) for each, opening in zip(_identities(new), openings, strict=True)
    ]
    onsets = np.array(rows, float).reshape(-1, 2)
    is_any_late = onsets[:, 0].any() or not np.isnan(onsets[:, 1]).all()
    return onsets if is_any_late else None


def with_onsets(parts: Iterable[Elements], onsets: np.ndarray) -> tuple[Elements, ...]:
    """Return a model's parts, with their seams closing as `onsets` says."""
    timed = []
    for part in parts:
        if isinstance(part, Seams | SeamHinges):
            own, onsets = np.split(onsets, [len(part.indices)])
            part = dataclasses.replace(part, start=own[:, 0])
            if isinstance(part, Seams):
                part = dataclasses.replace(part, opening=own[:, 1])
        timed.append(part)
    return tuple(timed)


def require_onsets(onsets: np.ndarray, model: Model) -> None:
    """Raise ValueError unless these, which come from a file, are onsets of the model."""
    count = sum(len(part.indices) for part in _closing(model.parts))
    if not (
        isinstance(onsets, np.ndarray) and onsets.shape == (count, 2) and np.isfinite(onsets[:, 0]).all()
    ):
        raise ValueError("the times of its seams don't fit the model")
