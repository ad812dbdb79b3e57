"""The light model, fed the rows of a real campaign, to show how far the two models agree."""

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
from core.served.system import World

_SCALING_ROWS = 64
_ROOM = 384
_add_row = jax.jit(light.add_row)


class Agreement(NamedTuple):
    """Of the two models, on the same rows and candidates. Correlations are of ranks, over the candidates."""

    mean: float  # correlation of the expected gains
    spread: float  # of their standard deviations
    features: float  # the mean correlation of the policy's inputs that vary
    scores: float  # of the policy's scores
    choice: float  # 1 if the policy takes the same candidate
    parents: float  # the mean absolute difference of the parent probabilities


class Twin(NamedTuple):
    world: World
    width: int  # variables, with padding
    evidence: light.Evidence
    rows: int = 0

    def padded(self, values: NDArray) -> NDArray:
        return _padded(values, self.width)

    @property
    def present(self) -> NDArray:
        return np.arange(self.width) < len(self.world.names)

    def caught_up(self, history: History) -> "Twin":
        evidence, present = self.evidence, self.present
        for row, was_set in zip(
            *(self.padded(x[self.rows :]) for x in (history.values, history.was_set)), strict=True
        ):
            evidence = _add_row(evidence, row, was_set, present)
        return self._replace(evidence=evidence, rows=len(history))


class Opinion(NamedTuple):
    posterior: light.Posterior
    gains: NDArray  # [candidates, draws]


def twin_of(world: World, width: int, most_rows: int) -> Twin:
    """With no rows yet. Its scale comes from the world, since a campaign may start with few."""
    sample = np.resize(world.pilot, (_SCALING_ROWS, len(world.names)))
    room = _ROOM * math.ceil(most_rows / _ROOM)  # Few shapes, so that compiling is rare.
    return Twin(world, width, _empty(_padded(sample, width), np.arange(width) < len(world.names), room))


def _padded(values: NDArray, width: int) -> NDArray:
    gaps = [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])]
    return np.pad(values, gaps).astype(bool if values.dtype == bool else np.float32)


@partial(jax.jit, static_argnums=2)
def _empty(sample: Array, present: Array, room: int) -> light.Evidence:
    evidence = light.observe(sample, jnp.ones(len(sample), bool), present, 0)
    nothing = jnp.zeros((room, len(present)))
    return evidence._replace(grams=0 * evidence.grams, rows=0 * evidence.rows, z=nothing)


def opinion(twin: Twin, values: NDArray, generator: np.random.Generator) -> Opinion:
    """Of the settings `values` `[candidates, variables]`, which are NaN where a variable is not set."""
    world, key = twin.world, generator.integers(2**32, size=2, dtype=np.uint32)
    arrays = map(twin.padded, (~np.isnan(values), np.nan_to_num(values)))
    posterior, effects = jax.device_get(_opine(key, twin.evidence, twin.present, world.target, *arrays))
    return Opinion(posterior, world.problem.sign * effects)


@jax.jit
def _opine(
    key: Array, evidence: light.Evidence, present: Array, target: Array, sets: Array, values: Array
) -> tuple[light.Posterior, Array]:
    posterior = light.infer(jax.random.wrap_key_data(key), evidence, present, target)
    return posterior, light.effects(evidence, posterior, sets, light.standardise(evidence, values), target)


def comparable(world: World) -> bool:
    """Whether the light model knows this kind of problem."""
    problem = world.problem
    return not (problem.designed or problem.limits or world.blank.levels or problem.goal == "match")


def agreement(opinion: Opinion, decision: Decision, places: NDArray, left: int, policy: Policy) -> Agreement:
    """`opinion` is of the candidates at `places`, of which repeats count once."""
    belief, (places, first) = decision.prospects.utility.belief, np.unique(places, return_index=True)
    each, target, data = np.arange(len(belief.names)), belief.outputs[0], belief.data
    variables = Variables(each >= 0, np.isin(each, belief.knobs.columns), target)
    sets, z = belief.knobs.standardise(decision.pool[places], len(each))
    progress = Progress(data.was_set.sum(0), len(data.z), data.was_set.any(1).sum(), left, 0.5)
    posterior = opinion.posterior._replace(
        edges=opinion.posterior.edges[np.ix_(each, each)], ancestors=opinion.posterior.ancestors[each]
    )
    fresh = decision.state.fresh[places]
    served = state_of(
        belief.surrogate, variables, Pool(decision.prospects.gains[places], sets, z, fresh), progress
    )
    twin = state_of(posterior, variables, Pool(opinion.gains[first].astype(float), sets, z, fresh), progress)
    scores = np.array([policy(served), policy(twin)])
    return Agreement(
        _rank_correlation(served.mean, twin.mean),
        _rank_correlation(served.spread, twin.spread),
        _rank_correlation(served.candidates, twin.candidates),
        _rank_correlation(*scores),
        float(scores[0].argmax() == scores[1].argmax()),
        float(np.abs(served.edges - twin.edges)[each != target, target].mean()),
    )


def _rank_correlation(first: NDArray, second: NDArray) -> float:
    """Spearman's, averaged over the columns in which either varies. It is 1 if there are none."""
    a, b = (rankdata(x.reshape(len(x), -1), axis=0) - (len(x) + 1) / 2 for x in (first, second))
    varies = a.any(0) | b.any(0)
    correlations = (a * b).sum(0) / (np.sqrt((a * a).sum(0) * (b * b).sum(0)) + 1e-12)
    return float(correlations[varies].mean()) if varies.any() else 1.0
