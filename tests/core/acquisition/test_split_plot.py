"""Batches with hard-to-change knobs, against trying every choice of the shared values."""

from itertools import combinations, product

import numpy as np
import pytest

from core.acquisition.split_plot import roomiest
from core.campaign.ask import ask
from core.campaign.state import Campaign
from core.errors import InputError
from core.history import empty_history
from core.policy.policies import RULES
from core.problem import Candidates, Knob, Problem
from tests.support.beliefs import history_of
from tests.support.known_beliefs import believe_with
from tests.support.rules import exact_fit

GREEDY = RULES["greedy"]


def knowing(problem, result, rows):
    columns = dict(zip(problem.knob_names, rows.T, strict=True)) | {"y": result(*rows.T)}
    history = history_of(columns, dict.fromkeys(problem.knob_names, True))
    return believe_with(exact_fit(lambda *x: [result(*x)]), problem, history)


def most_rows(rows, limits):
    choices = [combinations(range(6), limit) for limit in limits]
    return max(
        np.all([np.isin(x, held) | np.isnan(x) for x, held in zip(rows.T, choice, strict=True)], 0).sum()
        for choice in product(*choices)
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_roomiest_values_are_those_of_brute_force(seed):
    generator = np.random.default_rng(seed)
    limits = generator.integers(1, 3, 1 + seed % 3).tolist()
    rows = 1.0 * generator.integers(0, 6, (40, len(limits)))
    rows[generator.random(rows.shape) < 0.1] = np.nan
    taken = rows[roomiest(rows, limits, 99, 1.0 * generator.integers(0, 6, (2, len(limits))))]
    assert len(taken) == most_rows(rows, limits)
    assert all(len(set(x[~np.isnan(x)])) <= limit for x, limit in zip(taken.T, limits, strict=True))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("started", [False, True])
def test_the_largest_batch_that_exists_is_found(seed, started):
    generator = np.random.default_rng(seed)
    limits = [1 + seed % 2, 2]
    rows = 1.0 * generator.permutation([*product(range(4), range(6), range(4))])[:36]
    knobs = tuple(Knob(name, 0, 5, per_batch=n) for name, n in zip("abc", [*limits, None], strict=True))
    candidates = Candidates.of([dict(zip("abc", row, strict=True)) for row in rows.tolist()])
    problem = Problem("y", "maximize", knobs, designed=True, candidates=candidates)

    def batch(size):
        if started:
            return ask(knowing(problem, lambda a, b, c: a - b + c, rows[:8]), GREEDY, seed, batch=size)
        return Campaign(problem, empty_history(problem, "abcy"), GREEDY, seed).ask(size)

    most = int(most_rows(rows[:, :2], limits))
    settings = {option.setting for option in batch(most).options}
    assert len(settings) == most
    assert all(len({s[name] for s in settings}) <= n for name, n in zip("ab", limits, strict=True))
    with pytest.raises(InputError, match=f"allow {most} that"):
        batch(most + 1)


@pytest.mark.parametrize("seed", range(4))
def test_a_plate_moves_to_a_temperature_that_is_better_only_with_other_settings(seed):
    def result(a, b, c, t):
        """A broad hill at t = 3, and a higher but narrow one at t = 4."""
        broad = 5 - 0.05 * ((a - 2) ** 2 + (b - 2) ** 2 + (c - 2) ** 2) - 3 * np.abs(t - 3)
        narrow = 8 - np.abs(a - 8) - np.abs(b - 7) - np.abs(c - 8) - 9 * np.abs(t - 4)
        return np.maximum(broad, narrow)

    knobs = (*(Knob(name, 0, 9, integer=True) for name in "abc"), Knob("t", 0, 6, integer=True, per_batch=1))
    rows = 1.0 * np.random.default_rng(seed).integers(0, 7, (24, 4))
    belief = knowing(Problem("y", "maximize", knobs, designed=True), result, rows)
    settings = [option.setting for option in ask(belief, GREEDY, seed, batch=3).options]
    assert settings[0] == {"a": 8, "b": 7, "c": 8, "t": 4} and {s["t"] for s in settings} == {4}
