"""Reading the .inp files of Abaqus and CalculiX. The mesh is the model's instances in turn, each in place.

The format has its own reader because meshio keeps only the last part's nodes, and ignores instances.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..mesh import Mesh
from .abaqus_cards import Card, expanded_cards, read_cards
from .abaqus_placement import GLOBAL_SYSTEM, CoordinateSystem, place_instance, read_system
from .abaqus_types import shape_of
from .cursor import Cursor
from .elements import Elements, Shape
from .node_tags import NodeTags
from .parsed_numbers import Numbers, Table
from .source import Source

_GENERATING_KEYWORDS = {"ngen", "nfill", "ncopy", "nmap", "elgen", "elcopy"}
# Abaqus lists a quadratic line's midpoint between its ends, and a Mesh lists it after them.
_QUADRATIC_LINE_ORDER = [0, 2, 1]


@dataclass
class _Part:
    """The nodes and elements of a part. Each list has an item for each card that was read.

    `elements` holds the elements' shape, and a row of node tags for each.
    """

    tags: list[Numbers] = field(default_factory=list)
    points: list[np.ndarray] = field(default_factory=list)
    elements: list[tuple[Shape, Numbers]] = field(default_factory=list)

    def copy(self) -> "_Part":
        """Return a part with the same contents, to which cards can be added without changing this one."""
        return _Part(list(self.tags), list(self.points), list(self.elements))


class _Instance(NamedTuple):
    """A part under a name, with the *Instance card that places it, if there is one."""

    name: str
    part: _Part
    placement: Card | None = None


class _Model(NamedTuple):
    """The instances, and the *Element cards of the assembly, whose elements may join different instances.

    The last instance has no name, and holds what is outside all parts.
    """

    instances: list[_Instance]
    assembly_cards: list[Card]


def _read_nodes(part: _Part, card: Card, system: CoordinateSystem) -> None:
    """Add the nodes of a *Node card to a part. Each line is a tag and up to three coordinates."""
    if card.options.get("system", "r").lower() != "r":
        card.fail("only rectangular coordinates are supported")
    table = card.table()
    table.require_length(2, "nodes")
    num_coordinates = np.minimum(table.lengths - 1, 3)
    points = np.zeros((len(table.lengths), 3))
    coordinates = table.lists(1, num_coordinates, "nodes").reals("coordinate")
    points[np.arange(3) < num_coordinates[:, None]] = coordinates
    part.tags.append(table.numbers[table.starts])
    part.points.append(system.to_global(points))


def _element_shape(card: Card) -> Shape:
    """Return the shape of the elements of an *Element card, or fail if their type is not supported."""
    name = card.options.get("type", "").upper()
    shape = shape_of(name)
    if shape is None:
        card.fail(f"element type {name[:40]!r} is not supported")
    return shape


def _line_element_rows(table: Table, shape: Shape, is_connector: bool) -> Numbers:
    """Return the node tags of line elements, one a line. A beam's node of orientation is left out."""
    if is_connector:  # A connector that has only one end is dropped. Its other end is missing, or is 0.
        table = table[table.lengths > 2]
        first_ends, second_ends = table.columns(1, 3, "elements").values.T
        table = table[(first_ends != 0) & (second_ends != 0)]
    order = _QUADRATIC_LINE_ORDER if shape.nodes == 3 else [0, 1]
    return table.columns(1, 1 + shape.nodes, "elements")[:, order]


def _wrapped_element_rows(table: Table, shape: Shape) -> Numbers:
    """Return the node tags of elements that may each take several lines, but that share no line."""
    width = 1 + shape.nodes  # An element is its own number, and then its nodes.
    # A line's first and last numbers must belong to one element.
    spans_elements = table.starts // width != (table.starts + table.lengths - 1) // width
    cause = f"the line that starts with {{}} does not end an element of {shape.nodes} nodes"
    table.refuse(spans_elements, cause)
    if len(table.numbers) % width:
        last_line = table[-1:]
        cause = f"its last element has under {shape.nodes} nodes (is it truncated?)"
        last_line.refuse(np.ones(1, bool), cause)
    return table.numbers.reshaped(width)[:, 1:]


def _read_elements(part: _Part, card: Card) -> None:
    """Add the elements of an *Element card to a part, unless they are points."""
    shape = _element_shape(card)
    table = card.table()
    if shape.kind == "lines":
        is_connector = card.options["type"].upper().startswith("CONN")
        rows = _line_element_rows(table, shape, is_connector)
    else:
        rows = _wrapped_element_rows(table, shape)
    if shape.kind:
        part.elements.append((shape, rows))


def _new_instance(card: Card, parts: dict[str, _Part]) -> _Instance:
    """Return the instance that an *Instance card starts. `parts` has the parts by name in lower case."""
    name = card.options.get("name", "")
    part = parts.get(card.options.get("part", "").lower())
    if part is None:
        card.fail(f"the part of instance {name[:40]!r} is not defined")
    # The part is copied, since an independent instance goes on to list a mesh of its own.
    return _Instance(name, part.copy(), placement=card)


