"""Numbered sequences of mesh files, such as body_001.obj, body_002.obj and so on, with one pose in each."""

import fnmatch
import itertools
import re
import warnings
from pathlib import Path

import numpy as np

from .files import READERS, load
from .formats.source import Source
from .mesh import Mesh
from .problems import MeshFileError, MeshFileWarning

# What stands for the number in a name: ####, %04d or *.
_PLACEHOLDER = re.compile(r"#+|%[0-9]*d|\*")
_NUMBER = re.compile("([0-9]+)")
# Cutting its quads the other way leaves a mesh two thirds of its edges. Renumbering it leaves next to none.
_LEAST_SHARED_EDGES = 0.5


def is_sequence(path: Path) -> bool:
    """Return whether a path is a folder or a pattern. A file is itself, whatever its name holds."""
    return path.is_dir() or (_PLACEHOLDER.search(path.name) is not None and not path.exists())


def _candidates(path: Path) -> list[Path]:
    """Return the numbered mesh files that are in a folder, or that match a pattern."""
    if path.is_dir():
        files = [file for file in path.iterdir() if Source(file).suffix in READERS]
        files = [file for file in files if Source(file).suffix not in (".txt", ".csv")]  # These are notes.
    elif "*" in path.name:
        pattern = path.name.replace("[", "[[]")
        files = [file for file in path.parent.iterdir() if fnmatch.fnmatchcase(file.name, pattern)]
        files = [file for file in files if file.suffix.lower() != ".mtl"]  # Exporters put one beside an OBJ.
    else:
        expression = "[0-9]+".join(map(re.escape, _PLACEHOLDER.split(path.name)))
        files = [file for file in path.parent.iterdir() if re.fullmatch(expression, file.name)]
    return sorted(file for file in files if _NUMBER.search(file.name) and not file.name.startswith("."))


def _place_of_number(path: Path, files: list[Path]) -> int:
    """Return which piece of the names, as `_NUMBER` splits them, is the one number that differs."""
    first = _NUMBER.split(files[0].name)
    places: set[int] = set()
    for file in files[1:]:
        pieces = _NUMBER.split(file.name)
        has_same_words = pieces[::2] == first[::2]
        if has_same_words:
            places |= {place for place in range(len(first)) if pieces[place] != first[place]}
        if not has_same_words or len(places) > 1:
            cause = f"{files[0].name} and {file.name} are not of one sequence"
            raise MeshFileError(path, f"{cause}; name one, with #### in place of its number")
    return max(places, default=1)


def sequence_files(path: Path) -> list[Path]:
    """Return the files of a folder or a pattern, in the order of their numbers.

    Raises:
        MeshFileError: If there are none, or if a number is missing or comes twice.
    """
    files = _candidates(path)
    if not files:
        raise MeshFileError(path, "no numbered mesh files are there")
    place = _place_of_number(path, files)
    numbered = sorted((int(_NUMBER.split(file.name)[place]), file) for file in files)
    for (number, file), (next_number, next_file) in itertools.pairwise(numbered):
        if next_number == number:
            raise MeshFileError(path, f"{file.name} and {next_file.name} have the same number")
        if next_number > number + 1:
            pieces = _NUMBER.split(file.name)
            pieces[place] = str(number + 1).zfill(len(pieces[place]))
            missing = file.with_name("".join(pieces))
            raise MeshFileError(path, f"{missing} is missing; after {file.name} comes {next_file.name}")
    return [file for _, file in numbered]


def _has_same_numbering(first: Mesh, pose: Mesh) -> bool:
    """Return whether a pose's elements, if it has any, join mostly the vertices that the first's do."""
    has_same_elements = np.array_equal(first.faces, pose.faces) and np.array_equal(first.cells, pose.cells)
    if has_same_elements or not (len(first.edges) and len(pose.edges)):
        return True
    first_keys, pose_keys = (mesh.edges @ np.array([mesh.num_nodes, 1], np.int64) for mesh in (first, pose))
    return bool(np.isin(first_keys, pose_keys).mean() >= _LEAST_SHARED_EDGES)


def load_sequence(path: Path, max_nodes: int | None) -> tuple[Mesh, np.ndarray]:
    """Return the first mesh of a sequence, and the (files, n, 3) points of them all."""
    files = sequence_files(path)
    first = load(files[0], max_nodes=max_nodes)
    poses = np.empty((len(files), first.num_nodes, 3))
    for number, file in enumerate(files):
        # The first file has given any warning, which would otherwise come again for each.
        with warnings.catch_warnings(action="ignore", category=MeshFileWarning):
            pose = load(file, max_nodes=max_nodes) if number else first
        if pose.points is None:
            raise MeshFileError(file, "a graph has no positions to collide with")
        if pose.num_nodes != first.num_nodes:
            counts = f"it has {pose.num_nodes:,} vertices, but {files[0].name} has {first.num_nodes:,}"
            raise MeshFileError(file, f"{counts}; every file of a sequence needs the same vertices")
        if not _has_same_numbering(first, pose):
            cause = f"its vertices are numbered differently from those of {files[0].name}"
            raise MeshFileError(file, f"{cause}; export the sequence so that they keep their order")
        poses[number] = pose.points
    return first, poses
