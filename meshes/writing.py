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


def _draft_of(path: Path) -> Path:
    """A new, empty file beside `path`. Errors name `path`, since the user has not heard of the draft."""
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
    _draft_of(link_target(path)).unlink()


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary file, with a name, that takes the place of `path` only if the block ends without an error."""
    target = link_target(path)
    draft = _draft_of(target)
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


@contextlib.contextmanager
def drafts_beside(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A stand-in for `path`, in a folder of its own. What is written there moves in once all is done."""
    require_writable(target := link_target(path))
    try:
        with tempfile.TemporaryDirectory(".part", ".", target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            others = [file for file in Path(folder).rglob("*") if file.is_file() and file != draft]
            for file in [*others, draft]:
                place = target.parent / file.relative_to(folder)
                place.parent.mkdir(exist_ok=True)
                if place.exists():
                    shutil.copymode(place, file)
                shutil.move(file, place)  # A folder of frames may be a link to another disk.
    except OSError as error:  # The user has not heard of the drafts.
        raise type(error)(error.errno, error.strerror or "it could not be written", str(path)) from error
