"""What a person should know before trusting an effect or a remaining gain."""

from collections.abc import Iterator, Mapping

import numpy as np

from core.belief.posterior import Belief
from core.campaign.advice import Option
from core.campaign.doubts import USUAL_CEILINGS
from core.campaign.past import measured_rows
from core.campaign.phrases import joined
from core.explanation.coverage import covered_shares, measured_points
from core.explanation.grids import levels_of, moved
from core.explanation.records import Effect, Outlook

_LEAST_COVERED = 0.5  # of a knob's range
_LEVELS = 5


def about_effects(belief: Belief, effects: Mapping[str, Effect], best: Option) -> Iterator[str]:
    """The recommendation has a caution of its own for the untried knobs that `best` sets."""
    space, rows = belief.space, measured_rows(belief)
    tried = belief.data.was_set[rows].any(0)[belief.knobs.columns]
    names = np.array([knob.name for knob in space.knobs])
    claimed = np.array(
        [effects[name].shape != "unclear" and name not in best.setting for name in names.tolist()]
    )
    if observed := names[claimed & ~tried].tolist():
        yield (
            f"No experiment has set {joined(observed)}, so a hidden cause could explain what seems to be "
            f"{'its effect' if len(observed) == 1 else 'their effects'}."
        )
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
    """Whether moving only this knob from the `best` setting can make a likely success a likely failure."""
    if not belief.history.failed or best.success < 0.5:
        return False
    space = belief.space
    line = moved(space, space.encoding.points([best.setting]), knob, levels_of(space, knob, _LEVELS))
    return bool(belief.success(line).min() < 0.5)


def about_the_gain(belief: Belief, outlook: Outlook) -> Iterator[str]:
    """A share or a percentage whose ceiling was not stated seems to have room that it lacks."""
    problem, target = belief.problem, belief.outputs[0]
    results = belief.history.values[measured_rows(belief), target]
    if outlook.stop or problem.goal != "maximize" or np.isfinite(belief.data.supports[target].high):
        return
    hope = outlook.best.target.mean + outlook.remaining_gain.interval[1]
    for ceiling in USUAL_CEILINGS:
        if results.min() >= 0 and ceiling / 2 < results.max() <= ceiling < hope:
            yield (
                f"The remaining gain allows for {problem.target} above {ceiling}. If it cannot be, give it "
                f"[0, {ceiling}] under [bounds], and the advice to stop will come sooner."
            )
