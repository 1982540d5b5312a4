"""Arrays of other libraries go in uncopied, and come out as the same kind."""

import array
import ctypes
import gc
import pickle
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from colorsweep import arrays, compat
from colorsweep.arrays import array_scan, array_sum, to_device, to_host
from colorsweep.coloring import Coloring, balance, check, color, color_constraints, replicate
from colorsweep.meshes import Mesh, grid
from colorsweep.runtime import dlpack
from colorsweep.solver import VBD, XPBD, GaussSeidel, cloth, sweep

MAKERS = {
    "numpy": lambda xp, data, gpu: to_device(data.copy(), "cuda" if gpu else "cpu"),
    "array_api_strict": lambda xp, data, gpu: xp.asarray(data.copy()),
    "torch": lambda xp, data, gpu: xp.tensor(data, device="cuda" if gpu else "cpu"),
    "warp": lambda xp, data, gpu: xp.array(
        data, xp.dtype_from_numpy(data.dtype), device="cuda" if gpu else "cpu"
    ),
    "jax": lambda xp, data, gpu: xp.device_put(data.copy(), xp.devices("gpu" if gpu else "cpu")[0]),
    "cupy": lambda xp, data, gpu: xp.asarray(data),
}
ON_HOST = [pytest.param((name, False), id=name) for name in MAKERS if name != "cupy"]
ON_GPU = [
    pytest.param((name, True), id=f"{name}-cuda", marks=pytest.mark.cuda)
    for name in MAKERS
    if name != "array_api_strict"
]


@pytest.fixture(autouse=True)
def quick_collections():
    """Only this test's objects are collected: a walk over all that Numba has compiled takes seconds."""
    gc.freeze()
    yield
    gc.unfreeze()


def maker(request):
    name, gpu = request.param
    if gpu and request.getfixturevalue("cuda") != "gpu" and name != "numpy":
        pytest.skip(f"{name} needs a real GPU")
    xp = pytest.importorskip(name)
    if gpu and name == "jax" and xp.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA support")

    def make(data, dtype=None):
        return MAKERS[name](xp, np.asarray(data, dtype), gpu)

    make.name, make.device = name, "cuda" if gpu else "cpu"
    return make


@pytest.fixture(params=ON_HOST + ON_GPU)
def make(request):
    return maker(request)


@pytest.fixture(params=ON_HOST)
def make_on_host(request):
    return maker(request)


def values_of(result, example):
    """The contents of a result, read by its own library, which must be that of `example`."""
    gc.collect()
    assert type(result).__module__.split(".")[0] == type(example).__module__.split(".")[0] or all(
        hasattr(a, "gpu_data") for a in (result, example)
    )
    if hasattr(result, "tolist"):
        return result.tolist()
    if hasattr(result, "copy_to_host"):
        return result.copy_to_host().tolist()
    return (result.numpy() if hasattr(result, "numpy") else np.from_dlpack(result)).tolist()


@sweep
def double(i, x):
    x[i] *= 2


def test_results_are_of_the_callers_library(make):
    x, table = make([3, 3, 1], np.int32), make([[1, 2], [3, 4]], np.float32)
    assert values_of(array_scan(x), x) == [3, 6, 7]
    assert values_of(array_sum(table, axis=0), x) == [[4, 6]]
    assert values_of(arrays.array_inner(table, table, axis=1), x) == [[5], [25]]
    assert values_of(arrays.array_cast(table, dtype=np.int32), x) == [[1, 2], [3, 4]]
    assert values_of(arrays.map(lambda v: v + 1, x), x) == [4, 4, 2]
    assert [values_of(part, x) for part in arrays.runlength_encode(x)] == [[3, 1], [2, 1]]
    assert [values_of(group, x) for group in Coloring(x).groups] == [[], [2], [], [0, 1]]
    assert to_device(x, make.device) is x
    matrix = scipy.sparse.csr_array(np.float32([[2, 0], [0, 4]]))
    assert values_of(GaussSeidel(matrix, device=make.device).solve(make([2, 2], np.float32)).x, x) == [1, 0.5]


