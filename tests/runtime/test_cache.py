"""Compiled code on disk: it is the right code, and a bad cache costs only a compile."""

import inspect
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
from colorsweep.runtime.caching import KeyedFile, can_keep_code
from colorsweep.runtime.compiling import compiled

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
