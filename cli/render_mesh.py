"""The detailed mesh that `simulate --render-mesh` carries along, and writes in place of the simulated one."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..meshes.mesh import set_units, units_of, with_points
from ..solver.elements.geometry import TINY_DIVISOR, dots, lengths, spokes
from ..solver.model.embedding import embed
from .bodies import collider_transform
from .scene import Scene
from .takes import Clip
from .terminal import read_mesh

# A render mesh is misplaced if most of it is farther from the model than this share of the model's size.
_MOST_DISTANCE = 0.1


class RenderMesh:
    """A mesh that lies in or on a scene's model."""

    def __init__(self, path: Path, scene: Scene) -> None:
        with warnings.catch_warnings():  # Its seams carry its UVs, and do no harm.
            warnings.filterwarnings("ignore", ".*(coincident vertices|stored twice)")
            mesh = read_mesh(path, weld=False, max_nodes=scene.flags.max_nodes)
        if mesh.points is None or not len(mesh.faces) or len(mesh.cells):
            raise ValueError(f"{path}: --render-mesh takes a surface, with faces and no volume cells")
        placement = scene.placement
        points = collider_transform(path, mesh, scene.file_mesh, placement)(mesh.points)
        model = scene.model
        embedding = embed(model.points, model.parts, points)
        distance = np.median(embedding.distances)
        if distance > _MOST_DISTANCE * np.ptp(model.points, axis=0).max():
            raise ValueError(
                f"{path}: most of it is {distance / placement.scale:.3g} units or more from the mesh; "
                "--render-mesh must lie on that, in the same units and axes"
            )

        file_mesh = with_points(mesh, placement.to_file(points))
        set_units(file_mesh, units_of(scene.file_mesh))
        self._scene = replace(
            scene,
            file_mesh=file_mesh,
            solver_mesh=with_points(mesh, points),
            pins=np.zeros(0, int),
            sewing=None,
        )
        self._weights = embedding.weights
        self._owner_of_face = embedding.owners[mesh.faces[:, 0]]
        self._rest_points = model.points
        # Weights carry a point only within the plane of cloth, so its height above that is added back.
        self._triangles = None
        if not len(scene.file_mesh.cells):
            self._triangles = scene.solver_mesh.triangles
            self._heights = dots(points - self._weights @ model.points, self._normals(model.points))

    def _normals(self, positions: np.ndarray) -> np.ndarray:
        """Return the cloth's unit normal under each of this mesh's vertices."""
        assert self._triangles is not None
        at_vertices = np.zeros(positions.shape)
        edge1, edge2 = spokes(positions, self._triangles)
        np.add.at(at_vertices, self._triangles, np.cross(edge1, edge2)[:, None])
        normals = self._weights @ at_vertices
        return normals / np.maximum(lengths(normals), TINY_DIVISOR)[:, None]

    def _carried(self, positions: np.ndarray) -> np.ndarray:
        points = self._weights @ positions
        if self._triangles is not None:
            points += self._heights[:, None] * self._normals(positions)
        return points

    def in_place_of(self, clip: Clip) -> tuple[Scene, Clip]:
        """Return the scene and the clip, as if this mesh had been simulated."""
        frames = clip.tracks["positions"]
        offsets = self._scene.solver_mesh.points - self._carried(self._rest_points)  # What is left is tiny.
        tracks = {
            name: track[:, self._owner_of_face] for name, track in clip.tracks.items() if "shown" in name
        }
        tracks["positions"] = np.array([self._carried(frame) + offsets for frame in frames], frames.dtype)
        return self._scene, clip._replace(tracks=tracks)
