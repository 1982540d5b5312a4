"""Abaqus' and CalculiX's .inp. The model is its instances in turn, each in its place.

meshio keeps only the last part's nodes, and ignores instances.
"""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..mesh import Mesh
from .abaqus_types import shape_of
from .cursor import Cursor, Numbers, Table
from .elements import Elements, Shape, Tags
from .source import Source

_COMMENT = re.compile(rb"(?m)^[ \t]*\*\*.*")
# A keyword's line goes on after a comma, if the next one has parameters too.
_KEYWORD = re.compile(rb"\n[ \t]*\*((?:.*,[ \t]*\n(?=[ \t]*[A-Za-z][^,\n]*=))*.*)")
_FIELD = re.compile(r'(?:"[^"]*"|[^,])+')
_EMPTY_FIELD = re.compile(rb",(?=[ \t]*,[ \t,]*[^\s,])")
_GENERATORS = {"ngen", "nfill", "ncopy", "nmap", "elgen", "elcopy"}
_MOST_INCLUDES = 1000


class _Card(NamedTuple):
    """A keyword in lower case and without spaces, its parameters, and its data lines."""

    keyword: str
    options: dict[str, str]
    source: Source
    line: int
    data: bytes

    def table(self) -> Table:
        cursor = Cursor(self.source, _EMPTY_FIELD.sub(b",0", self.data).replace(b",", b" "), self.line)
        return cursor.table(None, "lines")


@dataclass
class _Part:
    nodes: list[Numbers] = field(default_factory=list)
    points: list[np.ndarray] = field(default_factory=list)
    elements: list[tuple[Shape, Numbers]] = field(default_factory=list)
    links: list[_Card] = field(default_factory=list)  # Elements between instances.


