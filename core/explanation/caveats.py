"""What a person should know before trusting an effect or a remaining gain."""

from collections.abc import Iterator, Mapping

import numpy as np

from core.belief.posterior import Belief
from core.campaign.advice import Option
from core.campaign.past import measured_rows, row_points
from core.explanation.records import Effect, Outlook

_LEAST_COVERED = 0.5  # of a knob's range
_USUAL_CEILINGS = (1, 100)
_MOST_NAMED = 8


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
            f"No experiment has set {_named(observed)}, so a hidden cause could explain what seems to be "
            f"{'its effect' if len(observed) == 1 else 'their effects'}."
        )
    seen, (low, high) = row_points(belief, rows, as_set=False), space.ends
    covered = np.fmin(np.fmax.reduce(seen), high) - np.fmax(np.fmin.reduce(seen), low)
    if narrow := names[space.ordered & (covered < _LEAST_COVERED * (high - low))].tolist():
        yield (
            f"The measured rows cover less than half of the range of {_named(narrow)}, so "
            f"{'its effect is' if len(narrow) == 1 else 'their effects are'} largely an extrapolation."
        )


def about_the_gain(belief: Belief, outlook: Outlook) -> Iterator[str]:
    """A share or a percentage whose ceiling was not stated seems to have room that it lacks."""
    problem, target = belief.problem, belief.outputs[0]
    results = belief.history.values[measured_rows(belief), target]
    if outlook.stop or problem.goal != "maximize" or np.isfinite(belief.data.supports[target].high):
        return
    hope = outlook.best.target.mean + outlook.remaining_gain.interval[1]
    for ceiling in _USUAL_CEILINGS:
        if results.min() >= 0 and ceiling / 2 < results.max() <= ceiling < hope:
            yield (
                f"The remaining gain allows for {problem.target} above {ceiling}. If it cannot be, give it "
                f"[0, {ceiling}] under [bounds], and the advice to stop will come sooner."
            )


def _named(names: list[str]) -> str:
    rest = names[_MOST_NAMED:]
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(rest)} more" * bool(rest)
