"""Writing a command's outputs so that none harms an input, and none is lost because another failed."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from ..meshes.references import referenced_files
from ..meshes.writing import require_writable
from .terminal import cause_of


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what is the same for every name and link that a file has, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Inputs:
    """The files that a command reads, with those that they refer to. Any None among them is skipped."""

    def __init__(self, paths: Iterable[Path | None]) -> None:
        self._paths = [path for path in paths if path is not None]

    @functools.cached_property
    def _roles(self) -> dict[tuple[int, int] | None, str]:
        roles = {
            _identity(file): f"a file that {path} refers to"
            for path in self._paths
            for file in referenced_files(path)
        }
        return roles | {_identity(path): "the input" for path in self._paths}

    def role_of(self, path: Path) -> str | None:
        """Return how the command uses the file at `path`, in words, or None if it doesn't read it."""
        identity = _identity(path)
        return None if identity is None else self._roles.get(identity)


def check_output(path: Path, inputs: Inputs, types: Collection[str]) -> None:
    """Raise now, before any work is done, if `path` should not or could not be written."""
    if role := inputs.role_of(path):
        raise ValueError(f"{path}: this is {role}, which is never overwritten")
    if path.suffix.lower() not in types:
        raise ValueError(f"{path}: the file name must end in {' or '.join(types)}")
    require_writable(path)


def write_all(writers: Mapping[Path, Callable[[], object]]) -> None:
    """Call the writer of each file, even if others fail. Then raise one error for all that failed."""
    errors: dict[Path, Exception] = {}
    for path, write in writers.items():
        try:
            write()
        except Exception as error:
            errors[path] = error
    causes = []
    for path, failure in errors.items():
        if (cause := cause_of(failure)) is None:
            raise failure
        causes.append(cause if str(path) in cause else f"{path}: {cause}")
    if causes:
        if written := [str(path) for path in writers if path not in errors]:
            causes.append(f"wrote {', '.join(written)}")
        raise OSError("; ".join(causes))
