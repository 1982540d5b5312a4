"""Blend shapes and skinning, worked out by UsdSkel at the very time that is asked for.

Interpolating between baked poses would not do: a limb that turns between two samples would shrink.
"""

from typing import Any

import numpy as np
from pxr import Usd, UsdSkel, Vt

from .source import Source
from .usd_motion import Timeline, mirrors


class BlendShapes:
    """The blend shapes of one mesh, with their in-between shapes, and the animation that weights them."""

    def __init__(self, source: Source, prim: Usd.Prim, names: list[str], animation: Any) -> None:
        self._source = source
        self._path = prim.GetPath()
        self._names = names
        self._animation = animation
        self._query = UsdSkel.BlendShapeQuery(UsdSkel.BindingAPI(prim))
        count = self._query.GetNumBlendShapes()
        if count != len(names) or not all(self._query.GetBlendShape(k) for k in range(count)):
            source.fail(f"{self._path} does not have a BlendShape for each name in its skel:blendShapes")
        self._point_indices = self._query.ComputeBlendShapePointIndices()
        self._offsets = self._query.ComputeSubShapePointOffsets()

    def apply(self, points: Vt.Vec3fArray, time: Usd.TimeCode) -> None:
        """Add the weighted offsets to `points`. A shape that the animation does not name has no weight."""
        given = self._animation.ComputeBlendShapeWeights(time)
        if not given:
            return
        order = self._animation.GetBlendShapeOrder()
        if len(given) != len(order):
            path = self._animation.GetPrim().GetPath()
            self._source.fail(f"{path} has {len(given):,} weights for {len(order):,} blend shapes")
        by_name = dict(zip(order, given, strict=True))
        weights = Vt.FloatArray([by_name.get(name, 0.0) for name in self._names])
        sub_shapes = self._query.ComputeSubShapeWeights(weights)
        if not self._query.ComputeDeformedPoints(*sub_shapes, self._point_indices, self._offsets, points):
            self._source.fail(f"the blend shapes of {self._path} don't fit its {len(points):,} points")


class Skin:
    """The joint influences of one prim. What it returns is in the coordinates of the prim `skeleton`."""

    def __init__(self, source: Source, skeleton: Usd.Prim, influences: Any, joints: Any) -> None:
        self._source = source
        self._influences = influences
        self._joints = joints
        self.skeleton = skeleton  # The query's own prim is shared by all instances, and has no place.
        self.is_rigid = influences.IsRigidlyDeformed()

    def _joint_matrices(self, time: Usd.TimeCode) -> Vt.Matrix4dArray:
        matrices = self._joints.ComputeSkinningTransforms(time)
        if not (matrices and self._joints.HasBindPose()):
            path = self.skeleton.GetPath()
            self._source.fail(f"the bindTransforms or restTransforms of {path} don't fit its joints")
        return matrices

    def apply(self, points: Vt.Vec3fArray, time: Usd.TimeCode) -> None:
        """Skin `points` in place, linearly or by dual quaternions as the prim asks."""
        if not self._influences.ComputeSkinnedPoints(self._joint_matrices(time), points, time):
            self._source.fail(
                f"the joint indices and weights of {self._influences.GetPrim().GetPath()} "
                f"don't fit its {len(points):,} points or the joints of {self.skeleton.GetPath()}"
            )

    def matrix(self, time: Usd.TimeCode) -> np.ndarray:
        """Return the one matrix of a rigid binding."""
        corners = Vt.Vec3fArray([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)])
        self.apply(corners, time)  # This reports a broken binding, which the next call does not.
        return np.array(self._influences.ComputeSkinnedTransform(self._joint_matrices(time), time))

    def mirrors(self, time: Usd.TimeCode) -> bool:
        """Return whether skinning turns most of the surface inside out. `apply` must have worked."""
        matrices = self._joint_matrices(time)
        if mapper := self._influences.GetJointMapper():
            matrices = mapper.RemapTransforms(matrices, Vt.Matrix4dArray())
        bind = np.array(self._influences.GetGeomBindTransform(time))
        indices, weights = map(np.asarray, self._influences.ComputeJointInfluences(time))
        is_mirrored = mirrors(bind @ np.asarray(matrices)).take(indices, mode="clip")
        return bool(weights[is_mirrored].sum() > weights[~is_mirrored].sum())


