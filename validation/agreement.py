"""How closely the compiled model agrees with the users' model, when both see the rows of a real campaign."""

import math
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from core.acquisition.batch import Decision
from core.arrays import Array
from core.belief.scm import compiled
from core.history import History
from core.policy.features import Pool, Progress, Variables, state_of
from core.policy.policies import Policy
from core.served.system import SimulatedSystem

# Rows are padded to multiples of these, so that compiling is rare.
_OBSERVATION_ROOM, _EXPERIMENT_ROOM = 512, 64
_observe = jax.jit(compiled.observe, static_argnums=3)
_add_row = jax.jit(compiled.add_row)


class Agreement(NamedTuple):
    """The two models on the same rows and candidates. Correlations are Spearman's, over the candidates."""

    mean: float  # correlation of the expected gains
    spread: float  # of their standard deviations
    features: float  # the mean correlation of the policy's inputs that vary
    scores: float  # of the policy's scores
    choice: float  # 1 if the policy takes the same candidate
    parents: float  # the mean absolute difference of the parent probabilities


class Forecast(NamedTuple):
    """The compiled model's posterior, and its draws of each candidate's gain."""

    posterior: compiled.Posterior
    gains: NDArray  # [candidates, draws]


def forecast(
    system: SimulatedSystem, history: History, values: NDArray, width: int, generator: np.random.Generator
) -> Forecast:
    """Fit the compiled model to `history`, with its variables padded to `width`, and forecast some settings.

    `values` `[candidates, variables]` is NaN where a variable is not set.
    """

    def padded(rows: NDArray, multiple: int = 1) -> NDArray:
        room = multiple * math.ceil(max(len(rows), 1) / multiple)
        gaps = (0, room - len(rows)), (0, width - rows.shape[1])
        return np.pad(rows, gaps).astype(bool if rows.dtype == bool else np.float32)

    done, present = history.was_set.any(1), np.arange(width) < len(system.names)
    knobs = np.isin(np.arange(width), [system.names.index(name) for name in system.problem.knob_names])
    observations = padded(history.values[~done], _OBSERVATION_ROOM)
    counted = np.arange(len(observations)) < (~done).sum()
    statistics = _observe(
        observations, counted, present, _EXPERIMENT_ROOM * (1 + done.sum().item() // _EXPERIMENT_ROOM)
    )
    if done.any():
        for row, was_set in zip(padded(history.values[done]), padded(history.was_set[done]), strict=True):
            statistics = _add_row(statistics, row, was_set, present)
    key = generator.integers(2**32, size=2, dtype=np.uint32)
    settings = padded(~np.isnan(values)), padded(np.nan_to_num(values))
    posterior, effects = jax.device_get(_forecast(key, statistics, present, knobs, system.target, *settings))
    return Forecast(posterior, system.problem.sign * effects)


@jax.jit
def _forecast(
    key: Array,
    statistics: compiled.Statistics,
    present: Array,
    knobs: Array,
    target: Array,
    sets: Array,
    values: Array,
) -> tuple[compiled.Posterior, Array]:
    posterior = compiled.infer(jax.random.wrap_key_data(key), statistics, present, knobs, target)
    return posterior, compiled.effects(statistics, posterior, sets, compiled.standardise(statistics, values))


def comparable(system: SimulatedSystem) -> bool:
    """Tell whether the compiled model can represent this kind of problem."""
    problem = system.problem
    return not (problem.designed or problem.limits or system.blank.levels or problem.goal == "match")


def agreement(
    forecast: Forecast, decision: Decision, indices: NDArray, left: int, policy: Policy
) -> Agreement:
    """Compare the models at one decision.

    `forecast` is of the candidates at `indices`; repeats count once.
    """
    belief, (indices, first) = decision.pool_draws.utility.belief, np.unique(indices, return_index=True)
    each, target, data = np.arange(len(belief.names)), belief.outputs[0], belief.data
    variables = Variables(each >= 0, np.isin(each, belief.knobs.columns), target)
    sets, z = belief.knobs.standardise(decision.pool[indices], len(each))
    progress = Progress(data.was_set.sum(0), len(data.z), data.was_set.any(1).sum(), left, 0.5)
    posterior = forecast.posterior._replace(
        edges=forecast.posterior.edges[np.ix_(each, each)], ancestors=forecast.posterior.ancestors[each]
    )
    fresh = decision.state.fresh[indices]
    served = state_of(
        belief.surrogate, variables, Pool(decision.pool_draws.gains[indices], sets, z, fresh), progress
    )
    model = state_of(
        posterior, variables, Pool(forecast.gains[first].astype(float), sets, z, fresh), progress
    )
    scores = np.array([policy(served), policy(model)])
    return Agreement(
        _rank_correlation(served.mean, model.mean),
        _rank_correlation(served.spread, model.spread),
        _rank_correlation(served.candidates, model.candidates),
        _rank_correlation(*scores),
        float(scores[0].argmax() == scores[1].argmax()),
        float(np.abs(served.edges - model.edges)[each != target, target].mean()),
    )


def _rank_correlation(first: NDArray, second: NDArray) -> float:
    """Return Spearman's correlation, averaged over the columns in which either varies, or else 1."""
    a, b = (rankdata(x.reshape(len(x), -1), axis=0) - (len(x) + 1) / 2 for x in (first, second))
    varies = a.any(0) | b.any(0)
    correlations = (a * b).sum(0) / (np.sqrt((a * a).sum(0) * (b * b).sum(0)) + 1e-12)
    return float(correlations[varies].mean()) if varies.any() else 1.0
