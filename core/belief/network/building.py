"""Fitting a designed campaign's `FunctionNetwork`: run the inference, then prepare it for forecasts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from core.arrays import normal_quantiles, stratified, subsample
from core.belief.graph.structure import learn_structure
from core.belief.network.gaps import gap_cautions
from core.belief.network.hyperparameters import GIVEN, TIME
from core.belief.network.inference import infer
from core.belief.network.membership import Variables, measured_columns, variables_of
from core.belief.network.model import FunctionNetwork, Node
from core.belief.network.run_order import order_cautions
from core.belief.network.warps import ResponseTable
from core.belief.surrogate import Diagnostics, Inputs
from core.messages import Message

_DRAWS_PER_GRAPH = 4
_BASELINE_ROWS = 128  # the most past settings over which a forecast baseline is averaged
_CONTENDERS = 32  # the best results, among whose settings the noise is reported
_SINGLE_PRECISION_NOISE = 2e-5  # With a smaller share of noise, rounding would show in the variances.


def fit_network(inputs: Inputs, generator: np.random.Generator) -> FunctionNetwork:
    """Fit the surrogate of a designed campaign.

    Its baseline is the mean result of the runs so far, and its noise is that at the four best of them.
    """
    data, knobs = inputs.data, inputs.knobs
    measured, edges = _screened(inputs, generator)
    variables = variables_of(inputs, measured)
    network = infer(inputs, variables, generator)
    columns, samples = variables.columns.tolist(), network.samples
    draws = _DRAWS_PER_GRAPH * inputs.detail.graphs

    nodes: dict[int, Node] = {}
    regressors = variables.learner.regressors
    fitted = [(learned.node, learned.sites.variances) for learned in network.mechanisms.values()]
    least_noise = min(
        (
            np.column_stack([node.noise, rows]).min(1)
            / node.kernel.diagonal(node.anchors).max(1, initial=1e-12)
        ).min()
        for node, rows in fitted
    )
    dtype = np.float32 if least_noise > _SINGLE_PRECISION_NOISE else np.float64
    for at, learned in network.mechanisms.items():
        nodes[at] = learned.node.for_forecasts(
            regressors, {parent: node.noise for parent, node in nodes.items()}, samples, dtype
        )
    outputs = [columns.index(output) for output in inputs.outputs]
    tables = {at: network.mechanisms[at].link() for at in outputs}
    links = {
        at: ResponseTable(*(np.resize(table, (samples, table.shape[1])) for table in link))
        for at, link in tables.items()
    }
    real = np.flatnonzero(variables.columns >= 0)
    edges[:, variables.columns[list(variables.warps)]] = 0
    edges[np.ix_(variables.columns[real], variables.columns[real])] = network.edges[np.ix_(real, real)]

    drift = _reaching(network.edges, outputs[:1])[variables.learner.classes == TIME].sum()
    acting = (_reaching(edges, [inputs.outputs[0]]) > 0.5) & (drift <= 0.5)
    cautions = (
        *gap_cautions(inputs, variables),
        *_direction_cautions(inputs, network.reversible),
        *order_cautions(inputs, acting, network.drift_overruled),
    )
    model = FunctionNetwork(
        knobs=knobs,
        regressors=regressors,
        settable=[columns.index(at) for at in knobs.columns.tolist()],
        fixed=_fixed(inputs, variables, samples, generator),
        columns=variables.columns,
        nodes=nodes,
        shocks={at: _shocks(samples, draws // samples if at in links else 1, generator) for at in nodes},
        links=links,
        edges=_without_constants(inputs, edges),
        ancestors=_reaching(edges, list(inputs.outputs)),
        noise=1.0,
        baseline=np.zeros(draws),
        effort=data.priors.decision.network_effort,
        diagnostics=Diagnostics(
            tuple((row, inputs.outputs[0]) for row in network.outliers),
            float(drift),
            cautions,
            serial=bool(drift > 0.5),
            reversible=tuple(network.reversible),
        ),
        noise_trend=network.mechanisms[outputs[0]].noise_trend,
    )
    rows = np.setdiff1d(data.usable(inputs.outputs[0]), network.outliers)
    if not len(rows):
        return model
    rows = own if len(own := inputs.own(rows)) else rows
    results, points = data.z[rows, inputs.outputs[0]], knobs.locate(data.z[rows])
    # The same settings would give another average in another context, or at another time.
    moved = drift > 0.1 or np.isfinite(inputs.context).any()
    baseline = model.draws(subsample(points, _BASELINE_ROWS))[0].mean() if moved else results.mean()
    target = inputs.outputs[0]
    merits = inputs.problem.goals[0].merit(data.centre[target] + data.scale[target] * results)
    leaders = points[np.argsort(-merits)[:_CONTENDERS]]
    if model.noise_trend:  # The best results would be the lucky ones among the noisiest settings.
        expected = data.centre[target] + data.scale[target] * model.draws(leaders)[0].mean(1)
        leaders = leaders[np.argsort(-inputs.problem.goals[0].merit(expected))]
    leaders = leaders[:4]
    return replace(
        model, baseline=np.full(draws, baseline), noise=np.sqrt(model.run_variance(leaders).mean() + 1e-12)
    )


def _screened(inputs: Inputs, generator: np.random.Generator) -> tuple[list[int], NDArray]:
    """Choose the measured columns that enter the network, and return edge probabilities for the others.

    If there are more than `most_columns`, the faster scores of `core.belief.graph` pick those nearest the
    outputs.
    """
    measured, most = measured_columns(inputs), inputs.data.priors.network.most_columns
    if len(measured) <= most:
        return measured, np.zeros(inputs.knowledge.allowed.shape)
    edges = learn_structure(inputs.data, inputs.knowledge, generator).regressors.copy()
    outputs = list(inputs.outputs)
    nearness = 2 * edges[:, outputs].sum(1) + edges[outputs].sum(0) + _reaching(edges, outputs)
    needed = inputs.knowledge.may_affect(outputs[0]) & inputs.knowledge.required.any(1)
    needed[outputs] = True
    ranked = sorted(measured, key=lambda at: (not needed[at], -nearness[at]))
    return sorted(ranked[: max(most, needed[measured].sum())]), edges


def _direction_cautions(inputs: Inputs, columns: Sequence[int]) -> Iterator[str]:
    """Warn of the columns that fit both as a cause and as an effect of the target."""
    if names := [inputs.data.names[at] for at in columns]:
        yield Message(
            f"The knobs alone do not explain how closely {inputs.problem.target} goes with "
            f"{', '.join(names)}. Without a run that sets such a column, the log says little about whether "
            "it is a cause or an effect, however sure its probability looks.",
            "List an effect under `results`, or a cause's edge under `required` in [graph].",
        )


def _without_constants(inputs: Inputs, edges: NDArray) -> NDArray:
    """Remove the edges into constant columns, and cap the probability of those out of them at 0.5.

    A column that never varied is no evidence of a cause or an effect, however well a flat kernel fits it.
    """
    constant = np.array([inputs.data.constant(at) for at in range(len(edges))])
    shown = np.where(constant[:, None], np.minimum(edges, 0.5), edges) * ~constant
    return np.where(inputs.knowledge.required, edges, shown)


def _reaching(edges: NDArray, ends: list[int]) -> NDArray:
    """Return each variable's probability of a path to one of `ends`, treating the edges as independent."""
    is_end = np.isin(np.arange(len(edges)), ends)
    chance = 1.0 * is_end
    for _ in range(4):
        chance = np.where(is_end, 1, 1 - (1 - edges * chance).prod(1))
    return chance


