"""Refinement for communities that are too many for each entity to have a belief about each.

Each entity has one community, and each channel's table keeps only the cells that chance cannot explain.
A round then costs one pass over the features and one over the edges, however many relations there are.
"""

import numpy as np
from scipy import sparse

from snapstream.progress import track
from trainer.numerics.geometry import community_means
from trainer.numerics.rows import spans
from trainer.teachers.auto.channels import Channel
from trainer.teachers.auto.evidence import spread
from trainer.teachers.auto.partitions import merge_and_split

_ROUNDS = 10
_MERGING_ROUNDS = (2, 4, 6)
_CELLS_A_CHUNK = 2**20


def vote(
    points: np.ndarray, channels: list[Channel], start: np.ndarray, count: int, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Better communities, and each channel's gain in nats. Only the `free` entities move."""
    communities = start.astype(np.int32)
    scatter = points.T @ points
    ballots, through = _ballots(channels, len(points))
    for step in track(range(_ROUNDS), "Refining communities"):
        # k-means leaves groups merged and communities idle, which no single move can mend.
        if step in _MERGING_ROUNDS and free.all():
            merge_and_split(communities, points, count)
        sizes = np.bincount(communities, minlength=count).astype(np.float32)
        centres = community_means(points, communities, count)
        variance = spread(scatter, centres, sizes)
        slopes, offsets = centres.T / variance, np.square(centres).sum(axis=1) / (2 * variance)
        tables = [_table(channel, communities, sizes / len(points)) for channel in channels]
        lifts = sparse.vstack(
            [sparse.csr_array((0, count)), *(lift for lift, _ in tables)], "csr", np.float32
        )
        # Later chunks see the moves of earlier ones, so neighbours do not swap places for ever.
        for span in spans(len(points), min(_CELLS_A_CHUNK // count, len(points) // 8) + 1):
            scores = points[span] @ slopes
            scores -= offsets
            part = ballots[span]
            first = ballots.indptr[span.start]
            cells = through[first : first + part.nnz] * count + communities[part.indices]
            votes = sparse.csr_array((part.data, cells, part.indptr), (len(scores), lifts.shape[0]))
            support = (votes @ lifts).tocoo()
            scores[support.coords] += support.data
            np.copyto(communities[span], scores.argmax(axis=1), where=free[span], casting="unsafe")
    return communities, np.array([gain for _, gain in tables])


def _ballots(channels: list[Channel], total: int) -> tuple[sparse.csr_array, np.ndarray]:
    """All channels' votes in one matrix, and the channel that each stored entry came through."""
    counts = np.zeros(total, dtype=np.int64)
    for channel in channels:
        counts[channel.rows] += np.diff(channel.votes.indptr)
    bounds = np.concatenate([[0], np.cumsum(counts)])
    weights, (neighbours, through) = np.empty(bounds[-1], np.float32), np.empty((2, bounds[-1]), np.int32)
    filled = bounds[:-1].copy()
    for index, channel in enumerate(channels):
        votes, lengths = channel.votes, np.diff(channel.votes.indptr)
        places = np.repeat(filled[channel.rows] - votes.indptr[:-1], lengths) + np.arange(votes.nnz)
        weights[places], neighbours[places], through[places] = votes.data, votes.indices, index
        filled[channel.rows] += lengths
    return sparse.csr_array((weights, neighbours, bounds.astype(np.int32)), (total, total)), through


def _table(channel: Channel, communities: np.ndarray, shares: np.ndarray) -> tuple[sparse.csr_array, float]:
    """The log of how much likelier a neighbour's community (row) makes one's own (column), and the gain."""
    count = len(shares)
    theirs = communities[channel.votes.indices].astype(np.int64)
    ours = np.repeat(communities[channel.rows], np.diff(channel.votes.indptr))
    cells, seen = np.unique(theirs * count + ours, return_counts=True)
    rows, columns = np.divmod(cells, count)
    totals = np.bincount(theirs, minlength=count)
    expected = totals[rows] * shares[columns]
    surprise = seen * np.log(seen / expected) - (seen - expected)
    # About one cell a row passes by chance; and one edge may be the very one that it would vouch for.
    kept = (seen - 1 > expected) & (surprise > np.log(count) + 1)
    rows, columns, seen, expected = rows[kept], columns[kept], seen[kept] - 1, expected[kept]
    left_seen, left_expected = (totals - np.bincount(rows, part, count) + 1 for part in (seen, expected))
    lifts = np.log(seen / expected * (left_expected / left_seen)[rows])
    return sparse.csr_array((lifts, (rows, columns)), (count, count)), float(surprise[kept].sum())
