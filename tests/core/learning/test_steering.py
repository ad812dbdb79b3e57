"""The adaptive group size and the learned reward weights."""

import jax
import numpy as np
from pytest import approx

from core.learning import steering
from core.learning.config import TrainConfig
from core.learning.training import arena_of
from core.rewards.weights import Weights
from core.simulation.course import Course
from core.simulation.evaluation import CHUNK
from tests.support.learning import SMALL, begun, same_leaves, small, small_course, small_units, trained

WEIGHTS = np.array([1, 0.5, 0, 0.1])


def sizes_after(variances):
    config = TrainConfig(adaptive_groups=True)
    state, sizes = steering.initial(config), []
    for variance in variances:
        state, _ = steering.updated(config, state, {"group_variance": variance}, None)
        sizes.append(steering.group_size(config, state))
    return sizes


def test_the_group_shrinks_and_grows_with_the_variance():
    # The running mean is 10, 8.2 and 6.76, and its peak is 10.
    assert sizes_after([10, 1, 1]) == [64, 53, 44]
    assert sizes_after([10] + [0] * 30)[-1] == 4
    assert sizes_after([10] + [0] * 30 + [100])[-1] == 64
    assert sizes_after([0, 0]) == [64, 64]


def test_the_group_size_changes_without_compiling():
    config = small(adaptive_groups=True, steps=30, learning_rate=3e-3)
    state, first, _ = trained(config, 1)
    with jax.no_tracing():
        rows = trained(config, 29, state)[1]
    assert first[0]["group_size"] == 16 > 2 * rows[-1]["group_size"]
    assert all(row["interventions"] == row["group_size"] * config.batch_size for row in rows)


def test_weight_cannot_collapse_onto_the_easiest_component():
    tilts = np.zeros(4)
    for _ in range(100):
        tilts = steering.tilted(WEIGHTS, tilts, progress=np.array([3, 0, np.nan, 0.5]))
    # The factors end at their bounds, a half and two.
    assert steering.learned_weights(WEIGHTS, tilts) == approx(np.array([0.5, 1, 0, 0.2]) * 1.6 / 1.7)


def test_equal_progress_leaves_the_weights_alone():
    assert not steering.tilted(WEIGHTS, np.zeros(4), np.full(4, 2.0)).any()


def test_a_review_meets_new_systems_each_time():
    seeds, course = [], small_course()

    def unseen(seed, count):
        seeds.append(seed)
        return course.unseen(seed, count)

    watched, params = Course(course.simulator, course.lessons, unseen), begun(SMALL).carry.learner.params
    leads = [
        steering.review(SMALL, watched, arena_of(SMALL, course), params, small_units(), at) for at in (1, 2)
    ]
    assert len(set(seeds)) == 2
    assert min(seeds) >= 2**32
    assert not np.array_equal(*leads)


def test_learned_weights_leave_the_component_that_is_mastered():
    config = small(
        learn_weights=True, review_every=10, steps=21, weights=Weights(parent=0), learning_rate=3e-3
    )
    state, rows, _ = trained(config)
    first, last = ([row[f"weight_{name}"] for name in Weights()] for row in (rows[0], rows[-1]))
    assert first == approx(WEIGHTS)
    assert last[0] < 0.95
    assert (last[2], sum(last)) == approx((0, 1.6))
    assert [row["interventions"] - 256 for row in rows[8:11]] == [0, CHUNK * config.trials, 0]
    fixed = small(steps=21, weights=Weights(parent=0), learning_rate=3e-3)
    assert trained(fixed, 10)[1][-1]["loss"] == rows[9]["loss"]
    assert not same_leaves(trained(fixed)[0].carry.learner, state.carry.learner)
