"""The order and the wells of a batch, and its replicates."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from pyrsistent import pmap

from cbo_cli import InputError, Study
from core.campaign.advice import Estimate, Option
from core.campaign.plate import in_run_order, plate_format
from core.history import empty_history
from core.problem import Knob, Limit, Problem
from core.space.search_space import build_space

KNOBS = (Knob("a", 0, 1), Knob("b", 0, 1))


def laid_out(knobs, settings, plate, seed):
    problem, blank = Problem("y", "maximize", knobs, designed=True), Estimate(0, (0, 0))
    space = build_space(problem, empty_history(problem, (*problem.knob_names, "y")))
    options = [Option(pmap(setting), blank, blank, pmap(), 1, "") for setting in settings]
    runs = in_run_order(space, options, plate_format(plate), np.random.default_rng(seed))
    assert Counter(run.setting for run in runs) == Counter(option.setting for option in options)
    return runs


def test_no_knob_follows_time_row_or_column_even_if_the_batch_came_sorted():
    settings = [{"a": at / 23, "b": at % 6 / 5, "s": "xyz"[at // 8]} for at in range(24)]
    knobs, firsts = (*KNOBS, Knob("s", choices=("x", "y", "z"))), set()
    for seed in range(12):
        runs = laid_out(knobs, settings, 24, seed)
        assert [run.well for run in runs] == [f"{row}{column}" for row in "ABCD" for column in range(1, 7)]
        values = [[run.setting["a"], run.setting["b"], run.setting["s"] == "x"] for run in runs]
        places = [(at, at // 6, at % 6) for at in range(24)]
        # One plain shuffle in two would pass 0.3 in some pair, as each has a standard deviation of 0.21.
        assert np.abs(np.corrcoef(values, places, rowvar=False)[:3, 3:]).max() < 0.3
        firsts.add(runs[0].setting)
    assert len(firsts) > 6


@pytest.mark.parametrize(("plate", "own_rows"), [("6x8", True), ("4x5", False)])
def test_hard_to_change_values_stay_together_in_a_random_order(plate, own_rows):
    knobs = (*KNOBS, Knob("oven", 0, 9, per_batch=2), Knob("gas", 0, 9, per_batch=3))
    settings = [{"a": at / 18, "b": 0.5, "oven": at % 2, "gas": at % 3} for at in range(18)]
    starts = set()
    for seed in range(8):
        runs = laid_out(knobs, settings, plate, seed)
        plots = [
            list(plot) for _, plot in groupby(runs, lambda run: (run.setting["oven"], run.setting["gas"]))
        ]
        assert len(plots) == 6 and len(list(groupby(run.setting["oven"] for run in runs))) == 2
        assert len({run.well for run in runs}) == 18
        assert all(plot[0].well[1:] == "1" for plot in plots) == own_rows
        starts.add(runs[0].setting["oven"])
    assert starts == {0, 1}


def test_replicates_are_spread_through_their_whole_plot():
    knobs = (*KNOBS, Knob("oven", 0, 9, per_batch=2))
    settings = [{"a": 0.5, "b": at / 48, "oven": at % 2} for at in range(48)] + [
        {"a": 0, "b": 0, "oven": 0}
    ] * 6
    for seed in range(6):
        plot = [run for run in laid_out(knobs, settings, 96, seed) if run.setting["oven"] == 0]
        assert 10 < np.mean([at for at, run in enumerate(plot) if run.setting["a"] == 0]) < 19


@pytest.mark.parametrize("plate", ["25", "0x4", "27x2", "2x49", "4x", "", "-4x6", 24.5, (4,)])
def test_a_plate_that_does_not_exist_is_refused(plate):
    with pytest.raises(InputError, match="--plate"):
        plate_format(plate)


def test_plates_have_their_usual_shapes():
    assert [plate_format(x) for x in (24, "48", 96, "3X5", (2, 7))] == [
        (4, 6),
        (6, 8),
        (8, 12),
        (3, 5),
        (2, 7),
    ]


def study_of(rows, knobs=KNOBS, **more):
    return Study(rows, Problem("y", "maximize", knobs, designed=True, **more), policy="ucb:1")


def repeats(options):
    (setting,) = {option.setting for option in options if option.replicate}
    return dict(setting)


def test_replicates_fill_the_plate_with_the_batch_and_come_out_of_the_budget():
    study = study_of(())
    full = study.ask(plate="2x5", replicates=3)
    assert sorted(option.number or 0 for option in full) == [0, 0, 0, *range(1, 8)]
    assert repeats(full) == dict(next(option.setting for option in full if option.number == 1))
    short = study.ask(plate="2x5", replicates=3, budget=11)
    assert (len(short), sum(option.replicate for option in short)) == (5, 3)
    assert "The replicates take 6 of the budget of 11." in study.cautions
    for wrong, words in (
        ({"batch": 8, "plate": "2x5"}, "will not fit"),
        ({"plate": "1x3"}, "leave none"),
        ({"budget": 7}, "cost at least 8"),
    ):
        with pytest.raises(InputError, match=words):
            study.ask(replicates=3, **wrong)


ROWS = [{"a": a / 4, "b": b / 2, "y": a + 0.1 * b, "heat": a} for a in range(5) for b in range(3)]


def test_the_reference_is_the_best_run_within_the_limits_until_one_has_been_repeated():
    limits = (Limit("heat", high=2.6),)
    assert repeats(study_of(ROWS, limits=limits).ask(replicates=2))["a"] == 0.5
    again = [*ROWS, {"a": 0.251, "b": 0.499, "y": 1.1, "heat": 1}]
    assert repeats(study_of(again).ask(replicates=2)) == pytest.approx({"a": 0.25, "b": 0.5}, abs=0.002)


@pytest.mark.parametrize("batch", [1, 3])
def test_the_reference_keeps_to_per_batch(batch):
    rows = [row | {"a": 0.1 * (row["a"] > 0.5)} for row in ROWS]
    options = study_of(rows, (Knob("a", 0, 1, per_batch=1), KNOBS[1])).ask(batch, replicates=2)
    assert len(options) == batch + 2 and len({option.setting["a"] for option in options}) == 1
    assert repeats(options)["b"] in (0, 0.5, 1)
