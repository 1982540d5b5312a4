"""What a checkpoint holds."""

from typing import Any, NamedTuple

from ..running.snapshot import Snapshot
from ..settings import ImplicitSettings, Settings, SubstepSettings, VbdSettings

# The format takes in the names and shapes of the declared state, and the names and fields of the settings,
# the layout, the model, its elements and the colliders. A new field with a default is free, and so is a new
# component of the state. Any other change needs a new version, a migration, and new samples in tests/saved.
FORMAT_VERSION = 2

SETTINGS_TYPES: dict[str, type[Settings]] = {
    "XPBD": SubstepSettings,
    "VBD": VbdSettings,
    "Implicit": ImplicitSettings,
}
"""The solvers that a checkpoint can name, each with the type of its settings."""


class Checkpoint(NamedTuple):
    """The contents of a file.

    Attributes:
        solver: One of the names in `SETTINGS_TYPES`.
        attributes: What the user had set on the simulation, by name.
        record: What the program that wrote it wants back on resuming, or None.
    """

    solver: str
    snapshot: Snapshot
    attributes: dict[str, Any]
    record: Any
