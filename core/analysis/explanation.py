"""Explain a campaign: each knob's effect, with its causal paths, a summary and any cautions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap, pvector

from core.acquisition.measured import measured_rows
from core.advice.cautions import tested_variables, unstated_ceiling, untested_effects
from core.advice.reasons import joined
from core.analysis.comparison import comparisons
from core.analysis.descriptors import telling_descriptors
from core.analysis.effects import levels_of, moved, strongest_interactions, total_effects
from core.analysis.records import Effect, Explanation, Outlook, Pathway
from core.analysis.stopping import (
    covered_shares,
    default_tolerance,
    gains_left,
    gaps,
    measured_points,
    outlook_of,
    rows_needed,
)
from core.belief.posterior import Belief
from core.campaign.advice import Answer, Estimate, Option
from core.messages import Message
from core.problem import Problem, Value

# An effect is an extrapolation if the rows span less than this share of the knob's range.
_LEAST_COVERED = 0.5
_LEVELS = 5  # along a knob, at which the chance of failure is checked

_MOST_SHOWN = 3  # paths from one knob
_MOST_FOLLOWED = 2000  # partial paths of one length

_UNKNOWN = (math.nan, math.nan)


def explain(
    problem: Problem,
    belief: Belief,
    recommendation: Answer,
    front: Answer | None,
    seed: int,
    tolerance: float | None,
) -> Explanation:
    """Say what each knob does, and whether to stop at the `recommendation`.

    `problem` is as the user stated it. `front` is the Pareto front, if there are several objectives.
    `tolerance` is the least gain that is worth more experiments, in the target's units; by default it is the
    noise.
    """
    if not len(measured_rows(belief)):
        return _blank(belief, recommendation, tolerance)
    generator, best = np.random.default_rng([seed % 2**64, 5]), recommendation.options[0]
    sizes = total_effects(belief, generator)
    effects = {
        name: _described(belief, output, row)
        for name, output, row in zip(belief.problem.outputs, belief.outputs, sizes, strict=True)
    }
    on_target = effects.pop(belief.problem.target)
    for knob, comparison in comparisons(problem, belief, seed).items():
        on_target = on_target.set(knob, replace(on_target[knob], comparison=comparison))
    outlook = outlook_of(
        belief, best, gains_left(belief, front.options if front else [best], seed), tolerance
    )
    return Explanation(
        effects=on_target,
        outcomes=pmap(effects),
        interactions=pvector(strongest_interactions(belief, sizes[0], generator)),
        outlook=outlook,
        warnings=pvector(
            [
                *recommendation.warnings,
                *about_effects(belief, on_target, best),
                *_about_the_gain(belief, outlook),
            ]
        ),
        descriptors=telling_descriptors(belief, generator),
    )


def _described(belief: Belief, output: int, effects: Sequence[Effect]) -> PMap[str, Effect]:
    """Add the paths and the summary to each knob's effect on one output."""
    name, priors, described = belief.names[output], belief.data.priors.explanation, {}
    if not len(belief.data.usable(output)):
        return _unmeasured(belief, name)
    traced, sole_path = {}, {}
    for column, effect in zip(belief.knobs.columns.tolist(), effects, strict=True):
        knob = belief.names[column]
        possible = pathways(belief.edges, belief.names, column, output, priors.rival_path)
        traced[knob] = replace(
            effect, paths=() if effect.shape == "unclear" else _nameable_paths(belief, possible, name)
        )
        sole_path[knob] = len(possible) == 1
    # "Directly" says something only beside an effect that is not direct.
    mediated = any(path.through for effect in traced.values() for path in effect.paths)
    slight, little_tried = _slight(belief, output), {gap.knob for gap in gaps(belief)}
    for knob, effect in traced.items():
        worded = effect if mediated else replace(effect, paths=())
        summary = summary_of(knob, name, worded, sole_path[knob], 0.0 if knob in little_tried else slight)
        described[knob] = replace(effect, summary=summary)
    return pmap(described)


