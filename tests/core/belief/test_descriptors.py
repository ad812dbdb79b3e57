"""Descriptors of labels, where it is known which of them matter."""

from dataclasses import replace

import numpy as np
import pytest

from core.advice.forecast import assess
from core.belief.posterior import believe
from core.campaign.state import Campaign
from core.policy.policies import RULES
from core.problem import Descriptors, Knob, Problem
from tests.support.beliefs import history_of

LABELS = tuple(f"ligand {number}" for number in range(60))
TRIED = 24
SHAPES = {"line": lambda u: u, "peak": lambda u: 2.5 * np.exp(-(u**2))}


def screen(seed, shape="line", columns=30, useless=False, designed=True):
    """Two runs of each of the first labels, whose effects follow column 7 of their descriptors."""
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(len(LABELS), columns))
    effects = SHAPES[shape](values[:, 7]) + 0.15 * generator.normal(size=len(LABELS))
    values = (generator.permutation(values) if useless else values) * np.geomspace(1e-3, 1e4, columns)
    table = Descriptors("L", LABELS, tuple(f"d{at}" for at in range(columns)), values)
    knobs = Knob("L", choices=LABELS), Knob("T", -1, 1)
    labels, heat = generator.permutation(np.arange(2 * TRIED) // 2), generator.uniform(-1, 1, 2 * TRIED)
    log = {"L": labels, "T": heat, "Y": effects[labels] + 0.5 * heat + 0.1 * generator.normal(size=len(heat))}
    problem = Problem("Y", "maximize", knobs, designed=designed, descriptors=(table,))
    return problem, history_of(log, {"L": True, "T": True}, {"L": LABELS}), effects


def on_untried(problem, history, effects):
    options = assess(believe(problem, history, 0), [{"L": label, "T": 0} for label in LABELS[TRIED:]])
    means, lows, highs = np.array([(one.target.mean, *one.target.interval) for one in options]).T
    truth = effects[TRIED:]
    return np.sqrt(np.mean((means - truth) ** 2)), np.mean((lows <= truth) & (truth <= highs))


def gain(seeds=range(3), **options):
    screens = [screen(seed, **options) for seed in seeds]
    error, held = np.mean([on_untried(*one) for one in screens], 0)
    return error / np.mean(
        [on_untried(replace(one[0], descriptors=()), *one[1:])[0] for one in screens]
    ), held


@pytest.mark.parametrize(
    "options",
    [{}, {"shape": "peak"}, {"columns": 1000}, {"designed": False}],
    ids=lambda options: str(options),
)
def test_an_untried_label_is_forecast_from_those_like_it(options):
    share, held = gain(**options)
    assert share < 0.6
    assert held > 0.8


@pytest.mark.parametrize("columns", [10, 1000])
def test_useless_descriptors_do_no_harm(columns):
    share, held = gain(useless=True, columns=columns)
    assert share < 1.1
    assert held > 0.8


@pytest.mark.parametrize(("useless", "named"), [(False, ["d7"]), (True, [])])
def test_the_explanation_names_the_descriptor_that_matters_and_no_other(useless, named):
    problem, history, _ = screen(4, useless=useless)
    found = Campaign(problem, history, RULES["greedy"]).explain().descriptors["L"]
    assert [one.name for one in found] == named
    assert all(one.correlation.interval[0] > 0.8 for one in found)


def test_a_new_context_follows_the_contexts_that_its_descriptors_resemble():
    generator, labels = np.random.default_rng(0), tuple("abcdefgh")
    sizes = np.array([-1.2, -1.0, -0.8, 0.8, 1.0, 1.2, -1.1, 1.1])
    owners, heat = generator.integers(6, size=90), generator.uniform(-1, 1, 90)
    results = -((heat - sizes[owners] / 2) ** 2) + 0.05 * generator.normal(size=90)
    history = history_of({"S": owners, "T": heat, "Y": results}, {"T": True}, {"S": labels[:6]})
    table = Descriptors("S", labels, ("size",), sizes[:, None])
    problem = Problem(
        "Y", "maximize", (Knob("T", -1, 1),), designed=True, context=("S",), descriptors=(table,)
    )
    for label, size in zip(labels[6:], sizes[6:], strict=True):
        best = Campaign(problem, history, RULES["greedy"], context={"S": label}).recommend().options[0]
        assert best.setting["T"] == pytest.approx(size / 2, abs=0.25)
