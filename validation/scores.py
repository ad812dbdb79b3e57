"""The scores of simulated campaigns, each one number for a system.

They are computed from what was done and what is true, never through the reward code, so that they can catch a
fault in it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy

from core.simulation.evaluation import Outcomes


@dataclass(frozen=True)
class Score:
    key: str
    label: str
    sign: float  # 1 if more is better, -1 if less is
    of: Callable[[Outcomes], NDArray]

    def improvement(self, outcomes: Outcomes, baseline: Outcomes) -> NDArray:
        return self.sign * (self.of(outcomes) - self.of(baseline))


def brier_path(outcomes: Outcomes) -> NDArray:
    """Return the Brier score of the parent probabilities after each trial, as `[systems, trials + 1]`."""
    return np.square(outcomes.parents - outcomes.truth[:, None]).sum(-1)


def hit_path(outcomes: Outcomes) -> NDArray:
    """Return the share of the knobs set that are true parents, as `[systems, trials]`."""
    return np.mean(np.broadcast_to(outcomes.truth[:, None], outcomes.sets.shape), -1, where=outcomes.sets)


def _f1(outcomes: Outcomes) -> NDArray:
    named = outcomes.parents[:, -1] > 0.5
    total = named.sum(1) + outcomes.truth.sum(1)
    return np.where(total > 0, 2 * (named & outcomes.truth).sum(1) / np.maximum(total, 1), 1)


def _coverage(outcomes: Outcomes) -> NDArray:
    """Return the effective number of knobs tried, as a share of the knobs; 1 if all were tried equally."""
    return np.exp(entropy(outcomes.sets.sum(1), axis=1)) / outcomes.knobs.sum(1)


REGRET = Score("regret_during", "Regret during", -1, lambda o: o.optimum - o.gains[:, :, 0].mean(1))
FINAL_REGRET = Score("final_regret", "Final regret", -1, lambda o: o.optimum - o.recommended[:, -1])
BRIER = Score("parent_brier", "Parent Brier", -1, lambda o: brier_path(o)[:, -1])
BRIER_DURING = Score("brier_during", "Parent Brier during", -1, lambda o: brier_path(o)[:, 1:].mean(1))
F1 = Score("parent_f1", "Parent F1", 1, _f1)
HIT_RATE = Score("parent_hit_rate", "Parent hit rate", 1, lambda o: hit_path(o).mean(1))
COVERAGE = Score("coverage", "Coverage", 1, _coverage)

HEADLINE = (REGRET, FINAL_REGRET, BRIER, F1)
