"""Breaks that only training shows. `test_planted_bugs.py` has those that are found without it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from core.learning import engine, training
from core.rewards import components
from core.simulation import episodes
from tests.support.cli import cbo
from validation.gates import arms, rewards


@pytest.fixture(autouse=True)
def fewer_replicates(monkeypatch):
    """A break shows at once, so fewer replicates will do, and an intact engine passes with these (below)."""
    monkeypatch.setattr(rewards, "bench_of", partial(arms.bench_of, replicates=4))


@pytest.fixture
def sabotage(monkeypatch):
    """`monkeypatch.setattr`, with compiled code forgotten before the break and after it."""

    def patch(module, name, value):
        monkeypatch.setattr(module, name, value)
        # A break is in one half of the step, so the other comes from the cache on disk.
        monkeypatch.setattr(engine, "step", engine.step_in_halves)
        jax.clear_caches()

    yield patch
    monkeypatch.undo()
    jax.clear_caches()


def failures(*arguments):
    result = cbo(*arguments, "--json")
    failed = {check["name"] for check in result.json["checks"] if not check["passed"]}
    assert result.code == bool(failed)
    assert result.json["passed"] == (not failed)
    return failed


LEARNING = {"learns_variable", "learns_value", "learns_state"}


def test_an_intact_engine_passes_the_reduced_gate():
    assert not failures("validate-rewards", "--only", "optimization")
    assert not failures("validate-rewards", "--only", "final")


def test_training_alone_stops_paying_the_default_reward_for_a_known_optimum(monkeypatch):
    original = training.hyper_of
    monkeypatch.setattr(training, "hyper_of", lambda *given: original(*given)._replace(relative=np.True_))
    failed = failures("validate-rewards", "--only", "optimization", "--steps", 10)
    assert "optimum_stays_best_paid" in failed
    assert "optimization_pays_for_its_outcome" not in failed  # Outside training, the reward is intact.


@pytest.mark.slow
def test_state_zeroed(sabotage):
    original = episodes.state_of

    def zeroed(*given):
        state = original(*given)
        return jax.tree.map(jnp.zeros_like, state)._replace(present=state.present, fresh=state.fresh)

    sabotage(episodes, "state_of", zeroed)
    assert failures("sanity-check") >= LEARNING | {"states_nonzero", "states_follow_data"}


@pytest.mark.slow
def test_rewards_handed_to_the_wrong_actions(sabotage):
    original = episodes.score_pool

    def shifted(*given):
        rewards, gains = original(*given)
        return jnp.roll(rewards, 1, 0), gains

    sabotage(episodes, "score_pool", shifted)
    assert "batches_match_their_actions" in failures("sanity-check", "--steps", 1)


@pytest.mark.slow
def test_two_components_swapped(sabotage):
    original = episodes.component_rewards
    sabotage(episodes, "component_rewards", lambda *given: original(*given)[:, jnp.array([2, 1, 0, 3])])
    disabled = (f"--disable={name}" for name in ("structure", "exploration", "final"))
    failed = failures("validate-rewards", *disabled, "--steps", 1)
    assert failed >= {"optimization_pays_for_its_outcome", "parent_pays_for_its_outcome"}


@pytest.mark.slow
def test_a_constant_reward(sabotage):
    sabotage(components, "optimization", lambda gains, *_: jnp.full_like(gains, 0.35))
    failed = failures("validate-rewards", "--only", "optimization")
    assert failed >= {"optimization_exerts_pressure", "optimization_pays_for_its_outcome", "mix_improves"}


@pytest.mark.slow
def test_the_final_reward_with_its_sign_flipped(sabotage):
    original = components.final
    sabotage(components, "final", lambda *given: -original(*given))
    assert failures("validate-rewards", "--only", "final") == {"final_exerts_pressure"}