def _own_cards(source: Source) -> Iterator[_Card]:
    text = b"\n" + _COMMENT.sub(b"", Cursor.text(source).data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    first, *rest = _KEYWORD.split(text)
    line = first.count(b"\n")
    yield _Card("", {}, source, 0, first)
    for head, data in zip(rest[::2], rest[1::2], strict=True):
        keyword, *options = _FIELD.findall(head.decode().replace("\n", "")) or [""]
        pairs = (option.partition("=") for option in options)
        found = {"".join(name.lower().split()): value.strip().strip('"') for name, _, value in pairs}
        line += 1 + head.count(b"\n")
        yield _Card("".join(keyword.lower().split()), found, source, line, data)
        line += data.count(b"\n")


def _cards(source: Source, opened: list[Path]) -> Iterator[_Card]:
    """With those of included files. `opened` starts with the job's own file."""
    for card in _own_cards(source):
        name = card.options.get("input", "") if card.keyword in ("include", "node", "element") else ""
        if card.keyword != "include":
            yield card
        if name:
            paths = (file.parent / name.replace("\\", "/") for file in (opened[0], source.path))
            if (path := next(filter(Path.is_file, paths), None)) is None:
                source.fail(f"it includes {name[:80]!r}, which is not a file beside it", card.line)
            opened.append(path)
            if len(opened) > _MOST_INCLUDES or opened.count(path) > 100:
                source.fail(f"{name[:80]!r} is included without end", card.line)
            yield from _cards(dataclasses.replace(source, path=path), opened)
        if card.keyword == "include":
            yield card._replace(keyword="")


def _joined(cards: Iterator[_Card]) -> list[_Card]:
    """Lines with no keyword go to the card before. Nodes and elements stay apart, for errors."""
    found: list[_Card] = []
    for card in cards:
        if card.keyword:
            found.append(card)
        elif found and found[-1].keyword in ("node", "element"):
            found.append(card._replace(keyword=found[-1].keyword, options=found[-1].options))
        elif found:
            found[-1] = found[-1]._replace(data=found[-1].data + card.data)
    return found


def _system(card: _Card) -> np.ndarray:
    """The origin, and then the axes."""
    values, frame = card.table().numbers.reals("coordinate"), np.eye(4, 3, -1)
    a, b, c = np.pad(values[:9], (0, 9 - len(values[:9]))).reshape(3, 3)
    if len(values) > 3:
        x = b - a if len(values) > 6 else (b - a) * (1, 1, 0)
        z = np.cross(x, c - a) if len(values) > 6 else frame[3]
        if not (x.any() and z.any()):
            card.source.fail("the points of *System must not be in line", card.line)
        frame[1:] = [axis / np.linalg.norm(axis) for axis in (x, np.cross(z, x), z)]
    frame[0] = a
    return frame


def _add_nodes(part: _Part, card: _Card, frame: np.ndarray) -> None:
    if card.options.get("system", "r").lower() != "r":
        card.source.fail("only rectangular coordinates are supported", card.line)
    table = card.table()
    table.require(2, "nodes")
    lengths, points = np.minimum(table.lengths - 1, 3), np.zeros((len(table.lengths), 3))
    points[np.arange(3) < lengths[:, None]] = table.lists(1, lengths, "nodes").reals("coordinate")
    part.nodes.append(table.numbers[table.starts])
    part.points.append(points @ frame[1:] + frame[0])


def _shape(card: _Card) -> Shape:
    if (shape := shape_of(name := card.options.get("type", "").upper())) is None:
        card.source.fail(f"element type {name[:40]!r} is not supported", card.line)
    return shape


def _add_elements(part: _Part, card: _Card) -> None:
    shape, table = _shape(card), card.table()
    if shape.kind == "lines":  # A beam may name a node to turn by, and a connector may have only one end.
        if card.options["type"].upper().startswith("CONN"):
            table = table[table.lengths > 2]
            table = table[table.columns(1, 3, "elements").values.all(axis=1)]
        rows = table.columns(1, 1 + shape.nodes, "elements")[:, [0, 2, 1] if shape.nodes == 3 else [0, 1]]
    else:  # A long row goes on in the next line.
        width = 1 + shape.nodes
        is_astride = table.starts // width != (table.starts + table.lengths - 1) // width
        table.refuse(
            is_astride, f"the line that starts with {{}} does not end an element of {shape.nodes} nodes"
        )
        if len(table.numbers) % width:
            table[-1:].refuse(
                np.ones(1, bool), f"its last element has under {shape.nodes} nodes (is it truncated?)"
            )
        rows = table.numbers.reshaped(width)[:, 1:]
    if shape.kind:
        part.elements.append((shape, rows))


def _placed(points: np.ndarray, card: _Card) -> np.ndarray:
    """An instance is moved, and then turned about the line from one point to another."""
    values = card.table().numbers.reals("coordinate")
    if len(values) not in (0, 2, 3, 7, 10):
        card.source.fail("an instance takes a translation of 3 numbers, and a rotation of 7", card.line)
    move = values[: len(values) % 7]
    points = points + np.pad(move, (0, 3 - len(move)))
    if len(values) < 7 or not values[-1]:
        return points
    from scipy.spatial.transform import Rotation

    if not (axis := values[-4:-1] - (start := values[-7:-4])).any():
        card.source.fail("the axis of an instance's rotation has no length", card.line)
    turn = Rotation.from_rotvec(values[-1] * axis / np.linalg.norm(axis), degrees=True)
    return (points - start) @ turn.as_matrix().T + start


def _instances(source: Source, cards: list[_Card]) -> list[tuple[str, _Part, _Card | None]]:
    """And last, with no name, what is outside all parts."""
    parts, instances, top = dict[str, _Part](), list[tuple[str, _Part, _Card | None]](), _Part()
    part, frame, unclosed = top, np.eye(4, 3, -1), list[_Card]()
    if not cards:
        source.fail_as_other()
    for card in cards:
        keyword, name = card.keyword, card.options.get("name", "")
        if keyword in _GENERATORS:
            card.source.fail(f"*{keyword.title()} is not supported; list the nodes and elements", card.line)
        if keyword in ("part", "instance", "assembly"):
            unclosed.append(card)
        if keyword == "part":
            part = parts[name.lower()] = _Part()
        elif keyword == "instance":
            if (model := parts.get(card.options.get("part", "").lower())) is None:
                card.source.fail(f"the part of instance {name[:40]!r} is not defined", card.line)
            part = _Part(*map(list, vars(model).values()))  # An independent instance has a mesh of its own.
            instances.append((name, part, card))
        elif keyword in ("endpart", "endinstance", "endassembly"):
            part, frame, unclosed = top, np.eye(4, 3, -1), unclosed[:-1]
        elif keyword == "system":
            frame = _system(card)
        elif keyword == "node":
            _add_nodes(part, card, frame)
        elif keyword == "element" and part is top and instances:
            top.links.append(card)
        elif keyword == "element":
            _add_elements(part, card)
    if unclosed:
        unclosed[-1].source.fail(
            f"the file is truncated: *{unclosed[-1].keyword.title()} is not ended", unclosed[-1].line
        )
    return [*(instances or [(name, part, None) for name, part in parts.items()]), ("", top, None)]


def _tags(part: _Part) -> Tags:
    if len(part.nodes) == 1:
        return Tags(part.nodes[0])
    values = np.concatenate([nodes.integers("node tag") for nodes in part.nodes])
    return Tags(Numbers(values, None, Cursor(part.nodes[0].cursor.source, is_binary=True)))


def _add_links(elements: Elements, card: _Card, nodes: dict[str, int]) -> None:
    """Springs and connectors, whose nodes are written as instance.tag."""
    shape, cursor, rows = _shape(card), Cursor(card.source, card.data, card.line), []
    while shape.kind and (words := cursor.line()):
        names = [
            name.strip() for name in " ".join(words).replace('"', "").lower().split(",")[1:] if name.strip()
        ]
        if missing := [name for name in names if name not in nodes]:
            cursor.fail(f"node {missing[0][:40]!r} is not defined")
        if len(names) >= shape.nodes:
            rows.append([nodes[name] for name in names[: shape.nodes]])
        elif shape.nodes > 2:
            cursor.fail(f"an element of the assembly needs its {shape.nodes} nodes on one line")
    table = np.array(rows, np.int32).reshape(-1, shape.nodes)
    elements.add(
        shape.kind, table[:, [0, 2, 1]] if shape[:2] == ("lines", 3) else table, corners=shape.corners
    )


def referenced_files(source: Source) -> list[Path]:
    """Return every file that the job includes, however deep."""
    opened = [source.path]
    for _ in _cards(source, opened):
        pass
    return list(dict.fromkeys(opened[1:]))


def read_abaqus(source: Source) -> Mesh:
    opened = [source.path]
    instances = _instances(source, _joined(_cards(source, opened)))
    # A line that places an instance stands for all the nodes of its part.
    num_nodes = sum(len(nodes) for _, part, _ in instances for nodes in part.nodes)
    source.declared_count(num_nodes, size=sum(path.stat().st_size for path in set(opened)))
    elements, points, named, total = Elements(), [], [], 0
    for name, part, card in instances:
        if not part.nodes:
            for _, used in part.elements:
                used.refuse(np.ones(used.values.shape, bool), "node tag {} is not defined")
            continue
        tags, first = _tags(part), total
        total += len(tags.values)
        points.append(_placed(np.concatenate(part.points), card) if card else np.concatenate(part.points))
        named.append((name, tags.values))
        for shape, used in part.elements:
            elements.add(shape.kind, first + tags.rows(used), corners=shape.corners)
    if not points:
        source.fail("there is no *Node in its model (is the file truncated?)")
    links = instances[-1][1].links
    full = [
        f"{name}.{tag}" if name else f"{tag}"
        for name, tags in named
        if links or len(named) > 1
        for tag in tags.tolist()
    ]
    nodes = {label.lower(): node for node, label in enumerate(full)} if links else {}
    for card in links:
        _add_links(elements, card, nodes)
    if not links and not any(part.elements for _, part, _ in instances):
        source.warn("it has nodes but no elements; if the file is truncated, they are missing")
    with np.errstate(all="ignore"):
        return elements.mesh(np.concatenate(points), labels=full if len(named) > 1 else named[0][1])
