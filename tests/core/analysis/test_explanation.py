"""Whole explanations of logs whose equations are known, and the paths and sentences in them."""

import math
from dataclasses import replace

import numpy as np
import pytest

from core.analysis.explanation import pathways, summary_of
from core.analysis.records import Effect, Pathway
from core.campaign.state import Campaign
from core.policy.policies import rule_named
from core.problem import Knob, Limit, Problem
from tests.support.beliefs import history_of, normals
from tests.support.rules import random_belief, random_problem

KNOBS = tuple(Knob(name, 0, 1) for name in "abc")
DESIGNED = Problem("y", "maximize", KNOBS, designed=True)


def explained(problem, columns, tolerance=None, **options):
    history = history_of(columns, was_set=dict.fromkeys(problem.always_set, True), **options)
    return Campaign(problem, history, rule_named("greedy")).explain(tolerance)


def uniforms(rows, seed=0):
    return dict(zip("abc", np.random.default_rng(seed).random((3, rows)), strict=True))


def test_a_designed_log_gives_the_effects_the_interaction_and_a_stop():
    x = uniforms(40)
    x["a"][:8], x["b"][:8] = np.tile(
        [[0, 0, 1, 1], [0, 1, 0, 1]], 2
    )  # An interaction is read at the corners.
    y = 100 + 4 * x["a"] - 2 * x["b"] + 6 * x["a"] * x["b"] + 0.1 * normals(0, 1, 40)[0]
    found = explained(DESIGNED, x | {"y": y}, tolerance=0.5)
    # The mean of 4 + 6 b is 7, and that of |6 a - 2| is 5/3.
    for name, size in {"a": 7, "b": 5 / 3, "c": 0}.items():
        assert found.effects[name].size == pytest.approx(size, rel=0.1, abs=0.05)
    assert found.effects["a"].summary == "a raises y."
    assert [(each.knobs, each.size) for each in found.interactions] == [
        (("a", "b"), pytest.approx(6, rel=0.1))
    ]
    assert found.stop


def test_pure_noise_has_no_effect_but_a_short_log_of_it_may_hide_one():
    found = explained(DESIGNED, uniforms(30) | {"y": normals(1, 1, 30)[0]}, tolerance=100)
    assert all(effect.shape == "unclear" and effect.size < 0.4 for effect in found.effects.values())
    assert not any(each.clear for each in found.interactions)
    assert not found.stop
    assert "experiments cannot tell a gain" in found.outlook.reason


def test_many_observations_of_noise_do_not_make_up_for_few_experiments():
    x, experimental = uniforms(200), np.arange(200) >= 190
    history = history_of(x | {"y": normals(1, 1, 200)[0]}, was_set=dict.fromkeys("abc", experimental))
    found = Campaign(replace(DESIGNED, designed=False), history, rule_named("greedy")).explain(100)
    assert not found.stop
    assert "experiments cannot tell a gain" in found.outlook.reason


def test_observations_give_the_path_but_no_stop():
    feed, own, noise, stir = normals(2, 4, 200)
    biomass = 2 * feed + own
    columns = {
        "feed": feed,
        "stir": feed + stir,
        "biomass": biomass,
        "y": 3 * np.tanh(biomass / 3) + 0.2 * noise,
    }
    problem = Problem(
        "y", "maximize", (Knob("feed", -1, 1), Knob("stir", -1, 1)), required=(("feed", "biomass"),)
    )
    found = explained(problem, columns, tolerance=100)
    feed, stir = found.effects["feed"], found.effects["stir"]
    assert feed.size == pytest.approx(6 * np.tanh((2 + normals(3, 1, 10**5)) / 3).mean(), rel=0.2)
    assert feed.summary.replace("probably ", "") == "feed raises y through biomass."
    assert (stir.shape, stir.paths, stir.size < 0.1 * feed.size) == ("unclear", (), True)
    assert not found.stop
    assert "no experiment has varied" in found.outlook.reason


