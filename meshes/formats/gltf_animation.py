"""A glTF file's animations: which of them play, and the pose that they give at a time."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .gltf_asset import Asset, Json, extension, natural_number
from .gltf_nodes import Nodes, Pose, rotation_matrices

# The accessor type of the key values of each property.
_OUTPUT_TYPES = {"translation": "VEC3", "rotation": "VEC4", "scale": "VEC3", "weights": "SCALAR"}
# A JSON pointer of KHR_animation_pointer to a node's property, or to just one of its morph weights.
_POINTER = re.compile(r"/nodes/([0-9]+)/(translation|rotation|scale|weights)(?:(?<=weights)/([0-9]+))?")
# Exporters bake a held pose into keys that differ by rounding.
_ROUNDING = 1e-6


class Target(NamedTuple):
    """A node's property that a channel drives. `weight` is set where that is a single morph weight."""

    node: int
    path: str  # "translation", "rotation", "scale" or "weights".
    weight: int | None = None


class Tangents(NamedTuple):
    """A cubic spline's (keys, width) rates of change per second, into each key and out of it."""

    incoming: np.ndarray
    outgoing: np.ndarray


class Channel(NamedTuple):
    """The keyframes of one target.

    Attributes:
        interpolation: "STEP", "LINEAR" or "CUBICSPLINE".
        times: (keys,) in seconds.
        values: (keys, width).
        tangents: The tangents of a cubic spline, or None for the other interpolations.
    """

    target: Target
    interpolation: str
    times: np.ndarray
    values: np.ndarray
    tangents: Tangents | None

    def changes(self) -> bool:
        """Return whether the value ever changes by more than rounding."""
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
        interval = self.times[after] - self.times[before]
        t = max((time - self.times[before]) / interval, 0)
        start = self.values[before]
        end = self.values[after]
        if self.tangents is not None:
            start_tangent = interval * self.tangents.outgoing[before]
            end_tangent = interval * self.tangents.incoming[after]
            return _hermite(start, start_tangent, end, end_tangent, t)
        if self.target.path == "rotation":
            return _slerp(start, end, t)
        return start + t * (end - start)


def _hermite(
    start: np.ndarray, start_tangent: np.ndarray, end: np.ndarray, end_tangent: np.ndarray, t: float
) -> np.ndarray:
    """Return the cubic Hermite curve at `t`, from 0 to 1. The tangents are derivatives by `t`."""
    blend = 3 * t**2 - 2 * t**3
    return start + blend * (end - start) + t * (1 - t) ** 2 * start_tangent - t**2 * (1 - t) * end_tangent


def _slerp(start: np.ndarray, end: np.ndarray, t: float) -> np.ndarray:
    """Turn from one unit quaternion to another at a steady rate, the short way round."""
    cosine = float(start @ end)
    if cosine < 0:
        end = -end
    angle = math.acos(min(abs(cosine), 1))
    if angle < _ROUNDING:
        return start + t * (end - start)
    return (math.sin((1 - t) * angle) * start + math.sin(t * angle) * end) / math.sin(angle)


def _read_target(asset: Asset, nodes: Nodes, entry: Json) -> Target | None:
    """Return what a channel drives, or None if that is something other than a pose, such as a color."""
    if "node" in entry and entry["path"] in _OUTPUT_TYPES:
        return Target(nodes.index(entry["node"]), entry["path"])
    pointer = extension(entry, "KHR_animation_pointer").get("pointer", "")
    if pointer.endswith("/KHR_node_visibility/visible"):
        asset.source.warn("its animation hides or shows nodes, but they keep their default visibility")
    match = _POINTER.fullmatch(pointer)
    if match is None:
        return None
    node, path, weight = match.groups()
    return Target(nodes.index(int(node)), path, None if weight is None else int(weight))


def _read_channel(asset: Asset, nodes: Nodes, target: Target, sampler: Json) -> Channel:
    """Return the keyframes that an animation's `sampler` gives for a target."""
    interpolation = sampler.get("interpolation", "LINEAR")
    if interpolation not in ("STEP", "LINEAR", "CUBICSPLINE"):
        asset.source.fail(f"an animation has the unknown interpolation {interpolation!r:.40}")
    times = asset.reals(sampler["input"], "SCALAR", "key time")[:, 0]
    if not len(times) or (np.diff(times) < 0).any():
        asset.source.fail(f"accessors[{sampler['input']}] must hold key times that increase")

    values_per_key = 3 if interpolation == "CUBICSPLINE" else 1
    items_per_value = 1
    if target.path == "weights":
        morph_target_count = len(nodes.default_pose.morph_weights[target.node])
        if target.weight is None:
            items_per_value = morph_target_count
        elif target.weight >= morph_target_count:
            asset.source.fail(f"nodes[{target.node}] has no morph target {target.weight} to animate")
    asset.require_count(sampler["output"], len(times) * values_per_key * items_per_value, "key values")
    output = asset.reals(sampler["output"], _OUTPUT_TYPES[target.path], "key value")
    keys = output.reshape(len(times), values_per_key, -1)

    if interpolation == "CUBICSPLINE":
        incoming, values, outgoing = keys.transpose(1, 0, 2)
        return Channel(target, interpolation, times, values, Tangents(incoming, outgoing))
    values = keys[:, 0]
    if target.path == "rotation":
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        if not lengths.all():
            asset.source.fail(f"accessors[{sampler['output']}] has a rotation of all zeros")
        values = values / lengths  # Quantized quaternions are only nearly of unit length.
    return Channel(target, interpolation, times, values, tangents=None)


class _Clip(NamedTuple):
    """One of the file's animations, with the objects that it drives and whether it ever moves them."""

    name: str
    channels: list[Channel]
    objects: set[tuple[str, int]]  # Each is "node", "skin" or "morph weights", with a node's or skin's index.
    moves: bool


def _read_clips(asset: Asset, nodes: Nodes) -> list[_Clip]:
    """Read the animations, less the channels that bear on no shown mesh, such as a camera's."""
    skins_of_joint = defaultdict(list)
    shown_skins = {nodes.entries[node]["skin"] for node in nodes.shown if "skin" in nodes.entries[node]}
    for skin in shown_skins:
        for joint in nodes.joints(skin):
            skins_of_joint[joint].append(skin)
    relevant_nodes = nodes.with_ancestors([*nodes.shown, *skins_of_joint])

    clips = []
    for number, animation in enumerate(asset.tree.get("animations", ())):
        channels = []
        objects = set()
        for entry in animation.get("channels", ()):
            target = _read_target(asset, nodes, entry["target"])
            if target is None:
                continue
            if target.path == "weights" and target.node in nodes.default_pose.morph_weights:
                objects.add(("morph weights", target.node))
            elif target.path != "weights" and target.node in relevant_nodes:
                objects.add(("node", target.node))
                objects.update(("skin", skin) for skin in skins_of_joint[target.node])
            else:
                continue
            sampler = animation["samplers"][natural_number(entry["sampler"])]
            channels.append(_read_channel(asset, nodes, target, sampler))
        name = repr(animation["name"])[:60] if animation.get("name") else f"animations[{number}]"
        moves = any(channel.changes() for channel in channels)
        clips.append(_Clip(name, channels, objects, moves))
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
    last_key_times = [float(channel.times[-1]) for channel in channels if channel.changes()]
    return max([0.0, *last_key_times])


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
