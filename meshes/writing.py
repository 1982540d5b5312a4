"""Writing a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def _create_draft(path: Path) -> Path:
    """Create an empty, hidden file beside `path`, and return its path.

    Errors name `path` itself, since the user has not heard of the draft.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "Not a writable file", str(path))
    draft = path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    return draft


def link_target(path: str | os.PathLike[str]) -> Path:
    """Return where a file written at `path` goes. A symbolic link is kept, and leads to it."""
    return Path(path).resolve() if Path(path).is_symlink() else Path(path)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, before the work is done, if `path` could not be written."""
    _create_draft(link_target(path)).unlink()


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of `path` only if the block ends without an error.

    Until then it is a draft beside `path`, which has a name of its own on disk.
    """
    target = link_target(path)
    draft = _create_draft(target)
    try:
        with draft.open("wb") as file:
            if target.exists():  # Before anything is written, since the file may be a private one.
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _move_into_place(draft: Path, destination: Path) -> None:
    """Move a finished file to `destination`, with the permissions of any file that it replaces."""
    destination.parent.mkdir(exist_ok=True)
    if destination.exists():
        shutil.copymode(destination, draft)
    shutil.move(draft, destination)  # A folder of frames may be a link to another disk.


@contextlib.contextmanager
def drafts_beside(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a path to write in place of `path`, in a temporary folder beside it.

    If the block ends without an error, all files in that folder move to the folder of `path`, with the one
    that stands for `path` last.
    """
    target = link_target(path)
    require_writable(target)
    try:
        with tempfile.TemporaryDirectory(suffix=".part", prefix=".", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            side_files = [file for file in Path(folder).rglob("*") if file.is_file() and file != draft]
            for file in [*side_files, draft]:
                _move_into_place(file, target.parent / file.relative_to(folder))
    except OSError as error:  # The error must name `path`, since the user has not heard of the drafts.
        raise type(error)(error.errno, error.strerror or "it could not be written", str(path)) from error
