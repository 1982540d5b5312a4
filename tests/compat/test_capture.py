"""`compat` inside Warp's graph capture, and under Newton's own examples."""

import gc
import importlib
import itertools
import sys
import types
import weakref

import numpy as np
import pytest

from colorsweep import compat
from colorsweep.arrays import release_scratch, to_device, to_host

from ..streams import Foreign, begin_capture, call, side_stream


def swap_in(monkeypatch, wp):
    """Returns the names of our functions that are called from then on."""
    called = set()
    for name in compat.__all__:
        if hasattr(wp.utils, name) and name.islower():
            ours = getattr(compat, name)
            monkeypatch.setattr(
                wp.utils, name, lambda *a, f=ours, n=name, **k: (called.add(n), f(*a, **k))[1]
            )
    return called


def doubled(x):
    return 2 * x


def pipeline(keys, values, sums, runs, lengths, count, total, ends):
    compat.radix_sort_pairs(keys, values, 3000)
    compat.runlength_encode(keys, runs, lengths, count, 3000)
    compat.segmented_sort_pairs(values, sums, 3000, ends)
    compat.array_cast(keys, sums)
    compat.map(doubled, sums, out=sums)
    compat.array_scan(sums, sums)


def check_replay(given, keys, values, sums, runs, lengths, count):
    unique, times = np.unique(given, return_counts=True)
    assert np.array_equal(keys[:3000], np.sort(given))
    assert np.array_equal(values[:3000], np.arange(3000))
    assert np.array_equal(sums[:3000], 2 * np.sort(given).cumsum())
    assert (runs[: count[0]].tolist(), lengths[: count[0]].tolist()) == (unique.tolist(), times.tolist())


def arrays_for_pipeline():
    ints = [np.zeros(6000, np.int32), np.arange(6000, dtype=np.int32), *np.zeros((3, 6000), np.int32)]
    return [*ints, np.zeros(1, np.int32), np.zeros(1, np.int32), np.int32([0, 3000])]


def test_a_cpu_graph_replays_the_calls_on_new_values(monkeypatch):
    wp = pytest.importorskip("warp")
    swap_in(monkeypatch, wp)
    arrays = [wp.array(each, device="cpu") for each in arrays_for_pipeline()]
    x, total, square = (wp.ones(n, device="cpu") for n in (5, 1, 1))
    for _ in range(3):  # The fast path for repeated calls must not run inside a capture.
        compat.array_sum(x, total)
    with wp.ScopedCapture("cpu") as capture:
        pipeline(*arrays)
        compat.array_sum(x, total)
        compat.array_inner(x, x, out=square)
    for seed in (2, 3):
        arrays[0].numpy()[:3000] = given = np.random.default_rng(seed).integers(0, 50, 3000)
        x.fill_(seed)
        wp.capture_launch(capture.graph)
        check_replay(given, *(each.numpy() for each in arrays[:6]))
        assert (total.numpy()[0], square.numpy()[0]) == (5 * seed, 5 * seed**2)


class Handle:
    """Stands in for Warp's Stream and Graph, which are hashed by identity."""


@pytest.mark.cuda
@pytest.mark.parametrize("blocking", [True, False])
def test_on_cuda_our_kernels_join_the_captured_stream(cuda, monkeypatch, blocking):
    """Warp can't start on the driver's double, so its arrays and its capture are stand-ins."""
    stream, graph = Handle(), Handle()
    stream.cuda_stream, stream.is_capturing = side_stream(blocking), True
    device = types.SimpleNamespace(stream=stream, captures={stream: graph}, is_capturing=True, is_cpu=False)

    class WarpArray(Foreign):
        requires_grad = _requires_grad = False
        dtype, size = None, np.inf

    WarpArray.device = device
    monkeypatch.setitem(sys.modules, "warp", types.SimpleNamespace(array=WarpArray))
    context = types.SimpleNamespace(_get_apic_capture_for_device=lambda device: None)
    monkeypatch.setitem(sys.modules, "warp._src.context", context)
    arrays = [WarpArray(each, stream.cuda_stream) for each in arrays_for_pipeline()]
    assert begin_capture(stream.cuda_stream, "THREAD_LOCAL") == "SUCCESS"
    try:
        pipeline(*arrays)
        compat.array_inner(arrays[0], arrays[0], arrays[6])
    finally:
        executable = call("cuGraphInstantiate", call("cuStreamEndCapture", stream.cuda_stream), 0)
    assert not to_host(arrays[5].array).any()  # Nothing has run yet.

    for seed in (2, 3):
        gc.collect()
        release_scratch()
        litter = [to_device(np.full(size, -1, np.int32)) for size in (1, 300, 3000, 6000)]
        given = np.random.default_rng(seed).integers(0, 50, 3000)
        arrays[0].write(np.append(given, [0] * 3000))
        call("cuGraphLaunch", executable, stream.cuda_stream)
        call("cuCtxSynchronize")
        check_replay(given, *(to_host(each.array) for each in arrays[:6]))
        assert to_host(arrays[6].array)[0] == given @ given
        assert all((to_host(each) == -1).all() for each in litter)
    memory = weakref.ref(graph)
    del graph, device.captures[stream]
    assert memory() is None