class Rigs:
    """Finds what deforms each prim, and tells the timeline of the attributes that drive it."""

    def __init__(self, source: Source, timeline: Timeline) -> None:
        self._source = source
        self._timeline = timeline
        self._cache = UsdSkel.Cache()
        self._roots: set[Any] = set()
        self._has_warned = False

    def deformers(self, prim: Usd.Prim) -> tuple[BlendShapes | None, Skin | None]:
        """Return the prim's blend shapes and its skin, which apply in that order. It may lack either."""
        influences = self._skinning_query(prim)
        skeleton = UsdSkel.BindingAPI(prim).GetInheritedSkeleton() if influences is not None else None
        if not skeleton:
            if self._has_own_influences(prim) and not self._looks_baked(prim):
                self._warn(
                    f"{prim.GetPath()} is left unskinned, as USD leaves it: skinning needs SkelBindingAPI, "
                    "a skel:skeleton, and a SkelRoot above with only Xforms and Scopes between"
                )
            return None, None

        joints = self._cache.GetSkelQuery(skeleton)
        if not joints:
            self._source.fail(f"the joints of {skeleton.GetPath()} are not a valid skeleton")
        blend_shapes = self._blend_shapes(prim, influences, joints.GetAnimQuery())
        if influences.HasJointInfluences():
            return blend_shapes, self._skin(skeleton.GetPrim(), influences, joints)
        if self._has_own_influences(prim):
            self._source.fail(f"the joint indices and weights of {prim.GetPath()} don't fit each other")
        return blend_shapes, None

    def _skinning_query(self, prim: Usd.Prim) -> Any:
        """Return None unless UsdSkel finds joint influences or blend shapes for the prim."""
        root = UsdSkel.Root.Find(prim)
        if not root:
            return None
        if root.GetPath() not in self._roots:
            self._roots.add(root.GetPath())
            # USD's default would skip instances, and prototypes that lie under an `over` or a `class`.
            self._cache.Populate(root, Usd.TraverseInstanceProxies(Usd.PrimIsActive))
        query = self._cache.GetSkinningQuery(prim)
        if query.HasJointInfluences() or query.HasBlendShapes() or query.GetJointIndicesPrimvar():
            return query
        return None

    def _blend_shapes(self, prim: Usd.Prim, influences: Any, animation: Any) -> BlendShapes | None:
        if not (animation and influences.HasBlendShapes()):
            return None
        self._timeline.watch(animation.GetPrim().GetAttribute("blendShapeWeights"))
        return BlendShapes(self._source, prim, list(influences.GetBlendShapeOrder()), animation)

    def _skin(self, skeleton: Usd.Prim, influences: Any, joints: Any) -> Skin:
        self._timeline.watch(
            influences.GetJointIndicesPrimvar().GetAttr(),
            influences.GetJointWeightsPrimvar().GetAttr(),
            influences.GetGeomBindTransformAttr(),
        )
        if animation := joints.GetAnimQuery():
            prim = animation.GetPrim()
            channels = [prim.GetAttribute(name) for name in ("translations", "rotations", "scales")]
            missing = [channel.GetName() for channel in channels if not channel.HasAuthoredValue()]
            if 0 < len(missing) < len(channels):
                self._warn(f"{prim.GetPath()} has no {missing[0]}, so USD leaves its joints at rest")
            self._timeline.watch(*channels)
        return Skin(self._source, skeleton, influences, joints)

    @staticmethod
    def _has_own_influences(prim: Usd.Prim) -> bool:
        weights = prim.GetAttribute("primvars:skel:jointWeights")
        return bool(weights) and bool(weights.Get(Usd.TimeCode.EarliestTime()))

    @staticmethod
    def _looks_baked(prim: Usd.Prim) -> bool:
        """Baking turns the SkelRoot into an Xform and adds time samples, but leaves the weights behind."""
        if UsdSkel.Root.Find(prim):
            return False
        samples = [prim.GetAttribute(name) for name in ("points", "xformOp:transform")]
        return any(attribute and attribute.GetNumTimeSamples() for attribute in samples)

    def _warn(self, doubt: str) -> None:
        """Warn only once, since a crowd repeats the same mistake in every character."""
        if not self._has_warned:
            self._source.warn(doubt)
        self._has_warned = True
