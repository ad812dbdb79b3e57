"""`cbo validate-rewards`: check that each reward component does its job, and a disabled one nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
from numpy.typing import NDArray

from core.errors import RunError
from core.learning import engine, training
from core.learning.config import TrainConfig
from core.learning.types import Batch, Hyper, Metrics, Plan
from core.policy.aims import AIMS
from core.rewards.registry import FINAL, REWARDS
from core.simulation.course import system_course
from core.simulation.evaluation import Outcomes
from core.systems.system import System
from core.systems.tasks import Task
from validation.gates.arms import (
    FOUND,
    ONE_KNOB,
    REPLICATES,
    Arm,
    Bench,
    Tick,
    bench_of,
    course_of_forms,
    gate_course,
    return_wins,
)
from validation.gates.claims import (
    OWN_SCORE,
    RECOMMENDATION_REGRET,
    Claim,
    fact,
    judge,
    level_for,
    no_room,
    nothing_to_learn,
    trial_outcomes,
)
from validation.improvement import weighted_objective
from validation.scores import BRIER_DURING, HEADLINE, Score
from validation.statistics import Mean, mean_interval
from validation.verdicts import Check, Report

_SYSTEMS_FOR_FINAL = 96


_WINS = "share of returns to a found optimum that training paid more than a poor alternative"


# Differences in structure are small beside the spread between systems, so they need many more.
_SYSTEMS, _SYSTEMS_FOR_STRUCTURE = 32, 96


@dataclass(frozen=True)
class Cost:
    """How much worse a score is without some components than with the full reward."""

    disabled: tuple[str, ...]
    score: Score
    cost: Mean

    @property
    def reading(self) -> str:
        if self.cost.above_zero:
            return "worse"
        return "better" if self.cost.below_zero else "no detectable difference"


def validate_rewards(
    config: TrainConfig, disabled: Sequence[str], systems: Sequence[System], tick: Tick
) -> tuple[Report, tuple[Cost, ...]]:
    """Run the gate, and measure what disabling cost. `config` holds the full reward.

    If nothing is `disabled`, each component is disabled in turn.
    """
    mix = _without(config, disabled)
    in_turn = {
        name: _without(config, [name])
        for name in _paid(config)
        if not disabled and config.weights.enabled != (name,)
    }
    reduced = [other for other in (mix, *in_turn.values()) if other != config]
    alone = {
        name: replace(config, weights=config.weights.only(name), final_weight=0.0)
        for name in mix.weights.enabled
    }
    sizes = {
        paid: _SYSTEMS_FOR_STRUCTURE if paid.weights.enabled == ("structure",) else _SYSTEMS
        for paid in (mix, config, *reduced, *alone.values())
    }
    # The shipped policy depends on the final reward, so with its algorithm that reward is checked even at
    # weight 0.
    as_shipped = not systems and (config.algorithm, config.groups) == ("grpo", "interventions")
    with_final = FINAL not in disabled and (config.final_weight > 0 or as_shipped)
    bench = bench_of(mix, gate_course(mix, systems))

    def done(name: str) -> None:
        tick(name, len(bench.seeds) * (1 + len(sizes) + 2 * with_final))

    untrained = bench.untrained(max(sizes.values()), done)
    arms = {paid: bench.trained(paid, size, done) for paid, size in sizes.items()}
    claims: list[Claim] = []
    unjudged = []
    for name, paid in alone.items():
        if reason := no_room(name, untrained):
            unjudged.append(nothing_to_learn(name, reason))
            continue
        claims += _component_claims(name, paid, untrained, arms[paid], bench.units)
        if name == "optimization":
            kept = list(
                _optimum_claims(untrained, arms[paid], arms[mix], mix.optimization_reward == "relative")
            )
            claims += kept
            unjudged += (
                [] if kept else ["keeping the optimum: too few campaigns found it and returned to it."]
            )
    if with_final:
        final = _final_claim(config, systems, done)
        if isinstance(final, Claim):
            claims.append(final)
        else:
            unjudged.append(nothing_to_learn(FINAL, final))
    gains = arms[mix].gain_over(untrained, partial(weighted_objective, mix, bench.units))
    advice = "Look at the learning rate, the number of steps and the advantages."
    claims.append(
        Claim("mix_improves", gains, f"Gain in the weighted reward of {mix.weights}", advice, learned=True)
    )
    off = [
        name
        for name in config.weights.channels
        if name not in _paid(mix) and (name != FINAL or name in disabled)
    ]
    silences = [_silence(bench, name, paid) for name, paid in (dict.fromkeys(off, mix) | in_turn).items()]
    return Report((*silences, *judge(claims)), unjudged=tuple(unjudged)), tuple(_costs(config, reduced, arms))


def validate_final(config: TrainConfig, systems: Sequence[System], tick: Tick) -> Report:
    """Check the reward for the final recommendation alone."""
    final = _final_claim(config, systems, lambda name: tick(name, 2 * REPLICATES))
    if isinstance(final, Claim):
        return Report(tuple(judge([final])))
    return Report((), unjudged=(nothing_to_learn(FINAL, final),))


def _paid(config: TrainConfig) -> tuple[str, ...]:
    return (*config.weights.enabled, *([FINAL] if config.final_weight else []))


def _without(config: TrainConfig, names: Sequence[str]) -> TrainConfig:
    weights = config.weights.without(name for name in names if name != FINAL)
    return replace(config, weights=weights, final_weight=0.0 if FINAL in names else config.final_weight)


def _silence(bench: Bench, name: str, config: TrainConfig) -> Check:
    """Check that replacing a disabled component's values by noise or NaN leaves an update unchanged."""
    plan, hyper = training.plan_of(config, bench.course), training.hyper_of(config, bench.units, 1e-3)
    state, _, batch = training.advance(
        config, bench.course, training.begin(config, bench.course, bench.units)
    )

    def update(values: NDArray | float) -> list[NDArray]:
        changed = batch._replace(
            rewards=batch.rewards.at[..., config.weights.channels.index(name)].set(values)
        )
        return jax.tree.leaves(engine.learn(plan, hyper, state.carry.learner, changed)[0])

    reference = update(batch.rewards[..., config.weights.channels.index(name)])
    others = (update(np.random.default_rng(config.seed).normal(0, 100, batch.actions.shape)), update(np.nan))
    same = [np.array_equal(a, b) for other in others for a, b in zip(reference, other, strict=True)]
    measure = f"Arrays of the update that stay identical when the disabled {name} values are replaced"
    return fact(
        f"{name}_disabled_is_silent", float(np.mean(same)), measure, "Look at how rewards are weighted."
    )


