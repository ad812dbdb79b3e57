"""The defaults that an algorithm brings, and the settings that are refused."""

import re

import pytest

from cbo_cli.training.gate_options import gate_recipe
from core.errors import InputError
from core.learning.algorithms import ALGORITHMS
from core.learning.config import TrainConfig
from core.learning.presets import configure
from core.learning.training import plan_of
from tests.support.cli import cbo
from tests.support.training import tiny_course


def test_the_usual_settings():
    usual = TrainConfig()
    assert (usual.group_size, usual.clip, usual.entropy, usual.learning_rate) == (64, 0.2, 0.2, 2e-3)
    assert (usual.discount, usual.gae_lambda, usual.dpo_beta) == (0.99, 0.95, 0.1)
    assert (usual.diversity_power, usual.classifier, usual.population) == (0.7, "local", 4)
    assert configure(usual, {"algorithm": "grpo"}) == usual


@pytest.mark.parametrize(
    ("changes", "passes"),
    [({"algorithm": "ppo"}, 4), ({"algorithm": "reinforce"}, 1), ({"groups": "campaigns"}, 2)],
)
def test_whole_campaigns_come_in_affordable_numbers(changes, passes):
    config = configure(TrainConfig(passes=2), changes)
    assert (config.groups, config.group_size * config.batch_size, config.passes) == ("campaigns", 32, passes)


def test_what_the_user_gives_beats_the_algorithms_defaults():
    config = configure(TrainConfig(), {"algorithm": "ppo", "group_size": 64, "passes": 2})
    assert (config.group_size, config.batch_size, config.passes) == (64, 8, 2)
    assert configure(config, {"algorithm": "ppo"}) == config


def test_an_algorithms_defaults_leave_with_it():
    dpo = configure(TrainConfig(), {"algorithm": "dpo", "dpo_beta": 0.5})
    assert dpo.entropy == 0
    assert configure(dpo, {"algorithm": "grpo"}) == TrainConfig()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--group-size 1", "--group-size"),
        ("--algorithm sarsa", ", ".join(ALGORITHMS)),
        ("--algorithm ppo --groups interventions", "--groups"),
        ("--algorithm dpo --groups campaigns", "--groups"),
        ("--algorithm ppo --advantage gdpo", "--advantage"),
        ("--classifier llm", "grpo_weighted_add"),
        ("--algorithm grpo_weighted_add --classifier psychic", "local, llm, off"),
        ("--algorithm grpo_weighted_add --diversity-power nan", "--diversity-power"),
        ("--algorithm grpo_population --population 5", "multiple"),
        ("--algorithm grpo_population --population 1", "--population"),
        ("--adaptive-groups --smallest-group 65", "--smallest-group"),
        ("--algorithm dpo --dpo-beta 0", "--dpo-beta"),
    ],
)
def test_a_bad_setting_is_refused_before_any_work(tmp_path, flags, named):
    result = cbo("train", "--out", tmp_path / "run", *flags.split())
    assert result.code == 2
    assert named in result.stderr
    assert not any(tmp_path.iterdir())


def test_the_gates_give_a_slow_learner_more_steps_unless_told_how_many():
    cases = (
        {"algorithm": "ppo"},
        {"algorithm": "reinforce"},
        {"network": "attention"},
        {"algorithm": "reinforce", "steps": 7},
    )
    base = TrainConfig(steps=50, network="basic")
    assert [gate_recipe(base, flags).config.steps for flags in cases] == [50, 100, 150, 7]


def test_a_config_made_by_hand_is_checked_too():
    with pytest.raises(InputError, match=re.escape("(--groups) to campaigns")):
        plan_of(TrainConfig(algorithm="ppo"), tiny_course())
