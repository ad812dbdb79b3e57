"""Beliefs that know their function, so that what is worked out from a belief can meet a closed form."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np

from core.arrays import normal_quantiles
from core.belief import posterior
from core.belief.surrogate import Diagnostics
from core.history import empty_history, tell
from core.priors import PRIORS
from core.space.sampling import random_points
from core.space.search_space import build_space
from core.space.snapping import setting_of

DRAWS = 512


def believe_with(fit, problem, history, seed=0):
    """Return the belief whose surrogate is `fit(inputs, generator)`, in place of a fitted model."""
    with mock.patch.multiple(posterior, fit_network=fit, fit_causal_model=fit):
        return posterior.believe(problem, history, seed)


@dataclass(frozen=True)
class Known:
    """A surrogate that knows `outputs(knobs)`, with an independent posterior sd of `sd` at each point."""

    inputs: object
    encoding: object
    outputs: object
    sd: float
    noise = 0.1
    baseline = np.zeros(DRAWS)
    effort = PRIORS.decision.network_effort
    diagnostics = Diagnostics()

    @property
    def ancestors(self):
        return np.ones(len(self.inputs.data.names))

    @property
    def confounded(self):
        return np.zeros((len(self.inputs.data.names),) * 2)

    def run_variance(self, points):
        return np.full(len(points), self.noise**2)

    def draws(self, points, generator=None):
        columns, data = list(self.inputs.outputs), self.inputs.data
        means = _evaluated(self.encoding, self.outputs, points)[..., None]
        shocks = (
            generator.standard_normal((*means.shape[:2], DRAWS)) if generator else normal_quantiles(DRAWS)
        )
        values = means + self.sd * (shocks - shocks.mean(-1, keepdims=True))
        return (values - data.centre[columns, None, None]) / data.scale[columns, None, None]


def _evaluated(encoding, outputs, points):
    names = [knob.name for knob in encoding.knobs]
    knobs = SimpleNamespace(**dict(zip(names, encoding.numbers(points).T, strict=True)))
    return np.atleast_2d(outputs(knobs))


def known_belief(problem, outputs, sd=0.0, rows=24, failed=(), within=None):
    """Return a belief that knows the function `outputs`, with random rows that were measured without noise.

    A label reaches `outputs` as its index, and a knob that is left alone as NaN. The rows are drawn from the
    problem `within`, if it is given.
    """
    history = empty_history(problem, sorted({*problem.knob_names, *problem.outputs}))
    space = build_space(within or problem, history)
    settings = [setting_of(space, point) for point in random_points(space, rows, np.random.default_rng(0))]
    values = _evaluated(space.encoding, outputs, space.encoding.points(settings))
    for setting, row in zip(settings, values.T.tolist(), strict=True):
        history = tell(history, setting, dict(zip(problem.outputs, row, strict=True)))
    history = replace(history, failed=history.failed.extend(failed))
    belief = believe_with(lambda inputs, _: Known(inputs, None, outputs, sd), problem, history)
    return replace(belief, surrogate=replace(belief.surrogate, encoding=belief.space.encoding))
