"""A stand-in for `warp.utils`: its names, in-place outputs, return values and exception types."""

from .builders import color_builder
from .coloring import (
    GraphColoringAlgorithm,
    graph_coloring_assign,
    graph_coloring_balance,
    graph_coloring_get_groups,
)
from .memory import AllocatorRmm
from .primitives import (
    array_cast,
    array_inner,
    array_scan,
    array_scan_temp_storage_size,
    array_sum,
    create_warp_function,
    map,
    radix_sort_pairs,
    runlength_encode,
    segmented_sort_pairs,
)

__all__ = [
    "AllocatorRmm",
    "GraphColoringAlgorithm",
    "array_cast",
    "array_inner",
    "array_scan",
    "array_scan_temp_storage_size",
    "array_sum",
    "color_builder",
    "create_warp_function",
    "graph_coloring_assign",
    "graph_coloring_balance",
    "graph_coloring_get_groups",
    "map",
    "radix_sort_pairs",
    "runlength_encode",
    "segmented_sort_pairs",
]
