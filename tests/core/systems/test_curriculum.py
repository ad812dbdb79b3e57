from itertools import pairwise

import numpy as np
import pytest

from core.systems.families import CURRICULUM, FORMS, SHAPES, random_bank


def sizes_of(stage):
    return np.asarray(random_bank((0,), stage.family, 40, stage.padded).present).sum(1)


def test_the_stages_fill_the_run_and_never_get_smaller():
    assert len({stage.name for stage in CURRICULUM}) == len(CURRICULUM) > 1
    assert CURRICULUM[0].until > 0
    assert CURRICULUM[-1].until == 1
    for earlier, later in pairwise(CURRICULUM):
        assert earlier.until < later.until
        assert earlier.family.most <= later.family.most


@pytest.mark.parametrize("stage", CURRICULUM, ids=lambda stage: stage.name)
def test_a_stage_draws_systems_of_its_sizes(stage):
    sizes = sizes_of(stage)
    assert stage.family.fewest <= sizes.min() <= sizes.max() <= stage.family.most <= stage.padded


def test_it_runs_from_small_and_linear_to_every_family_with_twelve_variables_and_more():
    first, last = CURRICULUM[0], CURRICULUM[-1]
    assert sizes_of(first).max() <= 5
    assert first.family.forms == ("linear",)
    assert (sizes_of(last) >= 12).sum() >= 4
    assert (set(last.family.shapes), set(last.family.forms)) == (set(SHAPES), set(FORMS))
    assert last.family.confounded > 0
