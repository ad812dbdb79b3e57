"""Whether training helped: the trained policy beside the untrained one and `random`, on unseen systems."""

from dataclasses import dataclass
from functools import partial

import haiku as hk
import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from core.errors import RunError
from core.learning import training
from core.learning.config import TrainConfig
from core.rewards.weights import Weights
from core.simulation.course import Course
from core.simulation.evaluation import Outcomes, evaluate
from core.systems.tasks import Task, take
from validation.health import Alarm
from validation.scores import BRIER, BRIER_DURING, F1, FINAL_REGRET, REGRET, Score
from validation.statistics import Mean, mean_interval

_NEGLIGIBLE = 0.01  # A score below this leaves nothing to learn, and a loss below it is no harm.
_RANDOM_SYSTEMS = 256  # `random` is far behind, so fewer systems are enough to show it.
_SCORES = (REGRET, FINAL_REGRET, BRIER_DURING, BRIER, F1)
_MORE_STRUCTURE = "Raise the weight of structure in --weights, or raise --entropy."
# The objectives, whatever a run's weights, and the likely remedy for harm to each.
_REMEDIES = pmap(
    {
        REGRET: "Raise the weight of optimization in --weights, or lower --learning-rate.",
        FINAL_REGRET: "The policy may settle too early: raise --entropy or --final-weight.",
        BRIER_DURING: _MORE_STRUCTURE,
        BRIER: _MORE_STRUCTURE,
    }
)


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

    @property
    def harmed(self) -> tuple[Comparison, ...]:
        """The objectives whose whole interval shows a loss that is more than negligible."""
        return tuple(
            row
            for row in self.scores
            if row.score in _REMEDIES and (row.over_untrained.interval or (0, 0))[1] < -_NEGLIGIBLE
        )

    def unimproved(self, weights: Weights) -> tuple[Comparison, ...]:
        """Return regret and the Brier score during the trials, where rewarded but not clearly changed."""
        brier = BRIER_DURING if any(row.score == BRIER_DURING for row in self.scores) else BRIER
        paid = {REGRET: weights["optimization"], brier: weights["structure"]}
        return tuple(
            row
            for row in self.scores
            if paid.get(row.score) and row.untrained > _NEGLIGIBLE
            if not row.over_untrained.above_zero and row not in self.harmed
        )

    def alarms(self, step: int, rival: str) -> list[Alarm]:
        """Return an alarm for each harmed objective of the policy of `step`. `rival` names its start."""
        return [
            Alarm(
                f"harm_to_{row.score.key}",
                step,
                f"{row.score.label} is clearly worse at step {step}: {row.trained:.3g}, against "
                f"{row.untrained:.3g} for {rival}. {_REMEDIES[row.score]}",
            )
            for row in self.harmed
        ]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Systems that a run never trains on. Every policy meets the same observations and noise on them."""

    config: TrainConfig
    course: Course
    bank: Task

    @classmethod
    def of(cls, config: TrainConfig, course: Course, systems: int) -> "HeldOut":
        return cls(config, course, course.unseen(config.seed, systems))

    def play(self, params: hk.Params, rule: str | None = None, optimum: NDArray | None = None) -> Outcomes:
        """Play every system, or as many as the `optimum` of an earlier play covers."""
        config, bank = self.config, self.bank if optimum is None else take(self.bank, slice(len(optimum)))
        arena, relative = training.arena_of(config, self.course), config.optimization_reward == "relative"
        return evaluate(
            arena,
            config.architecture,
            params,
            bank,
            config.seed,
            rule=rule,
            relative=relative,
            optimum=optimum,
        )

    def scores(self, params: hk.Params) -> dict[str, float]:
        outcomes = self.play(params)
        return {score.key: float(score.of(outcomes).mean()) for score in _SCORES}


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

    `random` plays only the first 256 systems.
    """
    held_out, initial = HeldOut.of(config, course, systems), training.untrained(config, course).learner.params
    trained = held_out.play(params)
    players = (
        trained,
        held_out.play(initial, optimum=trained.optimum),
        held_out.play(initial, "random", trained.optimum[:_RANDOM_SYSTEMS]),
    )
    objective = Score("weighted_reward", "Weighted reward", 1, partial(weighted_objective, config, units))
    return Improvement(compare(objective, *players), tuple(compare(score, *players) for score in _SCORES))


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
