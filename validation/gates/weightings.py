"""`cbo compare-weights`: measure each weighting, and check that the balanced one improves both objectives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from core.learning.config import TrainConfig
from core.learning.training import DivergedError
from core.rewards.weights import Weights
from core.simulation.course import system_course
from core.systems.families import FORMS, Form
from core.systems.system import System
from validation.ablation import settings
from validation.ablation.runs import Run, Tick, Track, race, scores_of, train
from validation.gates.arms import FAMILY, Arm, bench_of, course_of_forms
from validation.gates.claims import OWN_SCORE, Claim, judge, level_for, no_room, nothing_to_learn
from validation.verdicts import Report

_REPLICATES = 12  # so that one poor training run cannot hide a small gain
_SYSTEMS = 96
# Gains in structure are small beside the spread between systems, and smallest on linear ones.
_SYSTEMS_FOR_STRUCTURE = 192
_MIXTURE: tuple[Form, ...] = ("linear", "nonlinear", "linear", "interacting")


@dataclass(frozen=True)
class Weighting(settings.Setting):
    weights: Weights | None  # None for the untrained policy


def balanced(usual: Weights) -> Weights:
    return usual.changed({"structure": usual["optimization"]})


def _name_of(weights: Weights, usual: Weights) -> str:
    return {usual: "default", balanced(usual): "balanced"}.get(weights, str(weights))


def compare_weights(
    config: TrainConfig, weightings: Sequence[Weights], systems: Sequence[System], tick: Tick
) -> tuple[Report, tuple[Weighting, ...]]:
    """Run the gate. Unless `systems` are given, each policy trains on all the forms of system together."""
    usual = TrainConfig().with_plugins(config.plugins).weights
    arms = {_name_of(weights, usual): replace(config, weights=weights) for weights in weightings}
    course = system_course(systems) if systems else course_of_forms(FAMILY, _MIXTURE, config.seed)
    bench = bench_of(config, course, _REPLICATES)
    size = _SYSTEMS_FOR_STRUCTURE if "balanced" in arms and not systems else _SYSTEMS
    track = cache(partial(bench.track, size=size))
    runs = race(arms, bench.seeds, track, _train_to_the_end, tick)
    claims = [
        Claim(
            f"{name}_improves_its_objective",
            settings.by_seed(own, "gain"),
            "Gain in its own weighted reward over the untrained policy",
            "Look at the learning rate, the number of steps and the advantages.",
        )
        for name, own in runs.items()
    ]
    unjudged, untrained = [], Arm(tuple(track(seed).start(config) for seed in bench.seeds))
    trained = Arm(tuple(run.outcomes for run in runs.get("balanced", ()) if run.outcomes))
    for component, form, some in _subjects(systems) if "balanced" in arms else ():
        score, start = OWN_SCORE[component], untrained.on(some)
        if reason := no_room(component, start):
            unjudged.append(nothing_to_learn(component, reason))
            continue
        claims.append(
            Claim(
                f"balanced_improves_{component}" + ("" if form in (None, "linear") else f"_{form}"),
                trained.on(some).gain_over(start, score.of, score.sign),
                f"Gain in {score.label.lower()} over the untrained policy"
                + (f", on {form} systems" if form else ""),
                f"Look at the share of the learning signal that {component} gets, and at the learning rate.",
            )
        )
    scores, starts = scores_of(config), settings.untrained(next(iter(runs.values())))
    level = level_for(len(scores) * len(arms) * (len(arms) + 1) // 2)
    results = (
        Weighting(**vars(settings.setting_of(settings.UNTRAINED, starts, {}, scores, level)), weights=None),
        *(
            Weighting(**vars(each), weights=arms[each.name].weights)
            for each in settings.compare(runs, scores, level)
        ),
    )
    return Report(tuple(judge(claims)), unjudged=tuple(unjudged)), results


def _train_to_the_end(config: TrainConfig, track: Track) -> Run:
    run = train(config, track)
    if run.fault:
        raise DivergedError(run.fault)
    return run


def _subjects(systems: Sequence[System]) -> list[tuple[str, Form | None, slice | NDArray]]:
    """List what the balanced weights must improve: a component, a form or None for all, and those systems."""
    if systems:
        return [(component, None, slice(None)) for component in ("optimization", "structure")]
    forms = np.resize(_MIXTURE, _SYSTEMS_FOR_STRUCTURE)
    return [("optimization", None, slice(None)), *(("structure", form, forms == form) for form in FORMS)]