def _slight(belief: Belief, output: int) -> float:
    """Return the largest effect that may be called little. It is 0 if there are too few rows to say so."""
    if len(belief.data.usable(output)) < rows_needed(belief) or belief.data.constant(output):
        return 0.0
    if output == belief.outputs[0]:
        return default_tolerance(belief)
    return belief.data.priors.explanation.tolerance_bounds[0] * belief.data.scale[output]


def _unmeasured(belief: Belief, output: str) -> PMap[str, Effect]:
    unknown = Effect(math.nan, _UNKNOWN, summary=f"No row has a measured {output} yet.")
    return pmap(dict.fromkeys(belief.problem.knob_names, unknown))


def _blank(belief: Belief, recommendation: Answer, tolerance: float | None) -> Explanation:
    """Return the explanation of a log in which the target has not been measured."""
    target, *others = belief.problem.outputs
    reason = f"It is too early to tell: no row has a measured {target} yet."
    outlook = Outlook(
        recommendation.options[0],
        Estimate(math.nan, _UNKNOWN),
        math.nan,
        tolerance or math.nan,
        math.nan,
        False,
        reason,
    )
    outcomes = pmap({name: _unmeasured(belief, target) for name in others})
    return Explanation(_unmeasured(belief, target), outcomes, pvector(), outlook, pvector())


def pathways(edges: NDArray, names: Sequence[str], cause: int, effect: int, least: float) -> list[Pathway]:
    """Return the most probable directed paths from `cause` to `effect` that have probability `least` or more.

    `edges` holds the probabilities `[cause, effect]`. A path's probability is the Bonferroni bound, 1 less
    the sum of its edges' chances of being absent, which holds however the edges depend on each other.
    """
    found = [
        Pathway(tuple(names[at] for at in chain[1:-1]), chance)
        for chain, chance in _chains(edges, cause, effect, least)
    ]
    return sorted(found, key=lambda path: (-round(path.probability, 2), len(path.through)))[:_MOST_SHOWN]


def _chains(edges: NDArray, cause: int, effect: int, least: float) -> Iterator[tuple[tuple[int, ...], float]]:
    """Yield the paths and their probabilities, the shortest first.

    In a dense graph only the likeliest are followed.
    """
    open_ends: list[tuple[tuple[int, ...], float]] = [((cause,), 1.0)]
    while open_ends:
        longer = [
            ((*chain, at), chance + float(edges[chain[-1], at]) - 1)
            for chain, chance in open_ends
            for at in np.flatnonzero(edges[chain[-1]] >= least + 1 - chance).tolist()
            if at not in chain
        ]
        yield from (each for each in longer if each[0][-1] == effect)
        open_ends = sorted((each for each in longer if each[0][-1] != effect), key=lambda each: -each[1])
        del open_ends[_MOST_FOLLOWED:]


def _nameable_paths(belief: Belief, paths: Sequence[Pathway], output: str) -> tuple[Pathway, ...]:
    """Keep the paths that are sure enough to be named.

    Among designed runs, a column that none has set may predict the output without causing it, so a path
    through one is marked as apparent. A path through an unset objective or limited variable is dropped.
    """
    problem, sure = belief.problem, belief.data.priors.explanation.sure_path
    tested, kept = tested_variables(belief), []
    for path in paths:
        links = pairwise((*path.through, output))
        untested = {link[0] for link in links if link[0] not in tested and link not in problem.required}
        if path.probability >= sure and untested.isdisjoint(problem.outputs):
            kept.append(replace(path, apparent=bool(untested) and problem.designed))
    return tuple(kept)


