"""A simulation as plain data on the host. A copy, a pickle and a checkpoint each hold one of these."""

from typing import NamedTuple

from ..model.model import Model
from ..settings import Settings
from ..state import Values
from .layout import Layout


class Snapshot(NamedTuple):
    """What a plan is made from, and the values of its declared state."""

    model: Model
    settings: Settings
    layout: Layout
    values: Values
