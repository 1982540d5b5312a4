"""glTF 2.0, as JSON or GLB. docs/gltf.md says what is read, and in what order.

trimesh copies the vertices for each primitive that shares them, which hides their conflicts. It also reads
no skins, morph targets, sparse accessors or animations.
"""

from pathlib import Path

import numpy as np

from ..mesh import Mesh
from .animation import Animation, standing_still
from .gltf_animation import duration, playing_channels, pose_at
from .gltf_asset import Asset, reading
from .gltf_nodes import Nodes
from .gltf_scene import Scene
from .source import Source


def read_gltf(source: Source) -> Mesh:
    """Read the file's scene in its default pose, with no animation applied."""
    with reading(source):
        asset = Asset(source)
        asset.require_support()
        nodes = Nodes(asset)
        return Scene(asset, nodes, animated=[]).mesh(nodes.default_pose)


def read_animation(source: Source) -> Animation:
    """Read the file's scene with its animation, which starts at the file's time 0."""
    with reading(source):
        asset = Asset(source)
        asset.require_support()
        nodes = Nodes(asset)
        channels = playing_channels(asset, nodes)
        scene = Scene(asset, nodes, animated=[channel.target for channel in channels])
        mesh = scene.mesh(pose_at(nodes.default_pose, channels, time=0.0))
        seconds = duration(channels)
    if seconds == 0:
        return standing_still(mesh)

    def points_at(time: float) -> np.ndarray:
        with reading(source):
            return scene.points(pose_at(nodes.default_pose, channels, time))

    return Animation(mesh, seconds, points_at)


def referenced_files(source: Source) -> list[Path]:
    """List the other files that the file names, whether or not they exist, and open none of them.

    They are its buffers, its images, and whatever its extensions add, such as sounds.
    """
    paths = []
    with reading(source):
        asset = Asset(source)
        pending = [asset.tree.get(name) for name in ("buffers", "images", "extensions")]
        for value in pending:  # The list grows as it is walked.
            if isinstance(value, list):
                pending.extend(value)
            elif isinstance(value, dict):
                pending.extend(value.values())
                if isinstance(value.get("uri"), str):
                    paths.append(asset.path_of(value["uri"]))
    return [path for path in dict.fromkeys(paths) if path is not None]
