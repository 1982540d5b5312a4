"""A coloring's records as the named arrays of a file, and back."""

from typing import Any

import numpy as np

from ...arrays.arguments import whole_number
from ...arrays.rows import node_indices
from ...runtime.devices import to_host
from ..record import ColorArrays, Provenance, build_arrays, build_arrays_with_overflow, trivial_bound


def pack_records(arrays: ColorArrays, provenance: Provenance, labels: np.ndarray | None) -> dict[str, Any]:
    """Return the named values to save, in the file's order. Those that are None are left out."""
    contents = {
        "colors": to_host(arrays.colors),
        "order": to_host(arrays.order),
        "offsets": to_host(arrays.offsets),
        "lower_bound": provenance.lower_bound,
        "loads_before": arrays.loads if provenance.loads_before is None else provenance.loads_before,
        "target": provenance.target,
        "labels": labels,
        "weights": arrays.weights,
        "clusters": arrays.clusters,
        "cluster_starts": arrays.cluster_starts,
        "cluster_offsets": arrays.cluster_offsets,
        "overflow": arrays.overflow,
        "fixed": provenance.fixed_items,
        "max_group_size": provenance.max_group_size,
    }
    return {name: value for name, value in contents.items() if value is not None}


def unpack_arrays(stored: dict[str, np.ndarray]) -> ColorArrays:
    """Group the colors of a file. The groups are built again, since not every format holds them."""
    build = build_arrays_with_overflow if "overflow" in stored else build_arrays
    return build(stored["colors"], stored.get("weights"), stored.get("clusters"))


def unpack_provenance(stored: dict[str, np.ndarray], arrays: ColorArrays) -> Provenance:
    """Check what a file says of how its coloring was made. Whatever it doesn't say has its default."""
    fixed_items = None
    if "fixed" in stored:
        fixed_items = node_indices(stored["fixed"], "fixed", arrays.num_items)
    max_group_size = None
    if "max_group_size" in stored:
        max_group_size = whole_number(stored["max_group_size"].item(), "max_group_size", 1)
    distance = 1
    if "distance" in stored:
        distance = whole_number(stored["distance"].item(), "distance", 1, 2)
    # Giving each item of the overflow a color to itself is valid, so no true bound exceeds this.
    highest_bound = arrays.num_colors + len(stored.get("overflow", ()))
    lower_bound = int(stored.get("lower_bound", trivial_bound(arrays)))
    return Provenance(
        lower_bound=whole_number(lower_bound, "lower_bound", 0, highest_bound),
        target=float(stored["target"]) if "target" in stored else None,
        loads_before=stored.get("loads_before"),
        of_constraints=str(stored["of"]) != "vertices" if "of" in stored else None,
        bending=bool(np.any(stored.get("bending", False))),
        distance=distance,
        fixed_items=fixed_items,
        max_group_size=max_group_size,
    )