def test_outputs_are_written_in_place_unless_immutable(make):
    keys, values = make([2, 0, 1], np.int32), make([0, 1, 2], np.float32)
    if make.name == "jax":
        with pytest.raises(ValueError, match="read-only"):
            arrays.radix_sort_pairs(keys, values)
        with pytest.raises(TypeError, match="readonly"):
            double(Coloring([0, 1, 0]), values)
        assert values_of(values, keys) == [0, 1, 2]
        return
    arrays.radix_sort_pairs(keys, values)
    double(Coloring([0, 1, 0]), values)
    assert array_scan(keys, keys) is keys
    assert (values_of(keys, keys), values_of(values, keys)) == ([0, 1, 3], [2, 4, 0])


def test_zero_size_arrays_go_in_and_out(make):
    x = make(np.zeros((1, 0, 2)), np.float32)
    for result in (array_scan(x), arrays.map(abs, x), arrays.array_cast(x, dtype=np.int32)):
        assert (tuple(result.shape), to_host(result).shape, values_of(result, x)) == (
            (1, 0, 2),
            (1, 0, 2),
            [[]],
        )
    assert (array_sum(x), arrays.array_inner(x, x)) == (0, 0)
    assert values_of(array_sum(x, axis=1), x) == [[[0, 0]]]
    assert tuple(array_sum(x, axis=0).shape) == (1, 0, 2)
    assert array_scan(x, x) is x
    none = make([], np.int32)
    arrays.radix_sort_pairs(none, none)
    arrays.segmented_sort_pairs(none, none, 0, none)
    assert [values_of(part, x) for part in arrays.runlength_encode(none)] == [[], []]
    assert values_of(Coloring(none).offsets, x) == [0]


def test_colorings_and_solvers_take_any_library(make_on_host, tmp_path):
    make, sheet = make_on_host, grid(4)
    edges, expected = make(sheet.edges), color(sheet)
    coloring = color(edges)
    assert values_of(coloring.colors, edges) == color(sheet.edges).colors.tolist()
    assert values_of(replicate(coloring, 2).offsets, edges)[-1] == 32
    assert values_of(balance(sheet, make(expected.colors)).order, edges) == expected.order.tolist()
    assert values_of(check(edges, make(np.zeros(16, np.int32))).conflicts, edges) == sheet.edges.tolist()
    assert "conflicts: items 0 and 1" in str(check(edges, [0] * 16))
    assert values_of(color_constraints(edges, static=make(np.ones(16, bool))).colors, edges) == [0] * len(
        sheet.edges
    )
    assert values_of(color(make(np.zeros((0, 2), np.int32))).colors, edges) == []
    coloring.save(tmp_path / "c.npz")
    assert Coloring.load(tmp_path / "c.npz").as_dict() == coloring.as_dict()
    assert pickle.loads(pickle.dumps(coloring)).as_dict() == coloring.as_dict()

    model = cloth(Mesh(make(sheet.points, np.float32), faces=make(sheet.faces)), pins=make([0], np.int32))
    for sim in (
        XPBD(model, coloring=color_constraints(make(model.rows))),
        VBD(model, coloring=color(make(model.rows))),
    ):
        sim.velocities = make(np.ones((16, 3)), np.float32)
        assert sim.velocities[5].tolist() == [1, 1, 1]


def test_a_view_shares_memory_and_keeps_its_owner(make_on_host):
    source = make_on_host(np.arange(100_000), np.int32)
    first, second = to_host(source), to_host(source)
    assert np.shares_memory(first, second)
    del source, second
    gc.collect()
    others = [make_on_host(np.zeros(100_000), np.int32) for _ in range(4)]
    assert np.array_equal(first, np.arange(100_000)) and len(others) == 4


class OnlyDLPack:
    def __init__(self, source, device=None):
        self.source, self.device, self.streams = source, device, []

    def __dlpack__(self, stream=None, **options):
        self.streams.append(stream)
        return self.source.__dlpack__(**options, **({} if self.device else {"stream": stream}))

    def __dlpack_device__(self):
        return self.device or self.source.__dlpack_device__()


