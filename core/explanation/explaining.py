"""From a campaign to its `Explanation`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap, pvector

from core.belief.posterior import Belief
from core.campaign.advice import Answer, Estimate, Option
from core.campaign.past import measured_rows
from core.campaign.state import Campaign
from core.explanation.caveats import about_effects, about_the_gain
from core.explanation.coverage import gaps
from core.explanation.effects import total_effects
from core.explanation.interactions import strongest_interactions
from core.explanation.pathways import pathways, vetted
from core.explanation.records import Effect, Explanation, Outlook
from core.explanation.remaining_gain import remaining_gains
from core.explanation.stopping import check_tolerance, default_tolerance, outlook_of, rows_needed
from core.explanation.summaries import summary_of

_UNKNOWN = (math.nan, math.nan)


def explain(campaign: Campaign, tolerance: float | None = None) -> Explanation:
    """`tolerance` is the least gain worth more experiments, in the target's units. By default, the noise."""
    check_tolerance(tolerance)
    belief, adoption = campaign.belief, campaign.recommend()
    if not len(measured_rows(belief)):
        return _blank(belief, adoption, tolerance)
    generator, best = np.random.default_rng([campaign.seed % 2**64, 5]), adoption.options[0]
    sizes = total_effects(belief, generator)
    effects = {
        name: _described(belief, output, row)
        for name, output, row in zip(belief.problem.outputs, belief.outputs, sizes, strict=True)
    }
    on_target = effects.pop(belief.problem.target)
    outlook = outlook_of(belief, best, gains_left(campaign, best), tolerance)
    return Explanation(
        effects=on_target,
        outcomes=pmap(effects),
        interactions=pvector(strongest_interactions(belief, sizes[0], generator)),
        outlook=outlook,
        warnings=pvector(
            [*adoption.warnings, *about_effects(belief, on_target, best), *about_the_gain(belief, outlook)]
        ),
    )


def gains_left(campaign: Campaign, best: Option) -> NDArray:
    """Draws of what the best allowed setting gains over `best`, or the true front over the expected one."""
    options = campaign.pareto().options if campaign.problem.objectives else [best]
    adopted = campaign.belief.space.encoding.points([option.setting for option in options])
    return remaining_gains(campaign.belief, adopted, np.random.default_rng([campaign.seed % 2**64, 6]))


def _described(belief: Belief, output: int, effects: Sequence[Effect]) -> PMap[str, Effect]:
    name, priors, described = belief.names[output], belief.data.priors.explanation, {}
    if not len(belief.data.usable(output)):
        return _unmeasured(belief, name)
    traced, sole_path = {}, {}
    for column, effect in zip(belief.knobs.columns.tolist(), effects, strict=True):
        knob = belief.names[column]
        possible = pathways(belief.edges, belief.names, column, output, priors.rival_path)
        traced[knob] = replace(
            effect, paths=() if effect.shape == "unclear" else vetted(belief, possible, name)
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
    """The largest effect that may be called little. On too few rows, none may."""
    if len(belief.data.usable(output)) < rows_needed(belief) or belief.data.constant(output):
        return 0.0
    if output == belief.outputs[0]:
        return default_tolerance(belief)
    return belief.data.priors.explanation.tolerance_bounds[0] * belief.data.scale[output]


def _unmeasured(belief: Belief, output: str) -> PMap[str, Effect]:
    unknown = Effect(math.nan, _UNKNOWN, summary=f"No row has a measured {output} yet.")
    return pmap(dict.fromkeys(belief.problem.knob_names, unknown))


def _blank(belief: Belief, adoption: Answer, tolerance: float | None) -> Explanation:
    target, *others = belief.problem.outputs
    reason = f"It is too early to tell: no row has a measured {target} yet."
    outlook = Outlook(
        adoption.options[0],
        Estimate(math.nan, _UNKNOWN),
        math.nan,
        tolerance or math.nan,
        math.nan,
        False,
        reason,
    )
    outcomes = pmap({name: _unmeasured(belief, target) for name in others})
    return Explanation(_unmeasured(belief, target), outcomes, pvector(), outlook, pvector())
