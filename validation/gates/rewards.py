"""`validate-rewards`: each component does its own job, and a disabled one does nothing."""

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
from core.rewards.weights import CHANNELS, COMPONENTS, only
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

# MERGED The reward for the final recommendation, paid alone, teaches a policy to find better
# MERGED recommendations.


FINAL = "final"
_SYSTEMS = 64


def _paying_only_final(
    plan: Plan, hyper: Hyper, bank: Task, carry: engine.Carry
) -> tuple[engine.Carry, Metrics, Batch]:
    """No setting switches all four components off, and any one of them could pass the check in its place."""
    weights = hyper.weights * (np.array(CHANNELS) == FINAL)
    return engine.step(plan, hyper._replace(weights=weights), bank, carry)


def final_claim(config: TrainConfig, systems: Sequence[System], done: Callable[[str], None]) -> Claim | str:
    """The claim, or why there is no room for it. `done` is called twice for each seed.

    Both policies play with the aim `explore`, for which this reward counts most.
    """
    config = replace(config, weights=only("optimization"), final_weight=config.final_weight or 1.0)
    course = system_course(systems) if systems else course_of_forms(ONE_KNOB, ("nonlinear",), config.seed)
    bench = replace(bench_of(config, course, step=_paying_only_final), aim=AIMS["explore"])
    untrained = bench.untrained(_SYSTEMS, done)
    if reason := no_room(FINAL, untrained):
        return reason
    score = RECOMMENDATION_REGRET
    return Claim(
        "final_exerts_pressure",
        bench.trained(config, _SYSTEMS, done).gain_over(untrained, score.of, score.sign),
        f"Gain in {score.label.lower()} over the untrained policy, trained on the final reward alone",
        "Look at the learning rate, and at the sign and spread of the final reward within a group.",
    )


# MERGED Once the optimum is found, it stays worth choosing, and the trained policy chooses it.


_WINS = "share of returns to a found optimum that training paid more than a poor alternative"


def optimum_claims(untrained: Arm, alone: Arm, mix: Arm, relative: bool) -> Iterator[Claim]:
    """`alone` was paid for optimization only. What is paid is judged only if returns happened in training."""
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
    # The other components are there to pay for leaving the optimum at times. A mix blind to it scores a half.
    if mix is not alone and (wins := _wins(mix)):
        advice = advice if relative else "The other components outweigh optimization; lower their weights."
        yield Claim("mix_pays_for_the_optimum", wins, f"With the whole mix, the {_WINS}", advice, 0.5)


def _wins(arm: Arm) -> list[float]:
    """One value for each seed that has any, or none if they are too few for an interval."""
    shares = [float(wins.mean()) for wins in map(return_wins, arm.payments) if len(wins)]
    return shares if len(shares) > 1 else []


def _kept(outcomes: Outcomes) -> NDArray:
    near = outcomes.gains[..., 0] >= FOUND * outcomes.optimum[:, None]
    found = near.cumsum(1) - near > 0
    return np.array([(near & found).sum() / max(found.sum(), 1)])


# MERGED `validate-rewards`: each component does its own job, and a disabled one does nothing.


# Differences in structure are small beside the spread between systems, so they need many more.
_SYSTEMS_REWARDS, _SYSTEMS_FOR_STRUCTURE = 32, 96


@dataclass(frozen=True)
class Cost:
    """How much worse a score is without some components than with the full reward."""

    disabled: tuple[str, ...]
    score: Score
    cost: Mean

    @property
    def reading(self) -> str:
        return (
            "worse"
            if self.cost.above_zero
            else "better"
            if self.cost.below_zero
            else "no detectable difference"
        )


def validate_rewards(
    config: TrainConfig, disabled: Sequence[str], systems: Sequence[System], tick: Tick
) -> tuple[Report, tuple[Cost, ...]]:
    """`config` holds the full reward. With nothing `disabled`, each part of it is disabled in turn."""
    mix = _without(config, disabled)
    in_turn = {
        name: _without(config, [name])
        for name in _paid(config)
        if not disabled and config.weights.enabled != (name,)
    }
    reduced = [other for other in (mix, *in_turn.values()) if other != config]
    alone = {name: replace(config, weights=only(name), final_weight=0.0) for name in mix.weights.enabled}
    sizes = {
        paid: _SYSTEMS_FOR_STRUCTURE if paid.weights.enabled == ("structure",) else _SYSTEMS_REWARDS
        for paid in (mix, config, *reduced, *alone.values())
    }
    # The shipped policy is paid the final reward, so it is checked in that policy's form even when unpaid.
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
        claims += _component_claims(name, untrained, arms[paid])
        if name == "optimization":
            kept = list(
                optimum_claims(untrained, arms[paid], arms[mix], mix.optimization_reward == "relative")
            )
            claims += kept
            unjudged += (
                [] if kept else ["keeping the optimum: too few campaigns found it and returned to it."]
            )
    if with_final:
        final = final_claim(config, systems, done)
        if isinstance(final, Claim):
            claims.append(final)
        else:
            unjudged.append(nothing_to_learn(FINAL, final))
    gains = arms[mix].gain_over(untrained, partial(weighted_objective, mix, bench.units))
    advice = "Look at the learning rate, the number of steps and the advantages."
    claims.append(Claim("mix_improves", gains, f"Gain in the weighted reward of {mix.weights}", advice))
    off = [name for name in CHANNELS if name not in _paid(mix) and (name != FINAL or name in disabled)]
    silences = [_silence(bench, name, paid) for name, paid in (dict.fromkeys(off, mix) | in_turn).items()]
    return Report((*silences, *judge(claims)), unjudged=tuple(unjudged)), tuple(_costs(config, reduced, arms))


