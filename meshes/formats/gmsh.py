"""Gmsh's MSH 1, 2, 4.0 and 4.1, ASCII and binary. Nodes are in file order, and their tags are labels.

meshio discards the tags, turns an undefined node into -1, and repeats an element for each physical group.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ...runtime.compiling import compiled
from ..mesh import Mesh
from ..repeats import repeated_rows
from .cursor import Cursor, Numbers
from .elements import Elements, Tags
from .gmsh_types import NODES, SHAPES
from .source import Source

_UNKNOWN = "element type {} is not supported"
_BINARY = re.compile(rb"\$MeshFormat\s+\S+[ \t]+1\s")
_VERSIONS = dict.fromkeys(["2", "2.0", "2.1", "2.2"], 2) | {"4": 4.0, "4.0": 4.0, "4.1": 4.1}
_SECTIONS = {
    "Nodes": "nodes",
    "ParametricNodes": "nodes",
    "NOD": "nodes",
    "Elements": "elements",
    "ELM": "elements",
}


class _Block(NamedTuple):
    """Elements of one type, whose nodes start at `starts` in `words`.

    `groups` is where each one's physical group is, or -1, with its entity next; it is None in MSH 4.
    """

    code: int
    words: Numbers
    starts: np.ndarray
    groups: Any
    positions: Any


def _without_regrouped(block: _Block, rows: np.ndarray) -> Any:
    """Which rows to keep. Before MSH 4 a row has room for one physical group, so it is written for each."""
    if block.groups is None or block.groups.max() < 0:
        return slice(None)
    physical = block.words.values[block.groups]
    if physical.min() == physical.max():
        return slice(None)
    later, earlier = repeated_rows(Rows.uniform(rows), block.words.values[block.groups + 1])
    is_regrouped = (physical[later] != physical[earlier]) & (block.groups[later] >= 0)
    return np.delete(np.arange(len(rows)), later[is_regrouped])


@compiled
def _walk_blocks(
    words: np.ndarray, nodes: np.ndarray, types: np.ndarray, starts: np.ndarray, groups: np.ndarray
) -> tuple[int, int]:
    """Find the elements of binary MSH 2, where each may have a header of its own. It stops at a bad one."""
    at = found = 0
    while found < len(types) and at + 3 <= len(words):
        code, count, tags = words[at], words[at + 1], words[at + 2]
        if not 0 < code < len(nodes) or nodes[code] == 0 or tags < 0 or not 0 <= count <= len(types) - found:
            break
        width = 1 + tags + nodes[code]
        if count * width > len(words) - at - 3:
            break
        for k in range(count):
            first = at + 4 + k * width
            types[found + k], starts[found + k], groups[found + k] = (
                code,
                first + tags,
                first if tags > 1 else -1,
            )
        at, found = at + 3 + count * width, found + count
    return at, found


def _whole(numbers: Numbers) -> Numbers:
    """As native signed integers, with no copy if they are those, or as good."""
    dtype = numbers.values.dtype
    if dtype.isnative and dtype.str[1:] in ("i4", "i8", "u8"):
        return Numbers(numbers.values.view(f"i{dtype.itemsize}"), None, numbers.cursor)
    return Numbers(numbers.integers("the number"), numbers.offsets, numbers.cursor)


class _Reader:
    def __init__(self, cursor: Cursor, version: float, order: str = "=", size_bytes: int = 8) -> None:
        self.cursor, self.version = cursor, version
        self.int, self.size, self.real = f"{order}i4", f"{order}u{size_bytes}", f"{order}f8"
        self.tags: list[Numbers] = []
        self.points: list[np.ndarray] = []
        self.blocks: list[_Block] = []
        self.count = 0

    def _count_line(self, what: str) -> int:
        count = self.cursor.count(what)
        self.cursor.rest_of_line()
        return count

    def _sizes(self, count: int, what: str, dtype: str) -> list[int]:
        numbers = self.cursor.numbers(count, f"numbers of a header of {what}", dtype=dtype)
        if numbers.offsets is not None:
            self.cursor.mark = int(numbers.offsets[0])
        sizes = numbers.integers(f"in a header of {what},")
        numbers.refuse(sizes < 0, f"a header of {what} holds the negative number {{}}")
        return sizes.tolist()

    def _headers(self, what: str) -> Iterator[tuple[int, int, int]]:
        """Of MSH 4: each block's dimension, its third number and its size."""
        is_old = self.version == 4.0
        blocks, total, *_ = self._sizes(2 if is_old else 4, what, self.size)
        declared, found = self.cursor.mark, 0
        if what == "nodes":
            self.cursor.node_count(total)
        for _ in range(blocks):
            (*entity, detail), (count,) = self._sizes(3, what, self.int), self._sizes(1, what, self.size)
            found += count
            yield entity[is_old], detail, count
        if found < total:
            self.cursor.fail(f"{total:,} {what} declared, {found:,} found", declared)

    def _tagged_points(self, count: int, width: int) -> tuple[Numbers, Numbers]:
        cursor = self.cursor
        if cursor.is_binary:
            records = cursor.numbers(count, "nodes", dtype=[("tag", self.int), ("point", self.real, width)])
            return records["tag"], records["point"][:, :3]
        if self.version == 4.0:
            table = cursor.numbers(count, "nodes", 1 + width).reshaped(1 + width)
        else:
            table = cursor.records(count, 4) or cursor.table(count, "nodes").columns(0, 4, "nodes")
        return table[:, 0], table[:, 1:4]

    def nodes(self) -> None:
        cursor = self.cursor
        headers: Any = (
            self._headers("nodes")
            if self.version >= 4
            else [(0, 0, cursor.node_count(self._count_line("nodes")))]
        )
        for dimension, is_parametric, count in headers:
            width = 3 + min(dimension, 3) * bool(is_parametric)
            if self.version == 4.1:
                tags = cursor.numbers(count, "nodes", dtype=self.size)
                points = cursor.numbers(count, "nodes", width, self.real).reshaped(width)[:, :3]
            else:
                tags, points = self._tagged_points(count, width)
            self.tags.append(tags)
            self.points.append(points.reals("coordinate"))

    def _text_rows(self, count: int) -> tuple[Numbers, np.ndarray, np.ndarray, np.ndarray]:
        """The words, and each element's type, first node and physical group."""
        table = self.cursor.table(count, "elements")
        head = table.columns(1, 3, "elements")
        counts = NODES.take(types := head[:, 0].integers("element type"), mode="clip")
        head[:, 0].refuse(counts == 0, _UNKNOWN)
        firsts = np.full(count, 5) if self.version == 1 else 3 + head[:, 1].integers("tag count")
        is_long = (firsts < 3) | (table.lengths > firsts + counts)
        table.refuse(is_long, "element {} has too many fields for its type")
        table.require(firsts + counts, "elements")
        groups = np.where(firsts > 4, table.starts + 1 + int(self.version), -1)
        return _whole(table.numbers), types, table.starts + firsts, groups

    def _binary_rows(self, count: int) -> tuple[Numbers, np.ndarray, np.ndarray, np.ndarray]:
        cursor = self.cursor
        if count > (cursor.size - cursor.at) // 8:
            cursor.truncated(count, "elements")
        words = np.frombuffer(cursor.data, self.int, (cursor.size - cursor.at) // 4, cursor.at)
        words = words.astype(np.int32, copy=False)
        types, starts, groups = (
            np.empty(count, np.uint8),
            np.empty(count, np.int64),
            np.empty(count, np.int64),
        )
        used, found = _walk_blocks(words, NODES, types, starts, groups)
        if found < count:
            if used + 3 <= len(words) and words[used] not in SHAPES:
                cursor.fail(_UNKNOWN.format(words[used]))
            cursor.truncated(count, "elements", found)
        cursor.at += 4 * used
        return Numbers(words, None, cursor), types, starts, groups

    def elements(self) -> None:
        if self.version >= 4:
            for _, code, count in self._headers("elements"):
                if code not in SHAPES:
                    self.cursor.fail(_UNKNOWN.format(code))
                width = 1 + SHAPES[code].nodes
                words = self.cursor.numbers(
                    count, "elements", width, self.int if self.version == 4.0 else self.size
                )
                self.blocks.append(_Block(code, _whole(words), np.arange(1, len(words), width), None, None))
        elif count := self._count_line("elements"):
            words, types, starts, groups = (self._binary_rows if self.cursor.is_binary else self._text_rows)(
                count
            )
            is_mixed = types.min() < types.max()
            for code in np.unique(types if is_mixed else types[:1]).tolist():
                own: Any = np.flatnonzero(types == code) if is_mixed else slice(None)
                positions = np.arange(self.count, self.count + count, dtype=np.int32)[own]
                self.blocks.append(_Block(code, words, starts[own], groups[own], positions))
            self.count += count

    def mesh(self) -> Mesh:
        values = np.concatenate([np.empty(0, np.int64), *(part.integers("node tag") for part in self.tags)])
        places: Any = [np.empty(0, np.int64), *(part.offsets for part in self.tags)]
        self.cursor.source.node_count(len(values))
        tags = Tags(Numbers(values, None if self.cursor.is_binary else np.concatenate(places), self.cursor))
        elements = Elements()
        for block in self.blocks:
            kind, nodes, corners = SHAPES[block.code]
            kept = _without_regrouped(block, rows := tags.rows_at(block.words, block.starts, nodes))
            positions = None if block.positions is None else block.positions[kept]
            elements.add(kind, rows[kept], corners=corners, positions=positions)
        points = self.points[0] if len(self.points) == 1 else np.concatenate([np.empty((0, 3)), *self.points])
        return elements.mesh(points, labels=tags.values)


def _reader(source: Source) -> _Reader:
    cursor = Cursor.binary(source) if _BINARY.search(source.data, 0, 1 << 16) else Cursor.text(source)
    while (word := cursor.peek()) != "$MeshFormat":
        if word == "$NOD":
            return _Reader(cursor, 1)
        if not cursor.line():
            source.fail_as_other()
    cursor.line()
    version, binary, size = [*cursor.line(), "", "", ""][:3]
    if version not in _VERSIONS or binary != "01"[cursor.is_binary] or size not in ("4", "8"):
        cursor.fail(f"the format is {version[:9]} {binary[:9]} {size[:9]}; save it as MSH 4.1 or 2.2")
    if not cursor.is_binary:
        return _Reader(cursor, _VERSIONS[version])
    is_little = cursor.numbers(1, "byte-order marks", dtype="<i4").values[0] == 1
    return _Reader(cursor, _VERSIONS[version], "<" if is_little else ">", int(size))


def read_gmsh(source: Source) -> Mesh:
    reader, seen = _reader(source), set()
    cursor = reader.cursor
    while words := cursor.line():
        if (name := words[0][1:]).lower().startswith("end") or not words[0].startswith("$"):
            continue
        if name not in _SECTIONS:
            ending = re.compile(rb"\$E(?:nd|ND)" + re.escape(name.encode()))
            if (end := ending.search(cursor.data, cursor.at)) is None:
                cursor.fail(f"the file is truncated: ${name[:40]} is not closed")
            cursor.at = end.start()
            continue
        closing = f"$END{name}" if name.isupper() else f"$End{name}"
        if name == "ParametricNodes" and cursor.is_binary:
            cursor.fail("binary MSH 2.2 with parametric nodes is not supported; save it as 4.1")
        getattr(reader, _SECTIONS[name])()
        seen.add(_SECTIONS[name])
        if (word := cursor.word()) == closing:
            continue
        # With the last line ended, its last number is whole.
        if (
            cursor.peek()
            or not closing.startswith(word)
            or not (word or cursor.is_binary or cursor.data[-1:].isspace())
        ):
            found = f"found {word[:40]!r}; is a count wrong?" if word else "the file is truncated"
            cursor.fail(f"expected {closing}, but {found}")
        if len(seen) == 2:
            source.warn(f"it ends with no {closing}, but all that it declares is there")
    if missing := {"nodes", "elements"} - seen:
        source.fail(f"there is no ${max(missing).title()} section (is the file truncated?)")
    return reader.mesh()
