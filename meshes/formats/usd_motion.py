"""When a USD stage moves, and where its transforms put a prim."""

import numpy as np
from pxr import Sdf, Usd, UsdGeom


def authored_start(stage: Usd.Stage) -> float | None:
    """Return the stage's start time code, if it gives one."""
    # The second test also knows `startFrame`, which older files have.
    if stage.HasAuthoredMetadata("startTimeCode") or stage.HasAuthoredTimeCodeRange():
        return stage.GetStartTimeCode()
    return None


def samples_after(attribute: Usd.Attribute, time: Usd.TimeCode) -> list[float]:
    """Return the time codes of the attribute's samples that are later than `time`."""
    return [code for code in attribute.GetTimeSamples() if code > time.GetValue()]


def changes_after(attribute: Usd.Attribute, time: Usd.TimeCode) -> float | None:
    """Return the time code of the first later sample that differs from the value at `time`, if any does."""
    later = samples_after(attribute, time)
    if not later:
        return None
    value = attribute.Get(time)
    return next((code for code in later if attribute.Get(code) != value), None)


class Timeline:
    """The attributes that decide a pose, from which it finds the time codes between which any changes."""

    def __init__(self, stage: Usd.Stage) -> None:
        self._stage = stage
        self._attributes: dict[Sdf.Path, Usd.Attribute] = {}
        self._endless_codes: list[float] = []

    def watch(self, *attributes: Usd.Attribute) -> None:
        """Add those of the attributes that exist and may vary with time."""
        for attribute in attributes:
            if attribute and attribute.ValueMightBeTimeVarying():
                self._attributes[attribute.GetPath()] = attribute

    def add_endless(self, codes: list[float]) -> None:
        """Add a motion that may go on after its last time code, and so plays until the stage's end."""
        self._endless_codes += codes
        if self._stage.HasAuthoredTimeCodeRange():
            self._endless_codes.append(self._stage.GetEndTimeCode())

    def span(self) -> tuple[float, float]:
        """Return the first and the last time code of the motion. They are equal if nothing moves."""
        codes = list(self._endless_codes)
        for attribute in self._attributes.values():
            samples = attribute.GetTimeSamples()
            if not samples:
                codes += self._spline_codes(attribute)
            elif changes_after(attribute, Usd.TimeCode(samples[0])) is not None:
                codes += [samples[0], samples[-1]]
        start = authored_start(self._stage)
        if start is None:
            start = min(codes, default=0.0)
        return start, max([start, *codes])

    def _spline_codes(self, attribute: Usd.Attribute) -> list[float]:
        """Return the time codes of an attribute's spline, if it has one, and then the stage's end.

        Newer versions of USD may animate a scalar, such as an angle, by a spline in place of samples.
        """
        if not hasattr(attribute, "GetSpline"):
            return []
        codes = list(attribute.GetSpline().GetKnots().keys())
        if codes and self._stage.HasAuthoredTimeCodeRange():  # A spline may loop or slope on for ever.
            codes.append(self._stage.GetEndTimeCode())
        return codes


class Space:
    """The coordinates of the prim `top`: the world's for the pseudo-root, or those that a prototype lies in.

    Matrices are USD's: they are 4 x 4, and multiply row vectors from the right.
    """

    def __init__(self, top: Usd.Prim, timeline: Timeline) -> None:
        self._top = top
        self._timeline = timeline
        self._cache = UsdGeom.XformCache()
        self._watched = {top.GetPath()}

    def _contains(self, prim: Usd.Prim) -> bool:
        """Return whether the prim is `top`, or lies under it."""
        return prim.GetPath().HasPrefix(self._top.GetPath())

    def watch(self, prim: Usd.Prim) -> None:
        """Tell the timeline of every transform that `matrix` uses for this prim."""
        if not self._contains(prim):
            world = Space(prim.GetStage().GetPseudoRoot(), self._timeline)
            world.watch(prim)
            world.watch(self._top)
            return
        while prim.GetPath() not in self._watched:
            self._watched.add(prim.GetPath())
            xformable = UsdGeom.Xformable(prim)
            if xformable:
                self._timeline.watch(*[op.GetAttr() for op in xformable.GetOrderedXformOps()])
                if xformable.GetResetXformStack():  # The transforms above it don't count.
                    return
            prim = prim.GetParent()

    def matrix(self, prim: Usd.Prim, time: Usd.TimeCode) -> np.ndarray:
        """Return the matrix from the prim's own coordinates to this space."""
        self._cache.SetTime(time)
        if self._contains(prim):
            matrix, _resets_stack = self._cache.ComputeRelativeTransform(prim, self._top)
            return np.array(matrix)
        # A prototype's skeleton may lie outside it.
        to_world = self._cache.GetLocalToWorldTransform
        return np.array(to_world(prim) * to_world(self._top).GetInverse())


def transformed(points: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return (n, 3) points under one matrix, or (k, n, 3) points under each of k matrices."""
    # `@` would wake BLAS's threads in every frame, which then spin beside the solver's.
    return np.einsum("ni,...ij->...nj", points, matrices[..., :3, :3]) + matrices[..., 3:, :3]


def mirrors(matrices: np.ndarray) -> np.ndarray:
    """Return whether a matrix, or each of many, turns a surface inside out."""
    return np.linalg.det(matrices[..., :3, :3]) < 0
