"""Colorings of other libraries' objects, from other people, merged, and on disk."""

import dataclasses
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

from colorsweep.coloring import Coloring, check, color, color_constraints, merge, replicate
from colorsweep.meshes import grid

from ..samples import delaunay

SAVED = Path(__file__).parent.with_name("saved")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", ">i4", "u4", "i8", "u8"])
def test_any_integer_type_and_layout_gives_one_result(dtype):
    faces = delaunay(120).faces
    assert np.array_equal(color(np.asfortranarray(faces, dtype)).colors, color(faces).colors)
    assert np.array_equal(color_constraints(faces.astype(dtype)).colors, color_constraints(faces).colors)


def test_a_trimesh_is_colored_in_its_own_numbering():
    import trimesh

    ball = trimesh.creation.icosphere(2)
    colors = color(ball, bending=True).colors
    for pairs in (ball.edges_unique, ball.face_adjacency_unshared):
        assert (colors[pairs[:, 0]] != colors[pairs[:, 1]]).all()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_an_unsymmetric_pattern_conflicts_both_ways(layout):
    dense = np.triu(np.random.default_rng(0).random((40, 40)) < 0.2)
    colors, (rows, columns) = (
        color(scipy.sparse.csr_matrix(dense).asformat(layout)).colors,
        np.triu(dense, 1).nonzero(),
    )
    assert len(colors) == 40
    assert (colors[rows] != colors[columns]).all()


def test_stored_zeros_conflict_and_a_jacobians_rows_are_constraints():
    assert color(scipy.sparse.csr_array(([0.0], [1], [0, 1, 1]), shape=(2, 2))).num_colors == 2
    assert color(scipy.sparse.diags_array([1.0, 0.0], offsets=[0, 1], shape=(3, 3))).num_colors == 2
    jacobian = scipy.sparse.csr_array([[1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 1, 0]])
    assert sorted(map(list, color_constraints(jacobian).groups)) == [[0, 1], [2]]
    with pytest.raises(ValueError, match="square"):
        color(jacobian)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_networkx_is_answered_by_label(kind, tmp_path):
    graph = kind([("a", (1, 2)), ((1, 2), 7), (7, "a"), (7, 7), (7, "7")])
    coloring = color(graph)
    answer = coloring.as_dict()
    assert list(answer) == list(graph)
    assert all(answer[a] != answer[b] for a, b in graph.edges() if a != b)
    assert check(graph, answer)
    groups = [coloring.labels[group] for group in coloring.groups]
    assert Coloring.from_groups(graph, groups).as_dict() == answer
    assert not check(graph, {**answer, "a": answer[7]})
    coloring.save(tmp_path / "c.npz")
    assert Coloring.load(tmp_path / "c.npz").as_dict() == answer


def test_other_peoples_colorings_are_checked():
    path = [[0, 1], [1, 2]]
    assert Coloring.from_colors(path, [7, 3, 7]).colors.tolist() == [1, 0, 1]
    assert Coloring.from_groups(path, [[2, 0], [], [1]]).colors.tolist() == [0, 1, 0]
    assert Coloring.from_groups(path, [[1], [0]], constraints=True).colors.tolist() == [1, 0]
    for groups, message in [
        ([[0, 1], [2]], "items 0 and 1"),
        ([[0, 2], [1, 2]], "item 2 is in 2 groups"),
        ([[0, 2]], "item 1 is in 0 groups"),
        ([[0], [1]], "2 colors for 3 items"),
    ]:
        with pytest.raises(ValueError, match=message):
            Coloring.from_groups(path, groups)


def test_copies_of_an_uneven_scene_come_out_even():
    scene = np.array([[0, 1, 2], [0, 3, 4], [0, 5, 6], [0, 7, 8]])
    one = color(scene)
    many = replicate(one, 3001)
    assert (one.ratio, many.num_colors, many.lower_bound) == (4, 3, 3)
    assert np.ptp(many.sizes) <= np.ptp(one.sizes)
    assert check((scene + 9 * np.arange(3001)[:, None, None]).reshape(-1, 3), many)


def test_different_scenes_merge_with_their_clusters_and_weights():
    first, second = delaunay(200).faces, grid(9).edges
    parts = [
        color_constraints(first, cluster=4),
        color_constraints(second, weights=np.full(len(second), 0.5)),
    ]
    merged = merge(parts)
    assert merged.num_colors == max(part.num_colors for part in parts)
    assert merged.loads.sum() == len(first) + len(second) / 2
    assert check([*first.tolist(), *(second + 200).tolist()], merged, constraints=True)
    assert merge([]).num_colors == replicate(parts[0], 0).num_colors == 0


def test_save_and_load_keep_everything(tmp_path):
    faces = delaunay(200).faces
    coloring = color_constraints(faces, cluster=3, weights=np.arange(len(faces)))
    coloring.save(tmp_path / "c.npz")
    again = Coloring.load(tmp_path / "c.npz")
    saved, loaded = coloring.__getstate__(), again.__getstate__()
    for record in ("arrays", "provenance"):
        for field in dataclasses.fields(saved[record]):
            assert np.array_equal(getattr(saved[record], field.name), getattr(loaded[record], field.name))
    assert (loaded["labels"], loaded["library"]) == (saved["labels"], saved["library"])


def test_files_of_format_version_1_open():
    clustered, labelled = (Coloring.load(SAVED / f"{name}_v1.npz") for name in ("clustered", "labelled"))
    assert (clustered.colors.tolist(), clustered.order.tolist()) == ([1, 0, 1, 0], [3, 1, 0, 2])
    assert (clustered.cluster_starts.tolist(), clustered.loads.tolist()) == ([0, 1, 2, 4], [6, 4])
    assert labelled.as_dict() == {"a": 0, (1, 2): 1, 7: 0}
    assert (labelled.lower_bound, labelled.target, labelled.balanced) == (2, 1.05, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer"),
        ({"lower_bound": 9}, "lower_bound"),
        ({"order": [0, 1, 2]}, "order and offsets don't list"),
    ],
)
def test_files_that_cannot_be_trusted_are_refused(tmp_path, change, message):
    np.savez(tmp_path / "c.npz", **{**np.load(SAVED / "labelled_v1.npz"), **change})
    with pytest.raises(ValueError, match=message):
        Coloring.load(tmp_path / "c.npz")


def test_a_coloring_cannot_be_edited_behind_its_groups():
    coloring = color([[0, 1], [1, 2]])
    with pytest.raises(ValueError, match="read-only"):
        coloring.colors[0] = 1
    with pytest.raises(AttributeError, match="can't be set"):
        coloring.weights = np.ones(3)
    with pytest.raises(ValueError, match="one value"):
        coloring.labels = ["a"]


def test_a_mask_of_integers_is_not_taken_for_indices():
    with pytest.raises(ValueError, match="make it bool"):
        color_constraints([[0, 1], [1, 2], [2, 3]], static=np.uint8([0, 0, 0, 1]))


def test_json_in_latin_1_is_refused_with_the_cause(tmp_path):
    data = (SAVED / "cells_v1.json").read_bytes().replace(b"{", b'{"note": "W\xfcrfel",', 1)
    (tmp_path / "a.json").write_bytes(data)
    with pytest.raises(ValueError, match="line 1: JSON must be UTF-8"):
        Coloring.load(tmp_path / "a.json")