def test_each_protocol_alone():
    table = np.arange(12).reshape(3, 4)
    for wrap in (
        OnlyDLPack,
        lambda a: SimpleNamespace(__array_interface__=a.__array_interface__),
        memoryview,
    ):
        out = np.zeros((2, 3), int)
        array_scan(wrap(table[::-1, ::2]), wrap(out.T))
        assert np.array_equal(out.T, table[::-1, ::2].cumsum(axis=0))
    numbers = array.array("i", [1, 2])
    array_scan(numbers, numbers)
    assert numbers.tolist() == [1, 3]

    owner = np.arange(3)
    alive, seen = weakref.ref(owner), to_host(OnlyDLPack(owner))
    del owner
    assert alive() is not None
    del seen
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(("version", "readable"), [((1, 0), True), ((1, 99), True), ((2, 0), False)])
def test_only_known_major_versions_of_dlpack_are_read(version, readable):
    source = np.arange(3)
    try:
        capsule = source.__dlpack__(max_version=(1, 0))
    except TypeError:
        pytest.skip("NumPy before 2.1 exports no version")
    (ctypes.c_uint32 * 2).from_address(dlpack._capsule_pointer(capsule, b"dltensor_versioned"))[:] = version
    producer = SimpleNamespace(__dlpack__=lambda **options: capsule, __dlpack_device__=lambda: (1, 0))
    if readable:
        assert array_sum(producer) == 3
    else:
        with pytest.raises(TypeError, match=r"DLPack 2\.0"):
            array_sum(producer)


def test_a_null_pointer_is_an_empty_array():
    interface = {"shape": (1, 0, 2), "typestr": "<f4", "data": (0, False), "version": 3}
    assert array_scan(SimpleNamespace(__array_interface__=interface)).shape == (1, 0, 2)
    with pytest.raises(ValueError, match="no memory"):
        array_scan(SimpleNamespace(__array_interface__={**interface, "shape": (2,)}))


def test_memory_that_must_not_be_written():
    class Copying:
        def __array__(self, dtype=None, copy=None):
            return np.arange(3)

    frozen = np.arange(3)
    frozen.flags.writeable = False
    for out in (frozen, SimpleNamespace(__array_interface__=frozen.__array_interface__), memoryview(frozen)):
        with pytest.raises(ValueError, match="read-only"):
            array_scan(frozen, out)
    with pytest.raises((ValueError, TypeError), match="written to"):
        array_scan(frozen, OnlyDLPack(frozen))
    with pytest.raises(ValueError, match="broadcast"):
        array_scan(frozen, np.lib.stride_tricks.as_strided(np.arange(3), (3,), (0,)))
    with pytest.raises(ValueError, match="share memory"):
        array_scan(np.ones((2, 2)), np.lib.stride_tricks.as_strided(np.ones(3), (2, 2), (8, 8)))
    with pytest.raises(TypeError, match="must be an array"):
        array_scan(frozen, Copying())
    assert array_scan(Copying()).tolist() == [0, 1, 3]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("wrap", [np.matrix, np.ma.array, lambda data: np.array(data, object)])
def test_arrays_with_other_meanings_are_refused(wrap):
    odd = wrap([[0, 1], [1, 2]])
    calls = [
        array_scan,
        array_sum,
        color,
        color_constraints,
        Coloring,
        Mesh,
        to_host,
        lambda a: arrays.map(abs, a),
    ]
    for call in [*calls, lambda a: double(Coloring([0]), a), lambda a: color_constraints([[0]], static=a)]:
        with pytest.raises(TypeError, match=r"plain array|real numbers"):
            call(odd)


def test_tensors_that_are_more_than_their_memory():
    torch = pytest.importorskip("torch")
    assert arrays.array_cast(torch.ones(2), dtype=torch.int32).dtype == torch.int32
    for tensor, message in [
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2, dtype=torch.cfloat).conj().imag, "resolve_neg"),
        (torch.ones(2, dtype=torch.bfloat16), "bfloat16"),
        (OnlyDLPack(np.ones(2), (8, 0)), "other than the CPU"),
    ]:
        with pytest.raises(TypeError, match=message):
            array_sum(tensor)


def test_jax_never_wraps_a_result():
    jnp = pytest.importorskip("jax.numpy")
    assert array_sum(jnp.full((1, 3), 5), axis=1).tolist() == [[15]]
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        array_sum(jnp.full((1, 3), 2**30), axis=1)