def assert_apart(groups, rows, count):
    colors = np.full(count, -1)
    for number, group in enumerate(groups):
        colors[group] = number
    assert sum(map(len, groups)) == count and (colors >= 0).all()
    for row in rows:
        assert all(colors[a] != colors[b] for a, b in itertools.combinations({*row} - {-1}, 2))


def test_a_builder_gets_groups_for_springs_hinges_joints_and_tendons():
    newton, wp = pytest.importorskip("newton"), pytest.importorskip("warp")
    builder = newton.ModelBuilder()
    compat.color_builder(builder)
    assert builder.particle_color_groups == builder.body_color_groups == []
    zero = wp.vec3(0.0)
    builder.add_cloth_grid(
        pos=zero, rot=wp.quat_identity(), vel=zero, dim_x=5, dim_y=5, cell_x=1, cell_y=1, mass=1, edge_ke=1.0
    )
    springs = [(0, far) for far in range(20, 36)]
    for ends in springs:
        builder.add_spring(*ends, 1.0, 0.0, 0.0)
    bodies = [builder.add_link() for _ in range(6)]
    joints = list(itertools.pairwise([-1, *bodies[:3]]))
    for parent, child in joints:
        builder.add_joint_ball(parent, child)
    builder.tendon_start, builder.tendon_guide_body = [0, 2], [0, 2, 3, 4, 5]
    compat.color_builder(builder)
    assert_apart(builder.particle_color_groups, [*builder.tri_indices, *builder.edge_indices, *springs], 36)
    assert_apart(builder.body_color_groups, [*joints, (0, 2), (3, 4, 5)], 6)
    with pytest.raises(TypeError, match="ModelBuilder"):
        compat.color_builder(None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "state", "flags"),
    [
        ("cloth.example_cloth_hanging", "particle_q", ["--solver", "vbd", "--width", "12", "--height", "8"]),
        ("softbody.example_softbody_hanging", "particle_q", []),
        ("cable.example_cable_pile", "body_q", []),
    ],
)
def test_newtons_examples_run_as_they_do_on_warps_own(name, state, flags, monkeypatch):
    newton, wp = pytest.importorskip("newton"), pytest.importorskip("warp")
    examples = importlib.import_module("newton.examples")
    example_class = importlib.import_module(f"newton.examples.{name}").Example
    parser = getattr(example_class, "create_parser", examples.create_parser)()

    def motion():
        with wp.ScopedDevice("cpu"):
            example = example_class(newton.viewer.ViewerNull(), parser.parse_args(flags))
            start = getattr(example.state_0, state).numpy().copy()
            for _ in range(2):
                example.step()
            return getattr(example.state_0, state).numpy() - start

    expected = motion()
    called = swap_in(monkeypatch, wp)
    monkeypatch.setattr(newton.ModelBuilder, "color", lambda builder, **_: compat.color_builder(builder))
    moved = motion()
    print(called, np.linalg.norm(moved - expected) / np.linalg.norm(expected))
    assert np.linalg.norm(moved - expected) < 0.1 * np.linalg.norm(expected)
    assert "cable" not in name or called
