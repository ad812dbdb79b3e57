"""Config files and flags."""

from dataclasses import replace

import pytest

from cbo_cli.commands.training_options import HELP
from cbo_cli.training.config_file import Recipe, config_to_toml, configure, settings_of
from core.errors import InputError
from core.learning.config import Safeguards, TrainConfig
from core.rewards.weights import Weights
from core.systems.builtin import BUILTIN


def from_text(tmp_path, text, base=None, **flags):
    path = tmp_path / "settings.toml"
    path.write_text(text)
    return configure(base or Recipe(), {"config": path, **flags})


def test_every_setting_has_a_flag():
    assert {"system", *HELP} == set(settings_of(Recipe()))


def test_flags_beat_the_file_which_beats_the_base(tmp_path):
    base = TrainConfig(steps=1, passes=1, trials=1)
    text = 'steps = 2\npasses = 2\nentropy = 1\nrollback = true\nsystem = "toy"\n[weights]\nparent = 2'
    recipe = from_text(tmp_path, text, Recipe(base), steps=3, passes=None, weights="structure=3")
    weights = Weights(structure=3, parent=2)
    assert recipe.config == replace(base, steps=3, passes=2, entropy=1.0, weights=weights)
    assert (recipe.systems, recipe.safeguards.rollback) == ((BUILTIN["toy"],), True)


def test_a_written_config_reads_back_equal(tmp_path):
    config = configure(Recipe(), {"algorithm": "ppo", "learning_rate": 1 / 3, "weights": "parent=0"}).config
    safeguards = Safeguards(7, rollback=True)
    assert from_text(tmp_path, config_to_toml(config, safeguards)) == Recipe(config, (), safeguards)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("stepz = 3", "Did you mean 'steps'"),
        ("steps = 2.5", "`steps` must be a whole number"),
        ("steps = true", "`steps` must be a whole number"),
        ('learning_rate = "fast"', "`learning_rate` must be a number"),
        ("rollback = 1", "true or false"),
        ("weights = 1", "[weights]"),
        ("[weights]\nspeed = 1", "[weights]: Unknown reward component 'speed'"),
        ("[weights]\nparent = -1", "weight of parent"),
        ("system = [1]", "`system`"),
        ("version = 2", "Upgrade cbo"),
        ("steps = ", "Not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_by_name(text, named, tmp_path):
    with pytest.raises(InputError, match=r"settings\.toml") as caught:
        from_text(tmp_path, text)
    assert named in str(caught.value)
