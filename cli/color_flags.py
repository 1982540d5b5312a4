"""The flags of `colorsweep color`, and which of them go together."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..arrays.arguments import real_number, whole_number
from ..arrays.rows import Rows
from ..coloring.files.schedules import is_our_header
from ..coloring.files.storage import COLORING_TYPES
from ..coloring.options import Options
from ..meshes import Mesh
from ..meshes.mesh import item_rows
from ..plots.export import COLORED_TYPES
from ..plots.figure import PICTURE_TYPES
from ..plots.report import REPORT_TYPES
from .outputs import Inputs, check_output
from .parsing import AUTO
from .renumbering import DERIVED_KINDS


@dataclass(frozen=True)
class Job:
    """How to read and color each file. Each field is the flag of that name, as it was given.

    Attributes:
        kinds, algorithms: The values of `--of` and of `--algorithm`, which may be repeated.
        hardware: The value of `--for`.
    """

    kinds: tuple[str, ...]
    algorithms: tuple[str, ...]
    hardware: str | None
    bending: bool
    distance: int
    pin: str | None
    effort: str
    seed: int
    cluster: str | None
    balance: str
    max_colors: int | None
    max_group_size: int | None
    fixed: Path | None
    weld: bool | float
    max_nodes: int | None

    @property
    def of(self) -> str:
        """The kind of item, in a job that has only one."""
        return self.kinds[0]

    @property
    def algorithm(self) -> str:
        """The algorithm, in a job that has only one."""
        return self.algorithms[0]

    def cluster_size(self) -> Any:
        """Return the value of `--cluster` as `color_constraints` takes it."""
        if self.cluster is None or self.cluster == AUTO:
            return self.cluster
        try:
            size = int(self.cluster)
        except ValueError:
            raise ValueError(f"--cluster takes a whole number, or auto, not {self.cluster!r}") from None
        return whole_number(size, "--cluster", 1)

    @property
    def limits(self) -> dict[str, Any]:
        """The limits that were given, under the names of the colorers' arguments."""
        limits = {"max_colors": self.max_colors, "max_group_size": self.max_group_size, "fixed": self.fixed}
        return {name: value for name, value in limits.items() if value is not None}

    def balance_target(self) -> float | None:
        """Return the ratio that `--balance` gives, or None for no balancing."""
        if self.balance.lower() == "none":
            return None
        try:
            target = float(self.balance)
        except ValueError:
            raise ValueError(f"--balance takes a ratio such as 1.05, or none, not {self.balance!r}") from None
        if real_number(target, "--balance", infinite=True) < 1:
            raise ValueError(f"--balance is largest / smallest, so at least 1, not {target:g}")
        return target

    def checked_options(self) -> Options:
        """Return the colorers' options. They are checked here first, so that errors name the flags."""
        target = self.balance_target()
        whole_number(self.seed, "--seed", 0, 2**64 - 1)
        return Options(algorithm=self.algorithm, effort=self.effort, target=target, seed=self.seed)


@dataclass(frozen=True)
class Outputs:
    """The files to write. `saved` are those of `-o`, and `renumber` puts them all in solve order."""

    saved: list[Path]
    plot: Path | None
    report: Path | None
    renumber: bool

    @property
    def saved_suffixes(self) -> set[str]:
        return {path.suffix.lower() for path in self.saved}

    def for_input(self, file: Path) -> "Outputs":
        """Return the outputs with each {name} replaced by the name of `file`, less its extensions."""
        uncompressed = file.with_suffix("") if file.suffix.lower() == ".gz" else file

        def fill(path: Path) -> Path:
            return Path(str(path).replace("{name}", uncompressed.stem))

        return Outputs(
            saved=[fill(path) for path in self.saved],
            plot=None if self.plot is None else fill(self.plot),
            report=None if self.report is None else fill(self.report),
            renumber=self.renumber,
        )

    def header_for(self, binary: Path) -> Path:
        """Return the C header that goes with a .bin: the one that `-o` names, or else one beside it."""
        return next((path for path in self.saved if path.suffix.lower() == ".h"), binary.with_suffix(".h"))

    def with_allowed_types(self) -> list[tuple[Path, tuple[str, ...]]]:
        """Return each path with the extensions that it may have."""
        saved_types: tuple[str, ...] = (*COLORING_TYPES, *COLORED_TYPES, ".bin", ".h")
        if self.renumber:
            saved_types += (".obj",)
        pairs = [(path, saved_types) for path in self.saved]
        headers = [self.header_for(path) for path in self.saved if path.suffix.lower() == ".bin"]
        pairs += [(path, (".h",)) for path in headers if path not in self.saved or headers.count(path) > 1]
        if self.plot is not None:
            pairs.append((self.plot, PICTURE_TYPES))
        if self.report is not None:
            pairs.append((self.report, REPORT_TYPES))
        return pairs


