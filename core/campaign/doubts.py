"""Why the forecasts for some settings may be wrong. Each kind of doubt is said once, for all it concerns."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.advice import Option
from core.campaign.past import measured_rows
from core.campaign.phrases import joined
from core.campaign.precedent import novelty_of

Subject = Callable[[NDArray], str]  # what to call the options in these places

_FEWEST_RESULTS = 10
_RISKY = 0.6
USUAL_CEILINGS = (1, 100)  # of a share and of a percentage


def option_doubts(belief: Belief, options: Sequence[Option], subject: Subject) -> Iterator[str]:
    if not options or not len(measured_rows(belief)):
        return
    yield from _implausible(belief, options, subject)
    success = np.array([option.success for option in options])
    if len(risky := np.flatnonzero(success < _RISKY)):
        yield (
            f"{subject(risky)} {'have at most' if len(risky) > 1 else 'has only'} a "
            f"{success[risky].max():.0%} chance of not failing, to judge by the failed runs."
        )
    beyond, combined = novelty_of(belief, belief.space.encoding.points(o.setting for o in options))
    if len(places := np.flatnonzero(beyond.any(1))):
        knobs = (
            _outside(belief, at, [options[place] for place in np.flatnonzero(beyond[:, at]).tolist()])
            for at in np.flatnonzero(beyond.any(0)).tolist()
        )
        yield (
            f"{subject(places)} {'lie' if len(places) > 1 else 'lies'} outside the data, an extrapolation: "
            f"{joined(knobs, 3)}."
        )
    if len(places := np.flatnonzero(combined.any(1))):
        first = {**belief.context, **options[places[0]].setting}
        names = [belief.names[at] for at in np.flatnonzero(combined[places[0]])]
        values = joined(f"{name} = {_text(first[name])}" for name in names)
        claim = (
            "are unprecedented combinations, and so extrapolations: for one,"
            if len(places) > 1
            else "is an unprecedented combination, and so an extrapolation:"
        )
        yield f"{subject(places)} {claim} no measured row is near {values} at once."


def _outside(belief: Belief, column: int, options: Sequence[Option]) -> str:
    name, rows = belief.names[column], measured_rows(belief)
    values = sorted({option.setting[name] for option in options})
    shown = joined(map(_text, values if belief.data.levels[column] else sorted({values[0], values[-1]})), 2)
    if belief.data.levels[column]:
        return f"{name} = {shown} (in no measured row)"
    seen = belief.history.values[rows[belief.data.measured[rows, column]], column]
    if seen.min() == seen.max():
        return f"{name} = {shown} (every row has {seen.min():g})"
    return f"{name} = {shown} (the rows run from {seen.min():g} to {seen.max():g})"


def _text(value: object) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _implausible(belief: Belief, options: Sequence[Option], subject: Subject) -> Iterator[str]:
    """Forecasts that lie far beyond every result."""
    data, target = belief.data, belief.outputs[0]
    results = data.centre[target] + data.scale[target] * data.z[data.usable(target), target]
    if len(results) < _FEWEST_RESULTS:
        return
    least, most, means = results.min(), results.max(), np.array([option.target.mean for option in options])
    offsets = np.abs(means - (least + most) / 2)
    if most > least and len(far := np.flatnonzero(offsets > 0.75 * (most - least))):
        yield (
            f"{subject(far)} {'are forecast to reach' if len(far) > 1 else 'is forecast to give'} "
            f"{means[far[offsets[far].argmax()]]:.4g}, far outside the results so far, which run from "
            f"{least:.4g} to {most:.4g}. Confirm it before you rely on it."
        )
    for ceiling in USUAL_CEILINGS if data.supports[target].kind == "positive" else ():
        if ceiling / 2 < round(most, 9) <= ceiling < means.max():
            yield (
                f"{belief.problem.target} has never been above {ceiling}, but is forecast to be. If it "
                f"cannot be, give it [0, {ceiling}] under [bounds]."
            )
    if data.supports[target].kind == "positive" and any(o.target.interval[1] < 0.5 * least for o in options):
        yield (
            f"{belief.problem.target} has never been negative, so forecasts stop at 0. If it can be, give it "
            "[-inf, inf] under [bounds]."
        )
