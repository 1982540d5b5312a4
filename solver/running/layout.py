"""The choices that one plan hands on to the next, and the model that a plan's kernels are laid out for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..elements.kind import Elements, merged
from ..model.changes import replaced
from ..model.model import Model
from ..model.onsets import with_onsets
from ..settings import Settings, SubstepSettings


@dataclass(frozen=True, eq=False)
class Layout:
    """What a plan is made from beside the model and the settings. It depends on the run's history.

    Attributes:
        colors: The colors to sweep in, or None to color afresh. They are the user's, or are carried over
            from an earlier model, since a sweep in a new order would make the whole model twitch.
        fixed_pins: The pins that the numbering and the colors rely on, or None for all of the model's. Any
            other pin is a late pin, which can be let go without a new plan.
        frozen_copies: The copies that have blown up, and are left out of the solve.
        onsets: When the seams that were added to the running simulation start to close, and from what
            lengths, as `model/onsets.py` has them. It is None if there are no such seams.
    """

    colors: Any = None
    fixed_pins: np.ndarray | None = None
    frozen_copies: tuple[int, ...] = ()
    onsets: np.ndarray | None = None


def solved_parts(model: Model, settings: Settings) -> tuple[Elements, ...]:
    """Return a model's parts as a solver takes them. A few slivers must not decide its count of substeps."""
    if not (isinstance(settings, SubstepSettings) and settings.substeps == "auto"):
        return tuple(model.parts)
    return tuple(model.structure.with_soft_slivers.get(part, part) for part in model.parts)


def _is_live(model: Model, layout: Layout) -> np.ndarray:
    assert model.copy_numbers is not None
    return ~np.isin(model.copy_numbers, layout.frozen_copies)


def without_frozen(parts: Sequence[Elements], model: Model, layout: Layout) -> tuple[Elements, ...]:
    """Return some of a model's parts without the elements of its frozen copies."""
    if not layout.frozen_copies:
        return tuple(parts)
    is_live = _is_live(model, layout)
    return merged(part.taking(is_live[part.indices].all(axis=1)) for part in parts)


def model_to_solve(model: Model, settings: Settings, layout: Layout) -> Model:
    """Return the user's model as the kernels take it.

    Its seams know when they were added, its elements leave room for self-collision, its pins are only the
    fixed ones, and its frozen copies have neither mass nor elements.
    """
    changes: dict[str, Any] = {}
    parts = solved_parts(model, settings)
    if layout.onsets is not None:
        parts = with_onsets(parts, layout.onsets)
    if settings.thickness:
        parts = tuple(part.with_thickness(settings.thickness) for part in parts)
    if layout.frozen_copies:
        parts = without_frozen(parts, model, layout)
        changes["masses"] = model.masses * _is_live(model, layout)
    if parts != model.parts:
        changes["parts"] = parts
    if layout.fixed_pins is not None:
        changes["pins"] = layout.fixed_pins
    return replaced(model, **changes) if changes else model
