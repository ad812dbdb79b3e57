"""Descriptors of labels, turned into correlations between them, so that an untried label is like its kin.

Each column of a table gives a covariance of its own, for an effect that is a line or a gentle curve in it.
The labels' correlations are those of a weighted mean. The weights start equal, which suits an effect that
many columns reflect a little. A few *single effects* (Wang et al. 2020) then move them: each is a posterior
over which one column explains what is left of an output, so that it pays for the choice among thousands.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap
from scipy.special import logit, logsumexp, softmax

from core.belief.data import Data, Described
from core.belief.linalg import inverse_root
from core.belief.network.hyperparameters import Pilot, log_evidence
from core.belief.network.learner import Learner
from core.belief.network.membership import pilot_child, variables_of
from core.belief.surrogate import Inputs
from core.history import History
from core.priors import NetworkPriors
from core.problem import Descriptors

_EFFECTS = 3
_RESTS = (0.0, 0.3, 1.5, 6.0)  # The variance that the labels have beside the pilot's is summed over these.
_BEND = 3.0  # standard deviations, beyond which a column's tail is compressed
_FREQUENCY = 1.2  # of the curve, for each standard deviation
_CLEAR = 0.8  # the probability of a single effect from which its columns are named
_MOST_NAMED = 3  # columns of one single effect


def describe(inputs: Inputs, history: History) -> Data:
    """Return the data with a `Described` for each categorical column that has descriptors."""
    data, described = inputs.data, {}
    tables = [table for table in inputs.problem.descriptors if table.name in history.levels]
    if not tables:
        return data
    variables = variables_of(inputs, [])
    learner, children = variables.learner, [pilot_child(inputs, variables, at) for at in inputs.outputs]
    pilots = [(learner.pilot(child), learner.rows[child.used[learner.rows]]) for child in children]
    for table in tables:
        column, values = data.names.index(table.name), values_of(table, history.levels[table.name])
        if not len(varying := np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))):
            continue
        features, at = _features(values[:, varying]), variables.columns.tolist().index(column)
        effects = [
            _single_effects(
                features, learner.labels(at, rows), _covariance(pilot, learner), pilot, learner.priors
            )
            for pilot, rows in pilots
        ]
        weights = np.mean([_weights(one) for one in effects], 0)
        similarity = _correlations(_similarity(features, weights))
        described[column] = Described(similarity, tuple(varying[_telling(effects[0])].tolist()))
    return replace(data, described=pmap(described))


def values_of(table: Descriptors, labels: Sequence[str]) -> NDArray:
    """Return the table's rows `[labels, columns]` for these labels, with NaN for one that it lacks."""
    places = {label: at for at, label in enumerate(table.labels)}
    padded = np.vstack([table.values, np.full(len(table.columns), np.nan)])
    return padded[[places.get(label, -1) for label in labels]]


def _standardised(values: NDArray) -> NDArray:
    """Give each column, along the first axis, a mean of 0 and a variance of 1. A gap stays one."""
    centred = values - np.nanmean(values, 0)
    centred /= np.maximum(np.nanmax(np.abs(centred), 0), 1e-300)  # so that the squares cannot overflow
    return centred / np.maximum(np.nanstd(centred, 0), 1e-12)


def _features(values: NDArray) -> NDArray:
    """Return `[labels, columns, 3]`: a line and a curve in each column, whose variances sum to about 1."""
    u = _standardised(_BEND * np.arcsinh(_standardised(values) / _BEND)).astype(np.float32)
    features = np.stack([u, np.cos(_FREQUENCY * u), np.sin(_FREQUENCY * u)], 2)
    features = np.nan_to_num(features - np.nanmean(features, 0))
    return features / np.sqrt((features**2).sum(2).mean(0))[:, None]


def _similarity(features: NDArray, weights: NDArray) -> NDArray:
    flat = (features * np.sqrt(weights)[:, None]).reshape(len(features), 3 * len(weights))
    return flat @ flat.T


def _correlations(covariances: NDArray) -> NDArray:
    """Give each label the same variance, or the odd ones would seem the most promising and the most telling.

    A label with no numbers at all is like no other.
    """
    sds = np.sqrt(covariances.diagonal()) + 1e-12
    return np.where(np.eye(len(sds), dtype=bool), 1, covariances / sds / sds[:, None])


def _covariance(pilot: Pilot, learner: Learner) -> NDArray:
    return (
        pilot.additive
        + pilot.joint
        + pilot.noise * np.eye(len(pilot.response))
        + learner.priors.level_variance
    )


def _single_effects(
    features: NDArray, labels: NDArray, covariance: NDArray, pilot: Pilot, priors: NetworkPriors
) -> NDArray:
    """Return `[effects, columns]`: the probability that each single effect exists and is that column's."""
    tried, places = np.unique(labels, return_inverse=True)
    own, marks = np.sqrt(priors.descriptor_variance) * features[tried], np.eye(len(tried))[places]
    effects, same = np.zeros((_EFFECTS, features.shape[1])), marks @ marks.T
    for chances in effects:
        each = [_evidence(own, marks, covariance + rest * same, pilot.response, priors) for rest in _RESTS]
        evidence = logsumexp(each, 0)
        odds = evidence[1:] - evidence[0] + logit(priors.single_descriptor) - np.log(len(chances))
        chances[:] = softmax(np.r_[0, odds])[1:]
        if chances.sum() < priors.single_descriptor:
            break
        covariance = covariance + marks @ _similarity(own, chances) @ marks.T
    return effects


def _evidence(
    features: NDArray, marks: NDArray, covariance: NDArray, response: NDArray, priors: NetworkPriors
) -> NDArray:
    """Return the log evidence with the `covariance` alone, and then with each column's features too."""
    root = inverse_root(covariance)
    design, whitened = root @ marks, root @ response
    weighted = np.tensordot(design.T @ design, features, 1)
    precision = np.eye(3) + features.transpose(1, 2, 0) @ weighted.swapaxes(0, 1)
    overlap = np.tensordot(whitened @ design, features, 1)
    explained = np.vecdot(overlap, np.linalg.solve(precision, overlap[..., None])[..., 0])
    log_det = np.r_[0, np.linalg.slogdet(precision)[1]] - 2 * np.log(root.diagonal()).sum()
    return log_evidence(log_det, whitened @ whitened - np.r_[0, explained], np.array(len(response)), priors)


def _weights(effects: NDArray) -> NDArray:
    """Weigh the columns by the single effects, and equally as far as there may be none."""
    weights = effects.sum(0) + (1 - effects.sum(1)).prod() / effects.shape[1]
    return weights.clip(0) / weights.sum()


def _telling(effects: NDArray) -> list[int]:
    """Return the likeliest columns of each clear effect. Columns that go together cannot be told apart."""
    named = [
        int(column)
        for chances in effects[effects.sum(1) > _CLEAR]
        for column in np.argsort(-chances, kind="stable")[:_MOST_NAMED]
        if chances[column] > chances.max() / 4
    ]
    return list(dict.fromkeys(named))