def test_among_designed_runs_a_path_is_only_apparent_and_never_through_a_limited_variable():
    x, (own, noise) = uniforms(40), normals(4, 2, 40)
    middle = 4 * x["a"] + 3 * x["b"] + 0.3 * own
    columns = x | {"m": middle, "y": -np.exp(middle / 3) + 0.05 * noise}
    assert explained(DESIGNED, columns).effects["a"].summary == "a lowers y, apparently through m."
    limited = explained(replace(DESIGNED, limits=(Limit("m", high=9),)), columns)
    assert limited.effects["a"].summary == "a lowers y."
    assert limited.outcomes["m"]["b"].size == pytest.approx(3, rel=0.15)
    assert limited.outcomes["m"]["b"].summary == "b raises m."


def test_a_knob_that_never_varied_may_matter_and_prevents_a_stop():
    x = uniforms(20) | {"c": np.full(20, 0.5)}
    found = explained(DESIGNED, x | {"y": x["a"] + 0.01 * normals(5, 1, 20)[0]}, tolerance=100)
    assert "cannot rule one out" in found.effects["c"].summary
    assert not found.stop
    assert "varied c" in found.outlook.reason
    assert any("less than half of the range of c" in warning for warning in found.warnings)


def test_a_knob_that_was_tried_over_little_of_its_range_is_not_ruled_out():
    x = uniforms(30)
    x["c"] *= 0.1
    found = explained(DESIGNED, x | {"y": x["a"] + 0.1 * normals(5, 1, 30)[0]}, tolerance=100)
    assert "little" not in found.effects["c"].summary
    assert not found.stop
    assert "of the range of c" in found.outlook.reason


def test_no_knob_is_called_idle_on_few_rows():
    x = uniforms(8)
    found = explained(DESIGNED, x | {"y": x["a"] + 0.01 * normals(5, 1, 8)[0]})
    assert not any("little" in effect.summary for effect in found.effects.values())


def test_without_a_measured_row_nothing_is_known():
    found = explained(DESIGNED, dict.fromkeys("abcy", ()), tolerance=1)
    assert all(math.isnan(effect.size) for effect in found.effects.values())
    assert (math.isnan(found.remaining_gain.mean), found.stop, len(found.effects)) == (True, False, 3)


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_rules_has_a_finite_explanation(seed):
    problem, _ = random_problem(seed)
    belief = random_belief(problem, 12, seed)
    campaign = Campaign(problem, belief.history, rule_named("greedy"))
    vars(campaign)["belief"] = belief
    found = campaign.explain()
    assert set(found.effects) == set(problem.knob_names)
    for each in (*found.effects.values(), *found.interactions):
        assert 0 <= each.interval[0] <= each.size <= each.interval[1] < math.inf
    assert 0 <= found.remaining_gain.mean < math.inf


NAMES = "abcy"


def paths(least, **chances):
    edges = np.zeros((4, 4))
    for (cause, effect), chance in chances.items():
        edges[NAMES.index(cause), NAMES.index(effect)] = chance
    return {path.through: path.probability for path in pathways(edges, NAMES, 0, 3, least)}


def test_a_path_is_as_doubtful_as_all_its_links_together():
    assert paths(0.8, ab=0.95, bc=0.95, cy=0.95, ay=0.9) == pytest.approx({(): 0.9, ("b", "c"): 0.85})
    assert paths(0.85, ab=0.9, by=0.9) == {}


def test_an_edge_of_open_direction_makes_no_path():
    assert paths(0.85, ab=1, by=0.5, yb=0.5) == {}
    assert paths(0.3, ab=1, bc=0.9, cb=0.9) == {}


def test_a_direction_is_said_of_a_path_only_if_there_is_no_other():
    effect = Effect(2, (1, 3), "rises", 9, 1, (Pathway(("biomass",), 0.99),))
    assert summary_of("feed", "titre", effect, True, 0.1) == "feed raises titre through biomass."
    assert summary_of("feed", "titre", effect, False, 0.1) == "feed raises titre. It acts through biomass."


def test_an_effect_that_was_not_found_is_not_called_absent_unless_the_log_bounds_it():
    assert "little, if at all" in summary_of("x", "y", Effect(0, (0, 0.5)), False, 1.0)
    assert "cannot rule one out" in summary_of("x", "y", Effect(0, (0, 5)), False, 1.0)
