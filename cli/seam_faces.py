"""The thin faces that `simulate` adds to its outputs, so that a closed seam shows no crack."""

import numpy as np

from ..meshes import Mesh
from ..meshes.mesh import polygons, set_units, units_of
from .patterns import triangle_uvs
from .scene import Scene
from .takes import Clip


def _appended(faces: np.ndarray, triangles: np.ndarray, padding: float) -> np.ndarray:
    """Return a table with a row for each face, and then one for each triangle, padded to fit."""
    rows = np.full((len(triangles), *faces.shape[1:]), padding, faces.dtype)
    rows[:, :3] = triangles
    return np.concatenate([faces, rows])


class SeamFaces:
    """The triangles that fill the seams which are closed at the end of a clip. There may be none.

    Each stands on a side of one of the mesh's own faces, its owner, and takes its looks from that.
    """

    def __init__(self, scene: Scene, clip: Clip) -> None:
        self._triangles = np.empty((0, 3), int)
        self._owners = np.empty(0, int)
        self._uvs: np.ndarray | None = None
        self._open_frames = clip.open_frames
        if scene.sewing is None or clip.open_frames == len(clip.collider_frames):
            return
        mesh = scene.solver_mesh
        self._triangles = scene.model.seam_faces(clip.tracks["positions"][-1])
        ends = np.column_stack([mesh.triangles.ravel(), np.roll(mesh.triangles, -1, axis=1).ravel()])
        corner_of_side = {tuple(side): corner for corner, side in enumerate(ends.tolist())}
        # A seam's face runs the other way along the side that it shares with its owner.
        corners = np.array([corner_of_side[end, start] for start, end, _ in self._triangles.tolist()], int)
        triangles, places = np.divmod(corners, 3)
        face_lengths = polygons(mesh).lengths()
        self._owners = np.repeat(np.arange(len(face_lengths)), face_lengths - 2)[triangles]
        if mesh.uvs is not None:
            uvs = triangle_uvs(mesh)
            start = uvs[triangles, (places + 1) % 3]
            end = uvs[triangles, places]
            # The tip is in another island of the texture, so the side's own color is drawn out to it.
            self._uvs = np.stack([start, end, (start + end) / 2], axis=1)

    def __len__(self) -> int:
        return len(self._triangles)

    def added_to(self, mesh: Mesh) -> Mesh:
        """Return the mesh with these triangles after its own faces."""
        if not len(self):
            return mesh
        uvs = None if self._uvs is None else _appended(mesh.uvs, self._uvs, np.nan)
        filled = Mesh(
            mesh.points, faces=_appended(mesh.faces, self._triangles, -1), lines=mesh.lines, uvs=uvs
        )
        set_units(filled, units_of(mesh))
        return filled

    def added_when_closed(self, mesh: Mesh, frames: np.ndarray) -> tuple[Mesh, np.ndarray]:
        """Return a mesh and its frames, with these triangles on vertices of their own.

        While the seams are open, each triangle would span the gap, so it is shrunk to a point.
        """
        if not len(self):
            return mesh, frames
        corners = frames[:, self._triangles]
        corners[: self._open_frames] = corners[: self._open_frames, :, :1]
        frames = np.concatenate([frames, corners.reshape(len(frames), -1, 3)], axis=1)
        triangles = mesh.num_nodes + np.arange(self._triangles.size).reshape(-1, 3)
        points = np.vstack([mesh.points, frames[-1, mesh.num_nodes :]])
        return Mesh(points, faces=_appended(mesh.faces, triangles, -1), lines=mesh.lines), frames

    def extended(self, track: np.ndarray) -> np.ndarray:
        """Return a (frames, faces, ...) field with the owners' values for these triangles too."""
        return np.concatenate([track, track[:, self._owners]], axis=1) if len(self) else track
