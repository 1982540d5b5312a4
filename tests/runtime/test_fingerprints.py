"""The key of the compile cache: it changes with all that a kernel uses, and with nothing else."""

import dis
import importlib
import inspect
import json
import os
import shutil
from unittest import mock

import numpy as np
import pytest

from colorsweep.arrays import to_device, to_host
from colorsweep.runtime import fingerprints
from colorsweep.runtime.compiling import LAYERS, source_hash
from colorsweep.runtime.kernels import Kernel

from ..conftest import ROOT


def copy_of_package(folder, layers):
    """Copy some layers into `folder`, and leave the others empty. Return the copy's root."""
    root, no_caches = folder / "colorsweep", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "package", root, ignore=no_caches)
    for layer in LAYERS:
        if layer in layers:
            shutil.copytree(ROOT / layer, root / layer, ignore=no_caches)
        else:
            (root / layer).mkdir()
            (root / layer / "__init__.py").touch()
    return root


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


# Each kernel of probes.py takes the number 1 from these files by another route. EDITS make it 2.
SOURCES = {
    "meshes/sizes.py": "BASE = 1\nATTRIBUTE = 1\nOPAQUE = 1\nUNUSED = 1\n",
    "coloring/parts.py": """
from enum import IntEnum
from typing import NamedTuple
import numpy as np
from numba.extending import overload
from ..meshes import sizes
from ..runtime.compiling import inline

DERIVED = 3 * sizes.BASE - 2 * sizes.BASE
TABLE = np.array([0, 1])

class Pair(NamedTuple):
    first: int; second: int

class Choice(IntEnum):
    ONLY = 1

class Settings:
    value = sizes.OPAQUE

@inline
def inner(): return 1  # inner
@inline
def outer(): return inner()
@inline
def closed_over(): return 1  # closed over
@inline
def with_default(value=1): return value

def overloaded(): raise NotImplementedError
@overload(overloaded, target="generic")
def _overloaded(): return lambda: 1

def opaque(): raise NotImplementedError
@overload(opaque, target="generic")
def _opaque():
    value = Settings.value
    return lambda: value
""",
    "solver/probes.py": """
from ..coloring import parts
from ..coloring.parts import DERIVED, TABLE, Choice, opaque, outer, overloaded, with_default
from ..meshes import sizes
from ..runtime.compiling import compiled, inline, named
from ..runtime.kernels import kernel

def closing_over(function):
    @kernel(1)
    @named("closure")
    def item(i, out, pair): out[i] = function()
    return item

closure = closing_over(parts.closed_over)
@kernel(1)
def helper(i, out, pair): out[i] = outer()
@kernel(1)
def constant(i, out, pair): out[i] = DERIVED
@kernel(1)
def attribute(i, out, pair): out[i] = sizes.ATTRIBUTE
@kernel(1)
def table(i, out, pair): out[i] = TABLE[1]
@kernel(1)
def default(i, out, pair): out[i] = with_default()
@kernel(1)
def field(i, out, pair): out[i] = pair.first
@kernel(1)
def member(i, out, pair): out[i] = Choice.ONLY.value
@kernel(1)
def overload(i, out, pair): out[i] = overloaded()
@kernel(1)
def unknown_object(i, out, pair): out[i] = opaque()
@compiled
def late_global(out): out[0] = LATE
@compiled
def untouched(out): out[0] = sizes.UNUSED

LATE = DERIVED
""",
}
EDITS = [
    ("meshes/sizes.py", "BASE = 1", "BASE = 2"),
    ("meshes/sizes.py", "ATTRIBUTE = 1", "ATTRIBUTE = 2"),
    ("meshes/sizes.py", "OPAQUE = 1", "OPAQUE = 2"),
    ("coloring/parts.py", "1  # inner", "2"),
    ("coloring/parts.py", "1  # closed over", "2"),
    ("coloring/parts.py", "[0, 1]", "[0, 2]"),
    ("coloring/parts.py", "ONLY = 1", "ONLY = 2"),
    ("coloring/parts.py", "value=1", "value=2"),
    ("coloring/parts.py", "first: int; second: int", "second: int; first: int"),
    ("coloring/parts.py", "lambda: 1", "lambda: 2"),
]
RUN_PROBES = """
import json, numpy as np
from numba.core import event
from colorsweep.coloring.parts import Pair
from colorsweep.runtime.devices import to_device, to_host
from colorsweep.runtime.kernels import Kernel
from colorsweep.runtime.programs import launch
from colorsweep.solver import probes

passes = "numba:run_pass"
if device == "cuda":
    from colorsweep.runtime.cuda.api import event
    passes = "numba-cuda:run_pass"
exec(after_import)
results = {}
for name in names:
    probe, out = getattr(probes, name), to_device(np.zeros(1, int), device)
    with event.install_recorder(passes) as recorder:
        launch(device, probe.over(0, 1, out, Pair(1, 2))) if isinstance(probe, Kernel) else probe(out)
    results[name] = int(to_host(out)[0]), bool(recorder.buffer)
print(json.dumps(results))
"""
ROUTES = ["helper", "constant", "closure", "attribute", "default", "field", "member", "overload"]


