"""Which columns of a designed log enter the network, in which roles and in which order."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import log_sum_exp, skewness, subsample
from core.belief.data import Data
from core.belief.network.hyperparameters import GIVEN, MEASURED, TIME
from core.belief.network.kernel import Regressor, numeric
from core.belief.network.learner import Child, Learner
from core.belief.network.run_order import sorted_by_knobs, swept_knobs
from core.belief.network.warps import Warp, count_warp, identity_warp, warps_of
from core.belief.surrogate import Inputs

_SIGNAL_TO_NOISE = np.array([0, 0.3, 1, 3, 10, 30, 100])[:, None]
_FEWEST_ROWS = 4
_WALK_TERMS = {False: 8, True: 128}  # Fine detail in time is worth its cost only if the rows show some.


class Variables(NamedTuple):
    """The regressors, in order: the given columns, time if known, the measured columns and the target."""

    learner: Learner
    columns: NDArray  # [regressors] the column of the data; -1 for time
    warps: dict[int, Warp]  # for each measured regressor, by its number
    explained: NDArray  # [regressors] the log Bayes factor for depending on the given columns


def variables_of(inputs: Inputs, measured: list[int]) -> Variables:
    """Build the regressors of a network that has the columns `measured`, and pick the rows for its chains."""
    data, knobs, priors, target = inputs.data, inputs.knobs, inputs.data.priors.network, inputs.outputs[0]
    usable = data.measured & ~data.was_set
    rows = np.flatnonzero(usable[:, target])
    others = np.flatnonzero(usable[:, measured].any(1) & ~usable[:, target])
    contexts = [at for at in inputs.knowledge.context if data.levels[at] and np.isfinite(inputs.context[at])]
    # However long the other contexts' logs are, the chains see the current one's rows.
    current = (data.z[:, contexts][rows] == inputs.context[contexts]).all(1)
    own = subsample(rows[current], max(priors.chain_rows // 2, priors.chain_rows - (~current).sum()))
    rest = subsample(rows[~current], priors.chain_rows - len(own)), subsample(others, priors.chain_rows // 2)
    rows = np.sort(np.concatenate([own, *rest]))
    seen = usable[:, [target, *measured]].any(1)

    reach = {
        at: (low, low + span)
        for at, low, span in zip(knobs.columns.tolist(), knobs.low, knobs.span, strict=True)
    }
    columns = _given_columns(inputs)
    values = [data.z[:, at] for at in columns]
    regressors = [
        _labelled(inputs, at) if data.levels[at] else numeric(data.z[seen, at], reach.get(at))
        for at in columns
    ]
    classes = [GIVEN] * len(columns)
    warps = {at: _warp_of(data, at, usable[:, at]) for at in (*measured, target)}
    warped = {at: warp(data.z[:, at]) for at, warp in warps.items()}
    explained = dict.fromkeys(warps, 0.0)
    if len(measured) > 1 and len(rows) >= _FEWEST_ROWS:
        responses = np.array([column[rows] for column in warped.values()])
        explained |= zip(
            warps, log_bayes_factors(regressors, [column[rows] for column in values], responses), strict=True
        )
    if data.time is not None and not sorted_by_knobs(inputs):
        serial = _autocorrelated(warped[target], data.time, data.usable(target))
        columns, values, classes = [*columns, -1], [*values, data.time], [*classes, TIME]
        regressors.append(Regressor("time", min(len(rows), _WALK_TERMS[serial])))

    ordered = [*_in_order(measured, explained, inputs.knowledge.required), target]
    numbered = {len(columns) + place: warps[at] for place, at in enumerate(ordered)}
    regressors += [numeric(warped[at][seen]) for at in ordered]
    values += [warped[at] for at in ordered]
    classes += [MEASURED] * len(ordered)
    swept = bool(swept_knobs(inputs).any())
    labels = {columns.index(at): int(inputs.context[at]) for at in sorted(contexts)}
    campaigns = None if inputs.own_rows is None else columns.index(len(data.names) - 1)
    learner = Learner(regressors, np.array(classes), values, rows, priors, swept, labels, campaigns)
    columns += ordered
    return Variables(
        learner, np.array(columns), numbered, np.array([explained.get(at, 0.0) for at in columns])
    )


def pilot_child(inputs: Inputs, variables: Variables, column: int) -> Child:
    """Describe a column's mechanism on the given regressors alone, as `Learner.pilot` needs it."""
    data, given = inputs.data, variables.learner.classes == GIVEN
    z, used = data.z[:, column], data.measured[:, column] & ~data.was_set[:, column]
    z = variables.learner.blurred(z, used)
    return Child(
        z, used, warps_of(z[used], data.priors.network), given, given & False, np.zeros(len(given)), 1.0
    )


