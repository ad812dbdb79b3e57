"""Runs of any algorithm on one small set-up, in halves, so that all share the collection's compilation."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np

from core.learning import engine, presets, training
from core.simulation.course import family_course
from core.systems.families import Family
from tests.support.training import TINY
from validation.algorithms.settings import SETUP, VARIABLES

# With TINY's campaigns it shares the evaluation's compilation too.
SMALL = replace(SETUP, steps=6, trials=TINY.trials, most_observations=TINY.most_observations)


def small(**changes):
    return presets.configure(SMALL, changes)


@cache
def small_course():
    return family_course(Family(VARIABLES, VARIABLES), seed=0)


@cache
def small_units():
    return training.calibrate(SMALL, small_course(), engine.step_in_halves)


def begun(config):
    return training.begin(config, small_course(), small_units())


def trained(config, steps=None, state=None, step=engine.step_in_halves):
    """The state after `steps` more steps (default: the whole run), their metrics, and the last batch."""
    state, rows = state or begun(config), []
    for _ in range(steps or config.steps):
        state, metrics, batch = training.advance(config, small_course(), state, step)
        rows.append(metrics)
    return state, rows, batch


@cache
def first_batch(groups="interventions"):
    """What the untrained policy collects."""
    return jax.device_get(trained(small(groups=groups), 1)[2])


def hyper_for(config, rate=0.0, **changes):
    """One pass, so that a reported loss is the loss at the given parameters."""
    hyper = training.hyper_of(config, small_units(), rate)._replace(passes=np.int32(1))
    return hyper._replace(
        **{name: np.asarray(value, getattr(hyper, name).dtype) for name, value in changes.items()}
    )


def learn(config, batch, hyper=None, learner=None):
    """One update of the untrained learner, unless another is given, on `batch`."""
    plan = training.plan_of(config, small_course())
    return jax.device_get(
        engine.learn(plan, hyper or hyper_for(config), learner or begun(config).carry.learner, batch)
    )


def same_leaves(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))
