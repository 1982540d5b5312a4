"""What a layout and a state from a file must be like before a kernel sees them. Numba checks no bounds."""

from typing import Any

import numpy as np

from ...arrays.arguments import real_number
from ...arrays.rows import node_indices
from ..contact.shapes import checked_rotation
from ..model.model import Model
from ..model.onsets import require_onsets
from ..running.layout import Layout
from ..running.plan import Plan
from ..state import Values, component_of


def check_layout(layout: Layout, model: Model) -> None:
    """Raise an error unless a plan can be made from these. The plan itself checks the colors."""
    if not isinstance(model, Model):
        raise ValueError("it has no model")
    if layout.fixed_pins is not None:
        fixed_pins = node_indices(layout.fixed_pins, "pins", may_repeat=True)
        if not np.isin(fixed_pins, model.pins).all():
            raise ValueError("its pins don't fit the model")
    if layout.onsets is not None:
        require_onsets(layout.onsets, model)
    if model.copy_numbers is not None or layout.frozen_copies:
        copies = model.copy_numbers
        if not (
            isinstance(copies, np.ndarray) and copies.shape == model.masses.shape and copies.dtype == "i4"
        ):
            raise ValueError("the list of copies does not fit the model")


def check_values(values: Values, plan: Plan[Any]) -> None:
    """Raise an error unless a plan, which was made from the same file, can safely load these values."""
    colliders = [f"colliders.{number}" for number in range(len(plan.settings.colliders))]
    # Other components may be absent, as when a collider's new size has brought contacts into the plan.
    for component in ("clock", "particles", *colliders):
        if component not in map(component_of, values):
            raise KeyError(component)
    plan.state.require_fit(values)

    for name, value in values.items():
        is_geometry = component_of(name) in ("clock", "particles", "contacts", *colliders)
        # A user's SignedDistance may have left any number among a collider's corrections.
        if is_geometry and not name.endswith("corrections") and not np.isfinite(value).all():
            raise ValueError(f"{name} is not finite")
    real_number(values["clock.last_step"], "last_step", zero=True)
    for collider in colliders:
        checked_rotation(values[f"{collider}.rotation"])
        checked_rotation(values[f"{collider}.goal_rotation"])
    if plan.contacts and "contacts.partners" in values:
        partners = values["contacts.partners"]
        if ((partners < -1) | (partners >= plan.contacts.num_points)).any():
            raise ValueError("the contacts have an index out of range")