def test_warp_vectors_stay_vectors():
    wp = pytest.importorskip("warp")
    data = np.arange(6, dtype=np.float32).reshape(2, 3)
    vectors, scalars = wp.array(data, wp.vec3, device="cpu"), wp.array([1, 10], wp.float32, device="cpu")
    for result, dtype, expected in [
        (array_scan(vectors), wp.vec3, data.cumsum(axis=0)),
        (array_sum(vectors, axis=-1), wp.vec3, [[3, 5, 7]]),
        (arrays.array_inner(vectors, vectors, axis=0), wp.float32, [55]),
        (arrays.map(lambda v, s: v * s, vectors, scalars), wp.vec3, data * [[1], [10]]),
        (
            arrays.map(lambda v, w, s: v * w * s, vectors, wp.vec3(1, 0, 1), wp.float32(2)),
            wp.vec3,
            data * [2, 0, 2],
        ),
        (arrays.array_cast(vectors, dtype=float), wp.vec3d, data),
    ]:
        assert wp.types.types_equal(result.dtype, dtype)
        assert np.array_equal(result.numpy(), expected)
    assert array_sum(vectors).tolist() == [3, 5, 7]
    pairs = wp.array([[1, 2], [3, 4]], wp.vec2, device="cpu")
    compat.radix_sort_pairs(np.int32([1, 0]), pairs, 2)
    assert pairs.numpy().tolist() == [[3, 4], [1, 2]]
    with pytest.raises(TypeError, match="by component"):
        arrays.map(lambda m: m * m, wp.ones(2, wp.mat22, device="cpu"))
    with pytest.raises(TypeError, match="by component"):
        arrays.map(lambda s, v: s * v, scalars, wp.vec2(1, 2))


def exporting(source, **changes):
    return SimpleNamespace(
        source=source, __cuda_array_interface__={**source.__cuda_array_interface__, **changes}
    )


@pytest.mark.cuda
def test_read_only_gpu_memory_is_never_written(cuda):
    source = to_device(np.arange(3.0))
    frozen = exporting(source, data=(source.__cuda_array_interface__["data"][0], True))
    assert to_host(array_scan(frozen)).tolist() == [0, 1, 3]
    with pytest.raises(ValueError, match="read-only"):
        array_scan(source, frozen)
    with pytest.raises(TypeError, match="readonly"):
        double(Coloring([0, 1, 0]), frozen)
    with pytest.raises(TypeError, match="masked"):
        array_scan(exporting(source, mask=source))
    with pytest.raises(TypeError, match="copy it with to_host"):
        color(frozen)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_busy_side_stream_is_honored(card, name):
    xp = pytest.importorskip(name)
    place = {"device": "cuda"} if name == "torch" else {}
    x, out = (xp.zeros(50_000_000, dtype=xp.int32, **place) for _ in range(2))
    array_scan(x, out)
    arrays.synchronize()
    with xp.cuda.stream(xp.cuda.Stream()) if name == "torch" else xp.cuda.Stream(non_blocking=True):
        for turn, wrap in enumerate([lambda a: a, lambda a: a, OnlyDLPack], 1):
            for _ in range(10):
                x += 1
            array_scan(wrap(x), wrap(out))
            assert int(out[-1]) == turn * 10 * len(x)


def test_the_pool_names_the_package_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "rmm", None)
    with pytest.raises(ImportError, match="install rmm-cu13"):
        arrays.use_rmm_pool()


@pytest.mark.cuda
def test_all_gpu_memory_comes_from_the_pool(card, python):
    pytest.importorskip("rmm")
    code = """
import numpy as np, rmm.statistics
from colorsweep.arrays import *
keys, values = to_device(np.arange(10**6)), to_device(np.arange(10**6))
radix_sort_pairs(keys, values)
use_rmm_pool(initial_size=2**28)
rmm.statistics.enable_statistics()
radix_sort_pairs(keys, values)
sums = array_scan(keys)
print(to_host(sums)[-1], rmm.statistics.get_statistics().current_bytes // 8_000_000)
"""
    assert python(code) == "499999500000 3"