def validate_final(config: TrainConfig, systems: Sequence[System], tick: Tick) -> Report:
    """The final reward alone, which is no mix of components."""
    final = final_claim(config, systems, lambda name: tick(name, 2 * REPLICATES))
    if isinstance(final, Claim):
        return Report(tuple(judge([final])))
    return Report((), unjudged=(nothing_to_learn(FINAL, final),))


def _paid(config: TrainConfig) -> tuple[str, ...]:
    return (*config.weights.enabled, *([FINAL] if config.final_weight else []))


def _without(config: TrainConfig, names: Sequence[str]) -> TrainConfig:
    weights = config.weights.without(name for name in names if name != FINAL)
    return replace(config, weights=weights, final_weight=0.0 if FINAL in names else config.final_weight)


def _silence(bench: Bench, name: str, config: TrainConfig) -> Check:
    """Update twice from one batch, with the component's values as they are and then replaced."""
    plan, hyper = training.plan_of(config, bench.course), training.hyper_of(config, bench.units, 1e-3)
    state, _, batch = training.advance(
        config, bench.course, training.begin(config, bench.course, bench.units)
    )

    def update(values: NDArray | float) -> list[NDArray]:
        changed = batch._replace(rewards=batch.rewards.at[..., CHANNELS.index(name)].set(values))
        return jax.tree.leaves(engine.learn(plan, hyper, state.carry.learner, changed)[0])

    reference = update(batch.rewards[..., CHANNELS.index(name)])
    others = (update(np.random.default_rng(config.seed).normal(0, 100, batch.actions.shape)), update(np.nan))
    same = [np.array_equal(a, b) for other in others for a, b in zip(reference, other, strict=True)]
    measure = f"Arrays of the update that stay identical when the disabled {name} values are replaced"
    return fact(
        f"{name}_disabled_is_silent", float(np.mean(same)), measure, "Look at how rewards are weighted."
    )


def _component_claims(name: str, untrained: Arm, alone: Arm) -> Iterator[Claim]:
    score = OWN_SCORE[name]
    yield Claim(
        f"{name}_exerts_pressure",
        alone.gain_over(untrained, score.of, score.sign),
        f"Gain in {score.label.lower()} over the untrained policy, trained on {name} alone",
        f"Look at the learning rate, and at whether the {name} reward varies within a group.",
    )
    yield Claim(
        f"{name}_pays_for_its_outcome",
        [_specificity(COMPONENTS.index(name), outcomes) for outcomes in untrained.outcomes],
        f"Correlation of the {name} reward with its real outcome, less the best of the other components'",
        f"The {name} reward may be constant, or swapped with another.",
    )


def _specificity(at: int, outcomes: Outcomes) -> float:
    """How much better than any other component this one foretells its own outcome.

    Outcomes that go together, as gain and hit rate do on some systems, leave the margin small but positive.
    """
    paid = outcomes.rewards[:, :, 0].reshape(-1, len(COMPONENTS)).astype(float)
    if not np.isfinite(paid[:, at]).all():
        raise RunError(f"The {COMPONENTS[at]} reward was NaN or infinite. Check the systems' equations.")
    paid = np.where(np.isfinite(paid).all(0), paid, 0)  # A disabled component may hold anything.
    achieved = trial_outcomes(outcomes)[..., at].ravel().astype(float)
    paid, achieved = paid - paid.mean(0), achieved - achieved.mean()
    correlations = achieved @ paid / (np.linalg.norm(achieved) * np.linalg.norm(paid, axis=0) + 1e-12)
    return float(correlations[at] - np.delete(correlations, at).max(initial=0))


def _costs(full: TrainConfig, reduced: Sequence[TrainConfig], arms: dict[TrainConfig, Arm]) -> Iterator[Cost]:
    scores = (*HEADLINE, BRIER_DURING)
    for config in reduced:
        disabled = tuple(name for name in _paid(full) if name not in _paid(config))
        for score in scores:
            costs = arms[full].gain_over(arms[config], score.of, score.sign)
            yield Cost(disabled, score, mean_interval(costs, level_for(len(scores) * len(reduced))))
