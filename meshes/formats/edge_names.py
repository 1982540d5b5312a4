"""Edge lists whose nodes have names. They are numbered by first appearance."""

import itertools
import re

import numpy as np

from ..mesh import Mesh
from .edge_columns import NUMBER, named_columns
from .source import Source

COMMENT_AMONG_NAMES = re.compile(r"\s*(#|%|//)(\s|$)")  # A name may be a hashtag.
_ADDRESS = re.compile(r"\d+(?:\.\d+){3}")


def is_name(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is None or _ADDRESS.fullmatch(cell) is not None


def graph_of_names(source: Source, ends: list[str]) -> Mesh:
    index = {name: k for k, name in enumerate(dict.fromkeys(ends))}
    source.node_count(len(index))
    labels = np.array(list(index), object if max(map(len, index)) > 99 else str)
    return Mesh(lines=np.array([index[name] for name in ends]).reshape(-1, 2), labels=labels)


def _edge(line: str, delimiter: str | None) -> tuple[list[str], str] | None:
    """Its ends, and what follows: nothing, "numbers", or NetworkX's "attributes"."""
    text, brace, rest = line.partition("{")
    cells = [cell.strip() for cell in text.rstrip(f" {delimiter or ''}").split(delimiter)]
    if len(cells) < 2 or not all(cells) or '"' in text or any(map(is_name, cells[2:])):
        return None
    if brace:
        return (cells, "attributes") if len(cells) == 2 and rest.rstrip().endswith("}") else None
    return cells[:2], "numbers" * (len(cells) > 2)


def without_header(source: Source, lines: list[str], is_last_resort: bool) -> Mesh | None:
    """If all rows are edges of one form, and the first can be told from a header or a title."""
    body = (line for line in lines if line.strip() and not COMMENT_AMONG_NAMES.match(line))
    first = next(body, "")
    delimiter = next((each for each in ";\t,|" if each in first.partition("{")[0].strip()), None)
    if (edge := _edge(first, delimiter)) is None:
        return None
    pair, form = edge
    names, has_attributes = set(filter(is_name, pair)), form == "attributes"
    is_header = named_columns(pair, delimiter) and max(map(len, pair)) > 2
    if not has_attributes and (not names or (is_header and not form)):
        return None
    ends: list[str] = []
    for line in itertools.chain([first], body):
        if (edge := _edge(line, delimiter)) is None or edge[1] != form:
            return None
        ends += edge[0]
    # Files joined with `cat` repeat their header.
    recurs = any(ends[k : k + 2] != pair and names & {*ends[k : k + 2]} for k in range(2, len(ends), 2))
    if has_attributes or recurs:
        return graph_of_names(source, ends) if any(map(is_name, ends)) else None
    if not is_last_resort or not (form or source.suffix in (".edgelist", ".edges")):
        return None
    if not form:
        source.warn("its first row is read as an edge; if it is a header, make it 'source target'")
    return graph_of_names(source, ends)
