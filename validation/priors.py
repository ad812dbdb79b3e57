"""Fitting the designed model's priors to measured tables, by maximum marginal likelihood (empirical Bayes).

Each table gives a few short logs of random rows. The method is Monte Carlo EM (Wei and Tanner 1990): the
model samples each log's hyperparameters, and each normal prior moves to the mean of those samples. Between
two rounds of sampling, the samples are reweighted for the prior as it moves.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap
from scipy.special import logsumexp, softmax

from core.belief.network.hyperparameters import GIVEN, JOINT, LABELS, NUMBERS
from core.belief.network.learner import Child, Learner
from core.belief.network.membership import pilot_child, variables_of
from core.belief.network.sampler import Budget
from core.belief.posterior import QUICK, inputs_of
from core.belief.scales import choose_scales
from core.history import History
from core.priors import PRIORS, NetworkPriors, Numbers
from core.problem import Problem
from validation.regret.tables.protocol import MeasuredTable, TableTask

Fitted = Mapping[str, float | Numbers]

# The priors that are fitted: the mean of a pair, or a standard deviation about 0. A pair keeps its spread,
# which short logs hardly show, and which must allow for systems that are unlike the tables. Two more cannot
# be fitted. A table has one row for each setting, so it cannot tell noise from roughness. And its tied
# results, such as yields of 0, give any warp that stretches them a density without limit.
FIELDS = (
    *("joint_log_odds", "number_roughness", "label_roughness"),
    *("loading", "task_log_level", "task_scale_sd"),
)
ROWS, LOGS = 24, 4  # in a log, and for each table
_CONTEXTS = 5  # labels in a log with a context, which has `ROWS` for each
_BUDGET = Budget(chains=16, steps=80, doublings=1)
_REWEIGHTINGS = 8  # More would move the prior to where few samples lie.


class Log(NamedTuple):
    """Some rows of a table, as the model reads them."""

    family: str
    learner: Learner
    child: Child


class Sample(NamedTuple):
    """Posterior draws of one log's hyperparameters, standardised by the priors that they were drawn under."""

    moments: NDArray  # [draws, fields, 3] each field's number of values, their sum and their sum of squares

    def log_ratios(self, shifts: NDArray, sds: NDArray) -> NDArray:
        """Return each draw's log density under priors that are shifted and stretched, less its own."""
        counts, sums, squares = self.moments.transpose(2, 0, 1)
        moved = (squares - 2 * shifts * sums + counts * shifts**2) / sds**2
        return ((squares - moved) / 2 - counts * np.log(sds)).sum(1)


def logs_of(table: MeasuredTable, seed: int) -> Iterator[Log]:
    """Yield the table's logs: plain ones, and as many with its context if it has one."""
    generator = TableTask(table, "target").generator(seed, 3)
    target, goal = table.goals[0]
    plain = Problem(target, goal, table.knobs, designed=True)
    choices = [(plain, generator.permutation(len(table.rows))[:ROWS]) for _ in range(LOGS)]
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
            yield Log(table.family, variables.learner, child)


def sample_of(log: Log, priors: NetworkPriors, generator: np.random.Generator) -> Sample:
    """Sample the relations among a log's contexts or, if it has none, its kernel."""
    learner = replace(log.learner, priors=priors)
    if learner.contexts:
        by_field = learner.with_tasks(log.child).tasks[0].normals or {}
        groups = {field: (values, np.ones(values.shape, bool)) for field, values in by_field.items()}
    else:
        parents, normals = learner.explore([log.child], _BUDGET, generator)[0].states
        _, roughness, shared = np.split(normals, [len(learner.kinds), 2 * len(learner.kinds)], 1)
        acting = parents & (learner.classes == GIVEN)
        groups = {
            "joint_log_odds": (shared[:, [JOINT]], acting.any(1, keepdims=True)),
            "number_roughness": (roughness, acting & (learner.kinds == NUMBERS)),
            "label_roughness": (roughness, acting & (learner.kinds == LABELS)),
        }
    moments = np.zeros((len(next(iter(groups.values()))[0]), len(FIELDS), 3))
    for field, (values, used) in groups.items():
        moments[:, FIELDS.index(field)] = (used[..., None] * values[..., None] ** np.arange(3)).sum(1)
    return Sample(moments)


def maximise(samples: Sequence[Sample], priors: NetworkPriors) -> NetworkPriors:
    """Take some steps of EM from the `priors` that the samples were drawn under.

    Those count as one more value, so a prior that no log bears on stays as it is.
    """
    shifts, sds = np.zeros(len(FIELDS)), np.ones(len(FIELDS))
    paired = np.array([isinstance(getattr(priors, field), tuple) for field in FIELDS])
    for _ in range(_REWEIGHTINGS):
        expected = [np.tensordot(softmax(one.log_ratios(shifts, sds)), one.moments, 1) for one in samples]
        counts, sums, squares = np.sum([np.tile([1.0, 0, 1], (len(FIELDS), 1)), *expected], 0).T
        shifts = paired * sums / counts
        sds = np.where(paired, 1, np.sqrt(squares / counts))
    changes: dict = {}
    for field, shift, sd in zip(FIELDS, shifts.tolist(), sds.tolist(), strict=True):
        old = getattr(priors, field)
        changes[field] = (old[0] + old[1] * shift, old[1] * sd) if isinstance(old, tuple) else old * sd
    return replace(priors, **changes)


def _pair(prior: float | Numbers) -> Numbers:
    return prior if isinstance(prior, tuple) else (0, prior)


def log_gain(sample: Sample, drawn_under: NetworkPriors, priors: NetworkPriors) -> float:
    """Estimate how much more log evidence the sample's log has under `priors`."""
    old, new = (
        np.array([_pair(getattr(each, field)) for field in FIELDS]).T for each in (drawn_under, priors)
    )
    ratios = sample.log_ratios((new[0] - old[0]) / old[1], new[1] / old[1])
    return float(logsumexp(ratios) - np.log(len(ratios)))


def fit(
    logs: Sequence[Log], priors: NetworkPriors, rounds: int, generator: np.random.Generator
) -> NetworkPriors:
    """Sample every log and move the priors, `rounds` times over."""
    for _ in range(rounds):
        priors = maximise([sample_of(log, priors, generator) for log in logs], priors)
    return priors


def fitted_fields(priors: NetworkPriors) -> Fitted:
    return pmap({field: getattr(priors, field) for field in FIELDS})


def folds_of(tables: Sequence[MeasuredTable], count: int) -> list[tuple[str, ...]]:
    """Deal whole families into at most `count` folds with about equally many tables."""
    folds: list[list[str]] = [[] for _ in range(count)]
    sizes = Counter(table.family for table in tables)
    for family in sorted(sizes, key=lambda name: (-sizes[name], name)):
        min(folds, key=lambda fold: sum(sizes[name] for name in fold)).append(family)
    return [tuple(fold) for fold in folds if fold]
