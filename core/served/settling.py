"""The structure reward of the served loop: how much of the error in the target's parents a trial bears on.

Refitting the users' model for every candidate and outcome would take minutes a state, and one row's effect on
it is mostly luck. A row's leverage in a regression says at once how much it can tell of each coefficient.
"""

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief


def settled_error(belief: Belief, truth: NDArray, rows: NDArray, sets: NDArray) -> NDArray:
    """`[candidates]`, from their simulated `rows` `[candidates, draws, variables]` and what they set."""
    data, edges, target = belief.data, belief.surrogate.edges, belief.outputs[0]
    parents, children, labelled = edges[:, target], edges[target], data.levels > 0
    logged = np.isin(np.arange(len(truth)), belief.knobs.columns[belief.space.encoding.logged])
    numbers = np.log(rows, out=rows.astype(float), where=logged & (rows > 0))
    shares = precision_shares(data.z, (numbers - data.centre) / data.scale, (parents > 0.5) & ~labelled)
    for at in np.flatnonzero(labelled):
        shares[:, at] = (1 / (2 + (data.z[:, at] == rows[..., at, None]).sum(-1))).mean(1)
    # Only setting a variable tells a cause of the target from an effect.
    return (shares * np.where(sets, 1, 1 - children)) @ np.abs(parents - truth)


def precision_shares(seen: NDArray, new: NDArray, controls: NDArray) -> NDArray:
    """`[candidates, variables]`: a new row's mean share of all that would then be known of each coefficient.

    Each variable is regressed beside an intercept and the other `controls`, under a unit prior.
    """
    seen, new = (np.concatenate([part, np.ones((*part.shape[:-1], 1))], -1) for part in (seen, new))
    gram, shares = seen.T @ seen + np.eye(seen.shape[1]), []
    for at in range(len(controls)):
        others = np.append(controls, True) & (np.arange(len(gram)) != at)
        inverse, beside = np.linalg.inv(gram[np.ix_(others, others)]), new[..., others]
        slopes = inverse @ gram[others, at]
        added = (new[..., at] - beside @ slopes) ** 2 / (1 + np.vecdot(beside @ inverse, beside))
        shares.append((added / (added + gram[at, at] - gram[at, others] @ slopes)).mean(1))
    return np.stack(shares, -1)
