"""Finding points and elements that repeat.

Most meshes have none, and hashing shows that far sooner than sorting does. So every row gets a 32-bit hash,
a Bloom filter rules out nearly all rows, and only the candidates that remain are compared exactly.
"""

import numpy as np

from ..arrays.rows import Rows, row_span
from ..runtime.compiling import compiled, inline
from ..runtime.kinds import u32, u64

# This is 2^64 over the golden ratio. The high bits of a product with it are the best mixed.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@inline
def _mix(word: int) -> int:
    """Return a 64-bit hash of a uint64."""
    return (word ^ (word >> u64(31))) * HASH_MULTIPLIER


@compiled
def _hash_points(bits: np.ndarray, hashes: np.ndarray) -> None:
    """Hash each point, from the flattened (n, 3) coordinates as uint64. -0.0 hashes as 0.0 does."""
    for row in range(len(hashes)):
        digest = u64(0)
        for axis in range(3):
            word = bits[u64(3 * row + axis)]
            without_sign = word << u64(1)
            digest = _mix(digest ^ (word if without_sign else u64(0)))
        hashes[row] = _mix(digest) >> u64(32)


@compiled
def _hash_node_sets(rows: Rows, hashes: np.ndarray) -> None:
    """Hash the nodes of each row, in a way that doesn't depend on their order."""
    if rows.width == 3:  # Triangles have a loop of their own, which vectorizes.
        for row in range(rows.size):
            a = rows.entries[u64(3 * row)]
            b = rows.entries[u64(3 * row + 1)]
            c = rows.entries[u64(3 * row + 2)]
            extremes = (u64(min(a, b, c)) << u64(32)) | u64(max(a, b, c))
            hashes[row] = _mix(extremes * HASH_MULTIPLIER + u64(a + b + c)) >> u64(32)
        return
    for row in range(rows.size):
        digest = u64(0)
        start, stop = row_span(rows, row)
        for entry in range(start, stop):
            digest += _mix(_mix(u64(rows.entries[entry] + 1)))
        hashes[row] = _mix(digest) >> u64(32)


@compiled
def _list_filter_hits(hashes: np.ndarray, bloom_filter: np.ndarray, hits: np.ndarray) -> int:
    """Write to `hits` the hashes that a Bloom filter of the earlier ones holds, and return their count.

    `bloom_filter` comes as a power of two of zero words. A hash sets three bits, all in one word.
    """
    count = 0
    word_mask = u32(len(bloom_filter) - 1)
    for value in hashes:
        word = u32(value & word_mask)
        # The three highest groups of six bits each choose one of the word's 64 bits.
        mixed = u64(value) * HASH_MULTIPLIER
        first_bit = u64(1) << (mixed >> u64(58))
        second_bit = u64(1) << ((mixed >> u64(52)) & u64(63))
        third_bit = u64(1) << ((mixed >> u64(46)) & u64(63))
        bits = first_bit | second_bit | third_bit
        if (bloom_filter[word] & bits) == bits:
            hits[u64(count)] = value
            count += 1
        bloom_filter[word] |= bits
    return count


@compiled
def _list_marked_rows(hashes: np.ndarray, is_marked: np.ndarray, marked_rows: np.ndarray) -> int:
    """Write to `marked_rows` the rows whose hash's low bits index a mark, and return their count."""
    count = 0
    bucket_mask = u32(len(is_marked) - 1)
    for row in range(len(hashes)):
        if is_marked[u32(hashes[row] & bucket_mask)]:
            marked_rows[u64(count)] = row
            count += 1
    return count


def _candidate_rows(hashes: np.ndarray) -> np.ndarray:
    """Return, in ascending order, some rows that include every row whose hash is also another's.

    Each round filters the survivors of the one before, until a round fails to halve them.
    """
    candidates = None
    scratch = np.empty(len(hashes), np.uint32)
    while True:
        bucket_count = 1 << len(hashes).bit_length()
        # The filter has a word for every 8 buckets, which makes 8 to 16 bits for each hash.
        hit_count = _list_filter_hits(hashes, np.zeros(max(bucket_count // 8, 1), np.uint64), scratch)

        # A hit is only the later of two equal hashes. Marking its bucket finds the earlier one too.
        is_marked = np.zeros(bucket_count, bool)
        is_marked[scratch[:hit_count] & (bucket_count - 1)] = True
        survivor_count = _list_marked_rows(hashes, is_marked, scratch)
        survivors = scratch[:survivor_count].astype(np.int64)

        candidates = survivors if candidates is None else candidates[survivors]
        if 2 * survivor_count >= len(hashes):
            return candidates
        # Rotating the hashes makes the next round use other bits, so that rows that met by chance part.
        hashes = hashes[survivors]
        hashes = (hashes >> 13) | (hashes << 19)


def maybe_coincident(points: np.ndarray) -> np.ndarray:
    """Return, in ascending order, some of the float64 points that include all that share a position."""
    hashes = np.empty(len(points), np.uint32)
    _hash_points(np.ascontiguousarray(points).reshape(-1).view(np.uint64), hashes)
    return _candidate_rows(hashes)


def _equal_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of a 2-D array that equal an earlier row, and for each the first row that it equals."""
    order = np.lexsort(table.T)  # It is stable, so each run of equal rows starts with the earliest.
    is_repeat = np.append(False, ~np.diff(table[order], axis=0).any(axis=1))
    run_starts = np.maximum.accumulate(np.where(is_repeat, 0, np.arange(len(order))))
    return order[is_repeat], order[run_starts[is_repeat]]


def repeated_rows(rows: Rows, keys: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that repeat an earlier row, and for each the first row that it repeats.

    A row repeats another if it has the same nodes, in any order, and the same value in `keys`, if given.
    """
    hashes = np.empty(rows.size, np.uint32)
    _hash_node_sets(rows, hashes)
    candidates = _candidate_rows(hashes)

    repeats = [np.empty(0, np.int64)]
    originals = [np.empty(0, np.int64)]
    lengths = rows.picked(candidates).lengths()
    for length in np.unique(lengths).tolist():
        group = candidates[lengths == length]
        table = np.sort(rows.picked(group).table())
        if keys is not None:
            table = np.column_stack([keys[group], table])
        later, earlier = _equal_rows(table)
        repeats.append(group[later])
        originals.append(group[earlier])
    return np.concatenate(repeats), np.concatenate(originals)


def doubled_faces_warning(faces: Rows) -> str | None:
    """Return the text of a warning if some faces repeat others, or else None."""
    repeats, originals = repeated_rows(faces)
    if not len(repeats):
        return None
    return (
        f"some faces are stored twice, as for a sheet's two sides ({len(repeats):,}; face {repeats.min()} "
        f"repeats face {originals[repeats.argmin()]}); all are kept, which doubles cloth's mass there"
    )
