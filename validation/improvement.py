"""Whether training helped: the trained policy beside the untrained one and `random`, on unseen systems."""

from dataclasses import dataclass
from functools import partial

import haiku as hk
import numpy as np
from numpy.typing import NDArray

from core.errors import RunError
from core.learning import training
from core.learning.config import TrainConfig
from core.rewards.weights import Weights
from core.simulation.course import Course
from core.simulation.evaluation import Outcomes, evaluate
from core.systems.tasks import take
from validation.scores import BRIER, HEADLINE, REGRET, Score
from validation.statistics import Mean, mean_interval

_NO_ROOM = 0.01  # An untrained score below this leaves nothing to learn.
_RANDOM_SYSTEMS = 512  # `random` is far behind, so fewer systems are enough to show it.


@dataclass(frozen=True)
class Comparison:
    """One score's means, and the trained policy's paired gains, in which more is always better."""

    score: Score
    trained: float
    untrained: float
    random: float
    over_untrained: Mean
    over_random: Mean


@dataclass(frozen=True)
class Improvement:
    """A comparison on the objective that the run was trained for, and on each headline score."""

    objective: Comparison
    scores: tuple[Comparison, ...]

    @property
    def improved(self) -> bool:
        """Whether the interval of the gain in the run's own objective lies above 0."""
        return self.objective.over_untrained.above_zero

    def unimproved(self, weights: Weights) -> tuple[Comparison, ...]:
        """Return regret during and the parent Brier score, where rewarded but not significantly better."""
        paid = {REGRET: weights["optimization"], BRIER: weights["structure"]}
        return tuple(
            row
            for row in self.scores
            if paid.get(row.score) and row.untrained > _NO_ROOM and not row.over_untrained.above_zero
        )


def weighted_objective(config: TrainConfig, units: NDArray, outcomes: Outcomes) -> NDArray:
    """Return a trial's mean reward on each system, under the run's own weights and scale."""
    per_trial = outcomes.rewards[:, :, 0].mean(1)
    recommendation = outcomes.recommended[:, -1] - outcomes.recommended[:, 0]
    channels = np.column_stack([per_trial[:, : len(config.weights)], recommendation]) / units
    weights = np.array([*config.weights.values(), config.final_weight])
    for name, finite in zip(config.weights, np.isfinite(per_trial).all(0), strict=False):
        if config.weights[name] and not finite:
            advice = config.plugins.blame(f"reward {name}") or "Check the systems' equations."
            raise RunError(f"The {name} reward was NaN or infinite on an unseen system. {advice}")
    return channels[:, weights > 0] @ weights[weights > 0]


def measure_improvement(
    config: TrainConfig, course: Course, params: hk.Params, units: NDArray, systems: int
) -> Improvement:
    """Compare the trained policy with the untrained one and `random`, on the same systems and noise.

    `random` plays only the first 512 systems.
    """
    play = partial(
        evaluate,
        training.arena_of(config, course),
        config.architecture,
        seed=config.seed,
        relative=config.optimization_reward == "relative",
    )
    initial = training.untrained(config, course).learner.params
    bank, first = course.unseen(config.seed, systems), slice(_RANDOM_SYSTEMS)
    trained = play(params, bank)
    players = (
        trained,
        play(initial, bank, optimum=trained.optimum),
        play(initial, take(bank, first), rule="random", optimum=trained.optimum[first]),
    )
    objective = Score("weighted_reward", "Weighted reward", 1, partial(weighted_objective, config, units))
    return Improvement(compare(objective, *players), tuple(compare(score, *players) for score in HEADLINE))


def compare(score: Score, trained: Outcomes, untrained: Outcomes, random: Outcomes) -> Comparison:
    """Compare three policies on one score.

    `random` may have played only the first systems. Its mean is then the trained policy's, shifted by their
    paired difference.
    """
    mean = float(score.of(trained).mean())
    over_random = mean_interval(score.improvement(take(trained, slice(len(random.optimum))), random))
    return Comparison(
        score,
        mean,
        float(score.of(untrained).mean()),
        mean - score.sign * over_random.estimate,
        mean_interval(score.improvement(trained, untrained)),
        over_random,
    )
