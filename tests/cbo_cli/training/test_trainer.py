"""A NaN ends the run or rolls it back, and every algorithm passes through a checkpoint unchanged."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from cbo_cli.storage import checkpoint_file
from cbo_cli.storage.checkpoint_file import params_of, read_checkpoint
from cbo_cli.training import trainer
from cbo_cli.training.config_file import Recipe
from core.learning import engine
from core.learning.algorithms import ALGORITHMS
from tests.support.cli import cbo, cbo_json
from tests.support.learning import same_leaves, small, small_course, trained
from tests.support.runs import metrics_of, train_arguments

VARIANTS = {name: {"algorithm": name} for name in ALGORITHMS} | {
    "campaigns": {"groups": "campaigns"},
    "adaptive groups": {"adaptive_groups": True, "learning_rate": 0.01},
    "learned weights": {"learn_weights": True, "review_every": 2},
    "power schedule": {"algorithm": "grpo_weighted_add", "diversity_schedule": "linear"},
}


def kept_step(folder):
    checkpoint = read_checkpoint(folder)
    assert all(np.isfinite(array).all() for name, array in checkpoint.arrays.items() if "learner" in name)
    return checkpoint.header.step


def test_a_nan_reward_is_named_and_never_reaches_the_checkpoint(interrupted, monkeypatch):
    course_of = Recipe.course

    def with_nan_gains(recipe):
        course = course_of(recipe)
        (lesson,) = course.lessons
        bank = lesson.bank._replace(spread=lesson.bank.spread * np.nan)
        return replace(course, lessons=(replace(lesson, bank=bank),))

    monkeypatch.setattr(Recipe, "course", with_nan_gains)
    result = cbo(*train_arguments(interrupted, "--resume"))
    assert result.code == 1
    assert "At step 4, the optimization reward was nan" in result.stderr
    assert kept_step(interrupted) == len(metrics_of(interrupted)) == 3


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("passes", [1, 2])
def test_a_rate_that_overflows_ends_the_run(passes, tmp_path):
    flags = ("--learning-rate", "1e39", "--steps", 1, "--passes", passes, "--schedule", "constant")
    result = cbo(*train_arguments(tmp_path / "run", *flags))
    assert result.code == 1
    assert f"At step 1, the {'update' if passes == 1 else 'loss'}" in result.stderr
    assert kept_step(tmp_path / "run") == 0


def test_rollbacks_are_bounded_even_across_resumes(tmp_path):
    arguments = train_arguments(tmp_path / "run", "--learning-rate", "1e36", "--rollback", "--json")
    for result in (cbo(*arguments), cbo(*arguments, "--resume")):
        assert result.code == 1
        assert "3 rollbacks did not help" in result.json["error"]
        assert [warning[:10] for warning in result.json["warnings"]] == [f"Rollback {n}" for n in (1, 2, 3)]


def test_a_rollback_goes_on_from_the_checkpoint_at_a_tenth_of_the_rate(interrupted, unbroken, monkeypatch):
    step, calls = engine.step, iter(range(4, 1000))

    def nan_in_step_five(plan, hyper, bank, carry):
        if next(calls) == 5:
            carry = carry._replace(
                learner=carry.learner._replace(params=jax.tree.map(nan, carry.learner.params))
            )
        return step(plan, hyper, bank, carry)

    def nan(array):
        return np.full_like(array, np.nan)

    monkeypatch.setattr(engine, "step", nan_in_step_five)
    document = cbo_json(*train_arguments(interrupted, "--resume", "--rollback"))
    assert document["rollbacks"] == 1
    assert "returned to step 3" in document["warnings"][0]
    rows, usual = metrics_of(interrupted), metrics_of(unbroken[0])
    assert rows[:3] == usual[:3]
    assert [row["learning_rate"] for row in rows[3:]] == pytest.approx(
        [r["learning_rate"] / 10 for r in usual[3:]]
    )


def test_running_out_of_device_memory_is_explained(interrupted, monkeypatch):
    monkeypatch.setattr(engine, "step", lambda *_: jax.numpy.ones((2**25, 2**25)).block_until_ready())
    result = cbo(*train_arguments(interrupted, "--resume"))
    assert result.code == 1
    assert "Lower --batch-size" in result.stderr


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_six_steps_equal_three_a_checkpoint_and_three_more(changes):
    config = small(**changes)
    halfway, _, _ = trained(config, 3)
    unbroken, expected, _ = trained(config, 3, halfway)
    saved = checkpoint_file.encode(trainer.snapshot(Recipe(config), trainer.Progress(halfway)))
    checkpoint = checkpoint_file.decode(saved, "The checkpoint")
    resumed, rows, _ = trained(config, 3, trainer.restore(Recipe(config), small_course(), checkpoint).state)
    assert rows == expected
    assert same_leaves(resumed, unbroken)
    assert same_leaves(params_of(checkpoint), halfway.carry.learner.params)
    assert not same_leaves(halfway.carry.learner.params, unbroken.carry.learner.params)
