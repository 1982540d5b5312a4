"""Plans and the pool: what a call costs in calls of the driver, and that sparing them changes no result."""

import copy
import gc
import pickle
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colorsweep import arrays
from colorsweep.arrays import array_scan, radix_sort_pairs, release_scratch, to_device, to_host
from colorsweep.coloring import Coloring
from colorsweep.meshes import grid
from colorsweep.runtime.devices import assign, empty
from colorsweep.solver import VBD, XPBD, Multigrid, Plane, cloth

from ..matrices import elasticity
from ..streams import Foreign, address, call

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("cuda")]


def ints(count, below=9):
    return to_device(np.random.default_rng(count).integers(0, below, count, dtype=np.int32))


def second_call(double, function):
    function()
    gc.collect()  # The compiler leaves cycles that hold the first call's arrays.
    with double.counting() as calls:
        function()
    return calls


@pytest.mark.parametrize(
    ("function", "launches"),
    [
        (lambda x, y, z, one: array_scan(x, y), 2),
        (lambda x, y, z, one: array_scan(x), 2),
        (lambda x, y, z, one: radix_sort_pairs(x, y, end_bit=16), 6),
        (lambda x, y, z, one: arrays.runlength_encode(x, y, z, one), 3),
        (lambda x, y, z, one: arrays.array_sum(x, one), 2),
        (lambda x, y, z, one: arrays.array_cast(x, dtype="f4"), 1),
    ],
)
def test_a_repeated_primitive_only_launches(double, function, launches):
    args = ints(5000), ints(5000), ints(5000), ints(1)
    assert second_call(double, lambda: function(*args)) == {"launches": launches}


@pytest.mark.parametrize("solver", [XPBD, VBD])
@pytest.mark.parametrize("colliders", [[], [Plane((0, -1, 0))]])
def test_a_step_without_contact_is_one_graph_launch(double, solver, colliders):
    sim = solver(cloth(grid(4), pins=[0]), substeps=2, colliders=colliders, device="cuda")
    assert second_call(double, sim.step) == {"graph_launches": 1}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::colorsweep.solver.ConvergenceWarning")
def test_an_iteration_of_multigrid_is_one_graph_and_an_update_allocates_nothing(double):
    matrix, modes = elasticity(8, 4, 4)
    solver, b = Multigrid(matrix.astype("f4"), modes, device="cuda"), to_device(np.ones(336, np.float32))
    few, more = (second_call(double, lambda n=n: solver.solve(b, maxiter=n)) for n in (1, 8))
    assert more - few == {"graph_launches": 4, "copies": 1, "waits": 1}
    assert second_call(double, lambda: solver.update(matrix))["allocations"] == 0


def test_grouping_waits_once(double):
    few, many = ints(3000, 256), ints(3000, 2000)
    assert second_call(double, lambda: Coloring(few).sizes) == {"launches": 4, "copies": 1, "waits": 1}
    assert second_call(double, lambda: Coloring(few).groups)["waits"] == 1
    calls = second_call(double, lambda: Coloring(many))
    assert (calls["waits"], calls["allocations"]) == (1, 0)


def test_a_plan_is_repeated_without_its_checks(monkeypatch):
    x, out = ints(70), ints(70)
    array_scan(x, out)
    assign(x, np.ones(70, np.int32))
    monkeypatch.setattr("colorsweep.arrays.scan.device_of", None)
    assert to_host(array_scan(x, out))[-1] == 70


def test_a_plan_is_only_for_the_very_same_arguments():
    x, out = to_device(np.ones(6, np.int32)), ints(6)
    assert [to_host(array_scan(x, out, inclusive))[-1] for inclusive in (True, False)] == [6, 5]
    assert to_host(array_scan(x.reshape(3, 2), out.reshape(3, 2)))[-1].tolist() == [3, 3]
    frozen = Foreign([0] * 6)
    array_scan(x, frozen)
    interface = frozen.__cuda_array_interface__ | {"data": (address(frozen.array), True)}
    with pytest.raises(ValueError, match="read-only"):
        array_scan(x, type("Frozen", (), {"__cuda_array_interface__": interface})())
    with pytest.raises(TypeError, match="must be int32"):
        array_scan(x, out.view("f4"))
    radix_sort_pairs(x, out, 1)
    with pytest.raises(TypeError, match="must be an integer"):
        radix_sort_pairs(x, out, True)
    reals = to_device(np.ones(1))
    for zero in (0.0, -0.0):
        arrays.map(lambda one, factor: one * factor, to_device(np.ones(1)), zero, out=reals)
        assert np.signbit(to_host(reals)[0]) == np.signbit(zero)


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from([40, 4100, 9000]), st.booleans()), min_size=3, max_size=6))
def test_plans_stay_right_as_scratch_grows_and_blocks_change_hands(turns):
    release_scratch()
    for turn, (count, then_release) in enumerate(turns):
        values = np.random.default_rng(turn).integers(0, 4, count, dtype=np.int32)
        keys, order = to_device(values), to_device(np.arange(count, dtype=np.int32))
        bystanders = [to_device(np.full(size, 7, np.int32)) for size in (3, 40, 4100)]
        radix_sort_pairs(keys, order, end_bit=2)
        assert np.array_equal(to_host(order), np.argsort(values, kind="stable"))
        assert all((to_host(array) == 7).all() for array in bystanders)
        del keys, order, bystanders
        if then_release:
            release_scratch()


