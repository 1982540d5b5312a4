"""The error and the warning that readers of mesh files give."""

from pathlib import Path


class MeshFileError(ValueError):
    """A file is broken or ambiguous. `line` counts from 1, and is None if no one line is at fault."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path = path
        self.cause = cause
        self.line = line

    def __str__(self) -> str:
        if self.line is None:
            return f"{self.path}: {self.cause}"
        return f"{self.path}, line {self.line}: {self.cause}"


class MeshFileWarning(UserWarning):
    """A file was read as it stands, but may not be what its user thinks."""
