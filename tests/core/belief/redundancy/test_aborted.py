"""Which of a failed run's readings count."""

from dataclasses import replace

import numpy as np
import pytest

from core.belief.redundancy.settle import settle
from tests.support.beliefs import history_of, maximise_y

FAILED = np.arange(24) % 4 == 1


def kept(seed, spoil):
    """Whether each failed run's cost survives, when `spoil` gives what it reads for the true cost."""
    generator = np.random.default_rng(seed)
    a, b = generator.random((2, 24))
    cost = 10 + 3 * np.sin(4 * a) + 4 * b**2 + generator.normal(0, 0.2, 24)
    y = np.where(FAILED, np.nan, generator.normal(size=24))
    columns = {"a": a, "b": b, "cost": np.where(FAILED, spoil(cost), cost), "Y": y}
    history = history_of(columns, was_set={"a": True, "b": True})
    history = replace(history, failed_rows=frozenset(np.flatnonzero(FAILED).tolist()))
    settled = settle(maximise_y("a", "b", designed=True), history)
    survives = ~np.isnan(settled.history.values[:, history.names.index("cost")])
    assert survives[~FAILED].all() and bool(settled.cautions) != survives.all()
    return survives[FAILED]


@pytest.mark.parametrize("spoil", [lambda cost: cost, lambda cost: cost + 5])
def test_true_readings_count_and_so_do_high_ones(spoil):
    assert np.mean([kept(seed, spoil) for seed in range(30)]) >= 0.9


@pytest.mark.parametrize("spoil", [lambda cost: 0, lambda cost: -1, lambda cost: 0.7 * cost])
def test_placeholders_and_the_readings_of_a_run_that_broke_off_do_not(spoil):
    assert not np.any([kept(seed, spoil) for seed in range(10)])
