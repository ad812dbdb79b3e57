"""Cautions about the forecasts for settings that a person chose, and so may lie anywhere."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.advice import Option
from core.campaign.cautions import about_the_log
from core.campaign.doubts import Subject, option_doubts
from core.campaign.past import measured_rows
from core.campaign.phrases import joined
from core.space.breaches import breaches


def about_predictions(
    belief: Belief, options: Sequence[Option], numbers: Sequence[int] | None = None
) -> Iterator[str]:
    """`numbers` are what the options are called; by default they count from 1, and a lone one needs none."""
    called = np.arange(1, len(options) + 1) if numbers is None else np.array(numbers)

    def subject(places: NDArray) -> str:
        if numbers is None and len(options) == 1:
            return "The setting"
        return f"Setting{'s' * (len(places) > 1)} {joined(called[places], 8)}"

    for places, rule in breaches(belief.space, [option.setting for option in options]):
        yield f"{subject(places)} break{'s' * (len(places) == 1)} a rule of the problem: {rule}."
    if not len(measured_rows(belief)):
        yield f"No row has a measured {belief.problem.target} yet, so there is no forecast."
        return
    yield from _past_limits(belief, options, subject)
    yield from option_doubts(belief, options, subject)
    tried = belief.data.was_set[measured_rows(belief)].any(0)
    asked = {name for option in options for name in option.setting}
    if untried := [name for at, name in enumerate(belief.names) if name in asked and not tried[at]]:
        yield (
            f"No experiment has set {joined(untried)}, so these forecasts rest on observation alone, and a "
            "hidden cause could make them wrong."
        )
    yield from about_the_log(belief)


def _past_limits(belief: Belief, options: Sequence[Option], subject: Subject) -> Iterator[str]:
    for limit in belief.problem.limits:
        means = np.array([option.outcomes[limit.name].mean for option in options])
        for side, end, broken in (
            ("below", limit.low, means < limit.low),
            ("above", limit.high, means > limit.high),
        ):
            if len(places := np.flatnonzero(broken)):
                yield (
                    f"{subject(places)} {'are' if len(places) > 1 else 'is'} expected to put {limit.name} "
                    f"{side} its limit of {end:.12g}."
                )
