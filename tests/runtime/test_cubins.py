"""Every kernel must assemble for old and new GPUs, with no spills and no stray float64."""

import importlib
import math
import pkgutil
import re
import sys

import numpy as np
import pytest

from colorsweep.arrays import release_scratch
from colorsweep.runtime.kernels import Kernel

from ..workload import launch_everything

pytestmark = pytest.mark.cuda


def name_of(capability):
    return "sm_" + "".join(map(str, capability))


def assembled(ptx, capability):
    """The cubin, and the assembler's report."""
    from cuda.bindings import nvjitlink

    options = [f"-arch={name_of(capability)}", "-verbose", "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "kernel.ptx")
    nvjitlink.complete(linker)
    cubin, log = (
        bytearray(nvjitlink.get_linked_cubin_size(linker)),
        bytearray(nvjitlink.get_info_log_size(linker)),
    )
    nvjitlink.get_linked_cubin(linker, cubin)
    nvjitlink.get_info_log(linker, log)
    nvjitlink.destroy(linker)
    return bytes(cubin), log.decode()


def flaws(ptx, capability, float32, most_spilled=0):
    cubin, report = assembled(ptx, capability)
    assert cubin.startswith(b"\x7fELF")
    usage = re.findall(r"(\d+) bytes (stack frame|spill stores)", report)
    assert usage, report
    found = {what for size, what in usage if int(size) > most_spilled}
    return found | ({"float64"} if float32 and re.search(r"\.f64\b", ptx) else set())


def ptx_of(dispatcher, argument_types, capability):
    return dispatcher.compile(argument_types).library.get_asm_str(capability)


@pytest.fixture(params=[np.float32, np.float64])
def launched(request, cuda):
    """The precision, and each kernel that the workload launches with its argument types."""
    from colorsweep.runtime.cuda import launching, programs

    found, prepared = {}, launching.prepared

    def noted(dispatcher, blocks, threads, args):
        found[dispatcher, tuple(map(dispatcher.typeof_pyval, args))] = None
        return prepared(dispatcher, blocks, threads, args)

    release_scratch()  # A call that has a plan prepares nothing.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(programs, "prepared", noted)
        launch_everything(request.param)
    return request.param, list(found)


@pytest.mark.slow
@pytest.mark.parametrize("capability", [(7, 5), (9, 0, "a"), (12, 0, "a")], ids=name_of)
def test_every_kernel_assembles_cleanly(launched, capability):
    """Each architecture gets its own PTX, and from 9.0 on its "a" variant, as numba-cuda gives a card."""
    dtype, kernels = launched
    names = [dispatcher.py_func.__name__ for dispatcher, _ in kernels]
    assert [name for name in kernels_defined() if not any(each.endswith(name) for each in names)] == []

    def is_narrow(dispatcher, argument_types):
        """Some keep totals in float64 by design, and contact and the implicit solver keep all."""
        wide = "sum_interleaved|sum_as|scan_component|conjugate|damping|rigid|implicit|contact_(?!colliders)"
        is_given_wide = "float64" in str(argument_types) and "float32" not in str(argument_types)
        return dtype == np.float32 and not (is_given_wide or re.search(wide, dispatcher.py_func.__name__))

    def most_spilled(name):
        """A wide plate's twelve points don't fit in registers, nor does a face's path in float64."""
        if "wide_plate" in name:
            return math.inf
        if "quadratic" in name:  # Nor do ten nodes with four Gauss points, in float64.
            return 4096
        if re.search("(measure|curvature)_segment", name):  # A tendon's twenty points just miss.
            return 64
        return 1024 if re.search("test_faces_on|shape_guard", name) else 0

    found = []
    for dispatcher, argument_types in kernels:
        name = dispatcher.py_func.__name__
        ptx = ptx_of(dispatcher, argument_types, capability)
        float32 = is_narrow(dispatcher, argument_types)
        found += [(name, flaw) for flaw in flaws(ptx, capability, float32, most_spilled(name))]
    assert found == []


def kernels_defined():
    from colorsweep.arrays import cuda as primitives
    from colorsweep.runtime.cuda.programs import compiled_form

    for module in pkgutil.iter_modules(primitives.__path__):
        importlib.import_module(f"{primitives.__name__}.{module.name}")
    modules = [module for name, module in sys.modules.items() if name.startswith("colorsweep.")]
    # The check for races runs only on the CPU.
    modules = [module for module in modules if not module.__name__.startswith("colorsweep.runtime.races")]
    kernels = [
        value for module in modules for value in list(vars(module).values()) if isinstance(value, Kernel)
    ]
    defined = {
        compiled_form(k).dispatcher.py_func.__name__ if k.cooperative or k.blocks or k.halves else k.name
        for k in kernels
        if not (k.item and k.item.__module__.endswith("_cpu"))
    }
    assert len(defined) > 40
    return defined


def test_planted_flaws_are_found(cuda):
    from numba import float32

    from colorsweep.runtime.cuda.api import cuda as api

    def flawed(data):
        held = api.local.array(64, np.float32)
        for i in range(data.size):
            held[i] = data[i] * 0.1
        data[0] = held[api.threadIdx.x]

    assert flaws(ptx_of(api.jit(flawed, lto=False), (float32[::1],), (7, 5)), (7, 5), True) == {
        "float64",
        "stack frame",
    }
