"""Writing a command's outputs so that none harms an input, and none is lost because another failed."""

import functools
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ..meshes.references import referenced_files
from ..meshes.writing import require_writable
from .terminal import cause_of, naming_file

Writers: TypeAlias = dict[Path, Callable[[], object]]
"""For each output, a function that writes it. They are called in the dictionary's order."""


class _FileIdentity(NamedTuple):
    """What is the same for every name and link that a file has."""

    device: int
    inode: int


def _identity_of(path: Path) -> _FileIdentity | None:
    """Return the identity of the file at `path`, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return _FileIdentity(status.st_dev, status.st_ino)


class Inputs:
    """The files that a command reads, with those that they refer to. Any None among them is skipped."""

    def __init__(self, paths: Iterable[Path | None]) -> None:
        self._paths = [path for path in paths if path is not None]

    @functools.cached_property
    def _roles(self) -> dict[_FileIdentity | None, str]:
        """Each file's role. Finding references takes reading, so it waits until some output exists."""
        roles = {}
        for path in self._paths:
            for file in referenced_files(path):
                roles[_identity_of(file)] = f"a file that {path} refers to"
        for path in self._paths:
            roles[_identity_of(path)] = "the input"
        return roles

    def role_of(self, path: Path) -> str | None:
        """Return how the command uses the file at `path`, in words, or None if it doesn't read it."""
        identity = _identity_of(path)
        return None if identity is None else self._roles.get(identity)


def check_output(path: Path, inputs: Inputs, types: Collection[str]) -> None:
    """Raise, before any work is done, if `path` should not or could not be written.

    `types` are the extensions that it may have.
    """
    role = inputs.role_of(path)
    if role:
        raise ValueError(f"{path}: this is {role}, which is never overwritten")
    if path.suffix.lower() not in types:
        raise ValueError(f"{path}: the file name must end in {' or '.join(types)}")
    require_writable(path)


def write_all(writers: Writers) -> None:
    """Call the writer of each file, even if others fail. Then raise one error for all that failed."""
    failures: dict[Path, Exception] = {}
    for path, write in writers.items():
        try:
            write()
        except Exception as error:
            failures[path] = error
    if not failures:
        return

    messages = []
    for path, failure in failures.items():
        cause = cause_of(failure)
        if cause is None:  # It is our own bug, and deserves its traceback.
            raise failure
        messages.append(naming_file(path, cause))
    written = [str(path) for path in writers if path not in failures]
    if written:
        messages.append(f"wrote {', '.join(written)}")
    raise OSError("; ".join(messages))
