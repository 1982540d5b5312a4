"""Checks a user's stitches, and makes elements of them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.rows import index_rows
from ...runtime.devices import host_view
from ..elements.seam import Seams

# Under self-collision, a closed stitch is this share of the thickness long, so that its ends never touch.
_GAP_SHARE = 0.2


def numbers_within(values: ArrayLike, name: str, count: int, low: float, high: float) -> np.ndarray:
    """Return a number for each of `count` stitches. An error names the first that is out of range."""
    array = host_view(values, name).astype(float)
    if array.shape not in ((), (count,)):
        raise ValueError(f"{name} must be one number or {count}, not of shape {array.shape}")
    array = np.broadcast_to(array, count).copy()
    wrong = np.flatnonzero(~((array >= low) & (array <= high)))
    if len(wrong):
        raise ValueError(
            f"stitch {wrong[0]}: {name} must be from {low:.6g} to {high:.6g}, not {array[wrong[0]]}"
        )
    return array


def checked_stitches(
    source: Any, along: ArrayLike | None, num_particles: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a user's pairs, or rows of (vertex, start, end), as the `indices` and `along` of `Seams`."""
    table = index_rows(source, "stitches").table()
    if len(table) == 0:
        return np.empty((0, 3), np.int32), np.empty(0)
    width = table.shape[1]
    if along is None and width != 2:
        raise ValueError(f"a stitch joins 2 particles, not {width}; rows of (vertex, start, end) need along")
    if along is not None and width != 3:
        raise ValueError(f"along goes with rows of (vertex, start, end), and these have {width} particles")
    outside = np.argwhere((table < 0) | (table >= num_particles))
    if len(outside):
        row, column = outside[0]
        raise ValueError(
            f"stitch {row}, {table[row].tolist()}, points outside the mesh: "
            f"index {table[row, column]} is out of range (0 to {num_particles - 1})"
        )

    shares = numbers_within(0 if along is None else along, "along", len(table), 0, 1)
    start = np.where(shares == 1, table[:, -1], table[:, 1])
    end = np.where(shares == 0, table[:, 1], table[:, -1])
    to_itself = np.flatnonzero((table[:, 0] == start) | (table[:, 0] == end))
    if len(to_itself):
        row = to_itself[0]
        raise ValueError(
            f"stitch {row}, {table[row].tolist()}, has a particle twice, and so sews it to itself"
        )
    return np.column_stack([table[:, 0], start, end]), np.where(start == end, 0, shares)


def default_stiffness(rows: np.ndarray, of_particles: np.ndarray) -> np.ndarray:
    """Return a stiffness for each stitch, from that of the material around its softest particle."""
    at_ends = of_particles[rows]
    if not at_ends.any(axis=1).all():
        raise ValueError("a stitch between particles that are in no element needs a stiffness")
    return np.where(at_ends > 0, at_ends, np.inf).min(axis=1)


def new_stitches(
    rows: np.ndarray, along: np.ndarray, compliance: np.ndarray, duration: np.ndarray, angle: np.ndarray
) -> Seams:
    """Return stitches that start to close at time 0, from their lengths in the model's points."""
    return Seams(
        rows,
        compliance,
        duration,
        gap_share=_GAP_SHARE,
        along=along,
        angle=angle,
        start=np.zeros(len(rows)),
        opening=np.full(len(rows), np.nan),
    )