def summary_of(knob: str, output: str, effect: Effect, sole_path: bool, slight: float) -> str:
    """Word an effect, claiming only the shape and the paths that are sure.

    A direction belongs to the total effect, so it is ascribed to a path only if that is the `sole_path`. An
    effect whose interval lies below `slight` is called little.
    """
    if effect.shape == "unclear":
        if effect.interval[1] < slight:
            return f"{knob} moves {output} little, if at all."
        if effect.size > effect.interval[1] / 4:
            return f"{knob} may well move {output}, but the log does not establish it."
        return f"{knob} has no clear effect on {output}, though the log cannot rule one out."
    claim = f"{knob} {'probably ' * (not effect.interval[0])}{_predicate(knob, output, effect)}"
    paths = sorted(effect.paths, key=lambda path: bool(path.through))
    if not paths:
        return f"{claim}."
    if sole_path and effect.shape in ("rises", "falls"):
        return f"{claim}{',' * paths[0].apparent} {_route(paths[0])}."
    return f"{claim}. It acts {_joined_routes([_route(path) for path in paths])}."


def _predicate(knob: str, output: str, effect: Effect) -> str:
    highest, lowest = _shown(effect.highest), _shown(effect.lowest)
    at = "with" if isinstance(effect.highest, str) else "near"
    extremes = f"highest {at} {highest} and lowest {at} {lowest}"
    on_average = f"; on average {output} is {extremes}" * (effect.highest is not None)
    return {
        "rises": f"raises {output}",
        "falls": f"lowers {output}",
        "peaks": f"raises {output} up to about {knob} = {highest}, and then lowers it",
        "dips": f"lowers {output} up to about {knob} = {lowest}, and then raises it",
        "labels": f"moves {output}, expected {extremes}",
        "uneven": f"moves {output}, expected {extremes}",
        "depends": f"moves {output} in a way that seems to depend on the other knobs{on_average}",
        "varies": f"moves {output}, but it is not sure which way",
    }[effect.shape]


def _route(path: Pathway) -> str:
    if not path.through:
        return "directly"
    return f"{'apparently ' * path.apparent}through {', then '.join(path.through)}"


def _joined_routes(routes: Sequence[str]) -> str:
    return ("; and " if any("," in route for route in routes) else " and ").join(routes)


def _shown(value: Value | None) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def about_effects(belief: Belief, effects: Mapping[str, Effect], best: Option) -> Iterator[str]:
    """Warn of effects that rest on observation alone, on extrapolation, or on settings where runs fail.

    The recommendation has a caution of its own for the untested knobs that `best` sets.
    """
    names = np.array([knob.name for knob in belief.space.knobs])
    claimed = [name for name in effects if effects[name].shape != "unclear" and name not in best.setting]
    yield from untested_effects(belief, claimed)
    if narrow := names[covered_shares(belief, measured_points(belief)) < _LEAST_COVERED].tolist():
        yield (
            f"The measured rows cover less than half of the range of {joined(narrow)}, so "
            f"{'its effect is' if len(narrow) == 1 else 'their effects are'} largely an extrapolation."
        )
    if risky := [name for at, name in enumerate(names.tolist()) if _fails_along(belief, best, at)]:
        yield (
            f"Runs are likely to fail over part of the range of {joined(risky)}. An effect covers "
            "that part too, as if they did not."
        )


def _fails_along(belief: Belief, best: Option, knob: int) -> bool:
    """Say whether moving only this knob from `best` can turn a likely success into a likely failure."""
    if not belief.history.failed or best.success < 0.5:
        return False
    space = belief.space
    line = moved(space, space.encoding.points([best.setting]), knob, levels_of(space, knob, _LEVELS))
    return bool(belief.success(line).min() < 0.5)


def _about_the_gain(belief: Belief, outlook: Outlook) -> Iterator[str]:
    """Warn if the target looks like a fraction or a percentage, and could gain past its ceiling."""
    problem, highest = belief.problem, outlook.best.target.mean + outlook.remaining_gain.interval[1]
    if not outlook.stop and problem.goal == "maximize" and (ceiling := unstated_ceiling(belief, highest)):
        yield Message(
            f"The remaining gain allows for {problem.target} above {ceiling}.",
            f"If it cannot be, give it [0, {ceiling}] under [bounds], and the advice to stop will come "
            "sooner.",
        )
