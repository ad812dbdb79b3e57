from itertools import product

import numpy as np
import pytest
from pyrsistent import pmap

from tests.support.measured_tables import task
from validation.regret.tables.replay import Replay
from validation.regret.tables.scores import TableResult, hypervolume, missed


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_the_hypervolume_counts_the_dominated_cells(objectives):
    cells = np.array(list(product(range(5), repeat=objectives)))
    for points in np.random.default_rng(0).integers(0, 6, (20, 7, objectives)):
        assert hypervolume(points) == (cells[:, None] < points).all(-1).any(-1).sum()


def test_the_hypervolume_missed_starts_from_the_worst_values_and_ignores_units():
    merits = np.zeros((40, 2))
    merits[[0, 6, 39]] = (1, 4), (2, 2), (4, 1)  # Areas: 4 alone, 6 with the second, 8 with all.
    assert missed(merits * (3, 0.1) - 7, range(30), range(6, 31, 2)) == pytest.approx([0.5] + [0.25] * 12)


def test_regret_is_the_share_between_the_median_and_the_best():
    toy = task()
    losses = np.array([row["loss"] for row in toy.deal(0)[0]])
    worst_first = np.argsort(-losses).tolist()
    tried = [*worst_first[:12], worst_first[-1], *worst_first[12:29]]  # The best comes in the fourth batch.
    result = TableResult(toy, (0,), pmap({"m": (Replay(tuple(tried), (1.0, 3.0)),)}))
    early = np.sort(losses)[[-8, -10, -12]] / np.median(losses)  # The least loss is 0.
    assert result.metric("m", "during") == pytest.approx([early.sum() / 12])
    assert (result.metric("m", "final"), result.metric("m", "seconds")) == (0, 2)


def test_after_a_bad_guess_the_recommendation_is_scored_and_not_the_best_row_tried():
    toy = task("bad-guess")
    losses = np.array([row["loss"] for row in toy.deal(0)[0]])
    best_first = np.argsort(losses).tolist()
    result = TableResult(toy, (0,), pmap({"m": (Replay(tuple(best_first[:40]), (1.0,), best_first[50]),)}))
    assert result.metric("m", "during") == 0
    assert result.metric("m", "final") == pytest.approx([np.sort(losses)[50] / np.median(losses)])
