"""`cbo compare-weights`: measure each weighting, and check that the balanced one improves both objectives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.learning.config import TrainConfig
from core.rewards.weights import Weights
from core.simulation.course import system_course
from core.systems.families import FORMS, Form
from core.systems.system import System
from validation.gates.arms import FAMILY, Arm, Tick, bench_of, course_of_forms
from validation.gates.claims import OWN_SCORE, Claim, judge, level_for, no_room, nothing_to_learn
from validation.improvement import weighted_objective
from validation.scores import BRIER_DURING, HEADLINE
from validation.statistics import Mean, mean_interval
from validation.verdicts import Report

SCORES = (*HEADLINE, BRIER_DURING)
_REPLICATES = 12  # so that one poor training run cannot hide a small gain
_SYSTEMS = 96
# Gains in structure are small beside the spread between systems, and smallest on linear ones.
_SYSTEMS_FOR_STRUCTURE = 192
_MIXTURE: tuple[Form, ...] = ("linear", "nonlinear", "linear", "interacting")


@dataclass(frozen=True)
class Weighting:
    """One arm's results, by the keys of `SCORES`. In the paired gains, more is always better."""

    name: str
    weights: Weights | None  # None for the untrained policy
    scores: PMap[str, Mean]
    signal_shares: PMap[str, float]
    gains_over: PMap[str, PMap[str, Mean]]  # by the name of each arm before this one


def balanced(usual: Weights) -> Weights:
    return usual.changed({"structure": usual["optimization"]})


def _name_of(weights: Weights, usual: Weights) -> str:
    return {usual: "default", balanced(usual): "balanced"}.get(weights, str(weights))


def compare_weights(
    config: TrainConfig, settings: Sequence[Weights], systems: Sequence[System], tick: Tick
) -> tuple[Report, tuple[Weighting, ...]]:
    """Run the gate. Unless `systems` are given, each policy trains on all the forms of system together."""
    usual = TrainConfig().with_plugins(config.plugins).weights
    sizes = dict.fromkeys(settings, _SYSTEMS)
    if balanced(usual) in sizes and not systems:
        sizes[balanced(usual)] = _SYSTEMS_FOR_STRUCTURE
    course = system_course(systems) if systems else course_of_forms(FAMILY, _MIXTURE, config.seed)
    bench = bench_of(config, course, _REPLICATES)
    untrained, arms = bench.run(sizes, tick)
    claims, unjudged = [], []
    for weights, arm in arms.items():
        objective = partial(weighted_objective, replace(config, weights=weights), bench.units)
        claims.append(
            Claim(
                f"{_name_of(weights, usual)}_improves_its_objective",
                arm.gain_over(untrained, objective),
                "Gain in its own weighted reward over the untrained policy",
                "Look at the learning rate, the number of steps and the advantages.",
            )
        )
    for component, form, some in _subjects(systems) if balanced(usual) in arms else ():
        score, start = OWN_SCORE[component], untrained.on(some)
        if reason := no_room(component, start):
            unjudged.append(nothing_to_learn(component, reason))
            continue
        claims.append(
            Claim(
                f"balanced_improves_{component}" + ("" if form in (None, "linear") else f"_{form}"),
                arms[balanced(usual)].on(some).gain_over(start, score.of, score.sign),
                f"Gain in {score.label.lower()} over the untrained policy"
                + (f", on {form} systems" if form else ""),
                f"Look at the share of the learning signal that {component} gets, and at the learning rate.",
            )
        )
    shared = slice(_SYSTEMS)
    named = [
        ("untrained", None, untrained.on(shared)),
        *((_name_of(weights, usual), weights, arm.on(shared)) for weights, arm in arms.items()),
    ]
    level = level_for(len(SCORES) * len(arms) * len(named) // 2)
    results = tuple(
        _weighting(name, weights, arm, {other: rival for other, _, rival in named[:at]}, level)
        for at, (name, weights, arm) in enumerate(named)
    )
    return Report(tuple(judge(claims)), unjudged=tuple(unjudged)), results


def _subjects(systems: Sequence[System]) -> list[tuple[str, Form | None, slice | NDArray]]:
    """List what the balanced weights must improve: a component, a form or None for all, and those systems."""
    if systems:
        return [(component, None, slice(None)) for component in ("optimization", "structure")]
    forms = np.resize(_MIXTURE, _SYSTEMS_FOR_STRUCTURE)
    return [("optimization", None, slice(None)), *(("structure", form, forms == form) for form in FORMS)]


def _weighting(
    name: str, weights: Weights | None, arm: Arm, rivals: dict[str, Arm], level: float
) -> Weighting:
    gains = {
        other: pmap({s.key: mean_interval(arm.gain_over(rival, s.of, s.sign), level) for s in SCORES})
        for other, rival in rivals.items()
    }
    scores = {score.key: mean_interval(arm.means(score.of)) for score in SCORES}
    shares = dict(zip(weights, arm.shares.mean(0).tolist(), strict=True)) if weights else {}
    return Weighting(name, weights, pmap(scores), pmap(shares), pmap(gains))
