"""How much of what each knob may be the log has seen.

A model that finds a knob idle where it was tried takes it to be idle everywhere, which the rows cannot show.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.past import measured_rows, row_points
from core.campaign.phrases import joined
from core.explanation.grids import backgrounds

_ALLOWED_POINTS = 256


class Gap(NamedTuple):
    knob: str
    reason: str


def covered_shares(belief: Belief, seen: NDArray) -> NDArray:
    """`[knobs]`: the share of each allowed range that the `seen` points span. It is 1 for labels."""
    allowed = _allowed(belief)
    low, high = np.fmin.reduce(allowed), np.fmax.reduce(allowed)
    spanned = np.minimum(np.fmax.reduce(seen), high) - np.maximum(np.fmin.reduce(seen), low)
    ranged = belief.space.ordered & (high > low)
    return np.divide(np.nan_to_num(spanned).clip(0), high - low, out=np.ones(len(low)), where=ranged)


def measured_points(belief: Belief) -> NDArray:
    return row_points(belief, measured_rows(belief), as_set=False)


def gaps(belief: Belief) -> Iterator[Gap]:
    """The knobs that are too little tried to be ruled out. A failed run counts as a try."""
    space, priors = belief.space, belief.data.priors.explanation
    seen = np.vstack([measured_points(belief), space.encoding.points(list(belief.history.failed))])
    shares, allowed = covered_shares(belief, seen), _allowed(belief)
    for at, knob in enumerate(space.knobs):
        tried = np.unique(seen[~np.isnan(seen[:, at]), at])
        if shares[at] < priors.least_covered:
            yield Gap(
                knob.name,
                f"the rows span only {shares[at]:.0%} of the range of {knob.name}, so try it further out or "
                "narrow that range",
            )
        elif not space.ordered[at] and len(tried) < priors.fewest_labels:
            untried = np.setdiff1d(allowed[~np.isnan(allowed[:, at]), at], tried)
            labels = [belief.history.levels[knob.name][round(x)] for x in space.encoding.numbers(untried, at)]
            if labels:
                yield Gap(knob.name, f"no run has tried {knob.name} = {joined(labels)}")


def _allowed(belief: Belief) -> NDArray:
    return backgrounds(belief.space, _ALLOWED_POINTS, np.random.default_rng(0))
