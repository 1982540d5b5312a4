"""Which meshes of a USD stage are read, when they move, and which files lie behind them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from colorsweep.meshes import MeshFileError, MeshFileWarning, load
from colorsweep.meshes.formats.source import Source
from colorsweep.meshes.formats.usd import referenced_files

from .usd_stages import TRIANGLE, animation_of, instancer, prim, stage, translate, triangle, tuples, turned

Usd = pytest.importorskip("pxr.Usd")
UsdGeom = pytest.importorskip("pxr.UsdGeom")
UsdUtils = pytest.importorskip("pxr.UsdUtils")
pytestmark = pytest.mark.filterwarnings("error::colorsweep.meshes.MeshFileWarning")

INVISIBLE = 'token visibility = "invisible"'
RISE = translate({20: (0, 0, 0), 40: (0, 0, 2)})


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def purpose(name):
    return f'uniform token purpose = "{name}"'


def heights(points):
    """Each triangle is told by its z."""
    return points[::3, 2].tolist()


OPINIONS = ["", "", INVISIBLE, 'token visibility = "inherited"']
OPINIONS += [purpose(name) for name in ("default", "render", "proxy", "guide")]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.sampled_from(OPINIONS)] * 3), max_size=4))
def test_the_meshes_read_are_those_that_usd_would_render(branches):
    prims = [
        prim("Xform", f"A{k}", outer, prim("Scope", "B", inner, triangle("M", own, z=k + 1)))
        for k, (outer, inner, own) in enumerate(branches)
    ]
    path = stage(triangle(), *prims)
    found = heights(load(path).points)
    opened = Usd.Stage.Open(str(path))
    meshes = [UsdGeom.Mesh(each) for each in opened.Traverse() if each.IsA(UsdGeom.Mesh)]
    assert found == [
        k
        for k, mesh in enumerate(meshes)
        if mesh.ComputeVisibility() != "invisible" and mesh.ComputePurpose() in ("default", "render")
    ]


def test_proxies_are_read_where_there_is_nothing_to_render():
    path = stage(
        triangle("A", purpose("guide")), triangle("B", purpose("proxy"), z=1), triangle("C", INVISIBLE)
    )
    assert heights(load(path).points) == [1]


@pytest.mark.parametrize(("opinion", "doubt"), [(INVISIBLE, "invisible"), (purpose("guide"), "guides")])
def test_a_lone_hidden_mesh_is_read_with_a_warning(opinion, doubt):
    with pytest.warns(MeshFileWarning, match=doubt):
        assert_array_equal(load(stage(triangle("M", opinion))).points, TRIANGLE)


@pytest.mark.parametrize("opinion", [INVISIBLE, purpose("proxy")])
def test_prototypes_inherit_from_their_instancer_and_not_from_their_parents(opinion):
    library = prim("Scope", "Library", opinion, triangle())
    hidden = instancer("Hidden", "/Library/M", opinion, positions=[(0, 0, 1)])
    shown = instancer("Shown", "/Library/M", positions=[(0, 0, 2)])
    assert heights(load(stage(library, hidden, shown)).points) == [2]


def test_a_collider_keeps_the_meshes_that_are_visible_at_the_start():
    leaves = triangle("A", RISE, 'token visibility.timeSamples = {20: "inherited", 30: "invisible"}')
    comes = triangle("B", 'token visibility.timeSamples = {20: "invisible", 30: "inherited"}', z=9)
    with pytest.warns(MeshFileWarning, match="/A.visibility changes at time code 30"):
        animation = animation_of(stage(leaves, comes))
    assert [heights(animation.points_at(time)) for time in (0, 1, 2)] == [[0], [1], [2]]
    assert heights(load(stage(leaves, comes, metadata="startTimeCode = 35")).points) == [9]


@pytest.mark.parametrize(
    ("metadata", "seconds", "first"),
    [
        ("", 2, 0),
        ("startTimeCode = 30", 1, 1),
        ("startTimeCode = 0\nendTimeCode = 900", 4, 0),
        ("startFrame = 30\nendFrame = 35", 1, 1),
        ("startTimeCode = 50\nendTimeCode = 60", 0, 2),
    ],
)
def test_motion_lasts_from_the_start_to_the_last_sample(metadata, seconds, first):
    path = stage(prim("Xform", "Lift", RISE, triangle()), metadata=metadata)
    animation = animation_of(path)
    assert animation.seconds == seconds
    assert heights(load(path).points) == heights(animation.points_at(0)) == [first]
    assert heights(animation.points_at(seconds)) == [2]


def test_a_stage_with_no_start_starts_when_its_meshes_are_first_shown_or_hidden():
    blinks = triangle("A", RISE, 'token visibility.timeSamples = {5: "inherited", 9: "invisible"}')
    with pytest.warns(MeshFileWarning, match="changes at time code 9"):
        assert animation_of(stage(blinks)).seconds == 3.5


def test_what_moves_no_point_takes_no_time():
    held = triangle("M", translate({5: (0, 0, 1), 9: (0, 0, 1)}))
    path = stage(held, prim("Camera", "Camera", RISE), triangle("Guide", RISE, purpose("guide")))
    animation = animation_of(path)
    assert (animation.seconds, heights(animation.points_at(3))) == (0, [1])


@pytest.mark.skipif(Usd.GetVersion() < (0, 25, 8), reason="USD is too old for splines")
def test_a_transform_may_follow_a_spline():
    spline = "double xformOp:rotateZ.spline = {\n10: 0; post linear,\n20: 90; post held,\n}"
    animation = animation_of(
        stage(triangle("M", spline, 'uniform token[] xformOpOrder = ["xformOp:rotateZ"]'))
    )
    assert animation.seconds == 1
    assert_allclose(animation.points_at(0.5), turned(TRIANGLE, 45), atol=1e-9)


def clipped(*clips):
    """Return a triangle whose points come from these value clips, each active for 10 time codes."""
    paths = ", ".join(f"@./{clip}@" for clip in clips)
    active = [(10 * k, k) for k in range(len(clips))]
    clip_set = f'asset[] assetPaths = [{paths}]\ndouble2[] active = {active}\nstring primPath = "/M"'
    return triangle(metadata=f"(clips = {{\ndictionary default = {{\n{clip_set}\n}}\n}})").replace(
        f"points = {tuples(TRIANGLE)}", "points"
    )


def write_clips():
    for k in range(2):
        points = tuples(np.add(TRIANGLE, [0, 0, k]))
        stage(prim("", "M", f"point3f[] points.timeSamples = {{{10 * k}: {points}}}"), name=f"clip{k}.usda")


def test_value_clips_play_and_a_missing_one_is_reported():
    write_clips()
    animation = animation_of(stage(clipped("clip0.usda", "clip1.usda")))
    assert (animation.seconds, heights(animation.points_at(1))) == (1, [1])
    with pytest.raises(MeshFileError, match="time code 10"):
        animation_of(stage(clipped("clip0.usda", "gone.usda"), name="other.usda"))


@pytest.mark.parametrize(
    ("motion", "metadata"),
    [
        ("point3f[] positions.timeSamples = {3: [(0, 0, 0)], 13: [(0, 0, 2)]}", ""),
        (
            "point3f[] positions.timeSamples = {3: [(0, 0, 0)]}\n"
            "vector3f[] velocities.timeSamples = {3: [(0, 0, 2)]}",
            "startTimeCode = 3\nendTimeCode = 13",
        ),
    ],
    ids=["positions", "velocities"],
)
def test_instances_move_between_their_samples(motion, metadata):
    inner = instancer("Inner", "/Outer/Inner/M", triangle(), positions=[(0, 0, 10), (0, 0, 20)])
    animation = animation_of(stage(instancer("Outer", "/Outer/Inner", motion, inner), metadata=metadata))
    assert (animation.seconds, heights(animation.points_at(0.25))) == (1, [10.5, 20.5])


def test_instances_of_several_prototypes_keep_their_order():
    pair = prim("Xform", "Pair", triangle("A", z=1), triangle("B", z=2))
    lines = "rel prototypes = [<M>, <Pair>]", "int[] protoIndices = [1, 0, 1]"
    places = "point3f[] positions = [(0, 0, 10), (0, 0, 20), (0, 0, 30)]"
    mesh = load(stage(prim("PointInstancer", "I", *lines, places, triangle(), pair)))
    assert heights(mesh.points) == [11, 12, 20, 31, 32]
    assert_array_equal(mesh.faces.ravel(), np.arange(15))


@pytest.mark.parametrize(
    "changing",
    [
        triangle("M", "int[] faceVertexIndices.timeSamples = {0: [0, 1, 2], 7: [0, 2, 1]}"),
        triangle("M", "int[] holeIndices.timeSamples = {0: [], 7: [0]}"),
        triangle("M", f"point3f[] points.timeSamples = {{0: {tuples(TRIANGLE)}, 7: {tuples(TRIANGLE) * 2}}}"),
        instancer("I", "/I/M", triangle(), "int[] protoIndices.timeSamples = {0: [0], 7: [0, 0]}"),
        instancer("I", "/I/M", triangle(), "point3f[] positions.timeSamples = {0: [(0, 0, 0)], 7: []}"),
    ],
    ids=["faces", "holes", "points", "instances", "positions"],
)
def test_a_changing_topology_loads_but_is_refused_as_an_animation(changing):
    assert_array_equal(load(stage(changing)).points, TRIANGLE)
    with pytest.raises(MeshFileError, match="time code 7"):
        animation_of(stage(changing))


def test_deeply_nested_prims_are_read():
    path = stage(f'def Xform "a" {{\n{translate((0, 0, 1))}' * 1200 + triangle() + "}\n" * 1200)
    assert heights(load(path).points) == [1200]
    assert referenced_files(Source(path, 3)) == []


@pytest.mark.parametrize(("depth", "cause"), [(20, "nodes are more than"), (40, "limit of 32")])
def test_nested_instancers_are_refused_before_they_are_expanded(depth, cause):
    levels = [instancer(f"L{k}", f"/P/L{k + 1}", positions=np.eye(3)) for k in range(depth)]
    path = stage('over "P" {', *levels, triangle(f"L{depth}"), "}", instancer("I", "/P/L0"))
    with pytest.raises(MeshFileError, match=cause):
        load(path)


def test_nested_instances_are_refused_before_they_are_expanded():
    def level(k):
        reference = f"(instanceable = true; references = </L{k + 1}>)"
        return prim("Xform", f"L{k}", *[prim("", f"I{copy}", metadata=reference) for copy in range(10)])

    with pytest.raises(MeshFileError, match="1,000,000 prims"):
        load(stage(*map(level, range(9)), prim("Xform", "L9", triangle())))


def names_behind(path):
    files = referenced_files(Source(Path(path), 100))
    return sorted(file.relative_to(Path.cwd().resolve()).as_posix() for file in files)


def test_every_file_behind_a_stage_is_found():
    write_clips()
    Path("parts").mkdir()
    for name in ("weave.png", "tile.1001.png", "scan.obj", "unrelated.png"):
        Path("parts", name).write_text("data")
    Path("broken.usda").write_text("#usda 1.0\ndef {")
    textures = "asset a = @./weave.png@", "asset b = @./tile.<UDIM>.png@", "asset c = @./gone.png@"
    stage(triangle("M", *textures), name="parts/deep.usda")
    stage(prim("", "M", metadata="(references = @./deep.usda@</M>)"), name="parts/payload.usda")
    for name in ("sub.usda", "chosen.usda", "other.usda", "packed.usda"):
        stage(triangle(), name=name)
    assert UsdUtils.CreateNewUsdzPackage("packed.usda", "pack.usdz")
    files = ["chosen.usda", "other.usda", "broken.usda", "parts/scan.obj", "pack.usdz[packed.usda]"]
    variants = "\n".join(f'"v{k}" (references = @./{file}@</M>) {{\n}}' for k, file in enumerate(files))
    choice = '(variants = {\nstring look = "v0"\n}\nprepend variantSets = "look")'
    path = stage(
        clipped("clip0.usda", "clip1.usda"),
        prim("", "Heavy", metadata="(payload = @./parts/payload.usda@</M>)"),
        prim("", "Look", f'variantSet "look" = {{\n{variants}\n}}', metadata=choice),
        metadata="subLayers = [@./sub.usda@]",
    )
    assert names_behind(path) == [
        *["broken.usda", "chosen.usda", "clip0.usda", "clip1.usda", "other.usda", "pack.usdz"],
        *["parts/deep.usda", "parts/payload.usda", "parts/scan.obj", "parts/tile.1001.png"],
        *["parts/weave.png", "sub.usda"],
    ]
    assert names_behind("pack.usdz") == []


def test_the_files_behind_a_gzipped_stage_lie_beside_it():
    layer = stage(triangle(), name="layer.usda").resolve()
    Path("weave.png").write_text("data")
    path = stage(prim("", "A", "asset a = @./weave.png@", metadata=f"(references = @{layer}@</M>)"))
    Path("a.usda.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert names_behind("a.usda.gz") == ["layer.usda", "weave.png"]
