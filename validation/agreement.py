"""How closely the light model agrees with the users' model, when both see the rows of a real campaign."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from core.acquisition.batch import Decision
from core.arrays import Array
from core.belief import light
from core.history import History
from core.policy.features import Pool, Progress, Variables, state_of
from core.policy.policies import Policy
from core.served.system import SimulatedSystem

_SCALING_ROWS = 64
_ROOM = 384
_add_row = jax.jit(light.add_row)


class Agreement(NamedTuple):
    """The two models on the same rows and candidates. Correlations are Spearman's, over the candidates."""

    mean: float  # correlation of the expected gains
    spread: float  # of their standard deviations
    features: float  # the mean correlation of the policy's inputs that vary
    scores: float  # of the policy's scores
    choice: float  # 1 if the policy takes the same candidate
    parents: float  # the mean absolute difference of the parent probabilities


class LightModel(NamedTuple):
    """The light model's evidence from the first `rows` rows of a campaign."""

    system: SimulatedSystem
    width: int  # variables, with padding
    evidence: light.Evidence
    rows: int = 0

    def padded(self, values: NDArray) -> NDArray:
        return _padded(values, self.width)

    @property
    def present(self) -> NDArray:
        return np.arange(self.width) < len(self.system.names)

    def caught_up(self, history: History) -> "LightModel":
        """Add the rows of `history` that the model has not seen yet."""
        evidence, present = self.evidence, self.present
        for row, was_set in zip(
            *(self.padded(x[self.rows :]) for x in (history.values, history.was_set)), strict=True
        ):
            evidence = _add_row(evidence, row, was_set, present)
        return self._replace(evidence=evidence, rows=len(history))


class Forecast(NamedTuple):
    """The light model's posterior, and its draws of each candidate's gain."""

    posterior: light.Posterior
    gains: NDArray  # [candidates, draws]


def light_model_of(system: SimulatedSystem, width: int, most_rows: int) -> LightModel:
    """Return a light model with no rows. It is scaled by the system's pilot sample, as a log may be short."""
    sample = np.resize(system.pilot, (_SCALING_ROWS, len(system.names)))
    room = _ROOM * math.ceil(most_rows / _ROOM)  # Few shapes, so that compiling is rare.
    return LightModel(
        system, width, _empty(_padded(sample, width), np.arange(width) < len(system.names), room)
    )


def _padded(values: NDArray, width: int) -> NDArray:
    gaps = [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])]
    return np.pad(values, gaps).astype(bool if values.dtype == bool else np.float32)


@partial(jax.jit, static_argnums=2)
def _empty(sample: Array, present: Array, room: int) -> light.Evidence:
    evidence = light.observe(sample, jnp.ones(len(sample), bool), present, 0)
    nothing = jnp.zeros((room, len(present)))
    return evidence._replace(grams=0 * evidence.grams, rows=0 * evidence.rows, z=nothing)


def forecast(model: LightModel, values: NDArray, generator: np.random.Generator) -> Forecast:
    """Forecast the settings `values` `[candidates, variables]`, which are NaN where a variable is not set."""
    system, key = model.system, generator.integers(2**32, size=2, dtype=np.uint32)
    arrays = map(model.padded, (~np.isnan(values), np.nan_to_num(values)))
    posterior, effects = jax.device_get(_forecast(key, model.evidence, model.present, system.target, *arrays))
    return Forecast(posterior, system.problem.sign * effects)


@jax.jit
def _forecast(
    key: Array, evidence: light.Evidence, present: Array, target: Array, sets: Array, values: Array
) -> tuple[light.Posterior, Array]:
    posterior = light.infer(jax.random.wrap_key_data(key), evidence, present, target)
    return posterior, light.effects(evidence, posterior, sets, light.standardise(evidence, values), target)


def comparable(system: SimulatedSystem) -> bool:
    """Tell whether the light model can represent this kind of problem."""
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
