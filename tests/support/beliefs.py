"""Histories and beliefs from columns of numbers."""

import numpy as np
from pyrsistent import pmap, pvector
from threadpoolctl import threadpool_limits

from core.advice.forecast import assess
from core.belief.posterior import believe
from core.history import History
from core.problem import Knob, Problem

# These matrices are so small that BLAS threads only spin, and slow the tests that run beside them.
threadpool_limits(1)


def history_of(columns, was_set=None, levels=None, pending=(), failed=()):
    """`was_set` maps a name to a mask of its rows, or to True for all of them."""
    names = tuple(sorted(columns))
    values = np.column_stack([np.asarray(columns[name], float) for name in names])
    marks = np.column_stack(
        [np.broadcast_to((was_set or {}).get(name, False), len(values)) for name in names]
    )
    return History(names, values, marks, pmap(levels or {}), pvector(pending), pvector(failed))


def maximise_y(*names, reach=3.0, **options):
    return Problem("Y", "maximize", tuple(Knob(name, -reach, reach) for name in names), **options)


def belief_of(problem, columns, seed=0, **options):
    return believe(problem, history_of(columns, **options), seed)


def predict(belief, **setting):
    return assess(belief, [setting])[0]


def edge(belief, cause, effect):
    return belief.edges[belief.names.index(cause), belief.names.index(effect)]


def width(estimate):
    return estimate.interval[1] - estimate.interval[0]


def normals(seed, count, rows):
    return np.random.default_rng([seed, 99]).normal(size=(count, rows))
