"""Every algorithm and option goes through a checkpoint file without a trace."""

import pytest

from cbo_cli.storage import checkpoint_file
from cbo_cli.storage.checkpoint_file import params_of
from cbo_cli.training import trainer as snapshots
from cbo_cli.training.config_file import Recipe
from core.learning.algorithms import ALGORITHMS
from tests.support.learning import same_leaves, small, small_course, trained

VARIANTS = {name: {"algorithm": name} for name in ALGORITHMS} | {
    "campaigns": {"groups": "campaigns"},
    "adaptive groups": {"adaptive_groups": True, "learning_rate": 0.01},
    "learned weights": {"learn_weights": True, "review_every": 2},
    "power schedule": {"algorithm": "grpo_weighted_add", "diversity_schedule": "linear"},
}


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_six_steps_equal_three_a_checkpoint_and_three_more(changes):
    config = small(**changes)
    halfway, _, _ = trained(config, 3)
    unbroken, expected, _ = trained(config, 3, halfway)
    saved = checkpoint_file.encode(snapshots.snapshot(Recipe(config), snapshots.Progress(halfway)))
    checkpoint = checkpoint_file.decode(saved, "The checkpoint")
    resumed, rows, _ = trained(config, 3, snapshots.restore(Recipe(config), small_course(), checkpoint).state)
    assert rows == expected
    assert same_leaves(resumed, unbroken)
    assert same_leaves(params_of(checkpoint), halfway.carry.learner.params)
    assert not same_leaves(halfway.carry.learner.params, unbroken.carry.learner.params)
