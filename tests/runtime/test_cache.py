"""Compiled code on disk: it is the right code, and a bad cache costs only a compile."""

import dis
import importlib
import inspect
import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numba import config
from numba.core.caching import IndexDataCacheFile

from colorsweep.arrays import to_device, to_host
from colorsweep.runtime import fingerprints
from colorsweep.runtime.caching import KeyedFile, can_keep_code
from colorsweep.runtime.compiling import LAYERS, compiled, source_hash
from colorsweep.runtime.kernels import Kernel

from ..conftest import ROOT


def add_one(values):
    values[0] += 1


@pytest.fixture
def fresh(device, monkeypatch, tmp_path):
    """Adds one as a new process would, with an empty cache at first. Returns how often it compiled."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))

    def run(dtype, after_decorating=lambda: None):
        values, function = to_device(np.ones(1, dtype), device), type(add_one)(add_one.__code__, globals())
        if device == "cpu":
            dispatcher = compiled(function)
            after_decorating()
            dispatcher(values)
        else:
            from colorsweep.runtime.cuda.api import cuda
            from colorsweep.runtime.cuda.compiling import cuda_kernel
            from colorsweep.runtime.cuda.launching import prepared

            monkeypatch.setattr(cuda.core.caching.config, "CACHE_DIR", config.CACHE_DIR)
            dispatcher = cuda_kernel(function)
            after_decorating()
            prepared(dispatcher, 1, 1, (values,))()
        assert to_host(values).tolist() == [2]
        return sum(dispatcher._cache_misses.values())

    return run


def test_code_that_was_cached_for_another_signature_is_not_run(fresh, tmp_path):
    assert [fresh(dtype) for dtype in ("i4", "f4", "i4", "f4")] == [1, 1, 0, 0]
    first, second = tmp_path.rglob("*.nbc")
    shutil.copy(first, second)
    assert fresh("i4") + fresh("f4") == 1


def test_writers_share_no_file(tmp_path):
    """So no order of two processes' writes can mix up their code, or lose some."""
    for key, folder in (("int32", tmp_path / "a"), ("int64", tmp_path / "b")):
        folder.mkdir()
        KeyedFile(IndexDataCacheFile(str(folder), "f", 0)).save(key, f"code for {key}")
    shutil.copytree(tmp_path / "a", tmp_path / "b", dirs_exist_ok=True)
    file, edited = (KeyedFile(IndexDataCacheFile(str(tmp_path / "b"), "f", stamp)) for stamp in (0, 1))
    assert [file.load("int32"), file.load("int64")] == ["code for int32", "code for int64"]
    assert edited.load("int32") is None


def test_a_damaged_cache_costs_one_compile(fresh, tmp_path):
    fresh("i4")
    (file,) = tmp_path.rglob("*.nb?")
    file.write_bytes(file.read_bytes()[:99])
    assert [fresh("i4"), fresh("i4")] == [1, 0]


def read_only(folder):
    """Numba tries a folder by making a file in it. Permissions wouldn't stop a test that runs as root."""
    make_file = tempfile.TemporaryFile

    def refusing(dir):
        if Path(dir).is_relative_to(folder):
            raise PermissionError
        return make_file(dir=dir)

    return mock.patch("tempfile.TemporaryFile", refusing)


def test_a_warm_cache_is_read_where_nothing_is_writable(fresh):
    assert fresh("i4") == 1 and can_keep_code()
    with read_only("/"):
        assert [fresh("i4"), fresh("f4"), fresh("f4")] == [0, 1, 1]
        assert not can_keep_code()


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["", "elsewhere"])
def test_a_read_only_install_gives_what_it_has_and_the_rest_is_kept_elsewhere(python, tmp_path, variable):
    (install := tmp_path / "install").mkdir()
    (install / "kernels.py").write_text(inspect.getsource(add_one))
    code = """
import numpy as np
from colorsweep.runtime.compiling import compiled
from kernels import add_one
dispatcher = compiled(add_one)
for dtype in {}:
    dispatcher(np.ones(1, dtype))
print(sum(dispatcher._cache_misses.values()))
"""
    lock = f"from {__name__} import read_only\nread_only({str(install)!r}).start()"
    places = {"PYTHONPATH": f"{install}{os.pathsep}{ROOT}", "XDG_CACHE_HOME": tmp_path / "home"}
    assert python(code.format(["i4"]), NUMBA_CACHE_DIR="", **places) == "1"
    later = [python(lock + code.format(["i4", "f4"]), NUMBA_CACHE_DIR=variable, **places) for _ in range(2)]
    assert later == ["1", "0"]


def test_no_code_is_taken_from_the_working_folder(fresh, monkeypatch, tmp_path):
    fresh("i4")
    monkeypatch.chdir(tmp_path / "cache")
    monkeypatch.setattr(config, "CACHE_DIR", "")
    with read_only("/"):
        assert fresh("i4") == 1


def test_with_nowhere_to_write_each_process_compiles(fresh, tmp_path):
    with read_only("/"):
        assert [fresh("i4"), fresh("i4")] == [1, 1]

    def block_the_folder():
        shutil.rmtree(tmp_path / "cache")
        (tmp_path / "cache").touch()

    assert fresh("i4", block_the_folder) == 1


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
    assert source_hash(add_one) is None and source_hash(np.sum) is None
    assert source_hash(to_host) not in (None, source_hash(to_device))


def test_bytecode_is_read_as_dis_reads_it():
    """With so many names, the arguments of instructions need more than a byte."""
    scope = {}
    exec("def f(x): return " + ", ".join(f"g{k}.a{k}.m{k}(x.other)" for k in range(200)), scope)
    assert any(step.opname == "EXTENDED_ARG" for step in dis.get_instructions(scope["f"]))
    reads = fingerprints.read_bytecode(scope["f"].__code__).global_reads
    assert reads == tuple((f"g{k}", f"a{k}", f"m{k}") for k in range(200))
