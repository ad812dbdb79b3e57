"""Which settings count as run, and which rows as those of the current context."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from core.acquisition.measured import rows_in_context, tried_of
from core.advice.reasons import record_of
from core.belief.posterior import QUICK, believe
from core.campaign.ask import ask
from core.policy.policies import RULES
from core.problem import Candidates, Knob, Problem
from tests.support.beliefs import history_of, normals
from tests.support.known_beliefs import believe_with
from tests.support.rules import exact_fit

GRID = [{"a": a, "b": b} for a, b in product((70, 80, 90, 100), (1, 2, 3, 4))]
STEPS = Problem(
    "y", "maximize", (Knob("a", 70, 100, step=10), Knob("b", choices=(1, 2, 3, 4))), designed=True
)
TABLE = replace(STEPS, knobs=(Knob("a", 70, 100), Knob("b", 1, 4)), candidates=Candidates.of(GRID))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("problem", [STEPS, TABLE])
def test_settings_as_weighed_count_as_the_planned_ones(problem, seed):
    generator = np.random.default_rng(seed)
    order = generator.permutation(len(GRID))
    logged = np.array([[*GRID[at].values()] for at in order]) * generator.uniform(0.994, 1.006, (16, 2))
    logged[0] = GRID[order[0]]["a"] + 3, GRID[order[0]]["b"]  # This one is another setting.
    (a, b), others = logged[:11].T, [dict(zip("ab", row, strict=True)) for row in logged[11:13].tolist()]
    history = history_of({"a": a, "b": b, "y": a + b}, {"a": True, "b": True}, None, others[:1], others[1:])
    belief = believe_with(exact_fit(lambda a, b: [a + b]), problem, history)
    points, tried = belief.space.encoding.points(GRID[at] for at in order), tried_of(belief)
    assert np.flatnonzero(tried.barred(points)).tolist() == [11]
    assert np.flatnonzero(tried.repeats(points)).tolist() == [*range(1, 11), 12]
    batch = {GRID.index(dict(option.setting)) for option in ask(belief, RULES["ucb"], 0, batch=4).options}
    assert batch == {*order[[0, 13, 14, 15]]}


def on_line(line, labelled):
    """Line 0 gives 20 more than line 1. The humidity differs in every run."""
    (a, humidity, noise), lines = normals(0, 3, 24), np.arange(24) % 2
    columns = {"a": a, "humidity": humidity, "line": lines, "y": a - 20 * lines + 0.3 * noise}
    problem = Problem("y", "maximize", (Knob("a", -3, 3),), designed=True, context=("humidity", "line"))
    history = history_of(columns, {"a": True}, {"line": ("0", "1")} if labelled else None)
    return believe(problem, history, 0, QUICK, context={"line": str(line) if labelled else line}), columns[
        "y"
    ]


@pytest.mark.parametrize("labelled", [False, True])
def test_the_record_to_beat_is_that_of_the_context(labelled):
    belief, y = on_line(1, labelled)
    assert rows_in_context(belief).tolist() == [*range(1, 24, 2)]
    assert record_of(belief).value == y[1::2].max()
    assert ask(belief, RULES["greedy"], 0).options[0].improvement > 0.3


def test_a_new_context_has_no_record():
    belief, _ = on_line(2, True)
    (option,) = ask(belief, lambda state: -state.mean, 0).options
    assert record_of(belief) is None and np.isnan(option.improvement)
    assert "the first in this context" in option.reason
