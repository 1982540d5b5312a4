"""A distributed directory: values by global id, kept by the rank whose range has the id, its home."""

import numpy as np

from ...arrays.rows import stable_order
from .ownership import even_ranges, ranges_of_lengths
from .team import Team


def send_rows(team: Team, destinations: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Send row i of the columns to rank `destinations[i]`.

    Returns:
        The sender of each row that arrived here, and then each column of those rows.
    """
    by_destination = stable_order(destinations, team.size)
    counts = np.bincount(destinations, minlength=team.size)
    arrivals = [team.all_to_all(column[by_destination], counts) for column in columns]
    senders = np.repeat(np.arange(team.size), arrivals[0].counts)
    return [senders, *(arrival.values for arrival in arrivals)]


def fetch_values(team: Team, ranges: np.ndarray, values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the value of each id, or -1 for the id -1. This rank has the `values` of its own range."""
    wanted, place_in_wanted = np.unique(ids.astype(np.int64), return_inverse=True)
    num_padding = int(np.count_nonzero(wanted < 0))
    requests = team.all_to_all(wanted[num_padding:], np.diff(np.searchsorted(wanted, ranges)))
    answers = team.all_to_all(values[requests.values - ranges[team.rank]], requests.counts)
    return np.concatenate([np.full(num_padding, -1, values.dtype), answers.values])[place_in_wanted]


def send_home(team: Team, ranges: np.ndarray, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Send each value to the home of its id, and return those of this rank's range, in order.

    The ranks together must have each id once.
    """
    homes = np.searchsorted(ranges, ids, side="right") - 1
    _, own_ids, own_values = send_rows(team, homes, ids.astype(np.int64), values)
    return own_values[np.argsort(own_ids)]


def own_slice(team: Team, values: np.ndarray, count: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the ranks' ranges, and this rank's slice, of a user's array of `count` values.

    Either every rank passes the whole array, or each passes a slice of it.
    """
    ranges = ranges_of_lengths(team, len(values))
    if (np.diff(ranges) == count).all():
        ranges = even_ranges(count, team.size)
        return ranges, values[ranges[team.rank] : ranges[team.rank + 1]]
    if ranges[-1] != count:
        raise ValueError(
            f"{name} must be for all {count} nodes on every rank, or for a slice of them on each, but the "
            f"ranks have {ranges[-1]} in all; give num_nodes if the last nodes are in no element"
        )
    return ranges, values