def _component_claims(
    name: str, config: TrainConfig, untrained: Arm, alone: Arm, units: NDArray
) -> Iterator[Claim]:
    """Claim what the component should achieve. Of a plugin's reward we know only that it should be earned."""
    score = OWN_SCORE.get(name) or Score(
        name, f"The {name} reward", 1, partial(weighted_objective, config, units)
    )
    yield Claim(
        f"{name}_exerts_pressure",
        alone.gain_over(untrained, score.of, score.sign),
        f"Gain in {score.label.lower()} over the untrained policy, trained on {name} alone",
        f"Look at the learning rate, and at whether the {name} reward varies within a group.",
        learned=True,
    )
    if name not in OWN_SCORE:
        return
    yield Claim(
        f"{name}_pays_for_its_outcome",
        [_specificity(list(REWARDS).index(name), outcomes) for outcomes in untrained.outcomes],
        f"Correlation of the {name} reward with its real outcome, less the best of the other components'",
        f"The {name} reward may be constant, or swapped with another.",
    )


def _specificity(at: int, outcomes: Outcomes) -> float:
    """Return how much better component `at` correlates with its own outcome than any other does.

    Where two outcomes go together, as gain and hit rate can, the margin is small but still positive.
    """
    paid = outcomes.rewards[:, :, 0, : len(REWARDS)].reshape(-1, len(REWARDS)).astype(float)
    if not np.isfinite(paid[:, at]).all():
        raise RunError(f"The {list(REWARDS)[at]} reward was NaN or infinite. Check the systems' equations.")
    paid = np.where(np.isfinite(paid).all(0), paid, 0)  # A disabled component may hold anything.
    achieved = trial_outcomes(outcomes)[..., at].ravel().astype(float)
    paid, achieved = paid - paid.mean(0), achieved - achieved.mean()
    correlations = achieved @ paid / (np.linalg.norm(achieved) * np.linalg.norm(paid, axis=0) + 1e-12)
    return float(correlations[at] - np.delete(correlations, at).max(initial=0))


