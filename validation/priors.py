"""Fitting the designed model's priors to measured tables, by maximum marginal likelihood (empirical Bayes).

Each table gives a few short logs of random rows. A log's evidence is
averaged over fixed draws of the parents and the standard normal hyperparameters, so that it is a smooth
function of the priors. The relations among contexts are fitted after the kernel, on logs of several contexts.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap
from scipy.special import logsumexp, ndtri

from core.arrays import stratified
from core.belief.network.hyperparameters import GIVEN, SHARED, States
from core.belief.network.learner import Child, Learner
from core.belief.network.membership import pilot_child, variables_of
from core.belief.posterior import QUICK, inputs_of
from core.belief.scales import choose_scales
from core.history import History
from core.priors import PRIORS, NetworkPriors, Numbers
from core.problem import Problem
from validation.regret.tables.protocol import MeasuredTable, TableTask

Fitted = Mapping[str, float | Numbers]

ROWS, LOGS = 24, 3  # in a log, and for each table
_CONTEXTS, _DRAWS = 5, 256
_KEPT = 0.6  # the chance of each parent, in the draws that do not have them all
_STEP, _LONGEST_STEP = 0.02, 0.6  # of the finite differences, and of an iteration
_MOST_ITERATIONS, _SETTLED = 10, 1.0  # An iteration that gains fewer nats than this is the last.


class Parameter(NamedTuple):
    """A number in `NetworkPriors`: its field, its place in a pair, and whether its logarithm is fitted."""

    field: str
    place: int | None
    logged: bool

    def of(self, priors: NetworkPriors) -> float:
        number = (
            getattr(priors, self.field) if self.place is None else getattr(priors, self.field)[self.place]
        )
        return float(np.log(number) if self.logged else number)


def _pair(field: str) -> tuple[Parameter, Parameter]:
    return Parameter(field, 0, False), Parameter(field, 1, True)


# Two priors are not among them. A table has one row for each setting, so it cannot tell noise from roughness.
# And its tied results, such as yields of 0, give any warp that stretches them a density without limit.
KERNEL = (
    *_pair("joint_log_odds"),
    *_pair("curve_log_odds"),
    *_pair("described_log_odds"),
    *(
        Parameter(field, None, True)
        for field in ("log_size_sd", "median_rate", "median_label_rate", "log_rate_sd")
    ),
)
TASKS = (
    *_pair("loading"),
    Parameter("task_log_level", 0, False),
    *(Parameter(field, None, True) for field in ("loading_spread", "task_scale_sd", "task_noise_sd")),
)


@dataclass(frozen=True, eq=False)
class Log:
    """Some rows of a table, as the model reads them."""

    family: str
    learner: Learner
    child: Child
    seed: int

    @cached_property
    def _draws(self) -> tuple[States, NDArray]:
        """States, and the log probability of drawing each one's parents: half have them all, as is common."""
        given, generator = self.learner.classes == GIVEN, np.random.default_rng(self.seed)
        parents = given & (generator.random((_DRAWS, len(given))) < _KEPT)
        parents[::2] = given
        kept, dropped = parents.sum(1), given.sum() - parents.sum(1)
        chances = (_KEPT**kept * (1 - _KEPT) ** dropped + (dropped == 0)) / 2
        normals = ndtri(stratified(generator, _DRAWS, 2 * len(given) + len(SHARED)))
        return States(parents, normals), np.log(chances)

    def evidence(self, priors: NetworkPriors) -> float:
        """Return the log marginal likelihood, up to a constant."""
        learner = replace(self.learner, priors=priors)
        if learner.contexts:
            return learner.with_tasks(self.child).tasks[0].log_evidence
        states, log_chances = self._draws
        return float(logsumexp(learner.log_densities(self.child, states) - log_chances))