def _labelled(inputs: Inputs, column: int) -> Regressor:
    described = inputs.data.described.get(column)
    return Regressor(
        "label", int(inputs.data.levels[column]), similarity=described.similarity if described else None
    )


def _given_columns(inputs: Inputs) -> list[int]:
    """Return the columns that have no causes: knobs, context, labels and whatever was always set."""
    data = inputs.data
    given = ~inputs.knowledge.allowed.any(0) & ~(data.measured & ~data.was_set).any(0) & data.was_set.any(0)
    given |= (data.levels > 0) | np.isin(data.names, inputs.problem.context)
    given[inputs.knobs.columns], given[list(inputs.outputs)] = True, False
    return np.flatnonzero(given).tolist()


def measured_columns(inputs: Inputs) -> list[int]:
    """Return the columns, apart from the target, that have a mechanism to learn."""
    data, given, target = inputs.data, _given_columns(inputs), inputs.outputs[0]
    needed = inputs.knowledge.required.any(1) | np.isin(np.arange(len(data.names)), inputs.outputs)
    varies = [
        len(rows := data.usable(at)) >= _FEWEST_ROWS and np.ptp(data.z[rows, at]) > 0
        for at in range(len(needed))
    ]
    return [at for at in np.flatnonzero(needed | varies).tolist() if at not in given and at != target]


def _autocorrelated(z: NDArray, time: NDArray, rows: NDArray) -> bool:
    """Say whether the lag-one autocorrelation in time order exceeds two standard errors."""
    series = z[rows[time[rows].argsort(kind="stable")]]
    series = series - series.sum() / max(len(series), 1)
    return bool(series[1:] @ series[:-1] * np.sqrt(len(series)) > 2 * series @ series)


def _warp_of(data: Data, column: int, rows: NDArray) -> Warp:
    """Return a count's root, the warp that leaves a strongly skewed column least skewed, or the identity."""
    z, priors = data.z[rows, column], data.priors.network
    if data.supports[column].kind == "count" and len(z):
        return count_warp(z, data.centre[column], data.scale[column])
    if abs(skewness(z)) <= priors.tolerated_skewness:
        return identity_warp(z)
    return min(warps_of(z, priors), key=lambda warp: abs(skewness(warp(z))))


def _in_order(measured: list[int], explained: dict[int, float], required: NDArray) -> list[int]:
    """Sort the columns by how well the given ones explain them, best first, respecting required edges."""
    sorter = TopologicalSorter({at: [cause for cause in measured if required[cause, at]] for at in measured})
    sorter.prepare()
    ready: list[int] = []
    order = []
    while ready := sorted([*ready, *sorter.get_ready()], key=explained.__getitem__):
        order.append(ready.pop())
        sorter.done(order[-1])
    return order


def log_bayes_factors(
    regressors: Sequence[Regressor],
    values: Sequence[NDArray],
    responses: NDArray,
    shares: NDArray | None = None,
) -> NDArray:
    """Return the log Bayes factor of an additive model against pure noise, for each of `responses`.

    It has a closed form, and serves the choices that must be made before the chains can run. `responses` is
    `[responses, rows]`. The regressors take `shares` of the signal, by default equal ones, and the
    signal-to-noise ratio is summed over a grid.
    """
    shares = np.full(len(regressors), 1 / len(regressors)) if shares is None else shares
    parts = zip(regressors, values, shares, strict=True)
    features = np.vstack([np.sqrt(share) * regressor.expand(column)[1] for regressor, column, share in parts])
    features -= features.mean(1, keepdims=True)
    spectrum, vectors = np.linalg.eigh(features.T @ features)
    squares = ((responses - responses.mean(1, keepdims=True)) @ vectors) ** 2
    variances = 1 + _SIGNAL_TO_NOISE * spectrum.clip(0)
    evidence = -np.log(variances).sum(1) / 2 - len(vectors) / 2 * np.log(squares @ (1 / variances.T) + 1e-9)
    return log_sum_exp(evidence, 1) - evidence[:, 0]