def _paying_only_final(
    plan: Plan, hyper: Hyper, bank: Task, carry: engine.Carry
) -> tuple[engine.Carry, Metrics, Batch]:
    """Take a step with only the final reward.

    The settings cannot switch all the components off, and any one of them could pass the check in its place.
    """
    weights = hyper.weights * (np.array(plan.arena.channels) == FINAL)
    return engine.step(plan, hyper._replace(weights=weights), bank, carry)


def _final_claim(config: TrainConfig, systems: Sequence[System], done: Callable[[str], None]) -> Claim | str:
    """Claim that the final reward alone improves the recommendations, or return why nothing could.

    Both policies play with the aim `explore`, for which this reward counts most. `done` is called twice for
    each seed.
    """
    config = replace(
        config, weights=config.weights.only("optimization"), final_weight=config.final_weight or 1.0
    )
    course = system_course(systems) if systems else course_of_forms(ONE_KNOB, ("nonlinear",), config.seed)
    bench = replace(bench_of(config, course, step=_paying_only_final), aim=AIMS["explore"])
    untrained = bench.untrained(_SYSTEMS_FOR_FINAL, done)
    if reason := no_room(FINAL, untrained):
        return reason
    score = RECOMMENDATION_REGRET
    return Claim(
        "final_exerts_pressure",
        bench.trained(config, _SYSTEMS_FOR_FINAL, done).gain_over(untrained, score.of, score.sign),
        f"Gain in {score.label.lower()} over the untrained policy, trained on the final reward alone",
        "Look at the learning rate, and at the sign and spread of the final reward within a group.",
        learned=True,
    )


def _optimum_claims(untrained: Arm, alone: Arm, mix: Arm, relative: bool) -> Iterator[Claim]:
    """Claim that a found optimum stays well rewarded, and that the trained policy keeps choosing it.

    `alone` was trained on the optimization component only. There is no claim if training rarely revisited an
    optimum.
    """
    advice = "Look at the optimization reward, and at reward_clip."
    if relative:
        advice = "A relative reward pays nothing for a known optimum; use --optimization-reward continuous."
    if not (wins := _wins(alone)):
        return
    yield Claim("optimum_stays_best_paid", wins, f"With optimization alone, the {_WINS}", advice, 0.95)
    yield Claim(
        "policy_keeps_the_optimum",
        alone.means(_kept) - untrained.means(_kept),
        "Rise over the untrained policy in the share of later trials that stay near a found optimum",
        advice,
    )
    # The other components are meant to reward leaving the optimum at times, so the mix need only beat a half,
    # which is what ignoring the optimum would score.
    if mix is not alone and (wins := _wins(mix)):
        advice = advice if relative else "The other components outweigh optimization; lower their weights."
        yield Claim("mix_pays_for_the_optimum", wins, f"With the whole mix, the {_WINS}", advice, 0.5)


def _wins(arm: Arm) -> list[float]:
    """Return each seed's mean of `return_wins`, or nothing if too few seeds have one to give an interval."""
    shares = [float(wins.mean()) for wins in map(return_wins, arm.payments) if len(wins)]
    return shares if len(shares) > 1 else []


def _kept(outcomes: Outcomes) -> NDArray:
    """Return the share of the trials after the optimum was found that stayed near it."""
    near = outcomes.gains[..., 0] >= FOUND * outcomes.optimum[:, None]
    found = near.cumsum(1) - near > 0
    return np.array([(near & found).sum() / max(found.sum(), 1)])


def _costs(full: TrainConfig, reduced: Sequence[TrainConfig], arms: dict[TrainConfig, Arm]) -> Iterator[Cost]:
    scores = (*HEADLINE, BRIER_DURING)
    for config in reduced:
        disabled = tuple(name for name in _paid(full) if name not in _paid(config))
        for score in scores:
            costs = arms[full].gain_over(arms[config], score.of, score.sign)
            yield Cost(disabled, score, mean_interval(costs, level_for(len(scores) * len(reduced))))
