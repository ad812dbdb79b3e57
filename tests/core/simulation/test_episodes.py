import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from core.simulation import episodes
from core.systems.tasks import Actions, Task
from tests.support.properties import seeded

SIZE, ROUNDS = 6, 12


def task_of(knobs, low, high, integer, choices, fewest, most):
    ranges = (np.float32(low), np.float32(high), np.asarray(integer, bool), np.float32(choices))
    return Task(0, None, np.ones(SIZE, bool), np.asarray(knobs, bool), *ranges, 0, 1.0, fewest, most, 1.0)


@st.composite
def tasks(draw):
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    kinds = np.array(
        draw(st.lists(st.sampled_from(["range", "integer", "choices"]), min_size=SIZE, max_size=SIZE))
    )
    knobs = generator.permutation(SIZE) < draw(st.integers(1, SIZE - 1))
    low = generator.normal(size=SIZE) * 10.0 ** generator.integers(-3, 5, SIZE)
    high = low + np.abs(low) * generator.uniform(0.01, 3, SIZE)
    low, high = np.where(kinds == "integer", np.round([low, high]), [low, high])
    choices = np.where(
        (kinds == "choices")[:, None], np.stack([low, high, 0.8 * low + 0.2 * high], 1), np.inf
    )
    choices[::2, 2] = np.inf
    most = draw(st.integers(1, knobs.sum()))
    return task_of(knobs, low, high, kinds == "integer", choices, draw(st.sampled_from([1, most])), most)


@jax.jit
def evolve(key, task):
    """Pools `[ROUNDS, POOL, SIZE]`, each bred from the mutants of the last so that any drift adds up."""

    def step(elites, key):
        candidates = episodes.next_pool(key, task, elites)
        return jax.tree.map(lambda part: part[episodes.ELITES : 2 * episodes.ELITES], candidates), candidates

    first = episodes.propose(key, task, episodes.no_actions(task), episodes.ELITES)
    return jax.lax.scan(step, first, jax.random.split(key, ROUNDS))[1]


@seeded(100)
@given(tasks(), st.integers(0, 1000))
def test_every_action_is_legal(task, seed):
    sets, values = (
        np.reshape(part, (-1, SIZE)) for part in jax.device_get(evolve(jax.random.key(seed), task))
    )
    assert not sets[:, ~task.knobs].any()
    assert set(sets.sum(1)) <= set(range(task.fewest, task.most + 1))
    for knob in np.flatnonzero(task.knobs):
        used = values[sets[:, knob], knob]
        assert ((task.low[knob] <= used) & (used <= task.high[knob])).all()
        assert not task.integer[knob] or (used == used.round()).all()
        assert np.isinf(task.choices[knob, 0]) or np.isin(used, task.choices[knob]).all()


def test_fresh_actions_are_uniform_over_sizes_knobs_and_values():
    each = np.arange(SIZE)
    task = task_of(each > 1, 0 * each + 1, 0 * each + 4, each == 2, np.full((SIZE, 3), np.inf), 1, 3)
    pools = [jax.device_get(evolve(jax.random.key(seed), task)) for seed in range(20)]
    sets, values = np.concatenate(pools, 1)[:, :, -episodes.FRESH :].reshape(2, -1, SIZE)
    sets = sets > 0
    assert_allclose(np.bincount(sets.sum(1)) / len(sets), [0, 1 / 3, 1 / 3, 1 / 3], atol=0.03)
    assert_allclose(sets.mean(0), [0, 0, 0.5, 0.5, 0.5, 0.5], atol=0.03)
    assert_allclose([np.mean(values[sets[:, 2], 2] == n) for n in (1, 2, 3, 4)], 0.25, atol=0.03)
    assert_allclose(np.quantile(values[sets[:, 3], 3], [0.1, 0.5, 0.9]), [1.3, 2.5, 3.7], atol=0.1)


def test_elites_are_distinct_and_hold_the_surest_and_the_boldest():
    mean, spread = -np.arange(20.0), np.where(np.arange(20) == 19, 50.0, 0)
    candidates = Actions(np.ones((20, 1), bool), np.arange(20.0)[:, None])
    chosen = jax.jit(episodes.choose_elites)(candidates, mean, spread).values[:, 0].tolist()
    assert sorted(chosen) == [*range(episodes.ELITES - 1), 19]
