"""`cbo sanity-check`: check that training solves small tasks whose best action is known.

It also checks the wiring: that states follow the data, gradients reach every parameter, and the step compiles
once.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from core.learning import engine, training
from core.learning.config import TrainConfig
from core.simulation.course import Course, Lesson
from core.simulation.evaluation import Outcomes
from core.systems.families import MOST_PARENTS, Mechanisms, ParametricSimulator, parametric_task, stack_tasks
from core.systems.system import System
from core.systems.tasks import Task, take
from validation.gates.arms import BANK_SIZE, Bench, Tick, bench_of, gate_course
from validation.gates.claims import Claim, fact, judge
from validation.scores import REGRET
from validation.verdicts import Check, Report

KINDS = ("variable", "value", "state")
_BEST_ACTIONS = {
    "variable": "set the one cause, not a bystander or an effect",
    "value": "set the one knob to the top of a hill inside its range",
    "state": "set whichever knob the data show to be the cause, in the direction that they show",
}
_SLOPE = 0.95
REACH = 2.0  # the knobs' upper bound
SUMMIT = 0.8  # where the hill peaks
_SIZE, _TARGET, _EFFECT = 5, 3, 4

_NEAR_OPTIMUM = 0.8
_REPLICATES = 6
_CAMPAIGNS = 96
_ADVICE = "Look at the learning rate, the advantages, and whether the state reaches the network."


def _task(cause: int, slope: float, hill: float, knobs: list[int], low: float) -> Task:
    """Build a system of three independent variables, a target that follows `cause`, and an effect of it."""
    slopes, steps, bumps, centres = np.zeros((4, _SIZE, MOST_PARENTS))
    parents = np.zeros((_SIZE, MOST_PARENTS), np.int32)
    parents[_TARGET, 0], slopes[_TARGET, 0], bumps[_TARGET, 0], centres[_TARGET, 0] = (
        cause,
        slope,
        hill,
        SUMMIT,
    )
    parents[_EFFECT, 0], slopes[_EFFECT, 0] = _TARGET, 0.7
    none, noise = np.zeros(_SIZE), np.array([1, 1, 1, 0.3, 0.7])
    model = Mechanisms(
        parents, slopes, steps, bumps, centres, np.full(slopes.shape, 0.6), none, none, noise, none
    )
    reach = np.outer([low, REACH], np.ones(_SIZE))
    return parametric_task(model, _SIZE, _TARGET, np.isin(np.arange(_SIZE), knobs), reach, 1.0, 1)


def _known_tasks(kind: str) -> list[Task]:
    knobs = [0, 1, 2, _EFFECT]
    if kind == "variable":  # Each knob has a single value, so only the choice of knob matters.
        return [_task(0, _SLOPE, 0, knobs, REACH)] * 6
    if kind == "value":
        return [_task(0, 0, 4, [0], -REACH)] * 6
    return [_task(cause, sign * _SLOPE, 0, knobs, -REACH) for cause, sign in product(range(3), (-1, 1))]


def known_course() -> Course:
    """Return a course of the known tasks, in which system `n` is of the kind `KINDS[n % 3]`."""
    bank = stack_tasks([task for trio in zip(*map(_known_tasks, KINDS), strict=True) for task in trio])
    count = len(bank.sign)

    def repeated(_: int, size: int) -> Task:
        return take(bank, np.arange(size) % count)

    # A bank of the other gates' size shares their compiled step.
    return Course(ParametricSimulator(), (Lesson("known", repeated(0, BANK_SIZE), 1.0),), repeated)


def sanity_check(config: TrainConfig, systems: Sequence[System], tick: Tick) -> Report:
    """Run the gate. Only the optimization component is rewarded, since it defines the best action."""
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
        )
        for at, kind in enumerate(KINDS)
    ]
    if systems:
        own = bench_of(config, gate_course(config, systems), _REPLICATES)
        gains = own.trained(config, 32, done).gain_over(own.untrained(32, done), REGRET.of, REGRET.sign)
        claims.append(Claim("learns_your_systems", gains, "Fall in regret during the trials", _ADVICE))
    parts = _wiring_checks(bench)
    advice = "Something that it is given changes shape or type from step to step."
    once = fact("step_compiles_once", 1 / len(traces), "Compilations of the step that were needed", advice)
    return Report((*judge(claims), *parts, once))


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
    ]
