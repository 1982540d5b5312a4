"""A glTF file's animations: which of them play, and the pose that they give at a time."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .gltf_asset import Asset, extension, natural
from .gltf_nodes import Nodes, Pose, rotation_matrices

_OUTPUT_TYPES = {"translation": "VEC3", "rotation": "VEC4", "scale": "VEC3", "weights": "SCALAR"}
_POINTER = re.compile(r"/nodes/([0-9]+)/(translation|rotation|scale|weights)(?:(?<=weights)/([0-9]+))?")
# Exporters bake a held pose into keys that differ by rounding.
_ROUNDING = 1e-6


class Target(NamedTuple):
    """A node's property that a channel drives. `weight` is set where that is a single morph weight."""

    node: int
    path: str
    weight: int | None = None


class Channel(NamedTuple):
    """The keyframes of one target.

    Attributes:
        times: (keys,) in seconds.
        values: (keys, width).
        tangents: For a cubic spline, (keys, 2, width): the rates into each key and out of it.
    """

    target: Target
    interpolation: str
    times: np.ndarray
    values: np.ndarray
    tangents: np.ndarray | None

    def changes(self) -> bool:
        if self.tangents is not None and np.abs(self.tangents).max() > _ROUNDING:
            return True
        return bool(np.ptp(self.values, axis=0).max() > _ROUNDING)

    def value_at(self, time: float) -> np.ndarray:
        """Interpolate as in Appendix C of the specification, and hold the first and the last value."""
        # Keys are single precision. Rounding the time alike puts a step in its own frame, not in the next.
        after = int(np.searchsorted(self.times, float(np.float32(time)), side="right"))
        if after == 0:
            return self.values[0]
        before = after - 1
        if after == len(self.times) or self.interpolation == "STEP":
            return self.values[before]
        duration = self.times[after] - self.times[before]
        t = max((time - self.times[before]) / duration, 0)
        start = self.values[before]
        end = self.values[after]
        if self.tangents is not None:
            leaving = duration * self.tangents[before, 1]
            arriving = duration * self.tangents[after, 0]
            return _hermite(start, leaving, end, arriving, t)
        if self.target.path == "rotation":
            return _slerp(start, end, t)
        return start + t * (end - start)


def _hermite(
    start: np.ndarray, leaving: np.ndarray, end: np.ndarray, arriving: np.ndarray, t: float
) -> np.ndarray:
    blend = 3 * t**2 - 2 * t**3
    return start + blend * (end - start) + t * (1 - t) ** 2 * leaving - t**2 * (1 - t) * arriving


def _slerp(start: np.ndarray, end: np.ndarray, t: float) -> np.ndarray:
    """Turn from one unit quaternion to another at a steady rate, the short way round."""
    cosine = float(start @ end)
    if cosine < 0:
        end = -end
    angle = math.acos(min(abs(cosine), 1))
    if angle < _ROUNDING:
        return start + t * (end - start)
    return (math.sin((1 - t) * angle) * start + math.sin(t * angle) * end) / math.sin(angle)


def _target(asset: Asset, nodes: Nodes, described: Any) -> Target | None:
    """Return what a channel drives, or None if that is something other than a pose, such as a color."""
    if "node" in described and described["path"] in _OUTPUT_TYPES:
        return Target(nodes.index(described["node"]), described["path"])
    pointer = extension(described, "KHR_animation_pointer").get("pointer", "")
    if pointer.endswith("/KHR_node_visibility/visible"):
        asset.source.warn("its animation hides or shows nodes, but they keep their default visibility")
    if found := _POINTER.fullmatch(pointer):
        node, path, weight = found.groups()
        return Target(nodes.index(int(node)), path, None if weight is None else int(weight))
    return None


def _read_channel(asset: Asset, nodes: Nodes, target: Target, sampler: Any) -> Channel:
    interpolation = sampler.get("interpolation", "LINEAR")
    if interpolation not in ("STEP", "LINEAR", "CUBICSPLINE"):
        asset.source.fail(f"an animation has the unknown interpolation {interpolation!r:.40}")
    times = asset.reals(sampler["input"], "SCALAR", "key time")[:, 0]
    if not len(times) or (np.diff(times) < 0).any():
        asset.source.fail(f"accessors[{sampler['input']}] must hold key times that increase")

    values_per_key = 3 if interpolation == "CUBICSPLINE" else 1
    items_per_value = 1
    if target.path == "weights":
        morph_targets = len(nodes.default_pose.morph_weights[target.node])
        if target.weight is None:
            items_per_value = morph_targets
        elif target.weight >= morph_targets:
            asset.source.fail(f"nodes[{target.node}] has no morph target {target.weight} to animate")
    asset.require_count(sampler["output"], len(times) * values_per_key * items_per_value, "key values")
    output = asset.reals(sampler["output"], _OUTPUT_TYPES[target.path], "key value")
    keys = output.reshape(len(times), values_per_key, -1)

    if interpolation == "CUBICSPLINE":
        return Channel(target, interpolation, times, keys[:, 1], keys[:, ::2])
    values = keys[:, 0]
    if target.path == "rotation":
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        if not lengths.all():
            asset.source.fail(f"accessors[{sampler['output']}] has a rotation of all zeros")
        values = values / lengths  # Quantized quaternions are only nearly of unit length.
    return Channel(target, interpolation, times, values, None)


