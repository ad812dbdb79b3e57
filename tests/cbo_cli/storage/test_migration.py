"""Bringing the checkpoints of earlier releases up to date. tests/released opens real ones."""

import numpy as np
import pytest

from cbo_cli.storage.migration import migrate
from core.simulation import SIMULATOR_VERSION

ARRAYS = {"carry/learner/params/head/w": np.ones(2), "carry/running/left": np.zeros(8)}


@pytest.mark.parametrize(("config", "expected"), [({}, 1), ({"edition": 1}, 1), ({"edition": 2}, 2)])
def test_a_file_of_version_1_takes_its_input_format_and_simulator_from_its_edition(config, expected):
    header, _ = migrate(1, {"config": config}, ARRAYS)
    assert (header["input_format"], header["simulator_version"]) == (expected, expected)


@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_only_the_campaigns_of_another_simulator_are_dropped(offset):
    stored = {"input_format": 1, "simulator_version": SIMULATOR_VERSION + offset}
    header, arrays = migrate(2, stored, ARRAYS)
    assert header == stored
    assert "carry/learner/params/head/w" in arrays
    assert ("carry/running/left" in arrays) == (offset == 0)