@pytest.fixture
def probes(python, tmp_path):
    """The root of a package of SOURCES, and a function that runs probes in a new process.

    For each probe, that gives its result and whether it was compiled.
    """
    root = copy_of_package(tmp_path / "install", ["runtime"])
    for name, text in SOURCES.items():
        (root / name).write_text(text)

    def run(names, device="cpu", install=root.parent, after_import=""):
        start = f"names, device, after_import = {names}, {device!r}, {after_import!r}"
        if device == "cuda":
            start += "\nfrom tests import driver\ndriver.has_card() or driver.install()"
        # Python's own cache would miss an edit that keeps a file's size, within the same second.
        places = {"PYTHONPATH": f"{install}{os.pathsep}{ROOT}", "PYTHONDONTWRITEBYTECODE": 1}
        return json.loads(python(start + RUN_PROBES, NUMBA_CACHE_DIR="", PYTHONHASHSEED="random", **places))

    return root, run


def test_an_edit_to_another_file_recompiles_just_what_uses_it(probes):
    root, run = probes
    assert run(["late_global", "untouched"]) == {"late_global": [1, True], "untouched": [1, True]}
    edit(root / "meshes/sizes.py", "BASE = 1", "BASE = 2")
    assert run(["late_global", "untouched"]) == {"late_global": [2, True], "untouched": [1, False]}


@pytest.mark.slow
def test_an_edit_takes_effect_by_every_route(probes, device, tmp_path):
    root, run = probes
    routes = ROUTES if device == "cuda" else [*ROUTES, "table"]  # The emulator has no constant arrays.
    names = [*routes, "unknown_object"]
    assert run(names, device) == {name: [1, True] for name in names}

    shutil.copytree(root.parent, tmp_path / "moved")
    for name in SOURCES:
        (tmp_path / "moved/colorsweep" / name).write_text("# A comment.\n" + SOURCES[name])
    assert run(routes, device, tmp_path / "moved") == {name: [1, False] for name in routes}

    for name, old, new in EDITS:
        edit(root / name, old, new)
    assert run(names, device) == {name: [2, True] for name in names}


@pytest.mark.slow
def test_an_edit_to_the_runtime_recompiles_everything(probes):
    root, run = probes
    run(["untouched"])
    with (root / "runtime/intrinsics.py").open("a") as file:
        file.write("# A comment.\n")
    assert run(["untouched"]) == {"untouched": [1, True]}


@pytest.mark.slow
def test_comments_in_other_layers_compile_nothing_in_a_solver_step(python, tmp_path):
    root = copy_of_package(tmp_path / "install", LAYERS)
    code = """
from numba.core import event
from colorsweep.meshes import grid
from colorsweep.solver import XPBD, cloth
with event.install_recorder("numba:run_pass") as passes:
    XPBD(cloth(grid(4), pins=[0]), substeps=2).step()
print(bool(passes.buffer))
"""
    assert python(code, PYTHONPATH=root.parent, NUMBA_CACHE_DIR="") == "True"
    for layer in ("meshes", "coloring", "solver"):
        for path in (root / layer).rglob("*.py"):
            with path.open("a") as file:
                file.write("# A comment.\n")
    assert python(code, PYTHONPATH=root.parent, NUMBA_CACHE_DIR="") == "False"


def test_an_edit_while_a_process_runs_leaves_no_stale_code(probes):
    """The process compiles what it has loaded, and must not store that under the hash of the new source."""
    root, run = probes
    sizes = root / "meshes/sizes.py"
    edited = sizes.read_text().replace("OPAQUE = 1", "OPAQUE = 2")
    after_import = f"import pathlib; pathlib.Path({str(sizes)!r}).write_text({edited!r})"
    assert run(["unknown_object"], after_import=after_import) == {"unknown_object": [1, True]}
    assert run(["unknown_object"]) == {"unknown_object": [2, True]}


