"""Several objectives, and a value to match, with a fitted model."""

from functools import partial
from itertools import product

import numpy as np
import pytest

from cbo_cli.storage.stored_policies import load_policy
from core.campaign.ask import ask
from core.campaign.pareto import pareto
from core.campaign.recommend import recommend
from core.errors import InputError
from core.policy.policies import RULES
from core.problem import Knob, Objective, Problem
from tests.support.beliefs import belief_of, normals

KNOBS = tuple(Knob(name, 0, 1) for name in "abc")


def fitted(seed, outputs, goal="maximize", rows=24, **options):
    """`outputs(a, b, c)` names y and then the objectives to minimise, over random rows."""
    knobs = dict(zip("abc", np.random.default_rng(seed).random((3, rows)), strict=True))
    columns = outputs(*knobs.values())
    others = tuple(Objective(name, "minimize") for name in list(columns)[1:])
    problem = Problem("y", goal, KNOBS, designed=True, objectives=others, **options)
    return belief_of(problem, knobs | columns, seed, was_set=dict.fromkeys(knobs, True))


@pytest.mark.parametrize("power", [0.6, 1, 2], ids=["concave", "straight", "convex"])
def test_a_batch_spreads_along_the_front(power):
    """A batch is placed on the expected front, so the log is long enough for that to be near the true one."""

    def outputs(seed, a, b, c):
        off, noise = (b - 0.3) ** 2 + (c - 0.7) ** 2, 0.01 * normals(seed, 2, 36)
        warp = (1 - a) ** power * (1 + 2 * off) + 0.1
        return {"y": 2 - a - 2 * a * off + noise[0], "warp": np.abs(warp + noise[1])}

    beliefs, inner = [fitted(seed, partial(outputs, seed), rows=36) for seed in range(3)], []
    for belief, policy in product(beliefs, (load_policy("pretrained"), RULES["ucb"])):
        a = np.array([option.setting["a"] for option in ask(belief, policy, 0, batch=6).options])
        along = (a + 1 - (1 - a) ** power) / 2  # from 0 at one end of the true front to 1 at the other
        assert np.diff([0, *np.sort(along), 1]).max() < 0.5
        inner.append((np.abs(along - 0.5) < 0.45).sum())
    assert min(inner) >= 2 and np.mean(inner) >= 3  # Half of the runs lie away from both ends.


def test_an_objective_that_never_varied_makes_no_front():
    belief = fitted(0, lambda a, b, c: {"y": b - (a - 0.6) ** 2 + 0.01 * c, "defects": 0 * a})
    (option,) = pareto(belief, 0).options
    assert option.setting["a"] == pytest.approx(0.6, abs=0.15) and "defects" not in option.reason
    assert any("defects is 0 in all 24 rows" in warning for warning in recommend(belief, 0).warnings)


@pytest.mark.parametrize(("value", "cautioned"), [(800, True), (550, False)])
def test_a_value_out_of_reach_gets_a_caution(value, cautioned):
    belief = fitted(0, lambda a, *_: {"y": 450 + 170 * a + 5 * normals(0, 1, 24)[0]}, "match", value=value)
    assert any("out of reach" in warning for warning in recommend(belief, 0).warnings) == cautioned


def test_there_may_be_twelve_objectives():
    others = tuple(Objective(f"o{at}", "minimize") for at in range(12))
    assert len(Problem("y", "maximize", KNOBS, objectives=others[1:]).goals) == 12
    with pytest.raises(InputError, match=r"13 objectives .* the most is 12"):
        Problem("y", "maximize", KNOBS, objectives=others)
