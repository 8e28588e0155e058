"""Slow twins of the kernels, written to read like the formulas."""

import numpy as np


def normalized(rows, normalize):
    rows = np.asarray(rows, np.float64)
    if normalize is None:
        return rows
    rows = rows - rows[..., :1]
    rows = rows - rows.mean(axis=-1, keepdims=True)
    deviation = rows.std(axis=-1, keepdims=True)
    return rows / np.where(deviation > 0, deviation, 1) if normalize == "z" else rows


def costs(gaps, cost):
    return gaps**2 if cost == "squared" else np.abs(gaps)


def summed_ldtw(query, rows, radius, cost, charge=0):
    """The cheapest path's cost from `query` to each of `rows`."""
    length = len(query)
    radius = length if radius is None else radius
    table = {(-1, -1): np.zeros(len(rows))}
    for i in range(length):
        for j in range(max(0, i - radius), min(length, i + radius + 1)):
            aside = np.minimum(table.get((i - 1, j), np.inf), table.get((i, j - 1), np.inf))
            before = np.minimum(table.get((i - 1, j - 1), np.inf), aside + charge)
            table[i, j] = before + costs(rows[:, j] - query[i], cost)
    return table[length - 1, length - 1]


def ldtw(query, rows, radius, cost="squared", normalize=None):
    sums = summed_ldtw(normalized(query, normalize), normalized(rows, normalize), radius, cost)
    return np.sqrt(sums) if cost == "squared" else sums


def pair_ldtw(a, b, radius, cost="squared", normalize=None):
    """LDTW between series (length, channels) of any lengths, in tslearn's band."""
    a, b = (normalized(np.reshape(each, (len(each), -1)).T, normalize).T for each in (a, b))
    local = costs(a[:, None] - b[None], cost).sum(axis=2).tolist()
    table = {(-1, -1): 0.0}
    for i in range(len(a)):
        for j in range(len(b)):
            if in_band(i, j, len(a), len(b), radius):
                before = ((i - 1, j - 1), (i - 1, j), (i, j - 1))
                table[i, j] = local[i][j] + min(table.get(cell, np.inf) for cell in before)
    return table[len(a) - 1, len(b) - 1] ** (0.5 if cost == "squared" else 1)


def in_band(i, j, rows, columns, radius):
    if radius is None:
        return True
    return min(0, columns - rows) - radius <= j - i <= max(0, columns - rows) + radius


def channel_walks(count, length, channels, seed=0):
    """Float64 walks (count, length, channels), each channel with a level and a size of its own."""
    random = np.random.default_rng(seed)
    steps = random.standard_normal((count, length, channels))
    return steps.cumsum(axis=1) * np.arange(1, channels + 1) + 10 * np.arange(channels)


def envelope(rows, radius):
    spans = [rows[..., max(0, i - radius) : i + radius + 1] for i in range(rows.shape[-1])]
    lower = np.stack([span.min(axis=-1) for span in spans], axis=-1)
    return lower, np.stack([span.max(axis=-1) for span in spans], axis=-1)


def paa(rows, frames):
    width = -(-rows.shape[-1] // frames)
    sums = [rows[..., f * width : (f + 1) * width].sum(axis=-1) for f in range(frames)]
    return np.stack(sums, axis=-1) / width


def envelope_distance(values, lower, upper, cost):
    return costs(values - np.clip(values, lower, upper), cost).sum(axis=-1)


def lb_paa_both_ways(query, rows, radius, frames, cost):
    """The most that frames can be charged either way round, on each side of the query."""
    width = -(-len(query) // frames)
    seam, total = -(-radius // width), 0
    for own, other in ((rows, query), (-rows, -query)):
        ways = (
            paa(own, frames) - paa(envelope(other, radius)[1], frames),
            paa(envelope(own, radius)[0], frames) - paa(other, frames),
        )
        charges, best = costs(np.maximum(ways, 0), cost), [np.zeros(len(rows))]
        for end in range(1, frames + 1):  # The last stretch in one way, after a seam.
            stretches = [
                best[max(start - seam, 0)] + charges[..., start:end].sum(axis=-1).max(axis=0)
                for start in range(end)
            ]
            best.append(np.max(stretches, axis=0))
        total += width * best[-1]
    return total


def walks(count, length, seed=0):
    steps = np.random.default_rng(seed).standard_normal((count, length), np.float32)
    return steps.cumsum(axis=1)


def assert_scan_agrees(near, ids, distances, k):
    """`near` is the `k` nearest by `distances`, up to rounding, and breaks its own ties by id."""
    expected = np.sort(distances)[:k]
    assert len(near.ids) == len(set(near.ids.tolist())) == len(expected)
    close = {"rtol": 1e-9, "atol": 1e-13 * np.median(distances) if len(distances) else 0}
    np.testing.assert_allclose(near.distances, expected, **close)
    of_id = dict(zip(np.asarray(ids).tolist(), distances, strict=True))
    np.testing.assert_allclose([of_id[id] for id in near.ids], near.distances, **close)
    pairs = list(zip(near.distances, near.ids, strict=True))
    assert pairs == sorted(pairs)
