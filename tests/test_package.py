"""What `import colorsweep` gives."""

import importlib.metadata
import subprocess
import sys

import pytest

import colorsweep
from colorsweep import coloring, meshes


def test_the_common_names_come_on_first_use(python):
    assert python("import colorsweep, sys; print({'numpy', 'numba'} & sys.modules.keys())") == "set()"
    assert (colorsweep.color, colorsweep.Mesh) == (coloring.color, meshes.Mesh)
    assert all(getattr(colorsweep, name).__name__ == name for name in colorsweep.__all__)
    assert not hasattr(colorsweep, "colour")


def test_the_version_is_the_installed_one(command):
    version = importlib.metadata.version("colorsweep")
    done = subprocess.run([sys.executable, "-m", "colorsweep", "--version"], capture_output=True, text=True)
    assert (colorsweep.__version__, done.stdout, done.returncode) == (version, f"colorsweep {version}\n", 0)


@pytest.mark.slow
def test_a_type_checker_sees_real_types(tmp_path):
    code = "import colorsweep\nreveal_type(colorsweep.color(colorsweep.load('a.obj')).num_colors)"
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert 'int"' in done.stdout and done.returncode == 0, done.stdout
