"""USD characters, against closed forms and against USD's own baking."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from colorsweep.meshes import MeshFileError, MeshFileWarning, load

from .usd_stages import (
    BOUND,
    QUARTER_TURN,
    TRIANGLE,
    animation_of,
    instancer,
    matrix,
    prim,
    stage,
    translate,
    triangle,
    tuples,
    turned,
)

Usd = pytest.importorskip("pxr.Usd")
UsdGeom = pytest.importorskip("pxr.UsdGeom")
UsdSkel = pytest.importorskip("pxr.UsdSkel")
UsdUtils = pytest.importorskip("pxr.UsdUtils")
pytestmark = pytest.mark.filterwarnings("error::colorsweep.meshes.MeshFileWarning")

SWING = f"{{100: [(1, 0, 0, 0)], 110: [{QUARTER_TURN}]}}"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def influences(indices=(1, 1, 1), weights=(1, 1, 1), size=1, interpolation="vertex"):
    metadata = f'(elementSize = {size}; interpolation = "{interpolation}")'
    return (
        f"int[] primvars:skel:jointIndices = {list(indices)} {metadata}\n"
        f"float[] primvars:skel:jointWeights = {list(weights)} {metadata}"
    )


def rig(*parts, rotations=SWING, in_animation="", in_skeleton=""):
    """The joint `hip` stands still, and `leg` makes a quarter turn about z from time code 100 to 110."""
    take = prim(
        "SkelAnimation",
        "Take",
        'uniform token[] joints = ["hip/leg"]',
        "float3[] translations = [(0, 0, 0)]",
        f"quatf[] rotations.timeSamples = {rotations}",
        "half3[] scales = [(1, 1, 1)]",
        in_animation,
    )
    bones = prim(
        "Skeleton",
        "Bones",
        'uniform token[] joints = ["hip", "hip/leg"]',
        f"uniform matrix4d[] bindTransforms = {[matrix()] * 2}",
        f"uniform matrix4d[] restTransforms = {[matrix()] * 2}",
        "rel skel:animationSource = <Take>",
        take,
        in_skeleton,
        metadata=BOUND,
    )
    return prim("SkelRoot", "Rig", "rel skel:skeleton = <Bones>", bones, *parts, metadata=BOUND)


def skin(*lines):
    return triangle("Skin", *(lines or [influences()]), metadata=BOUND)


def assert_swings(path, place=lambda points: points):
    """Assert that the triangle turns 90 degrees about z in a second. `place` puts it in the world."""
    animation = animation_of(path)
    assert animation.seconds == pytest.approx(1)
    for time, degrees in ((0.5, 45), (0, 0), (0.123, 11.07), (1, 90), (7, 90)):
        assert_allclose(animation.points_at(time), place(turned(TRIANGLE, degrees)), atol=1e-5)
    assert_array_equal(load(path).points, animation.points_at(0))
    assert_array_equal(animation.mesh.points, animation.points_at(0))


@pytest.mark.parametrize("metadata", ["", "startTimeCode = 100\nendTimeCode = 110"])
@pytest.mark.parametrize(
    "binding",
    [
        influences(),
        influences([1], [1], interpolation="constant"),
        influences([0, 0, 0]) + '\nuniform token[] skel:joints = ["hip/leg", "hip"]',
    ],
    ids=["by vertex", "rigid", "own joint order"],
)
def test_a_swinging_limb_keeps_its_length(binding, metadata):
    assert_swings(stage(rig(skin(binding)), metadata=metadata))


def test_load_gives_the_pose_at_the_stages_start():
    path = stage(rig(skin()), metadata="startTimeCode = 105")
    assert_allclose(load(path).points, turned(TRIANGLE, 45), atol=1e-6)
    assert animation_of(path).seconds == 0.5


def test_a_skin_goes_with_its_skeleton_and_not_its_own_transform():
    moved = skin(influences(), translate({0: (9, 9, 9), 500: (8, 8, 8)}))
    assert_swings(
        stage(rig(moved, in_skeleton=translate((0, 0, 3)))), lambda points: np.add(points, [0, 0, 3])
    )


def test_the_bind_transform_comes_before_the_joints():
    path = stage(rig(skin(influences(), f"matrix4d primvars:skel:geomBindTransform = {matrix(x=5)}")))
    assert_allclose(animation_of(path).points_at(1), turned(np.add(TRIANGLE, [5, 0, 0]), 90), atol=1e-5)


def test_a_mirrored_skin_keeps_its_outside():
    path = stage(rig(skin(influences(), f"matrix4d primvars:skel:geomBindTransform = {matrix(scale_x=-1)}")))
    mesh = load(path)
    a, b, c = mesh.points[mesh.faces[0]]
    assert np.cross(b - a, c - a).tolist() == [0, 0, 2]


@pytest.mark.parametrize(("method", "length"), [("classicLinear", 0.5**0.5), ("dualQuaternion", 1)])
def test_two_joints_blend_by_the_method_asked_for(method, length):
    halves = influences([0, 1] * 3, [0.5] * 6, size=2)
    path = stage(rig(skin(halves, f'uniform token primvars:skel:skinningMethod = "{method}"')))
    assert_allclose(animation_of(path).points_at(1), length * turned(TRIANGLE, 45), atol=1e-5)


def test_nested_instances_of_a_character_move():
    stage(rig(skin()), name="rig.usda")
    hero = prim("", "Hero", metadata="(instanceable = true; references = @rig.usda@</Rig>)")
    stage(prim("Xform", "Group", hero), name="group.usda")
    reference = "(instanceable = true; references = @group.usda@</Group>)"
    path = stage(*[prim("", f"G{z}", translate((0, 0, z)), metadata=reference) for z in (1, 2)])
    assert_swings(path, lambda points: np.vstack([np.add(points, [0, 0, z]) for z in (1, 2)]))


def test_instances_of_one_character_may_each_have_their_own_take():
    stage(rig(skin()).replace("rel skel:animationSource = <Take>", ""), name="rig.usda")
    reference = "(instanceable = true; references = @rig.usda@</Rig>)"
    late = prim("", "Late", metadata="(references = @rig.usda@</Rig/Bones/Take> (offset = 5))")
    early = prim("", "Early", metadata="(references = @rig.usda@</Rig/Bones/Take>)")
    heroes = [
        prim("", f"Hero{take}", f"rel skel:animationSource = </{take}>", metadata=reference)
        for take in ("Early", "Late")
    ]
    animation = animation_of(stage(early, late, *heroes))
    assert animation.seconds == 1.5
    assert_allclose(
        animation.points_at(1), np.vstack([turned(TRIANGLE, 90), turned(TRIANGLE, 45)]), atol=1e-5
    )


@pytest.mark.parametrize("holder", ["def", "over", "class"])
@pytest.mark.parametrize("is_instanceable", ["true", "false"])
def test_characters_under_a_point_instancer_move(holder, is_instanceable):
    stage(rig(skin()), name="rig.usda")
    hero = prim("", "Hero", metadata=f"(instanceable = {is_instanceable}; references = @rig.usda@</Rig>)")
    prototypes = f'{holder} Xform "P" {{\n{translate((50, 0, 0))}{hero}}}'
    path = stage(instancer("Crowd", "/Crowd/P/Hero", prototypes, positions=[(0, 0, 1), (0, 0, 2)]))
    assert_swings(path, lambda points: np.vstack([np.add(points, [0, 0, z]) for z in (1, 2)]))


def test_a_prototypes_skeleton_may_lie_outside_it():
    hidden = prim("Xform", "Hidden", 'token visibility = "invisible"', skin())
    character = rig(hidden, in_skeleton=translate((0, 0, 3)))
    path = stage(character, instancer("I", "/Rig/Hidden/Skin", positions=[(0, 0, 1)]))
    assert_swings(path, lambda points: np.add(points, [0, 0, 4]))


def test_an_instancer_may_ride_on_a_joint():
    studs = instancer("Studs", "/Rig/Studs/M", influences([1], [1], interpolation="constant"), triangle())
    assert_swings(stage(rig(studs.replace('"Studs"', f'"Studs" {BOUND}'))))


SHAPES = """uniform token[] skel:blendShapes = ["unused", "bulge"]
rel skel:blendShapeTargets = [<Unused>, <Bulge>]
def BlendShape "Unused" {
    uniform vector3f[] offsets = [(7, 7, 7), (7, 7, 7), (7, 7, 7)]
}
def BlendShape "Bulge" {
    uniform int[] pointIndices = [1]
    uniform vector3f[] offsets = [(1, 0, 0)]
    uniform vector3f[] inbetweens:half = [(0, 0, 4)] (weight = 0.5)
}"""
WEIGHTS = """uniform token[] blendShapes = ["bulge", "other"]
float[] blendShapeWeights.timeSamples = {100: [0, 1], 110: [1, 1]}"""


@pytest.mark.parametrize("is_skinned", [True, False])
def test_blend_shapes_pass_through_their_in_betweens_before_skinning(is_skinned):
    placed = influences() if is_skinned else translate((0, 3, 0))
    animation = animation_of(stage(rig(skin(SHAPES, placed), in_animation=WEIGHTS)))
    for time, offset in (
        (0.25, [0, 0, 2]),
        (0.5, [0, 0, 4]),
        (0.75, [0.5, 0, 2]),
        (1, [1, 0, 0]),
        (0, [0] * 3),
    ):
        expected = TRIANGLE + np.outer([0, 1, 0], offset)
        expected = turned(expected, 90 * time) if is_skinned else np.add(expected, [0, 3, 0])
        assert_allclose(animation.points_at(time), expected, atol=1e-5)


@pytest.mark.parametrize("suffix", [".usda", ".usdc", ".usdz"])
def test_a_gzipped_character_moves_after_its_temporary_copy_is_gone(suffix):
    stage(rig(skin()), name="rig.usda")
    path = stage(prim("", "Hero", metadata="(instanceable = true; references = @./rig.usda@</Rig>)"))
    if suffix == ".usdz":
        assert UsdUtils.CreateNewUsdzPackage(str(path), "whole.usdz")
    else:
        assert Usd.Stage.Open(str(path)).Export(f"whole{suffix}")
    packed = Path(f"whole{suffix}.gz")
    packed.write_bytes(gzip.compress(Path(f"whole{suffix}").read_bytes()))
    assert_swings(packed)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("jointIndices = [1, 1, 1]", "jointIndices = [1, 1, 2]", "joints of /Rig/Bones"),
        ("[1, 1, 1] (e", "[1, 1] (e", "3 points"),
        (
            "jointWeights = [1, 1, 1] (elementSize = 1",
            "jointWeights = [1, 1, 1] (elementSize = 3",
            "each other",
        ),
        ("bindTransforms", "otherTransforms", "bindTransforms"),
        ('["hip", "hip/leg"]', '["hip/leg", "hip"]', "not a valid skeleton"),
        ("<Unused>", "<Gone>", "a BlendShape for each"),
        ("pointIndices = [1]", "pointIndices = [3]", "blend shapes of /Rig/Skin"),
        ("100: [0, 1]", "100: [0]", "1 weights for 2"),
    ],
)
def test_a_broken_rig_is_refused(old, new, cause, capfd):
    text = rig(skin(SHAPES, influences()), in_animation=WEIGHTS)
    with pytest.raises(MeshFileError, match=cause):
        animation_of(stage(text.replace(old, new))).points_at(0.5)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("old", "new", "doubt"),
    [
        ("def SkelRoot", "def Xform", "left unskinned"),
        ("rel skel:skeleton = <Bones>", "", "left unskinned"),
        (f'"Skin" {BOUND}', '"Skin"', "left unskinned"),
        ("half3[] scales = [(1, 1, 1)]", "", "has no scales"),
        ("translations = [(0, 0, 0)]", "translations = [(0, 0, 0), (0, 0, 0)]", "USD warns"),
    ],
)
def test_a_rig_that_usd_ignores_is_a_warning(old, new, doubt):
    with pytest.warns(MeshFileWarning, match=doubt):
        animation = animation_of(stage(rig(skin()).replace(old, new)))
    assert_array_equal(animation.points_at(1), TRIANGLE)


@pytest.mark.parametrize("binding", [influences(), influences([1], [1], interpolation="constant")])
def test_a_baked_character_is_not_skinned_twice_nor_warned_of(binding):
    path = stage(rig(skin(binding)), metadata="startTimeCode = 100\nendTimeCode = 110")
    baked = Usd.Stage.Open(Usd.Stage.Open(str(path)).Flatten())
    UsdSkel.BakeSkinning(baked.Traverse())
    baked.Export("baked.usda")
    assert_allclose(animation_of("baked.usda").points_at(1), turned(TRIANGLE, 90), atol=1e-5)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 999), st.sampled_from(["classicLinear", "dualQuaternion"]))
def test_random_rigs_agree_with_usds_baking_at_its_samples(seed, method):
    rng = np.random.default_rng(seed)
    turns = rng.normal(size=(3, 4))
    turns /= np.linalg.norm(turns, axis=1, keepdims=True)
    vectors = tuples(rng.normal(size=(3, 3)))
    character = rig(
        skin(
            SHAPES,
            influences([0, 1] * 3, rng.dirichlet([1, 1], 3).ravel().tolist(), size=2),
            f'uniform token primvars:skel:skinningMethod = "{method}"',
            f"matrix4d primvars:skel:geomBindTransform = {matrix(*vectors[0])}",
            translate(vectors[1]),
        ),
        rotations={100 + 5 * k: [turn] for k, turn in enumerate(tuples(turns))},
        in_animation=WEIGHTS,
        in_skeleton=translate({100: (0, 0, 0), 110: vectors[2]}),
    )
    path = stage(character, metadata="startTimeCode = 100\nendTimeCode = 110")
    animation = animation_of(path)
    baked = Usd.Stage.Open(Usd.Stage.Open(str(path)).Flatten())
    UsdSkel.BakeSkinning(baked.Traverse())
    mesh = UsdGeom.Mesh.Get(baked, "/Rig/Skin")
    for code in (100, 105, 110):
        to_world = mesh.ComputeLocalToWorldTransform(code)
        expected = [to_world.Transform(point) for point in mesh.GetPointsAttr().Get(code)]
        assert_allclose(animation.points_at((code - 100) / 10), expected, atol=1e-4)