def logs_of(table: MeasuredTable, seed: int) -> Iterator[Log]:
    """Yield the table's logs: plain ones, one with its descriptors, and some with its context."""
    generator = TableTask(table, "target").generator(seed, 3)
    target, goal = table.goals[0]
    plain = Problem(target, goal, table.knobs, designed=True)
    choices = [(plain, generator.permutation(len(table.rows))[:ROWS]) for _ in range(LOGS)]
    if table.descriptors:
        choices[-1] = replace(plain, descriptors=table.descriptors), choices[-1][1]
    if table.context:
        knobs = tuple(knob for knob in table.knobs if knob.name != table.context)
        labels = table.candidates.values[:, table.candidates.names.index(table.context)]
        for _ in range(LOGS):
            rows = np.flatnonzero(np.isin(labels, generator.permutation(np.unique(labels))[:_CONTEXTS]))
            problem = replace(plain, knobs=knobs, context=(table.context,))
            choices.append((problem, generator.permutation(rows)[: _CONTEXTS * ROWS]))
    for problem, rows in choices:
        names = (*table.candidates.names, target)
        values = np.column_stack([table.candidates.values[rows], [table.rows[at][target] for at in rows]])
        was_set = np.tile(np.isin(names, problem.knob_names), (len(rows), 1))
        history = History(names, values, was_set, table.candidates.levels)
        context = {name: table.rows[rows[0]][name] for name in problem.context}
        problem = choose_scales(problem, history, PRIORS.data)
        inputs, _ = inputs_of(problem, history, context, (), QUICK, PRIORS, generator)
        if not inputs.data.constant(len(names) - 1):
            variables = variables_of(inputs, [])
            child = pilot_child(inputs, variables, len(names) - 1)
            yield Log(table.family, variables.learner, child, int(generator.integers(2**31)))


def _with(priors: NetworkPriors, parameters: Sequence[Parameter], values: NDArray) -> NetworkPriors:
    for (field, place, logged), value in zip(parameters, values, strict=True):
        number = float(np.exp(value) if logged else value)
        pair = () if place is None else tuple(getattr(priors, field))
        changes: dict = {field: number if place is None else (*pair[:place], number, *pair[place + 1 :])}
        priors = replace(priors, **changes)
    return priors


def maximise(
    logs: Sequence[Log], parameters: Sequence[Parameter], start: NetworkPriors, tick: Callable[[], object]
) -> NetworkPriors:
    """Climb the summed evidence by the method of Berndt, Hall, Hall and Hausman (1974).

    It takes the logs' scores for the curvature. A parameter that they say little of stays near its start.
    """
    values = np.array([parameter.of(start) for parameter in parameters])

    def evidence(at: NDArray) -> NDArray:
        priors = _with(start, parameters, at)
        return np.array([log.evidence(priors) for log in logs])

    for _ in range(_MOST_ITERATIONS if logs else 0):
        here = evidence(values)
        scores = np.array([evidence(values + step) - here for step in _STEP * np.eye(len(values))]) / _STEP
        # A log whose likeliest warp changes has a jump in its evidence.
        scores = scores.clip(-1 / _STEP / 5, 1 / _STEP / 5)
        move = np.linalg.solve(len(logs) * np.cov(scores, bias=True) + np.eye(len(values)), scores.sum(1))
        # The scores overstate the curvature, so a longer step is tried too.
        steps = [(length * move).clip(-_LONGEST_STEP, _LONGEST_STEP) for length in (0.5, 1.5, 3)]
        gains = [(evidence(values + step) - here).sum() for step in steps]
        values = values + steps[np.argmax(gains)] * (max(gains) > 0)
        tick()
        if max(gains) < _SETTLED:
            break
    return _with(start, parameters, values)


def fit(
    logs: Sequence[Log], start: NetworkPriors, tick: Callable[[], object] = lambda: None
) -> NetworkPriors:
    """Fit the kernel's priors to the logs without a context, and then the tasks' to those with one."""
    kernel = maximise([log for log in logs if not log.learner.contexts], KERNEL, start, tick)
    return maximise([log for log in logs if log.learner.contexts], TASKS, kernel, tick)


def fitted_fields(priors: NetworkPriors) -> Fitted:
    return pmap({field: getattr(priors, field) for field, _, _ in (*KERNEL, *TASKS)})


def folds_of(tables: Sequence[MeasuredTable], count: int) -> list[tuple[str, ...]]:
    """Deal whole families into at most `count` folds with about equally many tables."""
    folds: list[list[str]] = [[] for _ in range(count)]
    sizes = Counter(table.family for table in tables)
    for family in sorted(sizes, key=lambda name: (-sizes[name], name)):
        min(folds, key=lambda fold: sum(sizes[name] for name in fold)).append(family)
    return [tuple(fold) for fold in folds if fold]
