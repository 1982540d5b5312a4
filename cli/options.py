"""The arguments and flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Device = StrEnum("Device", "cpu cuda")

FORMATS = "OBJ, PLY, OFF, STL, glTF, USD, Gmsh, VTK, Medit, TetGen, Matrix Market, DIMACS, edge lists, NumPy"
MeshFile = Annotated[Path, Argument(metavar="FILE", help=f"The mesh: {FORMATS}.")]
Weld = Annotated[
    str | None,
    Option(
        metavar="[TOLERANCE]",
        help="Merge vertices at one position, or this near in the file's units. This renumbers them.",
    ),
]
MaxNodes = Annotated[
    int | None,
    Option(
        metavar="N",
        min=0,
        max=2**31 - 1,
        help="Refuse a file with more nodes. By default that is 100 million, or fewer for a small file.",
    ),
]


def value_of(choice: StrEnum | None) -> str | None:
    """Return a flag's choice as a plain string, or None if the flag was not given."""
    return None if choice is None else choice.value
