"""Blend shapes and skinning, worked out by UsdSkel at the very time that is asked for.

Interpolating between baked poses would not do: a limb that turns between two samples would shrink.
"""

from typing import NamedTuple

import numpy as np
from pxr import Sdf, Usd, UsdSkel, Vt

from .source import Source
from .usd_motion import Timeline, mirrors


class BlendShapes:
    """The blend shapes of one mesh, with their in-between shapes, and the animation that weights them."""

    def __init__(
        self, source: Source, prim: Usd.Prim, names: list[str], animation: UsdSkel.AnimQuery
    ) -> None:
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
        animated_weights = self._animation.ComputeBlendShapeWeights(time)
        if not animated_weights:
            return
        order = self._animation.GetBlendShapeOrder()
        if len(animated_weights) != len(order):
            path = self._animation.GetPrim().GetPath()
            self._source.fail(f"{path} has {len(animated_weights):,} weights for {len(order):,} blend shapes")
        by_name = dict(zip(order, animated_weights, strict=True))
        weights = Vt.FloatArray([by_name.get(name, 0.0) for name in self._names])
        sub_shape_weights, blend_shape_indices, sub_shape_indices = self._query.ComputeSubShapeWeights(
            weights
        )
        fits = self._query.ComputeDeformedPoints(
            sub_shape_weights,
            blend_shape_indices,
            sub_shape_indices,
            self._point_indices,
            self._offsets,
            points,
        )
        if not fits:
            self._source.fail(f"the blend shapes of {self._path} don't fit its {len(points):,} points")


class Skin:
    """The joint influences of one prim. What it returns is in the coordinates of the prim `skeleton`."""

    def __init__(
        self,
        source: Source,
        skeleton: Usd.Prim,
        skinning_query: UsdSkel.SkinningQuery,
        skeleton_query: UsdSkel.SkeletonQuery,
    ) -> None:
        self._source = source
        self._skinning_query = skinning_query
        self._skeleton_query = skeleton_query
        self.skeleton = skeleton  # The query's own prim is shared by all instances, and has no place.
        self.is_rigid = skinning_query.IsRigidlyDeformed()

    def _joint_matrices(self, time: Usd.TimeCode) -> Vt.Matrix4dArray:
        """Return each joint's matrix from the bind pose to its pose at `time`, in the skeleton's order."""
        matrices = self._skeleton_query.ComputeSkinningTransforms(time)
        if not (matrices and self._skeleton_query.HasBindPose()):
            path = self.skeleton.GetPath()
            self._source.fail(f"the bindTransforms or restTransforms of {path} don't fit its joints")
        return matrices

    def apply(self, points: Vt.Vec3fArray, time: Usd.TimeCode) -> None:
        """Skin `points` in place, linearly or by dual quaternions as the prim asks."""
        if not self._skinning_query.ComputeSkinnedPoints(self._joint_matrices(time), points, time):
            self._source.fail(
                f"the joint indices and weights of {self._skinning_query.GetPrim().GetPath()} "
                f"don't fit its {len(points):,} points or the joints of {self.skeleton.GetPath()}"
            )

    def matrix(self, time: Usd.TimeCode) -> np.ndarray:
        """Return the one matrix of a rigid binding."""
        probe_points = Vt.Vec3fArray([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)])
        self.apply(probe_points, time)  # This reports a broken binding, which the next call does not.
        return np.array(self._skinning_query.ComputeSkinnedTransform(self._joint_matrices(time), time))

    def mirrors(self, time: Usd.TimeCode) -> bool:
        """Return whether skinning turns most of the surface inside out. `apply` must have worked."""
        matrices = self._joint_matrices(time)
        mapper = self._skinning_query.GetJointMapper()
        if mapper:  # The prim has its own order of joints.
            matrices = mapper.RemapTransforms(matrices, Vt.Matrix4dArray())
        bind = np.array(self._skinning_query.GetGeomBindTransform(time))
        joint_indices, joint_weights = self._skinning_query.ComputeJointInfluences(time)
        weights = np.asarray(joint_weights)
        is_joint_mirrored = mirrors(bind @ np.asarray(matrices))
        is_mirrored = is_joint_mirrored.take(np.asarray(joint_indices), mode="clip")
        return bool(weights[is_mirrored].sum() > weights[~is_mirrored].sum())


class Deformers(NamedTuple):
    """What deforms a prim: its blend shapes, and after those its skin. It may lack either."""

    blend_shapes: BlendShapes | None = None
    skin: Skin | None = None