def _fixed(
    inputs: Inputs, variables: Variables, samples: int, generator: np.random.Generator
) -> dict[int, NDArray]:
    """Return the next run's values of the regressors that are neither knobs nor measured.

    Time takes its latest value and the context its current one. Any other given column is drawn from its past
    values.
    """
    learner, fixed = variables.learner, {}
    for at, column in enumerate(variables.columns.tolist()):
        if learner.classes[at] == TIME:
            fixed[at] = np.ones(1)
        elif learner.classes[at] == GIVEN and column not in inputs.knobs.columns:
            past = np.sort(learner.values[at]) if len(learner.values[at]) else np.zeros(1)
            drawn = past[(stratified(generator, samples, 1) * len(past)).astype(int)]
            fixed[at] = drawn if np.isnan(inputs.context[column]) else inputs.context[[column]]
    return fixed


def _shocks(samples: int, repeats: int, generator: np.random.Generator) -> NDArray:
    """Return stratified normal draws `[samples, repeats]`, in which a sample's repeats are antithetic."""
    if repeats == 1:
        return generator.permutation(normal_quantiles(samples))[:, None]
    half = generator.permuted(
        normal_quantiles(samples * repeats)[: samples * repeats // 2].reshape(-1, samples), axis=1
    ).T
    half = generator.permuted(half, axis=1) * (1 - 2 * (np.arange(samples)[:, None] % 2))
    return np.hstack([half, -half])