def _read_model(cards: list[Card]) -> _Model:
    """Sort the nodes and elements into instances. If there are none, each part is taken once, as it lies."""
    parts: dict[str, _Part] = {}
    instances: list[_Instance] = []
    assembly_cards = []
    outside_parts = _Part()
    current_part = outside_parts
    system = GLOBAL_SYSTEM
    open_blocks: list[Card] = []
    for card in cards:
        keyword = card.keyword
        if keyword in _GENERATING_KEYWORDS:
            card.fail(f"*{keyword.title()} is not supported; list the nodes and elements")
        if keyword in ("part", "instance", "assembly"):
            open_blocks.append(card)

        if keyword == "part":
            current_part = _Part()
            parts[card.options.get("name", "").lower()] = current_part
        elif keyword == "instance":
            instances.append(_new_instance(card, parts))
            current_part = instances[-1].part
        elif keyword in ("endpart", "endinstance", "endassembly"):
            current_part = outside_parts
            system = GLOBAL_SYSTEM
            open_blocks = open_blocks[:-1]
        elif keyword == "system":
            system = read_system(card)
        elif keyword == "node":
            _read_nodes(current_part, card, system)
        elif keyword == "element" and current_part is outside_parts and instances:
            assembly_cards.append(card)
        elif keyword == "element":
            _read_elements(current_part, card)

    if open_blocks:
        card = open_blocks[-1]
        card.fail(f"the file is truncated: *{card.keyword.title()} is not ended")
    if not instances:
        instances = [_Instance(name, part) for name, part in parts.items()]
    return _Model([*instances, _Instance("", outside_parts)], assembly_cards)


def _node_tags(part: _Part) -> NodeTags:
    """Return the tags of all of a part's nodes. If several cards define them, an error can name no line."""
    if len(part.tags) == 1:
        return NodeTags(part.tags[0])
    values = np.concatenate([tags.integers("node tag") for tags in part.tags])
    cursor_without_lines = Cursor(part.tags[0].cursor.source, is_binary=True)
    return NodeTags(Numbers(values, None, cursor_without_lines))


class _PlacedNodes(NamedTuple):
    """The nodes of one instance: its name, their tags, and their (n, 3) points in the assembly."""

    name: str
    tags: np.ndarray
    points: np.ndarray


def _add_instances(elements: Elements, instances: list[_Instance]) -> list[_PlacedNodes]:
    """Add every instance's elements, with nodes numbered in turn. Return the nodes of each that has any."""
    placed = []
    first_node = 0
    for name, part, placement in instances:
        if not part.tags:
            for _, rows in part.elements:
                rows.refuse(np.ones(rows.values.shape, bool), "node tag {} is not defined")
            continue
        tags = _node_tags(part)
        points = np.concatenate(part.points)
        if placement is not None:
            points = place_instance(points, placement)
        placed.append(_PlacedNodes(name, tags.values, points))
        for shape, rows in part.elements:
            elements.add(shape.kind, first_node + tags.indices(rows), corners=shape.corners)
        first_node += len(points)
    return placed


def _qualified_labels(placed: list[_PlacedNodes]) -> list[str]:
    """Return each node's label as the assembly writes it: "instance.tag", or "tag" outside all parts."""
    labels: list[str] = []
    for nodes in placed:
        prefix = f"{nodes.name}." if nodes.name else ""
        labels += [f"{prefix}{tag}" for tag in nodes.tags.tolist()]
    return labels


def _add_assembly_elements(elements: Elements, card: Card, node_of_label: dict[str, int]) -> None:
    """Add elements of the assembly, such as springs and connectors, which name nodes by qualified labels."""
    shape = _element_shape(card)
    if shape.kind is None:
        return
    cursor = Cursor(card.source, card.data, card.line)
    rows = []
    while words := cursor.line():
        _element_number, *fields = " ".join(words).replace('"', "").lower().split(",")
        labels = [text.strip() for text in fields if text.strip()]
        for label in labels:
            if label not in node_of_label:
                cursor.fail(f"node {label[:40]!r} is not defined")
        if len(labels) >= shape.nodes:
            rows.append([node_of_label[label] for label in labels[: shape.nodes]])
        elif shape.nodes > 2:  # A connector that has only one end is dropped.
            cursor.fail(f"an element of the assembly needs its {shape.nodes} nodes on one line")
    table = np.array(rows, np.int32).reshape(-1, shape.nodes)
    if shape.kind == "lines" and shape.nodes == 3:
        table = table[:, _QUADRATIC_LINE_ORDER]
    elements.add(shape.kind, table, corners=shape.corners)


def referenced_files(source: Source) -> list[Path]:
    """Return every file that the job includes, however deep."""
    opened = [source.path]
    for _ in expanded_cards(source, opened):
        pass
    return list(dict.fromkeys(opened[1:]))


def _read_job(source: Source) -> _Model:
    """Read the model in a job's files, and fail if it has more nodes than files of their size may."""
    opened = [source.path]
    cards = read_cards(source, opened)
    if not cards:
        source.fail_as_other()
    model = _read_model(cards)
    # The nodes count as declared, since the line that places an instance stands for all of its part's.
    num_nodes = sum(len(tags) for instance in model.instances for tags in instance.part.tags)
    source.declared_count(num_nodes, size=sum(path.stat().st_size for path in set(opened)))
    return model


def read_abaqus(source: Source) -> Mesh:
    """Read an Abaqus job as a mesh. Labels are node tags, or "instance.tag" if several instances have any."""
    instances, assembly_cards = _read_job(source)
    elements = Elements()
    placed = _add_instances(elements, instances)
    if not placed:
        source.fail("there is no *Node in its model (is the file truncated?)")

    has_several_instances = len(placed) > 1
    qualified_labels = _qualified_labels(placed) if has_several_instances or assembly_cards else []
    if assembly_cards:
        node_of_label = {label.lower(): node for node, label in enumerate(qualified_labels)}
        for card in assembly_cards:
            _add_assembly_elements(elements, card, node_of_label)
    elif not any(instance.part.elements for instance in instances):
        source.warn("it has nodes but no elements; if the file is truncated, they are missing")

    points = np.concatenate([nodes.points for nodes in placed])
    labels = qualified_labels if has_several_instances else placed[0].tags
    with np.errstate(all="ignore"):
        return elements.mesh(points, labels=labels)