def unused_bytes():
    from colorsweep.runtime.cuda.api import driver

    return driver.cuMemGetInfo()[1]


def test_a_plan_keeps_no_array_alive_and_idle_memory_can_be_released(double):
    gc.collect()
    release_scratch()
    before, x = unused_bytes(), ints(5000)
    radix_sort_pairs(x, array_scan(x), end_bit=1)
    first = address(x)
    del x
    assert first in {address(array) for array in [ints(5000), ints(5000)]}
    assert unused_bytes() < before
    release_scratch()
    assert unused_bytes() == before


def test_a_block_outlives_its_slices_and_a_dead_cycle():
    part = to_device(np.arange(100, dtype=np.int32))[50:]
    cycle = [ints(100)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    others = [to_device(np.full(100, k, np.int32)) for k in range(30)]
    assert [to_host(array)[0] for array in [part, *others]] == [50, *range(30)]


def test_copies_of_an_array_have_their_own_memory():
    array = to_device(np.arange(4))
    for twin in (copy.deepcopy(array), pickle.loads(pickle.dumps(array))):
        array_scan(twin, twin)
        assert (to_host(twin).tolist(), to_host(array).tolist()) == ([0, 1, 3, 6], [0, 1, 2, 3])


def test_idle_memory_gives_way_when_the_card_is_full(double, monkeypatch):
    gc.collect()
    release_scratch()
    monkeypatch.setattr(double.settings, "memory", double.settings.memory - unused_bytes() + (3 << 20))
    empty(2 << 20, np.uint8, "cuda")
    assert unused_bytes() == 1 << 20
    assert empty(3 << 20, np.uint8, "cuda").size == 3 << 20


def test_exported_results_cost_a_wait_only_now_and_then(double):
    x = ints(10)
    with double.counting() as calls:
        for _ in range(200):
            assert array_scan(x).__cuda_array_interface__
    assert calls["waits"] <= 7 and calls["allocations"] <= 34


@pytest.fixture
def managed_blocks(double, monkeypatch):
    """Installs a memory manager that, like RMM's, uses a freed block again at once. Gives those in use."""
    from colorsweep.runtime.cuda import gpus
    from colorsweep.runtime.cuda.api import cuda, driver

    in_use, freed = set(), defaultdict(list)

    class Manager(cuda.cudadrv.driver.NumbaCUDAMemoryManager):
        def memalloc(self, size):
            pointer = freed[size].pop() if freed[size] else int(call("cuMemAlloc", size))
            in_use.add(pointer)

            def free():
                in_use.remove(pointer)
                freed[size].append(pointer)

            return cuda.MemoryPointer(None, driver.CUdeviceptr(pointer), size, finalizer=free)

    gpu = gpus.current_gpu()
    for owner, name in ((gpu.context, "memory_manager"), (cuda.cudadrv.driver, "_memory_manager")):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr(gpu, "pool", gpus.Pool(gpu.context))
    gpus.use_memory_manager(Manager)
    return in_use


def test_another_memory_manager_gets_back_what_is_freed(managed_blocks):
    array = ints(10)
    assert managed_blocks == {address(array)}
    del array
    assert not managed_blocks


def test_another_memory_manager_gets_no_block_that_a_stream_may_still_read(managed_blocks):
    reader, source = Foreign([0] * 4), to_device(np.int32([1, 2, 3, 4]))
    exported = source.__cuda_array_interface__["data"][0]
    call("cuStreamSynchronize", 1)
    call("cuMemcpyDtoDAsync", address(reader.array), exported, 16, reader.stream)
    del source
    assert to_host(to_device(np.zeros(4, np.int32))).sum() == 0
    assert reader.read() == [1, 2, 3, 4]
    release_scratch()
    assert exported not in managed_blocks


def test_a_block_is_not_freed_under_a_kernel_that_has_yet_to_run(double):
    values, total = to_device(np.ones(9, np.int32)), to_device(np.zeros(9, np.int32))
    array_scan(values, total)
    del values
    release_scratch()
    assert to_host(total)[-1] == 9