class _Clip(NamedTuple):
    """One of the file's animations, with the objects that it drives and whether it ever moves them."""

    name: str
    channels: list[Channel]
    objects: set[tuple[str, int]]
    moves: bool


def _read_clips(asset: Asset, nodes: Nodes) -> list[_Clip]:
    """Read the animations, less the channels that bear on no shown mesh, such as a camera's."""
    skins_of_joint = defaultdict(list)
    for skin in {nodes.entries[node]["skin"] for node in nodes.shown if "skin" in nodes.entries[node]}:
        for joint in nodes.joints(skin):
            skins_of_joint[joint].append(skin)
    placing = nodes.with_ancestors([*nodes.shown, *skins_of_joint])

    clips = []
    for number, animation in enumerate(asset.tree.get("animations", ())):
        channels = []
        objects = set()
        for described in animation.get("channels", ()):
            target = _target(asset, nodes, described["target"])
            if target is None:
                continue
            if target.path == "weights" and target.node in nodes.default_pose.morph_weights:
                objects.add(("morph weights", target.node))
            elif target.path != "weights" and target.node in placing:
                objects.add(("node", target.node))
                objects.update(("skin", skin) for skin in skins_of_joint[target.node])
            else:
                continue
            sampler = animation["samplers"][natural(described["sampler"])]
            channels.append(_read_channel(asset, nodes, target, sampler))
        name = repr(animation["name"])[:60] if animation.get("name") else f"animations[{number}]"
        clips.append(_Clip(name, channels, objects, any(channel.changes() for channel in channels)))
    return clips


def playing_channels(asset: Asset, nodes: Nodes) -> list[Channel]:
    """Choose the animations that play together, and return their channels.

    The specification leaves the choice open. Blender exports an animation for each action, so those that
    drive different objects are parts of one shot, and those that drive the same one are alternatives.
    Of alternatives the first plays, but a held pose, such as a T-pose, gives way to any that moves.
    """
    playing: list[_Clip] = []
    left_out = []
    driven: set[tuple[str, int]] = set()
    for clip in sorted(_read_clips(asset, nodes), key=lambda clip: not clip.moves):
        if driven.isdisjoint(clip.objects):
            playing.append(clip)
            driven |= clip.objects
        elif clip.moves:
            left_out.append(clip)
    if left_out:
        first = left_out[0]
        rival = next(clip for clip in playing if clip.objects & first.objects)
        more = f" (and {len(left_out) - 1:,} more)" if len(left_out) > 1 else ""
        asset.source.warn(
            f"the animation {rival.name} plays, and not {first.name}{more}, "
            "which would move the same object; to play another, export it alone"
        )
    return [channel for clip in playing for channel in clip.channels]


def duration(channels: list[Channel]) -> float:
    """Return the time in seconds after which nothing moves."""
    return max([0.0, *(float(channel.times[-1]) for channel in channels if channel.changes())])


def pose_at(default: Pose, channels: list[Channel], time: float) -> Pose:
    """Return the pose at a time in seconds. What no channel drives keeps its default."""
    translations = default.translations.copy()
    rotations = default.rotations.copy()
    scales = default.scales.copy()
    morph_weights = dict(default.morph_weights)
    quaternions = {}
    for channel in channels:
        node, path, weight = channel.target
        value = channel.value_at(time)
        if path == "translation":
            translations[node] = value
        elif path == "rotation":
            quaternions[node] = value
        elif path == "scale":
            scales[node] = value
        elif weight is None:
            morph_weights[node] = value
        else:
            morph_weights[node] = morph_weights[node].copy()
            morph_weights[node][weight] = value[0]
    rotations[list(quaternions)] = rotation_matrices(np.array(list(quaternions.values())))
    return Pose(translations, rotations, scales, morph_weights)
