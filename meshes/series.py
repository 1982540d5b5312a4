"""A ParaView series: an index, `x.pvd`, and a .vtu for each frame in the folder `x_frames`."""

import errno
import html
import re
from pathlib import Path

import numpy as np

from .fields import Fields
from .formats import vtu
from .formats.vtu_data import grid_data
from .mesh import Mesh
from .writing import drafts_beside, link_target, require_writable

# An XML attribute can't hold these, or doesn't give them back as they were.
_NOT_FOR_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_FRAME_IN_INDEX = re.compile(rb'<DataSet [^>]*file="[^"]*/(\d{5,}\.vtu)"')


def _frame_name(number: int) -> str:
    """Return the name of a frame's file in the folder of frames."""
    return f"{number:05}.vtu"


def _is_our_frame(frame: Path) -> bool:
    """Return whether a .vtu was written as a frame of a series.

    A colored mesh has a format_version too, but only a frame has displacements.
    """
    with frame.open("rb") as file:
        head = file.read(1000)
    return b'Name="format_version"' in head and b'<PointData Scalars="displacement"' in head


class Series:
    """The files of a series of `count` frames, whose index is at `path`."""

    def __init__(self, path: Path, count: int) -> None:
        self._path = path  # As the user gave it, for messages.
        self._index = link_target(path)
        self._count = count
        stem = _NOT_FOR_XML.sub(lambda match: f"%{ord(match[0]):02X}", self._index.stem)
        self._folder = self._index.with_name(f"{stem}_frames")

    def has_frame_at(self, path: Path) -> bool:
        """Return whether one of the frames will be written at `path`."""
        if not re.fullmatch(r"[0-9]+\.vtu", path.name) or path.parent.resolve() != self._folder.resolve():
            return False
        number = int(path.stem)
        return number < self._count and path.name == _frame_name(number)

    def earlier_frames(self) -> list[Path]:
        """Return the frames of the series that this one replaces. No other file is overwritten or removed."""
        if not self._index.is_file():
            return []
        distinct_names = dict.fromkeys(_FRAME_IN_INDEX.findall(self._index.read_bytes()))
        listed = [self._folder / name.decode() for name in distinct_names]
        return [frame for frame in listed if frame.is_file() and _is_our_frame(frame)]

    def require_room(self) -> None:
        """Raise OSError if the frames can't be written, or if one would take the place of another file."""
        if not self._folder.exists():
            return
        require_writable(self._folder / _frame_name(0))
        replaceable = set(self.earlier_frames())
        for file in sorted(self._folder.iterdir()):
            if file not in replaceable and self.has_frame_at(file):
                cause = (
                    f"a frame of {self._path} would go here, and this file is not one of its earlier frames"
                )
                raise FileExistsError(errno.EEXIST, f"{cause}; move it, or choose another name", str(file))

    def write(self, mesh: Mesh, frames: np.ndarray, fields: Fields, fps: float, version: int) -> None:
        """Write the index and the (frames, n, 3) positions, in place of any earlier series at this path."""
        self.require_room()
        left_over = [frame for frame in self.earlier_frames() if not self.has_frame_at(frame)]
        cells = vtu.all_cells(mesh)
        data_at = grid_data(mesh, fields, ["displacement"])
        field_data = {"format_version": np.array([version], np.int32)}
        with drafts_beside(self._path) as draft_index:
            draft_folder = draft_index.with_name(self._folder.name)
            draft_folder.mkdir()
            for number, points in enumerate(frames):
                data = data_at(number)
                data["PointData"] = {"displacement": points - frames[0]} | data["PointData"]
                with (draft_folder / _frame_name(number)).open("wb") as file:
                    vtu.write_grid(points, cells, file, FieldData=field_data, **data)
            draft_index.write_text(self._index_text(len(frames), fps), "utf-8")
        for frame in left_over:  # A viewer that opens the folder would play them after the new ones.
            frame.unlink()

    def _index_text(self, frame_count: int, fps: float) -> str:
        """Return the XML of the index, which lists each frame's file with its time in seconds."""
        folder = html.escape(self._folder.name)
        lines = [
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<VTKFile type="Collection" version="0.1"><Collection>',
        ]
        for number in range(frame_count):
            lines.append(f'<DataSet timestep="{number / fps!r}" file="{folder}/{_frame_name(number)}"/>')
        lines.append("</Collection></VTKFile>")
        return "\n".join(lines) + "\n"
