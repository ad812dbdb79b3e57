"""`cbo sanity-check`: check each part of training against known answers, and then that the whole learns.

The parts come first, since they take seconds and name the fault. Then training must solve small tasks whose
best action is known, with states that follow the data, gradients that reach every parameter, and a step that
compiles once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import haiku as hk
import jax
import numpy as np
from numpy.typing import NDArray

from core.learning import engine, losses, training
from core.learning.config import TrainConfig
from core.learning.types import Batch
from core.simulation.evaluation import Outcomes
from core.systems.system import System
from validation.gates.arms import Bench, Tick, bench_of, gate_course
from validation.gates.claims import Claim, fact, judge
from validation.gates.known_answers import check_masks, check_rewards, check_served_rewards, compared, verdict
from validation.gates.known_tasks import KINDS, known_course
from validation.gates.probes import probes_of
from validation.gates.updates import check_updates
from validation.scores import REGRET
from validation.verdicts import Check, Report

_BEST_ACTIONS = {
    "variable": "set the one cause, not a bystander or an effect",
    "value": "set the one knob to the top of a hill inside its range",
    "state": "set whichever knob the data show to be the cause, in the direction that they show",
}
_NEAR_OPTIMUM = 0.8
_REPLICATES = 6
_CAMPAIGNS = 192
_NOVELTY = 6  # the feature of a variable that is 1 / (1 + times set before)
_ADVICE = "Look at the learning rate, the advantages, and whether the state reaches the network."


def sanity_check(config: TrainConfig, systems: Sequence[System], tick: Tick) -> Report:
    """Run the gate. It trains only if every part is sound."""
    updates = check_updates(probes_of(config))
    parts = replace(updates, checks=(*updates.checks, check_rewards(), check_served_rewards(), check_masks()))
    if not parts.passed:
        return replace(parts, unjudged=(*parts.unjudged, "learning (not run, since a part is broken)"))
    return replace(parts, checks=(*parts.checks, *check_learning(config, systems, tick)))


def check_learning(config: TrainConfig, systems: Sequence[System], tick: Tick) -> list[Check]:
    """Train on the known tasks. Only the optimization component is rewarded: it defines the best action."""
    traces: list[None] = []

    @partial(jax.jit, static_argnums=0)
    def count(*_: Any) -> None:
        traces.append(None)  # This runs only for arguments that JAX must compile anew.

    def counted(*arguments: Any) -> Any:
        count(*arguments)
        return engine.step(*arguments)

    config = replace(config, weights=config.weights.only("optimization"))
    bench = bench_of(config, known_course(), _REPLICATES, counted)

    def done(name: str) -> None:
        tick(name, _REPLICATES * (3 if systems else 1))

    known = bench.trained(config, _CAMPAIGNS, done)
    claims = [
        Claim(
            f"learns_{kind}",
            known.means(partial(_share_of_optimum, at)),
            f"Share of the best gain in the later trials, when the best action is to {_BEST_ACTIONS[kind]}",
            _ADVICE,
            _NEAR_OPTIMUM,
            learned=True,
        )
        for at, kind in enumerate(KINDS)
    ]
    if systems:
        own = bench_of(config, gate_course(config, systems), _REPLICATES)
        gains = own.trained(config, 32, done).gain_over(own.untrained(32, done), REGRET.of, REGRET.sign)
        claims.append(
            Claim("learns_your_systems", gains, "Fall in regret during the trials", _ADVICE, learned=True)
        )
    parts = _wiring_checks(bench)
    advice = "Something that it is given changes shape or type from step to step."
    once = fact("step_compiles_once", 1 / len(traces), "Compilations of the step that were needed", advice)
    return [*judge(claims), *parts, once]


def _share_of_optimum(kind: int, outcomes: Outcomes) -> NDArray:
    """Return the share of the best gain in the second half of each campaign, after time to explore."""
    later = outcomes.gains[:, outcomes.gains.shape[1] // 2 :, 0].mean(1)
    return (later / outcomes.optimum)[kind :: len(KINDS)]


def _wiring_checks(bench: Bench) -> list[Check]:
    # With no entropy bonus or KL penalty, a parameter can move only through the rewards.
    config = replace(bench.config, learning_rate=1e-3, entropy=0.0, kl_weight=0.0)
    start = training.begin(config, bench.course, bench.units)
    middle, _, first = training.advance(config, bench.course, start, bench.step)
    end, _, second = training.advance(config, bench.course, middle, bench.step)
    before, after = jax.device_get((first.states, second.states))
    parts = [part.reshape(len(part), -1) for part in (after.variables, after.candidates, after.context)]
    finite = np.all([np.isfinite(part).all(1) for part in parts], 0)
    filled = np.all([part.any(1) for part in parts], 0)
    # Every row moves the edge probabilities. Expected gains can rightly stay at 0 while no effect is seen.
    changed = (before.edges != after.edges).any((1, 2)) & (before.variables != after.variables).any((1, 2))
    moved = jax.tree.map(
        lambda a, b: bool((a != b).any()), start.carry.learner.params, end.carry.learner.params
    )
    stuck = [f"{layer}/{name}" for layer, arrays in moved.items() for name, did in arrays.items() if not did]
    advice = "Look at the belief and at `core.policy.features`."
    return [
        fact("states_finite", finite.mean(), "States that are finite", advice),
        fact("states_nonzero", filled.mean(), "States with no part all zeros", advice),
        fact("states_follow_data", changed.mean(), "States that changed with new data", advice),
        fact(
            "gradients_reach_parameters",
            float(np.mean(jax.tree.leaves(moved))),
            "Parameter arrays that the rewards moved",
            f"No gradient reached {', '.join(stuck)}; look at the loss and the advantages.",
        ),
        verdict(
            "batches_match_their_actions",
            "Each action of a batch carries its own rewards and probability",
            _batch_findings(config, middle.carry.learner.params, jax.device_get(second)),
        ),
    ]


def _batch_findings(config: TrainConfig, params: hk.Params, batch: Batch) -> Iterator[str]:
    """Compare a batch with its own states. Here a trial sets one knob, and only the parent acts."""
    assert batch.gains is not None
    source = "core/learning/engine.py and core/simulation/episodes.py"
    paid = dict(zip(config.weights, np.moveaxis(batch.rewards, -1, 0), strict=False))
    if config.optimization_reward == "continuous":
        yield compared("The optimization reward", paid["optimization"], batch.gains, source)
    yield compared("The parent reward", paid["parent"], np.abs(batch.gains) > 1e-6, source)
    sets = np.take_along_axis(batch.states.sets, batch.actions[..., None], 1)
    novelty = sets @ batch.states.variables[:, :, _NOVELTY, None]
    yield compared("The exploration reward", paid["exploration"], novelty, source)
    if "population" not in config.plugins.algorithm(config.algorithm).options:
        own = jax.jit(partial(losses.log_policy, config.architecture))(params, batch.states)
        yield compared("The stored log-probability", batch.log_probs, own, source, 0.01)
