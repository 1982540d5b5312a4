"""Rows that repeat. Most meshes have none, and a sieve shows that far sooner than a sort."""

import numpy as np

from ..arrays.rows import Rows, row_span
from ..runtime.compiling import compiled, inline
from ..runtime.kinds import u32, u64

MIXER = np.uint64(0x9E3779B97F4A7C15)


@inline
def _mixed(word: int) -> int:
    return (word ^ word >> u64(31)) * MIXER


@compiled
def _hash_points(bits: np.ndarray, hashes: np.ndarray) -> None:
    """-0.0 equals 0.0."""
    for row in range(len(hashes)):
        total = u64(0)
        for axis in range(3):
            word = bits[u64(3 * row + axis)]
            total = _mixed(total ^ (word if word << u64(1) else u64(0)))
        hashes[row] = _mixed(total) >> u64(32)


@compiled
def _hash_sets(rows: Rows, hashes: np.ndarray) -> None:
    if rows.width == 3:  # It vectorizes.
        for row in range(rows.size):
            a, b, c = (
                rows.entries[u64(3 * row)],
                rows.entries[u64(3 * row + 1)],
                rows.entries[u64(3 * row + 2)],
            )
            ends = u64(min(a, b, c)) << u64(32) | u64(max(a, b, c))
            hashes[row] = _mixed(ends * MIXER + u64(a + b + c)) >> u64(32)
        return
    for row in range(rows.size):
        total = u64(0)
        for at in range(*row_span(rows, row)):
            total += _mixed(_mixed(u64(rows.entries[at] + 1)))
        hashes[row] = _mixed(total) >> u64(32)


@compiled
def _clashes(hashes: np.ndarray, seen: np.ndarray, found: np.ndarray) -> int:
    """The hashes that a Bloom filter of the earlier ones holds. Each has three bits in one word of `seen`."""
    count, mask, one = 0, u32(len(seen) - 1), u64(1)
    for value in hashes:
        at, mixed = u32(value & mask), u64(value) * MIXER
        bits = (
            one << (mixed >> u64(58))
            | one << (mixed >> u64(52) & u64(63))
            | one << (mixed >> u64(46) & u64(63))
        )
        if seen[at] & bits == bits:
            found[u64(count)] = value
            count += 1
        seen[at] |= bits
    return count


@compiled
def _sharing(hashes: np.ndarray, marks: np.ndarray, found: np.ndarray) -> int:
    count, mask = 0, u32(len(marks) - 1)
    for row in range(len(hashes)):
        if marks[u32(hashes[row] & mask)]:
            found[u64(count)] = row
            count += 1
    return count


def _suspects(hashes: np.ndarray) -> np.ndarray:
    """In order, some rows that include all whose hash is another's too."""
    rows, room = None, np.empty(len(hashes), np.uint32)
    while True:
        size = 1 << len(hashes).bit_length()
        clashing = room[: _clashes(hashes, np.zeros(max(size >> 3, 1), np.uint64), room)]
        # Other bits each time, so that rows which met by chance part.
        marks = np.zeros(size, bool)
        marks[clashing & size - 1] = True
        kept = room[: _sharing(hashes, marks, room)].astype(np.int64)
        rows = kept if rows is None else rows[kept]
        if 2 * len(kept) >= len(hashes):
            return rows
        hashes = hashes[kept]
        hashes = hashes >> 13 | hashes << 19


def maybe_coincident(points: np.ndarray) -> np.ndarray:
    _hash_points(
        np.ascontiguousarray(points).reshape(-1).view(np.uint64), hashes := np.empty(len(points), np.uint32)
    )
    return _suspects(hashes)


def repeated_rows(rows: Rows, keys: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have the key and the nodes of an earlier one, in any order; and the first such one."""
    _hash_sets(rows, hashes := np.empty(rows.size, np.uint32))
    suspects, later, earlier = _suspects(hashes), [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    lengths = rows.picked(suspects).lengths()
    for length in np.unique(lengths).tolist():
        chosen = suspects[lengths == length]
        table = np.sort(rows.picked(chosen).table())
        table = table if keys is None else np.column_stack([keys[chosen], table])
        order = np.lexsort(table.T)
        is_repeat = np.append(False, ~np.diff(table[order], axis=0).any(axis=1))
        firsts = np.maximum.accumulate(np.where(is_repeat, 0, np.arange(len(order))))
        later.append(chosen[order[is_repeat]])
        earlier.append(chosen[order[firsts[is_repeat]]])
    return np.concatenate(later), np.concatenate(earlier)


def doubled_faces(faces: Rows) -> str | None:
    """A warning's words, if faces repeat."""
    later, earlier = repeated_rows(faces)
    if not len(later):
        return None
    return (
        f"some faces are stored twice, as for a sheet's two sides ({len(later):,}; face {later.min()} "
        f"repeats face {earlier[later.argmin()]}); all are kept, which doubles cloth's mass there"
    )
