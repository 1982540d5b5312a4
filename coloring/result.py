"""The Coloring class."""

import copy
import itertools
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import to_host
from ..arrays.arguments import integer_array, one_of, whole_number
from ..arrays.libraries import Library, library_of
from ..arrays.rows import frozen, node_indices
from ..meshes.mesh import ITEM_KINDS, checked_labels
from ..runtime.devices import cuda_runtime, device_of, empty, host_view
from ..runtime.foreign import is_a, on_gpu
from ..runtime.kinds import Array
from .checking import valid_colors
from .files.storage import read_arrays, write_arrays
from .groups import Groups, compact_numbers, group_by_color
from .loads import checked_weights, load_ratio, meets
from .problem import problem_of
from .serial.bounds import lower_bound
from .serial.clusters import problem_of_runs
from .serial.conflicts import conflicts_of
from .serial.efforts import EFFORTS

_STORED = ("colors", "order", "offsets", "weights", "clusters", "cluster_starts", "cluster_offsets")
_LIMITS = ("overflow", "fixed", "max_group_size")
_LENT = (*_STORED, "sizes", "loads", "overflow")


class _IndexGroups(list[Array]):
    """Tells `from_groups` that these are indices, and not a graph's labels."""


def _lent(name: str, in_library: bool = False) -> Any:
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

    lower_bound: int
    target: float | None
    labels: np.ndarray | None
    _weights: np.ndarray | None
    _host_offsets: np.ndarray | None = None
    _clusters: Any = None
    _cluster_starts: Any = None
    _cluster_offsets: Any = None
    _overflow: Any = None
    _fixed: Any = None  # Items.
    _max_group_size: int | None = None
    _of_constraints: bool | None = None
    _bending: bool = False  # What conflicted, for a report to count.
    _distance: int = 1
    _has_static: bool = False
    _effort: str | None = None

    def __init__(
        self, colors: Array, *, weights: ArrayLike | None = None, clusters: ArrayLike | None = None
    ) -> None:
        self._hold(group_by_color(integer_array(colors, "colors")), library_of(colors), weights)
        if clusters is not None:
            self._sort_clusters(host_view(integer_array(clusters, "clusters"), "clusters"))

    def _hold(self, groups: Groups, library: Library, weights: ArrayLike | None) -> "Coloring":
        self._colors, self._order, self._offsets, self._host_offsets = groups
        self._library, self._weights = library, checked_weights(weights, self._colors.size)
        self._lent: dict[str, Array] = {}
        return self._note(lower_bound=min(self._colors.size, 1), target=None, labels=None)

    @classmethod
    def _of_groups(cls, groups: Groups, weights: ArrayLike | None) -> "Coloring":
        return object.__new__(cls)._hold(groups, Library(), weights)

    @classmethod
    def _with_overflow(cls, colors: np.ndarray, weights: Any = None, clusters: Any = None) -> "Coloring":
        """Items of color -1 are the overflow."""
        if not (is_over := colors == -1).any():
            return cls(colors, weights=weights, clusters=clusters)
        if clusters is not None:
            raise ValueError("a coloring can't have both clusters and an overflow")
        new = cls(np.where(is_over, colors.max() + 1, colors), weights=weights)
        new._order, new._overflow = np.split(new._order, new._offsets[-2:-1])
        new._colors[is_over], new._offsets = -1, new._offsets[:-1]
        return new._note(_host_offsets=new._offsets)

    @property
    def _is_limited(self) -> bool:
        return any(getattr(self, f"_{name}") is not None for name in _LIMITS)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "labels":
            value = checked_labels(value, self._colors.size)
        elif not name.startswith("_"):
            raise AttributeError(
                f"a Coloring's {name} can't be set, or its groups would not match; make a new one"
            )
        super().__setattr__(name, value)

    def _lend(self, name: str) -> Any:
        """A copy. Typed compiled code may refuse a read-only array, and an edit must not reach a kernel."""
        if name not in self._lent and (own := getattr(self, f"_{name}")) is not None:
            self._lent[name] = cuda_runtime().duplicate(own) if on_gpu(own) else own.copy()
        return self._lent.get(name)

    def _unedited(self, wait: bool = True) -> "Coloring":
        """This coloring, if the arrays that it lent are unchanged. Those on a GPU take a `wait` to see."""
        for name, lent in list(self._lent.items()):
            own = getattr(self, f"_{name}")
            if on_gpu(own) and wait:
                lent, own = to_host(lent), to_host(own)
            if not on_gpu(own) and not np.array_equal(lent, own):
                raise ValueError(
                    f"this Coloring's {name} array was edited; edit a copy, and make a new Coloring"
                )
        return self

    def _note(self, **facts: Any) -> "Coloring":
        """This new coloring, with what its maker knows of it."""
        vars(self).update(facts)
        return self

    def _for(self, library: Library) -> "Coloring":
        """This new coloring, with its arrays given out as `library`'s."""
        return self._note(_library=library)

    def __getstate__(self) -> dict[str, Any]:
        """What was given out is made again."""
        derived = *_LENT, "groups", "_lent", "_sizes", "_loads", "_of_constraints", "_has_static", "_effort"
        return {name: value for name, value in vars(self._unedited()).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._note(
            _lent={}, **{f"_{name}" if name in _LENT else name: value for name, value in state.items()}
        )
        self.labels = self.labels

    def _sort_clusters(self, clusters: np.ndarray) -> None:
        colors = host_view(self._colors, "colors")
        if len(clusters) != len(colors):
            raise ValueError(f"there are {len(clusters)} cluster numbers for {len(colors)} items")
        clusters = compact_numbers(clusters, "cluster")
        cluster_colors = np.zeros(clusters.max(initial=-1) + 1, np.int32)
        cluster_colors[clusters] = colors
        if not np.array_equal(cluster_colors[clusters], colors):
            raise ValueError("the items of a cluster must all have one color")
        _, by_color, offsets, _ = group_by_color(cluster_colors)
        renumbered = np.empty_like(by_color)
        renumbered[by_color] = np.arange(len(by_color))
        clusters, self._order, starts, _ = group_by_color(renumbered[clusters])
        self._clusters, self._cluster_starts, self._cluster_offsets = clusters, starts, offsets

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
        """Someone else's colors, renumbered from 0 with no gaps. The arguments are as for `check`.

        Raises:
            ValueError: If they conflict.
        """
        problem, own = (
            problem_of(source, constraints, static, num_nodes, bending, distance),
            isinstance(colors, Coloring),
        )
        given, runs = valid_colors(problem, colors)
        if own and colors._is_limited:
            return copy.copy(colors)._note(labels=problem.labels, _of_constraints=bool(constraints))
        conflicts = conflicts_of(problem if runs is None else problem_of_runs(problem, runs))
        bound = problem.true_bound(lower_bound(conflicts, given, EFFORTS["fast"].bounding.on(conflicts)))
        coloring = cls(
            given if runs is None else given[runs], weights=colors._weights if own else None, clusters=runs
        )
        library = library_of(source, colors.colors if own else colors)
        coloring._note(lower_bound=bound, labels=problem.labels, _of_constraints=bool(constraints))
        coloring._note(_bending=bool(bending), _distance=distance)
        return coloring._for(library)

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
        """Like `from_colors`, from each color's indices, or labels if `source` is a NetworkX graph.

        Each item must be in exactly one group.
        """
        if is_a(source, "networkx", "Graph") and not isinstance(groups, _IndexGroups):
            index, groups = {node: i for i, node in enumerate(source)}, [list(group) for group in groups]
            if all(node in index for group in groups for node in group):
                groups = [[index[node] for node in group] for group in groups]
            elif not all(isinstance(node, np.integer) for group in groups for node in group):
                raise ValueError("a group holds something that is not a node of the graph")
        members = [node_indices(group, "a group") for group in groups]
        items = np.concatenate([np.empty(0, np.int32), *members])
        times = np.bincount(np.minimum(items, len(items)), minlength=len(items))[: len(items)]
        if (times != 1).any():
            item = int(np.argmax(times != 1))
            raise ValueError(f"item {item} is in {times[item]} groups, and must be in exactly one")
        colors = np.empty(len(items), np.int32)
        colors[items] = np.repeat(np.arange(len(members)), [len(group) for group in members])
        return cls.from_colors(
            source,
            colors,
            bending=bending,
            distance=distance,
            num_nodes=num_nodes,
            constraints=constraints,
            static=static,
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Coloring":
        """Read any file that the `check` command reads. This doesn't show that it suits your mesh."""
        stored = read_arrays(path)
        try:
            colors, others = stored["colors"], {name: stored.get(name) for name in ("weights", "clusters")}
            coloring = (cls._with_overflow if "overflow" in stored else cls)(colors, **others)
            if "fixed" in stored:
                coloring._fixed = node_indices(stored["fixed"], "fixed", len(colors))
            if "max_group_size" in stored:
                coloring._max_group_size = whole_number(stored["max_group_size"].item(), "max_group_size", 1)
            if np.any(stored.get("bending", False)):
                coloring._bending = True
            if "distance" in stored:
                coloring._distance = whole_number(stored["distance"].item(), "distance", 1, 2)
            most = coloring.num_colors + len(stored.get("overflow", ()))
            bound = int(stored.get("lower_bound", coloring.lower_bound))
            coloring.labels = None if "elements" in stored else stored.get("labels")  # Those are the nodes'.
            return coloring._note(
                lower_bound=whole_number(bound, "lower_bound", 0, most),
                target=float(stored["target"]) if "target" in stored else None,
                loads_before=stored.get("loads_before", coloring.loads),
                _of_constraints=str(stored["of"]) != "vertices" if "of" in stored else None,
            )
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from error

    def save(self, path: str | os.PathLike[str], *, of: str | None = None, bending: bool = False) -> None:
        """Write .npz, .json, .csv or .npy, whole or not at all. Only the first two keep everything.

        `of`, such as "edges", and `bending` tell `colorsweep check` what was colored.
        """
        about: dict[str, Any] = {} if of is None else {"of": one_of(of, "of", ITEM_KINDS)}
        about |= {"bending": True} if bending or self._bending else {}
        write_arrays(path, arrays_to_save(self) | about | ({"distance": 2} if self._distance > 1 else {}))

    @cached_property
    def colors(self) -> Array:
        is_numpy = self._library.name is None and isinstance(self._colors, np.ndarray)
        return frozen(self._colors) if is_numpy else self._library.array(self._lend("colors"))

    order: Array = _lent("order", in_library=True)
    offsets: Array = _lent("offsets", in_library=True)

    @cached_property
    def overflow(self) -> Array:
        if self._overflow is not None:
            return self._library.array(self._lend("overflow"))
        return self._library.array(empty(0, np.int32, device_of(order=self._order)))

    sizes: np.ndarray = _lent("sizes")
    loads: np.ndarray = _lent("loads")
    weights: np.ndarray | None = _lent("weights")
    clusters: Any = _lent("clusters")
    cluster_starts: Any = _lent("cluster_starts")
    cluster_offsets: Any = _lent("cluster_offsets")

    @property
    def num_colors(self) -> int:
        return int(self._offsets.size) - 1

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(to_host(self._offsets) if self._host_offsets is None else self._host_offsets)

    @cached_property
    def _loads(self) -> np.ndarray:
        if self._weights is None:
            return self._sizes
        return np.bincount(to_host(self._colors) + 1, self._weights)[1:]

    @cached_property
    def loads_before(self) -> np.ndarray:
        """`loads` before balancing."""
        return self._loads.copy()

    @property
    def ratio(self) -> float:
        """The load of the largest group over that of the smallest. Unused colors don't count."""
        return load_ratio(self._loads[self._sizes > 0])

    @property
    def balanced(self) -> bool:
        """False if balancing missed its target."""
        return self.target is None or meets(self.ratio, self.target)

    @cached_property
    def groups(self) -> list[Array]:
        """Each color's items, as views of `order`."""
        order, spans = self._lend("order"), itertools.pairwise([0, *np.cumsum(self._sizes).tolist()])
        return _IndexGroups(self._library.array(order[start:stop]) for start, stop in spans)

    def as_dict(self) -> dict[Any, int]:
        """The color of each label, or of each index, as NetworkX gives colorings."""
        names = range(self._colors.size) if self.labels is None else self.labels.tolist()
        return dict(zip(names, to_host(self._colors).tolist(), strict=True))

    def __repr__(self) -> str:
        missed = "" if self.balanced else f" (target {self.target:g} missed)"
        over = "" if self._overflow is None else f", {len(self._overflow)} in the overflow"
        counts = f"{self._colors.size} items, {self.num_colors} colors{over}"
        return f"<Coloring: {counts}, ratio {self.ratio:.3f}{missed}>"


def arrays_to_save(coloring: Coloring) -> dict[str, Any]:
    coloring._unedited()
    own = {name: getattr(coloring, f"_{name}") for name in (*_STORED, *_LIMITS)}
    facts = {name: getattr(coloring, name) for name in ("lower_bound", "loads_before", "target", "labels")}
    found = {name: to_host(own.pop(name)) for name in _STORED[:3]} | facts | own
    return {name: value for name, value in found.items() if value is not None}
