"""The best row so far, and the chance that one more run beats it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from core.belief.posterior import Belief
from core.belief.support import Support
from core.campaign.past import measured_rows
from core.problem import Objective


class Record(NamedTuple):
    row: int  # of the belief's history
    value: float  # of the target, in the user's units


def record_of(belief: Belief) -> Record | None:
    """Of the rows in which no measurement breaks a limit. A value that was left out as wild is no record."""
    problem, rows = belief.problem, measured_rows(belief)
    columns = dict(zip(belief.names, belief.history.values.T, strict=True))
    for limit in problem.limits:
        values = columns[limit.name][rows]
        rows = rows[~((values < limit.low) | (values > limit.high))]
    if not len(rows):
        return None
    row = int(rows[problem.goals[0].merit(columns[problem.target][rows]).argmax()])
    return Record(row, float(columns[problem.target][row]))


def unbeatable(goal: Objective, support: Support, record: float) -> bool:
    """Whether no value that the target can take is better."""
    ideal = {"maximize": np.inf, "minimize": -np.inf}.get(goal.goal, goal.value or 0.0)
    return bool(goal.merit(record) >= goal.merit(np.clip(ideal, support.low, support.high)))


def chance_of_beating(goal: Objective, support: Support, record: float, means: NDArray, sd: float) -> float:
    """That one measurement is better than `record`, or equals it if it is `unbeatable`.

    `means` are draws of the expected value, and `sd` is the noise about it. All are in the user's units.
    """
    if support.kind == "binary":
        return float(means.mean() if goal.merit(1.0) >= goal.merit(0.0) else 1 - means.mean())
    # A count has to be a whole step better.
    step = 0.5 * support.discrete * (-1 if unbeatable(goal, support, record) else 1)
    if goal.value is None:
        return float(ndtr((goal.merit(means) - goal.merit(record) - step) / max(sd, 1e-300)).mean())
    reach = max(abs(record - goal.value) - step, 0)
    ends = ndtr((goal.value + np.array([[-reach], [reach]]) - means) / max(sd, 1e-300))
    return float((ends[1] - ends[0]).mean())
