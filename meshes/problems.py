"""What readers raise, and warn of."""

from pathlib import Path


class MeshFileError(ValueError):
    """A file is broken or ambiguous. `line` counts from 1, and is None if no one line is at fault."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path, self.cause, self.line = path, cause, line

    def __str__(self) -> str:
        return f"{self.path}{'' if self.line is None else f', line {self.line}'}: {self.cause}"


class MeshFileWarning(UserWarning):
    """A file was read as it stands, but may not be what its user thinks."""
