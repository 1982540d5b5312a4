"""The public `Coloring` class, and the functions by which the rest of colorsweep reads and makes one."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import one_of
from ..arrays.libraries import Library, library_of
from ..arrays.rows import frozen
from ..meshes.mesh import ITEM_KINDS, checked_labels
from ..runtime.devices import cuda_runtime, device_of, empty, to_host
from ..runtime.foreign import on_gpu
from ..runtime.kinds import Array
from .adopting import IndexGroups, colors_of_groups, quick_lower_bound
from .checking import valid_colors
from .files.contents import pack_records, unpack_arrays, unpack_provenance
from .files.storage import read_arrays, write_arrays
from .loads import load_ratio, meets
from .notebook import balance_as_html
from .problem import problem_of
from .record import ColorArrays, Provenance, build_arrays, trivial_bound

_NATIVE_LIBRARY = Library()  # NumPy on the host, and Numba on the GPU.


def _lent_copy(name: str, in_library: bool = False) -> Any:
    """Return a cached property that gives out a copy of the field `name` of a coloring's `ColorArrays`."""

    def get(self: "Coloring") -> Any:
        return self._library.array(self._lend(name)) if in_library else self._lend(name)

    return cached_property(get)


class Coloring:
    """A color for each item, and the items of each color.

    `Coloring(colors)` only groups an array of colors, on the host or on the GPU. `from_colors`
    and `from_groups` also check them. `colors`, `order`, `offsets`, `groups` and `overflow` are arrays
    of the library that the input came from; the rest are NumPy's. Only `labels` may be set, and an
    edit to an array is an error when the coloring is next used.

    Attributes:
        colors: int32 color of each item, or -1 in the overflow.
        order: int32 items sorted by color, ascending within a color or a cluster.
        offsets: int32; color k is `order[offsets[k]:offsets[k + 1]]`.
        overflow: int32 items that `max_colors` left in no group. They may conflict, and must run in turn.
        sizes, loads: The number of items of each color, and their total weight.
        lower_bound: No valid coloring has fewer colors than this.
        target: The ratio that balancing aimed for, or None.
        weights: Each item's cost, or None if all count alike.
        labels: Each item's name in its source, or None.
        clusters: Each item's cluster, or None. Items of one cluster may conflict, and must run in
            turn. Cluster j is `order[cluster_starts[j]:cluster_starts[j + 1]]`, and color k has
            clusters `cluster_offsets[k]` up to `cluster_offsets[k + 1]`.

    >>> coloring = Coloring([1, 0, 1, 0, 2])
    >>> coloring.order.tolist(), coloring.offsets.tolist(), coloring.ratio
    ([1, 3, 0, 2, 4], [0, 2, 4, 5], 2.0)
    """

    _arrays: ColorArrays
    _provenance: Provenance
    _labels: np.ndarray | None
    _library: Library  # The library whose arrays the user gets.
    _lent: dict[str, Array]  # The copies that the user has got, by their field of `_arrays`.

    def __init__(
        self, colors: Array, *, weights: ArrayLike | None = None, clusters: ArrayLike | None = None
    ) -> None:
        arrays = build_arrays(colors, weights, clusters)
        self._set_fields(arrays, Provenance(lower_bound=trivial_bound(arrays)), None, library_of(colors))

    def _set_fields(
        self, arrays: ColorArrays, provenance: Provenance, labels: np.ndarray | None, library: Library
    ) -> None:
        """Give a new object all of its fields. Every way of making a coloring ends here."""
        self._arrays = arrays
        self._provenance = provenance
        self._labels = labels
        self._library = library
        self._lent = {}

    @classmethod
    def _from_fields(
        cls, arrays: ColorArrays, provenance: Provenance, labels: np.ndarray | None, library: Library
    ) -> "Coloring":
        coloring = object.__new__(cls)
        coloring._set_fields(arrays, provenance, labels, library)
        return coloring

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "labels" and not name.startswith("_"):
            raise AttributeError(
                f"a Coloring's {name} can't be set, or its groups would not match; make a new one"
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields, without the copies that were lent. A copy of the coloring lends its own."""
        return {
            "arrays": unedited_arrays(self),
            "provenance": replace(self._provenance, effort=None, of_constraints=None, has_static=False),
            "labels": self._labels,
            "library": self._library,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_fields(**state)
        self.labels = state["labels"]  # A copied array is writable, and this makes it read-only again.

    def _lend(self, name: str) -> Any:
        """Return the user's copy of a field of `_arrays`, or None if the field is None.

        A read-only view would not do, since typed compiled code may refuse one. Nor would the array itself,
        since an edit must not reach a kernel.
        """
        if name not in self._lent:
            array = getattr(self._arrays, name)
            if array is None:
                return None
            self._lent[name] = cuda_runtime().duplicate(array) if on_gpu(array) else array.copy()
        return self._lent[name]

    @classmethod
    def from_colors(
        cls,
        source: Any,
        colors: Any,
        *,
        bending: bool = False,
        distance: int = 1,
        num_nodes: int | None = None,
        constraints: bool = False,
        static: Any = None,
    ) -> "Coloring":
        """Check someone else's colors, and return them as a Coloring, renumbered from 0 with no gaps.

        The arguments are as for `check`.

        Raises:
            ValueError: If they conflict.
        """
        problem = problem_of(source, constraints, static, num_nodes, bending, distance)
        checked, clusters = valid_colors(problem, unwrap_colors(colors))
        weights = None
        if isinstance(colors, Coloring):
            if is_limited(colors):  # Renumbering would break its fixed colors, so it stays as it is.
                provenance = replace(
                    colors._provenance, effort=None, of_constraints=bool(constraints), has_static=False
                )
                return colors._from_fields(colors._arrays, provenance, problem.labels, colors._library)
            weights = colors._arrays.weights
            colors = colors.colors
        provenance = Provenance(
            lower_bound=quick_lower_bound(problem, checked, clusters),
            of_constraints=bool(constraints),
            bending=bool(bending),
            distance=distance,
        )
        arrays = build_arrays(checked if clusters is None else checked[clusters], weights, clusters)
        return cls._from_fields(arrays, provenance, problem.labels, library_of(source, colors))

    @classmethod
    def from_groups(
        cls,
        source: Any,
        groups: Iterable[Any],
        *,
        bending: bool = False,
        distance: int = 1,
        num_nodes: int | None = None,
        constraints: bool = False,
        static: Any = None,
    ) -> "Coloring":
        """Check someone else's groups, and return them as a Coloring, as `from_colors` does for colors.

        A group holds one color's indices, or its labels if `source` is a NetworkX graph. Each item must be
        in exactly one group.

        The other arguments are as for `check`.
        """
        return cls.from_colors(
            source,
            colors_of_groups(source, groups),
            bending=bending,
            distance=distance,
            num_nodes=num_nodes,
            constraints=constraints,
            static=static,
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, of: str | None = None) -> "Coloring":
        """Read any file that the `check` command reads. This doesn't show that it suits your mesh.

        `of`, such as "edges", chooses among the colorings of a file that has several.
        """
        stored = read_arrays(path, of)
        try:
            arrays = unpack_arrays(stored)
            provenance = unpack_provenance(stored, arrays)
            # In a file that lists elements, the labels are those of the nodes, and not of the items.
            labels = None if "elements" in stored else checked_labels(stored.get("labels"), arrays.num_items)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from error
        return cls._from_fields(arrays, provenance, labels, _NATIVE_LIBRARY)

    def save(self, path: str | os.PathLike[str], *, of: str | None = None, bending: bool = False) -> None:
        """Write .npz, .json, .csv or .npy, whole or not at all. Only the first two keep everything.

        `of`, such as "edges", and `bending` tell `colorsweep check` what was colored.
        """
        what_was_colored: dict[str, Any] = {}
        if of is not None:
            what_was_colored["of"] = one_of(of, "of", ITEM_KINDS)
        if bending or self._provenance.bending:
            what_was_colored["bending"] = True
        if self._provenance.distance > 1:
            what_was_colored["distance"] = 2
        if self._provenance.static_vertices is not None:
            what_was_colored["pins"] = np.flatnonzero(self._provenance.static_vertices)
        write_arrays(path, arrays_to_save(self) | what_was_colored)

    @cached_property
    def colors(self) -> Array:
        """The int32 color of each item, or -1 in the overflow. In NumPy it is a read-only view."""
        colors = self._arrays.colors
        if self._library.name is None and isinstance(colors, np.ndarray):
            return frozen(colors)
        return self._library.array(self._lend("colors"))

    order: Array = _lent_copy("order", in_library=True)
    offsets: Array = _lent_copy("offsets", in_library=True)
    sizes: np.ndarray = _lent_copy("sizes")
    loads: np.ndarray = _lent_copy("loads")
    weights: np.ndarray | None = _lent_copy("weights")
    clusters: Any = _lent_copy("clusters")
    cluster_starts: Any = _lent_copy("cluster_starts")
    cluster_offsets: Any = _lent_copy("cluster_offsets")

    @cached_property
    def overflow(self) -> Array:
        """The int32 items that are in no group. It is empty unless `max_colors` left some out."""
        if self._arrays.overflow is not None:
            return self._library.array(self._lend("overflow"))
        return self._library.array(empty(0, np.int32, device_of(order=self._arrays.order)))

    @cached_property
    def groups(self) -> list[Array]:
        """Each color's items, as views of `order`."""
        order = self._lend("order")
        bounds = itertools.pairwise([0, *np.cumsum(self._arrays.sizes).tolist()])
        return IndexGroups(self._library.array(order[start:stop]) for start, stop in bounds)

    @property
    def labels(self) -> np.ndarray | None:
        """Each item's name in its source, or None."""
        return self._labels

    @labels.setter
    def labels(self, labels: ArrayLike | None) -> None:
        self._labels = checked_labels(labels, self._arrays.num_items)

    @property
    def num_colors(self) -> int:
        """The number of groups, which leaves out the overflow."""
        return self._arrays.num_colors

    @property
    def lower_bound(self) -> int:
        """The number of colors that no valid coloring can go below."""
        return self._provenance.lower_bound

    @property
    def target(self) -> float | None:
        """The ratio that balancing aimed for, or None."""
        return self._provenance.target

    @cached_property
    def loads_before(self) -> np.ndarray:
        """The load of each color before balancing."""
        loads_before = self._provenance.loads_before
        return (self._arrays.loads if loads_before is None else loads_before).copy()

    @property
    def ratio(self) -> float:
        """The load of the largest group over that of the smallest. Unused colors don't count."""
        return load_ratio(self._arrays.loads[self._arrays.sizes > 0])

    @property
    def balanced(self) -> bool:
        """Whether balancing met its target. It is True if there was no target."""
        return self.target is None or meets(self.ratio, self.target)

    def as_dict(self) -> dict[Any, int]:
        """Return the color of each label, or of each index, as NetworkX gives colorings."""
        names = range(self._arrays.num_items) if self.labels is None else self.labels.tolist()
        return dict(zip(names, to_host(self._arrays.colors).tolist(), strict=True))

    def __repr__(self) -> str:
        counts = f"{self._arrays.num_items} items, {self.num_colors} colors"
        if self._arrays.overflow is not None:
            counts += f", {len(self._arrays.overflow)} in the overflow"
        missed = "" if self.balanced else f" (target {self.target:g} missed)"
        return f"<Coloring: {counts}, ratio {self.ratio:.3f}{missed}>"

    def _repr_html_(self) -> str:
        """Return the chart that a notebook shows."""
        return balance_as_html(repr(self), self._arrays.loads)


# What follows is for colorsweep's own code. They are functions, so that the public class doesn't show them.


def new_coloring(
    arrays: ColorArrays,
    provenance: Provenance | None = None,
    labels: np.ndarray | None = None,
    library: Library = _NATIVE_LIBRARY,
) -> Coloring:
    """Return a Coloring of these records, unchecked. `labels` must be read-only, with a value an item."""
    if provenance is None:
        provenance = Provenance(lower_bound=trivial_bound(arrays))
    return Coloring._from_fields(arrays, provenance, labels, library)


def with_library(coloring: Coloring, library: Library) -> Coloring:
    """Return a twin of a coloring that gives out its arrays as those of `library`."""
    return new_coloring(coloring._arrays, coloring._provenance, coloring._labels, library)


def output_library(coloring: Coloring) -> Library:
    """Return the library whose arrays a coloring gives out."""
    return coloring._library


def provenance_of(coloring: Coloring) -> Provenance:
    """Return what a coloring remembers of how it was made."""
    return coloring._provenance


def arrays_of(coloring: Coloring) -> ColorArrays:
    """Return a coloring's own arrays, which must not be written to or given to the user."""
    return coloring._arrays


def unedited_arrays(coloring: Coloring, wait: bool = True) -> ColorArrays:
    """Return a coloring's own arrays, or raise ValueError if the user has edited a copy that it lent.

    Comparing arrays on the GPU takes a wait for it. With `wait=False` those are not compared.
    """
    for name, lent in list(coloring._lent.items()):
        original = getattr(coloring._arrays, name)
        if on_gpu(original):
            if not wait:
                continue
            lent = to_host(lent)
            original = to_host(original)
        if not np.array_equal(lent, original):
            raise ValueError(f"this Coloring's {name} array was edited; edit a copy, and make a new Coloring")
    return coloring._arrays


def unwrap_colors(colors: Any) -> Any:
    """Return a user's colors as the checker takes them: a Coloring's unedited arrays, and others as is."""
    return unedited_arrays(colors) if isinstance(colors, Coloring) else colors


def is_limited(coloring: Coloring) -> bool:
    """Return whether a coloring has an overflow, fixed colors or a cap on the size of a group."""
    return (
        coloring._arrays.overflow is not None
        or coloring._provenance.fixed_items is not None
        or coloring._provenance.max_group_size is not None
    )


def arrays_to_save(coloring: Coloring) -> dict[str, Any]:
    """Return the named arrays and numbers that a file of this coloring holds."""
    return pack_records(unedited_arrays(coloring), coloring._provenance, coloring.labels)
