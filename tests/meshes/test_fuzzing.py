"""The readers, on files that are cut short or damaged at random."""

import warnings

import numpy as np
import pytest

from colorsweep.meshes import MeshFileError, MeshFileWarning, load

from ..files import EXPECTED, INPUTS, elements

pytestmark = pytest.mark.filterwarnings("ignore::colorsweep.meshes.MeshFileWarning")


def test_a_cut_file_never_loses_elements_in_silence(written, loads):
    for path in written:
        data = path.read_bytes()
        count = len(elements(load(path)))
        for size in range(1, len(data), max(len(data) // 120, 1)):
            try:
                with warnings.catch_warnings(action="error"):
                    found = len(elements(loads(path.name, data[:size])))
            except (MeshFileError, MeshFileWarning):
                continue
            assert found == count, (path, size)


def mutated(data, rng):
    """Return the bytes with junk inserted or written over them, in one to three places."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(data) + 1, size=2)
        junk = [
            b"",
            b"-1",
            b"\n",
            b" ",
            b"99999999999",
            b"1e400",
            b"\xff\xff\xff\xff",
            b'"',
            b"\\",
            b"\0",
            b"7",
        ]
        junk += [rng.bytes(1), data[other : other + 12]]
        piece = junk[rng.integers(len(junk))]
        data[at : at + rng.choice([0, 1, len(piece), len(piece), 9])] = piece
    return bytes(data)


@pytest.mark.slow
def test_fuzzed_files_load_or_are_refused(written, loads, request):
    rng = np.random.default_rng(0)
    refused = 0
    rounds = request.config.getoption("--fuzz")
    paths = [
        *written,
        *(path for path in sorted(INPUTS.iterdir()) if path.name in EXPECTED and "usd" not in path.name),
    ]
    for path in paths:
        for _ in range(rounds):
            try:
                mesh = loads(path.name, mutated(path.read_bytes(), rng))
            except MeshFileError:
                refused += 1
            else:
                assert all(0 <= node < mesh.num_nodes for row in elements(mesh) for node in row)
    assert 0.3 < refused / (rounds * len(paths)) < 0.95