class Rigs:
    """The stage's skeletons and blend shapes. The timeline is told of the attributes that drive them."""

    def __init__(self, source: Source, timeline: Timeline) -> None:
        self._source = source
        self._timeline = timeline
        self._cache = UsdSkel.Cache()
        self._populated_roots: set[Sdf.Path] = set()
        self._has_warned = False

    def deformers(self, prim: Usd.Prim) -> Deformers:
        """Return what deforms the prim. Warn if it has joint weights that USD would not apply."""
        skinning_query = self._find_skinning_query(prim)
        skeleton = UsdSkel.BindingAPI(prim).GetInheritedSkeleton() if skinning_query is not None else None
        if skinning_query is None or not skeleton:
            if self._has_joint_weights(prim) and not self._looks_baked(prim):
                self._warn_once(
                    f"{prim.GetPath()} is left unskinned, as USD leaves it: skinning needs SkelBindingAPI, "
                    "a skel:skeleton, and a SkelRoot above with only Xforms and Scopes between"
                )
            return Deformers()

        skeleton_query = self._cache.GetSkelQuery(skeleton)
        if not skeleton_query:
            self._source.fail(f"the joints of {skeleton.GetPath()} are not a valid skeleton")
        blend_shapes = self._blend_shapes(prim, skinning_query, skeleton_query.GetAnimQuery())
        if skinning_query.HasJointInfluences():
            return Deformers(blend_shapes, self._skin(skeleton.GetPrim(), skinning_query, skeleton_query))
        if self._has_joint_weights(prim):
            self._source.fail(f"the joint indices and weights of {prim.GetPath()} don't fit each other")
        return Deformers(blend_shapes)

    def _find_skinning_query(self, prim: Usd.Prim) -> UsdSkel.SkinningQuery | None:
        """Return the prim's skinning query, or None if UsdSkel finds no joint influences or blend shapes."""
        root = UsdSkel.Root.Find(prim)
        if not root:
            return None
        if root.GetPath() not in self._populated_roots:
            self._populated_roots.add(root.GetPath())
            # USD's default would skip instances, and prototypes that lie under an `over` or a `class`.
            self._cache.Populate(root, Usd.TraverseInstanceProxies(Usd.PrimIsActive))
        query = self._cache.GetSkinningQuery(prim)
        if query.HasJointInfluences() or query.HasBlendShapes() or query.GetJointIndicesPrimvar():
            return query
        return None

    def _blend_shapes(
        self, prim: Usd.Prim, skinning_query: UsdSkel.SkinningQuery, animation: UsdSkel.AnimQuery
    ) -> BlendShapes | None:
        """Return the prim's blend shapes, or None if it has none or no animation weights them."""
        if not (animation and skinning_query.HasBlendShapes()):
            return None
        self._timeline.watch(animation.GetPrim().GetAttribute("blendShapeWeights"))
        return BlendShapes(self._source, prim, list(skinning_query.GetBlendShapeOrder()), animation)

    def _skin(
        self, skeleton: Usd.Prim, skinning_query: UsdSkel.SkinningQuery, skeleton_query: UsdSkel.SkeletonQuery
    ) -> Skin:
        """Return a prim's skin, and tell the timeline of its influences and of its joints' animation."""
        self._timeline.watch(
            skinning_query.GetJointIndicesPrimvar().GetAttr(),
            skinning_query.GetJointWeightsPrimvar().GetAttr(),
            skinning_query.GetGeomBindTransformAttr(),
        )
        animation = skeleton_query.GetAnimQuery()
        if animation:
            prim = animation.GetPrim()
            channels = [prim.GetAttribute(name) for name in ("translations", "rotations", "scales")]
            missing = [channel.GetName() for channel in channels if not channel.HasAuthoredValue()]
            if 0 < len(missing) < len(channels):
                self._warn_once(f"{prim.GetPath()} has no {missing[0]}, so USD leaves its joints at rest")
            self._timeline.watch(*channels)
        return Skin(self._source, skeleton, skinning_query, skeleton_query)

    @staticmethod
    def _has_joint_weights(prim: Usd.Prim) -> bool:
        """Return whether the prim itself has joint weights, whether or not they are bound to anything."""
        weights = prim.GetAttribute("primvars:skel:jointWeights")
        return bool(weights) and bool(weights.Get(Usd.TimeCode.EarliestTime()))

    @staticmethod
    def _looks_baked(prim: Usd.Prim) -> bool:
        """Return whether the prim's skinning seems to have been baked into its points or its transform.

        Baking turns the SkelRoot into an Xform and adds time samples, but leaves the weights behind.
        """
        if UsdSkel.Root.Find(prim):
            return False
        attributes = [prim.GetAttribute(name) for name in ("points", "xformOp:transform")]
        return any(attribute and attribute.GetNumTimeSamples() for attribute in attributes)

    def _warn_once(self, message: str) -> None:
        """Warn only once, since a crowd repeats the same mistake in every character."""
        if not self._has_warned:
            self._source.warn(message)
        self._has_warned = True