def require_vertices_for(kinds: Collection[str], bending: bool, distance: int) -> None:
    """Refuse the flags that describe conflicts between vertices, if no vertices are colored."""
    if bending and "vertices" not in kinds:
        raise ValueError("--bending goes with --of vertices; for bending constraints, use --of hinges")
    if distance > 1 and "vertices" not in kinds:
        raise ValueError("--distance goes with --of vertices")


def writes_schedule(job: Job, outputs: Outputs) -> bool:
    """Return whether the outputs of `-o` are a schedule, in place of one kind's coloring."""
    return len(job.kinds) > 1 or ".bin" in outputs.saved_suffixes


def constraint_rows(mesh: Mesh, file: Path, of: str) -> Rows | None:
    """Return the mesh's rows that `--of` names, or None for vertices."""
    if of == "vertices":
        return None
    rows = item_rows(mesh, of)
    if rows.size == 0 and mesh.num_nodes:
        raise ValueError(f"{file}: the mesh has no {of}")
    return rows


def _check_output_paths(files: list[Path], job: Job, outputs: Outputs) -> None:
    """Refuse an output that would be written twice, has the wrong type, or would replace an input."""
    planned = [pair for file in files for pair in outputs.for_input(file).with_allowed_types()]
    for path, count in Counter(path.resolve() for path, _ in planned).items():
        if count > 1:
            message = f"{path.name} would be written {count} times"
            if len(files) > 1:
                message += "; put {name} in the output's name, and give the inputs different names"
            raise ValueError(message)
    inputs = Inputs([*files, job.fixed])
    for path, types in planned:
        if path in outputs.saved and path.suffix.lower() == ".obj" and not outputs.renumber:
            raise ValueError(f"{path}: .obj holds no colors, and is written only with --renumber")
        check_output(path, inputs, types)
        if path.suffix.lower() == ".h" and path.exists() and not is_our_header(path):
            raise ValueError(f"{path}: this header is not colorsweep's, so it is kept; choose another name")


def _check_repeated_flags(job: Job, outputs: Outputs) -> None:
    """Refuse what can't go with several kinds of item, or with several algorithms."""
    if len(job.algorithms) > 1 and (
        len(job.kinds) > 1 or outputs.saved or outputs.report or outputs.renumber
    ):
        raise ValueError("several --algorithm are only compared, for one --of, in the table and in --plot")
    if ".h" in outputs.saved_suffixes and ".bin" not in outputs.saved_suffixes:
        raise ValueError("a .h describes a binary file; add -o with a .bin")
    if not writes_schedule(job, outputs):
        return
    if outputs.plot or outputs.report:
        raise ValueError("--plot and --report show one --of, and can't go with several or with a .bin")
    others = outputs.saved_suffixes - {".npz", ".json", ".bin", ".h", ".obj"}
    if others:
        raise ValueError(f"{min(others)} can't go with several --of, or with a .bin; save .npz or .json")


def check_flags(files: list[Path], job: Job, outputs: Outputs) -> None:
    """Raise once, before any file is read, for whatever would fail for every file."""
    _check_output_paths(files, job, outputs)
    _check_repeated_flags(job, outputs)
    job.checked_options()
    saves_npy = ".npy" in outputs.saved_suffixes
    if saves_npy and job.hardware is not None and job.of != "vertices":
        raise ValueError(".npy holds only colors, and --for may make clusters; save .npz")
    if job.cluster_size() is not None:
        if job.kinds == ("vertices",):
            raise ValueError("--cluster joins constraints; use it with --of edges, faces, cells or hinges")
        if saves_npy:
            raise ValueError(".npy holds only colors, which conflict without their clusters; save .npz")
        if job.limits:
            raise ValueError("--cluster can't go with --max-colors, --max-group-size or --fixed")
    if saves_npy and job.max_colors is not None:
        raise ValueError(".npy holds only colors, and can't mark an overflow; save .npz")
    if saves_npy and outputs.renumber and job.of in DERIVED_KINDS:
        raise ValueError(f".npy holds only colors, and no mesh file lists {job.of} in solve order; save .npz")
    require_vertices_for(job.kinds, job.bending, job.distance)
