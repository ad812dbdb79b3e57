"""The public environment and its Gymnasium wrapper, on the small run's system: Y = 2 A + noise, minimised."""

import warnings

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import FilterObservation
from numpy.testing import assert_allclose

import cbo_cli.gym  # noqa: F401
from cbo_cli import InputError
from cbo_cli.environment import make_environment
from tests.support.runs import SMALL

TRIALS = 4


@pytest.fixture(scope="module")
def env():
    return gymnasium.make("cbo/Campaign-v0", config=SMALL)


def test_it_passes_gymnasiums_checks_without_a_warning(env):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)


def test_a_trial_is_paid_for_its_true_gain(env):
    env.reset(seed=1)
    hyper = jax.device_get(env.unwrapped.environment.hyper)
    for trial in range(TRIALS):
        action, state = 10 * trial, env.unwrapped._state
        sets, values = (np.asarray(part[action]) for part in state.view.pool)
        _, reward, terminated, truncated, info = env.step(action)
        # The target's standard deviation is sqrt(2^2 + 1); both it and the baseline are estimated from draws.
        assert info["gain"] == pytest.approx(-2 * values[0] * sets[0] / np.sqrt(5), abs=0.1)
        assert (info["reward_optimization"], info["reward_parent"]) == (info["gain"], sets[0])
        raw = [info[f"reward_{name}"] for name in env.unwrapped.environment.arena.channels]
        assert reward == pytest.approx(raw / hyper.units @ hyper.weights, abs=1e-4)
        assert (terminated, truncated) == (trial == TRIALS - 1, False)
    assert env.step(0)[1:3] == (0, True)
    with pytest.raises(InputError, match="from 0 to 47"):
        env.step(48)


def test_reset_and_step_trace_under_jit_and_vmap(env):
    pure = env.unwrapped.environment

    @jax.jit
    @jax.vmap
    def first_trial(key, action):
        return pure.step(pure.reset(key)[0], action)[1]

    shapes = first_trial.eval_shape(jax.random.split(jax.random.key(0), 3), np.arange(3))
    assert (shapes.reward.shape, shapes.observation.mean.shape) == ((3,), (3, pure.actions))


@pytest.mark.slow
def test_a_batch_under_vmap_is_its_campaigns_one_by_one(env):
    pure, keys, actions = (
        env.unwrapped.environment,
        jax.random.split(jax.random.key(0), 3),
        np.int32([3, 40, 48]),
    )
    states = [pure.reset(key)[0] for key in keys]
    stacked = jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *states)
    together = jax.jit(jax.vmap(pure.step))(stacked, actions)[1]
    for at in range(2):
        alone = pure.step(states[at], actions[at])[1]
        assert_allclose(together.reward[at], alone.reward, atol=1e-3)
        assert_allclose(together.observation.edges[at], alone.observation.edges, atol=1e-3)
    assert np.isnan(together.reward[2]), "there is no candidate 48"


def test_the_ppo_of_stable_baselines3_learns(env):
    ppo = pytest.importorskip("stable_baselines3").PPO
    seen = FilterObservation(env, ["mean", "context"])
    settings = {"n_steps": 256, "batch_size": 256, "learning_rate": 0.01, "gamma": 0}
    model = ppo("MultiInputPolicy", seen, policy_kwargs={"net_arch": []}, seed=0, device="cpu", **settings)

    def gains():
        """The mean true gain of the trials, in each of the same 40 campaigns."""
        found = np.zeros((40, TRIALS))
        for seed, trial in np.ndindex(found.shape):
            if trial == 0:
                observation = seen.reset(seed=10_000 + seed)[0]
            observation, *_, info = seen.step(model.predict(observation)[0])
            found[seed, trial] = info["gain"]
        return found.mean(1)

    before = gains()
    model.learn(1024)
    rise = gains() - before
    assert rise.mean() > 4 * rise.std(ddof=1) / np.sqrt(len(rise))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"trails": 3}, "Did you mean 'trials'"), ({"variables": 2}, "3 to 30"), ({"loop": "served"}, "served")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_environment(**settings)
