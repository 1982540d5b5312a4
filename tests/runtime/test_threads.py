"""Results don't depend on threads, and the traps of threading layers and caches are avoided."""

import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from colorsweep.coloring import Coloring
from colorsweep.runtime import threads

from ..conftest import ROOT
from ..workload import halve

SETUP = """
import hashlib, numba, numpy as np
from colorsweep.meshes import beam, grid
from colorsweep.solver import VBD, XPBD, cloth, combine, soft_body

mesh = grid(150, plane="xz")
mesh.points += np.random.default_rng(0).normal(0, 1e-3, mesh.points.shape)
model = combine([cloth(mesh, pins=[0, 149]), soft_body(beam(30, 12, 12), pins=[0])])

def digest(_=None):
    state = hashlib.sha256()
    for solver in (XPBD, VBD):
        sim = solver(model, substeps=2, iterations=2)
        sim.step()
        state.update(sim.positions.tobytes() + sim.velocities.tobytes())
    return state.hexdigest()
"""


def test_one_state_hash_on_any_thread_count_and_a_second_process_compiles_nothing(python):
    code = "for n in (1, 2, 3, 7): numba.set_num_threads(n); print(digest(), numba.get_num_threads() - n)"
    lines = python(SETUP + code, NUMBA_NUM_THREADS=7).splitlines()
    assert len(lines) == 4
    assert len(set(lines)) == 1
    code = """
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    digest()
print(len(passes.buffer))
"""
    assert python(SETUP + code) == "0"


@pytest.mark.parametrize(("threaded_seconds", "share"), [(0.1, (0.9, 1)), (1, (0.9, 1)), (4, (0, 0.1))])
def test_threads_are_used_only_while_they_are_not_slower(monkeypatch, threaded_seconds, share):
    """On a mock clock, by which a serial run takes a second."""
    replay, spent = halve.prepare(Coloring(np.zeros(10_000, int)), np.ones(10_000)), []
    monkeypatch.setattr(threads, "time", SimpleNamespace(perf_counter=lambda: sum(cost for cost, _ in spent)))
    monkeypatch.setattr(threads.numba, "get_num_threads", lambda: 2)
    monkeypatch.setattr(threads, "_run_serially", lambda table: not spent.append((1, False)))
    monkeypatch.setattr(
        replay.whole, "_run_threaded", lambda count: not spent.append((threaded_seconds, True))
    )
    for _ in range(100):
        replay()
    assert share[0] <= np.mean([threaded for _, threaded in spent]) <= share[1]


@pytest.mark.slow
def test_concurrent_callers_survive_the_workqueue_layer(python):
    code = """
from concurrent.futures import ThreadPoolExecutor
from colorsweep.runtime import threads
threads._MIN_WORKQUEUE_THREAD_WORK = threads._MIN_THREAD_WORK
print(len({digest(), *ThreadPoolExecutor(3).map(digest, range(3))}), numba.threading_layer())
"""
    assert python(SETUP + code, NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS=2) == "1 workqueue"


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_simulate(python):
    code = """
import os
expected = digest()
if os.fork() == 0:
    os._exit(0 if digest() == expected else 1)
print(os.wait()[1])
"""
    assert python(SETUP + code, NUMBA_NUM_THREADS=2) == "0"


def test_an_edit_to_a_callee_in_another_file_is_not_hidden_by_the_cache(python, tmp_path):
    for layer in ("runtime", "arrays"):
        copy = shutil.copytree(ROOT / layer, tmp_path / "colorsweep" / layer)
    (copy.parent / "__init__.py").touch()
    code = """
import numpy as np
from colorsweep.arrays import radix_sort_pairs
keys = np.int32([1, -1])
radix_sort_pairs(keys, keys.copy())
print(keys)
"""
    assert python(code) == "[-1  1]"
    radix = copy / "radix.py"
    radix.write_text(radix.read_text().replace("if key.signed", "if not key.signed"))
    assert python(code) == "[ 1 -1]"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_survives_threads_that_the_user_started(python):
    code = """
import os, numba, numpy as np
from colorsweep.arrays import array_sum

@numba.njit(parallel=True)
def own(x):
    for i in numba.prange(len(x)):
        x[i] = 1

own(x := np.empty(10**6))
if os.fork() == 0:
    os._exit(0 if array_sum(x) == 10**6 else 1)
print(os.wait()[1])
"""
    assert python(code, NUMBA_NUM_THREADS=2) == "0"
