"""A loop of launches is stored once, however many turns it takes."""

import tracemalloc

import numpy as np
import pytest

from colorsweep.arrays import record, to_device, to_host
from colorsweep.meshes import grid
from colorsweep.runtime.kernels import Repeat, kernel
from colorsweep.runtime.programs import prepare
from colorsweep.solver import VBD, XPBD, Sphere, cloth

MODULUS = 1_000_003


@kernel(cost=1000, grain=1)
def append_digit(i, numbers, digit):
    """The result depends on the order of the launches, and on how often each one ran."""
    numbers[i] = (10 * numbers[i] + digit) % MODULUS


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("times", [0, 1, 2, 8, 9, 14, 100])
def test_repeats_run_in_order_and_as_often_as_they_say(device, graph, times):
    numbers = to_device(np.zeros(300, np.int64), device)
    one, two, three, four = (append_digit.over(0, 300, numbers, digit) for digit in (1, 2, 3, 4))
    program = prepare(device, one, Repeat([two, three], times), Repeat([four], 3), one, graph=graph)
    program()
    with record() as replay:
        program()
    replay()
    digits = ("1" + "23" * times + "444" + "1") * 2
    assert to_host(numbers).tolist() == [int(digits) % MODULUS] * 300


def draped(solver, substeps, **options):
    sheet = cloth(grid(4, plane="xz"), pins=[0])
    return solver(sheet, substeps=substeps, colliders=[Sphere((0, -1, 0), 0.5)], **options)


@pytest.mark.cuda
def test_the_size_of_a_steps_graphs_doesnt_depend_on_the_substeps(double):
    def nodes(substeps):
        with double.counting() as calls:
            draped(XPBD, substeps, device="cuda")
        return calls["graph_nodes"]

    assert nodes(10) == nodes(37) > 0
    # With contact, the loop's turn grows to eight substeps, and no further.
    assert nodes(400) == nodes(5000) < 2 * nodes(10)


@pytest.mark.parametrize("solver", [XPBD, VBD])
def test_the_memory_of_a_step_doesnt_depend_on_the_substeps(solver):
    def peak_bytes(substeps):
        tracemalloc.start()
        try:
            draped(solver, substeps)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    draped(solver, 10)  # Compiling takes memory too.
    assert peak_bytes(5000) < 1.5 * peak_bytes(400)


@pytest.mark.cuda
def test_a_step_launches_the_same_kernels_with_a_graph_and_without(cuda):
    """Two forms of a kernel may round differently on a card, which the emulator wouldn't show."""
    from colorsweep.runtime.cuda import programs

    def kernels(cuda_graph):
        names, prepared = [], programs.prepared

        def noted(compiled, *rest):
            names.append(compiled.py_func.__name__)
            return prepared(compiled, *rest)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(programs, "prepared", noted)
            draped(XPBD, 10, device="cuda", cuda_graph=cuda_graph)
        return names

    with_graph = kernels(cuda_graph=True)
    assert any("tail" in name for name in with_graph)
    assert kernels(cuda_graph=False) == with_graph
