"""Detect extrapolation: a value that no measured row comes near, or a combination of values that none has."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from core.acquisition.measured import measured_rows
from core.arrays import subsample
from core.belief.context import standardised
from core.belief.posterior import Belief

_SCREENED_ROWS = 512  # the most rows that are searched for empty regions
_CHUNK_CELLS = 2_000_000  # the size of the largest temporary array
_ROWS_A_COLUMN = 3  # that it takes to look for a linear relation among the columns

# A value may lie beyond the rows by a share of their span without counting as outside. The share is 2 / rows,
# within these bounds, since few rows leave wider gaps.
_LEAST_MARGIN, _MOST_MARGIN = 0.1, 0.25
# the distance to the nearest row from which a combination may be new, as a share of the span
_LEAST_GAP = 0.2
_FALSE_ALARMS = 0.002  # the false alarm rate for one setting, if the columns were varied independently
# A direction is a linear relation if it has under this share of the least variance expected by chance.
_THIN = 0.3


class Novelty(NamedTuple):
    """Which values of each point are extrapolations. Both masks are `[points, columns of the history]`."""

    beyond: NDArray  # a value well outside the rows' range, or a label that no row has
    combined: NDArray  # values that each occur in the rows, but not together


def novelty_of(belief: Belief, points: NDArray) -> Novelty:
    """Find the extrapolations among `points`. The context counts towards combinations.

    A combination is new only if independently varied columns would have put a row near it, so a design that
    is merely sparse raises no alarm.
    """
    data, rows = belief.data, measured_rows(belief)
    sets, z = belief.knobs.standardise(points, len(data.names))
    z = np.where(sets, z, standardised(belief.context, belief.history, data))
    used = np.flatnonzero(~np.isnan(z).all(0) & data.measured[rows].any(0))
    beyond, combined = np.zeros((2, *z.shape), bool)
    if len(used):
        cells, labelled = np.ix_(rows, used), data.levels[used] > 0
        seen = np.where(data.measured[cells], data.z[cells], np.nan)
        beyond[:, used] = outside = _beyond(seen, z[:, used], labelled)
        combined[:, used] = _combined(seen, np.where(outside, np.nan, z[:, used]), labelled)
    return Novelty(beyond & sets, combined)


def _beyond(seen: NDArray, z: NDArray, labelled: NDArray) -> NDArray:
    """Mark the values of `z` `[points, columns]` that lie outside those `seen`, or are unseen labels."""
    low, high = np.nanmin(seen, 0), np.nanmax(seen, 0)
    margin = (2 / (~np.isnan(seen)).sum(0)).clip(_LEAST_MARGIN, _MOST_MARGIN) * (high - low) + 1e-9
    outside = (z < low - margin) | (z > high + margin)
    for at in np.flatnonzero(labelled):
        outside[:, at] = ~np.isin(np.rint(z[:, at]), seen[:, at]) & ~np.isnan(z[:, at])
    return outside


def _combined(seen: NDArray, z: NDArray, labelled: NDArray) -> NDArray:
    """Mark the values of `z` that lie in an empty region of two columns, or break a linear relation."""
    blamed = np.zeros(z.shape, bool)
    if z.shape[1] < 2:
        return blamed
    low, high = np.nanmin(seen, 0), np.nanmax(seen, 0)
    span = np.where(labelled | (high == low), 1, high - low)
    seen, z = (seen - low) / span, (z.clip(low, high) - low) / span
    few = seen[subsample(np.arange(len(seen)), _SCREENED_ROWS)]
    few = np.unique(np.nan_to_num(few, nan=np.inf), axis=0)  # A replicate is no further evidence of a gap.
    step = max(_CHUNK_CELLS // (z.shape[1] * few.size), 1)
    for start in range(0, len(z), step):
        for at, pair in _empty_pairs(few, z[start : start + step]):
            if not (np.abs(seen[:, pair] - z[start + at, pair]) < _LEAST_GAP).all(1).any():
                blamed[start + at, pair] = True
    numeric = ~np.isnan(z) & ~labelled & (high > low)
    left = np.flatnonzero(~blamed.any(1) & (numeric.sum(1) > 1))
    for columns in np.unique(numeric[left], axis=0):
        cells = np.ix_(left[(numeric[left] == columns).all(1)], columns)
        blamed[cells] = _off_the_plane(seen[:, columns], z[cells])
    return blamed


def _empty_pairs(seen: NDArray, z: NDArray) -> list[tuple[int, list[int]]]:
    """List each point that has no row near it in two columns, although chance would have put one there.

    The square about a point that reaches its nearest row is empty. If a of the n rows lie in its strip of one
    column and b in that of the other, shuffling a column leaves it so with probability C(n - a, b) / C(n, b),
    as in Fisher's exact test. Unknown cells of `seen` are infinite. Each point's index comes with those of
    its two columns.
    """
    first, second = np.triu_indices(z.shape[1], 1)
    gaps = np.abs(z[:, :, None] - seen.T).clip(max=1).astype(np.float32)
    known = np.isfinite(seen.T[first]) & np.isfinite(seen.T[second])
    radius = np.maximum(gaps[:, first], gaps[:, second]).min(2)
    a, b = (((gaps[:, side] < radius[..., None] - 1e-6) & known).sum(2) for side in (first, second))
    n = known.sum(1)
    log_chance = gammaln(n - a + 1) + gammaln(n - b + 1) - gammaln(n + 1) - gammaln(n - a - b + 1)
    log_chance = np.where(radius >= _LEAST_GAP, log_chance, 0)
    pairs = np.isfinite(radius).sum(1).clip(min=1)
    rare = np.flatnonzero(log_chance.min(1) < np.log(_FALSE_ALARMS / pairs))
    return [(int(at), [first[w], second[w]]) for at, w in zip(rare, log_chance[rare].argmin(1), strict=True)]


def _off_the_plane(seen: NDArray, z: NDArray) -> NDArray:
    """Mark the values of `z` that break a linear relation which the rows keep, such as a fixed total.

    A relation is a principal direction in which the rows vary far less than independent columns would, going
    by the lower edge of the Marchenko-Pastur law.
    """
    seen = seen[~np.isnan(seen).any(1)]
    (rows, width), blamed = seen.shape, np.zeros(z.shape, bool)
    if rows < _ROWS_A_COLUMN * (width + 1) or not np.ptp(seen, axis=0).all():
        return blamed
    centre, scale = seen.mean(0), seen.std(0)
    seen, z = (seen - centre) / scale, (z - centre) / scale
    variances, directions = np.linalg.eigh(seen.T @ seen / rows)
    thin = directions[:, variances < _THIN * (1 - np.sqrt(width / rows)) ** 2]
    if not thin.size:
        return blamed
    kept, along = seen @ thin, z @ thin
    excess = np.maximum(kept.min(0) - along, along - kept.max(0)) - np.maximum(np.ptp(kept, axis=0) / 2, 0.5)
    parts = np.abs(thin.T[excess.argmax(1)])
    return (excess.max(1) > 0)[:, None] & (parts >= np.sort(parts)[:, -2:-1] / 3)