def fingerprint_of(source):
    """The fingerprint of the function `f` in `source`, as if that were one of our modules."""
    scope = {"__name__": "colorsweep.solver.example"}
    exec(source, scope)
    return fingerprints.fingerprint(scope["f"])


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("X = {}\ndef f(): return X", "1", "1.0"),
        ("X = {}\ndef f(): return X", "0.0", "-0.0"),
        ("X = {}\ndef f(): return X", "((1, 2), 3)", "(1, (2, 3))"),
        ("import numpy as np\nX = np.{}(1)\ndef f(): return X", "int32", "uint32"),
        ("import numpy as np\nX = np.zeros({})\ndef f(): return X", "(2, 3)", "(3, 2)"),
        ("from numba import {} as X\ndef f(): return X(1)", "float32", "float64"),
        ("from math import {} as g\ndef f(x): return g(x)", "sin", "cos"),
        ("X = {}\ndef f(): return [X for _ in range(2)]", "1", "2"),
        ("def g(x): return f(x - {})\ndef f(x): return x and g(x)", "1", "2"),
        ("import numba\n@numba.njit(fastmath={})\ndef g(): pass\ndef f(): g()", "True", "False"),
        ("import enum\nX = enum.IntEnum('X', '{}').A\ndef f(): return X", "A B", "B A"),
    ],
)
def test_a_fingerprint_changes_with_a_value_and_not_with_a_comment(source, old, new):
    before = fingerprint_of(source.format(old))
    assert fingerprint_of("# A comment.\n\n" + source.format(old)) == before
    assert fingerprint_of(source.format(new)) != before


@pytest.fixture
def counts_whole_package(monkeypatch):
    """A function that says whether a fingerprint, which it is given as a call, hashes every source file."""

    def check(take_fingerprint, *args):
        with monkeypatch.context() as patch:
            patch.setattr(fingerprints, "_hash_of_sources", hashed := mock.Mock(return_value=""))
            take_fingerprint(*args)
        return hashed.called

    return check


@pytest.mark.parametrize(
    "source",
    [
        "class Settings: size = 1\ndef f(): return Settings.size",
        "def f():\n    from colorsweep.meshes import grid",
        "from colorsweep import meshes\ndef f(): return getattr(meshes, 'grid')",
        "import typing\nclass Row(typing.NamedTuple):\n    def size(): pass\ndef f(): return Row.size()",
    ],
)
def test_what_cannot_be_followed_counts_as_the_whole_package(counts_whole_package, source):
    assert counts_whole_package(fingerprint_of, source)


def test_no_kernel_of_ours_depends_on_the_whole_package(counts_whole_package, device):
    """One that did would be compiled again after every edit."""
    functions = {}
    for layer in ("arrays", "meshes", "coloring", "solver"):
        for path in (ROOT / layer).rglob("*.py"):
            name = ".".join(["colorsweep", *path.relative_to(ROOT).with_suffix("").parts])
            if "distributed" in name or ("cuda" in name and device == "cpu"):  # They need MPI, or numba-cuda.
                continue
            module = importlib.import_module(name.removesuffix(".__init__"))
            for attribute, value in vars(module).items():
                if isinstance(value, Kernel):
                    functions[name, attribute] = (value.item, value.span, value.turns, value.cooperative)
                elif hasattr(value, "py_func") or (inspect.isfunction(value) and is_inlined(value)):
                    functions[name, attribute] = value
    assert len(functions) > 500
    take = fingerprints.fingerprint
    assert [place for place, function in functions.items() if counts_whole_package(take, function)] == []


def is_inlined(function):
    return bool(fingerprints._overloads.of(function))


def test_only_our_functions_have_a_source_hash():
    assert source_hash(edit) is None and source_hash(np.sum) is None
    assert source_hash(to_host) not in (None, source_hash(to_device))


def test_bytecode_is_read_as_dis_reads_it():
    """With so many names, the arguments of instructions need more than a byte."""
    scope = {}
    exec("def f(x): return " + ", ".join(f"g{k}.a{k}.m{k}(x.other)" for k in range(200)), scope)
    assert any(step.opname == "EXTENDED_ARG" for step in dis.get_instructions(scope["f"]))
    reads = fingerprints.read_bytecode(scope["f"].__code__).global_reads
    assert reads == tuple((f"g{k}", f"a{k}", f"m{k}") for k in range(200))
