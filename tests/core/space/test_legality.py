"""Whatever the problem, every setting that a campaign offers is one that the problem allows."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.campaign.ask import ask
from core.campaign.recommend import recommend
from core.policy.policies import RULES
from core.problem import Knob, Mixture, Problem
from core.space.sampling import random_points
from core.space.snapping import setting_of, snap
from tests.support.beliefs import belief_of
from tests.support.properties import seeded

LABELS = ("water", "ethanol", "acetone")
SEEDS = st.integers(0, 2**32)


def random_knob(generator, name):
    cost = float(generator.choice([0, 0.1, 1, 2.5]))
    low = float(generator.normal() * 10.0 ** generator.integers(-5, 7))
    shapes = [
        {"low": low, "high": low + abs(low) * float(10 ** generator.uniform(-3, 2))},
        {"low": low, "high": low + float(generator.choice([1, 4.5, 1e4])), "integer": True},
        {"choices": (0.5, -2, 30)[: generator.integers(1, 4)]},
        {"choices": LABELS[: generator.integers(1, 4)]},
    ]
    return Knob(name, cost=cost, **shapes[generator.integers(len(shapes))])


def random_mixture(generator):
    """Parts of which none, some or all are whole numbers, and a total that they can reach."""
    whole = generator.random(generator.integers(2, 5)) < generator.choice([0, 0.5, 1])
    low = generator.choice([0, 0, 0.3, 2], len(whole))
    high = low + np.where(
        whole, generator.choice([2, 10, 100], len(whole)), generator.choice([0.2, 1, 40], len(whole))
    )
    parts = [
        Knob(f"M{at}", *bounds)
        for at, bounds in enumerate(zip(low.tolist(), high.tolist(), whole.tolist(), strict=True))
    ]
    return parts, Mixture(
        tuple(part.name for part in parts), sum(random_value(generator, part) for part in parts)
    )


def random_value(generator, knob):
    if knob.choices:
        return knob.choices[generator.integers(len(knob.choices))]
    if knob.integer:
        return int(generator.integers(math.ceil(knob.low), math.floor(knob.high) + 1))
    return float(generator.uniform(knob.low, knob.high))


@st.composite
def problems(draw):
    """Each has a continuous knob, so that distinct settings never run out."""
    generator = np.random.default_rng(draw(SEEDS))
    knobs = [
        Knob("X", 0.0001, 0.2),
        *(random_knob(generator, f"K{at}") for at in range(generator.integers(4))),
    ]
    parts, mixture = random_mixture(generator) if generator.random() < 0.6 else ([], None)
    designed = bool(generator.random() < 0.3)
    most = None if designed else max(len(parts), int(generator.integers(1, 6)))
    goal = str(generator.choice(["minimize", "maximize"]))
    return Problem("Y", goal, (*knobs, *parts), most, designed, mixtures=(mixture,) if parts else ())


def random_belief(problem, rows, seed, **options):
    generator, columns = np.random.default_rng(seed), {}
    for knob in problem.knobs:
        values = [random_value(generator, knob) for _ in range(rows)]
        columns[knob.name] = np.array([LABELS.index(v) if knob.categorical else v for v in values], float)
    columns["Y"] = sum(generator.normal() * (c > np.median(c)) for c in columns.values()) if rows else []
    was_set = {name: problem.designed or generator.random(rows) < 0.2 for name in problem.knob_names}
    levels = {knob.name: LABELS for knob in problem.knobs if knob.categorical}
    return belief_of(problem, columns, seed, was_set=was_set, levels=levels, **options)


def assert_allowed(problem, setting):
    assert len(setting) == len(problem.knobs) if problem.designed else len(setting) <= problem.set_size
    for name, value in setting.items():
        knob = problem.knob(name)
        assert value in knob.choices if knob.choices else knob.low <= value <= knob.high
        assert type(value) is int if knob.integer else type(value) in (int, float, str)
    for mixture in problem.mixtures:
        if any(name in setting for name in mixture.knobs):
            assert math.fsum(setting[name] for name in mixture.knobs) == pytest.approx(
                mixture.total, rel=1e-9
            )


@seeded(60)
@given(problems(), SEEDS)
def test_any_point_snaps_to_an_allowed_setting(problem, seed):
    belief, generator = random_belief(problem, 0, seed), np.random.default_rng(seed)
    space = belief.space
    drawn = random_points(space, 12, generator)
    for point in np.vstack([drawn, snap(space, drawn + generator.normal(size=drawn.shape))]):
        setting = setting_of(space, point)
        assert setting
        assert_allowed(problem, setting)
        assert space.encoding.points([setting])[0] == pytest.approx(point, abs=0.03, nan_ok=True)


@seeded(25)
@given(
    problems(), st.sampled_from([0, 3, 25]), st.sampled_from(sorted(RULES)), st.sampled_from([1, 5]), SEEDS
)
def test_suggestions_and_recommendations_are_allowed(problem, rows, rule, batch, seed):
    belief = random_belief(problem, rows, seed)
    first = [option.setting for option in ask(belief, RULES[rule], seed, batch=batch + 1).options]
    assert len(set(first)) == batch + 1

    belief = random_belief(problem, rows, seed, pending=first[1:], failed=first[:1])
    budget = sum(knob.cost for knob in problem.knobs) * (1 + seed % 2) if seed % 3 else None
    answer = ask(belief, RULES[rule], seed, batch=batch, budget=budget)
    second = [option.setting for option in answer.options]
    assert len({*first[1:], *second}) == batch + len(second)
    assert first[0] not in second or any("repeats" in warning for warning in answer.warnings)
    assert all(first + second)
    assert sum(map(problem.cost, second)) <= (budget or math.inf) + 1e-9
    assert (len(second) < batch) == any("budget" in warning for warning in answer.warnings)
    assert len(second) == batch or (budget and second)

    (best,) = recommend(belief, seed).options
    for setting in (*first, *second, best.setting):
        assert_allowed(problem, setting)
    for option in (*answer.options, best):
        low, high = option.target.interval
        assert low <= option.target.mean <= high if rows else np.isnan([low, option.target.mean, high]).all()
        assert option.cost == problem.cost(option.setting)
        assert option.reason


PLATES = {
    "continuous": Problem("Y", "maximize", (Knob("X", 0, 1),), designed=True),
    "mostly labels": Problem(
        "Y",
        "maximize",
        (Knob("X", 0, 1), *(Knob(f"K{at}", choices=LABELS[:2]) for at in range(6))),
        max_set_size=1,
    ),
    # 24 * 23 / 2 = 276 settings, hidden in a grid of 23 ** 3.
    "whole-number mixture": Problem(
        "Y",
        "maximize",
        tuple(Knob(name, 0, 22, integer=True) for name in "ABC"),
        designed=True,
        mixtures=(Mixture(("A", "B", "C"), 22),),
    ),
}


@pytest.mark.parametrize(
    ("plate", "batch"), [("continuous", 96), ("mostly labels", 128), ("whole-number mixture", 256)]
)
def test_a_large_batch_is_filled_with_distinct_settings(plate, batch):
    problem = PLATES[plate]
    settings = [
        option.setting for option in ask(random_belief(problem, 12, 0), RULES["ucb"], 0, batch=batch).options
    ]
    assert len(set(settings)) == batch
    for setting in settings:
        assert_allowed(problem, setting)
